"""Groups neurons into clusters that are connected on the grid, and describes them."""

from dataclasses import dataclass

import numpy as np

from gsom.grid import CPU, Grid
from gsom.maps.cluster.corridors import Corridors, linked_groups, touching_pairs
from gsom.maps.cluster.joining import NO_MASS, Patches, group_means, join_all
from gsom.maps.fitted import FittedMap

_DIRECTIONS = 32
_POINTS_FOR_DIRECTIONS = 1024


@dataclass(frozen=True)
class Hierarchy:
    """`joins` is `(neurons - 1, 2)`: in order, a neuron of each of two groups that become one."""

    grid: Grid
    joins: np.ndarray
    mass: np.ndarray
    chosen: int

    def cut(self, count: int | None = None) -> np.ndarray:
        """`(neurons,)` clusters, numbered from the heaviest."""
        size = len(self.mass)
        cluster = linked_groups(self.joins[: size - (count or self.chosen)], size)
        cluster = Corridors(self.grid, self.mass).mend(cluster)
        return np.argsort(np.argsort(-np.bincount(cluster, self.mass), kind="stable"))[cluster]


def hierarchy(fitted: FittedMap) -> Hierarchy:
    mass = _mass(fitted)
    joins, chosen = join_all(Patches(_points(fitted), mass, touching_pairs(fitted.grid)))
    return Hierarchy(fitted.grid, joins, mass, chosen)


def profiles(fitted: FittedMap, cluster: np.ndarray) -> dict[str, np.ndarray]:
    """Each cluster's "rows", "mean" row, and "contrast": standard deviations from the overall mean."""
    mass, means = _mass(fitted), fitted.means.numpy()
    overall = means[mass.argmax()] + mass @ (means - means[mass.argmax()]) / mass.sum()
    offsets = means - overall
    spread = np.sqrt(mass @ np.square(offsets) / mass.sum())
    offsets = group_means(offsets, mass, cluster)
    contrast = offsets / np.where(spread > 1e-12 * np.abs(overall), spread, np.inf)
    return {
        "rows": np.bincount(cluster, fitted.hits.numpy()),
        "mean": overall + offsets,
        "contrast": contrast,
    }


def _mass(fitted: FittedMap) -> np.ndarray:
    """Each neuron's share of the rows, whatever the unit of their weights; equal if the map saw none."""
    hits = fitted.hits.numpy()
    if not hits.any():
        return np.ones(len(hits))
    return np.maximum(hits * (max(fitted.rows_seen, 1) / hits.sum()), NO_MASS)


def _points(fitted: FittedMap) -> np.ndarray:
    """The neurons' mean rows as the map scales them, along their main directions."""
    codebook, metric = fitted.on(CPU)
    points = ((codebook.weights if metric.on_sphere else fitted.means) - codebook.metric.centre).numpy()
    points *= codebook.metric.stretch.numpy()
    if points.shape[1] <= _DIRECTIONS:
        return points
    from sklearn.utils.extmath import randomized_svd

    sample = points[:: -(-len(points) // _POINTS_FOR_DIRECTIONS)]
    return points @ randomized_svd(sample - sample.mean(0), _DIRECTIONS, n_iter=2, random_state=0)[2].T
