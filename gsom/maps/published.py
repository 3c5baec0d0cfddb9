"""The method of Mahdi, Shyshatskyi et al. (2022), one epoch to a call: schedules, genetic step and error."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gsom.errors import SettingError, require_choice, require_number
from gsom.grid import Grid
from gsom.kernels.online.breeding import breed
from gsom.kernels.online.contract import BIT_FLIP, BIT_SWAP, HASH_MASK, Breeding
from gsom.kernels.online.torch_backend import around, to_unit_length
from gsom.maps.genetics import PUBLISHED_APPROACHES, WHEEL_FACTOR, WHEEL_LIMITS
from gsom.maps.online import Chunk, Comparison, Epoch, Frame, Stage
from gsom.maps.wheel import Wheel

RATE_FORMS = ("inverse", "exponential")


@dataclass(frozen=True)
class Schedule:
    """The paper's schedules, constant within an epoch t = 0 .. T - 1.

    Attributes:
        sigma: σ0. None: the grid's diagonal.
        sigma_decay: τ in σ0·exp(−τt/(T−1)). None: ln σ0, so that sigma ends at 1.
        rate: κ0.
        rate_form: "inverse" for κ0/(t+1), "exponential" for κ0·exp(−ηt).
        rate_decay: η.

    >>> [round(Schedule().at(Grid(10, 10), epoch, 5)[0], 3) for epoch in range(5)]
    [14.142, 7.293, 3.761, 1.939, 1.0]
    """

    sigma: float | None = None
    sigma_decay: float | None = None
    rate: float = 0.5
    rate_form: str = "inverse"
    rate_decay: float = 0.25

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
    variance = max(sigma * sigma, 1e-300)  # the winner is inside however narrow the neighbourhood
    return torch.where(squared_distance < variance, (squared_distance / (-2 * variance)).exp(), 0)


def train_epoch(
    weights: Tensor,
    chunks: Iterable[Chunk],
    row_count: int,
    grid: Grid,
    stages: Sequence[Stage],
    comparison: Comparison,
    wheel: Wheel,
    generator: torch.Generator,
) -> Tensor:
    """`online.train_epoch` with the genetic step after each row, if it is set, and after the last.

    `wheel`, one for each map, changes in place. `chunks` is gone through up to four times, so it cannot be
    an iterator; only the first time does the order count.
    """
    if isinstance(chunks, Iterator):
        raise TypeError("the step after an epoch reads the rows again, so chunks cannot be an iterator")
    breeding = _breeding(wheel, len(weights), generator)
    epoch = Epoch(weights, grid, stages, comparison)
    epoch.train(chunks, row_count, breeding if wheel.genetics.after_each_row else None)

    frame, population, tables = epoch.frame, epoch.population, epoch.tables
    winners, stage = population.last[:, 0], int(population.last[0, 1])
    if stage >= 0:
        near, rings = around(tables.strengths[stage], winners) > 0, around(tables.squared_distances, winners)
        cost, finish = partial(_total_distance, frame, chunks), partial(to_unit_length, measure=frame.measure)
        breed(population, near, rings, breeding, row_count, cost, finish)
    return frame.weights(population.genes)


def half_squared_error(weights: Tensor, chunks: Iterable[Chunk], comparison: Comparison) -> Tensor:
    """The paper's error Σ‖x − w*‖² / 2M, in the metric of `comparison`: `(maps,)` float64."""
    frame = Frame(comparison, weights)
    total, count = weights.new_zeros(len(weights), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    for distances, mass in frame.distances(frame.genes(weights), chunks):
        total, count = total + (distances.amin(2).square() * mass).sum(1), count + mass.sum()
    return total / (2 * count)


def _total_distance(frame: Frame, chunks: Iterable[Chunk], genes: Tensor) -> Tensor:
    """`(maps, k)`: ranks genes as the paper's 1 / (mean distance to all rows) does, the other way round."""
    total = torch.zeros_like(genes[:, 0])
    for distances, mass in frame.distances(genes, chunks):
        total += distances.mul_(mass.unsqueeze(1)).sum(1)
    return total


def _breeding(wheel: Wheel, maps: int, generator: torch.Generator) -> Breeding:
    genetics, device = wheel.genetics, wheel.slots.device
    if genetics.fitness != "nearness":
        raise SettingError(f"the published genetic step needs fitness='nearness', not {genetics.fitness!r}")
    if len(wheel.slots) != maps:
        raise ValueError(f"{maps} maps need as many wheels, not {len(wheel.slots)}")
    mutations = [
        code for code, name in ((BIT_SWAP, "bit_swap"), (BIT_FLIP, "bit_flip")) if name in genetics.operators
    ]
    learning = (WHEEL_FACTOR, *WHEEL_LIMITS) if genetics.strategy == "roulette" else (1, 0, math.inf)
    return Breeding(
        seeds=torch.randint(HASH_MASK + 1, (maps,), generator=generator, device=generator.device).to(device),
        slots=wheel.slots,
        tally=wheel.tally,
        approaches=wheel.tally.new_tensor([PUBLISHED_APPROACHES.index(name) for name in genetics.approaches]),
        rules=wheel.slots.new_tensor([genetics.mutated_share, *learning]),
        in_turn=int(genetics.strategy == "in_turn"),
        crossovers=int("crossover" in genetics.operators),
        first_mutation=min(mutations, default=0),
        mutations=len(mutations),
    )
