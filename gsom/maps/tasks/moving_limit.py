"""The alarm limit of a stream, set from the scores of its latest rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from gsom.maps.tasks.calibration import limit_for

_LEAST_KEPT, _MOST_KEPT, _ALARMS_KEPT = 4096, 2**17, 16
SETTLING = 512  # until so many rows are scored, the map knows too little to call any of them a fault
_FAULT_SHARE = 0.1  # far rows that are more than this share of the latest ones are the new normal
_LEAST_FENCE = 2.5  # times the distance that all other rows lie within
_RESPONSE, _MOST_CORRECTION = 0.35, 3.0


@dataclass(frozen=True)
class MovingLimit:
    """What the limit is set from. Every figure is of a row that the map had not yet learnt.

    A fault that recurs would raise a plain quantile until it passed for normal. So rows that lie farther from
    the map than the others' tail can account for are faults: they are not learnt, and do not move the limit.

    Attributes:
        rate: The share of normal rows to flag.
        distance, remoteness: `(rows,)` distance of each of the latest rows to its BMU, and that BMU's
            distance to all rows.
        fence: The distance past which a row is a fault.
        correction: The logarithm of the factor by which drift has lately raised the share of alarms.
    """

    rate: float
    distance: np.ndarray = field(default_factory=lambda: np.empty(0))
    remoteness: np.ndarray = field(default_factory=lambda: np.empty(0))
    fence: float = math.inf
    correction: float = 0.0

    def after(self, distance: np.ndarray, remoteness: np.ndarray) -> MovingLimit:
        """With more rows, without the oldest, and with the fence that they call for."""
        kept = int(min(max(_LEAST_KEPT, _ALARMS_KEPT / self.rate), _MOST_KEPT))
        distance = np.concatenate([self.distance, distance])[-kept:]
        remoteness = np.concatenate([self.remoteness, remoteness])[-kept:]
        fence = self._next_fence(distance[-_LEAST_KEPT:], float(remoteness[-_LEAST_KEPT:].mean()))
        return replace(self, distance=distance, remoteness=remoteness, fence=fence)

    def stretched(self, farther: float, wider: float) -> MovingLimit:
        """In the units of a new scaling, given its factors on distances and on remoteness."""
        return replace(
            self,
            distance=self.distance * farther,
            remoteness=self.remoteness * wider,
            fence=self.fence * farther,
        )

    def corrected(self, alarms: int, rows: int) -> MovingLimit:
        """After `alarms` among `rows` that were no faults. A quantile lags a drift, which this makes up."""
        expected = self._allowance() * rows
        correction = self.correction + _RESPONSE * min((alarms - expected) / (expected + 4), 3)
        return replace(self, correction=min(max(correction, -_MOST_CORRECTION), _MOST_CORRECTION))

    def settled(self) -> tuple[float, float]:
        """The factor by which remoteness counts in a score, and the limit of such scores.

        The factor keeps the usual remoteness near the largest usual distances, so neither drowns the other.
        """
        inside = self.distance <= self.fence
        distance, remoteness = self.distance[inside], self.remoteness[inside]
        (far,), (remote,) = _order_statistics(distance, 0.99), _order_statistics(remoteness, 1 - _FAULT_SHARE)
        factor = min(far / remote, 1.0) if remote else 0.0
        rate = min(self._allowance() * math.exp(-self.correction), (1 + self.rate) / 2)
        return factor, limit_for(np.sqrt(distance**2 + (factor * remoteness) ** 2), None, rate)

    def _allowance(self) -> float:
        """The share of alarms that is left for rows inside the fence. A few outside it are likely normal."""
        outside = np.count_nonzero(self.distance > self.fence) / len(self.distance)
        return max(self.rate - outside, self.rate / 4) if outside < 2 * self.rate else self.rate

    def _next_fence(self, latest: np.ndarray, spread: float) -> float:
        if len(latest) < SETTLING:
            return math.inf
        if len(inside := latest[latest <= self.fence]) >= (1 - _FAULT_SHARE) * len(latest):
            latest = inside  # or the faults would widen the fence until it let them in
        lower, upper = _order_statistics(latest, 1 - 2.5 * _FAULT_SHARE, 1 - _FAULT_SHARE)
        if not lower:
            return math.inf  # the rows repeat, so their distances have no tail to judge by
        # Go on along the tail as it begins, until it would hold a tenth of the alarms asked for.
        steps = math.log(10 * _FAULT_SHARE / self.rate, 2.5)
        # A map fits a thin cloud so closely that the cloud's own ends would be faults.
        return max(upper * max(min(upper / lower, 10) ** steps, _LEAST_FENCE), spread / 3)


def _order_statistics(values: np.ndarray, *shares: float) -> list[float]:
    """The values below which these shares lie, with no interpolation."""
    places = [min(int(share * len(values)), len(values) - 1) for share in shares]
    return np.partition(values, places)[places].tolist()
