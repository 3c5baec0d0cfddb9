"""One pass over rows, and the figures and per-neuron statistics that it adds up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Wanted, search
from gsom.maps.rows import Batch
from gsom.maps.space import Space
from gsom.team import ALONE, Team

Visitor = Callable[[Batch, Match], None]


@dataclass(frozen=True)
class Survey:
    """What a pass found. Everything stays on the device until `figures` is called.

    Attributes:
        totals: The weighted sums of 1, the distance, its square, and 1 for a broken adjacency.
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

    def summary(self) -> Tensor:
        """The values that `name_figures` names."""
        return torch.cat([self.totals[1:] / self.totals[0], (self.wins == 0).sum(0, keepdim=True)])

    def figures(self) -> dict[str, float]:
        return name_figures(self.summary().tolist())


def name_figures(summary: list[float]) -> dict[str, float]:
    distance, square, broken, dead = summary
    return {
        "quantization_error": distance,
        "topographic_error": broken,
        "dead_neurons": int(dead),
        "error/half_mean_square": square / 2,
    }


def survey(
    batches: Iterable[Batch],
    codebook: Codebook,
    space: Space,
    visit: Visitor | None = None,
    team: Team = ALONE,
    known: Match | None = None,
) -> Survey:
    """Match every batch, unless all are `known`; show each match to `visit`; and add up over the team."""
    wins = torch.zeros(codebook.grid.size + 1, dtype=torch.int64, device=codebook.weights.device)
    totals, rows, only = wins.new_zeros(4, dtype=torch.float64), 0, None
    for batch in batches:
        if known is None:
            match = search(batch.values, codebook, Wanted.RUNNER_UP, batch.gaps)
        else:
            match = Match(*(part[rows : rows + len(batch.values)] for part in known))
        winner, runner_up = match.neuron.unbind(1)
        counted = winner >= 0 if batch.weight is None else (winner >= 0) & (batch.weight > 0)
        wins.scatter_add_(0, winner + 1, counted.long())
        distance = space.report(match.distance[:, 0]).where(counted, 0)
        terms = torch.stack([counted, distance, distance.square(), broken(codebook.grid, winner, runner_up)])
        totals += terms.sum(1) if batch.weight is None else terms @ batch.weight
        rows, only = rows + len(winner), None if rows else (batch, match)
        if visit is not None:
            visit(batch, match)
    if team.alone:
        return Survey(totals, wins[1:], rows, only)
    wins[0] = rows
    joined = team.sum(torch.cat([totals, wins]))
    return Survey(joined[:4], joined[5:].long(), int(joined[4]), None)


def broken(grid: Grid, winner: Tensor, runner_up: Tensor) -> Tensor:
    """Whether a row's two nearest neurons are not adjacent. Without a runner-up nothing is broken."""
    return (runner_up >= 0) > grid.adjacent(winner, runner_up)


def gaps_to_neighbours(codebook: Codebook) -> Tensor:
    """`(neurons, 8)` distances from each neuron to those adjacent, as the kernels measure; NaN where none."""
    weights, ruler = codebook.weights, codebook.ruler
    around = codebook.grid.neighbours(weights.device)
    step = max(1, (2**24 if weights.is_cuda else 2**14) // weights.shape[1])
    parts = zip(weights.split(step), around.split(step), strict=True)
    lengths = torch.cat([ruler.length(weights[others] - own[:, None]) for own, others in parts])
    return lengths.masked_fill_(around < 0, torch.nan)


def u_matrix(codebook: Codebook, space: Space) -> Tensor:
    """`(neurons,)` mean distance to the adjacent neurons."""
    return space.report(gaps_to_neighbours(codebook)).nanmean(1).nan_to_num_()
