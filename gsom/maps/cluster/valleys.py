"""Whether points thin out between two groups of them by more than chance."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

_STOPS = np.linspace(0, 1, 12)
_LEAST_IN_A_PEAK = 8


class Side(NamedTuple):
    """A group of points.

    Attributes:
        at: `(points, directions)` places.
        mass: `(points,)` weights.
        sparsity: `(points,)` logarithms of the distances to their farthest neighbours.
        centres: `(patches, directions)` means of its patches.
    """

    at: np.ndarray
    mass: np.ndarray
    sparsity: np.ndarray
    centres: np.ndarray


class Profile:
    """Two sides' points along one axis. Each side's peak is the shortest stretch that holds half of it."""

    def __init__(self, sides: tuple[Side, Side], places: list[np.ndarray]) -> None:
        self._sides, self._place = sides, np.concatenate(places)
        self._peaks = np.array([_densest_half(np.sort(side)) for side in places])
        self._apart = self._peaks[1, 0] - self._peaks[0, 1]
        if self._apart <= 0:
            return
        order = self._place.argsort()
        place, mass = self._place[order], np.concatenate([side.mass for side in sides])[order]
        below = np.concatenate([[0], mass.cumsum()])
        start, stop = place.searchsorted(self._peaks[:, 0]), place.searchsorted(self._peaks[:, 1], "right")
        # Every stretch between two of a few dozen points may be the valley.
        low, high = stop[0] - 1, start[1]
        even = place.searchsorted(self._peaks[0, 1] + _STOPS * self._apart)
        ranked = (low + _STOPS * (high - low)).round().astype(np.int64)
        ends = np.unique(np.concatenate([ranked, even, even - 1]).clip(low, high))
        width, inside = place[ends] - place[ends, None], below[ends] - below[ends + 1, None]
        points_a_mass = (stop - start) / (below[stop] - below[start]).clip(1e-300)
        self._floor, self._width = inside[width > 0].clip(0) * points_a_mass[:, None], width[width > 0]
        self._peak, self._peak_width = (
            (stop - start - 1)[:, None],
            np.diff(self._peaks).clip(1e-3 * self._apart),
        )

    def valley(self, share: float = 1.0) -> float:
        """How surely some stretch has less than `share` of the density of each peak.

        It is the root of Poisson's log likelihood ratio, which grows as a count of standard errors does.
        """
        if self._apart <= 0:
            return 0.0
        peak, floor, peak_width, width = self._peak, self._floor, self._peak_width, self._width * share
        rate = (peak + floor) / (peak_width + width) + 1e-300
        ratio = xlogy(peak, peak / peak_width / rate) + xlogy(floor, floor / width / rate)
        return float(np.sqrt(np.where(peak * width > floor * peak_width, ratio, 0).min(0).max(initial=0)))

    def sparser(self) -> float:
        """How much farther from their neighbours the middle points are than a peak's, in deviations."""
        if self._apart <= 0:
            return 0.0
        place, sparsity = self._place, np.concatenate([side.sparsity for side in self._sides])
        off = np.abs(place - self._peaks[0, 1] - self._apart / 2)
        middle = sparsity[off <= max(self._apart / 3, np.partition(off, 3)[3])].mean()
        tops = [sparsity[(place >= low) & (place <= high)] for low, high in self._peaks]
        return float(min((middle - top.mean()) / (top.std() + 1e-9) for top in tops))


def along_a_line(one: Side, other: Side) -> Profile:
    """The profile on Fisher's discriminant."""
    start, end = (side.mass @ side.at / side.mass.sum() for side in (one, other))
    within, step = np.concatenate([one.at - start, other.at - end]), end - start
    count, directions = within.shape
    scatter = within.T @ within / count
    # With few points for their directions, the line would fit their noise.
    ridge = scatter.trace() * (0.05 / directions + 10 / count) + 1e-12 * (step @ step) + 1e-300
    line = np.linalg.solve(scatter + ridge * np.eye(directions), step)
    return Profile((one, other), [(side.at - start) @ line for side in (one, other)])


def from_the_border(one: Side, other: Side) -> Profile:
    """The profile by each point's distance from the nearest stretch of the border, which may wind."""
    places = []
    for own, far, sign in ((one, other, -1), (other, one, 1)):
        at, near, beyond = (part - own.centres[0] for part in (own.at, own.centres, far.centres))
        facing = near[cdist(beyond, near).argmin(1)]
        across = (facing - beyond) / np.linalg.norm(facing - beyond, axis=1, keepdims=True).clip(1e-300)
        stretch = (np.square(beyond).sum(1) / 2 - at @ beyond.T).argmin(1)
        places.append(sign * ((at - (facing + beyond)[stretch] / 2) * across[stretch]).sum(1))
    return Profile((one, other), places)


def _densest_half(place: np.ndarray) -> tuple[float, float]:
    count = min(len(place), max((len(place) + 1) // 2, _LEAST_IN_A_PEAK))
    first = int((place[count - 1 :] - place[: len(place) - count + 1]).argmin())
    return place[first], place[first + count - 1]
