"""The neighbourhood functions, and how to apply one to per-neuron sums with no neurons x neurons table."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from gsom.grid import Grid

# The sigma at which each is about as wide as a Gaussian of sigma 1. Default schedules are stretched by it.
WIDTHS = {"gaussian": 1.0, "bubble": 2.0, "triangle": 2.6, "mexican_hat": 2.8}
_GAUSSIAN_REACH = 4.0  # in sigmas; a longer tail lets a far-off group of rows drag on every neuron
_HAT_REACH = 3.0


def strength(name: str, squared_distance: Tensor, sigma: float) -> Tensor:
    """How strongly a winner's row pulls on a neuron at this squared grid distance; 1 for the winner."""
    ratio = squared_distance / max(sigma * sigma, 1e-300)
    if name == "bubble":
        return (ratio <= 1).to(ratio.dtype)
    if name == "triangle":
        return (1 - ratio.sqrt()).clamp_min(0)
    if name == "mexican_hat":
        return torch.where(ratio <= _HAT_REACH**2, (1 - ratio) * torch.exp(-ratio), 0)
    return torch.where(ratio <= _GAUSSIAN_REACH**2, torch.exp(-ratio / 2), 0)


def smooth(sums: Tensor, grid: Grid, name: str, sigma: float, sign: int = 1) -> Tensor:
    """Σ_q h(p, q)·sums[q] for `(..., neurons, columns)`. h is the positive part of `sign` x the strength."""
    planes = sums.reshape(-1, grid.rows, grid.cols, sums.shape[-1])
    total = None
    for across, along in _factors(grid, name, sigma, sign, sums.device):
        term = across @ (along @ planes).flatten(2)
        total = term if total is None else total.add_(term)
    assert total is not None
    return total.view(sums.shape)


@lru_cache(maxsize=64)
def _factors(
    grid: Grid, name: str, sigma: float, sign: int, device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    """h as a sum of products of a (rows, rows) and a (cols, cols) table.

    A Gaussian is one such product for each sideways shift between rows. The others take one for each number
    of rows apart as well.
    """
    row, start = grid.coordinates(torch.arange(grid.rows) * grid.cols)
    place = torch.arange(grid.cols, dtype=torch.float64)
    down, shifts = grid.squared_distance_across(row[:, None] - row), start[:, None] - start
    pull: Callable[[Tensor], Tensor] = lambda squared: (sign * strength(name, squared, sigma)).clamp_min(0)  # noqa: E731
    factors = []
    for shift in shifts.unique().tolist():
        sideways, shifted = grid.squared_distance_along(place[:, None] - place + shift), shifts == shift
        if name == "gaussian":
            factors.append((pull(down) * shifted, pull(sideways)))
            continue
        for gap in down[shifted].unique().tolist():
            if math.sqrt(gap) <= sigma * (_HAT_REACH if name == "mexican_hat" else 1):
                factors.append((((down == gap) & shifted).double(), pull(sideways + gap)))
    return [(across.to(device), along.to(device)) for across, along in factors]
