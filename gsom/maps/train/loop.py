"""The training loop: match, update, revive, descend, and tell the listeners."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from gsom.devices import reseed
from gsom.errors import ModelFileError
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, PackedMetric, Query, search
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.rows import Batch, Rows
from gsom.maps.statistics import MapStats, measure_map, typical_distance
from gsom.maps.train import batch, row_by_row
from gsom.maps.train.coarse_to_fine import starting_maps
from gsom.maps.train.config import CLOSING_RATES, TOO_FEW_ROWS, Epoch, TrainConfig
from gsom.maps.train.ending import genetic_ending
from gsom.maps.train.fine_tuning import Ties, finishing_step
from gsom.maps.train.held_out import Split
from gsom.maps.train.history import History
from gsom.maps.train.last_pass import Trained, last_pass, without_dead
from gsom.maps.train.row_by_row import RowByRow


class Training:
    """One run on one grid. The weights are one tensor that every step changes in place."""

    def __init__(
        self, split: Split, grid: Grid, config: TrainConfig, maps: Tensor, packed_metric: PackedMetric,
        ordered: bool,
    ) -> None:  # fmt: skip
        self.split, self.grid, self.config, self.packed_metric = split, grid, config, packed_metric
        self.weights, self.ordered, self.done, rows = maps[0].clone(), ordered, 0, split.kept
        self.generator = Generator(rows.device)
        self.selector = self.row_by_row = self.revival = None
        if config.genetics is not None:
            self.selector = OperatorSelector.start(
                config.genetics, rows.device, len(maps) if config.published else 1
            )
        if config.algorithm == "online":
            selector = self.selector if config.published else None
            self.row_by_row = RowByRow(rows, grid, config, maps, selector, self.generator)
        if self.selector is not None and not config.published and grid.size > 1:
            self.revival = Revival(
                rows.metric, rows.group, self.selector, config.topology_weight, self.generator
            )
        self._sums: Tensor | None = None
        self._matched: tuple[Batch, Match] | None = None  # a sample that is ready for a finishing step
        self._codebook = Codebook(self.weights, grid, packed_metric)

    @classmethod
    def begin(
        cls, split: Split, grid: Grid, config: TrainConfig, generator: Generator, saved: dict[str, Any] | None
    ) -> Training:
        """From the start, or from the state that an epoch's record gave."""
        rows = split.kept
        if saved is None:
            return cls(split, grid, config, *starting_maps(rows, grid, config, generator))
        try:
            grid, features = Grid(**saved["grid"]), rows.table.shape[1]
            tensors = {
                name: torch.tensor(array, device=rows.device) for name, array in saved["tensors"].items()
            }
            maps = tensors.get("maps", tensors["weights"]).double().view(-1, grid.size, features)
            stretch, centre = maps.new_empty(2, features)
            packed_metric = PackedMetric(
                rows.metric.name, stretch, centre, float(saved["gain"]), tensors.get("distant_groups")
            )
            training = cls(split, grid, config, maps, packed_metric, bool(saved["ordered"]))
            training.done = int(saved["done"])
            for name, tensor in training._tensors().items():
                tensor.copy_(tensors[name])
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ModelFileError(f"the checkpoint cannot be resumed: {error!r}") from error
        return training

    def codebook(self) -> Codebook:
        """The map as the last epoch left it. It is packed once, for all who search it."""
        return self._codebook

    def run(self, history: History, tuning: bool = False) -> Trained:
        """Go through the configuration's epochs or, if `tuning`, through more of what it ends with."""
        plan = self.config.tuning_plan(self.grid) if tuning else self.config.plan(self.grid, self.ordered)
        target = self.config.target_error
        if self.done >= len(plan):
            return last_pass(self.split.whole, self.codebook())

        def look_ahead(later: int) -> MapStats:
            """An epoch begins here, one record early, so that the record can use the same matches."""
            reseed(self.generator, history.seed, self.split.kept.group.rank, history.next_epoch + later)
            with torch.inference_mode():
                return self._look(plan[self.done], self.split.kept)

        found, revived = look_ahead(0), torch.zeros_like(self.weights[:, 0], dtype=torch.bool)
        while True:
            with torch.inference_mode():
                schedule = self._epoch(plan)
            self.done += 1
            last = self.done == len(plan)
            found = found if last else look_ahead(1)
            if last or (target is not None and self.config.error(found) <= target):
                moved = revived.clone()
                trained = self._conclude(plan[self.done - 1], moved)
                if last or self.config.error(trained.stats) <= (target or 0):
                    history.write(
                        trained.codebook,
                        trained.stats,
                        schedule,
                        moved,
                        self.selector,
                        before=self.codebook(),
                    )
                    return trained
                found = look_ahead(1)
            history.write(self.codebook(), found, schedule, revived, self.selector, self._state)

    def _tensors(self) -> dict[str, Tensor]:
        """All that carries over from one epoch to the next."""
        held = {
            "weights": self.weights,
            "stretch": self.packed_metric.stretch,
            "centre": self.packed_metric.centre,
        }
        if self.packed_metric.distant_groups is not None:
            held["distant_groups"] = self.packed_metric.distant_groups
        if self.selector is not None:
            held |= {"slots": self.selector.slots, "tally": self.selector.tally}
        return held if self.row_by_row is None else {**held, "maps": self.row_by_row.maps}

    def _state(self) -> dict[str, Any]:
        place = {"grid": vars(self.grid), "ordered": self.ordered, "done": self.done}
        return {**place, "gain": self.packed_metric.gain, "tensors": self._tensors()}

    def _look(self, epoch: Epoch, rows: Rows) -> MapStats:
        """Match the rows that `epoch` starts from, adding up their sums if it needs them."""
        self._sums, self._matched, codebook = None, None, self.codebook()
        if epoch.sigma is None and epoch.rows is not None:
            sample, match = self._matched = self._rivals(codebook, rows)
            return measure_map([sample], codebook, rows.metric, None, rows.group, match)

        def add_sums(part: Batch, match: Match) -> None:
            part = batch.without_leverage(part, match) if self.config.finish else part
            sums = batch.bmu_sums(part, self.weights, match)
            self._sums = sums if self._sums is None else sums.add_(self._sums)

        batches = rows.batches() if epoch.rows is None else [rows.draw(epoch.rows, self.generator)]
        needs_sums = epoch.sigma is not None and self.row_by_row is None
        return measure_map(batches, codebook, rows.metric, add_sums if needs_sums else None, rows.group)

    def _rivals(self, codebook: Codebook, rows: Rows) -> tuple[Batch, Match]:
        sample = rows.draw(self.config.finish_batch(self.grid, rows.total), self.generator)
        return sample, search(sample.values, codebook, Query.RIVALS, sample.missing)

    def _epoch(self, plan: list[Epoch]) -> dict[str, float]:
        """Train, and give the schedule's values."""
        epoch, rows = plan[self.done], self.split.kept
        schedule: dict[str, float] = {}
        if epoch.sigma is not None:
            if self.row_by_row is not None:
                epochs = sum(each.sigma is not None for each in plan)
                weights, schedule = self.row_by_row.epoch(self.done, epochs, self.ordered)
                self.weights.copy_(rows.metric.constrain(weights))
            else:
                assert self._sums is not None
                self._update(self.weights, self._sums, epoch.sigma)
                schedule = {"schedule/sigma": epoch.sigma}
        if epoch.rates:
            self._descend(self.weights, rows, epoch.rates, self._matched)
            schedule["schedule/finish_rate"] = epoch.rates[-1]
        self._codebook = self._codebook.holding(self.weights)
        return schedule

    def _update(self, weights: Tensor, sums: Tensor, sigma: float) -> None:
        rows, name = self.split.kept, self.config.neighborhood
        mean = batch.update(weights, rows.group.all_reduce(sums), self.packed_metric, self.grid, name, sigma)
        weights.copy_(rows.metric.constrain(mean))

    def _descend(
        self, weights: Tensor, rows: Rows, rates: Sequence[float], matched: tuple[Batch, Match] | None = None
    ) -> None:
        """Steps of the finish, each on a fresh sample. The first may be `matched` already."""
        config, ties = self.config, None
        pace = min(rows.total / (TOO_FEW_ROWS * self.grid.size), 1) ** 2
        for rate in rates:
            codebook = self.codebook().holding(weights)
            (sample, match), matched = matched or self._rivals(codebook, rows), None
            if ties is None:
                typical = typical_distance(sample, match, rows.group)
                ties = Ties.of(codebook, typical, *config.order_factors(self.grid, rows.total))
            weights.add_(finishing_step(weights, sample, match, ties, rows.group), alpha=rate * pace)
            if rows.metric.name == "cosine":
                weights.copy_(rows.metric.constrain(weights))

    def _conclude(self, epoch: Epoch, revived: Tensor) -> Trained:
        """Finish a copy of the map on all rows, so that this one has still not seen those held out."""
        rows, weights = self.split.whole, self.weights.clone()
        if self.split.held is not None:
            self._take_in(weights, self.split.held, epoch)
        if self.revival is None:
            trained = last_pass(rows, self.codebook().holding(weights))
        else:
            trained = genetic_ending(
                rows, self.codebook().holding(weights), self.revival, revived, self.generator
            )
        return without_dead(rows, trained) if self.config.drop_dead else trained

    def _take_in(self, weights: Tensor, held: Rows, epoch: Epoch) -> None:
        """Go on as `epoch` ended, with the held-out rows."""
        rows = self.split.whole
        if epoch.sigma is None or epoch.rates:
            self._descend(weights, rows, CLOSING_RATES)
        elif self.row_by_row is not None:
            config = replace(self.config, rate=(None, self.row_by_row.rate))
            order = torch.randperm(len(held), generator=self.generator, device=held.device)
            shuffled = Rows(held.table[order.to(held.table.device)], None, held.metric, held.missing)
            weights.copy_(
                row_by_row.follow(weights, shuffled, self.grid, config, None, None, self.generator)[0]
            )
        else:
            self._look(epoch, rows)
            assert self._sums is not None
            self._update(weights, self._sums, epoch.sigma)
