"""The order in which groups of neurons join, and the count of clusters at which to stop.

Groups join in Ward's order, in stages: those that touch on the grid and have no border between them; those
with no border that the map has laid apart; those too small to be a cluster; and, past the chosen count,
those parted by a mere valley, then the rest. This is small, branching work, so it runs in NumPy.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array

from gsom.maps.cluster.borders import Borders

NO_MASS = 1e-9  # of a neuron that won no row
# Larger maps are first gathered into so many patches, many joins at a time. Single rows show false borders.
_PATCHES, _ROWS_A_PATCH = (64, 256), 5
_LEAST_ROWS, _LEAST_SHARE = 5, 0.002  # of a cluster
_MOST_PARTS = 10  # of data that has no border


class Patches:
    """Connected groups of neurons: their mean `points`, `mass`, touching `pairs`, and a `neuron` of each."""

    def __init__(self, points: np.ndarray, mass: np.ndarray, pairs: np.ndarray) -> None:
        self.points, self.mass, self.pairs, self.neuron = points, mass, pairs, np.arange(len(mass))

    def join_many(self, least: int) -> np.ndarray:
        """Join the cheaper pairs that are each other's best choice, leaving at least `least` patches."""
        size, (first, second) = len(self.mass), self.pairs.T
        cost = _ward(self.points[first] - self.points[second], self.mass[first], self.mass[second])
        # Equal costs go in a scrambled order, or a flat stretch would give up one pair a round.
        cost = (cost + 1e-300) * (1 + 1e-9 * ((first * 0.7548776662 + second * 0.5698402909) ** 2 % 1))
        order, rank, best = cost.argsort(), np.empty(len(cost), np.int64), np.full(size, len(cost))
        rank[order] = np.arange(len(cost))
        np.minimum.at(best, first, rank)
        np.minimum.at(best, second, rank)
        mutual = rank[(best[first] == rank) & (best[second] == rank) & (rank <= np.quantile(best, 0.6))]
        joined = self.pairs[order[np.sort(mutual)[: size - least]]]
        joins, kept = self.neuron[joined], np.ones(size, bool)
        kept[joined[:, 1]] = False
        group = kept.cumsum() - 1
        group[joined[:, 1]] = group[joined[:, 0]]
        self.points, self.mass = group_means(self.points, self.mass, group), np.bincount(group, self.mass)
        first, second = group[first], group[second]
        codes = np.sort((np.minimum(first, second) * size + np.maximum(first, second))[first != second])
        codes = codes[np.diff(codes, prepend=-1) > 0]
        self.pairs, self.neuron = np.stack(np.divmod(codes, size), 1), self.neuron[kept]
        return joins


def join_all(patches: Patches) -> tuple[np.ndarray, int]:
    """`(neurons - 1, 2)` joins, each named by a neuron of either group, and the chosen count."""
    joins, most = [], int(np.clip(patches.mass.sum() / _ROWS_A_PATCH, *_PATCHES))
    while len(patches.mass) > most:
        joins.append(patches.join_many(most))
    groups, least = _Groups(patches), max(_LEAST_ROWS, _LEAST_SHARE * patches.mass.sum())
    borders = Borders(patches.points, patches.mass, patches.mass > 1e6 * NO_MASS)
    groups.join_while(lambda group: groups.touching[group], borders.cliff_or_valley)
    groups.join_while(lambda group: groups.present, borders.cliff_or_valley)
    groups.join_while(
        lambda group: groups.touching[group] & (np.minimum(groups.mass, groups.mass[group]) < least)
    )
    chosen = int(groups.present.sum())
    if chosen == 1:
        groups = _Groups(patches)
    else:
        groups.join_while(lambda group: groups.present, borders.cliff)
    groups.join_while(lambda group: groups.touching[group])
    joins.append(patches.neuron[np.array(groups.joins, np.int64).reshape(-1, 2)])
    return np.concatenate(joins), chosen if chosen > 1 else _elbow(np.array(groups.costs))


class _Groups:
    """Patches that join one pair at a time. A group goes by the number of one of its patches."""

    def __init__(self, patches: Patches) -> None:
        size, (first, second) = len(patches.mass), patches.pairs.T
        self.points, self.mass, self.group = patches.points.copy(), patches.mass.copy(), np.arange(size)
        self.present, self.touching = np.ones(size, bool), np.zeros((size, size), bool)
        self.touching[first, second] = self.touching[second, first] = True
        self.joins: list[tuple[int, int]] = []
        self.costs: list[float] = []

    def join_while(
        self, partners: Callable[[int], np.ndarray], parted: Callable[..., bool] | None = None
    ) -> None:
        """Join the cheapest pair not `parted` until none is left. `partners` masks whom one may join."""
        cost = np.full(self.touching.shape, np.inf)

        def price(group: int) -> None:
            others = np.flatnonzero(partners(group) & self.present)
            fresh = np.full(len(cost), np.inf)
            fresh[others] = _ward(
                self.points[others] - self.points[group], self.mass[others], self.mass[group]
            )
            fresh[group] = np.inf
            cost[group] = cost[:, group] = fresh

        for group in np.flatnonzero(self.present).tolist():
            price(group)
        while cost[pair := divmod(int(cost.argmin()), len(cost))] < np.inf:
            one, other = pair
            if parted and parted(*(np.flatnonzero(self.group == side) for side in pair)):
                cost[one, other] = cost[other, one] = np.inf
                continue
            self.costs.append(cost[pair])
            self._join(one, other)
            cost[other] = cost[:, other] = np.inf
            price(one)

    def _join(self, one: int, other: int) -> None:
        self.joins.append((one, other))
        self.group[self.group == other], self.present[other] = one, False
        self.mass[one] += self.mass[other]
        self.points[one] += (self.points[other] - self.points[one]) * (self.mass[other] / self.mass[one])
        self.touching[one] = self.touching[:, one] = self.touching[one] | self.touching[other]


def group_means(values: np.ndarray, mass: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`(groups, features)` weighted means of `(count, features)` values."""
    share = mass / np.bincount(group, mass)[group]
    return coo_array((share, (group, np.arange(len(group))))).tocsr() @ values


def _elbow(costs: np.ndarray) -> int:
    """The count below which joining gets dearer most sharply; 1 if all neurons are the same."""
    last = np.maximum.accumulate(costs)[::-1][:_MOST_PARTS]
    if len(last) < 2 or not last[0] > 0:
        return 1 + int(last.any())
    return 2 + int((last[:-1] / np.maximum(last[1:], 1e-9 * last[0])).argmax())


def _ward(offsets: np.ndarray, mass: np.ndarray, other_mass: np.ndarray) -> np.ndarray:
    """How much a join adds to the sum of squares."""
    return np.einsum("ij,ij->i", offsets, offsets) * (mass * other_mass / (mass + other_mass))
