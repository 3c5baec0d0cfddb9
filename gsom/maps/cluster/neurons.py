"""From the tree of the rows to the tree of the neurons, each of which goes with most of its rows."""

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

from gsom.chunks import chunk_rows
from gsom.maps.cluster.borders import NO_BORDER
from gsom.maps.cluster.graph import nearest
from gsom.maps.cluster.patches import PatchTree
from gsom.maps.cluster.points import Points


def neuron_joins(
    tree: PatchTree, patch: np.ndarray, points: Points, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tree without the branches that have no neuron, as the `joins` and `borders` of a `ClusterTree`.

    Each join names the nearest neurons of its two sides.
    """
    # With the patches numbered from left to right, a node is a range of them.
    under = tree.leaves()
    place = np.argsort(under[-1])
    span = np.array([[place[leaves[0]], place[leaves[-1]] + 1] for leaves in under])
    leaf = _leaves(tree.children, span, place[patch], points)
    order = np.lexsort((-mass, leaf))
    held, first = np.unique(leaf[order], return_index=True)
    heads = order[first]  # the heaviest neuron of each leaf
    rest = np.setdiff1d(order, heads)
    rest = rest[mass[rest].argsort(kind="stable")]
    joins = np.stack([heads[held.searchsorted(leaf[rest])], rest], 1).tolist()
    borders, span = [NO_BORDER] * len(joins), held.searchsorted(span)
    apart = cdist(points.neurons[heads], points.neurons[heads])
    for pair, evidence in zip(*tree, strict=True):
        one, other = (slice(*ends) for ends in span[pair])
        if (block := apart[one, other]).size:
            near, far = divmod(int(block.argmin()), block.shape[1])
            joins.append([heads[one][near], heads[other][far]])
            borders.append(evidence if mass[heads[one]].any() and mass[heads[other]].any() else NO_BORDER)
    return np.array(joins, np.int64), np.array(borders)


def _leaves(children: np.ndarray, span: np.ndarray, place: np.ndarray, points: Points) -> np.ndarray:
    """`(neurons,)` leaves: at each join a neuron follows most of its rows, or else the nearest row."""
    size, leaves, bmu, mass = len(points.neurons), len(children) + 1, points.bmu, points.mass
    if len(idle := np.setdiff1d(np.arange(size), bmu)):
        beside = nearest(points.neurons[idle], points.at, points.dtype)[0][:, 0]
        bmu, place, mass = (
            np.append(bmu, idle),
            np.append(place, place[beside]),
            np.append(mass, mass[beside]),
        )
    votes = coo_array((mass, (bmu, place + 1)), shape=(size, leaves + 1)).tocsr()
    node, step = np.full(size, 2 * leaves - 2), chunk_rows(leaves)
    for start in range(0, size, step):
        below, part = votes[start : start + step].toarray().cumsum(1), node[start : start + step]
        while len(going := np.flatnonzero(part >= leaves)):
            pair = children[part[going] - leaves]
            ends = below[going[:, None, None], span[pair]]
            part[going] = pair[np.arange(len(going)), (ends[..., 1] - ends[..., 0]).argmax(1)]
    return span[node, 0]
