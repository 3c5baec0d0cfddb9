"""One pass over rows, and the figures and per-neuron statistics that it adds up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.distributed import ALONE, ProcessGroup
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Query, search
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch

Visitor = Callable[[Batch, Match], None]


@dataclass(frozen=True)
class MapStats:
    """What a pass found. Everything stays on the device until `figures` is called.

    Attributes:
        totals: The weighted sums of 1, the distance, its square, and 1 for a topographic error.
        wins: `(neurons,)` int64 counts of rows of positive weight.
        rows: How many rows were matched.
        only: The batch and its match, if the pass had just one.
    """

    totals: Tensor
    wins: Tensor
    rows: int
    only: tuple[Batch, Match] | None

    @property
    def mean_distance(self) -> Tensor:
        return self.totals[1] / self.totals[0]

    @property
    def half_mean_square(self) -> Tensor:
        return self.totals[2] / (2 * self.totals[0])

    def summary(self) -> Tensor:
        """The values that `name_figures` names."""
        return torch.cat([self.totals[1:] / self.totals[0], (self.wins == 0).sum(0, keepdim=True)])

    def figures(self) -> dict[str, float]:
        return name_figures(self.summary().tolist())


def name_figures(summary: list[float]) -> dict[str, float]:
    distance, square, not_adjacent, dead = summary
    return {
        "quantization_error": distance,
        "topographic_error": not_adjacent,
        "dead_neurons": int(dead),
        "training/half_mean_square": square / 2,
    }


def measure_map(
    batches: Iterable[Batch],
    codebook: Codebook,
    metric: Metric,
    visit: Visitor | None = None,
    group: ProcessGroup = ALONE,
    known: Match | None = None,
) -> MapStats:
    """Match every batch, unless all are `known`; show each match to `visit`; and add up over the ranks."""
    wins = torch.zeros(codebook.grid.size + 1, dtype=torch.int64, device=codebook.weights.device)
    totals, rows, only = wins.new_zeros(4, dtype=torch.float64), 0, None
    for batch in batches:
        if known is None:
            match = search(batch.values, codebook, Query.TWO_BMUS, batch.missing)
        else:
            match = Match(*(part[rows : rows + len(batch.values)] for part in known))
        bmu, second_bmu = match.neuron.unbind(1)
        counted = bmu >= 0 if batch.weight is None else (bmu >= 0) & (batch.weight > 0)
        wins.scatter_add_(0, bmu + 1, counted.long())
        distance = metric.report(match.distance[:, 0]).where(counted, 0)
        terms = torch.stack(
            [counted, distance, distance.square(), not_adjacent(codebook.grid, bmu, second_bmu)]
        )
        totals += terms.sum(1) if batch.weight is None else terms @ batch.weight
        rows, only = rows + len(bmu), None if rows else (batch, match)
        if visit is not None:
            visit(batch, match)
    if group.alone:
        return MapStats(totals, wins[1:], rows, only)
    wins[0] = rows
    joined = group.all_reduce(torch.cat([totals, wins]))
    return MapStats(joined[:4], joined[5:].long(), int(joined[4]), None)


def typical_distance(batch: Batch, match: Match, group: ProcessGroup = ALONE) -> Tensor:
    """The mean distance to a BMU, with the farthest twentieth capped, so that outliers do not set it."""
    distance = match.distance[:, 0].nan_to_num(0, 0)
    weight = torch.ones_like(distance) if batch.weight is None else batch.weight
    cap = (distance * (weight > 0)).topk(len(distance) // 20 + 1, sorted=False).values.amin()
    capped = torch.where(cap > 0, distance.minimum(cap), distance)
    total, mass = group.all_reduce(torch.stack([capped @ weight, weight.sum()]))
    return total / mass


def not_adjacent(grid: Grid, bmu: Tensor, second_bmu: Tensor) -> Tensor:
    """Whether a row's two nearest neurons are not adjacent. Without a second BMU there is no error."""
    return (second_bmu >= 0) > grid.adjacent(bmu, second_bmu)


def neighbour_distances(codebook: Codebook) -> Tensor:
    """`(neurons, 8)` distances from each neuron to those adjacent, as the kernels measure; NaN where none."""
    weights, packed_metric = codebook.weights, codebook.metric
    around = codebook.grid.neighbours(weights.device)
    step = chunk_rows(2 * around.shape[1] * weights.shape[1], cuda=weights.is_cuda, cached=True)
    parts = zip(weights.split(step), around.split(step), strict=True)
    lengths = torch.cat([packed_metric.length(weights[others] - own[:, None]) for own, others in parts])
    return lengths.masked_fill_(around < 0, torch.nan)


def u_matrix(codebook: Codebook, metric: Metric) -> Tensor:
    """`(neurons,)` mean distance to the adjacent neurons."""
    return metric.report(neighbour_distances(codebook)).nanmean(1).nan_to_num_()
