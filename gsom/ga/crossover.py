"""Crossing parents: two `(..., genes)` tensors in, two children of the same shape out."""

import torch
from torch import Generator, Tensor

from gsom.kernels.genes import exchange_stretch


def stretch_crossover(first: Tensor, second: Tensor, *, generator: Generator) -> tuple[Tensor, Tensor]:
    """The paper's O1: each pair exchanges one random stretch of at least one gene."""
    ends = torch.randint(first.shape[-1], (2, *first.shape[:-1]), device=first.device, generator=generator)
    start, last = ends.aminmax(dim=0)
    return exchange_stretch(first, second, start, last + 1)
