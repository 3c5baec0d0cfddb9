"""The breeding loops on CUDA: one launch gathers and crosses the parents, and one mutates.

The others are the torch definitions.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gsom.kernels.breeding.torch_backend import (
    WORD_BITS,
    copies,
    count,
    cross_in_order,
    fill,
    pareto_ranks,
    rearrange,
    winners,
)

__all__ = [
    "copies",
    "count",
    "cross_at_cuts",
    "cross_by_mask",
    "cross_in_order",
    "fill",
    "flip",
    "nudge",
    "pareto_ranks",
    "rearrange",
    "winners",
]

_TILE_GENES = 2048
_SITES_A_PROGRAM = 256
_WORD_BITS = tl.constexpr(WORD_BITS)


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor) -> Tensor:
    return _cross(pool, parents, cuts, by_mask=False)


def cross_by_mask(pool: Tensor, parents: Tensor, words: Tensor) -> Tensor:
    return _cross(pool, parents, words, by_mask=True)


def flip(bits: Tensor, sites: Tensor) -> None:
    hits = sites.numel()
    with torch.cuda.device_of(bits):
        flip_kernel[(-(-hits // _SITES_A_PROGRAM),)](
            bits, sites, bits.numel(), hits, _SITES_A_PROGRAM, enable_fp_fusion=False
        )


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    hits = sites.numel()
    with torch.cuda.device_of(values):
        nudge_kernel[(-(-hits // _SITES_A_PROGRAM),)](
            values,
            sites,
            steps,
            limits,
            values.numel(),
            hits,
            limits.shape[1],
            _SITES_A_PROGRAM,
            enable_fp_fusion=False,
        )


def _cross(pool: Tensor, parents: Tensor, table: Tensor, *, by_mask: bool) -> Tensor:
    searches, population, genes = pool.shape
    _, pairs, entries = table.shape
    children = torch.empty_like(pool)
    columns = min(max(16, 1 << (genes - 1).bit_length()), _TILE_GENES)
    rows = _TILE_GENES // columns
    programs = -(-searches * pairs // rows) * -(-genes // columns)
    sizes = (searches * pairs, pairs, population, genes)
    with torch.cuda.device_of(pool):
        cross_kernel[(programs,)](
            pool, parents, table, children, *sizes, entries, by_mask, rows, columns, enable_fp_fusion=False
        )
    return children


@triton.jit(do_not_specialize=["table", "all_pairs", "pairs", "population"])
def cross_kernel(  # type: ignore[no-untyped-def]
    pool,
    parents,
    table,
    children,
    all_pairs,
    pairs,
    population,
    genes,
    ENTRIES: tl.constexpr,
    BY_MASK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    tiles = (genes + COLUMNS - 1) // COLUMNS
    row = (tl.program_id(0) // tiles).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    gene = (tl.program_id(0) % tiles) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    search, pair, real = row // pairs, row % pairs, row < all_pairs
    inside = real & (gene < genes)
    if BY_MASK:
        word = tl.load(table + row * ENTRIES + gene // _WORD_BITS, mask=inside, other=0)
        swap = ((word >> (gene % _WORD_BITS)) & 1) != 0
    else:
        passed = tl.zeros((ROWS, COLUMNS), tl.int32)
        for point in range(ENTRIES):
            cut = tl.load(table + row * ENTRIES + point, mask=real, other=0).to(tl.int32)
            passed += (gene >= cut).to(tl.int32)
        swap = (passed & 1) != 0
    couple = parents + search * 2 * pairs + pair
    first_row = search * population + tl.load(couple, mask=real, other=0)
    second_row = search * population + tl.load(couple + pairs, mask=real, other=0)
    first = tl.load(pool + first_row * genes + gene, mask=inside)
    second = tl.load(pool + second_row * genes + gene, mask=inside)
    child = search * population + pair
    tl.store(children + child * genes + gene, tl.where(swap, second, first), mask=inside)
    has_sibling = inside & (pair + pairs < population)
    tl.store(children + (child + pairs) * genes + gene, tl.where(swap, first, second), mask=has_sibling)


@triton.jit
def _block_of_sites(sites, length, hits, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    hit = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    place = tl.load(sites + hit, mask=hit < hits, other=1) - 1
    return hit, place, (hit < hits) & (place < length)


@triton.jit(do_not_specialize=["sites", "length", "hits"])
def flip_kernel(bits, sites, length, hits, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    _, place, real = _block_of_sites(sites, length, hits, BLOCK)
    tl.store(bits + place, tl.load(bits + place, mask=real, other=0) ^ 1, mask=real)


@triton.jit(do_not_specialize=["sites", "steps", "length", "hits", "genes"])
def nudge_kernel(  # type: ignore[no-untyped-def]
    values, sites, steps, limits, length, hits, genes, BLOCK: tl.constexpr
):
    hit, place, real = _block_of_sites(sites, length, hits, BLOCK)
    unit = limits + place % genes
    moved = tl.load(values + place, mask=real) + tl.load(steps + hit, mask=real) * tl.load(unit)
    bounded = tl.minimum(tl.maximum(moved, tl.load(unit + genes)), tl.load(unit + 2 * genes))
    tl.store(values + place, bounded, mask=real)
