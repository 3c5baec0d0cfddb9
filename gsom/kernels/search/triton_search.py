"""The two kernels of the CUDA search: one packs the neurons for the screens, and one matches the rows."""

import triton
import triton.language as tl
from triton.language import tensor as Block

from gsom.kernels.search.contract import Query
from gsom.kernels.search.triton_fine import cut, fine_sweep
from gsom.kernels.search.triton_screen import (
    LANES,
    NO_KEY,
    SIDE,
    SQUARES,
    neuron_in,
    pack_tile,
    prepare,
    slot_of,
    sweep,
)
from gsom.kernels.search.triton_settle import nearest_neighbour, settle

RIVALS = tl.constexpr(int(Query.RIVALS))
GROUPS = tl.constexpr(4)  # the fine screen takes a quarter of a block's rows at a time
_SIZES = ["neurons", "features", "span", "cols", "pitch"]
_VECTORS = ["weights", "centre", "stretch"]


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=_VECTORS)
def pack_kernel(
    weights: Block, centre: Block, stretch: Block, coded: Block, terms: Block, pieces: Block, hashes: Block,
    neurons: int, features: int, span: int, cols: int, pitch: int, REDUCTION: tl.constexpr,
    WIDTH: tl.constexpr, SKIPS: tl.constexpr,
) -> None:  # fmt: skip
    """Pack one tile of neurons: `coded` and `terms` for the first screen, the other two for the fine one."""
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    neuron = neuron_in(slot, (neurons, cols, pitch, SIDE if SKIPS else 1))
    pack_tile(weights, neuron, centre, stretch, coded, terms, features, span, REDUCTION, WIDTH)
    own = pieces + tl.program_id(0).to(tl.int64) * features * (2 * LANES)
    tl.store(hashes + slot, cut(weights, neuron, stretch, features, own))


@triton.jit(
    do_not_specialize=["count", *_SIZES, "tiles", "tile_mask", "query", "unit"],
    do_not_specialize_on_alignment=["rows", *_VECTORS],
)
def search_kernel(
    rows: Block, weights: Block, centre: Block, stretch: Block, coded: Block, terms: Block, pieces: Block,
    hashes: Block, coded_rows: Block, cut_rows: Block, neighbours: Block, order: Block, plans: Block,
    found: Block, distances: Block, count: int, neurons: int, features: int, span: int, cols: int, pitch: int,
    tiles: int, tile_mask: int, query: int, unit: tl.int64,
    ROWS: tl.constexpr, REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr, SKIPS: tl.constexpr,
) -> None:  # fmt: skip
    """Match ROWS rows. `unit` holds the bits of the float64 that undoes the metric's gain.

    If it SKIPS, it takes the rows in their `order`, and only the tiles that its plan lists.
    """
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    row = tl.load(order + row, row < count, -1).to(tl.int32) if SKIPS else tl.where(row < count, row, -1)
    seating = neurons, cols, pitch, SIDE if SKIPS else 1
    prepared, usable = prepare(rows, row, centre, stretch, coded_rows, features, span, REDUCTION, WIDTH, WIDE)
    first, second = sweep(
        prepared, coded, terms, plans, features, span, tiles, tile_mask, ROWS, REDUCTION, WIDTH, WIDE, SKIPS
    )
    bmu, given_up = tl.full((ROWS,), -1, tl.int32), row < -1
    for slot in range(query):
        if (query == RIVALS) & (slot == 1):
            best, nearest = nearest_neighbour(
                rows, row, weights, stretch, neighbours, bmu, features, REDUCTION
            )
            for side in range(8):
                adjacent = tl.load(neighbours + bmu * 8 + side, bmu >= 0, -1).to(tl.int32)
                first = _without(first, adjacent, seating, tile_mask)
        else:
            wanted = (usable & ~given_up)[:, None]
            first, second = tl.where(wanted, first, NO_KEY), tl.where(wanted, second, NO_KEY)
            best, nearest, unsure = settle(
                rows, row, weights, stretch, neighbours, first, second, first, bmu, slot,
                seating, features, tiles, tile_mask, REDUCTION, False,
            )  # fmt: skip
            given_up |= unsure
        if slot == 0:
            bmu = best
            first = _without(first, bmu, seating, tile_mask)
        _store(found, distances, row, query, slot, best, nearest, unit, REDUCTION)

    GROUP: tl.constexpr = ROWS // GROUPS
    own = cut_rows + tl.program_id(0).to(tl.int64) * features * (2 * GROUP)
    for start in range(0, tl.sum(given_up.to(tl.int32)), GROUP):
        rank = tl.where(given_up, tl.cumsum(given_up.to(tl.int32), 0) - 1, -1)
        member = tl.max(tl.where(rank[None, :] == start + tl.arange(0, GROUP)[:, None], row[None, :], -1), 1)
        tl.debug_barrier()  # other threads may still read the last group, or write these rows' first results
        cut(rows, member, stretch, features, own)
        tl.debug_barrier()
        _match_finely(
            rows, member, own, weights, stretch, pieces, hashes, neighbours, found, distances,
            seating, features, tiles, tile_mask, query, unit, REDUCTION,
        )  # fmt: skip


@triton.jit
def _match_finely(
    rows: Block, row: Block, own: Block, weights: Block, stretch: Block, pieces: Block, hashes: Block,
    neighbours: Block, found: Block, distances: Block, seating: tl.tuple, features: int,
    tiles: int, tile_mask: int, query: int, unit: int, REDUCTION: tl.constexpr,
) -> None:  # fmt: skip
    bmu = tl.full(row.shape, -1, tl.int32)
    for slot in range(query):
        if (query == RIVALS) & (slot == 1):
            best, nearest = nearest_neighbour(
                rows, row, weights, stretch, neighbours, bmu, features, REDUCTION
            )
        else:
            first, second, first_hash = fine_sweep(
                own, pieces, hashes, neighbours, bmu, slot,
                seating, features, tiles, tile_mask, REDUCTION,
            )  # fmt: skip
            first, second = (
                tl.where(row[:, None] < 0, NO_KEY, first),
                tl.where(row[:, None] < 0, NO_KEY, second),
            )
            best, nearest, _ = settle(
                rows, row, weights, stretch, neighbours, first, second, first_hash, bmu, slot,
                seating, features, tiles, tile_mask, REDUCTION, True,
            )  # fmt: skip
        if slot == 0:
            bmu = best
        _store(found, distances, row, query, slot, best, nearest, unit, REDUCTION)


@triton.jit
def _store(
    found: Block, distances: Block, row: Block, query: int, slot: int, best: Block, nearest: Block, unit: int,
    REDUCTION: tl.constexpr,
) -> None:  # fmt: skip
    out, length = row.to(tl.int64) * query + slot, tl.sqrt(nearest) if REDUCTION == SQUARES else nearest
    tl.store(found + out, best.to(tl.int64), row >= 0)
    tl.store(distances + out, length * tl.cast(unit, tl.float64, bitcast=True), row >= 0)


@triton.jit
def _without(keys: Block, neuron: Block, seating: tl.tuple, tile_mask: int) -> Block:
    slot = slot_of(neuron, seating)
    return tl.where((keys & tile_mask) * LANES + tl.arange(0, LANES)[None, :] == slot[:, None], NO_KEY, keys)
