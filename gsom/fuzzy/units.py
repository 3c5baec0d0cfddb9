"""The units in which the evolving layer measures each feature."""

from dataclasses import replace

import numpy as np

from gsom.fuzzy.micro_clusters import variances_of
from gsom.fuzzy.state import State
from gsom.kernels.stream import MASS, SCATTER, pool

_SETTLED_ROWS = 128  # until then, too few rows are in clusters to tell noise from the rest
_UNLIKE, _STILL_UNLIKE = 10.0, 4.0  # the widest feature over the usual one, to start scaling and to go on


def rescaled(state: State, scale: str | None) -> State:
    """The same state in units of each feature's deviation, or in the input's, as `scale` asks."""
    if scale is None:
        return state
    layer, scaled = state.layer, bool((state.units != 1).any())
    standard = scale == "standard" or _disparity(state) > (_STILL_UNLIKE if scaled else _UNLIKE)
    if not (standard or scaled):
        return state
    members = state.moments[: layer.starts[-2]] if state.reclustered >= _SETTLED_ROWS else state.moments
    deviation = np.sqrt(variances_of(pool(members, np.zeros(len(members), np.int64), 1))[0])
    units = state.units * np.where(deviation > 0, deviation, 1) if standard else np.ones(len(deviation))
    step = units / state.units
    powers = step ** np.arange(3)[:, None]  # mass, centre and scatter
    return replace(
        state,
        layer=layer._replace(moments=layer.moments / powers, centres=layer.centres / step),
        units=units,
        known=state.known / step,
        before=state.before / powers,
        variance=float(np.square(deviation / step).sum()),
    )


def _disparity(state: State) -> float:
    """How many times the usual deviation the widest feature has inside clusters, in the input's units."""
    sizes = np.diff(state.layer.starts[:-1])
    clusters = pool(state.before[: sizes.sum()], np.arange(len(sizes)).repeat(sizes), len(sizes)).sum(0)
    deviations = np.sqrt(clusters[SCATTER] / clusters[MASS]) * state.units
    deviations = np.sort(deviations[deviations > 0])
    return deviations[-1] / deviations[(len(deviations) - 1) // 2] if len(deviations) else 1.0
