"""Calling the user's fitness and constraint, and checking what they give."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError, SettingError, require_count
from gsom.ga.encodings import Encoding
from gsom.ga.pareto import comparable_rows
from gsom.ga.population import Population
from gsom.ga.selection import comparable
from gsom.kernels import breeding
from gsom.types import Values

Fitness = Callable[[Tensor], Values]

_LEAST_FOR_KERNEL = 2**13  # bits; fewer are summed in less time than the call takes


def count_ones(bits: Tensor) -> Tensor:
    """Count the bits that are set in each chromosome.

    It gives what `bits.sum(-1)` gives, without first widening every bit to eight bytes, which on a large
    population takes the CPU far longer than breeding does.

    Args:
        bits: `(..., genes)` of `torch.bool`.

    Returns:
        `(...)` int64.

    Examples:
        >>> count_ones(torch.tensor([[True, False, True], [False, False, False]]))
        tensor([2, 0])
    """
    if not isinstance(bits, Tensor) or bits.dtype != torch.bool or bits.ndim == 0:
        raise InputError("count_ones needs a torch.bool tensor of shape (..., genes)")
    in_reach = bits.numel() >= _LEAST_FOR_KERNEL and bits.shape[-1] < 2**31
    return breeding.count(bits.contiguous()) if in_reach else bits.sum(-1)


@dataclass(frozen=True)
class Scorer:
    """Turns a pool `(searches, population, length)` into a `Population`. `evolve` has the settings."""

    fitness: Fitness
    constraint: Fitness | None
    encoding: Encoding
    searches: tuple[int, ...]
    objectives: int
    batch_size: int | None

    def __post_init__(self) -> None:
        if not (self.constraint is None or callable(self.constraint)):
            raise SettingError(
                f"constraint must be a function that gives the excess, not {self.constraint!r}"
            )
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size)

    def __call__(self, pool: Tensor) -> Population:
        version = _version(pool)
        if self.batch_size is None or self.batch_size >= pool.shape[1]:
            scored = self._score(pool)
        else:
            batches = [self._score(batch) for batch in pool.split(self.batch_size, dim=1)]
            excess = [batch.excess for batch in batches if batch.excess is not None]
            scores = torch.cat([batch.scores for batch in batches], 1)
            scored = Population(pool, scores, torch.cat(excess, 1) if excess else None)
        if _version(pool) != version:
            who = "fitness function" if self.constraint is None else "fitness function or the constraint"
            raise InputError(f"the {who} changed its argument in place; let it work on a clone()")
        return scored

    def _score(self, pool: Tensor) -> Population:
        searches, count, length = pool.shape
        shape = (*self.searches, count)
        values = self.encoding.decode(pool.view(*shape, length))
        scores = _as_tensor("fitness function", self.fitness(values), pool.device)
        if scores.shape != (wanted := shape if self.objectives == 1 else (*shape, self.objectives)):
            several = scores.shape[:-1] == shape and scores.shape[-1] > 1
            raise InputError(
                f"the fitness function must return shape {wanted}, one value for each chromosome"
                f"{' and objective' * (self.objectives > 1)}, not {tuple(scores.shape)}"
                + (f"; for several objectives pass objectives={scores.shape[-1]}" if several else "")
            )
        if self.objectives == 1:
            scores = comparable(scores).view(searches, count)
        else:
            scores = comparable_rows(scores).view(searches, count, -1)
        if self.constraint is None:
            return Population(pool, scores)
        excess = _as_tensor("constraint", self.constraint(values), pool.device)
        return Population(pool, scores, _excess(excess, shape))


def _excess(excess: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`(searches, population)`: the sum of the excesses that are above 0. NaN is as bad as can be."""
    if excess.dtype == torch.bool or excess.is_complex() or shape not in (excess.shape, excess.shape[:-1]):
        raise InputError(
            f"the constraint must return by how much each limit is passed, as numbers of shape {shape}"
            f" or with the limits as one more dimension, not {excess.dtype} {tuple(excess.shape)}"
        )
    excess = excess.detach().to(torch.promote_types(excess.dtype, torch.float32)).clamp_min(0)
    excess = excess if excess.shape == shape else excess.sum(-1)
    return excess.nan_to_num_(math.inf, math.inf).contiguous().view(-1, shape[-1])


def _as_tensor(source: str, answer: Values, device: torch.device) -> Tensor:
    if not isinstance(answer, Tensor):
        try:
            answer = torch.from_numpy(np.array(answer))
        except (TypeError, ValueError, RuntimeError) as error:
            found = type(answer).__name__
            raise InputError(f"the {source} must return a tensor of numbers, not {found}") from error
    return answer if answer.device == device else answer.to(device)


def _version(pool: Tensor) -> int:
    """torch counts a tensor's in-place changes, except in inference mode."""
    return 0 if pool.is_inference() else pool._version
