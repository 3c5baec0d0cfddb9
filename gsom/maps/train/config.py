"""A fit's settings, and the epochs that they come to."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from gsom.grid import Grid
from gsom.maps.genetic.settings import Genetics
from gsom.maps.statistics import MapStats
from gsom.maps.train.neighborhoods import WIDTHS

ALGORITHMS = ("batch", "online")
SCHEDULES = ("tuned", "published")

# Pairs are the values at the start and at the end. `scripts/bench ablation constants` varies them.
COARSEST_SIDE, CONTEST_SIDE = 12, 7
POPULATION = 8
LAYOUT_SIGMA = 0.6, 0.8  # the start is a share of the side of the contest's grid
COARSE_SIGMA, COARSE_STEPS = (2.4, 0.9), 5  # on each grid between the coarsest and the full one
FINE_SIGMA, FINE_EPOCHS = (2.2, 0.8), 4  # on the full grid, before a finish
PLAIN_END_SIGMA, PLAIN_EPOCHS = 0.9, 8  # with no finish
WIDE_EPOCHS = 20  # from a start that is not in order
ONLINE_EPOCHS = 10
ROWS_A_NEURON = 6
# A small map is cheap, so it gets more steps and larger samples, and then its seeds agree. Each triple is
# the least, the most, and the product with the neurons that holds between them.
LAYOUT_STEPS, LAYOUT_ROWS, LEAST_SAMPLE = (8, 32, 400), (512, 4096, 49_152), (2048, 8192, 2**17)
FINISH_EPOCHS, FINISH_STEPS = 3, 6
FINISH_RATE = 2.1, 0.9
FEW_ROWS, TOO_FEW_ROWS = 9, 3  # for each neuron: below these, the finish gets stiffer, and then shorter
CLOSING_RATES = (1.0, 0.5)  # the steps that take in the held-out rows
# Widths grow with the side from 27 to 39, and then slowly, which holds a plain map's TE near 0.03.
WIDENING_SIDE, KNEE, LATE_WIDENING = 27, 1.45, 0.15


@dataclass(frozen=True)
class Epoch:
    """One record's worth of training: a Kohonen epoch if `sigma` is set, then a finishing step at each rate.

    `rows` is the size of the sample that it starts by matching; None is all rows.
    """

    sigma: float | None = None
    rates: tuple[float, ...] = ()
    rows: int | None = None


@dataclass(frozen=True)
class Contest:
    """Where a population competes: the grid, the width of each step, and the most rows."""

    grid: Grid
    sigmas: tuple[float, ...]
    rows: int


@dataclass(frozen=True)
class TrainConfig:
    """Checked settings. `init` is a kind of start, or `(centres, features)` embedded weights.

    `sigma` and `rate` hold the values at the start and at the end; None leaves one to us.
    """

    neighborhood: str = "gaussian"
    init: str | Tensor = "pca"
    algorithm: str = "batch"
    epochs: int | None = None
    sigma: tuple[float | None, float | None] = (None, None)
    rate: tuple[float | None, float | None] = (None, None)
    schedule: str = "tuned"
    genetics: Genetics | None = None
    finish: bool = False
    topology_weight: float = 1.0
    population: int = 1
    target_error: float | None = None
    drop_dead: bool = False

    @property
    def published(self) -> bool:
        return self.genetics is not None and self.genetics.fitness == "nearness"

    @property
    def coarse_to_fine(self) -> bool:
        """A starting width of the user's is meant for the full grid."""
        return self.algorithm == "batch" and self.sigma[0] is None and self.epochs != 0

    @property
    def holds_out(self) -> bool:
        """The published method, and Kohonen's steps from the user's weights, are followed to the letter."""
        literal = self.published or self.schedule == "published"
        literal |= not (self.finish or isinstance(self.init, str))
        return not literal and (self.epochs is None or self.epochs > 1)

    def error(self, found: MapStats) -> Tensor:
        """What `target_error` is compared with: the paper's error in its method, and otherwise QE."""
        return found.half_mean_square if self.schedule == "published" else found.mean_distance

    def plan(self, grid: Grid, ordered: bool) -> list[Epoch]:
        """The epochs on the full grid. A start that is not `ordered` needs a wide neighbourhood first."""
        if self.epochs is None:
            finishing = FINISH_EPOCHS if self.finish else 0
            usual = (FINE_EPOCHS if self.finish else PLAIN_EPOCHS) if ordered else WIDE_EPOCHS
            kohonen = ONLINE_EPOCHS if self.algorithm == "online" else usual
            total, rows = kohonen + finishing, sample_size(grid)
        else:
            total, rows = self.epochs, None
            finishing = min(max(total // 2, 1), FINISH_EPOCHS, total) if self.finish else 0
            kohonen = max(total - finishing, min(total, 1))
        sigmas, rates = (
            falling(*self.sigma_range(grid, ordered), kohonen),
            falling(*FINISH_RATE, FINISH_STEPS),
        )

        def epoch(number: int) -> Epoch:
            sigma, stage = sigmas[number] if number < kohonen else None, number - (total - finishing)
            if stage < 0:
                return Epoch(sigma, rows=rows)
            own = rates[FINISH_STEPS * stage // finishing : FINISH_STEPS * (stage + 1) // finishing]
            return Epoch(sigma, tuple(own), rows)

        return [epoch(number) for number in range(total)]

    def epoch_count(self, grid: Grid) -> int:
        """The most epochs that a fit can take."""
        return len(self.plan(grid, self.coarse_to_fine and isinstance(self.init, str)))

    def tuning_plan(self, grid: Grid) -> list[Epoch]:
        """More of what the plan ends with."""
        plan = self.plan(grid, ordered=True)
        return [replace(epoch, sigma=None) for epoch in plan if epoch.rates] or plan[-1:] * 3

    def sigma_range(self, grid: Grid, ordered: bool) -> tuple[float, float]:
        width, (start, end) = WIDTHS[self.neighborhood] * _widening(grid), self.sigma
        if end is None:
            end = width * (FINE_SIGMA[1] if self.finish else PLAIN_END_SIGMA)
            end = min(end * max(self.topology_weight, 0.1) ** 0.3, start or math.inf)
        wide = WIDTHS[self.neighborhood] * max(grid.shape) / 3
        # On a small map, the usual start would undo the layout that the population chose.
        return start or max(min(width * FINE_SIGMA[0], wide / 2) if ordered else wide, end), end

    def coarse_sigmas(self) -> list[float]:
        return [WIDTHS[self.neighborhood] * sigma for sigma in falling(*COARSE_SIGMA, COARSE_STEPS)]

    def order_factors(self, grid: Grid, rows: float = math.inf) -> tuple[float, float]:
        """The factors on the finish's tension and on its penalty.

        A large map crumples more easily, and neurons with few rows each would fit their noise.
        """
        large, few = _widening(grid) ** 2, max(FEW_ROWS * grid.size / rows, 1)
        return self.topology_weight * few * large**3, self.topology_weight * large

    def finish_batch(self, grid: Grid, rows: int) -> int:
        """With a set number of epochs, each takes in as many rows as there are."""
        usual = sample_size(grid)
        return usual if self.epochs is None else max(usual, min(rows * FINISH_EPOCHS // FINISH_STEPS, 2**20))


def contest_for(grid: Grid) -> Contest:
    small = [*coarser_grids(grid, CONTEST_SIDE), grid][0]
    widest, steps = max(LAYOUT_SIGMA[0] * max(small.shape), 1), _afforded(grid, *LAYOUT_STEPS)
    return Contest(small, tuple(falling(widest, LAYOUT_SIGMA[1], steps)), _afforded(grid, *LAYOUT_ROWS))


def coarser_grids(grid: Grid, side: int = COARSEST_SIDE) -> list[Grid]:
    """Rectangular grids, each about half the next, smallest first. `grid` itself is not among them."""
    grids, shape = [], grid.shape
    while max(shape) > side:
        shape = (max((shape[0] + 1) // 2, min(shape[0], 2)), max((shape[1] + 1) // 2, min(shape[1], 2)))
        grids.append(Grid(*shape, toroidal=grid.toroidal))
    return grids[::-1]


def sample_size(grid: Grid, rows_a_neuron: int | None = None) -> int:
    return max((rows_a_neuron or ROWS_A_NEURON) * grid.size, _afforded(grid, *LEAST_SAMPLE))


def falling(start: float, end: float, count: int) -> list[float]:
    """A geometric fall that ends on `end`."""
    return [end * (start / end) ** ((count - 1 - step) / max(count - 1, 1)) for step in range(count)]


def _afforded(grid: Grid, least: int, most: int, work: int) -> int:
    return min(max(work // grid.size, least), most)


def _widening(grid: Grid) -> float:
    """A large map crumples more, so it needs a wider neighbourhood for the same TE."""
    ratio = max(math.sqrt(grid.size) / WIDENING_SIDE, 1)
    return min(ratio, KNEE * (ratio / KNEE) ** LATE_WIDENING)
