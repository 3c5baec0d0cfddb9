"""A map's clusters: found once, when first asked for, and then stored with the model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from gsom.errors import InputError, SettingError, require_count, require_number
from gsom.maps.cluster.borders import LEAST_POINTS, NO_BORDER, weighed_tree
from gsom.maps.cluster.graph import between_groups, nearest, neighbour_graph
from gsom.maps.cluster.neurons import neuron_joins
from gsom.maps.cluster.overlaps import part_overlaps
from gsom.maps.cluster.patches import Patches
from gsom.maps.cluster.points import Points, group_means, points_of
from gsom.maps.cluster.segments import k_means, normalised_cut, settled
from gsom.maps.cluster.tree import ClusterTree, arrange, by_size, children_of
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import checked

_MOST_SEGMENTS, _PATCHES_A_SEGMENT = 200, 4
_DEARER = 1.4  # compact segments win unless they cut this many times the links that the tree does
_CHEAP, _FREE = 0.06, 1e-4  # normalised cuts; the second is as good as none


@dataclass(frozen=True)
class Clustering:
    """What the model file holds of the clusters.

    Attributes:
        joins, borders: As in `ClusterTree`, from the firmest join to the cheapest cut.
        links: `(neurons, neurons)` links between the neurons' rows.
        neurons: `(neurons, directions)` places, as in `Points`.
        patches, patch_mass: The `(patches, directions)` means of small groups of rows, and their weights.
        partitions: The `(neurons,)` clusters given out so far, by count (0 if chosen) and `min_size`.
        trees: Those given out so far, by `min_size`. They are not saved.
    """

    joins: np.ndarray
    borders: np.ndarray
    links: csr_array
    neurons: np.ndarray
    patches: np.ndarray
    patch_mass: np.ndarray
    partitions: dict[tuple[int, float], np.ndarray] = field(default_factory=dict)
    trees: dict[float, ClusterTree] = field(default_factory=dict)


def cluster_tree(fitted: FittedMap, min_size: float | None = None) -> ClusterTree:
    """The tree, without the branches that have fewer than `min_size` rows."""
    if min_size is not None:
        require_number("min_size", min_size)
    found, least = _clustering(fitted), float(min_size or 0)
    if least not in found.trees:
        found.trees[least] = arrange(found.joins, found.borders, fitted.mass.numpy(), least)
    return found.trees[least]


def clusters(fitted: FittedMap, n_clusters: int | None = None, min_size: float | None = None) -> np.ndarray:
    """`(neurons,)` clusters, numbered from the heaviest."""
    if n_clusters is not None:
        require_count("n_clusters", n_clusters, 1, fitted.grid.size)
    if min_size is not None:
        require_number("min_size", min_size)
    known, key = _clustering(fitted).partitions, (int(n_clusters or 0), float(min_size or 0))
    if key not in known:
        known[key] = _partition(fitted, *key)
    return known[key].copy()


def cuts_given_out(fitted: FittedMap) -> list[tuple[int, float]]:
    """The `n_clusters` and `min_size` of each partition so far, with 0 for None."""
    return list(_clustering(fitted).partitions)


def clusters_to_tree(fitted: FittedMap) -> dict[str, Any]:
    """The clusters for the model file. They are found now, if nobody has asked for them yet."""
    clusters(fitted)
    found = _clustering(fitted)
    pairs = found.links.tocoo()
    upper = pairs.row <= pairs.col
    return {
        "joins": found.joins,
        "borders": found.borders,
        "pairs": np.stack([pairs.row, pairs.col], 1)[upper],
        "links": pairs.data[upper],
        "neurons": found.neurons,
        "patches": found.patches,
        "patch_mass": found.patch_mass,
        "partitions": [[*key, cluster.astype(np.int32)] for key, cluster in sorted(found.partitions.items())],
    }


def restore_clusters(fitted: FittedMap, tree: dict[str, Any] | None) -> None:
    """Give a loaded map its stored clusters, checked. A file of format version 1 has none."""
    if tree is None:
        return
    size = fitted.grid.size

    def neurons(part: dict[str, Any], name: str, *shape: int) -> np.ndarray:
        numbers = checked(part, name, *shape).long().numpy()
        if ((numbers < 0) | (numbers >= size)).any():
            raise InputError(f"the {name} of its clusters do not fit its {size} neurons")
        return numbers

    joins, (first, second) = (
        neurons(tree, "joins", size - 1, 2),
        neurons(tree, "pairs", len(tree["links"]), 2).T,
    )
    if len(np.unique(children_of(joins))) < 2 * len(joins) or children_of(joins).max(initial=0) > max(
        2 * size - 3, 0
    ):
        raise InputError("the joins of its clusters do not make a tree")
    halved = checked(tree, "links", len(first)).numpy() / (1 + (first == second))
    upper = coo_array((halved, (first, second)), shape=(size, size)).tocsr()
    patches, directions = np.shape(tree["patches"])
    shapes = {
        "borders": [size - 1],
        "neurons": [size, directions],
        "patches": [patches, directions],
        "patch_mass": [patches],
    }
    parts: dict[str, Any] = {name: checked(tree, name, *shape).numpy() for name, shape in shapes.items()}
    if not (parts["patch_mass"] > 0).all():
        raise InputError("the patch_mass of its clusters is not positive")
    found = Clustering(joins=joins, links=upper + upper.T, **parts)
    for count, min_size, cluster in tree["partitions"]:
        found.partitions[int(count), float(min_size)] = neurons({"numbers": cluster}, "numbers", size)
    fitted.derived["clusters"] = found


def _clustering(fitted: FittedMap) -> Clustering:
    if "clusters" not in fitted.derived:
        fitted.derived["clusters"] = _find(fitted)
    return fitted.derived["clusters"]


def _partition(fitted: FittedMap, count: int, min_size: float) -> np.ndarray:
    """The tree's branches; or compact segments, if those cut hardly more links."""
    tree = cluster_tree(fitted, min_size)
    if count > tree.most:
        raise SettingError(
            f"the map has at most {tree.most} cluster{'s' * (tree.most > 1)} of min_size={min_size:g} rows, "
            f"so it cannot give {count}"
        )
    if count == tree.n_clusters:
        return clusters(fitted, None, min_size)
    branches, found = tree.cut(count or tree.n_clusters), _clustering(fitted)
    links = found.links
    cut = normalised_cut(links, branches)
    # Cheap cuts at borders that have evidence give way only to cuts as cheap.
    at_borders = 0 < count < tree.n_clusters and cut < _CHEAP
    allowed = cut + _FREE if at_borders else _DEARER * cut * (1 if cut < _CHEAP or not count else _DEARER)
    if not 0 < branches.max() < _MOST_SEGMENTS:
        return branches
    segments = settled(found.neurons, tree.mass, _centres(found, tree.mass, count, branches))
    smallest = np.bincount(segments, tree.mass, branches.max() + 1).min()
    if smallest > 0 and smallest >= min_size and normalised_cut(links, segments) < allowed:
        return by_size(segments, tree.mass)
    return branches


def _centres(found: Clustering, mass: np.ndarray, count: int, branches: np.ndarray) -> np.ndarray:
    """Where segments start. The chosen clusters stay what the evidence found: only their edges may move."""
    at, mass, group = found.neurons, mass.clip(1e-12 * mass.max()), branches
    if count:
        if count * _PATCHES_A_SEGMENT <= len(found.patches):  # unlike the neurons, they depend on no seed
            at, mass = found.patches, found.patch_mass
        group = np.unique(k_means(at, mass, count), return_inverse=True)[1]
    return group_means(at, mass, group)


def _find(fitted: FittedMap) -> Clustering:
    size, points = fitted.grid.size, points_of(fitted)
    if len(points.at) < 2 or size < 2:
        joins = np.stack([np.zeros(size - 1, np.int64), np.arange(1, size)], 1)
        borders, links = np.full(size - 1, NO_BORDER), csr_array((size, size))
        return Clustering(joins, borders, links, points.neurons, points.neurons[:1], np.ones(1))
    graph = neighbour_graph(points.at, points.say, points.dtype)
    patches = Patches(points, graph)
    tree = weighed_tree(patches)
    part_overlaps(tree, patches)
    joins, borders = neuron_joins(tree, patches.patch, points, fitted.mass.numpy())
    links = between_groups(graph.links, points.bmu, size)
    compact = _compact(points, patches.patch)
    return Clustering(joins, borders, (links + links.T) / 2, points.neurons, *compact)


def _compact(points: Points, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The patches' means and weights after two steps of k-means, which unmix what spreading mixed.

    The smallest are left out, since the model file would all but hold their rows.
    """
    for step in range(3):
        members = np.bincount(patch)
        kept = members >= min(LEAST_POINTS, int(members.max()))
        centres = group_means(points.exact, points.mass, patch)[kept]
        if step < 2:
            patch = np.unique(nearest(points.exact, centres, points.dtype)[0][:, 0], return_inverse=True)[1]
    return centres, np.bincount(patch, points.mass)[kept]
