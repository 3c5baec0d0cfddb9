"""Row-by-row training of a population of maps, one epoch to a call."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.errors import require_number
from gsom.grid import Grid
from gsom.kernels import online as kernel
from gsom.kernels.online.contract import (
    Breeding,
    Population,
    Rows,
    Tables,
)
from gsom.kernels.search.contract import PackedMetric
from gsom.maps.metric import Metric

NEGLIGIBLE_STRENGTH = 1e-4  # a Gaussian falls below this at 4.3 sigma; farther neurons are not visited
# All negative strengths together, as a share of the positive ones. A full Mexican hat (1) left 96% of a map's
# neurons dead, 0.25 left 57%, and 0.05 about as many as a Gaussian.
MOST_PUSH = 0.05

STAGES_IN_A_RUN = 40
# A narrower end or a higher last rate buys QE with order; `scripts/bench online` shows where this stands.
START_SIGMA_SHARE, END_SIGMA = 0.2, 0.35
START_RATE, END_RATE = 0.5, 0.04


class Chunk(NamedTuple):
    """Rows to learn from, on any device.

    Attributes:
        rows: `(rows, features)` of any real type, in the input's units. NaN is a missing value.
        sample_weight: `(rows,)`, best with a mean of 1. Weight k pulls the BMU as k repeats would.
        order: The rows to visit, by index and in order. None: all, as they lie.
    """

    rows: Tensor
    sample_weight: Tensor | None = None
    order: Tensor | None = None


class Stage(NamedTuple):
    """A stretch of an epoch: squared grid distances to strengths of at most 1, and a rate in (0, 1]."""

    neighborhood: Callable[[Tensor], Tensor]
    rate: float


@dataclass(frozen=True)
class Schedule:
    """Our schedule, for a start that is already ordered: sigma and the rate both fall geometrically.

    Attributes:
        strength: `(squared_distance, sigma) -> strength`.
        sigma, rate: The values at the start and at the end of the run. A start sigma of None suits the grid.
    """

    strength: Callable[[Tensor, float], Tensor]
    sigma: tuple[float | None, float] = (None, END_SIGMA)
    rate: tuple[float, float] = (START_RATE, END_RATE)

    def __post_init__(self) -> None:
        for sigma in self.sigma:
            require_number("sigma", 1 if sigma is None else sigma, exclusive=True)
        for rate in self.rate:
            require_number("the learning rate", rate, 0, 1)

    def at(self, grid: Grid, progress: float) -> tuple[float, float]:
        """Sigma and the rate, for `progress` from 0 to 1."""
        (wide, narrow), (fast, slow) = self.sigma, self.rate
        wide = wide or max(START_SIGMA_SHARE * max(grid.shape), 1, narrow)
        return wide ** (1 - progress) * narrow**progress, fast ** (1 - progress) * slow**progress

    def stages(self, grid: Grid, epoch: int, epochs: int) -> list[Stage]:
        """Several to an epoch, so that a run of a single epoch cools too."""
        count = min(math.ceil(STAGES_IN_A_RUN / epochs), max(2**22 // grid.size, 1))  # tables take memory
        steps = range(epoch * count + 1, (epoch + 1) * count + 1)
        values = [self.at(grid, step / (epochs * count)) for step in steps]
        return [Stage(partial(self._strength_at, sigma), rate) for sigma, rate in values]

    def _strength_at(self, sigma: float, squared_distance: Tensor) -> Tensor:
        return self.strength(squared_distance, sigma)


def train_epoch(
    weights: Tensor,
    chunks: Iterable[Chunk],
    row_count: int,
    grid: Grid,
    stages: Sequence[Stage],
    metric: Metric,
) -> Tensor:
    """New `(maps, neurons, features)` float64 weights after one pass, on the device of `weights`.

    `stages` share the `row_count` rows of all `chunks` equally.
    """
    epoch = Epoch(weights, grid, stages, metric)
    epoch.train(chunks, row_count)
    return epoch.layout.weights(epoch.population.genes)


class Layout:
    """Turns weights and rows into what the kernels take, and back."""

    def __init__(self, metric: Metric, weights: Tensor) -> None:
        self.device, self.metric = weights.device, metric.to(weights.device)
        stretch, centre = self.metric.stretch.expand(weights.shape[2]).contiguous(), self.metric.centre
        self.packed_metric = PackedMetric(metric.name, stretch, centre, 1.0, unit_length=metric.on_sphere)

    def genes(self, weights: Tensor) -> Tensor:
        """A `(maps, features, neurons)` copy."""
        return self._placed(weights)[0].mT.clone(memory_format=torch.contiguous_format)

    def weights(self, genes: Tensor) -> Tensor:
        weights = genes.mT.contiguous()
        return self.metric.restore(weights)

    def blocks(self, chunks: Iterable[Chunk], values_a_row: int) -> Iterator[tuple[Rows, Tensor]]:
        """Blocks of bounded size, with their sample weights: 0 for a row with nothing to compare.

        Their rates and stages are left for `Epoch` to fill in.
        """
        size, number = chunk_rows(values_a_row, cuda=self.device.type == "cuda"), 0
        unset, compared = torch.empty(0), self.packed_metric.stretch != 0
        for rows, sample_weight, order in chunks:
            for start in range(0, len(rows if order is None else order), size):
                span = slice(start, start + size)
                values, usable = self._placed(_pick(rows, order, span))
                complete = not values.is_cuda and not values.sum().isnan()  # a quick look, but a wait on CUDA
                missing = compared.new_zeros(len(values), 1) if complete else values.isnan() & compared
                mass = (usable & (missing.sum(1) < compared.sum())).double()
                if sample_weight is not None:
                    mass *= self._here(_pick(sample_weight, order, span))
                is_partial = (missing.any(1) & self.packed_metric.unit_length).to(torch.int8)
                yield Rows(values.contiguous(), is_partial, unset, unset, number), mass
                number += len(values)

    def distances(self, genes: Tensor, chunks: Iterable[Chunk]) -> Iterator[tuple[Tensor, Tensor]]:
        """`(maps, rows, neurons)` distances and `(rows,)` sample weights, a block at a time."""
        maps, features, neurons = genes.shape
        genes = genes.contiguous()
        for rows, mass in self.blocks(chunks, maps * neurons + features):
            costs = kernel.costs(genes, rows, self.packed_metric)
            if self.metric.name == "euclidean":
                costs.sqrt_()
            yield (costs.div_(2) if self.metric.name == "cosine" else costs), mass

    def _here(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device).double()

    def _placed(self, points: Tensor) -> tuple[Tensor, Tensor | bool]:
        """Points `(..., features)` at unit length if need be, and which of them could be given one."""
        points = self.metric.compress(self._here(points))
        if not self.packed_metric.unit_length:
            return points, True
        points = points - self.metric.centre
        lengths = (points * self.packed_metric.stretch).square().nansum(-1).sqrt()
        return points / torch.where(lengths > 0, lengths, 1).unsqueeze(-1), lengths > 0


class Epoch:
    """The state of one pass over the rows."""

    def __init__(self, weights: Tensor, grid: Grid, stages: Sequence[Stage], metric: Metric) -> None:
        if weights.ndim != 3 or weights.shape[1] != grid.size:
            raise ValueError(f"weights must be (maps, {grid.size}, features), not {tuple(weights.shape)}")
        self.layout = Layout(metric, weights)
        genes = self.layout.genes(weights)
        won = genes.new_zeros(len(genes), grid.size, dtype=torch.int8)
        last = genes.new_full((len(genes), 2), -1, dtype=torch.int64)
        self.population = Population(genes, won, last, torch.stack(genes.aminmax(dim=2), 1))
        squared = _squared_distances_by_offset(grid, genes.device)
        self.tables = Tables(squared, _strengths(stages, squared))
        self.rates = genes.new_tensor([stage.rate for stage in stages])

    def train(self, chunks: Iterable[Chunk], row_count: int, breeding: Breeding | None = None) -> None:
        device, stage_count = self.layout.device, len(self.rates)
        for rows, mass in self.layout.blocks(chunks, self.population.genes.shape[1] + 4):
            numbers = torch.arange(rows.first_number, rows.first_number + len(mass), device=device)
            stages = (numbers * stage_count // max(row_count, 1)).clamp_(max=stage_count - 1)
            rates = self.rates[stages]
            rates = torch.where(mass == 1, rates, -torch.special.xlog1py(mass, -rates).expm1())
            rows = rows._replace(rates=rates, stages=stages)
            kernel.train(self.population, rows, self.tables, self.layout.packed_metric, breeding)


def _pick(source: Tensor, order: Tensor | None, span: slice) -> Tensor:
    return source[span] if order is None else source.index_select(0, order[span].to(source.device))


def _strengths(stages: Sequence[Stage], squared_distances: Tensor) -> Tensor:
    strengths = torch.stack([stage.neighborhood(squared_distances) for stage in stages]).double()
    pull, push = strengths.clamp(min=0), strengths.neg().clamp_(min=0)
    damping = MOST_PUSH * pull.sum((2, 3), keepdim=True) / push.sum((2, 3), keepdim=True)
    strengths = pull - push * damping.nan_to_num_(1).clamp_(max=1)
    return torch.where(strengths.abs() < NEGLIGIBLE_STRENGTH, 0, strengths)


@lru_cache(maxsize=4)
def _squared_distances_by_offset(grid: Grid, device: torch.device) -> Tensor:
    """`(parities, 2 * rows - 1, 2 * cols - 1)`: about 4 entries a neuron and parity."""
    parity = torch.arange(1 + grid.hexagonal, device=device).view(-1, 1, 1)
    down = torch.arange(1 - grid.rows, grid.rows, device=device).view(-1, 1)
    along = torch.arange(1 - grid.cols, grid.cols, device=device)
    shift = grid.coordinates((parity + down) % 2 * grid.cols)[1] - grid.coordinates(parity * grid.cols)[1]
    return grid.squared_distance_across(down.double()) + grid.squared_distance_along(along + shift)
