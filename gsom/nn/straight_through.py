"""The gradients of a layer's outputs: straight through the quantizer, and along the distance."""

import math
from typing import Any

import torch
from torch import Tensor

from gsom.maps.metric import Metric
from gsom.nn import portable


def differentiable(x: Tensor, bmu: Tensor, chosen: Tensor, metric: Metric) -> tuple[Tensor, Tensor]:
    """The definition: the codes of `(..., features)` rows and their distances, from `(rows,)` BMUs."""
    values = portable.embedded(x.reshape(chosen.shape), metric)
    distance = metric.report(portable.distance(values, chosen, metric))
    quantized, distance = _shaped(x, bmu, distance, chosen, metric)
    # Adding a zero leaves the code's own bits, where x + (code - x) would round.
    return quantized + (x - x.detach()).where(x == x, 0), distance


class StraightThrough(torch.autograd.Function):
    """`differentiable`, with the search's own distances, whose gradient costs nothing unless it is used."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, bmu: Tensor, distance: Tensor, chosen: Tensor, metric: Metric
    ) -> tuple[Tensor, Tensor]:
        context.set_materialize_grads(False)
        context.save_for_backward(x, bmu, chosen)
        context.metric = metric
        return _shaped(x, bmu, metric.report(distance), chosen, metric)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        through, along = gradients
        if along is not None:
            x, bmu, chosen = context.saved_tensors
            again = torch.is_grad_enabled()
            with torch.enable_grad():
                (own,) = torch.autograd.grad(
                    differentiable(x, bmu, chosen, context.metric)[1], x, along, create_graph=again
                )
            through = own if through is None else through + own
        return through, None, None, None, None


def _shaped(
    x: Tensor, bmu: Tensor, distance: Tensor, chosen: Tensor, metric: Metric
) -> tuple[Tensor, Tensor]:
    quantized, lost = metric.restore(chosen).to(x.dtype).view(x.shape), (bmu < 0).view(x.shape[:-1])
    distance = distance.to(x.dtype).view(lost.shape)
    return quantized.masked_fill(lost[..., None], math.nan), distance.masked_fill(lost, math.nan)
