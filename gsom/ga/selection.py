"""Choosing parents: fitness `(..., population)` in, indices `(..., count)` out. Higher is better."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_count
from gsom.ga import draws
from gsom.ga.encodings.base import as_tensor
from gsom.kernels import breeding
from gsom.types import Values


def roulette_probabilities(fitness: Values) -> Tensor:
    """Give each chromosome's share of the roulette wheel: its fitness over the sum.

    If some fitness is negative, all are first raised until the lowest is zero. NaN and -inf get no share,
    and +inf takes the whole wheel. Where that leaves nothing to go by, shares are equal.

    Args:
        fitness: `(..., population)`. Higher is better.

    Returns:
        `(..., population)` float64 shares.

    Examples:
        >>> roulette_probabilities(torch.tensor([1.0, 3.0, float("nan")])).tolist()
        [0.25, 0.75, 0.0]
    """
    slots = _slots(as_tensor(fitness, "fitness").double())
    return slots / slots.sum(-1, keepdim=True)


def spin_wheel(fitness: Tensor, spins: Tensor) -> Tensor:
    """Find where given spins stop on the wheel of `roulette_probabilities`.

    Args:
        fitness: `(..., population)`. Higher is better.
        spins: `(..., count)` in [0, 1).

    Returns:
        `(..., count)` indices into the population.

    Examples:
        >>> spin_wheel(torch.tensor([1.0, 3.0]), torch.tensor([0.2, 0.3]))
        tensor([0, 1])
    """
    slots = _slots(fitness.double())
    lone = slots.is_cuda and slots.numel() == slots.shape[-1]  # CUDA adds up one row in no fixed order
    edges = torch.stack([slots, slots]).cumsum(-1)[0] if lone else slots.cumsum(-1)
    return torch.searchsorted(edges, spins * edges[..., -1:], right=True)


def roulette(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """Choose parents by independent spins of the wheel of `roulette_probabilities`.

    Args:
        fitness: `(..., population)`. Higher is better.
        count: How many parents to choose.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        `(..., count)` indices into the population.

    Examples:
        >>> roulette(torch.tensor([0.0, 5.0, 0.0]), 2, generator=torch.Generator())
        tensor([1, 1])
    """
    return spin_wheel(fitness, _spins(fitness, count, generator))


def stochastic_universal(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """Choose parents by one spin with evenly spaced pointers, so each gets its share to within one.

    Args:
        fitness: `(..., population)`. Higher is better.
        count: How many parents to choose.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        `(..., count)` indices into the population.

    Examples:
        >>> stochastic_universal(torch.tensor([1.0, 3.0]), 8, generator=torch.Generator()).bincount()
        tensor([2, 6])
    """
    # Shuffled, or a chromosome's mate would follow from its place.
    pointers = _spins(fitness, count, generator).argsort(dim=-1, stable=True)
    spins = (pointers + _spins(fitness, 1, generator)) / count
    return spin_wheel(fitness, spins.clamp_max_(math.nextafter(1, 0)))


def rank(fitness: Tensor, count: int, *, generator: Generator) -> Tensor:
    """Choose parents on a wheel with slots 1, 3, 5, ... from worst to best.

    Ties share alike; NaN and -inf get no slot.

    Args:
        fitness: `(..., population)`. Higher is better.
        count: How many parents to choose.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        `(..., count)` indices into the population.

    Examples:
        >>> rank(torch.tensor([float("nan"), -7.0]), 2, generator=torch.Generator())
        tensor([1, 1])
    """
    scores = comparable(fitness)
    ordered = scores.sort(-1).values
    slots = torch.searchsorted(ordered, scores) + torch.searchsorted(ordered, scores, right=True)
    return roulette(slots * (scores > -math.inf), count, generator=generator)


def tournament(fitness: Tensor, count: int, *, size: int = 2, generator: Generator) -> Tensor:
    """Choose the winners of contests among chromosomes drawn with replacement.

    Args:
        fitness: `(..., population)`. Higher is better.
        count: How many parents to choose.
        size: Contestants in each.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        `(..., count)` indices into the population.

    Examples:
        >>> tournament(torch.tensor([1.0, 9.0, 4.0]), 2, size=50, generator=torch.Generator())
        tensor([1, 1])
    """
    require_count("count", count, 0)
    require_count("size", size)
    scores = comparable(fitness)
    flat = scores.view(-1, scores.shape[-1])
    contestants = draws.integers((len(flat), count, size), 0, flat.shape[1], generator)
    return breeding.winners(flat, contestants).view(*scores.shape[:-1], count)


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
