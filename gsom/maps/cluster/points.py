"""A map's sample of rows as points in a plain Euclidean space, without the gaps that notation makes.

Missing values and coarse steps both gather rows on lines and planes, which would pass for clusters.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from gsom.grid import CPU
from gsom.maps import queries
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import first_of_each

_DIRECTIONS = 48
_POINTS_FOR_DIRECTIONS = 4096
_LEVELS_OF_A_SCALE = 5  # a feature with so many values is a rounded measurement
_FEW_ROWS = 32  # so few different rows are blocks, and not a lattice
_MOST_COPIES = 16


class Points(NamedTuple):
    """Rows to cluster.

    Attributes:
        at: `(points, directions)` places, spread over the steps of coarse features.
        exact: The same places, not spread.
        mass: `(points,)` weight of the training rows that each stands for, 1 on average.
        bmu: `(points,)` their neurons.
        neurons: `(neurons, directions)` places of the neurons.
    """

    at: np.ndarray
    exact: np.ndarray
    mass: np.ndarray
    bmu: np.ndarray
    neurons: np.ndarray


def points_of(fitted: FittedMap) -> Points:
    """The map's sample, or else the neurons' mean rows. The order of the rows changes nothing."""
    sample, random = fitted.remembered(), np.random.RandomState(0)
    first, same = first_of_each(sample.rows)
    weight, mass = (np.bincount(same.numpy(), part.numpy()) for part in (sample.weight, sample.mass))
    bmu = queries.bmus(fitted, queries.rows_for(fitted, sample.rows[first], CPU)).numpy()
    used = np.flatnonzero((bmu >= 0) & (weight > 0))
    at, weight, mass, bmu = _scaled(fitted, sample.rows[first[used]]), weight[used], mass[used], bmu[used]
    neurons = _scaled(fitted, fitted.means)
    neurons = np.where(np.isfinite(neurons), neurons, 0)  # its rows may have no mean direction
    steps = _steps(at, neurons[bmu]) if fitted.sample is not None and len(at) > _FEW_ROWS else np.zeros(1)
    copies = _copies(weight)
    at, mass, bmu = (part.repeat(copies, 0) for part in (at, mass / copies, bmu))
    if (missing := np.isnan(at)).any():
        # A feature counts as far as it is known, or a mostly empty one would part the rows by their BMUs.
        known = 1 - missing.mean(0)
        at, neurons, steps = (
            _filled(at, missing, neurons[bmu], random) * known,
            neurons * known,
            steps * known,
        )
    places = [at + (random.random_sample(at.shape) - 0.5) * steps if steps.any() else at, at, neurons]
    if at.shape[1] > _DIRECTIONS:
        directions = _main_directions(at)
        places = [part @ directions for part in places]
    return Points(places[0], places[1], mass / mass.mean(), bmu, places[2])


def _scaled(fitted: FittedMap, rows: Tensor) -> np.ndarray:
    """`(rows, features)` as the map compares them, near 0 and of about unit size."""
    codebook, metric = fitted.on(CPU)
    return ((metric.embed(rows.double()) - codebook.metric.centre) * codebook.metric.stretch).numpy()


def _main_directions(at: np.ndarray) -> np.ndarray:
    """`(features, directions)` principal axes. The others hold mostly noise, and cost time."""
    from sklearn.utils.extmath import randomized_svd

    # Far rows are few, yet must keep their direction.
    reach = np.square(at - at.mean(0)).sum(1)
    some = at[
        np.union1d(np.arange(0, len(at), 1 + len(at) // _POINTS_FOR_DIRECTIONS), reach.argsort()[-256:])
    ]
    return randomized_svd(some - some.mean(0), _DIRECTIONS, n_iter=2, random_state=0)[2].T


def group_means(values: np.ndarray, mass: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`(groups, features)` weighted means of `(count, features)` values."""
    share = mass / np.bincount(group, mass)[group]
    return coo_array((share, (group, np.arange(len(group))))).tocsr() @ values


def _copies(weight: np.ndarray) -> np.ndarray:
    """How many points each different row becomes. Only a row far heavier than most is a block of its own."""
    usual = min(np.median(weight), max(1, weight.sum() / 256))
    return np.sqrt(weight / usual).clip(1, _MOST_COPIES).astype(np.int64)


def _steps(at: np.ndarray, bmu_at: np.ndarray) -> np.ndarray:
    """`(features,)` widths of the intervals that the values stand for.

    A feature with few values keeps its step if that is long beside the distance from rows to their BMUs.
    """
    some = slice(None, None, 1 + len(at) // _POINTS_FOR_DIRECTIONS)
    rises = np.diff(torch.from_numpy(at[some]).sort(0).values.numpy(), axis=0)
    steps = np.where(rises > 0, rises, np.inf).min(0)
    spacing = np.sqrt(np.nansum(np.square(at[some] - bmu_at[some]), 1).mean())
    rounded = (rises > 0).sum(0) + 1 >= _LEVELS_OF_A_SCALE
    repeats = (rises == 0).sum(0) > (rises > 0).sum(0)
    return np.where(repeats & (rounded | (steps < 2 * spacing)), steps, 0)


def _filled(
    at: np.ndarray, missing: np.ndarray, bmu_at: np.ndarray, random: np.random.RandomState
) -> np.ndarray:
    """Missing values scatter around the BMU's as known ones do."""
    scatter = np.sqrt(np.nansum(np.square(at - bmu_at), 0) / (~missing).sum(0).clip(1))
    return np.where(missing, bmu_at + random.standard_normal(at.shape) * scatter, at)
