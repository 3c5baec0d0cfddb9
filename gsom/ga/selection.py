"""Choosing parents: fitness `(..., population)` in, indices `(..., count)` out. Higher is better."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_count
from gsom.ga import draws
from gsom.kernels.backends import run


def roulette_probabilities(fitness: Tensor) -> Tensor:
    """Each chromosome's share of the wheel, `(..., population)` float64: its fitness over the sum.

    If some fitness is negative, all are first raised until the lowest is zero. NaN and -inf get no share,
    and +inf takes the whole wheel. Where that leaves nothing to go by, shares are equal.

    >>> roulette_probabilities(torch.tensor([1.0, 3.0, float("nan")])).tolist()
    [0.25, 0.75, 0.0]
    """
    slots = _slots(torch.as_tensor(fitness, dtype=torch.float64))
    return slots / slots.sum(-1, keepdim=True)


def spin_wheel(fitness: Tensor, spins: Tensor) -> Tensor:
    """Where `spins`, `(..., count)` in [0, 1), stop on the wheel of `roulette_probabilities`."""
    edges = _slots(fitness.double()).cumsum(-1)
    return torch.searchsorted(edges, spins * edges[..., -1:], right=True)


def roulette(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """`count` independent spins of the wheel."""
    return spin_wheel(fitness, _spins(fitness, count, generator))


def stochastic_universal(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """One spin with `count` evenly spaced pointers, so each chromosome gets its share to within one."""
    # Shuffled, or a chromosome's mate would follow from its place.
    pointers = _spins(fitness, count, generator).argsort(dim=-1, stable=True)
    spins = (pointers + _spins(fitness, 1, generator)) / count
    return spin_wheel(fitness, spins.clamp_max_(math.nextafter(1, 0)))


def rank(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """A wheel with slots 1, 3, 5, ... from worst to best. Ties share alike; NaN and -inf get no slot."""
    scores = comparable(fitness)
    ordered = scores.sort(-1).values
    slots = torch.searchsorted(ordered, scores) + torch.searchsorted(ordered, scores, right=True)
    return roulette(slots * (scores > -math.inf), count, generator=generator)


def tournament(fitness: Tensor, count: int, *, size: int = 2, generator: Generator) -> Tensor:
    """The winners of `count` contests, each among `size` chromosomes drawn with replacement."""
    require_count("count", count, 0)
    require_count("size", size)
    scores = comparable(fitness)
    flat = scores.view(-1, scores.shape[-1])
    contestants = draws.integers((len(flat), count, size), 0, flat.shape[1], generator)
    return run("breeding", "winners", flat.device, flat, contestants).view(*scores.shape[:-1], count)


def comparable(fitness: Tensor) -> Tensor:
    """A contiguous copy that can be ordered: NaN becomes -inf. Integers stay exact, however large."""
    _require_population(fitness)
    if not fitness.is_floating_point():
        return fitness.long().clone(memory_format=torch.contiguous_format)
    scores = fitness.detach() if fitness.itemsize >= 4 else fitness.detach().float()
    return scores.nan_to_num(-math.inf, math.inf, -math.inf).contiguous()


def _spins(fitness: Tensor, count: int, generator: Generator) -> Tensor:
    # float32 cannot tell the slots of a wheel apart beyond 2^24 of them.
    require_count("count", count, 0)
    shape = (*fitness.shape[:-1], count)
    return torch.rand(shape, dtype=torch.float64, device=fitness.device, generator=generator)


def _slots(fitness: Tensor) -> Tensor:
    _require_population(fitness)
    floor = fitness.nan_to_num(0, 0, 0).amin(-1, keepdim=True).clamp_max_(0)
    slots = (fitness - floor).nan_to_num_(-1, math.inf, -1)
    # 0 / 0 and inf / inf mark the slots that share the wheel equally; so does -1 / -1, if none is usable.
    return slots.div_(slots.amax(-1, keepdim=True)).nan_to_num_(1, 0, 0).clamp_min_(0).contiguous()


def _require_population(fitness: Tensor) -> None:
    if fitness.ndim == 0 or fitness.shape[-1] == 0 or fitness.is_complex():
        raise InputError(
            f"fitness must be real, of shape (..., population), not {fitness.dtype} {tuple(fitness.shape)}"
        )
