"""Links each point to its nearest neighbours, and joins the points into a tree by those links.

The pair of groups with the greatest normalised cut joins first: the link between them, over the total link
(the volume) of each. So the last joins are the cheapest cuts.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from scipy.spatial.distance import cdist

from gsom.grid import Grid
from gsom.kernels.search import Codebook, PackedMetric, Query, search

_NEIGHBOURS = 12
_REACH = 3  # times the distance to the middle neighbour; along a line the farthest is at 2
_FOLDS = 16
_FAR = 1e30  # places are of about unit size, and must fit float32
_PATCHES, _POINTS_A_PATCH = 500, 3
_FIRM = 0.05  # a normalised cut below this may be a border, so it does not go inside a patch


class Graph(NamedTuple):
    """The links between points.

    Attributes:
        links: `(points, points)`, symmetric. Links are stronger where points are denser.
        degree: `(points,)` how many links each point has, where a long one counts for less.
        radius: `(points,)` distance to the farthest neighbour.
    """

    links: csr_array
    degree: np.ndarray
    radius: np.ndarray


def neighbour_graph(at: np.ndarray, mass: np.ndarray, dtype: torch.dtype = torch.float64) -> Graph:
    """The graph of at least two `(points, directions)` places."""
    size = len(at)
    other, distance = _neighbours(at, min(_NEIGHBOURS, round(size**0.5), size - 1), dtype)
    apart = distance[distance > 0]
    # In a tiny group the farthest neighbours lie in other groups, and say nothing of its scale.
    radius = np.minimum(distance[:, -1], _REACH * distance[:, (other.shape[1] - 1) // 2])
    radius = radius.clip(np.quantile(apart, 0.01) if len(apart) else 1)
    own, other = np.arange(size).repeat(other.shape[1]), other.ravel()
    near = np.exp(-np.square(distance.ravel()) / (radius[own] * radius[other])).clip(1e-30)
    # Weighing by density keeps a thin trail of noise from tying two groups together.
    density = np.sqrt(mass[own] * mass[other]) * np.square(
        np.median(radius) / np.maximum(radius[own], radius[other])
    )
    links = coo_array(((near * density).clip(1e-100), (own, other)), shape=(size, size)).tocsr()
    return Graph(links + links.T, np.bincount(own, near) + np.bincount(other, near, size), radius)


def nearest(
    at: np.ndarray, among: np.ndarray, dtype: torch.dtype, query: Query = Query.BMU
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest one or two of `among` to each place, and the distances; -1 and infinity for none.

    `dtype` is that of the training rows, whose search kernel is compiled already.
    """
    rows, points = (torch.from_numpy(part).clamp(-_FAR, _FAR).to(dtype).contiguous() for part in (at, among))
    points = points.double()
    metric = PackedMetric.around(points, "euclidean", points.new_ones(points.shape[1]))
    found = search(rows, Codebook(points, Grid(1, len(points)), metric), query, bool(np.isnan(at).any()))
    return found.neuron.numpy(), found.distance.numpy()


def _neighbours(at: np.ndarray, count: int, dtype: torch.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Nearly each point's `count` nearest: the best of the two that the BMU search finds in each fold."""
    folds = np.array_split(np.random.RandomState(0).permutation(len(at)), min(_FOLDS, len(at)))
    found = [nearest(at, at[fold], dtype, Query.TWO_BMUS) for fold in folds]
    other = np.hstack([fold[place] for fold, (place, _) in zip(folds, found, strict=True)])
    distance = np.hstack([distance for _, distance in found])
    distance[other == np.arange(len(at))[:, None]] = np.inf
    best = distance.argsort(1)[:, :count]
    return np.take_along_axis(other, best, 1), np.take_along_axis(distance, best, 1)


def between_groups(links: csr_array, group: np.ndarray, size: int) -> csr_array:
    """`(size, size)` sums of the links from each group to each."""
    pairs = links.tocoo()
    return coo_array((pairs.data, (group[pairs.row], group[pairs.col])), shape=(size, size)).tocsr()


def coarsen(links: csr_array) -> np.ndarray:
    """`(points,)` numbers of a few hundred groups. Each round joins many pairs that prefer each other."""
    volume, patch = links.sum(1), np.arange(links.shape[0])
    most = min(_PATCHES, max(len(patch) // _POINTS_A_PATCH, _FOLDS))
    while (size := len(volume)) > most:
        pairs = links.tocoo()
        cut = pairs.data * (1 / volume[pairs.row] + 1 / volume[pairs.col]) * (pairs.row != pairs.col)
        best = np.maximum.reduceat(cut, links.indptr[:-1])
        choice = np.flatnonzero(cut == best[pairs.row])[::-1]
        partner = np.arange(size)
        partner[pairs.row[choice]] = pairs.col[choice]
        firm = best >= max(np.quantile(best, 0.4), _FIRM)
        first = np.flatnonzero((partner[partner] == np.arange(size)) & (partner > np.arange(size)) & firm)
        if not len(first):
            break
        first = first[np.argsort(-best[first], kind="stable")[: size - most]]
        kept = np.ones(size, bool)
        kept[partner[first]] = False
        group = kept.cumsum() - 1
        group[partner[first]] = group[first]
        patch, volume = group[patch], np.bincount(group, volume)
        links = between_groups(links, group, len(volume))
    return patch


def join_all(links: np.ndarray, volume: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `(patches - 1, 2)` children of each join, numbered as in SciPy's linkage, and its cut."""
    size, volume, apart = len(links), volume.copy(), cdist(centres, centres)
    spacing = np.median(np.sort(apart, 1)[:, min(3, size - 1)]) or 1.0
    # Groups with no link at all join last, the nearest first.
    links = links + 1e-6 * np.minimum(volume, volume[:, None]) / (1 + (apart / spacing).clip(0, 1e30) ** 4)
    links = np.maximum(links, links.T)  # to the last bit
    np.fill_diagonal(links, 0)
    score, node = links * (1 / volume + 1 / volume[:, None]), np.arange(size)
    children, cuts, best = np.empty((size - 1, 2), np.int64), np.empty(size - 1), score.max(1)
    for join in range(size - 1):
        one = int(best.argmax())
        other = int(score[one].argmax())
        children[join], cuts[join], node[one] = (node[one], node[other]), links[one, other], size + join
        stale = (best > 0) & (np.maximum(score[one], score[other]) >= best)
        links[one] += links[other]
        volume[one] += volume[other]
        links[other] = links[:, other] = score[other] = score[:, other] = links[one, one] = 0
        links[:, one] = links[one]
        score[one] = score[:, one] = links[one] * (1 / volume[one] + 1 / volume)
        best = np.maximum(best, score[one])
        best[stale] = score[stale].max(1)
    return children, cuts
