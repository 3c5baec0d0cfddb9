"""A point in the plane for each row: its BMU's place, moved towards the neighbours that the row leans to."""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding

from gsom.chunks import chunk_rows
from gsom.errors import require_choice
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch, Rows
from gsom.maps.tasks.embedding_layout import Layout, free_layout, grid_layout, steps_to_neighbours

LAYOUTS = ("grid", "free")
_LARGEST_BLOCK = 16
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
        slot, row, bmu = _blocks(found.clamp_min(0), codebook.grid.size)
        step = chunk_rows((row.shape[1] + 8) * batch.values.shape[1], cuda=row.is_cuda, cached=True)
        parts = zip(row.split(step), bmu.split(step), strict=True)
        offset = torch.cat([_offsets(batch, *part, codebook, steps) for part in parts])
        point = torch.addcmul(place[bmu, None], frame[bmu, None], offset).flatten().index_select(0, slot)
        return [torch.view_as_real(point).masked_fill_(found[:, None] < 0, math.nan)]

    return rows.gather(points)[0]


def _offsets(batch: Batch, row: Tensor, bmu: Tensor, codebook: Codebook, steps: Tensor) -> Tensor:
    """For `(blocks, size)` rows, complex steps from their block's BMU that stay inside its cell.

    A row that lies the share t of the way to a neighbour gives it the weight t / (1 - t), and its BMU 1. So a
    neuron's own weights land on it, and along a line of neurons the place is the linear interpolation.
    """
    weights, stretch = codebook.weights, codebook.metric.stretch
    around, own = embedding(bmu, codebook.grid.neighbours(bmu.device)), embedding(bmu, weights)[:, None]
    direction = embedding(around.where(around >= 0, bmu[:, None]), weights).sub_(own).mul_(stretch)
    residual = embedding(row, batch.values).double().sub_(own).mul_(stretch)
    if batch.missing:
        length = residual.isfinite().double() @ direction.square().mT
        residual.nan_to_num_()
    else:
        length = torch.linalg.vector_norm(direction, dim=2).square_()[:, None]
    share = (residual @ direction.mT).div_(length).nan_to_num_().clamp_(0, 0.5)
    pull = share.div_(1 - share)
    moved = pull @ torch.view_as_real(steps.index_select(0, bmu))
    return _inside_cell(moved.div_(pull.sum(2, keepdim=True).add_(1)), codebook.grid)


def _blocks(bmu: Tensor, neurons: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows in equal blocks that share a BMU, so that one matrix product serves a whole block.

    Returns:
        Each row's slot among all blocks; the `(blocks, size)` rows, padded with row 0; each block's BMU.
    """
    size = min(len(bmu) // neurons + 1, _LARGEST_BLOCK)
    hits = torch.bincount(bmu, minlength=neurons)
    blocks = (hits + size - 1) // size
    padding = blocks * size - hits
    ordered, order = bmu.int().sort(stable=True)
    counting = torch.arange(len(bmu), device=bmu.device)
    slot = torch.empty_like(bmu).scatter_(0, order, counting + (padding.cumsum(0) - padding)[ordered])
    owner = torch.repeat_interleave(blocks)
    return slot, bmu.new_zeros(len(owner) * size).scatter_(0, slot, counting).view(-1, size), owner


def _inside_cell(offset: Tensor, grid: Grid) -> Tensor:
    """`(..., 2)` offsets as complex numbers, shortened where they would leave a square or a hexagon."""
    x, y = offset.abs().unbind(-1)
    reach = torch.maximum(x, x / 2 + y * math.sqrt(0.75) if grid.hexagonal else y)
    return torch.view_as_complex(offset / (reach * (2 / _INSIDE)).clamp_min_(1)[..., None])
