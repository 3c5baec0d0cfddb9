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
from gsom.grid import CPU
from gsom.maps.fitted import FittedMap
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
    """Gathers the scores of the rows held out, whole and with cells blanked, and turns them into limits."""

    def __init__(self, features: int, rate: float, generator: Generator) -> None:
        self._features, self._rate, self._generator = features, rate, generator
        self._levels = sorted({1, features, *(max(int(share * features), 1) for share in _KEPT_SHARES)})
        self._found: dict[int | None, list[Tensor]] = {level: [] for level in (None, *self._levels)}
        self._floor = 0.0

    def add(self, scorer: AnomalyScore, rows: Rows) -> float:
        """Take in rows that the map of `scorer` was not trained on, and give their highest score."""
        highest = 0.0
        counted = rows.metric.feature_weights > 0
        self._floor = least_limit(scorer.map)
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

        If other maps measured some of the rows held out, pass the rows that `scorer` was `trained_on`.
        """
        found, compared, weight = torch.cat(self._found[None], 1).numpy()
        if not len(found):
            raise InputError("X has no row to set the alarm limit on: every row held out is empty")
        known = {int(np.sort(compared)[(len(compared) - 1) // 2]): limit_for(found, weight, self._rate)}
        for level in self._levels:
            blanked, _, mass = torch.cat(self._found[level], 1).numpy()
            if len(blanked) >= len(found) / 2:
                known[level] = limit_for(blanked, mass, self._rate)
        levels, counts = sorted(known), np.arange(self._features + 1)
        curve = np.interp(counts, levels, [known[level] for level in levels])
        limits = np.maximum(curve * np.sqrt(np.maximum(counts / levels[-1], 1)), self._floor)
        # The rows as they came, with whatever missing values they have, have the last word.
        factor = limit_for(found / limits[compared.astype(int)], weight, self._rate)
        if trained_on is not None:
            # Maps differ a little, and a much repeated row that lay just inside must not fall just outside.
            found, compared, weight = np.hstack([_measured(scorer, batch) for batch in trained_on.batches()])
            factor = max(factor, _quantile(found / limits[compared.astype(int)], weight, 1 - self._rate))
        return torch.from_numpy(limits * factor).clamp_min(self._floor)


def least_limit(fitted: FittedMap) -> float:
    """A limit that is still far above any rounding, for rows that all lie on their neurons."""
    return 1e-6 / fitted.on(CPU)[0].metric.gain


def limit_for(scores: np.ndarray, weight: np.ndarray | None, rate: float) -> float:
    """The value that one more score would pass at this `rate`."""
    rows = len(scores) if weight is None else weight.sum() / min(weight.min(), 1)
    limit = _quantile(scores, weight, (1 - rate) * (rows + 1) / rows)
    if (expected := rate * (rows + 1)) < 1:
        # Too few rows to see so rare an alarm: go on past the largest, along an exponential tail.
        tail = np.sort(scores)[-1 - math.isqrt(len(scores)) :]
        limit -= math.log(expected) * float((tail - tail[0]).sum()) / max(len(tail) - 1, 1)
    return limit


def _measured(scorer: AnomalyScore, batch: Batch) -> Tensor:
    """`(3, rows)`: the anomaly score, count of features compared, and weight of each row that counts."""
    bmu, distance = scorer.match(batch)
    found, compared = scorer.unusualness(bmu[:, 0], distance[:, 0]), scorer.compared_features(batch)
    assert batch.weight is not None
    return torch.stack([found, compared, batch.weight])[:, found.isfinite() & (batch.weight > 0)].cpu()


def _quantile(scores: np.ndarray, weight: np.ndarray | None, share: float) -> float:
    """Just above the value at which the running weight reaches `share`; past 1, above the largest."""
    if weight is None:
        found = np.sort(scores)[min(math.ceil(share * len(scores)), len(scores)) - 1]
    else:
        order = scores.argsort()
        running = weight[order].cumsum()
        found = scores[order[min(running.searchsorted(share * running[-1]), len(scores) - 1)]]
    return float(found) * (1 + 1e-9)
