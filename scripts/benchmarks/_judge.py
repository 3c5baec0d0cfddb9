"""The error figures of any library's weights, by float64 brute force that shares no code with gsom."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Figures(NamedTuple):
    error: float
    topographic: float
    dead: int

    def __str__(self) -> str:
        return f"{self.error:.3f} / {self.topographic:.3f}"


def nearest_two(rows: Any, weights: Any) -> tuple[Tensor, Tensor]:
    """`(rows, 2)` distances and neurons."""
    rows = torch.as_tensor(rows)
    weights = torch.tensor(weights, dtype=torch.float64, device=rows.device).view(-1, rows.shape[1])
    parts = rows.split(max(2 ** (27 if rows.is_cuda else 20) // len(weights), 1))
    found = [torch.cdist(part.double(), weights).topk(2, largest=False) for part in parts]
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])


def figures(rows: Any, weights: Any, side: int) -> Figures:
    """Quantization error, topographic error and dead neurons on a square, planar, rectangular map."""
    distance, neuron = nearest_two(rows, weights)
    steps = torch.maximum((neuron // side).diff().abs(), (neuron % side).diff().abs())
    dead = side * side - len(neuron[:, 0].unique())
    return Figures(float(distance[:, 0].mean()), float((steps > 1).double().mean()), dead)
