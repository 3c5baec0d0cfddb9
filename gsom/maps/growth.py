"""Architecture evolution: tune the weights first, and grow the grid only if that misses the target."""

import math
from dataclasses import replace

from torch import Generator

from gsom.grid import Grid
from gsom.maps import start
from gsom.maps.journal import Journal
from gsom.maps.recipe import Recipe
from gsom.maps.rows import Rows
from gsom.maps.training import Trained, Training, train

_WORTH_TUNING = 0.01  # tuning goes on while a round removes this share of the error
_GROWTH_LIMITS = (1.2, 4.0)


def grow(
    rows: Rows, grid: Grid, recipe: Recipe, budget: int, generator: Generator, journal: Journal
) -> Trained:
    """The first map to reach `recipe.target_error`, or the last one that has at most `budget` neurons."""
    target, earlier = recipe.target_error or 0.0, None
    trained = train(rows, grid, recipe, generator, journal)
    carry_on = replace(recipe, sigma=(None, recipe.sigma[1]), population=1)

    def retrain(on: Grid, tuning: bool) -> Trained:
        old = trained.codebook
        weights = rows.space.constrain(start.resize(old.weights, old.grid, on))
        training = Training(rows, on, carry_on, weights[None], old.ruler, generator, ordered=True)
        return training.run(carry_on.tuning_plan(on) if tuning else carry_on.plan(on, ordered=True), journal)

    while (error := float(trained.survey.mean_distance)) > target:
        trained = retrain(grid, tuning=True)
        tuned = float(trained.survey.mean_distance)
        if tuned <= target or tuned < error * (1 - _WORTH_TUNING):
            continue
        larger = _larger(grid, _growth(earlier, (grid.size, tuned), target), budget)
        if larger == grid:
            break
        earlier, grid = (grid.size, tuned), larger
        trained = retrain(grid, tuning=False)
    return trained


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
