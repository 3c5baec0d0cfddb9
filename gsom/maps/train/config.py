"""A fit's settings, and the epochs that they come to."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from gsom.grid import Grid
from gsom.maps.genetic.settings import Genetics
from gsom.maps.train.neighborhoods import WIDTHS

ALGORITHMS = ("batch", "online")
SCHEDULES = ("tuned", "published")

# Pairs are the widths at the start and at the end. All were chosen with the constants of the finish.
COARSEST_SIDE = 8
COARSE_SIGMA, COARSE_STEPS = (2.2, 0.8), 8  # on each coarser grid
FINE_SIGMA, FINE_EPOCHS = (1.75, 0.65), 6  # on the full grid, before a finish
PLAIN_END_SIGMA, PLAIN_EPOCHS = 0.9, 8  # with no finish to mend the tears
WIDE_EPOCHS = 20  # from a start that is not in order
ONLINE_EPOCHS = 10
ROWS_A_NEURON, LEAST_SAMPLE = 9, 2048  # 14 gave the same map
ROWS_A_NEURON_BEFORE_FINISH = 5
FINISH_EPOCHS, FINISH_STEPS = 4, 32  # 40 steps lowered QE by 0.5%
FINISH_ROWS_A_NEURON, LEAST_FINISH_BATCH = 3, 1024
FIRST_BREEDING = 1  # the first steps bring many dead neurons back, and tear less than breeding does
EVALUATION_ROWS_A_NEURON = 32
AIMING_WIDTH = 1.45  # times the last sigma: the plain map whose TE the finish aims below
# Widths grow with the side from 27 to 39, and then slowly, which holds a plain map's TE near 0.03.
WIDENING_SIDE, KNEE, LATE_WIDENING = 27, 1.45, 0.15


@dataclass(frozen=True)
class Epoch:
    """One record's worth of training: a Kohonen epoch if `sigma` is set, then any gradient `steps`.

    `rows` is the size of the sample that it starts by matching; None is all rows. If it `breeds`, a
    generation of revival comes before the steps.
    """

    sigma: float | None = None
    steps: range = range(0)
    rows: int | None = None
    breeds: bool = False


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
        early_rows = sample_size(grid, ROWS_A_NEURON_BEFORE_FINISH) if rows and self.finish else rows
        sigmas = falling(*self.sigma_range(grid, ordered), kohonen)

        def epoch(number: int) -> Epoch:
            sigma, stage = sigmas[number] if number < kohonen else None, number - (total - finishing)
            if stage < 0:
                return Epoch(sigma, rows=early_rows)
            steps = range(FINISH_STEPS * stage // finishing, FINISH_STEPS * (stage + 1) // finishing)
            return Epoch(sigma, steps, rows, breeds=stage >= min(FIRST_BREEDING, finishing - 1))

        return [epoch(number) for number in range(total)]

    def epoch_count(self, grid: Grid) -> int:
        """The most epochs that a fit can take."""
        return len(self.plan(grid, self.coarse_to_fine and isinstance(self.init, str)))

    def tuning_plan(self, grid: Grid) -> list[Epoch]:
        """More of what the plan ends with."""
        plan = self.plan(grid, ordered=True)
        return [replace(epoch, sigma=None) for epoch in plan if epoch.steps] or plan[-1:] * 3

    def sigma_range(self, grid: Grid, ordered: bool) -> tuple[float, float]:
        width, (start, end) = WIDTHS[self.neighborhood] * _widening(grid), self.sigma
        if end is None:
            end = width * (FINE_SIGMA[1] if self.finish else PLAIN_END_SIGMA)
            end = min(end * max(self.topology_weight, 0.1) ** 0.3, start or math.inf)
        unordered = WIDTHS[self.neighborhood] * max(grid.shape) / 3
        return start or max(width * FINE_SIGMA[0] if ordered else unordered, end), end

    def coarse_sigmas(self) -> list[float]:
        return [WIDTHS[self.neighborhood] * sigma for sigma in falling(*COARSE_SIGMA, COARSE_STEPS)]

    def finish_batch(self, grid: Grid, rows: int) -> int:
        """With a set number of epochs, each takes in as many rows as there are."""
        usual = max(FINISH_ROWS_A_NEURON * grid.size, LEAST_FINISH_BATCH)
        return usual if self.epochs is None else max(usual, min(rows * FINISH_EPOCHS // FINISH_STEPS, 2**20))


def coarser_grids(grid: Grid) -> list[Grid]:
    """Rectangular grids, each about half the next, smallest first. `grid` itself is not among them."""
    grids, shape = [], grid.shape
    while max(shape) > COARSEST_SIDE:
        shape = (max((shape[0] + 1) // 2, min(shape[0], 2)), max((shape[1] + 1) // 2, min(shape[1], 2)))
        grids.append(Grid(*shape, toroidal=grid.toroidal))
    return grids[::-1]


def sample_size(grid: Grid, rows_a_neuron: int = ROWS_A_NEURON) -> int:
    return max(rows_a_neuron * grid.size, LEAST_SAMPLE)


def evaluation_size(grid: Grid) -> int:
    return max(EVALUATION_ROWS_A_NEURON * grid.size, 2 * LEAST_SAMPLE)


def falling(start: float, end: float, count: int) -> list[float]:
    """A geometric fall that ends on `end`."""
    return [end * (start / end) ** ((count - 1 - step) / max(count - 1, 1)) for step in range(count)]


def aiming_epoch(plan: list[Epoch]) -> int:
    """The epoch that starts from the plain map whose TE the finish must not exceed."""
    sigmas = [epoch.sigma for epoch in plan if epoch.sigma is not None]
    wide = sum(sigma >= AIMING_WIDTH * sigmas[-1] for sigma in sigmas)
    return min(max(wide, 1), sum(not epoch.steps for epoch in plan))


def _widening(grid: Grid) -> float:
    """A large map crumples more, so it needs a wider neighbourhood for the same TE."""
    ratio = max(math.sqrt(grid.size) / WIDENING_SIDE, 1)
    return min(ratio, KNEE * (ratio / KNEE) ** LATE_WIDENING)
