"""Architecture evolution: tune the weights first, and grow the grid only if that misses the target."""

import math
from dataclasses import replace
from typing import Any

from torch import Generator

from gsom.grid import Grid
from gsom.maps.train import start
from gsom.maps.train.config import TrainConfig
from gsom.maps.train.held_out import Split
from gsom.maps.train.history import History
from gsom.maps.train.last_pass import Trained
from gsom.maps.train.loop import Training

_WORTH_TUNING = 0.01  # tuning goes on while a round removes this share of the error
_GROWTH_LIMITS = (1.2, 4.0)


def grow(
    split: Split, grid: Grid, config: TrainConfig, budget: int, generator: Generator, history: History,
    saved: dict[str, Any] | None,
) -> Trained:  # fmt: skip
    """The first map to reach `config.target_error`, or the last one that has at most `budget` neurons.

    The history's stage holds "untuned", the error before a round of tuning, and "earlier", the size and error
    of the last grid that was outgrown.
    """
    target, carry_on = (
        config.target_error or 0.0,
        replace(config, sigma=(None, config.sigma[1]), population=1),
    )
    training = Training.begin(split, grid, carry_on if history.stage else config, generator, saved)
    while True:
        untuned, earlier, grid = history.stage.get("untuned"), history.stage.get("earlier"), training.grid
        trained = training.run(history, tuning=untuned is not None)
        error, larger = float(config.error(trained.stats)), grid
        if not error > target:
            return trained
        if untuned is None or error < untuned * (1 - _WORTH_TUNING):
            history.stage = {"untuned": error, "earlier": earlier}
        else:
            larger = _larger(grid, _growth(earlier, (grid.size, error), target), budget)
            if larger == grid:
                return trained
            history.stage = {"earlier": (grid.size, error)}
        weights = split.kept.metric.constrain(start.resize(training.weights, grid, larger))
        training = Training(split, larger, carry_on, weights[None], training.packed_metric, ordered=True)


def _growth(earlier: tuple[int, float] | None, now: tuple[int, float], target: float) -> float:
    """How many times more neurons the target needs, if error keeps falling as a power of their number."""
    if earlier is None or now[1] >= earlier[1] or target == 0:
        return 2.0
    exponent = math.log(earlier[1] / now[1]) / math.log(now[0] / earlier[0])
    least, most = _GROWTH_LIMITS
    return max(least, math.exp(min(math.log(now[1] / target) / exponent, math.log(most))))


def _larger(grid: Grid, factor: float, budget: int) -> Grid:
    """Add rows and columns, keeping the proportions, until the factor or the budget is reached."""
    rows, cols = grid.shape
    row_step = 0 if rows == 1 < cols else 1 + (grid.hexagonal and grid.toroidal)
    col_step = 0 if cols == 1 < rows else 1
    while rows * cols < factor * grid.size:
        options = [(rows + row_step, cols), (rows, cols + col_step)]
        options = options if rows * grid.cols <= cols * grid.rows else options[::-1]
        fitting = [shape for shape in options if rows * cols < shape[0] * shape[1] <= budget]
        if not fitting:
            break
        rows, cols = fitting[0]
    return replace(grid, rows=rows, cols=cols)
