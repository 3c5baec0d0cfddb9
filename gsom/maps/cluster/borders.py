"""Whether two groups of neurons are separate clusters, or parts of one.

The constants were chosen together, for the right count on blobs, rings, moons and small real tables.
"""

import numpy as np
from scipy.spatial.distance import cdist

_CLIFF = 2.0  # times the spacing of the points
_VALLEY = 0.6  # of the lower peak
_EVIDENCE = 2.0  # standard errors
_LEAST_ROWS = 8  # on each side of a valley
# As shares of the way from one group's mean to the other's:
_BANDWIDTH, _REACH = 0.12, 0.6
_STOPS = np.linspace(0, 1, 17)
_RIDGE = 0.3


class Borders:
    """Judges groups, given as indices into `(count, features)` points that each stand for `mass` rows.

    Points that are not `alive` won no row, so they neither make a border nor bridge one.
    """

    def __init__(self, points: np.ndarray, mass: np.ndarray, alive: np.ndarray) -> None:
        self._points, self._mass, self._alive = points, mass, alive
        self._apart = cdist(points, points)
        others = np.sort(np.where(alive & ~np.eye(len(points), dtype=bool), self._apart, np.inf))
        second, eighth = (others[:, :rank][:, -1] for rank in (2, 8))
        self._spacing = second
        with np.errstate(divide="ignore", invalid="ignore"):
            # One over the local dimension: 1 along a line, 1/2 in a plane.
            self._thinness = np.nan_to_num(np.log(eighth / second) / np.log(4))

    def cliff(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether even their nearest points are far apart, for the spacing on either side."""
        one, other = one[self._alive[one]], other[self._alive[other]]
        if not (len(one) and len(other)):
            return False
        spacing = max(np.sort(self._spacing[side])[len(side) // 2] for side in (one, other))
        return bool(self._apart[one[:, None], other].min() > _CLIFF * spacing)

    def cliff_or_valley(self, one: np.ndarray, other: np.ndarray) -> bool:
        return self.cliff(one, other) or self._valley(one[self._alive[one]], other[self._alive[other]])

    def _valley(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether rows thin out between the two by more than chance."""
        if any(len(side) < 2 or self._mass[side].sum() < _LEAST_ROWS for side in (one, other)):
            return False
        rows = self._rows_between(one, other)
        peak = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
        # A thin, bent shape dips by chance far more often than a solid one.
        strict = (2 * np.median(self._thinness[np.concatenate([one, other])]).clip(0.4, 1)) ** 2
        sure = peak - rows > max(strict, 1) * _EVIDENCE * np.sqrt((peak + rows) / 2)
        return bool((sure & (rows < _VALLEY**strict * peak)).any())

    def _rows_between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The density of rows at each stop between the two means, along the line that parts them best."""
        both = np.concatenate([one, other])
        points, mass = self._points[both], self._mass[both]
        start, end = (self._mass[side] @ self._points[side] / self._mass[side].sum() for side in (one, other))
        step, within = end - start, points - np.repeat([start, end], [len(one), len(other)], 0)
        scatter = (within.T * mass) @ within
        if not (scatter.trace() > 1e-30 and step @ step > 1e-30):
            return np.zeros_like(_STOPS)
        ridge = _RIDGE * np.square(scatter).sum() / scatter.trace()
        line = np.linalg.solve(scatter + ridge * np.eye(len(step)), step)  # Fisher's discriminant
        line /= line @ step
        # Points far to the side of the contact count less, or the two halves of a ring would show a valley.
        near, other_near = divmod(int(self._apart[one[:, None], other].argmin()), len(other))
        around = points - self._points[[one[near], other[other_near]]].mean(0)
        aside = around - np.outer(around @ line, step)
        mass = mass * np.exp(-0.5 * np.square(aside).sum(1) / (_REACH**2 * (step @ step)))
        # A point stands for rows all around it, so a dip narrower than the spacing means nothing.
        # The more dimensions, the less of that spacing lies along the line.
        blur = np.sqrt(np.median(self._thinness[both]).clip(0.15, 0.5) / 2)
        width = np.maximum(_BANDWIDTH, self._spacing[both] * np.linalg.norm(line) * blur)
        bells = np.exp(-0.5 * np.square((_STOPS[:, None] - (points - start) @ line) / width))
        return bells @ (mass * width.mean() / width)
