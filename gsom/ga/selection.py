"""Choosing parents: fitness `(..., population)` in, indices `(..., count)` out. Higher is better."""

import math

import torch
from torch import Generator, Tensor


def roulette_probabilities(fitness: Tensor) -> Tensor:
    """Each chromosome's share of the wheel, `(..., population)` float64: its fitness over the sum."""
    slots = _slots(torch.as_tensor(fitness, dtype=torch.float64))
    return slots / slots.sum(-1, keepdim=True)


def roulette(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """`count` independent spins of the wheel of `roulette_probabilities`."""
    spins = torch.rand(
        (*fitness.shape[:-1], count), dtype=torch.float64, device=fitness.device, generator=generator
    )
    edges = _slots(fitness.double()).cumsum(-1)
    return torch.searchsorted(edges, spins.mul_(edges[..., -1:]), right=True)


def _slots(fitness: Tensor) -> Tensor:
    floor = fitness.nan_to_num(0, 0, 0).amin(-1, keepdim=True).clamp_max_(0)
    slots = (fitness - floor).nan_to_num_(-1, math.inf, -1)
    # 0 / 0 and inf / inf mark the slots that share the wheel equally; so does -1 / -1, if none is usable.
    return slots.div_(slots.amax(-1, keepdim=True)).nan_to_num_(1, 0, 0).clamp_min_(0)
