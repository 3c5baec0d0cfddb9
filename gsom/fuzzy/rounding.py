"""Readings that were rounded lie on a lattice. The steps of that lattice are no separation of clusters."""

import numpy as np

from gsom.fuzzy.micro_clusters import variances_of
from gsom.kernels.stream import CENTRE, MASS, SCATTER, pool

_ROUNDING_ERROR = 1e-12  # of a value
_EVIDENCE = 16  # steps seen x steps in the range: five levels in a row, or a step of 1/16 of the range
_PEAKED = 0.65  # a deviation, in steps, that three evenly used levels exceed


def grain_of(moments: np.ndarray) -> np.ndarray:
    """`(features,)`: the least variance to reckon with, as if a reading could be off by a step."""
    return np.square(_steps(moments)) / 3


def _steps(moments: np.ndarray) -> np.ndarray:
    """`(features,)`: the step to which each is rounded, or 0.

    Its levels are the values that some micro-cluster holds again and again. A few evenly used levels, as of
    a switch or a gear, are states and not rounding.
    """
    steps, values = np.zeros(moments.shape[2]), moments[:, CENTRE]
    exact = (moments[:, MASS] > 1.5) & (
        moments[:, SCATTER] <= moments[:, MASS] * (_ROUNDING_ERROR * values) ** 2
    )
    some = (exact.sum(0) > 2).nonzero()[0]
    if not len(some):
        return steps
    levels = np.sort(np.where(exact, values, np.nan)[:, some], axis=0)
    spaces = np.diff(levels, axis=0)
    spaces[~(spaces > 1e3 * _ROUNDING_ERROR * np.abs(levels[1:]))] = np.nan
    count = (spaces > 0).sum(0)
    step = np.sort(spaces, axis=0)[np.maximum(count - 1, 0) // 2, np.arange(len(some))]  # the median
    seen = (np.abs(spaces - step) < 0.01 * step).sum(0)
    variance = variances_of(pool(moments, np.zeros(len(moments), np.int64), 1))[0, some]
    fine = seen * np.nansum(spaces, axis=0) >= 0.99 * _EVIDENCE * step
    steps[some] = np.where(fine | ((seen > 1) & (variance < (_PEAKED * step) ** 2)), step, 0)
    return steps
