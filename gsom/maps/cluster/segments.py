"""Compact segments of a map, for data that has no cheap cut into the count that was asked for."""

import numpy as np
from scipy.sparse import csc_array, csr_array

from gsom.chunks import chunk_rows

_STARTS, _TRIAL_STEPS, _STEPS = 48, 5, 50


def k_means(at: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """`(points,)` segments: the best of many k-means++ starts, which run side by side.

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
    promising = _lloyd(at, mass, centres, _TRIAL_STEPS)[1][: 1 + starts // 4]
    segments, ranked = _lloyd(at, mass, centres[promising], _STEPS)
    return segments[ranked[0]]


def settled(at: np.ndarray, mass: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """`(points,)` segments that k-means reaches from these `(count, features)` centres."""
    middle = mass @ at / mass.sum()
    return _lloyd(at - middle, mass, (centres - middle)[None], _STEPS)[0][0]


def _lloyd(
    at: np.ndarray, mass: np.ndarray, centres: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Move the `(starts, count, features)` centres in place. Gives the segments and the ranking."""
    (starts, count, _), weighted = centres.shape, np.column_stack([at * mass[:, None], mass])
    segment = np.full((len(at), starts), -1)
    for _ in range(steps):
        products = (at @ centres.reshape(starts * count, -1).T).reshape(-1, starts, count)
        cost = np.square(centres).sum(2) / 2 - products
        before, segment = segment, cost.argmin(2)
        if (before == segment).all():
            break
        slots = (segment + count * np.arange(starts)).ravel()
        members = csc_array(
            (np.ones(len(slots)), slots, starts * np.arange(len(at) + 1)), shape=(starts * count, len(at))
        )
        sums = (members @ weighted).reshape(starts, count, -1)
        np.divide(sums[..., :-1], sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    return segment.T, (mass @ cost.min(2)).argsort(kind="stable")


def normalised_cut(links: csr_array, cluster: np.ndarray) -> float:
    """The share of a cluster's links that leave it, on average over the clusters."""
    pairs, count = links.tocoo(), cluster.max() + 1
    own = cluster[pairs.row]
    leaving, volume = (
        np.bincount(own, pairs.data * (own != cluster[pairs.col]), count),
        np.bincount(own, pairs.data, count),
    )
    return float(np.divide(leaving, volume, out=np.ones(count), where=volume > 0).mean())
