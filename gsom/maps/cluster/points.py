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
from gsom.maps.cluster.coarse import coarse_features
from gsom.maps.cluster.graph import nearest
from gsom.maps.cluster.ties import FEW_ROWS, copies_of, occurrences, say_of
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import first_of_each

_DIRECTIONS = 48
_POINTS_FOR_DIRECTIONS = 4096


class Points(NamedTuple):
    """Rows to cluster.

    Attributes:
        at: `(points, directions)` places, spread over the steps of coarse features.
        exact: The same places, not spread.
        mass: `(points,)` weight of the training rows that each stands for, 1 on average.
        say: `(points,)` how much each counts as evidence, 1 on average.
        bmu: `(points,)` their neurons.
        neurons: `(neurons, directions)` places of the neurons.
        dtype: The precision in which the rows were given.
    """

    at: np.ndarray
    exact: np.ndarray
    mass: np.ndarray
    say: np.ndarray
    bmu: np.ndarray
    neurons: np.ndarray
    dtype: torch.dtype


def points_of(fitted: FittedMap) -> Points:
    """The map's sample, or else the neurons' mean rows. The order of the rows changes nothing."""
    sample, random = fitted.remembered(), np.random.RandomState(0)
    dtype = torch.float64 if sample.rows.dtype == torch.float64 else torch.float32
    first, same = first_of_each(sample.rows)
    weight, mass, ties = (
        np.bincount(same.numpy(), part.numpy())
        for part in (sample.weight, sample.mass, occurrences(sample.weight))
    )
    bmu = queries.bmus(fitted, queries.rows_for(fitted, sample.rows[first], CPU)).numpy()
    used = np.flatnonzero((bmu >= 0) & (weight > 0))
    at, weight, mass, bmu = _scaled(fitted, sample.rows[first[used]]), weight[used], mass[used], bmu[used]
    neurons = _scaled(fitted, fitted.means)
    neurons = np.where(np.isfinite(neurons), neurons, 0)  # its rows may have no mean direction
    coarse = coarse_features(at) if fitted.sample is not None and len(at) > FEW_ROWS else None
    copies = copies_of(at, ties[used], coarse is not None and coarse.everywhere, dtype)
    at, weight, mass, bmu = (part.repeat(copies, 0) for part in (at, weight / copies, mass / copies, bmu))
    known = np.ones(1)
    if (missing := np.isnan(at)).any():
        # A feature counts as far as it is known, or a mostly empty one would part the rows by their BMUs.
        known = 1 - missing.mean(0)
        at = _filled(at, missing, neurons[bmu], random, dtype)
    places = [part * known for part in (at if coarse is None else coarse.spread(at, random), at, neurons)]
    if at.shape[1] > _DIRECTIONS:
        directions = _main_directions(places[1])
        places = [part @ directions for part in places]
    return Points(places[0], places[1], mass / mass.mean(), say_of(mass, weight), bmu, places[2], dtype)


def _scaled(fitted: FittedMap, rows: Tensor) -> np.ndarray:
    """`(rows, features)` as the map compares them, near 0 and of about unit size."""
    codebook, metric = fitted.on(CPU)
    return ((metric.embed(rows.double()) - codebook.metric.centre) * codebook.metric.stretch).numpy()


def _main_directions(at: np.ndarray) -> np.ndarray:
    """`(features, directions)` principal axes. The others hold mostly noise, and cost time."""
    # Far rows are few, yet must keep their direction.
    reach = np.square(at - at.mean(0)).sum(1)
    some = at[
        np.union1d(np.arange(0, len(at), 1 + len(at) // _POINTS_FOR_DIRECTIONS), reach.argsort()[-256:])
    ]
    # Subspace iteration with fixed draws. scikit-learn has it, but takes longer to import than this to run.
    some, basis = some - some.mean(0), np.random.RandomState(0).normal(size=(at.shape[1], _DIRECTIONS + 10))
    for _ in range(3):
        basis = np.linalg.qr(some.T @ (some @ basis))[0]
    return basis @ np.linalg.eigh(np.cov((some @ basis).T))[1][:, : -_DIRECTIONS - 1 : -1]


def group_means(values: np.ndarray, mass: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`(groups, features)` weighted means of `(count, features)` values."""
    share = mass / np.bincount(group, mass)[group]
    return coo_array((share, (group, np.arange(len(group))))).tocsr() @ values


def _filled(
    at: np.ndarray, missing: np.ndarray, bmu_at: np.ndarray, random: np.random.RandomState, dtype: torch.dtype
) -> np.ndarray:
    """Missing values come from the nearest complete row, which depends on no seed.

    Where most rows lack values, they scatter around the BMU's instead, as known values do.
    """
    if (complete := ~missing.any(1)).mean() > 0.5:
        donor = np.arange(len(at))
        donor[~complete] = donor[complete][nearest(at[~complete], at[complete], dtype)[0][:, 0]]
        return np.where(missing, at[donor], at)
    scatter = np.sqrt(np.nansum(np.square(at - bmu_at), 0) / (~missing).sum(0).clip(1))
    return np.where(missing, bmu_at + random.standard_normal(at.shape) * scatter, at)
