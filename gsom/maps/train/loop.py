"""The training loop: match, update, revive, descend, and tell the listeners."""

from typing import Any

import torch
from torch import Generator, Tensor

from gsom.devices import reseed
from gsom.errors import ModelFileError
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, PackedMetric, Query, search
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.rows import Batch, Rows, first_of_each
from gsom.maps.statistics import MapStats, measure_map
from gsom.maps.train import batch
from gsom.maps.train.coarse_to_fine import starting_maps
from gsom.maps.train.config import Epoch, TrainConfig, aiming_epoch, evaluation_size, sample_size
from gsom.maps.train.fine_tuning import FineTuning
from gsom.maps.train.history import History
from gsom.maps.train.last_pass import Trained, last_pass, without_dead
from gsom.maps.train.row_by_row import RowByRow

_SEARCHES_FOR_RARE_ROWS = 4
_GENERATIONS_WITHOUT_FINISH = 3


class Training:
    """One run on one grid. The weights are one tensor that every step changes in place."""

    def __init__(
        self,
        rows: Rows,
        grid: Grid,
        config: TrainConfig,
        maps: Tensor,
        packed_metric: PackedMetric,
        ordered: bool,
    ) -> None:
        self.rows, self.grid, self.config, self.packed_metric = rows, grid, config, packed_metric
        self.weights, self.ordered, self.done = maps[0].clone(), ordered, 0
        self.generator = Generator(rows.device)
        self.selector = self.row_by_row = self.revival = self.finish = None
        if config.genetics is not None:
            self.selector = OperatorSelector.start(
                config.genetics, rows.device, len(maps) if config.published else 1
            )
        if config.algorithm == "online":
            selector = self.selector if config.published else None
            self.row_by_row = RowByRow(rows, grid, config, maps, selector, self.generator)
        if self.selector is not None and not config.published and grid.size > 1:
            self.revival = Revival(rows, self.selector, config.topology_weight, self.generator)
        if config.finish:
            self.finish = FineTuning(self.codebook(), rows, config)
        self._sums: Tensor | None = None

    @classmethod
    def begin(
        cls, rows: Rows, grid: Grid, config: TrainConfig, generator: Generator, saved: dict[str, Any] | None
    ) -> "Training":
        """From the start, or from the state that an epoch's record gave."""
        if saved is None:
            return cls(rows, grid, config, *starting_maps(rows, grid, config, generator))
        try:
            grid, features = Grid(**saved["grid"]), rows.table.shape[1]
            tensors = {
                name: torch.tensor(array, device=rows.device) for name, array in saved["tensors"].items()
            }
            maps = tensors.get("maps", tensors["weights"]).double().view(-1, grid.size, features)
            stretch, centre = maps.new_empty(2, features)
            packed_metric = PackedMetric(
                rows.metric.name, stretch, centre, float(saved["gain"]), tensors.get("islands")
            )
            training = cls(rows, grid, config, maps, packed_metric, bool(saved["ordered"]))
            training.done = int(saved["done"])
            for name, tensor in training._tensors().items():
                tensor.copy_(tensors[name])
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ModelFileError(f"the checkpoint cannot be resumed: {error!r}") from error
        return training

    def codebook(self) -> Codebook:
        return Codebook(self.weights, self.grid, self.packed_metric)

    def run(self, history: History, tuning: bool = False) -> Trained:
        """Go through the configuration's epochs or, if `tuning`, through more of what it ends with."""
        plan = self.config.tuning_plan(self.grid) if tuning else self.config.plan(self.grid, self.ordered)
        target = self.config.target_error
        if self.done >= len(plan):
            return last_pass(self.rows, self.codebook())

        def look_ahead(later: int) -> MapStats:
            """An epoch begins here, one record early, so that the record can use the same matches."""
            reseed(self.generator, history.seed, self.rows.group.rank, history.next_epoch + later)
            with self._unwatched():
                return self._look(plan[self.done])

        found = look_ahead(0)
        while True:
            revived = torch.zeros(self.grid.size, dtype=torch.bool, device=self.rows.device)
            with self._unwatched():
                schedule = self._epoch(plan, found, revived)
            self.done += 1
            last = self.done == len(plan)
            found = found if last else look_ahead(1)
            if last or (target is not None and found.mean_distance <= target):
                trained = self._conclude(revived)
                if last or trained.stats.mean_distance <= (target or 0):
                    history.write(trained.codebook, trained.stats, schedule, revived, self.selector)
                    return trained
                found = look_ahead(1)
            history.write(self.codebook(), found, schedule, revived, self.selector, self._state)

    def _unwatched(self) -> torch.inference_mode:
        """Autograd's bookkeeping is a tenth of a small fit. CUDA graphs are recorded outside this mode."""
        return torch.inference_mode(torch.is_inference_mode_enabled() or not self.weights.is_cuda)

    def _tensors(self) -> dict[str, Tensor]:
        """All that carries over from one epoch to the next."""
        held = {
            "weights": self.weights,
            "stretch": self.packed_metric.stretch,
            "centre": self.packed_metric.centre,
        }
        if self.packed_metric.distant_groups is not None:
            held["islands"] = self.packed_metric.distant_groups
        if self.selector is not None:
            held |= {"slots": self.selector.slots, "tally": self.selector.tally}
        if self.finish is not None:
            held |= self.finish.state
        return held if self.row_by_row is None else {**held, "maps": self.row_by_row.maps}

    def _state(self) -> dict[str, Any]:
        place = {"grid": vars(self.grid), "ordered": self.ordered, "done": self.done}
        return {**place, "gain": self.packed_metric.gain, "tensors": self._tensors()}

    def _look(self, epoch: Epoch) -> MapStats:
        """Match the rows that `epoch` starts from, adding up their sums if it needs them."""
        rows, self._sums = self.rows, None

        def add_sums(part: Batch, match: Match) -> None:
            sums = batch.bmu_sums(part, self.weights, match)
            self._sums = sums if self._sums is None else sums.add_(self._sums)

        batches = rows.batches() if epoch.rows is None else [rows.draw(epoch.rows, self.generator)]
        needs_sums = epoch.sigma is not None and self.row_by_row is None
        return measure_map(
            batches, self.codebook(), rows.metric, add_sums if needs_sums else None, rows.group
        )

    def _epoch(self, plan: list[Epoch], found: MapStats, revived: Tensor) -> dict[str, float]:
        """Train, marking in `revived` the neurons that bred, and give the schedule's values."""
        epoch = plan[self.done]
        schedule: dict[str, float] = {}
        if self.finish is not None and self.done == aiming_epoch(plan):
            self.finish.aim_below(found)
        if epoch.sigma is not None:
            if self.row_by_row is not None:
                epochs = sum(each.sigma is not None for each in plan)
                weights, schedule = self.row_by_row.epoch(self.done, epochs, self.ordered)
            else:
                assert self._sums is not None
                sums, neighborhood = self.rows.group.all_reduce(self._sums), self.config.neighborhood
                weights = batch.update(
                    self.weights, sums, self.packed_metric, self.grid, neighborhood, epoch.sigma
                )
                schedule = {"schedule/sigma": epoch.sigma}
            self.weights.copy_(self.rows.metric.constrain(weights))
        if self.finish is not None and epoch.steps:
            found = found if epoch.sigma is None else self._look(Epoch(rows=sample_size(self.grid)))
            if self.revival is not None and epoch.breeds:
                sample = found.only or self._matched_sample(sample_size(self.grid))
                revived |= self.revival.strengthen(self.codebook(), *sample)
                self.finish.forget(revived)
            self.finish.descend(found, epoch.steps, plan[-1].steps.stop, self.generator)
            schedule["schedule/finish_progress"] = epoch.steps.stop / plan[-1].steps.stop
        return schedule

    def _conclude(self, revived: Tensor) -> Trained:
        """Leave no neuron dead, and measure the map on all rows."""
        trained = (
            self._revived(self.revival, revived) if self.revival else last_pass(self.rows, self.codebook())
        )
        return without_dead(self.rows, trained) if self.config.drop_dead else trained

    def _revived(self, revival: Revival, revived: Tensor) -> Trained:
        size = evaluation_size(self.grid)
        whole = size >= self.rows.total
        for _ in range(_GENERATIONS_WITHOUT_FINISH if self.finish is None else 0):
            revived |= revival.strengthen(self.codebook(), *self._matched_sample(size))
        # A neuron that wins a row of the sample is alive, so one pass over all rows is nearly always enough.
        sample, match = self._matched_sample(size)
        for _ in range(_SEARCHES_FOR_RARE_ROWS):
            moved, match = revival.leave_none_dead(self.codebook(), sample, match)
            revived |= moved
            trained = last_pass(self.rows, self.codebook(), match if whole else None)
            if whole or trained.stats.wins.all() or not trained.stats.totals[1]:
                break
            sample = self._with_worst_rows(sample)
            match = search(sample.values, self.codebook(), Query.TWO_BMUS, sample.missing)
        return trained

    def _with_worst_rows(self, sample: Batch) -> Batch:
        """The sample ran out of different rows, so add those of the whole table that are fitted worst."""
        worst, codebook = sample.given[:0], self.codebook()
        for part in self.rows.batches():
            given = torch.cat([worst, part.given if part.weight is None else part.given[part.weight > 0]])
            if len(given):
                found = self.rows.batch_of(given[first_of_each(given)[0]], None)
                distance = search(found.values, codebook, Query.BMU, found.missing).distance[:, 0]
                order = distance.nan_to_num_(0, 0).argsort(descending=True, stable=True)
                worst = found.given[order[: 2 * self.grid.size]]
        return self.rows.batch_of(torch.cat([sample.given, worst]), None)

    def _matched_sample(self, size: int) -> tuple[Batch, Match]:
        sample = self.rows.draw(size, self.generator, on_each_rank=True)
        return sample, search(sample.values, self.codebook(), Query.TWO_BMUS, sample.missing)
