"""The evolving layer: rows teach a Kohonen layer of micro-clusters, which are reclustered from time to time.

The stream itself decides at which rows, so the batches that it arrives in make no difference.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from gsom.fuzzy import c_means
from gsom.fuzzy.micro_clusters import mass_of, pool_in_place, squared_distances, variances_of
from gsom.fuzzy.recluster import recluster
from gsom.fuzzy.state import Settings, State
from gsom.kernels.fuzzy.torch_backend import memberships
from gsom.kernels.stream import CENTRE, DRIFT, MASS, learn_rows

_BIRTHS = 64  # ordinary rows that start a micro-cluster in each stretch, so that the layer keeps refining


class Readings(NamedTuple):
    """What the layer made of each row before it learned from it. Every field is `(rows,)`."""

    cluster: np.ndarray
    typicality: np.ndarray
    drift: np.ndarray


class Clusters(NamedTuple):
    """The clusters as they stand. Centres and deviations are in the input's units, widths in the layer's."""

    centres: np.ndarray  # (clusters, features)
    deviations: np.ndarray  # (clusters, features)
    widths: np.ndarray  # (clusters,)
    masses: np.ndarray  # (clusters,)
    validity: c_means.Validity
    collapsed: int  # how many centres have merged with another


def learn(
    state: State,
    rows: np.ndarray,
    settings: Settings,
    readings: list[Readings] | None = None,
    after_reclustering: Callable[[State], None] | None = None,
) -> State:
    """The state after float64 `rows`, none all missing. The given state is left as it was."""
    state = state.copy()
    while len(rows):
        layer, chunk = state.layer, rows[: state.due - state.rows]
        if (state.units != 1).any():
            chunk = chunk / state.units
        period = max(1, (state.due - state.reclustered) // _BIRTHS)
        bmus, (ratios, drift) = learn_rows(chunk, layer, state.rows, period, state.limits)
        if readings is not None:
            readings.append(Readings(state.ids[bmus], state.function(torch.tensor(ratios)).numpy(), drift))
        rows = rows[len(bmus) :]
        state.rows += len(bmus)
        if state.rows == state.due or layer.starts[-1] == len(layer.moments) or state.disturbed:
            state = recluster(state, settings)
            if after_reclustering:
                after_reclustering(state)
    return state


def clusters_of(state: State, settings: Settings) -> Clusters:
    """The clusters of the last reclustering, brought up to date with the rows since."""
    layer, moments, fuzzifier = state.layer, state.moments, state.function.fuzzifier
    distances = squared_distances(moments[:, CENTRE], layer.centres)
    owners, reach = distances.argmin(1), layer.widths * 3 * state.limit
    inside = (distances.min(1) <= reach[owners]) | (state.reclustered == 0 and not len(state.known))
    inside[: layer.starts[-2]] = True
    inside |= not inside.any()
    moments, owners, distances = moments[inside], owners[inside], distances[inside]
    plain, inner = pool_in_place(moments, owners, layer.centres), variances_of(moments).sum(1, keepdims=True)

    # A micro-cluster pulls its own centre by u^β. If it pulled all, heavy clusters would drag light ones.
    weighed = moments.copy()
    weighed[:, MASS] *= (
        memberships(torch.from_numpy(distances + inner), fuzzifier).numpy().max(1)[:, None] ** fuzzifier
    )
    centres = pool_in_place(weighed, owners, layer.centres)[:, CENTRE]

    # A micro-cluster's rows lie `inner` farther from any centre than it does: one more feature says so.
    points = torch.from_numpy(np.hstack((moments[:, CENTRE], np.sqrt(inner))))
    mass, start = torch.from_numpy(mass_of(moments)), torch.from_numpy(np.pad(centres, ((0, 0), (0, 1))))
    solution = c_means.solve(points, mass, start, fuzzifier, steps=0)
    collapsed = 0
    if settings.n_clusters:
        settled = c_means.solve(
            points, mass, start, fuzzifier, steps=100, tolerance=1e-4, moving=centres.shape[1]
        )
        if settings.fuzzifier or not c_means.crowded(start, settled.centres):
            solution, collapsed = settled, c_means.collapsed(settled)
    variances = variances_of(plain)
    centres = solution.centres[:, :-1].numpy() * state.units
    return Clusters(
        centres,
        np.sqrt(variances) * state.units,
        variances.sum(1),
        mass_of(plain),
        solution.validity,
        collapsed,
    )


def drift_of(state: State) -> float:
    return float(state.layer.signals[DRIFT])
