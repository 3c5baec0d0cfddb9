"""The loops of the evolving layer that are sequential by nature. They work on float64 NumPy arrays.

Moments are `(prototypes, 3, features)`: for each feature a mass S, a centre c and a scatter Q.
"""

from typing import NamedTuple

import numpy as np

MASS, CENTRE, SCATTER = range(3)
DRIFT, ALARM, STRANGERS = range(3)

# Costs this close count as equal and the lowest index wins, so that a change of units cannot break a tie.
TIE = 1 + 1e-9
DRIFT_ROWS = 200  # the drift signal is a running mean over about this many rows


class Layer(NamedTuple):
    """What the row loop reads, and changes in place."""

    moments: np.ndarray  # (capacity, 3, features); those in use come first, ordered by cluster
    starts: np.ndarray  # (clusters + 2,): where each cluster's prototypes start, then the rest, then the end
    centres: np.ndarray  # (clusters, features)
    widths: np.ndarray  # (clusters,)
    histogram: np.ndarray  # (bins,): rows by r / (1 + r), where r = distance² / width
    gauges: np.ndarray  # (3,): DRIFT, ALARM and STRANGERS


class Limits(NamedTuple):
    """When a row is a stranger, and when strangers ring the alarm that calls for a review."""

    ratio: float  # a row whose distance² / width is past this is a stranger
    allowance: float  # the share of strangers that never rings the alarm
    alarm: float  # how many beyond that share do


class Forest(NamedTuple):
    """Ward trees. Node `p` is prototype p; node `prototypes + p` is the merge that ends p's subtree."""

    into: np.ndarray  # (prototypes,): the lower prototype whose subtree p's joins; p itself for a root
    children: np.ndarray  # (2, prototypes): the nodes of that merge
    cost: np.ndarray  # (prototypes,): the scatter that the merge adds
    along: np.ndarray  # (prototypes,): each side's scatter of prototype centres on the line between the sides
    mass: np.ndarray  # (2 * prototypes,)
    scatter: np.ndarray  # (2 * prototypes,)
    hidden: np.ndarray  # (2 * prototypes,): the part of that which lies inside prototypes

    @property
    def merges(self) -> np.ndarray:
        """The prototypes that are not roots."""
        return (self.into != np.arange(len(self.into))).nonzero()[0]


def unmerged(mass: np.ndarray, scatter: np.ndarray) -> Forest:
    places, blank = np.arange(len(mass)), np.zeros(len(mass))
    children = np.array((places, places))
    mass, scatter = np.concatenate((mass, blank)), np.concatenate((scatter, blank))
    return Forest(places, children, blank, blank.copy(), mass, scatter, scatter.copy())
