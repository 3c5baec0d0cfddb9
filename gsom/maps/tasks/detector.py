"""Trains a map of normal rows, and sets its alarm limits on rows that were held out."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.features.values import Names
from gsom.maps.queries import rows_for
from gsom.maps.rows import distinct, is_small
from gsom.maps.tasks.anomaly_score import AnomalyScore
from gsom.maps.tasks.calibration import Calibration, held_out_parts, weight_without
from gsom.maps.train.driver import Fit

_SAMPLE_A_NEURON, _SAMPLE_CELLS = 16, 2**24


def fit_detector(
    table: Tensor, weight: Tensor | None, names: Names, train: Callable[[Tensor, Tensor, bool], Fit],
    rate: float, per_neuron: bool, generator: Generator, watched: bool,
) -> tuple[Fit, AnomalyScore]:  # fmt: skip
    """The map, and its score with the alarm limits.

    `train(table, weight, followed)` trains one map. If the fit is `watched`, the map kept is followed.
    """
    if is_small(table):
        table, weight = distinct(table, weight)
    weight = torch.ones(len(table), dtype=torch.float64) if weight is None else weight.cpu()
    parts, calibration, highest = list(held_out_parts(weight, rate, generator)), None, -1.0
    # A map of all rows would fit fresh ones better than those measured, so one of the measured is kept:
    # the one that did not learn the most unusual row as normal.
    for part in parts:
        left = weight_without(part, table, weight)
        fit = train(table, left, len(parts) == 1)
        scorer = AnomalyScore.per_neuron(fit.map) if per_neuron else _score_for(fit, table, left, generator)
        counted = int(fit.map.metric.feature_weights.count_nonzero())
        calibration = calibration or Calibration(counted, rate, generator)
        held_out = rows_for(fit.map, table[part.rows], fit.device, names, part.weight)
        if (found := calibration.add(scorer, held_out)) > highest:
            highest, kept = found, (left, fit, scorer)
    left, fit, scorer = kept
    if len(parts) > 1 and watched:
        fit = train(table, left, True)  # the same map again
    assert calibration is not None
    trained_on = rows_for(fit.map, table, fit.device, names, weight) if len(parts) > 1 else None
    return fit, replace(scorer, map=fit.map, limits=calibration.limits(scorer, trained_on))


def _score_for(fit: Fit, table: Tensor, weight: Tensor, generator: Generator) -> AnomalyScore:
    rows = rows_for(fit.map, table, fit.device, None, weight)
    count = min(max(_SAMPLE_A_NEURON * fit.map.grid.size, 4096), _SAMPLE_CELLS // table.shape[1])
    return AnomalyScore.of(fit.map, rows.draw(count, generator))
