"""A point in the plane for each row: its BMU's place, moved towards the neighbours that the row leans to."""

import math

import torch
from torch import Tensor

from gsom.errors import require_choice
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch, Rows
from gsom.maps.tasks.embedding_layout import Layout, free_layout, grid_layout, steps_to_neighbours

LAYOUTS = ("grid", "free")
_LARGEST_BLOCK = 64
_INSIDE = 0.99  # of the way to the cell's edge, so that no row lies in two cells


def layout_of(fitted: FittedMap, layout: str) -> Layout:
    """Where the neurons lie. It depends on the map alone."""
    require_choice("layout", layout, LAYOUTS)
    return grid_layout(fitted.grid) if layout == "grid" else free_layout(fitted)


def embed(fitted: FittedMap, rows: Rows, layout: str) -> Tensor:
    """`(rows, 2)` float64 points (x, y); NaN for a row with nothing to compare."""
    place, frame = (part.to(rows.device) for part in layout_of(fitted, layout))
    codebook, _ = fitted.on(rows.device)
    steps = steps_to_neighbours(fitted.grid).to(rows.device)

    def points(batch: Batch) -> list[Tensor]:
        found = search(batch.values, codebook, Query.BMU, batch.missing).neuron[:, 0]
        bmu = found.clamp_min(0)
        point = place[bmu] + frame[bmu] * _offsets(batch, bmu, codebook, steps)
        return [torch.view_as_real(point).masked_fill_(found[:, None] < 0, math.nan)]

    # A block of rows holds a float64 direction to each of eight neighbours.
    return rows.gather(points, 2 * codebook.weights.shape[1])[0]


def _offsets(batch: Batch, bmu: Tensor, codebook: Codebook, steps: Tensor) -> Tensor:
    """`(rows,)` complex steps from each BMU, inside its cell.

    A row that lies the share t of the way to a neighbour gives it the weight t / (1 - t), and its BMU 1. So a
    neuron's own weights land on it, and along a line of neurons the place is the linear interpolation.
    """
    slot, row, owner = _blocks(bmu, codebook.grid.size)
    weights, stretch = codebook.weights, codebook.metric.stretch
    around = codebook.grid.neighbours(bmu.device)[owner]
    own = weights[owner, None]
    direction = weights[around.where(around >= 0, owner[:, None])].sub_(own).mul_(stretch)
    residual = batch.values[row].double().sub_(own).mul_(stretch)
    if batch.missing:
        length = residual.isfinite().double() @ direction.square().mT
        residual.nan_to_num_()
    else:
        length = torch.linalg.vector_norm(direction, dim=2).square_()[:, None]
    share = (residual @ direction.mT).div_(length).nan_to_num_().clamp_(0, 0.5)
    pull = share.div_(1 - share)
    moved = pull @ torch.cat([torch.view_as_real(steps[owner]), pull.new_ones(len(owner), 8, 1)], 2)
    moved = moved.view(-1, 3)[slot]
    return _inside_cell(moved[:, :2] / (1 + moved[:, 2:]), codebook.grid)


def _blocks(bmu: Tensor, neurons: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows in equal blocks that share a BMU, so that one matrix product serves a whole block.

    Returns:
        Each row's slot among all blocks; the `(blocks, size)` rows, padded with row 0; each block's BMU.
    """
    size = min(max(len(bmu) // (2 * neurons), 1), _LARGEST_BLOCK)
    hits = torch.bincount(bmu, minlength=neurons)
    blocks = (hits + size - 1) // size
    padding = blocks * size - hits
    ordered, order = bmu.int().sort(stable=True)
    counting = torch.arange(len(bmu), device=bmu.device)
    slot = torch.empty_like(bmu).scatter_(0, order, counting + (padding.cumsum(0) - padding)[ordered])
    owner = torch.repeat_interleave(blocks)
    return slot, bmu.new_zeros(len(owner) * size).scatter_(0, slot, counting).view(-1, size), owner


def _inside_cell(offset: Tensor, grid: Grid) -> Tensor:
    """`(rows, 2)` offsets as complex numbers, shortened where they would leave a square or a hexagon."""
    x, y = offset.abs().unbind(1)
    reach = torch.maximum(x, x / 2 + y * math.sqrt(0.75) if grid.hexagonal else y)
    return torch.view_as_complex(offset / (reach * (2 / _INSIDE)).clamp_min_(1)[:, None])
