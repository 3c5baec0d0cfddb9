"""Kohonen's batch update: add up the rows each neuron won, then smooth the sums over the grid."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import Match, PackedMetric, sum_pulls
from gsom.maps.rows import Batch
from gsom.maps.statistics import typical_distance
from gsom.maps.train.neighborhoods import smooth

_FAR = 8  # typical distances
_MOST_DISTANT_GROUPS = 10
_APART = 20  # times the width of the widest group


def bmu_sums(batch: Batch, weights: Tensor, match: Match) -> Tensor:
    """Per neuron, Σ (row - weight) and the mass of the rows it won. Sums of several batches add up."""
    weight = None if batch.weight is None else batch.weight[:, None]
    return sum_pulls(batch.values, weights, match.neuron[:, :1], weight, batch.missing)


def without_leverage(batch: Batch, match: Match) -> Batch:
    """The batch with less weight on its far rows, so that none pulls harder than one at `_FAR` would."""
    limit = _FAR * typical_distance(batch, match)
    share = (limit / match.distance[:, 0]).nan_to_num_(1).clamp_max_(1)
    return batch._replace(weight=share if batch.weight is None else share.mul_(batch.weight))


def update(
    weights: Tensor, sums: Tensor, packed_metric: PackedMetric, grid: Grid, neighborhood: str, sigma: float
) -> Tensor:
    """Move each of `(..., neurons, features)` to the neighbourhood's mean. One that no row reaches stays."""
    features, sums = weights.shape[-1], sums.clone()
    # Sums taken around a point near the data keep their precision.
    sums[..., :features].addcmul_(sums[..., features:], weights - packed_metric.centre)
    if packed_metric.distant_groups is None:
        pulled = smooth(sums, grid, neighborhood, sigma)
    else:
        pulled = _smooth_by_group(
            sums, packed_metric, partial(smooth, grid=grid, name=neighborhood, sigma=sigma)
        )
    mass = pulled[..., features:]
    mean = pulled[..., :features] / mass
    if neighborhood == "mexican_hat" and packed_metric.distant_groups is None:
        # Σh can be zero, so Σhx / Σh is unstable. The brim pushes the mean of the crown by its share of Σ|h|.
        pushed = smooth(sums, grid, neighborhood, sigma, sign=-1)
        brim = pushed[..., features:]
        mean += (mean * brim - pushed[..., :features]) / (mass + brim)
    return torch.where(mass > 0, mean.add_(packed_metric.centre), weights)


def find_distant_groups(points: Tensor, packed_metric: PackedMetric) -> Tensor | None:
    """One of `points` from each group, if they fall into a few groups very far apart for their size."""
    picks, radii, nearest = [0], [], packed_metric.length(points - points[0])
    for _ in range(_MOST_DISTANT_GROUPS):
        radii.append(float(nearest.max()))
        picks.append(int(nearest.argmax()))
        nearest = torch.minimum(nearest, packed_metric.length(points - points[picks[-1]]))
    counts = [
        count
        for count in range(2, _MOST_DISTANT_GROUPS + 1)
        if radii[count - 2] > _APART * radii[count - 1] > 0
    ]
    return points[picks[: counts[-1]]] if counts else None


def _smooth_by_group(
    sums: Tensor, packed_metric: PackedMetric, smoothed: Callable[[Tensor], Tensor]
) -> Tensor:
    """Each neuron hears only the group that pulls on it most, and each group keeps at least one neuron.

    A mean of two groups lies in the void between them, and a band of such neurons can sweep one off the map.
    """
    assert packed_metric.distant_groups is not None
    features = len(packed_metric.centre)
    mean = sums[..., :features] / sums[..., features:] + packed_metric.centre
    home = torch.stack([packed_metric.length(mean - group) for group in packed_metric.distant_groups]).argmin(
        0
    )
    each = torch.arange(len(packed_metric.distant_groups), device=sums.device).view(-1, *[1] * home.ndim)
    pulled = smoothed(sums * (home == each)[..., None])
    mass = pulled[..., features:].sum(-1)
    heard = mass.scatter(-1, mass.argmax(-1, keepdim=True), torch.inf).where(mass > 0, 0).argmax(0)
    return pulled.take_along_dim(heard[None, ..., None], 0)[0]
