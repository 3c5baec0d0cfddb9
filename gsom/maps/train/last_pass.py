"""The last pass over all rows, and the map that it leaves."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.features.values import as_floats
from gsom.grid import CPU
from gsom.kernels.search import Codebook, Match
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch, Rows
from gsom.maps.sample import draw_sample
from gsom.maps.statistics import MapStats, Visitor, measure_map
from gsom.maps.train import batch


@dataclass(frozen=True)
class Trained:
    """A map, with what the last pass over all rows found.

    Attributes:
        labels: `(rows,)` BMUs of this rank's rows.
        sums: For each neuron, Σ (row - weight) in the input's units, then the mass, as from `sum_pulls`.
        hits: `(neurons,)` weight of the rows that each neuron won.
    """

    codebook: Codebook
    stats: MapStats
    labels: Tensor
    sums: Tensor
    hits: Tensor
    thresholds: Tensor | None = None


def last_pass(
    rows: Rows, codebook: Codebook, known: Match | None = None, visit: Visitor | None = None
) -> Trained:
    """Match every row, unless all are `known`, and add up by neuron. `visit` sees each batch's match too."""
    weights, features = rows.metric.restore(codebook.weights), codebook.weights.shape[1]
    labels, done = rows.room_for((), torch.int64, share=0), 0  # nobody asked for them, so they get no room
    sums = weights.new_zeros(len(weights), 2 * features if rows.missing else features + 1)
    hits = torch.zeros(len(weights) + 1, dtype=torch.float64)

    def keep(part: Batch, match: Match) -> None:
        nonlocal done
        labels[done : (done := done + len(part.values))] = match.neuron[:, 0]
        given = part if rows.metric.keeps_units else part._replace(values=as_floats(part.given))
        sums.add_(batch.bmu_sums(given, weights, match))
        if visit is not None:
            visit(part, match)
        if rows.missing:  # the mass is then by feature
            weight = None if part.weight is None else part.weight.cpu()
            hits.add_(torch.bincount(match.neuron[:, 0].cpu() + 1, weight, len(hits)))

    found = measure_map(rows.batches(), codebook, rows.metric, keep, rows.group, known)
    sums = rows.group.all_reduce(sums)
    if rows.missing:
        return Trained(codebook, found, labels, sums, rows.group.all_reduce(hits[1:]))
    counted = rows.weight is None and rows.group.alone
    return Trained(codebook, found, labels, sums, found.wins.double() if counted else sums[:, -1].clone())


def to_fitted_map(trained: Trained, rows: Rows) -> FittedMap:
    weights = rows.metric.restore(trained.codebook.weights)
    features = weights.shape[1]
    means = (trained.sums[:, :features] / trained.sums[:, features:]).nan_to_num_(0, 0, 0).add_(weights)
    on_host = torch.column_stack(
        [trained.hits.to(weights.device), weights, means]
    ).cpu()  # one copy from the device
    hits, weights, means = (part.clone() for part in (on_host[:, 0], *on_host[:, 1:].chunk(2, 1)))
    if not hits.any():
        raise InputError(
            "X has no row to learn from: every row is empty, or has no length to take a direction from"
        )
    grid, metric = trained.codebook.grid, rows.metric.to(CPU)
    sample = draw_sample(rows, trained.labels, hits)
    return FittedMap(grid, metric, weights, hits, means, trained.thresholds, sample=sample)


def without_dead(rows: Rows, trained: Trained) -> Trained:
    """Mask the neurons that win nothing, and give each of the others the distance to its farthest row."""
    alive = trained.stats.wins > 0
    if not alive.any():
        return trained
    codebook = replace(trained.codebook, kept=alive.nonzero()[:, 0], packed={})
    farthest = torch.zeros_like(alive, dtype=torch.float64)

    def stretch(part: Batch, match: Match) -> None:
        distance = match.distance[:, 0].nan_to_num(0, 0) * (1 if part.weight is None else part.weight > 0)
        farthest.scatter_reduce_(0, match.neuron[:, 0].clamp_min(0), distance, "amax")

    found = measure_map(rows.batches(), codebook, rows.metric, stretch, rows.group)
    thresholds = rows.metric.report(rows.group.all_reduce_max(farthest)).where(alive, torch.nan).cpu()
    return replace(trained, codebook=codebook, stats=found, thresholds=thresholds)
