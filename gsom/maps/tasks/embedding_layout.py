"""Where the neurons lie in an embedding: on the grid, or moved so that spaces open between groups.

Points in the plane are complex numbers here, so that one product turns and scales an offset.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.grid import CPU, Grid
from gsom.maps.fitted import FittedMap

_NEIGHBOURS = 10
_STEPS = 80
_MOMENTUM = 0.85
_MOST_REPELLING = 256  # neurons in one step, so that a step's time grows as the grid does
_FEWEST_NEURONS = 4
_ROOM = 0.5  # between neurons, beside that on a square grid: three quarters of the plane is left to open up
_CELL = 1.2  # times the room, so that cells merge into one cloud
_PARTING_STEPS = 20


class Layout(NamedTuple):
    """`(neurons,)` complex numbers. A row at the grid offset z from its BMU lies at `place + frame * z`."""

    place: Tensor
    frame: Tensor


def grid_layout(grid: Grid) -> Layout:
    place = torch.view_as_complex(grid.positions())
    return Layout(place, torch.ones_like(place))


def steps_to_neighbours(grid: Grid) -> Tensor:
    """`(neurons, 8)` complex steps to `grid.neighbours()`, the short way round a torus; 0 for none."""
    around, position = grid.neighbours(), grid.positions()
    step = position[around] - position[:, None]
    if grid.toroidal:
        period = step.new_tensor([grid.cols, grid.rows * math.sqrt(grid.squared_row_pitch)])
        step -= period * (step / period).round()
    return torch.view_as_complex(step) * (around >= 0)


def free_layout(fitted: FittedMap) -> Layout:
    """t-SNE (van der Maaten and Hinton, 2008) of the neurons, started from the grid and fitted into it.

    It runs once for a map, on the CPU and in float64, so that every device gives the same picture.
    """
    if "free_layout" not in fitted.derived:
        fitted.derived["free_layout"] = _lay_out(fitted)
    return fitted.derived["free_layout"]


def _lay_out(fitted: FittedMap) -> Layout:
    grid, packed = fitted.grid, fitted.on(CPU)[0].metric
    # Neurons that win no row lie between groups, and would tie them together. They follow afterwards.
    live = fitted.mass > 0
    if live.sum() < _FEWEST_NEURONS:
        return grid_layout(grid)
    # The mean of a neuron's rows is sharper than its weights, which its neighbours' rows pull on too.
    points = (fitted.metric.embed_weights(fitted.means) - packed.centre) * packed.stretch
    distance, other = _nearest(points[live], points[live], _NEIGHBOURS + 1, own=True)
    # A link far longer than any of the other end's own spans a void, and so lets a small group go.
    mutual = (distance[other, -1] / distance).nan_to_num_(1).clamp_max_(1)
    place = grid.positions()
    room = _ROOM * max(grid.shape) / math.sqrt(len(other))
    found = _t_sne(place[live], other, _affinity(distance) * mutual**4)
    place[live] = _fitted_into(_parted(_fitted_into(found, grid), room), grid)
    distance, other = _nearest(points[~live], points[live], 2)
    place[~live] = (_affinity(distance)[..., None] * place[live][other]).sum(1)
    # Each cell is turned to face its neighbours on the grid, wherever they have gone.
    at = torch.view_as_complex(place)
    turn = ((at[grid.neighbours()] - at[:, None]).sgn() * steps_to_neighbours(grid).conj()).sum(1)
    return Layout(at, _CELL * room * torch.exp(1j * turn.angle()))


def _nearest(points: Tensor, among: Tensor, count: int, *, own: bool = False) -> tuple[Tensor, Tensor]:
    """`(points, count)` distances and places in `among`. With `own`, the points are `among`, less itself."""
    count, step = min(count, len(among)) - own, chunk_rows(len(among))
    distance, other = points.new_empty(len(points), count), torch.empty(len(points), count, dtype=torch.int64)
    for start in range(0, len(points), step):
        apart = torch.cdist(points[start : start + step], among)
        if own:
            apart.diagonal(start).fill_(math.inf)
        distance[start : start + step], other[start : start + step] = apart.topk(count, largest=False)
    return distance, other


def _affinity(distance: Tensor) -> Tensor:
    excess = distance.square() - distance[:, :1].square()
    return torch.softmax((-1.5 * excess / excess.mean(1, keepdim=True)).nan_to_num_(), 1)


def _t_sne(start: Tensor, other: Tensor, affinity: Tensor) -> Tensor:
    count, generator = len(start), torch.Generator().manual_seed(0)
    place = start - start.mean(0)
    place *= math.sqrt(count) / 6 / place.std()
    # A line of neurons would stay a line.
    place += 0.05 * torch.randn(place.shape, dtype=place.dtype, generator=generator)
    turns = torch.randperm(count, generator=generator).tensor_split(math.ceil(count / _MOST_REPELLING))
    speed, ones, ends = torch.zeros_like(place), place.new_ones(count, 1), other.flatten()
    for step in range(_STEPS):
        x, y = apart = place.T[:, :, None] - place.T[:, other]
        pull = apart.mul_(affinity / (x * x).addcmul_(y, y).add_(1).mul_(2))
        force = pull.sum(2).neg_().index_add_(1, ends, pull.flatten(1)).T

        some, square = turns[step % len(turns)], place.square().sum(1, keepdim=True)
        left, right = torch.cat([place, ones, square + 1], 1), torch.cat([-2 * place, square, ones], 1)
        near = (left @ right[some].T).reciprocal_()
        total = near.sum() - len(some)
        sums = near.square_() @ left[some, :3]
        force += (place * sums[:, 2:] - sums[:, :2]) * (count / total)

        # The last steps shorten, to settle what taking turns has shaken.
        speed.mul_(_MOMENTUM).add_(force, alpha=min(1, 4 * (1 - step / _STEPS)))
        place += speed
    return place


def _parted(place: Tensor, room: float) -> Tensor:
    """t-SNE piles close neurons up. Pushed `room` apart, each has a cell for its rows to spread in."""
    from scipy.spatial import KDTree

    for step in range(_PARTING_STEPS):
        if step % 5 == 0:
            near = torch.from_numpy(KDTree(place).query(place, min(_NEIGHBOURS + 1, len(place)))[1])
        at = torch.view_as_complex(place.contiguous())
        apart = at[:, None] - at[near]
        place = place + 0.4 * torch.view_as_real((apart.sgn() * (room - apart.abs()).clamp_min(0)).sum(1))
    return place


def _fitted_into(place: Tensor, grid: Grid) -> Tensor:
    """Centred on the grid, and scaled to its longer side."""
    side, (low, high) = grid.positions().amax(0), place.aminmax(dim=0)
    return (place - (low + high) / 2) * (side.max() / (high - low).max()) + side / 2
