"""One pass over rows, and the figures and per-neuron statistics that it adds up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from gsom.chunks import chunk_rows
from gsom.distributed import ALONE, ProcessGroup
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Query, search, tally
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
    """

    totals: Tensor
    wins: Tensor
    rows: int

    @property
    def mean_distance(self) -> Tensor:
        return self.totals[1] / self.totals[0]

    @property
    def half_mean_square(self) -> Tensor:
        return self.totals[2] / (2 * self.totals[0])

    def figures(self) -> dict[str, float]:
        values = torch.cat([self.totals, self.wins]).numpy(force=True)
        return name_figures(values[:4], values[4:])


def name_figures(totals: np.ndarray, wins: np.ndarray) -> dict[str, float]:
    """From the fields of a `MapStats`, on the host."""
    distance, square, not_adjacent = (totals[1:] / (totals[0] or np.nan)).tolist()
    return {
        "quantization_error": distance,
        "topographic_error": not_adjacent,
        "dead_neurons": int((wins == 0).sum()),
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
    found = None
    for batch in batches:
        done, count = found.rows if found else 0, batch.values.shape[0]
        if known is None:
            match = search(batch.values, codebook, Query.TWO_BMUS, batch.missing)
        else:
            match = Match(*(part[done : done + count] for part in known))
        totals, wins = tally(match, batch.weight, codebook.grid, metric.name == "cosine")
        if found is None:
            found = MapStats(totals, wins, count)
        else:
            found = MapStats(totals.add_(found.totals), wins.add_(found.wins), done + count)
        if visit is not None:
            visit(batch, match)
    assert found is not None
    if group.alone:
        return found
    joined = group.all_reduce(torch.cat([found.totals, found.wins.new_full((1,), found.rows), found.wins]))
    return MapStats(joined[:4], joined[5:].long(), int(joined[4]))


def typical_distance(batch: Batch, match: Match, group: ProcessGroup = ALONE) -> Tensor:
    """The mean distance to a BMU, with the farthest twentieth capped, so that outliers do not set it."""
    distance, weight = match.distance[:, 0].nan_to_num(0, 0), batch.weight
    cap = _largest(distance if weight is None else distance * (weight > 0), distance.shape[0] // 20 + 1)
    capped = torch.where(cap > 0, distance.minimum(cap), distance)
    if weight is None and group.alone:
        return capped.mean()
    weight = torch.ones_like(distance) if weight is None else weight
    total, mass = group.all_reduce(torch.stack([capped @ weight, weight.sum()]))
    return total / mass


def _largest(values: Tensor, rank: int) -> Tensor:
    """The value in this place from the top. NumPy selects several times as fast as torch does on the CPU."""
    if values.is_cuda:
        return values.topk(rank, sorted=False).values.amin()
    return torch.from_numpy(np.partition(values.numpy(), -rank)[-rank, ...])


def not_adjacent(grid: Grid, bmu: Tensor, second_bmu: Tensor) -> Tensor:
    """Whether a row's two nearest neurons are not adjacent. Without a second BMU there is no error."""
    return (second_bmu >= 0) > grid.adjacent(bmu, second_bmu)


def neighbour_distances(codebook: Codebook) -> Tensor:
    """`(neurons, 8)` distances from each neuron to those adjacent, as the kernels measure; NaN where none."""
    weights, packed_metric = codebook.weights, codebook.metric
    around = codebook.grid.neighbours(weights.device)
    step = chunk_rows(2 * around.shape[1] * weights.shape[1], cuda=weights.is_cuda, cached=True)
    parts = zip(weights.split(step), around.split(step), strict=True)
    offsets = (embedding(others.clamp_min(0), weights).sub_(own[:, None]) for own, others in parts)
    lengths = torch.cat([packed_metric.length(part) for part in offsets])
    return lengths.masked_fill_(around < 0, torch.nan)


def u_matrix(codebook: Codebook, metric: Metric) -> Tensor:
    """`(neurons,)` mean distance to the adjacent neurons."""
    return metric.report(neighbour_distances(codebook)).nanmean(1).nan_to_num_()
