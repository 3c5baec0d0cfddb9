"""The second half of the CUDA search: measure in float64 the neurons that the screen could not rule out."""

import triton
import triton.language as tl
from triton.language import tensor as Block

from gsom.kernels.search.contract import Query
from gsom.kernels.search.triton_screen import (
    ABSOLUTES,
    LANES,
    NO_KEY,
    ROUNDING,
    SQUARES,
    STEP,
    neuron_in,
    sweep,
)

RIVALS = tl.constexpr(int(Query.RIVALS))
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
    neurons: int, features: int, cols: int, pitch: int, tiles: int, REDUCTION: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """The nearest neuron to one row among all of one lane, but for the 16 `banned`."""
    best, nearest = tl.full((64,), -1, tl.int32), tl.full((64,), INFINITY, tl.float64)
    for start in range(0, tiles, 64):
        neuron = neuron_in((start + tl.arange(0, 64)) * LANES + lane, neurons, cols, pitch)
        neuron = tl.where(tl.max((neuron[:, None] == banned[None, :]).to(tl.int32), 1) > 0, -1, neuron)
        distance = _measure(rows, row + neuron * 0, weights, neuron, stretch, features, REDUCTION)
        best, nearest = _nearer(best, nearest, neuron, distance)
    least = tl.min(nearest)
    return tl.min(tl.where(nearest == least, best, neurons)), least


@triton.jit(
    do_not_specialize=[
        "count",
        "neurons",
        "features",
        "span",
        "cols",
        "pitch",
        "tiles",
        "tile_mask",
        "query",
    ],
    do_not_specialize_on_alignment=["rows", "weights"],
)
def search_kernel(
    rows: Block, weights: Block, centre: Block, stretch: Block, coded: Block, terms: Block, scratch: Block,
    neighbours: Block, found: Block, distances: Block,
    count: int, neurons: int, features: int, span: int, cols: int, pitch: int, tiles: int, tile_mask: int,
    query: int, ROWS: tl.constexpr, REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr,
) -> None:  # fmt: skip
    """Match ROWS rows. Distances come out still multiplied by the packed metric's gain."""
    line, lanes = tl.arange(0, ROWS), tl.arange(0, LANES)[None, :]
    row = tl.program_id(0) * ROWS + line
    first, second, usable = sweep(
        rows, tl.where(row < count, row, -1), centre, stretch, coded, terms, scratch,
        features, span, tiles, tile_mask, ROWS, REDUCTION, WIDTH, WIDE,
    )  # fmt: skip
    first, second = tl.where(usable[:, None], first, NO_KEY), tl.where(usable[:, None], second, NO_KEY)
    bmu = tl.full((ROWS,), -1, tl.int32)
    for slot in range(query):
        best, nearest = tl.full((ROWS,), -1, tl.int32), tl.full((ROWS,), INFINITY, tl.float64)
        if (query == RIVALS) & (slot == 1):
            for side in range(8):
                neuron = tl.load(neighbours + bmu * 8 + side, bmu >= 0, -1).to(tl.int32)
                first = _without(first, neuron, cols, pitch, tile_mask)
                distance = _measure(rows, row, weights, neuron, stretch, features, REDUCTION)
                best, nearest = _nearer(best, nearest, neuron, distance)
        else:
            least, lane, waiting = _pop_least(first)
            open_rows = least <= _key_limit(nearest, tile_mask)
            while tl.max(open_rows.to(tl.int32)) > 0:
                neuron = neuron_in((least & tile_mask) * LANES + lane, neurons, cols, pitch)
                neuron = tl.where(open_rows, neuron, -1)
                distance = _measure(rows, row, weights, neuron, stretch, features, REDUCTION)
                best, nearest = _nearer(best, nearest, neuron, distance)
                least, lane, waiting = _pop_least(waiting)
                open_rows = least <= _key_limit(nearest, tile_mask)
            # A lane whose second key is also close may hide a third. That is rare, so go one lane at a time.
            crowded = second <= _key_limit(nearest, tile_mask)[:, None]
            queue = tl.where(crowded, line[:, None] * LANES + lanes, NO_KEY)
            place = tl.min(queue)
            while place < NO_KEY:
                here, ban = line == place // LANES, tl.arange(0, 16)
                its_winner = tl.max(tl.where(here, bmu, -1))
                banned = tl.load(neighbours + its_winner * 8 + ban, (ban < 8) & (slot == 2), -1).to(tl.int32)
                one, its_distance = _scan_lane(
                    rows, tl.program_id(0) * ROWS + place // LANES, place % LANES,
                    tl.where(ban < 8, banned, its_winner), weights, stretch,
                    neurons, features, cols, pitch, tiles, REDUCTION,
                )  # fmt: skip
                best, nearest = _nearer(
                    best, nearest, tl.where(here, one, neurons), tl.where(here, its_distance, INFINITY)
                )
                place = tl.min(tl.where(queue > place, queue, NO_KEY))
        if slot == 0:
            bmu = best
            first = _without(first, bmu, cols, pitch, tile_mask)
        out = row.to(tl.int64) * query + slot
        tl.store(found + out, best.to(tl.int64), row < count)
        tl.store(distances + out, tl.sqrt(nearest) if REDUCTION == SQUARES else nearest, row < count)


@triton.jit
def _without(keys: Block, neuron: Block, cols: int, pitch: int, tile_mask: int) -> Block:
    slot = tl.where(neuron >= 0, neuron // cols * pitch + neuron % cols, -1)
    return tl.where((keys & tile_mask) * LANES + tl.arange(0, LANES)[None, :] == slot[:, None], NO_KEY, keys)
