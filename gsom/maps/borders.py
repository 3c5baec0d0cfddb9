"""Whether two groups of neurons are separate clusters, or parts of one."""

import numpy as np
from scipy.spatial.distance import cdist

LEAST_ROWS, LEAST_SHARE = 8, 0.004
CLIFF = 2.0
SPACING_RANK = 2
VALLEY = 0.6
EVIDENCE = 2.0
BANDWIDTH = 0.12
SHRINK = 0.3
BLUR = 1.0
_STOPS = np.linspace(0, 1, 17)


class Borders:
    """Judges groups of `(count, features)` points, each of which stands for `mass` rows."""

    def __init__(self, points: np.ndarray, mass: np.ndarray) -> None:
        self._points, self._mass = points, mass
        self._least = max(LEAST_ROWS, LEAST_SHARE * mass.sum())
        self._apart = cdist(points, points)
        self._apart[:, mass < 1e-3] = np.inf  # a neuron that won nothing is no stepping stone
        np.fill_diagonal(self._apart, np.inf)
        self._nearest = self._apart.argsort(1, kind="stable")[:, :SPACING_RANK]
        self._spacing = np.take_along_axis(self._apart, self._nearest[:, -1:], 1)[:, 0]

    def divide(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether a border runs between two groups, given as indices of points."""
        if min(self._mass[one].sum(), self._mass[other].sum()) < self._least:
            return False
        one, other = (side[self._mass[side] >= 1e-3] for side in (one, other))
        return self._cliff(one, other) or self._valley(one, other)

    def _cliff(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Even their nearest points are far apart, for the spacing on either side. Shape plays no part."""
        spacing = max(np.median(self._spacing[side]) for side in (one, other))
        return bool(self._apart[np.ix_(one, other)].min() > CLIFF * spacing)

    def _valley(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Seen along the line that parts them best, rows thin out between the two by more than chance."""
        both = np.concatenate([one, other])
        points, mass = self._points[both], self._mass[both]
        start, end = (self._mass[side] @ self._points[side] / self._mass[side].sum() for side in (one, other))
        within = points - np.repeat([start, end], [len(one), len(other)], 0)
        scatter = (within.T * mass) @ within
        if min(len(one), len(other)) < 3 or not scatter.any() or (start == end).all():
            return False
        ridge = SHRINK * np.square(scatter).sum() / scatter.trace()
        line = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), end - start)
        line /= line @ (end - start)
        # A point stands for rows spread about it, which the steps to its nearest points measure.
        steps = (self._points[self._nearest[both, 0]] - points) @ line
        width = max(BANDWIDTH, BLUR * np.sqrt(np.median(np.square(steps))))
        rows = np.exp(-0.5 * np.square((_STOPS[:, None] - (points - start) @ line) / width)) @ mass
        peak = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
        return bool(((rows < VALLEY * peak) & (peak - rows > EVIDENCE * np.sqrt((peak + rows) / 2))).any())
