"""The units in which an evolving layer measures each feature."""

import numpy as np

from gsom.fuzzy.micro_clusters import mass_of, variances_of
from gsom.kernels.stream import CENTRE, MASS, SCATTER, pool

_UNLIKE, _STILL_UNLIKE = 10.0, 4.0  # the widest feature over the usual one, to start scaling and to go on
_TAIL = 0.05  # groups at either end with less than this share of the rows do not widen a deviation


def units_for(groups: np.ndarray, clusters: np.ndarray, units: np.ndarray, scale: str | None) -> np.ndarray:
    """`(features,)`: the units that `scale` asks for, in those of the input.

    Deviations are those of the rows in `groups`; "auto" looks at the spread inside `clusters`. Both are
    moments in `units`.
    """
    if scale is None:
        return units
    if scale == "auto" and _disparity(clusters, units) <= (_STILL_UNLIKE if (units != 1).any() else _UNLIKE):
        return np.ones(len(units))
    deviations = _deviations(groups)
    return units * np.where(deviations > 0, deviations, 1)


def in_new_units(moments: np.ndarray, change: np.ndarray) -> np.ndarray:
    return moments / change ** np.arange(3)[:, None]  # mass, centre and scatter


def _deviations(groups: np.ndarray) -> np.ndarray:
    """Winsorized, so that a few wild values do not squeeze a feature. If nothing else varies, they count."""
    centres, mass, together = groups[:, CENTRE], mass_of(groups), np.zeros(len(groups), np.int64)
    order = centres.argsort(0)
    passed, columns = mass[order].cumsum(0), np.arange(centres.shape[1])
    ends = [order[(passed < share * passed[-1]).sum(0), columns] for share in (_TAIL, 1 - _TAIL)]
    clipped = groups.copy()
    clipped[:, CENTRE] = centres.clip(*centres[ends, columns])
    robust, plain = (variances_of(pool(moments, together, 1))[0] for moments in (clipped, groups))
    return np.sqrt(np.where(robust > 1e-24 * np.square(centres[ends[0], columns]), robust, plain))


def _disparity(clusters: np.ndarray, units: np.ndarray) -> float:
    """How many times the usual deviation the widest feature has inside clusters, in the input's units."""
    total = clusters.sum(0)
    deviations = np.sqrt(total[SCATTER] / np.maximum(total[MASS], 1e-300)) * units
    deviations = np.sort(deviations[deviations > 0])
    return deviations[-1] / deviations[(len(deviations) - 1) // 2] if len(deviations) else 1.0
