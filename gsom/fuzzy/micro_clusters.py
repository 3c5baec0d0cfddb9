"""Micro-clusters, each the moments of some rows, and the Ward trees that group them."""

import numpy as np
import torch

from gsom.kernels import fuzzy, stream
from gsom.kernels.stream import CENTRE, MASS, SCATTER, TIE, Forest, nearest, pool

_LLOYD_STEPS = 30


def mass_of(moments: np.ndarray) -> np.ndarray:
    """How many rows each holds. A row with missing values counts in part."""
    return np.einsum("pf->p", moments[:, MASS]) / moments.shape[2]


def variances_of(moments: np.ndarray) -> np.ndarray:
    """`(micro, features)`. Summed over features they give the width μ = Q / S."""
    return moments[:, SCATTER] / np.maximum(moments[:, MASS], 1e-300)


def ward(moments: np.ndarray, groups: np.ndarray | None = None) -> Forest:
    groups = np.zeros(len(moments), np.int64) if groups is None else groups
    return stream.ward(moments[:, CENTRE], mass_of(moments), moments[:, SCATTER].sum(1), groups)


def subtrees(into: np.ndarray, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make only the `joined` merges. Returns each leaf's group, and each group's first leaf."""
    places = np.arange(len(into))
    root = np.where(joined, into, places)
    for _ in range(len(into).bit_length()):
        root = root.take(root)
    is_root = root == places
    return (is_root.cumsum() - 1)[root], is_root.nonzero()[0]


def cheapest(costs: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` lowest costs. Among equals the last, as these lie lower in a tree."""
    if count <= 0:
        return np.zeros(len(costs), bool)
    edge = np.partition(costs, count - 1)[count - 1]
    chosen = costs * TIE < edge
    chosen[(~chosen & (costs <= edge * TIE)).nonzero()[0][chosen.sum() - count :]] = True
    return chosen & (costs < np.inf)


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return fuzzy.squared_distances(torch.from_numpy(points), torch.from_numpy(centres)).numpy()


def separations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`(first, second)` distances, each over the sum of the two groups' deviations on the line between them.

    The distance that chance puts between the centres of two light groups is taken off first.
    """
    found, variances = np.empty((len(first), len(second))), variances_of(second)
    chances = variances.sum(1) / np.maximum(mass_of(second), 1)
    for place, (centre, own, mass) in enumerate(
        zip(first[:, CENTRE], variances_of(first), mass_of(first), strict=True)
    ):
        squares = np.square(second[:, CENTRE] - centre)
        distances = squares.sum(1)
        lines = squares / np.maximum(distances, 1e-300)[:, None]
        spread = np.sqrt(lines @ own) + np.sqrt(np.einsum("pf,pf->p", lines, variances))
        excess = np.maximum(distances - chances - own.sum() / max(mass, 1) - 1e-24 * centre @ centre, 0)
        found[place] = np.sqrt(excess) / np.maximum(spread, 1e-150)
    return found


def k_means(moments: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each micro-cluster's cluster and the clusters' moments, after Lloyd's steps from `centres`."""
    owners = np.full(len(moments), -1)
    for _ in range(_LLOYD_STEPS):
        before, owners = owners, nearest(moments[:, CENTRE], centres)
        clusters = pool_in_place(moments, owners, centres)
        centres = clusters[:, CENTRE]
        if (owners == before).all():
            break
    return owners, clusters


def pool_in_place(moments: np.ndarray, owners: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The moments of each cluster. One with no rows stays at its place in `centres`."""
    clusters = pool(moments, owners, len(centres))
    clusters[:, CENTRE] = np.where(clusters[:, MASS] > 0, clusters[:, CENTRE], centres)
    return clusters


def partition(moments: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`k_means` from the Ward tree cut into `count` groups, or as many as there are micro-clusters."""
    forest = ward(moments)
    costs = np.where(forest.into == np.arange(len(moments)), np.inf, forest.cost)
    groups, firsts = subtrees(forest.into, cheapest(costs, len(moments) - count))
    return k_means(moments, pool(moments, groups, len(firsts))[:, CENTRE])
