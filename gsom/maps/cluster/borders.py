"""The evidence that the two sides of a join are separate clusters, and not parts of one.

There are two signs of a border. At a neck, the sides have far weaker links to each other than each has
across its own weakest cut. In a valley, rows thin out between the sides by more than chance. Evidence is in
standard errors beyond what the best cut of a single blob shows, so that above 0 it speaks for a border.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from gsom.maps.cluster.graph import Graph, between_groups, join_all, patches
from gsom.maps.cluster.points import Points, group_means

NO_BORDER = -1.0  # the least evidence, so that one poor join cannot hide the borders below it
_CHANCE = 3.0  # standard errors that the deepest valley of a blob or a uniform cloud reaches
_LEAKY = 0.6  # a side with more than this share of its links going out is no cluster
_LEAST_POINTS = 3
_STRAY_LINKS = 0.2  # added to a cut, so that a few rows cannot prove a neck
# As logarithms of a side's own weakest cut over the cut between the sides:
_NECK, _SURE_NECK = 0.75, 2.0
_NECK_WORTH = 0.4  # standard errors
_SPARSER = 0.4  # standard deviations of the logarithm of a point's radius
_SOLID = 1.3  # own normalised cut times √points; a disc has about half of this
_STOPS = np.linspace(0, 1, 12)


class PatchTree(NamedTuple):
    """A binary tree whose leaves are patches of points. Joins are numbered on from the last leaf.

    Attributes:
        patch: `(points,)` leaves. They are numbered so that those of a node are consecutive.
        children: `(joins, 2)` nodes.
        span: `(nodes, 2)` each node's first leaf, and the one after its last.
        centres: `(leaves, directions)` means.
        evidence: `(joins,)` for a border between the children.
    """

    patch: np.ndarray
    children: np.ndarray
    span: np.ndarray
    centres: np.ndarray
    evidence: np.ndarray


def patch_tree(points: Points, graph: Graph) -> PatchTree:
    """Join the points, and weigh the evidence at each join."""
    patch = patches(graph.links)
    size = int(patch.max()) + 1
    links, centres = (
        between_groups(graph.links, patch, size).toarray(),
        group_means(points.at, points.mass, patch),
    )
    children, cuts = join_all(links, centres)
    span = _spans(children)
    place, order = span[:size, 0].copy(), span[:size, 0].argsort()
    children, span[:size] = np.concatenate([place, np.arange(size, len(span))])[children], span[order]
    tree = PatchTree(place[patch], children, span, centres[order], np.full(size - 1, NO_BORDER))
    _weigh(tree, cuts, links[order][:, order], points, graph)
    return tree


def _spans(children: np.ndarray) -> np.ndarray:
    size = len(children) + 1
    leaves, first = np.ones(2 * size - 1, np.int64), np.zeros(2 * size - 1, np.int64)
    for node, (one, other) in enumerate(children, size):
        leaves[node] = leaves[one] + leaves[other]
    for node, (one, other) in reversed(list(enumerate(children, size))):
        first[one], first[other] = first[node], first[node] + leaves[one]
    return np.stack([first, first + leaves], 1)


def _weigh(tree: PatchTree, cuts: np.ndarray, links: np.ndarray, points: Points, graph: Graph) -> None:
    """Fill in the evidence, from the leaves up."""
    size, valleys = len(links), _Valleys(tree, points, graph.radius)
    above = np.zeros(size - 1)
    volume, inside, count, members = (
        np.concatenate([leaves, above])
        for leaves in (
            links.sum(1),
            links.diagonal(),
            np.bincount(tree.patch, graph.count),
            np.bincount(tree.patch),
        )
    )
    # What it costs to halve each node; or, if it holds borders, its most fragile cluster.
    halving, support = inside.clip(1e-300) / 4, np.zeros(len(volume))
    own_cut = inside / volume.clip(1e-300)
    for join, pair in enumerate(tree.children):
        node, cut = size + join, cuts[join]
        for total in (volume, inside, count, members):
            total[node] = total[pair].sum()
        inside[node] += 2 * cut
        own_cut[node] = cut * (1 / volume[pair]).sum()
        if members[pair].min() >= _LEAST_POINTS and (inside[pair] > (1 - _LEAKY) * volume[pair]).all():
            neck = np.log(halving[pair] / (cut + _STRAY_LINKS * volume[pair] / count[pair])).min()
            solid = (own_cut[pair] * np.sqrt(members[pair])).min() > _SOLID
            tree.evidence[join] = max(_evidence(valleys, pair, neck, solid), NO_BORDER)
        support[node] = max(0, tree.evidence[join] + support[pair].sum())
        halving[node] = (
            halving[pair].min() if support[node] else max(own_cut[node] * volume[node] / 4, 1e-300)
        )


def _evidence(valleys: "_Valleys", pair: np.ndarray, neck: float, solid: bool) -> float:
    """Seen along a line, a bent shape such as a ring has a valley too, so something must confirm it."""
    valley, sparser = valleys.along_a_line(*pair)
    if neck > _NECK:
        valley = max(valley, valleys.from_the_border(*pair))
        return max(valley + _NECK_WORTH * neck - _CHANCE, neck - _SURE_NECK)
    return valley - _CHANCE if solid or sparser > _SPARSER else NO_BORDER


class _Valleys:
    """Measures how far points thin out between two nodes of a tree, in standard errors."""

    def __init__(self, tree: PatchTree, points: Points, radius: np.ndarray) -> None:
        order = tree.patch.argsort(kind="stable")
        self._at, self._mass, self._sparsity = points.at[order], points.mass[order], np.log(radius[order])
        self._leaves = [slice(*span) for span in tree.span.tolist()]
        self._points = [slice(*span) for span in tree.patch[order].searchsorted(tree.span).tolist()]
        self._centres = tree.centres

    def along_a_line(self, one: int, other: int) -> tuple[float, float]:
        """On Fisher's discriminant. Also how much farther from their neighbours the valley's points are."""
        sides = self._points[one], self._points[other]
        means = [self._mass[side] @ self._at[side] / self._mass[side].sum() for side in sides]
        within = np.concatenate([self._at[side] - mean for side, mean in zip(sides, means, strict=True)])
        (count, directions), step = within.shape, means[1] - means[0]
        scatter = within.T @ within / count
        # With few points for their directions, the line would fit their noise.
        ridge = scatter.trace() * (0.05 / directions + 10 / count) + 1e-12 * (step @ step) + 1e-300
        line = np.linalg.solve(scatter + ridge * np.eye(directions), step)
        places = [(self._at[side] - means[0]) @ line for side in sides]
        depth, peaks = _valley(places, [self._mass[side] for side in sides])
        if depth < _CHANCE + NO_BORDER:
            return depth, 0.0
        place, sparsity = np.concatenate(places), np.concatenate([self._sparsity[side] for side in sides])
        off = np.abs(place - (peaks[1] + peaks[2]) / 2)
        floor = sparsity[off <= max((peaks[2] - peaks[1]) / 3, np.partition(off, 3)[3])].mean()
        tops = [sparsity[(place >= low) & (place <= high)] for low, high in (peaks[:2], peaks[2:])]
        return depth, min((floor - top.mean()) / (top.std() + 1e-9) for top in tops)

    def from_the_border(self, one: int, other: int) -> float:
        """By each point's distance from the nearest stretch of the border, which follows any shape."""
        places = []
        for own, far, sign in ((one, other, -1), (other, one, 1)):
            at, near, beyond = (
                self._at[self._points[own]],
                *(self._centres[self._leaves[each]] for each in (own, far)),
            )
            facing = near[cdist(beyond, near).argmin(1)]
            across = facing - beyond
            across /= np.linalg.norm(across, axis=1, keepdims=True).clip(1e-300)
            at, beyond, facing = at - near[0], beyond - near[0], facing - near[0]
            stretch = (np.square(beyond).sum(1) - 2 * at @ beyond.T).argmin(1)
            places.append(sign * ((at - (facing + beyond)[stretch] / 2) * across[stretch]).sum(1))
        return _valley(places, [self._mass[self._points[each]] for each in (one, other)])[0]


def _valley(places: list[np.ndarray], masses: list[np.ndarray]) -> tuple[float, list[float]]:
    """How surely some stretch between two sides is sparser than the dense half of each; and those halves."""
    peaks = [end for side in places for end in _densest_half(np.sort(side))]
    if peaks[1] >= peaks[2]:
        return 0.0, peaks
    place = np.concatenate(places)
    order = place.argsort()
    place, below = place[order], np.concatenate([[0], np.concatenate(masses)[order].cumsum()])
    start, stop = place.searchsorted(peaks[0::2]), place.searchsorted(peaks[1::2], "right")
    low, high = stop[0] - 1, start[1]
    even = place.searchsorted(peaks[1] + _STOPS * (peaks[2] - peaks[1]))
    ends = np.unique(
        np.concatenate([(low + _STOPS * (high - low)).round().astype(int), even, even - 1]).clip(low, high)
    )
    width, mass = place[ends] - place[ends, None], below[ends] - below[ends + 1, None]
    width, mass = width[width > 0], mass[width > 0].clip(0)
    # Poisson's likelihood ratio of each stretch against each peak, in points of that peak's weight.
    peak = (stop - start - 1)[:, None]
    peak_width = np.maximum(np.diff(peaks)[::2], 1e-3 * (peaks[2] - peaks[1]))[:, None]
    floor = mass * ((stop - start) / (below[stop] - below[start]).clip(1e-300))[:, None]
    rate = (peak + floor) / (peak_width + width) + 1e-300
    ratio = xlogy(peak, peak / peak_width / rate) + xlogy(floor, floor / width / rate)
    return float(np.sqrt(np.where(peak * width > floor * peak_width, ratio, 0).min(0).max(initial=0))), peaks


def _densest_half(place: np.ndarray) -> tuple[float, float]:
    count = min(len(place), max((len(place) + 1) // 2, 8))
    first = int((place[count - 1 :] - place[: len(place) - count + 1]).argmin())
    return place[first], place[first + count - 1]
