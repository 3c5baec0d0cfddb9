"""Plans the CUDA search of a large map, so that it skips the tiles that lie too far from a block of rows.

Each half of a tile is a patch of the grid, and fits in a ball. A row's nearest ball, its home, says how far
its neurons can be at most. Rows are taken in the order of their homes, so that a block needs few tiles.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad
from triton.language import tensor as Block

from gsom.grid import Grid
from gsom.kernels.search.contract import RANKS, Codebook, Match, Query
from gsom.kernels.search.triton_screen import LANES, SIDE, SQUARES, bounds, prepare

MARGIN = tl.constexpr(1 + 2.0**-16)  # for the rounding of a reach and a radius to float32


class Balls(NamedTuple):
    """Two for each tile. Lengths are times the metric's gain.

    Attributes:
        middles: A map of their centres.
        variance: The mean squared distance of a ball's neurons from its middle.
        drift: How far rounding has put the middle from their mean.
    """

    middles: Codebook
    radii: Tensor
    counts: Tensor
    variance: Tensor
    drift: Tensor

    def reach(self, home: Match, query: Query) -> Tensor:
        """For each row, a distance within which lie all the neurons that it asks for."""
        ball, metric = home.neuron[:, 0], self.middles.metric
        distance, left = home.distance[:, 0] * metric.gain, self.counts - (RANKS[query] - 1)
        reach = self.radii.where(left > 0, math.inf)[ball] + distance
        if metric.order == 2:
            # `left` neurons are at least as far as the one of that rank, and the mean square is known.
            mean_square = (distance + self.drift[ball]).square_().add_(self.variance[ball])
            reach = reach.minimum(mean_square.mul_((self.counts / left.clamp_min(0))[ball]).sqrt_())
        return reach


def pitch_and_tiles(grid: Grid) -> tuple[int, int]:
    bands, across = (-(-side // SIDE.value) for side in grid.shape)
    return across * SIDE.value, bands * across


def balls_of(codebook: Codebook) -> Balls:
    if "balls" not in codebook.packed:
        weights, metric = codebook.weights, codebook.metric
        members, shares, counts = _patches(codebook.grid, weights.device)
        points = weights[members]
        middles = (points * shares[..., None]).sum(1)
        lengths = metric.length(points.sub_(middles[:, None])).mul_(metric.gain)
        codebook.packed["balls"] = Balls(
            Codebook(middles, Grid(1, len(middles)), metric),
            lengths.amax(1),
            counts,
            lengths.square().mul_(shares).sum(1),
            metric.length(points.mul_(shares[..., None]).sum(1)).mul_(metric.gain),
        )
    return codebook.packed["balls"]


@lru_cache(maxsize=8)
def _patches(grid: Grid, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The neurons in each half of a tile, each one's share of it, and their number.

    An empty slot repeats a neuron, with no share. An empty half repeats the other half.
    """
    side, half = SIDE.value, LANES.value // 2
    neurons = torch.arange(grid.size).view(grid.shape)
    neurons = pad(neurons, (0, -grid.cols % side, 0, -grid.rows % side), value=-1)
    halves = neurons.unflatten(0, (-1, side)).mT.reshape(-1, 2, half)
    members = halves.where(halves[..., :1] >= 0, halves[:, :1]).view(-1, half)
    counts = (members >= 0).sum(1).double()
    found = members.where(members >= 0, members[:, :1]), (members >= 0) / counts[:, None], counts
    return found[0].to(device), found[1].to(device), found[2].to(device)


@triton.jit(
    do_not_specialize=["count", "features", "span", "tiles"],
    do_not_specialize_on_alignment=["rows", "centre", "stretch"],
)
def plan_kernel(
    rows: Block, centre: Block, stretch: Block, coded: Block, terms: Block, coded_rows: Block, order: Block,
    reaches: Block, radii: Block, plans: Block, count: int, features: int, span: int, tiles: int,
    ROWS: tl.constexpr, REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr,
) -> None:  # fmt: skip
    """List the tiles that ROWS rows need, and last their number. `coded` and `terms` are the middles'."""
    place = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    row = tl.load(order + place, place < count, -1).to(tl.int32)
    prepared, usable = prepare(rows, row, centre, stretch, coded_rows, features, span, REDUCTION, WIDTH, WIDE)
    reach = tl.load(reaches + row, row >= 0, 0.0).to(tl.float32)
    plan, listed = plans + tl.program_id(0).to(tl.int64) * (tiles + 1), 0
    for group in range(tl.cdiv(2 * tiles, LANES)):
        ball = group * LANES + tl.arange(0, LANES)
        radius = tl.load(radii + ball, ball < 2 * tiles, 0.0).to(tl.float32)
        limit = (reach[:, None] + radius[None, :]) * MARGIN
        bound = bounds(prepared, coded, terms, group, features, span, REDUCTION, WIDTH, WIDE)
        far = bound > (limit * limit if REDUCTION == SQUARES else limit)
        near = tl.max((usable[:, None] & ~far).to(tl.int32), 0)
        tile = group * (LANES // 2) + tl.arange(0, LANES // 2)
        needed = tl.where(tile < tiles, tl.max(tl.reshape(near, (LANES // 2, 2)), 1), 0)
        tl.store(plan + listed + tl.cumsum(needed, 0) - 1, tile, needed > 0)
        listed += tl.sum(needed)
    tl.store(plan + tiles, listed)
