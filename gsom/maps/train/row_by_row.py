"""Runs the epochs of `algorithm="online"`, plain or as published, for the training loop."""

import math
from functools import partial

import torch
from torch import Generator, Tensor

from gsom.grid import Grid
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.rows import Rows
from gsom.maps.train import online, published
from gsom.maps.train.config import TrainConfig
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
        self.maps, self.best = maps, 0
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
        order = torch.randperm(len(rows), generator=self._generator, device=rows.device)
        weight = None if rows.weight is None else rows.weight / rows.weight[rows.weight > 0].mean()
        schedule = self._schedule(epochs, ordered)
        arguments = (
            [online.Chunk(rows.table, weight, order)],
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
        return self.maps[self.best], {"schedule/sigma": sigma, "schedule/learning_rate": rate}

    def _schedule(self, epochs: int, ordered: bool) -> online.Schedule | published.Schedule:
        config, grid = self._config, self._grid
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
