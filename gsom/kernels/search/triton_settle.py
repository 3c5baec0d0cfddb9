"""The last step of the CUDA search: measure in float64 the neurons that a screen could not rule out."""

import triton
import triton.language as tl
from triton.language import tensor as Block

from gsom.kernels.search.triton_screen import (
    ABSOLUTES,
    LANES,
    NO_KEY,
    ROUNDING,
    SQUARES,
    STEP,
    neuron_in,
)

SCAN = tl.constexpr(16)  # neurons of a lane that are measured at once
SPARE_CANDIDATES = tl.constexpr(2)  # a row with this many beyond its first two goes to the fine screen
INFINITY = tl.constexpr(float("inf"))


@triton.jit
def _measure(
    rows: Block, row: Block, weights: Block, neuron: Block, stretch: Block, features: int,
    REDUCTION: tl.constexpr,
) -> Block:  # fmt: skip
    """The distance of each row to the neuron beside it, squared under SQUARES; infinity for neuron -1."""
    total = tl.zeros((neuron.shape[0], STEP), tl.float64)
    for start in range(0, features, STEP):
        feature = start + tl.arange(0, STEP)
        inside = (neuron >= 0)[:, None] & (feature < features)[None, :]
        x = tl.load(rows + row.to(tl.int64)[:, None] * features + feature[None, :], inside, 0.0)
        w = tl.load(weights + neuron.to(tl.int64)[:, None] * features + feature[None, :], inside, 0.0)
        factor = tl.load(stretch + feature, feature < features, 0.0)
        offset = tl.where(x == x, tl.abs(x.to(tl.float64) - w) * factor[None, :], 0.0)
        if REDUCTION == SQUARES:
            total += offset * offset
        else:
            total = total + offset if REDUCTION == ABSOLUTES else tl.maximum(total, offset)
    distance = tl.sum(total, 1) if REDUCTION == SQUARES or REDUCTION == ABSOLUTES else tl.max(total, 1)  # noqa: SIM109
    return tl.where(neuron >= 0, distance, INFINITY)


@triton.jit
def _nearer(best: Block, nearest: Block, neuron: Block, distance: Block) -> tuple[Block, Block]:
    wins = (distance < nearest) | ((distance == nearest) & (neuron < best))
    return tl.where(wins, neuron, best), tl.where(wins, distance, nearest)


@triton.jit
def _key_limit(nearest: Block, tile_mask: int) -> Block:
    """The greatest key of a neuron that might be as near."""
    bound = tl.minimum(nearest * (1 + ROUNDING), 1e38).to(tl.float32)
    return bound.to(tl.int32, bitcast=True) | tile_mask


@triton.jit
def _pop_least(keys: Block) -> tuple[Block, Block, Block]:
    """Each row's least key, its lane, and the keys without it."""
    lanes = tl.arange(0, LANES)[None, :]
    least = tl.min(keys, 1)
    lane = tl.min(tl.where(keys == least[:, None], lanes, LANES), 1)
    return least, lane, tl.where(lanes == lane[:, None], NO_KEY, keys)


@triton.jit
def _scan_lane(
    rows: Block, row: Block, lane: Block, banned: Block, weights: Block, stretch: Block,
    seating: tl.tuple, features: int, tiles: int, REDUCTION: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """The nearest neuron to one row among all of one lane, but for the 16 `banned`."""
    best, nearest = tl.full((SCAN,), -1, tl.int32), tl.full((SCAN,), INFINITY, tl.float64)
    for start in range(0, tiles, SCAN):
        neuron = neuron_in((start + tl.arange(0, SCAN)) * LANES + lane, seating)
        neuron = tl.where(tl.max((neuron[:, None] == banned[None, :]).to(tl.int32), 1) > 0, -1, neuron)
        distance = _measure(rows, row + neuron * 0, weights, neuron, stretch, features, REDUCTION)
        best, nearest = _nearer(best, nearest, neuron, distance)
    least = tl.min(nearest)
    return tl.min(tl.where(nearest == least, best, NO_KEY)), least


@triton.jit
def settle(
    rows: Block, row: Block, weights: Block, stretch: Block, neighbours: Block, first: Block, second: Block,
    hashes: Block, bmu: Block, slot: int, seating: tl.tuple, features: int, tiles: int,
    tile_mask: int, REDUCTION: tl.constexpr, FINE: tl.constexpr,
) -> tuple[Block, Block, Block]:  # fmt: skip
    """Each row's nearest neuron by its lanes' keys, the distance, and whether the row was given up.

    After the first screen, a row with many candidates is given up. After the FINE one none is, and `hashes`
    spare the twins of a neuron that was measured.
    """
    line, lanes = tl.arange(0, row.shape[0]), tl.arange(0, LANES)[None, :]
    best, nearest = tl.full(row.shape, -1, tl.int32), tl.full(row.shape, INFINITY, tl.float64)
    least, lane, waiting = _pop_least(first)
    open_rows, unsure = least < NO_KEY, line < 0
    more = tl.max(open_rows.to(tl.int32))
    while more > 0:
        neuron = tl.where(open_rows, neuron_in((least & tile_mask) * LANES + lane, seating), -1)
        distance = _measure(rows, row, weights, neuron, stretch, features, REDUCTION)
        best, nearest = _nearer(best, nearest, neuron, distance)
        if FINE:
            measured = tl.sum(tl.where(lanes == lane[:, None], hashes, 0), 1)
            waiting = tl.where(hashes == measured[:, None], NO_KEY, waiting)
        least, lane, waiting = _pop_least(waiting)
        limit = _key_limit(nearest, tile_mask)
        open_rows = (least <= limit) & ~unsure
        more = tl.max(open_rows.to(tl.int32))
        if not FINE and more > 0:
            unsure |= tl.sum((waiting <= limit[:, None]).to(tl.int32), 1) >= SPARE_CANDIDATES
            open_rows &= ~unsure
            more = tl.max(open_rows.to(tl.int32))
    # A lane whose second key is also close may hide a third, so all its neurons are measured.
    crowded = (second <= _key_limit(nearest, tile_mask)[:, None]) & ~unsure[:, None]
    queue = tl.where(crowded, line[:, None] * LANES + lanes, NO_KEY)
    place = tl.min(queue)
    while place < NO_KEY:
        here, ban = line == place // LANES, tl.arange(0, 16)
        its_bmu = tl.max(tl.where(here, bmu, -1))
        banned = tl.load(neighbours + its_bmu * 8 + ban, (ban < 8) & (slot == 2), -1).to(tl.int32)
        one, its_distance = _scan_lane(
            rows, tl.max(tl.where(here, row, -1)), place % LANES, tl.where(ban < 8, banned, its_bmu),
            weights, stretch, seating, features, tiles, REDUCTION,
        )  # fmt: skip
        best, nearest = _nearer(
            best, nearest, tl.where(here, one, NO_KEY), tl.where(here, its_distance, INFINITY)
        )
        place = tl.min(tl.where(queue > place, queue, NO_KEY))
    return best, nearest, unsure


@triton.jit
def nearest_neighbour(
    rows: Block, row: Block, weights: Block, stretch: Block, neighbours: Block, bmu: Block, features: int,
    REDUCTION: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """Each row's nearest neuron among those adjacent to its BMU, and the distance."""
    best, nearest = tl.full(row.shape, -1, tl.int32), tl.full(row.shape, INFINITY, tl.float64)
    for side in range(8):
        neuron = tl.load(neighbours + bmu * 8 + side, bmu >= 0, -1).to(tl.int32)
        distance = _measure(rows, row, weights, neuron, stretch, features, REDUCTION)
        best, nearest = _nearer(best, nearest, neuron, distance)
    return best, nearest
