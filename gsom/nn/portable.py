"""The search in operators that `torch.export` and ONNX have, so that a map can be served without gsom.

It works in float64, and holds a table of rows x neurons: the caller chooses the size of a batch.
"""

import math
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from gsom.maps.metric import Metric

_SPARE = 2  # more candidates than were asked for, since the product that picks them rounds


def embedded(rows: Tensor, metric: Metric) -> Tensor:
    """`metric.embed` in float64."""
    rows = rows.double() if metric.tails is None else metric.tails.through(_asinh, rows.double())
    return replace(metric, tails=None).embed(rows)


def restored(weights: Tensor, metric: Metric) -> Tensor:
    """`metric.restore`."""
    weights = weights + metric.centre if metric.on_sphere else weights
    return weights if metric.tails is None else metric.tails.through(_sinh, weights)


def nearest(values: Tensor, weights: Tensor, metric: Metric, count: int) -> tuple[Tensor, Tensor]:
    """`(rows, count)` nearest of `weights` and their distances; -1 and infinity with nothing to compare."""
    present, stretch = ~values.isnan() & (metric.stretch > 0), metric.stretch
    if metric.name in ("euclidean", "cosine"):
        origin = 0 if metric.name == "cosine" else weights.mean(0)
        x, w = ((values - origin) * stretch).where(present, 0), (weights - origin) * stretch
        lengths, products = present.double() @ (w * w).T, x @ w.T
        costs = (
            -products / lengths.sqrt().clamp_min(1e-30) if metric.name == "cosine" else lengths - 2 * products
        )
    else:
        costs = distance(values[:, None], weights, metric)
    neuron = costs.topk(min(count + _SPARE, len(weights)), largest=False).indices
    neuron = neuron.topk(neuron.shape[1], largest=False).values  # so that ties go to the lowest number
    exact = distance(values[:, None], weights[neuron], metric)
    ahead = (exact[:, None] < exact[..., None]) | (
        (exact[:, None] == exact[..., None]) & (neuron[:, None] < neuron[..., None])
    )
    order = ahead.long().sum(2).topk(count, largest=False).indices
    compared = present.long().sum(1, keepdim=True) > 0
    return neuron.gather(1, order).where(compared, -1), exact.gather(1, order).where(compared, math.inf)


def distance(values: Tensor, weights: Tensor, metric: Metric) -> Tensor:
    """Between embedded `(..., features)` rows and the weights beside them. It has a gradient, also at 0."""
    present = ~values.isnan()
    if metric.name == "cosine":  # over the features that the row has
        x, w = ((side.where(present, 0) * metric.stretch) for side in (values, weights))
        return _length(
            x / _length(x)[..., None].clamp_min(1e-30) - w / _length(w)[..., None].clamp_min(1e-30)
        )
    offsets = (values - weights).where(present, 0) * metric.stretch
    if metric.name == "euclidean":
        return _length(offsets)
    return offsets.abs().sum(-1) if metric.name == "manhattan" else offsets.abs().amax(-1)


def _length(vectors: Tensor) -> Tensor:
    if not is_exporting():
        return torch.linalg.vector_norm(vectors, dim=-1)
    return (vectors * vectors).sum(-1).sqrt()  # ONNX Runtime has no norm in float64


def _asinh(values: Tensor) -> Tensor:
    """ONNX Runtime has neither this nor `sinh` in float64."""
    if not is_exporting():
        return values.asinh()
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()


def _sinh(values: Tensor) -> Tensor:
    return (values.exp() - (-values).exp()) / 2


def is_exporting() -> bool:
    # torch 2.11 takes `is_exporting()` for true under `torch.compile` too; the flag behind it is right.
    flag = getattr(torch.compiler, "_is_exporting_flag", True)
    return (flag and torch.compiler.is_exporting()) or torch.jit.is_tracing()


def as_exported[Outputs: tuple[Tensor, ...]](outputs: Outputs) -> Outputs:
    """A plain tuple when exporting: a saved program that names one of our classes needs gsom to load."""
    return cast(Outputs, tuple(outputs)) if is_exporting() else outputs
