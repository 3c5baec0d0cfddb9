"""Calling the user's fitness function, and checking what it gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.ga.encodings import Encoding
from gsom.ga.selection import comparable

Fitness = Callable[[Tensor], Any]


def score(
    fitness: Fitness, encoding: Encoding, pool: Tensor, searches: tuple[int, ...], batch_size: int | None
) -> Tensor:
    """Comparable scores `(searches, population)` for a pool `(searches, population, length)`."""
    chromosomes = pool.view(*searches, *pool.shape[1:])
    version = _version(pool)
    if batch_size is None or batch_size >= pool.shape[1]:
        scores = _call(fitness, encoding.decode(chromosomes))
    else:
        batches = chromosomes.split(batch_size, dim=-2)
        scores = torch.cat([_call(fitness, encoding.decode(batch)) for batch in batches], dim=-1)
    if _version(pool) != version:
        raise InputError("the fitness function changed its argument in place; let it work on a clone()")
    return scores.view(pool.shape[:2])


def _call(fitness: Fitness, values: Tensor) -> Tensor:
    scores = fitness(values)
    if not isinstance(scores, Tensor):
        try:
            scores = torch.from_numpy(np.array(scores))
        except (TypeError, ValueError, RuntimeError) as error:
            found = type(scores).__name__
            raise InputError(f"the fitness function must return a tensor of numbers, not {found}") from error
    if scores.shape != values.shape[:-1]:
        raise InputError(
            f"the fitness function must return shape {tuple(values.shape[:-1])}, one value for each "
            f"chromosome of {tuple(values.shape)}, not {tuple(scores.shape)}"
        )
    return comparable(scores if scores.device == values.device else scores.to(values.device))


def _version(pool: Tensor) -> int:
    """torch counts a tensor's in-place changes, except in inference mode."""
    return 0 if pool.is_inference() else pool._version
