"""The evolving layer: rows teach a Kohonen layer of micro-clusters, which are reclustered from time to time.

The stream itself decides at which rows, so the batches that it arrives in make no difference.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.fuzzy import c_means
from gsom.fuzzy.membership import MembershipFunction
from gsom.fuzzy.micro_clusters import mass_of, pool_in_place, squared_distances, variances_of
from gsom.fuzzy.recluster import recluster
from gsom.fuzzy.state import Settings, State
from gsom.kernels.fuzzy import memberships
from gsom.kernels.stream import CENTRE, MASS, learn_rows

_BIRTHS = 64  # ordinary rows that start a micro-cluster in each stretch, so that the layer keeps refining


class Readings(NamedTuple):
    """What the layer made of each row just before it learned from it. Every field is `(rows,)`.

    Attributes:
        cluster: The ID of the nearest cluster.
        typicality: 1 on its centre, falling towards 0.
        drift: The share of about the last 200 rows that were outliers to every cluster.
    """

    cluster: np.ndarray
    typicality: np.ndarray
    drift: np.ndarray

    @classmethod
    def of(
        cls, ids: np.ndarray, function: MembershipFunction, ratios: np.ndarray, drift: np.ndarray
    ) -> Readings:
        return cls(ids, function(torch.tensor(ratios)).numpy(), drift)

    @classmethod
    def joined(cls, parts: list[Readings], usable: np.ndarray) -> Readings:
        """The `parts` are of the `usable` rows; the others get -1 and NaN."""
        readings = cls(np.full(len(usable), -1), *np.full((2, len(usable)), np.nan))
        for whole, *pieces in zip(readings, *parts, strict=True) if parts else ():
            whole[usable] = np.concatenate(pieces)
        return readings


class Clusters(NamedTuple):
    """The clusters as they stand. Centres and deviations are in the input's units, widths in the layer's."""

    centres: np.ndarray  # (clusters, features)
    means: np.ndarray  # (clusters, features): of the rows nearest each centre
    deviations: np.ndarray  # (clusters, features), about those means
    widths: np.ndarray  # (clusters,)
    masses: np.ndarray  # (clusters,)
    shares: np.ndarray  # (clusters,): of all rows so far, forgotten or not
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
            readings.append(Readings.of(state.ids[bmus], state.function, ratios, drift))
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

    start, solution = settled(moments, centres, fuzzifier, 0)
    collapsed = 0
    if settings.n_clusters:
        moved = settled(moments, centres, fuzzifier, 100)[1]
        if settings.fuzzifier or not c_means.crowded(start, moved.centres):
            solution, collapsed = moved, c_means.collapsed(moved)
    variances, centres = variances_of(plain), solution.centres[:, :-1].numpy()
    return Clusters(
        centres * state.units,
        plain[:, CENTRE] * state.units,
        np.sqrt(variances) * state.units,
        variances.sum(1),
        mass_of(plain),
        state.history.shares(state.moments, state.fresh, centres, variances.sum(1), state.limit),
        solution.validity,
        collapsed,
    )


def settled(
    moments: np.ndarray, centres: np.ndarray, fuzzifier: float, steps: int
) -> tuple[Tensor, c_means.Solution]:
    """The start and the outcome of fuzzy c-means on micro-clusters. Both have one feature too many.

    A micro-cluster's rows lie farther from any centre than it does, by its width: that feature says so.
    """
    points = torch.from_numpy(np.hstack((moments[:, CENTRE], np.sqrt(variances_of(moments).sum(1))[:, None])))
    mass, start = torch.from_numpy(mass_of(moments)), torch.from_numpy(np.pad(centres, ((0, 0), (0, 1))))
    moving = centres.shape[1]
    return start, c_means.solve(points, mass, start, fuzzifier, steps=steps, tolerance=1e-4, moving=moving)
