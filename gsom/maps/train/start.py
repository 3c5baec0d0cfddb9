"""Starting weights, and carrying weights from one grid to a larger one."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import PackedMetric

STARTS = ("pca", "sample", "random")
_GROUPS_APART = 3  # in their own radii
_SUBSPACE, _POWER_STEPS = 8, 3


def starting_weights(
    kind: str, points: Tensor, packed_metric: PackedMetric, grid: Grid, generator: torch.Generator
) -> Tensor:
    """`(neurons, features)` weights from sampled `points`. All are on the CPU; NaN counts as the centre."""
    points = torch.where(points.isnan(), packed_metric.centre, points.double())
    if packed_metric.distant_groups is not None and kind != "sample":
        # A start that spans the void leaves each island one winner. So draw them together, then part them.
        distant_groups = packed_metric.distant_groups.where(
            ~packed_metric.distant_groups.isnan(), packed_metric.centre
        )
        home = distant_groups[
            torch.stack([packed_metric.length(points - island) for island in distant_groups]).argmin(0)
        ]
        shrink = (
            _GROUPS_APART
            * packed_metric.length(points - home).mean()
            / packed_metric.length(home - home[0]).max()
        )
        shift = (home - home[0]) * (1 - shrink)
        weights = starting_weights(kind, points - shift, packed_metric.with_groups(None), grid, generator)
        weights = place_centres(weights, home[0].lerp(distant_groups, shrink), packed_metric)
        return weights + shift[_costs(weights, points - shift, packed_metric).argmin(1)]
    if kind == "sample":
        order = torch.randperm(max(len(points), grid.size), generator=generator)
        return points[order[: grid.size] % len(points)]
    if kind == "random":
        low, high = points.aminmax(dim=0)
        return low.lerp(high, torch.rand(grid.size, len(low), dtype=torch.float64, generator=generator))
    mean = points.mean(0)
    return torch.addmm(mean, _sheet(grid), _principal_axes(points - mean, packed_metric.stretch, generator))


def place_centres(weights: Tensor, centres: Tensor, packed_metric: PackedMetric) -> Tensor:
    """Put each known centre on a neuron of its own, as near as can be to where `weights` have it."""
    from scipy.optimize import linear_sum_assignment

    cost = _costs(centres, weights, packed_metric)
    centre, neuron = map(torch.from_numpy, linear_sum_assignment(cost.square().cpu()))
    return weights.index_copy(0, neuron.to(weights.device), centres[centre])


def resize(weights: Tensor, source: Grid, target: Grid) -> Tensor:
    """Interpolate `(..., neurons, features)` from one grid onto another."""
    across, along = (
        _interpolation(old, new, target.toroidal, weights.device)
        for old, new in zip(source.shape, target.shape, strict=True)
    )
    planes = along @ weights.reshape(-1, source.rows, source.cols, weights.shape[-1])
    return (across @ planes.flatten(2)).view(*weights.shape[:-2], target.size, weights.shape[-1])


def _costs(first: Tensor, second: Tensor, packed_metric: PackedMetric) -> Tensor:
    return torch.cdist(
        (first - second[0]) * packed_metric.stretch, (second - second[0]) * packed_metric.stretch
    )


def _principal_axes(centred: Tensor, stretch: Tensor, generator: torch.Generator) -> Tensor:
    """The four main axes of the stretched points, each one standard deviation long, in the points' units."""
    placed = centred * stretch
    basis = torch.randn(placed.shape[1], _SUBSPACE, dtype=torch.float64, generator=generator)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(placed.T @ (placed @ basis)).Q
    scores = torch.linalg.svd(placed @ basis, full_matrices=False).U[:, :4]
    axes = scores.T @ centred / math.sqrt(len(centred))
    return torch.nn.functional.pad(axes, (0, 0, 0, 4 - len(axes)))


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
def _interpolation(old: int, new: int, wraps: bool, device: torch.device) -> Tensor:
    """`(new, old)` linear interpolation weights."""
    step = old / new if wraps else (old - 1) / max(new - 1, 1)
    apart = (torch.arange(new, dtype=torch.float64)[:, None] * step - torch.arange(old)).abs()
    table = (1 - (torch.minimum(apart, old - apart) if wraps else apart)).clamp_min(0)
    return (table / table.sum(1, keepdim=True)).to(device)
