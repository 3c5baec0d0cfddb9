"""Starting weights, and carrying weights from one grid to a larger one."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Generator, Tensor

from gsom.grid import Grid
from gsom.kernels.search import PackedMetric

STARTS = ("pca", "sample", "random")
_TILT = 0.1  # of the first start, or some tables would give one map for every seed
_GROUPS_APART = 3  # in their own radii
_SPARE_AXES, _POWER_STEPS = 8, 2


def starting_weights(kind: str, points: Tensor, stretch: Tensor, grid: Grid, generator: Generator) -> Tensor:
    """`(neurons, features)` weights from sampled `points`. All are on the CPU, with no missing value."""
    if kind != "pca":
        return varied_starts(kind, points, grid, 1, generator)[0]
    centred = points - points.mean(0)
    scores = torch.nn.functional.normalize(principal_scores(centred * stretch, 4, generator), dim=0)
    axes = scores.T @ centred / math.sqrt(len(centred))
    return torch.addmm(points.mean(0), _sheet(grid)[:, : len(axes)], axes)


def varied_starts(kind: str, points: Tensor, grid: Grid, count: int, generator: Generator) -> Tensor:
    """`(count, neurons, features)` starts. For "pca", `points` are principal scores.

    The first "pca" start nearly spans the main axes, and the others random planes that favour them.
    """
    shape = (count, grid.size, points.shape[1])
    if kind == "sample":
        order = torch.rand(count, max(len(points), grid.size), generator=generator).argsort(1)
        return points[order[:, : grid.size] % len(points)]
    if kind == "random":
        low, high = points.aminmax(dim=0)
        return low.lerp(high, torch.rand(shape, dtype=points.dtype, generator=generator))
    deviation = points.square().mean(0).sqrt_()
    axes = torch.randn(count, 4, len(deviation), generator=generator).mul_(deviation)
    axes[0] = torch.eye(*axes.shape[1:]).add_(torch.nn.functional.normalize(axes[0]), alpha=_TILT)
    return _sheet(grid).float() @ (torch.nn.functional.normalize(axes, dim=2) * deviation)


def principal_scores(centred: Tensor, count: int, generator: Generator) -> Tensor:
    """`(rows, at most count)` coordinates along the main axes, the longest first."""
    if centred.shape[1] > count + _SPARE_AXES:
        basis = torch.randn(centred.shape[1], count + _SPARE_AXES, dtype=centred.dtype, generator=generator)
        for _ in range(_POWER_STEPS):
            basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
        centred = centred @ basis
    return centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :count]


def across_distant_groups(
    make: Callable[[Tensor], Tensor], points: Tensor, packed_metric: PackedMetric
) -> Tensor:
    """The weights that `make` gives for `points`, also if these lie in groups very far apart.

    A start that spans such a void leaves each group one BMU. So draw the groups together, then part them.
    """
    if (groups := packed_metric.distant_groups) is None:
        return make(points)
    groups = groups.where(~groups.isnan(), packed_metric.centre)
    home = groups[torch.stack([packed_metric.length(points - group) for group in groups]).argmin(0)]
    radius, span = packed_metric.length(points - home).mean(), packed_metric.length(home - home[0]).max()
    shrink = _GROUPS_APART * radius / span
    shift = (home - home[0]) * (1 - shrink)
    weights = make(points - shift)
    weights = place_centres(weights, home[0].lerp(groups, shrink), packed_metric)
    return weights + shift[_costs(weights, points - shift, packed_metric).argmin(1)]


def place_centres(weights: Tensor, centres: Tensor, packed_metric: PackedMetric) -> Tensor:
    """Put each known centre on a neuron of its own, as near as can be to where `weights` have it."""
    from scipy.optimize import linear_sum_assignment

    cost = _costs(centres, weights, packed_metric)
    centre, neuron = map(torch.from_numpy, linear_sum_assignment(cost.square().cpu()))
    return weights.index_copy(0, neuron.to(weights.device), centres[centre])


def resize(weights: Tensor, source: Grid, target: Grid) -> Tensor:
    """Interpolate `(..., neurons, features)` from one grid onto another."""
    planes = weights.unflatten(-2, source.shape)
    for dim, old, new in zip((-3, -2), source.shape, target.shape, strict=True):
        before, after, share = _interpolation(old, new, target.toroidal, weights.device)
        share = share.view(-1, *[1] * (-1 - dim))
        planes = planes.index_select(dim, before).lerp_(planes.index_select(dim, after), share)
    return planes.flatten(-3, -2)


def _costs(first: Tensor, second: Tensor, packed_metric: PackedMetric) -> Tensor:
    return torch.cdist(
        (first - second[0]) * packed_metric.stretch, (second - second[0]) * packed_metric.stretch
    )


@lru_cache(maxsize=16)
def _sheet(grid: Grid) -> Tensor:
    """`(neurons, 4)` coordinates along the main axes. The grid's longer side takes the first."""
    row, along = grid.coordinates(torch.arange(grid.size))
    sides = [(row + 0.5) / grid.rows, (along + 0.5) / (grid.cols + 0.5 * grid.hexagonal)]
    long, short = sides if grid.rows > grid.cols else sides[::-1]
    zero = torch.zeros_like(long)
    if not grid.toroidal:
        return torch.stack([2 * long - 1, 2 * short - 1, zero, zero], 1) * 1.25
    long, short = 2 * math.pi * long, 2 * math.pi * short
    if min(grid.shape) == 1:
        return torch.stack([long.cos(), long.sin(), zero, zero], 1)
    return torch.stack([long.cos(), short.cos(), long.sin(), short.sin()], 1)


@lru_cache(maxsize=32)
def _interpolation(old: int, new: int, wraps: bool, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each new place, the old ones on either side, and how far it lies from the first to the second."""
    place = torch.arange(new, dtype=torch.float64, device=device) * (
        old / new if wraps else (old - 1) / max(new - 1, 1)
    )
    before = place.long()
    return before, (before + 1) % old if wraps else (before + 1).clamp_max(old - 1), place - before
