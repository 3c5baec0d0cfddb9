"""Groups neurons into clusters that are connected on the grid.

Neighbouring groups join in Ward's order, except across a border: a cliff between their neurons, or a valley
in the density of rows. The count is what remains once only borders are left. Joins then go on across those,
so every count is a cut of one hierarchy. All of it is small, branching work, so it runs in NumPy.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gsom.grid import CPU
from gsom.maps.borders import Borders
from gsom.maps.fitted import FittedMap

_PATCHES = 400  # larger maps are first gathered into this many patches, many joins at a time
_DIRECTIONS = 32
_ROWS_FOR_DIRECTIONS = 1024
_MOST_PARTS = 10  # of data that has no border
_MASS_OF_A_DEAD_NEURON = 1e-6


@dataclass(frozen=True)
class Hierarchy:
    """`joins` is `(neurons - 1, 2)`: in order, a neuron of each of two groups that become one."""

    joins: np.ndarray
    mass: np.ndarray
    chosen: int

    def cut(self, count: int | None = None) -> np.ndarray:
        """`(neurons,)` clusters, numbered from the heaviest."""
        size = len(self.mass)
        cluster = _groups(self.joins[: size - (count or self.chosen)], size)
        return np.argsort(np.argsort(-np.bincount(cluster, self.mass), kind="stable"))[cluster]


def hierarchy(fitted: FittedMap) -> Hierarchy:
    mass, around = _mass(fitted), fitted.grid.neighbours().numpy()
    neuron, slot = np.nonzero(around > np.arange(len(mass))[:, None])
    patches = _Patches(_points(fitted), mass, np.stack([neuron, around[neuron, slot]], 1))
    joins = [patches.join_many(_PATCHES) for _ in iter(lambda: len(patches.mass) > _PATCHES, False)]
    last, chosen = _join_one_by_one(patches)
    return Hierarchy(np.concatenate([*joins, patches.neuron[last]]), mass, chosen)


def profiles(fitted: FittedMap, cluster: np.ndarray) -> dict[str, np.ndarray]:
    """Each cluster's "rows", "mean" row, and "contrast": standard deviations from the overall mean."""
    mass, means = _mass(fitted), fitted.means.numpy()
    overall = means[mass.argmax()] + mass @ (means - means[mass.argmax()]) / mass.sum()
    offsets = means - overall
    spread = np.sqrt(mass @ np.square(offsets) / mass.sum())
    offsets = _means(offsets, mass, cluster)
    contrast = offsets / np.where(spread > 1e-12 * np.abs(overall), spread, np.inf)
    return {
        "rows": np.bincount(cluster, fitted.hits.numpy()),
        "mean": overall + offsets,
        "contrast": contrast,
    }


class _Patches:
    """Connected groups of neurons: their mean `points`, `mass`, touching `pairs`, and one `neuron` of each."""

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
        self.points, self.mass = _means(self.points, self.mass, group), np.bincount(group, self.mass)
        first, second = group[first], group[second]
        codes = np.sort((np.minimum(first, second) * size + np.maximum(first, second))[first != second])
        codes = codes[np.diff(codes, prepend=-1) > 0]
        self.pairs, self.neuron = np.stack(np.divmod(codes, size), 1), self.neuron[kept]
        return joins


def _join_one_by_one(patches: _Patches) -> tuple[np.ndarray, int]:
    """The remaining `(patches - 1, 2)` joins, and the chosen count."""
    size, points, mass = len(patches.mass), patches.points.copy(), patches.mass.copy()
    borders, group = Borders(patches.points, patches.mass), np.arange(size)
    cost, first, second = np.full((size, size), np.inf), *patches.pairs.T
    cost[first, second] = cost[second, first] = _ward(
        points[first] - points[second], mass[first], mass[second]
    )
    allowed, joins, costs, chosen = cost.copy(), [], [], 1
    while len(joins) < size - 1:
        one, other = divmod(int((allowed if chosen == 1 else cost).argmin()), size)
        if chosen == 1 and allowed[one, other] == np.inf:
            chosen = size - len(joins)
        elif chosen == 1 and borders.divide(np.flatnonzero(group == one), np.flatnonzero(group == other)):
            allowed[one, other] = allowed[other, one] = np.inf
        else:
            joins.append((one, other))
            costs.append(cost[one, other])
            group[group == other] = one
            mass[one] += mass[other]
            points[one] += (points[other] - points[one]) * (mass[other] / mass[one])
            touching = np.isfinite(np.minimum(cost[one], cost[other]))
            touching[[one, other]] = False
            fresh = np.full(size, np.inf)
            fresh[touching] = _ward(points[touching] - points[one], mass[touching], mass[one])
            for table in (cost, allowed):
                table[one] = table[:, one] = fresh
                table[other] = table[:, other] = np.inf
    return np.array(joins, np.int64).reshape(-1, 2), chosen if chosen > 1 else _elbow(np.array(costs))


def _elbow(costs: np.ndarray) -> int:
    """The count below which joining gets dearer most sharply; 1 if all neurons are the same."""
    last = np.maximum.accumulate(costs)[::-1][:_MOST_PARTS]
    if len(last) < 2 or not last[0] > 0:
        return 1 + int(last.any())
    return 2 + int((last[:-1] / np.maximum(last[1:], 1e-9 * last[0])).argmax())


def _ward(offsets: np.ndarray, mass: np.ndarray, other_mass: np.ndarray) -> np.ndarray:
    """How much a join adds to the sum of squares."""
    return np.einsum("ij,ij->i", offsets, offsets) * (mass * other_mass / (mass + other_mass))


def _mass(fitted: FittedMap) -> np.ndarray:
    """Each neuron's share of the rows, whatever the unit of their weights; equal if the map saw none."""
    hits = fitted.hits.numpy()
    if not hits.any():
        return np.ones(len(hits))
    return np.maximum(hits * (max(fitted.rows_seen, 1) / hits.sum()), _MASS_OF_A_DEAD_NEURON)


def _points(fitted: FittedMap) -> np.ndarray:
    """The neurons' mean rows as the map scales them, along their main directions."""
    codebook, space = fitted.on(CPU)
    points = ((codebook.weights if space.on_sphere else fitted.means) - codebook.ruler.centre).numpy()
    points *= codebook.ruler.stretch.numpy()
    if points.shape[1] <= _DIRECTIONS:
        return points
    from sklearn.utils.extmath import randomized_svd

    sample = points[:: -(-len(points) // _ROWS_FOR_DIRECTIONS)]
    return points @ randomized_svd(sample - sample.mean(0), _DIRECTIONS, n_iter=2, random_state=0)[2].T


def _means(values: np.ndarray, mass: np.ndarray, group: np.ndarray) -> np.ndarray:
    share = mass / np.bincount(group, mass)[group]
    return coo_array((share, (group, np.arange(len(group))))).tocsr() @ values


def _groups(joins: np.ndarray, size: int) -> np.ndarray:
    links = coo_array((np.ones(len(joins), bool), tuple(joins.T)), shape=(size, size))
    return connected_components(links, directed=False)[1]
