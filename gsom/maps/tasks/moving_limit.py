"""The alarm limit of a stream, set from the scores of its latest rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

_LEAST_KEPT, _MOST_KEPT, _ALARMS_KEPT = 4096, 2**17, 40
_SETTLING = 512  # until so many rows are scored, the map knows too little to call any of them a fault
_FAULT_SHARE = 0.1  # far rows that are more than this share of the latest ones are the new normal
_LEAST_FENCE = 2.5  # times the distance that all other rows lie within
_RESPONSE, _MOST_CORRECTION = 0.25, 3.0


@dataclass(frozen=True)
class MovingLimit:
    """What the limit is set from. Every figure is of a row that the map had not yet learnt.

    A fault that recurs would raise a plain quantile until it passed for normal. So rows that lie farther from
    the map than the others' tail can account for are faults: they are not learnt, and do not move the limit.

    Attributes:
        rate: The share of normal rows to flag.
        distance, remoteness: `(rows,)` distance of each of the latest rows to its BMU, and that BMU's
            mean distance to all rows.
        correction: The logarithm of the factor by which drift has lately raised the share of alarms.
    """

    rate: float
    distance: np.ndarray = field(default_factory=lambda: np.empty(0))
    remoteness: np.ndarray = field(default_factory=lambda: np.empty(0))
    correction: float = 0.0

    def after(self, distance: np.ndarray, remoteness: np.ndarray) -> "MovingLimit":
        """With more rows, and without the oldest."""
        kept = int(min(max(_LEAST_KEPT, _ALARMS_KEPT / self.rate), _MOST_KEPT))
        return replace(
            self,
            distance=np.concatenate([self.distance, distance])[-kept:],
            remoteness=np.concatenate([self.remoteness, remoteness])[-kept:],
        )

    def fence(self) -> float:
        """The distance past which a row is a fault."""
        latest = self.distance[-_LEAST_KEPT:]
        if len(latest) < _SETTLING:
            return math.inf
        lower, upper = order_statistics(latest, 1 - 2.5 * _FAULT_SHARE, 1 - _FAULT_SHARE)
        if not lower:
            return math.inf  # the rows repeat, so their distances have no tail to judge by
        # Go on along the tail as it begins, until it would hold a tenth of the alarms asked for.
        steps = math.log(10 * _FAULT_SHARE / self.rate, 2.5)
        # A map fits a thin cloud so closely that its own ends would be faults.
        least = 0.25 * float(self.remoteness[-_LEAST_KEPT:].mean())
        return max(upper * max(min(upper / lower, 10) ** steps, _LEAST_FENCE), least)

    def corrected(self, alarms: int, rows: int, fence: float) -> "MovingLimit":
        """After `alarms` among `rows` that were no faults. A quantile lags a drift, which this makes up."""
        expected = self.allowance(fence) * rows
        surprise = math.log((alarms + 4) / (expected + 4))
        correction = min(max(self.correction + _RESPONSE * surprise, -_MOST_CORRECTION), _MOST_CORRECTION)
        return replace(self, correction=correction)

    def allowance(self, fence: float) -> float:
        """The share of alarms that is left for rows inside the fence. A few outside it are likely normal."""
        outside = float(np.mean(self.distance > fence))
        return self.rate - outside if outside < 0.75 * self.rate else self.rate / 2


def order_statistics(values: np.ndarray, *shares: float) -> list[float]:
    """The values below which these shares lie, with no interpolation."""
    places = [min(int(share * len(values)), len(values) - 1) for share in shares]
    return np.partition(values, places)[places].tolist()
