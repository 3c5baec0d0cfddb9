"""What the rows of each cluster are like, column by column, and what sets them apart from the rest.

One effect size serves every kind of column: Cliff's delta, the chance that a row of the cluster lies above a
row of the rest, less the chance that it lies below. For a level it is the difference of the two shares. It
depends on order alone, so a few wild values do not move it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from gsom.features.columns import Column

_Z = 1.959964  # of a 95% interval
_LEAST_EFFECT = 0.2
_EVIDENCE = 3.0  # standard errors; many columns are tried at once
_MOST_TRAITS = 5
# The two differ where the weight divides exactly, as an even count does.
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_SAME_TRAIT = 0.9  # the correlation at which two traits say the same
_ROWS_TO_CORRELATE = 4096


class Members(NamedTuple):
    """`(rows,)` cluster numbers and positive weights of the rows that have one, and the count of clusters."""

    cluster: np.ndarray
    weight: np.ndarray
    clusters: int

    def add_up(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(
            self.cluster, self.weight if values is None else self.weight * values, self.clusters
        )

    def among(self, rows: np.ndarray) -> Members:
        return Members(self.cluster[rows], self.weight[rows], self.clusters)

    def cross(self, group: np.ndarray, groups: int) -> np.ndarray:
        """`(groups, clusters)` weight of the rows, leaving out those of group -1."""
        cells = (group.astype(np.int64) + 1) * self.clusters + self.cluster
        return np.bincount(cells, self.weight, (groups + 1) * self.clusters).reshape(-1, self.clusters)[1:]


@dataclass(frozen=True)
class Numbers:
    """A column of numbers or dates. Each array is `(clusters,)`, and NaN where a cluster has no value."""

    median: np.ndarray
    lower_quartile: np.ndarray
    upper_quartile: np.ndarray
    mean: np.ndarray
    effect: np.ndarray
    rows: np.ndarray
    shown: np.ndarray | None = None  # the medians as text, for dates and times


@dataclass(frozen=True)
class Levels:
    """A column of categories. `rows` is `(clusters,)`, and the other arrays are `(clusters, levels)`.

    `low` and `high` are the ends of Wilson's 95% interval for each share.
    """

    levels: tuple[str, ...]
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray
    effect: np.ndarray
    rows: np.ndarray


class Trait(NamedTuple):
    """One thing that sets a cluster apart: a high or low number, or a `level` that is commoner in it."""

    column: str
    level: int | None
    effect: float


def profile(column: Column, members: Members) -> Numbers | Levels:
    """`column` has one value for each of `members`. Missing values are left out."""
    if column.has_levels:
        return _levels(column, members.among(known := column.values >= 0), column.values[known])
    found = _numbers(members.among(known := ~np.isnan(column.values)), column.values[known])
    if column.kind == "number":
        return found
    return replace(found, shown=np.array([column.show(value) for value in found.median], object))


def traits(columns: Sequence[Column], profiles: Sequence[Numbers | Levels], count: int) -> list[list[Trait]]:
    """For each cluster, its strongest traits that are beyond chance and do not repeat each other."""
    by_name, found = {column.name: column for column in columns}, []
    for cluster in range(count):
        candidates = [
            trait for pair in zip(columns, profiles, strict=True) for trait in _candidates(*pair, cluster)
        ]
        kept: dict[Trait, np.ndarray] = {}
        for trait in sorted(candidates, key=lambda trait: -round(abs(trait.effect), 9)):
            scores = _standard_scores(by_name[trait.column], trait.level)
            if all(abs(scores @ other) < _SAME_TRAIT for other in kept.values()):
                kept[trait] = scores
            if len(kept) == _MOST_TRAITS:
                break
        found.append(list(kept))
    return found


def transitions(cluster: np.ndarray, count: int, group: np.ndarray | None) -> np.ndarray:
    """`(from, to)` counts of consecutive rows that both have a cluster, and are of one group."""
    if group is not None:
        order = np.argsort(group, kind="stable")
        cluster, group = cluster[order], group[order]
    pairs = (cluster[:-1] >= 0) & (cluster[1:] >= 0) & (True if group is None else group[:-1] == group[1:])
    return np.bincount((cluster[:-1] * count + cluster[1:])[pairs], minlength=count**2).reshape(count, count)


def _numbers(members: Members, values: np.ndarray) -> Numbers:
    order = np.argsort(values)
    values, members = values[order].astype(np.float64), members.among(order)
    rows = members.add_up()
    tie = np.cumsum(np.diff(values, prepend=values[:1]) != 0)
    tied = np.bincount(tie, members.weight)
    rank = (np.cumsum(tied) - tied / 2)[tie]
    quartiles = np.full((3, members.clusters), np.nan)
    by_cluster = np.argsort(members.cluster.astype(np.min_scalar_type(members.clusters)), kind="stable")
    for cluster, own in enumerate(np.split(by_cluster, np.cumsum(np.bincount(members.cluster))[:-1])):
        if len(own):
            running = np.cumsum(members.weight[own])
            places = (
                np.searchsorted(running, running[-1] * np.array([0.5, 0.25, 0.75]), side) for side in _SIDES
            )
            quartiles[:, cluster] = sum(values[own[place]] for place in places) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        effect = (2 * members.add_up(rank) / rows - rows.sum()) / (rows.sum() - rows)
        mean = members.add_up(values) / rows
    return Numbers(
        quartiles[0], quartiles[1], quartiles[2], mean, np.nan_to_num(effect, False, 0, 0, 0), rows
    )


def _levels(column: Column, members: Members, codes: np.ndarray) -> Levels:
    counts = members.cross(codes, len(column.levels)).T
    rows = counts.sum(1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        share, rest = counts / rows, (counts.sum(0) - counts) / (rows.sum() - rows)
        middle = (counts + _Z**2 / 2) / (rows + _Z**2)
        half = _Z * np.sqrt(counts * (1 - share) + _Z**2 / 4) / (rows + _Z**2)
    low, high = (middle - half).clip(0, 1), (middle + half).clip(0, 1)
    return Levels(tuple(map(str, column.levels)), share, low, high, np.nan_to_num(share - rest), rows[:, 0])


def _candidates(column: Column, found: Numbers | Levels, cluster: int) -> Iterator[Trait]:
    own, rest = found.rows[cluster], found.rows.sum() - found.rows[cluster]
    if not (own > 0 and rest > 0 and found.effect.size):
        return
    if isinstance(found, Numbers):
        trait, variance = Trait(column.name, None, float(found.effect[cluster])), 1 / 3
    else:
        level = int(found.effect[cluster].argmax())
        overall = np.nansum(found.share[:, level] * found.rows) / found.rows.sum()
        trait, variance = (
            Trait(column.name, level, float(found.effect[cluster, level])),
            overall * (1 - overall),
        )
    if abs(trait.effect) > max(_LEAST_EFFECT, _EVIDENCE * np.sqrt(variance * (1 / own + 1 / rest))):
        yield trait


def _standard_scores(column: Column, level: int | None) -> np.ndarray:
    """A sample of the column as a vector whose product with another is their rank correlation."""
    values = column.values[:: -(-len(column.values) // _ROWS_TO_CORRELATE)]
    if level is None:
        ordered = np.sort(values)
        ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        scores = np.where(np.isnan(values), 0, ranks - np.count_nonzero(~np.isnan(values)))
    else:
        scores = (values == level) - np.mean(values == level)
    return scores / (np.linalg.norm(scores) or 1)
