"""How well each cluster survives other seeds and resampled rows (Hennig, 2007)."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.features.encoder import Encoder
from gsom.features.values import Names
from gsom.kernels.placement import choose_device
from gsom.maps import queries
from gsom.maps.cluster.clustering import cluster_tree, clusters
from gsom.maps.fitted import FittedMap
from gsom.maps.train.driver import fit_map
from gsom.maps.train.settings import MapSettings, settings_of

_REFITS = 5


def stability(
    fitted: FittedMap, settings: MapSettings, table: Tensor, counts: Iterable[int | None],
    min_size: float | None = None, weight: Tensor | None = None, names: Names = None,
    encoder: Encoder | None = None,
) -> list[np.ndarray]:  # fmt: skip
    """For each count, the `(clusters,)` mean Jaccard index of a cluster's rows with their best match.

    Each of five new maps has another seed, and leaves out another fifth of the rows. For a count of None,
    each chooses its own.
    """
    found = [(count, clusters(fitted, count, min_size)) for count in counts]
    device = choose_device(settings.device, table, fitted.grid.size)
    bmus = queries.bmus(fitted, queries.rows_for(fitted, table, device, names)).cpu().numpy()
    mass = (bmus >= 0) * (1.0 if weight is None else weight.cpu().numpy())
    if (rows := np.count_nonzero(mass)) < _REFITS:
        raise InputError(f"X needs at least {_REFITS} rows with values to be resampled, but has {rows}")
    fold = np.full(len(mass), -1)
    fold[mass > 0] = np.random.RandomState(0).permutation(rows) % _REFITS
    alone = replace(MapSettings(**settings_of(settings)), shape=fitted.grid.shape, distributed=False)
    alone = replace(alone, target_error=None, max_neurons=None, max_bytes=None)
    scores = [np.zeros(cluster.max() + 1) for _, cluster in found]
    for left_out in range(_REFITS):
        kept = torch.from_numpy(mass * (fold != left_out))
        seeded = replace(alone, random_state=1_000_003 + left_out)
        again = fit_map(table, kept, seeded, names, encoder=encoder).map
        others = queries.bmus(again, queries.rows_for(again, table, device, names)).cpu().numpy()
        least = (min_size or 0) * float(again.mass.sum() / fitted.mass.sum())
        most = cluster_tree(again, least).most
        for score, (count, cluster) in zip(scores, found, strict=True):
            other = clusters(again, count and min(count, most), least)
            score += _best_jaccard(cluster[bmus], other[others], mass, len(score)) / _REFITS
    return [score.clip(0, 1) for score in scores]


def _best_jaccard(cluster: np.ndarray, other: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    width = other.max() + 1
    shared = np.bincount(cluster * width + other, mass, count * width).reshape(count, width)
    either = shared.sum(1, keepdims=True) + shared.sum(0) - shared
    return (shared / either.clip(1e-300)).max(1)
