"""Runs the epochs of `algorithm="online"`, plain or as published, for the training loop."""

import math
from functools import partial

import torch
from torch import Generator, Tensor

from gsom.grid import Grid
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.rows import Rows
from gsom.maps.train import online, published
from gsom.maps.train.config import ONLINE_EPOCHS, TrainConfig
from gsom.maps.train.neighborhoods import WIDTHS, strength


class RowByRow:
    """Trains `maps`, `(maps, neurons, features)`, side by side. `selector` is for the published method."""

    def __init__(
        self,
        rows: Rows,
        grid: Grid,
        config: TrainConfig,
        maps: Tensor,
        selector: OperatorSelector | None,
        generator: Generator,
    ) -> None:
        self.maps, self.best, self.rate = maps, 0, 0.0
        self._rows, self._grid, self._config, self._selector, self._generator = (
            rows,
            grid,
            config,
            selector,
            generator,
        )

    def epoch(self, number: int, epochs: int, ordered: bool) -> tuple[Tensor, dict[str, float]]:
        """The best map after one more epoch, and the schedule's values."""
        rows, grid, metric = self._rows, self._grid, self._rows.metric
        order = None  # the published method takes the rows as they lie
        if self._config.schedule != "published":
            order = torch.randperm(len(rows), generator=self._generator, device=rows.device)
        schedule = _schedule(self._config, grid, epochs, ordered)
        arguments = (
            [online.Chunk(rows.table, _in_rows(rows.weight), order)],
            len(rows),
            grid,
            schedule.stages(grid, number, epochs),
            metric,
        )
        if self._selector is None:
            maps = online.train_epoch(metric.restore(self.maps), *arguments)
        else:
            maps = published.train_epoch(
                metric.restore(self.maps), *arguments, self._selector, self._generator
            )
        if len(maps) > 1:
            self.best = int(published.half_squared_error(maps, arguments[0], metric).argmin())
        self.maps = metric.embed_weights(maps)
        if isinstance(schedule, published.Schedule):
            sigma, rate = schedule.at(grid, number, epochs)
        else:
            sigma, rate = schedule.at(grid, (number + 1) / epochs)
        self.rate = rate
        return self.maps[self.best], {"schedule/sigma": sigma, "schedule/learning_rate": rate}


def follow(
    weights: Tensor, rows: Rows, grid: Grid, config: TrainConfig, memory: int | None,
    selector: OperatorSelector | None, generator: Generator,
) -> tuple[Tensor, dict[str, float]]:  # fmt: skip
    """`(neurons, features)` weights after one pass over `rows` in their order, as a run would end.

    The rate is the last that the user gave. Failing that, it is the one that `memory` amounts to.
    """
    metric, epochs = rows.metric, config.epochs or ONLINE_EPOCHS
    rate = config.rate[1] or config.rate[0] or (memory and min(grid.size / memory, 1))
    stage = _schedule(config, grid, epochs, ordered=False).stages(grid, epochs - 1, epochs)[-1]
    stage = stage._replace(rate=rate or stage.rate)
    chunks = [online.Chunk(rows.table, _in_rows(rows.weight))]
    arguments = metric.restore(weights[None]), chunks, len(rows), grid, [stage], metric
    if selector is not None and config.published:
        maps = published.train_epoch(*arguments, selector, generator)
    else:
        maps = online.train_epoch(*arguments)
    return metric.embed_weights(maps[0]), {"schedule/learning_rate": stage.rate}


def _in_rows(weight: Tensor | None) -> Tensor | None:
    return None if weight is None else weight / weight[weight > 0].mean()


def _schedule(
    config: TrainConfig, grid: Grid, epochs: int, ordered: bool
) -> online.Schedule | published.Schedule:
    (wide, narrow), (fast, slow) = config.sigma, config.rate
    if config.schedule == "published":
        fast = fast or published.Schedule.rate
        return published.Schedule(
            sigma=wide,
            sigma_decay=narrow and math.log((wide or math.hypot(*grid.shape)) / narrow),
            rate=fast,
            rate_form="exponential" if slow else "inverse",
            rate_decay=math.log(fast / (slow or fast)) / max(epochs - 1, 1),
        )
    width = WIDTHS[config.neighborhood]
    if config.finish or ordered:
        wide, narrow = config.sigma_range(grid, ordered)
    narrow = narrow or min(width * online.END_SIGMA, wide or math.inf)
    wide = wide or max(width * online.START_SIGMA_SHARE * max(grid.shape), width, narrow)
    fast = fast or online.START_RATE
    rates = fast, slow or min(online.END_RATE, fast)
    return online.Schedule(partial(strength, config.neighborhood), (wide, narrow), rates)
