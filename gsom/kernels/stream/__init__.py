"""The loops of the evolving layer that are sequential by nature. They work on float64 NumPy arrays.

Moments are `(micro, 3, features)`: for each feature of a micro-cluster a mass S, a centre c and a scatter Q.
"""

from typing import NamedTuple

import numpy as np
import torch

from gsom.kernels import backends

MASS, CENTRE, SCATTER = range(3)
DRIFT, CUSUM, OUTLIERS = range(3)

# Costs this close count as equal and the lowest index wins, so that a change of units cannot break a tie.
TIE = 1 + 1e-9
_CPU = torch.device("cpu")
DRIFT_ROWS = 200  # the drift signal is a running mean over about this many rows


class Layer(NamedTuple):
    """What the row loop reads, and changes in place."""

    moments: np.ndarray  # (capacity, 3, features); those in use come first, ordered by cluster
    starts: np.ndarray  # (clusters + 2,): where each cluster's part starts, then the noise, then the end
    centres: np.ndarray  # (clusters, features)
    widths: np.ndarray  # (clusters,)
    histogram: np.ndarray  # (bins,): rows by r / (1 + r), where r = distance² / width
    signals: np.ndarray  # (3,): DRIFT, CUSUM and OUTLIERS


class Limits(NamedTuple):
    """When a row is an outlier, and when a run of outliers (by Page's CUSUM test) calls for reclustering."""

    ratio: float  # a row whose distance² / width is past this is an outlier
    allowance: float  # the share of outliers that is usual
    threshold: float  # how many beyond that share call for reclustering


class FuzzyLayer(NamedTuple):
    """What the row loop of the published method reads, and changes in place."""

    moments: np.ndarray  # (capacity, 3, features): the clusters, then the candidates, then room
    wins: np.ndarray  # (capacity,): the rows that were nearest to each
    counts: np.ndarray  # (2,): the clusters; and the clusters and candidates
    histogram: np.ndarray  # as in `Layer`
    drift: np.ndarray  # (1,)


class FuzzyRule(NamedTuple):
    fuzzifier: float
    possibilistic: bool  # memberships are those of equation 9, not of fuzzy c-means
    fade: float  # what each row multiplies all masses and scatters by
    outlier: float  # the distance² / width past which a row counts towards the drift signal
    far: float  # and past which it starts a candidate
    ripe: float  # the mass at which a candidate stops the loop
    swap: bool  # with no room left, two clusters may merge to make some


class Forest(NamedTuple):
    """Ward trees. Node `p` is micro-cluster p; node `micro + p` is the merge that ends its subtree."""

    into: np.ndarray  # (micro,): the lower leaf whose subtree p's joins; p for a root
    children: np.ndarray  # (2, micro): the nodes of that merge
    cost: np.ndarray  # (micro,): the scatter that the merge adds
    along: np.ndarray  # (micro,): each side's scatter of leaf centres on the line between the sides
    lines: np.ndarray  # (micro, features): that line
    mass: np.ndarray  # (2 * micro,)
    scatter: np.ndarray  # (2 * micro,)
    hidden: np.ndarray  # (2 * micro,): the part of that which lies inside micro-clusters

    @property
    def merges(self) -> np.ndarray:
        """The micro-clusters that are not roots."""
        return (self.into != np.arange(len(self.into))).nonzero()[0]


def learn_rows(
    rows: np.ndarray, layer: Layer, first: int, period: int, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    """Score each row and then learn it, until the layer is full or the CUSUM passes its threshold.

    A row is an outlier if its r = distance² / width to the nearest cluster is past `limits.ratio`. It starts
    a micro-cluster if it is far from every micro-cluster too, or if its number (from `first`) divides by
    `period`. Otherwise it joins the one whose scatter it raises least. No row may be all missing.

    Returns the nearest clusters `(done,)`, and the ratios r and drift signals `(2, done)`.
    """
    return backends.run("stream", "learn_rows", _CPU, rows, layer, first, period, limits)


def learn_fuzzily(
    rows: np.ndarray, layer: FuzzyLayer, rule: FuzzyRule
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Score each row and then learn it, until a candidate is ripe. No row may be all missing.

    With a = membership^fuzzifier and δ = row − c, each cluster takes S += a, c += a/S·δ, Q += a·δ·(row − c).
    A row starts a candidate instead if there is room and it is far from the nearest, in that one's width or
    the usual width, whichever is more. With `rule.swap` and no room, it takes the place that a merge frees,
    if the merge adds less scatter than the row would. A possibilistic cluster with no width takes its
    distance² to the first other row that it wins.

    Returns the nearest clusters `(done,)`, the ratios r and drift signals `(2, done)`, and if one is ripe.
    """
    return backends.run("stream", "learn_fuzzily", _CPU, rows, layer, rule)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """`(points,)`: the nearest centre of each."""
    return backends.run("stream", "nearest", _CPU, points, centres)


def pool(moments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The exact `(count, 3, features)` moments of each group of micro-clusters. Group -1 is left out."""
    return backends.run("stream", "pool", _CPU, moments, groups, count)


def ward(centres: np.ndarray, mass: np.ndarray, scatter: np.ndarray, groups: np.ndarray) -> Forest:
    """One tree for each group: merge the pair that adds the least scatter, until one subtree is left."""
    return backends.run("stream", "ward", _CPU, centres, mass, scatter, groups)


def unmerged(mass: np.ndarray, scatter: np.ndarray, features: int) -> Forest:
    places, blank = np.arange(len(mass)), np.zeros(len(mass))
    children = np.array((places, places))
    mass, scatter = np.concatenate((mass, blank)), np.concatenate((scatter, blank))
    lines = np.zeros((len(places), features))
    return Forest(places, children, blank, blank.copy(), lines, mass, scatter, scatter.copy())
