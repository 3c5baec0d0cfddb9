"""Sets alarm limits on rows that the map being judged has not seen.

A row with gaps lies nearer to some neuron than a whole row would, so each number of compared features gets
its own limit, found by blanking cells of the rows held out.
"""

import math

import numpy as np
import torch
from torch import Generator, Tensor

from gsom.errors import InputError
from gsom.maps.rows import Batch, Rows
from gsom.maps.strangeness import Strangeness

FOLDS = 5
_ENOUGH_ALARMS = 400  # among the rows held out: they fix the rate to a twentieth of itself
_LEAST_HELD_OUT = 4000
_KEPT_SHARES = (0.9, 0.7, 0.5, 0.3, 0.15, 0.05)
_COMMON_REPEATS, _COMMON_SHARE = 8, 0.01


def held_out_parts(weight: Tensor, rate: float, generator: Generator) -> list[Tensor]:
    """Random rows of positive weight: one part if a few are enough, else folds that cover them all."""
    rows = weight.nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=generator)]
    enough = max(_ENOUGH_ALARMS / min(rate, 1 - rate), _LEAST_HELD_OUT)
    if enough * FOLDS <= len(rows):
        return [rows[: math.ceil(enough)].sort().values]
    return [part.sort().values for part in rows.tensor_split(min(FOLDS, len(rows)))]


def weight_without(part: Tensor, table: Tensor, weight: Tensor) -> Tensor:
    """The training weights with `part` left out, but for the rows that no map could do without."""
    left = weight.index_fill(0, part, 0)
    # A fresh copy of a much repeated row is no novelty, so it must not be judged as one.
    common = part[
        weight[part] >= max(_COMMON_REPEATS * weight[weight > 0].min(), _COMMON_SHARE * weight.sum())
    ]
    left[common] = weight[common]
    if table.is_floating_point():
        seen, step = torch.zeros(table.shape[1], dtype=torch.bool), 4096
        for rows, mass in zip(table.split(step), left.split(step), strict=True):
            if (seen := seen | (~rows.isnan().cpu()[mass > 0]).any(0)).all():
                return left
        only = part[(~table[part][:, ~seen].isnan()).any(1).cpu()]
        left[only] = weight[only]
    return left if left.any() else weight


class Calibration:
    """Gathers how strange the rows held out are, whole and with cells blanked, and turns that into limits."""

    def __init__(self, features: int, rate: float, generator: Generator) -> None:
        self._features, self._rate, self._generator = features, rate, generator
        self._levels = sorted({1, features, *(max(int(share * features), 1) for share in _KEPT_SHARES)})
        self._found: dict[int | None, list[Tensor]] = {level: [] for level in (None, *self._levels)}
        self._floor = 0.0

    def add(self, judge: Strangeness, rows: Rows) -> None:
        """Take in rows that the map of `judge` was not trained on."""
        counted = rows.space.feature_weights > 0
        self._floor = 1e-6 / judge.fitted.on(rows.device)[0].ruler.gain  # far above any rounding
        for batch in rows.batches(rows.table.shape[1]):
            self._note(None, judge, batch)
            lots = torch.rand(batch.given.shape, generator=self._generator).to(rows.device)
            lots.masked_fill_(batch.given.isnan() | ~counted, 2)
            drawn = lots.sort(1).values
            for level in self._levels:
                blanked = batch.given.double().masked_fill(lots > drawn[:, level - 1, None], torch.nan)
                self._note(level, judge, rows.batch_of(blanked, batch.weight)._replace(gaps=True))

    def limits(self) -> Tensor:
        """`(features + 1,)` strangeness above which a row with that many features compared is an alarm."""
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
        # The rows as they came, with whatever gaps they have, have the last word.
        return (limits * self._limit(found / limits[compared.long()], weight)).clamp_min(self._floor)

    def _note(self, level: int | None, judge: Strangeness, batch: Batch) -> None:
        found, compared = judge.measure(batch)
        assert batch.weight is not None
        usable = found.isfinite() if level is None else found.isfinite() & (compared == level)
        self._found[level].append(torch.stack([found, compared, batch.weight])[:, usable].cpu())

    def _limit(self, found: Tensor, weight: Tensor) -> float:
        """The value that one more row would pass at the rate asked; the largest, if there are too few."""
        ordered, order = found.sort()
        running = weight[order].cumsum(0)
        place = torch.searchsorted(running, (1 - self._rate) * (running[-1] + weight.min()))
        return float(ordered[place.clamp_max(len(found) - 1)]) * (1 + 1e-9)
