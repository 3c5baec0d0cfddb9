"""Trains a map of normal rows, and sets its alarm limits on rows that were held out."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from gsom.features.values import Names, scan
from gsom.maps.queries import rows_for
from gsom.maps.rows import distinct, is_small
from gsom.maps.tasks.anomaly_score import AnomalyScore
from gsom.maps.tasks.calibration import Calibration, held_out_parts, weight_without
from gsom.maps.train.driver import Fit


def fit_detector(
    table: Tensor, weight: Tensor | None, names: Names, device: torch.device,
    train: Callable[[Tensor, Tensor, bool], Fit], rate: float, per_neuron: bool, generator: Generator,
    watched: bool,
) -> tuple[Fit, AnomalyScore, Tensor]:  # fmt: skip
    """The map, its score, and the limit for each count of features compared.

    `train(table, weight, followed)` trains one map. If the fit is `watched`, the map kept is followed.
    """
    if is_small(table):
        scan(table, names)
        table, weight = distinct(table, weight)
    weight = torch.ones(len(table), dtype=torch.float64) if weight is None else weight.cpu()
    parts, calibration, highest = list(held_out_parts(weight, rate, generator)), None, -1.0
    # A map of all rows would fit fresh ones better than those measured, so one of the measured is kept:
    # the one that did not learn the most unusual row as normal.
    for part in parts:
        fit = train(table, weight_without(part, table, weight), len(parts) == 1)
        counted = int(fit.map.metric.feature_weights.count_nonzero())
        calibration = calibration or Calibration(counted, rate, generator)
        held_out = rows_for(fit.map, table[part.rows], device, names, part.weight)
        if (found := calibration.add(scorer := AnomalyScore.of(fit.map, per_neuron), held_out)) > highest:
            highest, kept = found, (part, fit, scorer)
    part, fit, scorer = kept
    if len(parts) > 1 and watched:
        fit = train(table, weight_without(part, table, weight), True)
        scorer = AnomalyScore.of(fit.map, per_neuron)
    assert calibration is not None
    trained_on = rows_for(fit.map, table, device, names, weight) if len(parts) > 1 else None
    return fit, scorer, calibration.limits(scorer, trained_on)
