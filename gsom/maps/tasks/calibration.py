"""Sets alarm limits on rows that the map being judged has not seen.

A row with missing values lies nearer to some neuron than a whole row would, so each number of compared
features gets its own limit, found by blanking cells of the rows held out.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from gsom.chunks import chunk_rows
from gsom.errors import InputError
from gsom.maps.rows import Batch, Rows
from gsom.maps.tasks.anomaly_score import AnomalyScore

_FOLDS, _FOLDS_IF_SMALL, _SMALL = 5, 10, 2000  # a small table can spare fewer rows
_ENOUGH_ALARMS = 400  # among the rows held out: they fix the rate to a twentieth of itself
_LEAST_HELD_OUT = 4000
_KEPT_SHARES = (0.9, 0.7, 0.5, 0.3, 0.15, 0.05)


class Part(NamedTuple):
    """The numbers of some rows, and how much of each one's weight is held out."""

    rows: Tensor
    weight: Tensor


def held_out_parts(weight: Tensor, rate: float, generator: Generator) -> Iterator[Part]:
    """Random rows: one part if a few are enough, else folds that cover them all.

    Whole-number weights are repeats, dealt out one by one: a fresh copy of a common row is no novelty.
    """
    copies = weight if weight.sum() < 2**52 and not weight.frac().any() else weight.sign()
    order, total = torch.randperm(len(weight), generator=generator), int(copies.sum())
    ends = torch.empty_like(copies).scatter_(0, order, copies[order].cumsum(0))
    hands = int(int(weight.count_nonzero()) / max(_ENOUGH_ALARMS / min(rate, 1 - rate), _LEAST_HELD_OUT))
    folds = 1 if hands >= _FOLDS else min(_FOLDS_IF_SMALL if total < _SMALL else _FOLDS, total)
    hands = hands if hands >= _FOLDS else folds
    for fold in range(folds):
        dealt = (ends + fold) // hands - (ends - copies + fold) // hands
        rows = dealt.nonzero()[:, 0]
        yield Part(rows, weight[rows] / copies[rows] * dealt[rows])


def weight_without(part: Part, table: Tensor, weight: Tensor) -> Tensor:
    """The training weights with `part` left out, but for the rows that no map could do without."""
    left = weight.index_add(0, part.rows, -part.weight)
    if table.is_floating_point():
        seen, step = torch.zeros(table.shape[1], dtype=torch.bool), chunk_rows(table.shape[1], cached=True)
        for rows, mass in zip(table.split(step), left.split(step), strict=True):
            if (seen := seen | (~rows.isnan().cpu()[mass > 0]).any(0)).all():
                return left
        only = part.rows[(~table[part.rows][:, ~seen].isnan()).any(1).cpu()]
        left[only] = weight[only]
    return left if left.any() else weight


class Calibration:
    """Gathers how strange the rows held out are, whole and with cells blanked, and turns that into limits."""

    def __init__(self, features: int, rate: float, generator: Generator) -> None:
        self._features, self._rate, self._generator = features, rate, generator
        self._levels = sorted({1, features, *(max(int(share * features), 1) for share in _KEPT_SHARES)})
        self._found: dict[int | None, list[Tensor]] = {level: [] for level in (None, *self._levels)}
        self._floor = 0.0

    def add(self, scorer: AnomalyScore, rows: Rows) -> float:
        """Take in rows that the map of `scorer` was not trained on, and say how strange the strangest is."""
        highest = 0.0
        counted = rows.metric.feature_weights > 0
        self._floor = 1e-6 / scorer.fitted.on(rows.device)[0].metric.gain  # far above any rounding
        for batch in rows.batches(rows.table.shape[1]):
            self._found[None].append(whole := _measured(scorer, batch))
            highest = max(highest, float(whole[0].numpy().max(initial=0)))
            lots = torch.rand(batch.given.shape, generator=self._generator).to(rows.device)
            lots.masked_fill_(batch.given.isnan() | ~counted, 2)
            drawn = lots.sort(1).values
            for level in self._levels:
                blanked = batch.given.double().masked_fill(lots > drawn[:, level - 1, None], torch.nan)
                measured = _measured(scorer, rows.batch_of(blanked, batch.weight)._replace(missing=True))
                self._found[level].append(measured[:, measured[1] == level])
        return highest

    def limits(self, scorer: AnomalyScore, trained_on: Rows | None) -> Tensor:
        """`(features + 1,)` anomaly score above which a row with that many features compared is an alarm.

        If other judges measured some of the rows held out, pass the rows that `scorer` was `trained_on`.
        """
        found, compared, weight = torch.cat(self._found[None], 1)
        if not len(found):
            raise InputError("X has no row to set the alarm limit on: every row held out is empty")
        known = {int(compared.median()): self._limit(found, weight)}
        for level in self._levels:
            blanked, _, mass = torch.cat(self._found[level], 1)
            if len(blanked) >= len(found) / 2:
                known[level] = self._limit(blanked, mass)
        levels, counts = sorted(known), np.arange(self._features + 1)
        curve = np.interp(counts, levels, [known[level] for level in levels])
        limits = torch.from_numpy(curve * np.sqrt(np.maximum(counts / levels[-1], 1))).clamp_min(self._floor)
        # The rows as they came, with whatever missing values they have, have the last word.
        factor = self._limit(found / limits[compared.long()], weight)
        if trained_on is not None:
            # Maps differ a little, and a much repeated row that lay just inside must not fall just outside.
            found, compared, weight = torch.cat(
                [_measured(scorer, batch) for batch in trained_on.batches()], 1
            )
            factor = max(factor, _quantile(found / limits[compared.long()], weight, 1 - self._rate))
        return (limits * factor).clamp_min(self._floor)

    def _limit(self, found: Tensor, weight: Tensor) -> float:
        """The value that one more row would pass at the rate asked."""
        rows = float(weight.sum() / weight.min().clamp_max(1))
        limit = _quantile(found, weight, (1 - self._rate) * (rows + 1) / rows)
        if (expected := self._rate * (rows + 1)) < 1:
            # Too few rows to see so rare an alarm: go on past the largest, along an exponential tail.
            tail = found.sort().values[-1 - math.isqrt(len(found)) :]
            limit -= math.log(expected) * float((tail - tail[0]).sum()) / max(len(tail) - 1, 1)
        return limit


def _measured(scorer: AnomalyScore, batch: Batch) -> Tensor:
    """`(3, rows)`: the anomaly score, count of features compared, and weight of each row that counts."""
    found, compared = scorer.measure(batch)
    assert batch.weight is not None
    return torch.stack([found, compared, batch.weight])[:, found.isfinite() & (batch.weight > 0)].cpu()


def _quantile(found: Tensor, weight: Tensor, share: float) -> float:
    """Just above the value at which the running weight reaches `share`; past 1, above the largest."""
    ordered, order = found.sort()
    running = weight[order].cumsum(0)
    return float(ordered[torch.searchsorted(running, share * running[-1]).clamp_max(len(found) - 1)]) * (
        1 + 1e-9
    )
