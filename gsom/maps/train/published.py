"""The method of Mahdi, Shyshatskyi et al. (2022), one epoch to a call: schedules, genetic step and error."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gsom.errors import SettingError, require_choice, require_number
from gsom.grid import Grid
from gsom.kernels.online import around, to_unit_length
from gsom.kernels.online.breeding import breed
from gsom.kernels.online.contract import BIT_FLIP, BIT_SWAP, HASH_MASK, Breeding
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.settings import PUBLISHED_APPROACHES, ROULETTE_FACTOR, ROULETTE_LIMITS
from gsom.maps.metric import Metric
from gsom.maps.train.online import Chunk, Epoch, Layout, Stage

RATE_FORMS = ("inverse", "exponential")


@dataclass(frozen=True)
class Schedule:
    """The paper's schedules, constant within an epoch t = 0 .. T - 1.

    Attributes:
        sigma: σ0. None: the grid's diagonal.
        sigma_decay: τ in σ0·exp(−τt/(T−1)). None: ln σ0, so that sigma ends at 1.
        rate: κ0.
        rate_form: "inverse" for κ0/(t+1), "exponential" for κ0·exp(−ηt).
        rate_decay: η, for the exponential form.

    >>> [round(Schedule().at(Grid(10, 10), epoch, 5)[0], 3) for epoch in range(5)]
    [14.142, 7.293, 3.761, 1.939, 1.0]
    """

    sigma: float | None = None
    sigma_decay: float | None = None
    rate: float = 0.5
    rate_form: str = "inverse"
    rate_decay: float = 0.0

    def __post_init__(self) -> None:
        if self.sigma is not None:
            require_number("sigma", self.sigma, exclusive=True)
        if self.sigma_decay is not None:
            require_number("sigma_decay", self.sigma_decay)
        require_number("the learning rate", self.rate, 0, 1)
        require_choice("rate_form", self.rate_form, RATE_FORMS)
        require_number("rate_decay", self.rate_decay)

    def at(self, grid: Grid, epoch: int, epochs: int) -> tuple[float, float]:
        """Sigma and the rate."""
        start, progress = self.sigma or math.hypot(*grid.shape), epoch / max(epochs - 1, 1)
        # The power ends at exactly 1. The exp form may round above it, and so move five neurons, not one.
        sigma = (
            start ** (1 - progress)
            if self.sigma_decay is None
            else start * math.exp(-self.sigma_decay * progress)
        )
        fall = 1 / (epoch + 1) if self.rate_form == "inverse" else math.exp(-self.rate_decay * epoch)
        return sigma, self.rate * fall

    def stages(self, grid: Grid, epoch: int, epochs: int) -> list[Stage]:
        sigma, rate = self.at(grid, epoch, epochs)
        return [Stage(partial(cut_off_gaussian, sigma=sigma), rate)]


def cut_off_gaussian(squared_distance: Tensor, sigma: float) -> Tensor:
    """exp(−r²/2σ²) where r² < σ², and 0 elsewhere."""
    variance = max(sigma * sigma, 1e-300)  # the BMU is inside however narrow the neighbourhood
    return torch.where(squared_distance < variance, (squared_distance / (-2 * variance)).exp(), 0)


def train_epoch(
    weights: Tensor,
    chunks: Iterable[Chunk],
    row_count: int,
    grid: Grid,
    stages: Sequence[Stage],
    metric: Metric,
    selector: OperatorSelector,
    generator: torch.Generator,
) -> Tensor:
    """`online.train_epoch` with the genetic step after each row, if it is set, and after the last.

    `selector`, one for each map, changes in place. `chunks` is gone through up to four times, so it cannot be
    an iterator; only the first time does the order count.
    """
    if isinstance(chunks, Iterator):
        raise TypeError("the step after an epoch reads the rows again, so chunks cannot be an iterator")
    breeding = _breeding(selector, len(weights), generator)
    epoch = Epoch(weights, grid, stages, metric)
    epoch.train(chunks, row_count, breeding if selector.genetics.after_each_row else None)

    layout, population, tables = epoch.layout, epoch.population, epoch.tables
    bmus, stage = population.last[:, 0], int(population.last[0, 1])
    if stage >= 0:
        near, rings = around(tables.strengths[stage], bmus) > 0, around(tables.squared_distances, bmus)
        cost, finish = (
            partial(_total_distance, layout, chunks),
            partial(to_unit_length, metric=layout.packed_metric),
        )
        breed(population, near, rings, breeding, row_count, cost, finish)
    return layout.weights(population.genes)


def half_squared_error(weights: Tensor, chunks: Iterable[Chunk], metric: Metric) -> Tensor:
    """The paper's error Σ‖x − w*‖² / 2M, in `metric`: `(maps,)` float64."""
    layout = Layout(metric, weights)
    total, count = weights.new_zeros(len(weights), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    for distances, mass in layout.distances(layout.genes(weights), chunks):
        total, count = total + (distances.amin(2).square() * mass).sum(1), count + mass.sum()
    return total / (2 * count)


def _total_distance(layout: Layout, chunks: Iterable[Chunk], genes: Tensor) -> Tensor:
    """`(maps, k)`: ranks genes as the paper's 1 / (mean distance to all rows) does, the other way round."""
    total = torch.zeros_like(genes[:, 0])
    for distances, mass in layout.distances(genes, chunks):
        total += distances.mul_(mass.unsqueeze(1)).sum(1)
    return total


def _breeding(selector: OperatorSelector, maps: int, generator: torch.Generator) -> Breeding:
    genetics, device = selector.genetics, selector.slots.device
    if genetics.fitness != "nearness":
        raise SettingError(f"the published genetic step needs fitness='nearness', not {genetics.fitness!r}")
    if len(selector.slots) != maps:
        raise ValueError(f"{maps} maps need as many selectors, not {len(selector.slots)}")
    mutations = [
        code for code, name in ((BIT_SWAP, "bit_swap"), (BIT_FLIP, "bit_flip")) if name in genetics.operators
    ]
    learning = (ROULETTE_FACTOR, *ROULETTE_LIMITS) if genetics.strategy == "roulette" else (1, 0, math.inf)
    return Breeding(
        seeds=torch.randint(HASH_MASK + 1, (maps,), generator=generator, device=generator.device).to(device),
        slots=selector.slots,
        tally=selector.tally,
        approaches=selector.tally.new_tensor(
            [PUBLISHED_APPROACHES.index(name) for name in genetics.approaches]
        ),
        rules=selector.slots.new_tensor([genetics.mutated_share, *learning]),
        in_turn=int(genetics.strategy == "in_turn"),
        crossovers=int("crossover" in genetics.operators),
        first_mutation=min(mutations, default=0),
        mutations=len(mutations),
    )
