"""Compact segments of a map, for data that has no cheap cut into the count that was asked for."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from gsom.chunks import chunk_rows
from gsom.maps.cluster.points import group_means

_STARTS, _STEPS = 48, 50


def k_means(at: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """`(neurons,)` segments: the best of many k-means++ starts, which run side by side.

    Its draws are fixed, and it is not a library's, so that a saved model's segments outlast upgrades.
    """
    random, at = np.random.RandomState(0), at - mass @ at / mass.sum()
    starts = int(np.clip(chunk_rows(count) // len(at), 1, _STARTS))
    lengths = np.square(at).sum(1)
    centres, nearest = np.empty((starts, count, at.shape[1])), np.ones((starts, len(at)))
    for slot in range(count):
        edges = (nearest * mass).cumsum(1)
        picks = (edges < random.random_sample((starts, 1)) * edges[:, -1:]).sum(1)
        centres[:, slot] = at[picks]
        apart = (lengths + lengths[picks, None] - 2 * at[picks] @ at.T).clip(0)
        nearest = np.minimum(nearest, apart) if slot else apart
    return _lloyd(at, mass, centres)


def settled(at: np.ndarray, mass: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """`(neurons,)` segments that k-means reaches from these clusters."""
    at = at - mass @ at / mass.sum()
    return _lloyd(at, mass, group_means(at, mass.clip(1e-12 * mass.max()), cluster)[None])


def _lloyd(at: np.ndarray, mass: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The best segments that any of the `(starts, count, features)` centres lead to."""
    (starts, count, _), weighted = centres.shape, np.column_stack([at * mass[:, None], mass])
    segment, neuron = np.full((starts, len(at)), -1), np.tile(np.arange(len(at)), starts)
    for _ in range(_STEPS):
        cost = np.square(centres).sum(2)[:, None] - 2 * (at @ centres.reshape(starts * count, -1).T).reshape(
            -1, starts, count
        ).swapaxes(0, 1)
        before, segment = segment, cost.argmin(2)
        if (before == segment).all():
            break
        slots = (segment + count * np.arange(starts)[:, None]).ravel()
        members = coo_array((np.ones(len(slots)), (slots, neuron)), shape=(starts * count, len(at)))
        sums = (members @ weighted).reshape(starts, count, -1)
        np.divide(sums[..., :-1], sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    return segment[(cost.min(2) @ mass).argmin()]


def normalised_cut(links: csr_array, cluster: np.ndarray) -> float:
    """The share of a cluster's links that leave it, on average over the clusters."""
    pairs, count = links.tocoo(), cluster.max() + 1
    own = cluster[pairs.row]
    leaving, volume = (
        np.bincount(own, pairs.data * (own != cluster[pairs.col]), count),
        np.bincount(own, pairs.data, count),
    )
    return float(np.divide(leaving, volume, out=np.ones(count), where=volume > 0).mean())
