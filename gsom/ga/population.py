"""Scored chromosomes, and the order among them: feasible before infeasible, then by fitness."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Leaders(NamedTuple):
    """The best chromosome of each search in each objective.

    `scores` is `(searches, objectives)`, `chromosomes` `(searches, objectives, length)` and `excess`
    `(searches, 1)`.
    """

    scores: Tensor
    chromosomes: Tensor
    excess: Tensor | None


@dataclass(eq=False)
class Population:
    """`pool` is `(searches, population, length)`; `scores` and `excess` are `(searches, population)`.

    With several objectives, `scores` has them last. `excess` is 0 where feasible, and None if all must be.
    """

    pool: Tensor
    scores: Tensor
    excess: Tensor | None = None
    _leaders: Leaders | None = None

    def map(self, change: Callable[..., Tensor], *others: Population) -> Population:
        """Apply `change` to each of the three tensors, together with the same tensor of `others`."""
        return Population(
            change(self.pool, *[other.pool for other in others]),
            change(self.scores, *[other.scores for other in others]),
            None if self.excess is None else change(self.excess, *[other.excess for other in others]),
        )

    def take(self, rows: Tensor) -> Population:
        return self.map(lambda part: take(part, rows))

    def join(self, other: Population) -> Population:
        return self.map(lambda own, theirs: torch.cat([own, theirs], 1), other)

    def split(self, count: int) -> Population:
        """The same chromosomes as `count` populations: islands, or the searches that those make up."""
        return (
            self
            if count == self.pool.shape[0]
            else self.map(lambda part: part.view(count, -1, *part.shape[2:]))
        )

    @property
    def leaders(self) -> Leaders:
        self._leaders = self._leaders or self._find_leaders()
        return self._leaders

    def _find_leaders(self) -> Leaders:
        if self.excess is None:
            top, rows = self.scores.max(1, keepdim=self.scores.ndim == 2)
            return Leaders(top, take(self.pool, rows), None)
        scores, least = torch.atleast_3d(self.scores), self.excess.amin(1, keepdim=True)
        rows = best_among(scores, (self.excess == least).unsqueeze(2), 1)
        return Leaders(scores.gather(1, rows)[:, 0], take(self.pool, rows[:, 0]), least)


def take(pool: Tensor, rows: Tensor) -> Tensor:
    """The chromosomes `rows`, `(searches, count)`, of `pool`, `(searches, population, ...)`."""
    searches, population, *rest = pool.shape
    if not rest:
        return pool.gather(1, rows)
    if searches == 1:
        return pool.index_select(1, rows[0])
    rows = rows + torch.arange(0, searches * population, population, device=pool.device).unsqueeze(1)
    return pool.flatten(0, 1).index_select(0, rows.reshape(-1)).view(searches, -1, *rest)


def worst_of(scores: Tensor) -> float:
    """A score that none is below."""
    return -math.inf if scores.is_floating_point() else torch.iinfo(scores.dtype).min


def best_among(scores: Tensor, eligible: Tensor, dim: int) -> Tensor:
    """Where the first of the highest `eligible` scores is along `dim`, which is kept."""
    if scores.is_floating_point():
        scores = scores.clamp_min(torch.finfo(scores.dtype).min)
    return scores.where(eligible, worst_of(scores)).argmax(dim, keepdim=True)


def best_first(*keys: Tensor) -> Tensor:
    """The order along the last dimension by falling first key. Later keys, then places, break ties."""
    order = keys[-1].argsort(dim=-1, descending=True, stable=True)
    for key in reversed(keys[:-1]):
        order = order.gather(-1, key.gather(-1, order).argsort(dim=-1, descending=True, stable=True))
    return order


def unsorted(values: Tensor, order: Tensor) -> Tensor:
    """`values`, which are in `order`, put back in the places that they came from."""
    return torch.empty_like(values).scatter_(-1, order, values)
