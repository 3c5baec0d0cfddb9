"""Scores the rows of a stream, and then learns them.

Rows are learnt in blocks whose ends depend only on the rows so far, and within a block the map
and the limit stand still. So the answers do not depend on how the stream is cut into calls.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.callbacks import MapPicture, Record
from gsom.chunks import chunk_rows
from gsom.devices import reseed
from gsom.errors import InputError, require_count, require_number
from gsom.features.encoder import Encoder
from gsom.grid import CPU
from gsom.kernels.search import Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import checked
from gsom.maps.rows import Batch
from gsom.maps.statistics import u_matrix
from gsom.maps.tasks.anomaly_score import AnomalyScore
from gsom.maps.tasks.calibration import least_limit
from gsom.maps.tasks.moving_limit import SETTLING, MovingLimit
from gsom.maps.tasks.moving_map import MEMORY, batch_for, remoteness_of, rescaled, taught
from gsom.maps.train.settings import MapSettings

WARM_UP = 100  # rows that the first map is trained on
_LONGEST_BLOCK, _SHORTEST_BLOCK = 2048, 16
_BLOCKS_A_MEMORY, _GROWTH = 16, 3  # a block is at most this part of the memory, and of the rows so far
_WORSE = 1.1  # times the usual distance: a block that fits so badly lets idle neurons move


class Verdicts(NamedTuple):
    """`(rows,)` scores, and `(rows, top)` columns behind each alarm, where -1 is none."""

    score: Tensor
    causes: Tensor


@dataclass(frozen=True)
class Job:
    """What a call to `Monitor.advance` works with.

    Attributes:
        settings: Those of the map.
        encoder: That of the table's columns, unless they are plain numbers.
        start: Trains the first map on `(rows, features)`, with a seed.
        causes: Gives the `(rows, top)` columns behind some rows' scores.
        top: How many columns to name for an alarm.
        tell: Takes a record of each block, if anyone listens.
    """

    settings: MapSettings
    encoder: Encoder | None
    start: Callable[[Tensor, int], FittedMap]
    causes: Callable[[AnomalyScore, Batch, int], Tensor]
    top: int = 0
    tell: Callable[[Record], None] | None = None


@dataclass(frozen=True)
class Monitor:
    """All that a detector needs to go on with a stream. It is never changed, only replaced.

    Attributes:
        scorer: The map, score and limit in force; None during the warm-up.
        waiting: `(rows, features)` rows of the unfinished block.
        recent: The latest rows, from which scaling is learnt again each time that the stream has quadrupled;
            None if the scaling came from `fit`.
        rows_seen: How many rows the stream has had, those waiting included.
    """

    scorer: AnomalyScore | None
    limit: MovingLimit
    waiting: Tensor
    recent: Tensor | None
    seed: int
    rows_seen: int = 0

    @classmethod
    def begin(cls, scorer: AnomalyScore | None, features: int, rate: float, seed: int) -> Monitor:
        none = torch.empty(0, features, dtype=torch.float64)
        return cls(scorer, MovingLimit(rate), none, none if scorer is None else None, seed)

    def at_rate(self, rate: float) -> Monitor:
        """With another false-alarm rate, which holds from the next block."""
        return replace(self, limit=replace(self.limit, rate=rate))

    def advance(self, table: Tensor, job: Job) -> tuple[Monitor, Verdicts]:
        """The monitor after `(rows, features)` more rows, which hold no infinity, and their verdicts."""
        score = torch.zeros(len(table), dtype=torch.float64)
        causes = torch.full((len(table), job.top), -1)
        monitor, done = self, 0
        while done < len(table):
            room = max(monitor._block_rows(job.settings) - len(monitor.waiting), 1)
            part = table[done : done + room].to(CPU, torch.float64)
            span, match = slice(done, done := done + len(part)), None
            if (scorer := monitor.scorer) is not None:
                batch = batch_for(scorer.map, part)
                match = _match(scorer, batch)
                score[span] = scorer(*match, scorer.compared_features(batch))
                if job.top and (alarms := score[span] < -1).any():
                    causes[span][alarms] = job.causes(scorer, batch_for(scorer.map, part[alarms]), job.top)
            block = torch.cat([monitor.waiting, part])
            monitor = replace(monitor, waiting=block, rows_seen=monitor.rows_seen + len(part))
            if len(part) == room and scorer is None:
                monitor = monitor._started(job)
            elif len(part) == room:
                monitor = monitor._learnt(job, match if len(block) == len(part) else None)
        return monitor, Verdicts(score, causes)

    def _block_rows(self, settings: MapSettings) -> int:
        if self.scorer is None:
            return WARM_UP * (len(self.waiting) // WARM_UP + 1)
        longest = min((settings.memory or MEMORY) // _BLOCKS_A_MEMORY, self._longest())
        # While drift raises the alarms, the map and the limit must keep up more closely.
        longest = int(longest * max(math.exp(-2 * max(self.limit.correction - 0.3, 0)), 1 / 8))
        before = (self.rows_seen - len(self.waiting)) // _GROWTH
        before = max(before, SETTLING) if self.recent is None else before  # a fitted limit is good until then
        return int(max(min(before, longest), _SHORTEST_BLOCK))

    def _has_quadrupled(self) -> bool:
        before, now = (
            (rows // WARM_UP).bit_length() for rows in (self.rows_seen - len(self.waiting), self.rows_seen)
        )
        return now // 2 > before // 2

    def _longest(self) -> int:
        return min(_LONGEST_BLOCK, chunk_rows(self.waiting.shape[1]))

    def _started(self, job: Job) -> Monitor:
        """With a first map, unless a column that has had no value yet is worth waiting for."""
        block = self.waiting
        if block.isnan().all(0).any() and len(block) < _LONGEST_BLOCK:
            return self
        fitted = job.start(block, self.seed)
        batch = batch_for(fitted, block)
        bmu, distance = (
            part[:, 0] for part in search(batch.values, fitted.on(CPU)[0], Query.BMU, batch.missing)
        )
        # The map sits on its few rows, so their own distances say too little of fresh ones.
        remoteness = remoteness_of(fitted)[bmu[bmu >= 0]].numpy()
        guess = self.limit.after(np.maximum(distance[bmu >= 0].numpy(), remoteness / 2), remoteness)
        return replace(
            self, scorer=_scorer(fitted, replace(guess, fence=math.inf)), waiting=block[:0], recent=block
        )

    def _learnt(self, job: Job, match: tuple[Tensor, Tensor] | None) -> Monitor:
        """With the waiting block learnt. `match` is that of the whole block, if it is at hand."""
        assert self.scorer is not None
        scorer, block = self.scorer, self.waiting
        batch = batch_for(scorer.map, block)
        match = match or _match(scorer, batch)
        alarm = (scorer(*match, scorer.compared_features(batch)) < -1).numpy()
        bmu, distance = (part[:, 0].numpy() for part in match)
        if not (compared := bmu >= 0).any():
            return replace(self, waiting=block[:0])

        limit = self.limit.after(distance[compared], remoteness_of(scorer.map).numpy()[bmu[compared]])
        normal = compared & (distance <= limit.fence)
        if len(self.limit.distance):
            limit = limit.corrected(int(alarm[normal].sum()), int(normal.sum()))
        fitted, generator = scorer.map, reseed(torch.Generator(), self.seed, self.rows_seen)
        rows = block if normal.all() else block[torch.from_numpy(normal)]
        recent = None if self.recent is None else torch.cat([self.recent, rows])[-self._longest() :]
        if len(rows):
            worse = distance[normal].mean() > _WORSE * np.minimum(limit.distance, limit.fence).mean()
            if recent is not None and job.settings.scale in ("standard", "robust") and self._has_quadrupled():
                fitted = rescaled(fitted, recent, job.settings.scale, job.encoder, generator)
                limit = limit.stretched(*_stretch(scorer.map, fitted, rows, distance[normal]))
            fitted = taught(
                fitted, rows, torch.from_numpy(bmu[normal]), job.settings, generator, revive=worse
            )
        monitor = replace(self, scorer=_scorer(fitted, limit), limit=limit, waiting=block[:0], recent=recent)
        if job.tell is not None:
            figures = {"alarms/share": alarm.mean(), "alarms/not_learnt": 1 - normal.mean()}
            job.tell(monitor._record({"quantization_error": distance[compared].mean(), **figures}))
        return monitor

    def _record(self, figures: dict[str, Any]) -> Record:
        assert self.scorer is not None
        fitted, figures = self.scorer.map, {**figures, "alarms/limit": self.scorer.limits[-1]}
        return Record(
            self.rows_seen,
            {name: float(value) for name, value in figures.items()},
            lambda: MapPicture(fitted.grid, u_matrix(*fitted.on(CPU)), fitted.hits),
        )

    def to_tree(self) -> dict[str, Any]:
        """All but the scorer, which a detector saves in any case."""
        own = {name: getattr(self, name) for name in ("waiting", "recent", "seed", "rows_seen")}
        return {**own, "limit": dict(vars(self.limit))}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], scorer: AnomalyScore | None, features: int) -> Monitor:
        def rows(name: str) -> Tensor:
            found = torch.tensor(tree[name], dtype=torch.float64)
            if found.shape[1:] != (features,) or found.isinf().any():
                raise InputError(f"its {name} rows do not have {features} finite features")
            return found

        saved = tree["limit"]
        require_number("its rate", saved["rate"], 0, 1, exclusive=True)
        require_number("its correction", saved["correction"], -100, 100)
        if not saved["fence"] >= 0:
            raise InputError("its fence is not a distance")
        require_count("its seed", tree["seed"], 0)
        require_count("its count of rows", tree["rows_seen"], len(tree["waiting"]))
        latest = (checked(saved, name, len(saved["distance"])).numpy() for name in ("distance", "remoteness"))
        limit = MovingLimit(saved["rate"], next(latest), next(latest), saved["fence"], saved["correction"])
        recent = None if tree["recent"] is None else rows("recent")
        return cls(scorer, limit, rows("waiting"), recent, tree["seed"], tree["rows_seen"])


def _match(scorer: AnomalyScore, batch: Batch) -> tuple[Tensor, Tensor]:
    """A whole row is searched as whole, so that not even its last bit depends on the rows beside it."""
    bmu, distance = scorer.match(batch)
    if batch.missing and (whole := ~batch.given.isnan().any(1)).any():
        bmu[whole], distance[whole] = scorer.match(
            Batch(batch.values[whole], None, batch.given[whole], False)
        )
    return bmu, distance


def _scorer(fitted: FittedMap, limit: MovingLimit) -> AnomalyScore:
    factor, highest = limit.settled()
    counts = int(fitted.metric.feature_weights.count_nonzero()) + 1
    limits = fitted.hits.new_full((counts,), max(highest, least_limit(fitted)))
    return AnomalyScore(fitted, factor * remoteness_of(fitted), torch.ones_like(fitted.hits), limits, 1.0)


def _stretch(old: FittedMap, new: FittedMap, rows: Tensor, before: np.ndarray) -> tuple[float, float]:
    """How a `new` scaling changes distances and remoteness, judged by `rows` and their distances `before`."""
    batch = batch_for(new, rows)
    after = float(
        search(batch.values, new.on(CPU)[0], Query.BMU, batch.missing).distance.nan_to_num_(0, 0).sum()
    )
    was, now = (float((remoteness_of(fitted) * fitted.hits).sum()) for fitted in (old, new))
    return after / float(before.sum()) if after and before.any() else 1.0, now / was if was else 1.0
