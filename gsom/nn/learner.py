"""A layer's search and learning, on the compiled kernels. It is the step of `partial_fit`."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.devices import ignoring_default_device, make_generator, reseed
from gsom.distributed import ALONE, ProcessGroup
from gsom.errors import InputError
from gsom.features.values import scan
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, PackedMetric, Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch
from gsom.maps.train import incremental
from gsom.maps.train.config import TrainConfig
from gsom.maps.train.driver import fit_map
from gsom.maps.train.settings import MapSettings, train_config
from gsom.maps.train.stream_step import StreamState, learn_batch, revive_stale

_ROWS_AN_UPDATE, _MOST_CALLS, _CALLS_TO_SLOW = 4096, 8, 32
_UPDATES_BETWEEN_REVIVALS = 4


class State(NamedTuple):
    """The buffers that learning changes in place. `counts` holds the calls, the updates and the rows seen."""

    codebook: Tensor
    mass: Tensor
    trend: Tensor
    scatter: Tensor
    counts: Tensor

    def to_map(self, grid: Grid, metric: Metric) -> FittedMap:
        weights, mass = metric.restore(self.codebook).cpu().clone(), self.mass.cpu().clone()
        recent = torch.cat([self.trend, self.scatter[:, None], self.mass[:, None]], 1).cpu()
        seen = int(self.counts[2])
        return FittedMap(grid, metric.to(CPU), weights, mass, weights, rows_seen=seen, recent=recent)

    def take(self, fitted: FittedMap, memory: int | None) -> None:
        given = incremental.state_of(fitted, fitted.on(CPU)[0].weights, memory)
        for buffer, tensor in zip(self, given, strict=False):
            buffer.copy_(tensor)
        self.counts[2] = fitted.rows_seen


class Learner:
    """All that follows from a layer's settings and scaling on one device.

    An update has a fixed cost that a small batch does not repay, so rows are `pending` till there are enough.
    """

    def __init__(
        self, settings: MapSettings, grid: Grid, metric: Metric, kept: Tensor | None,
        update_every: int | None, pending: list[Tensor],
    ) -> None:  # fmt: skip
        self.settings, self.grid, self.metric, self.kept = settings, grid, metric, kept
        self.update_every, self.pending = update_every, [rows.to(metric.centre.device) for rows in pending]
        self.neighbours, self.stretch = grid.neighbours(metric.centre.device), metric.stretch
        self.is_plain = metric.keeps_units and bool((self.stretch == 1).all())
        self._packed: PackedMetric | None = None
        self._searched: Codebook | None = None

    @ignoring_default_device
    def match(self, rows: Tensor, state: State, learn: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's BMU, its distance and its embedded weights, from before these rows were learnt."""
        group = self._group if learn else ALONE
        count, missing = _count_and_check(rows, group)
        learn = learn and count > 0
        if learn:
            calls, updates, seen = state.counts.tolist()
            if seen < self.grid.size and self._started_again(rows, count, state, group):
                learn, self._packed, self._searched = False, None, None
        neuron, distance = search(self.metric.embed(rows), self._codebook(state), Query.BMU, missing)
        bmu = neuron[:, 0]
        found = bmu, distance[:, 0], state.codebook[bmu]
        if learn:
            self.pending.append(rows.clone())
            # A young network changes fastest, so its first updates come at once.
            due = self.update_every or min(_ROWS_AN_UPDATE // count, calls // _CALLS_TO_SLOW, _MOST_CALLS)
            if updating := len(self.pending) >= due:
                with torch.autocast(rows.device.type, enabled=False):
                    self._update(state, updates, group)
            state.counts.copy_(torch.tensor([calls + 1, updates + updating, seen + count]))
        return found

    def _codebook(self, state: State) -> Codebook:
        """Packed once for as long as the codes stay as they are."""
        if self._packed is None:
            self._packed = self.metric.codebook(state.codebook, self.grid).metric
        if self._searched is None or not torch.equal(self._searched.weights, state.codebook):
            self._searched = Codebook(state.codebook.clone(), self.grid, self._packed, self.kept)
        return self._searched

    def _update(self, state: State, updates: int, group: ProcessGroup) -> None:
        rows, stream = torch.cat(self.pending), StreamState(*state[:4])
        self.pending.clear()
        if reviving := updates % _UPDATES_BETWEEN_REVIVALS == 0:
            self._packed = None  # the codes may have moved far since it was chosen
        codebook = Codebook(state.codebook, self.grid, self._codebook(state).metric)
        batch = Batch(self.metric.embed(rows), None, rows, _count_and_check(rows, group)[1])
        with torch.inference_mode(not rows.is_cuda):  # autograd's bookkeeping shows in so small a step
            match = search(batch.values, codebook, Query.RIVALS, batch.missing)
            if reviving and (revival := self._revival(updates, group)):
                revive_stale(stream, batch, match, codebook, revival)
            learn_batch(
                stream, batch, match, codebook, self.metric, self._config, self.settings.memory, group
            )
        self._searched = None

    def _started_again(self, rows: Tensor, count: int, state: State, group: ProcessGroup) -> bool:
        """Until it has seen a row for each neuron, a map is fitted afresh whenever its rows have doubled."""
        fitted = state.to_map(self.grid, self.metric)
        if not incremental.outgrown(fitted, count):
            return False
        settings = replace(self.settings, device=rows.device, distributed=not group.alone)
        table, weight = incremental.with_remembered_rows(fitted, rows, None)
        with torch.autocast(rows.device.type, enabled=False):
            again = fit_map(table, weight, settings).map
        state.take(replace(again, rows_seen=fitted.rows_seen + count), settings.memory)
        return True

    def _revival(self, updates: int, group: ProcessGroup) -> Revival | None:
        genetics, device = self._config.genetics, self.metric.centre.device
        if genetics is None or self._config.published or self.grid.size == 1:
            return None
        generator = reseed(torch.Generator(device), self._seed, group.rank, updates)
        selector = OperatorSelector.start(genetics, device)
        return Revival(self.metric, group, selector, self._config.topology_weight, generator)

    @property
    def _group(self) -> ProcessGroup:
        joined = (
            self.settings.distributed
            and torch.distributed.is_available()
            and torch.distributed.is_initialized()
        )
        return ProcessGroup.join(self.metric.centre.device) if joined else ALONE

    @cached_property
    def _config(self) -> TrainConfig:
        return train_config(self.settings, self.grid, self.metric)

    @cached_property
    def _seed(self) -> int:
        return make_generator(self.settings.random_state, CPU).initial_seed()


def _count_and_check(rows: Tensor, group: ProcessGroup) -> tuple[int, bool]:
    """The rows of all ranks, and whether any value is missing. An infinity is refused on every rank."""
    if group.alone:
        return len(rows), scan(rows)
    own = torch.stack([rows.new_tensor(len(rows), dtype=torch.int64), rows.isnan().sum(), rows.isinf().sum()])
    count, missing, infinite = group.all_reduce(own).tolist()
    if infinite:
        scan(rows)
        raise InputError("the batch of another rank has an infinity")
    return count, missing > 0
