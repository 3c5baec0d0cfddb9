"""Kohonen's batch update: add up the rows each neuron won, then smooth the sums over the grid."""

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import Match, sum_pulls
from gsom.maps.neighborhoods import smooth
from gsom.maps.rows import Batch


def winners_sums(batch: Batch, weights: Tensor, match: Match) -> Tensor:
    """Per neuron, Σ (row - weight) and the mass of the rows it won. Sums of several batches add up."""
    weight = None if batch.weight is None else batch.weight[:, None]
    return sum_pulls(batch.values, weights, match.neuron[:, :1], weight, batch.gaps)


def update(
    weights: Tensor, sums: Tensor, origin: Tensor, grid: Grid, neighborhood: str, sigma: float
) -> Tensor:
    """Move each of `(..., neurons, features)` to the neighbourhood's mean. One that no row reaches stays.

    `origin` is any point near the data; sums taken around it keep their precision.
    """
    features, offsets = weights.shape[-1], weights - origin
    sums = sums.clone()
    sums[..., :features].addcmul_(sums[..., features:], offsets)
    pulled = smooth(sums, grid, neighborhood, sigma)
    mass = pulled[..., features:]
    mean = pulled[..., :features] / mass
    if neighborhood == "mexican_hat":
        # Σh can be zero, so Σhx / Σh is unstable. The brim pushes the mean of the crown by its share of Σ|h|.
        pushed = smooth(sums, grid, neighborhood, sigma, sign=-1)
        brim = pushed[..., features:]
        mean += (mean * brim - pushed[..., :features]) / (mass + brim)
    return torch.where(mass > 0, mean.add_(origin), weights)
