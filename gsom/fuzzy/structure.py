"""The tests that decide how many clusters there are. All are ratios, so none depends on the data's units."""

from typing import NamedTuple

import numpy as np

from gsom.fuzzy.micro_clusters import mass_of, squared_distances, subtrees
from gsom.fuzzy.rounding import grain_of
from gsom.kernels.stream import CENTRE, SCATTER, Forest, pool

MIN_ROWS = 5  # a lighter group is noise, not a cluster

# Chosen on blobs 6 to 30 deviations apart in 2 to 50 features, and on the real streams of the benchmark.
_SEPARATION_DOUBT = 2.0  # parameters charged to a separation, so that a few rows cannot show one by chance
_SEPARATION_DEBT = 0.2  # how much the lack of a separation counts against those further down the tree
_HYSTERESIS = 0.04  # nats a row in favour of clusters that exist, so that close ones do not run together
_MERGE_ROUNDS = 3  # with no limit, a group of several close clusters can swallow its neighbours one by one
_NOISE_WIDTH = 6.0  # noise is this much wider than the usual cluster
_NOISE_REACH = 10.0  # and has no clearing round it of more than 1 + this / features of its widths
_TINY = 1e-300


class Standards(NamedTuple):
    """What a pair of groups is judged by."""

    features: int
    worthwhile: float  # a split that removes this much scatter needs no separation
    hidden_share: float  # how much of the scatter inside a micro-cluster may lie along one line
    grain: np.ndarray  # (features,): the least variance, which keeps a lattice of rounded values together
    spacing: float  # the least scatter a row: a lattice too fine to show its step still has no separations

    @classmethod
    def of(cls, forest: Forest, moments: np.ndarray, dimensions: float, worthwhile: float) -> Standards:
        merges, spacing = forest.merges, 0.0
        if len(merges) > 16:
            distances = forest.cost[merges] * (1 / forest.mass[forest.children[:, merges]]).sum(0)
            spacing = np.sort(distances)[len(merges) // 4] / 3
        # Correlated features may put all of a micro-cluster's scatter on one line; independent ones cannot.
        hidden_share = min(1, (moments.shape[2] / dimensions) ** 0.7 / dimensions)
        return cls(moments.shape[2], worthwhile, hidden_share, grain_of(moments), spacing)

    def floored(self, scatter: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return np.maximum(scatter, mass * max(self.grain.sum(), self.spacing)) + _TINY

    def floored_along(self, lines: np.ndarray, scatter: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """The same for the scatter on each of `(pairs, features)` lines."""
        if self.grain.any():
            squares = np.square(lines)
            scatter = np.maximum(scatter, mass * (squares @ self.grain) / (squares.sum(1) + _TINY))
        return scatter + _TINY


def directions(points: np.ndarray, owners: np.ndarray, centres: np.ndarray) -> float:
    """In how many directions micro-clusters spread from their centres: one over their mean squared cosine."""
    offsets = points - centres[owners]
    lengths = np.einsum("pf,pf->p", offsets, offsets)
    cosines = np.einsum("pf,pf->p", offsets[1:], offsets[:-1]) ** 2 / lengths[1:] / lengths[:-1]
    cosines = cosines[(owners[1:] == owners[:-1]) & np.isfinite(cosines)]
    return min(points.shape[1], len(cosines) / (cosines.sum() + 1))


def gains(
    first: np.ndarray,
    second: np.ndarray,
    between: np.ndarray,
    within: np.ndarray,
    along: np.ndarray,
    features: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Nats a row by which two Gaussians describe each pair better than one, after the price of naming them.

    `first` and `second` are masses; `between`, `within` and `along` are the scatter that merging adds, the
    scatter of the two, and its part on the line that joins them. Returns the gain for round clusters, and
    the gain on that line alone, which is positive only if they are separated.
    """
    mass = first + second
    naming = np.log(mass) - (first * np.log(first) + second * np.log(second)) / mass
    evidence, doubt = np.maximum(0.5 - 1 / mass, 0), np.log1p(mass) / mass
    rounder = features * evidence * np.log1p(between / within) - (features + 1) / 2 * doubt
    return rounder - naming, evidence * np.log1p(between / along) - _SEPARATION_DOUBT * doubt - naming


def splits(forest: Forest, standards: Standards) -> np.ndarray:
    """`(micro,)`: the merges to undo. A subtree comes apart only if that pays as a whole."""
    count, merges = len(forest.into), forest.merges
    merges = merges[forest.mass[count + merges].argsort(kind="stable")]  # children before parents
    sides, nodes, between = forest.children[:, merges], count + merges, forest.cost[merges]
    mass = forest.mass[nodes]
    within = standards.floored(forest.scatter[sides].sum(0), mass)
    along = forest.along[merges] + standards.hidden_share * standards.floored(forest.hidden[nodes], mass)
    along = standards.floored_along(forest.lines[merges], along, mass)
    rounder, apart = gains(
        forest.mass[sides[0]], forest.mass[sides[1]], between, within, along, standards.features
    )
    apart = np.maximum(apart, _SEPARATION_DEBT * apart)
    own = mass * np.where(between > standards.worthwhile, rounder, np.minimum(rounder, apart))
    best, tree = [0.0] * (2 * count), []
    for node, left, right, gain in zip(nodes.tolist(), *sides.tolist(), own.tolist(), strict=True):
        below = best[left] + best[right]
        if gain > 0 or below > 0:
            best[node] = max(0.0, gain + below)
            tree.append((node, left, right))
    split = np.zeros(2 * count, bool)
    for node, left, right in reversed(tree):
        if best[node] > 0:
            split[node] = True
        else:
            best[left] = best[right] = 0.0
    return split[count:]


def are_clusters(pieces: np.ndarray, leaves: np.ndarray, homes: np.ndarray, proven: np.ndarray) -> np.ndarray:
    """Which pieces are not noise: a few rows, or a wide, thin spread. A `proven` piece may be wide."""
    mass = mass_of(pieces)
    solid = mass >= min(MIN_ROWS - 0.5, mass.max())
    widths = pieces[:, SCATTER].sum(1) / mass
    order = widths.argsort()
    passed = (mass * solid)[order].cumsum()
    wide = solid & ~proven & (widths > _NOISE_WIDTH * widths[order[passed.searchsorted(passed[-1] / 2)]])
    if wide.any():
        apart = squared_distances(pieces[wide, CENTRE], leaves[:, CENTRE])
        apart[wide.nonzero()[0][:, None] == homes] = np.inf
        solid[wide] = apart.min(1) > (1 + _NOISE_REACH / pieces.shape[2]) * widths[wide]
    return solid


def merged(
    pieces: np.ndarray,
    leaves: np.ndarray,
    homes: np.ndarray,
    kept: np.ndarray,
    standards: Standards,
    budget: int,
) -> np.ndarray:
    """Each piece's cluster, after merging neighbours that are not distinct, and then down to `budget`.

    `leaves` are the pieces' micro-clusters and `homes` the piece of each. Two `kept` pieces never merge.
    """
    labels, rounds = np.arange(len(pieces)), 0
    while (count := len(pieces)) > 1 and (rounds < _MERGE_ROUNDS or count > budget):
        places, lightness = np.arange(count), 1 / mass_of(pieces)
        costs = squared_distances(pieces[:, CENTRE], pieces[:, CENTRE]) / (lightness + lightness[:, None])
        costs[kept & kept[:, None]] = costs[places, places] = np.inf
        other = costs.argmin(1)
        between = costs[places, other]
        alike = _are_alike(pieces, other, between, leaves, labels[homes], standards).nonzero()[0]
        if not len(alike):
            if count <= budget or between.min() == np.inf:
                break
            alike = between.argsort()[: count - budget]
        into, busy = places.copy(), set[int]()
        for piece in alike[between[alike].argsort()].tolist():
            if between[piece] < np.inf and busy.isdisjoint(pair := (piece, int(other[piece]))):
                busy.update(pair)
                into[max(pair)] = min(pair)
        groups, firsts = subtrees(into, into != places)
        pieces, labels, kept = (
            pool(pieces, groups, len(firsts)),
            groups[labels],
            np.bincount(groups, kept) > 0,
        )
        rounds += 1
    return labels


def _are_alike(
    pieces: np.ndarray,
    other: np.ndarray,
    between: np.ndarray,
    leaves: np.ndarray,
    homes: np.ndarray,
    standards: Standards,
) -> np.ndarray:
    mass, places, leaf_mass = mass_of(pieces), np.arange(len(pieces)), mass_of(leaves)
    scatter = standards.floored(pieces[:, SCATTER].sum(1), mass)
    hidden = standards.hidden_share * standards.floored(np.bincount(homes, leaves[:, SCATTER].sum(1)), mass)
    lines = pieces[other, CENTRE] - pieces[:, CENTRE]
    lines /= np.sqrt(np.square(lines).sum(1, keepdims=True)) + _TINY
    shadows = np.square((leaves[:, CENTRE] - pieces[homes, CENTRE]) @ lines.T)
    along = leaf_mass @ (shadows * ((homes[:, None] == places) | (homes[:, None] == other)))
    both, within = mass + mass[other], scatter + scatter[other]
    along = standards.floored_along(lines, along + hidden + hidden[other], both)
    rounder, apart = gains(mass, mass[other], between, within, along, standards.features)
    gain = np.where(between > standards.worthwhile, rounder, np.minimum(rounder, apart))
    # Unlike widths are evidence too: they keep a tight cluster out of a loose neighbour.
    prior, share = 10 * within / both, mass / both
    contrast = (scatter + prior) / (mass + 10) * (mass[other] + 10) / (scatter[other] + prior)
    return gain + np.log(share * contrast + 1 - share) - share * np.log(contrast) + _HYSTERESIS < 0
