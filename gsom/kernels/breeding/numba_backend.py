"""The breeding loops on the CPU. They are bound by memory, so one thread runs them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from gsom.kernels.breeding.torch_backend import FIRST_MIX, SECOND_MIX, STRIDE, WORD_BITS

_compiled = njit(cache=True, nogil=True, error_model="numpy")
# Parents lie anywhere in memory, so each is asked for this many pairs before it is needed.
_PAIRS_AHEAD = 6
_SHORT_ROW = 128  # bytes; up to here, picking each gene took half as long as copying stretches


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    _fill(table.numpy().ravel(), seed, low, span)


def count(bits: Tensor) -> Tensor:
    counts = np.empty(bits.shape[:-1], np.int64)
    _count(bits.numpy().view(np.uint8).reshape(-1, bits.shape[-1]), counts.reshape(-1))
    return torch.from_numpy(counts)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    return torch.from_numpy(_winners(scores.numpy(), contestants.numpy()))


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor, count: int) -> Tensor:
    short = cuts.shape[2] == 1 and pool.shape[2] * pool.itemsize <= _SHORT_ROW
    return _cross(_cross_short if short else _cross_at_cuts, pool, parents, cuts, count)


def cross_by_mask(pool: Tensor, parents: Tensor, words: Tensor, count: int) -> Tensor:
    return _cross(_cross_by_mask, pool, parents, words, count)


def flip(bits: Tensor, sites: Tensor) -> None:
    _flip(bits.numpy().ravel(), sites.numpy())


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    _nudge(values.numpy().ravel(), sites.numpy(), steps.numpy(), limits.numpy())


def _cross(loop: Callable[..., None], pool: Tensor, parents: Tensor, table: Tensor, count: int) -> Tensor:
    source = pool.numpy()
    # NumPy asks the system for huge pages, which a large new array fills several times faster.
    children = np.empty((len(source), count, source.shape[2]), source.dtype)
    loop(source, parents.numpy(), table.numpy(), children)
    return torch.from_numpy(children)


@_compiled
def _fill(table: np.ndarray, seed: int, low: float, span: float) -> None:
    state = np.uint64(seed)
    for place in range(len(table)):
        state += np.uint64(STRIDE)
        word = (state ^ (state >> np.uint64(30))) * np.uint64(FIRST_MIX)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(SECOND_MIX)
        table[place] = low + span * 2.0**-53 * np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(11))


@_compiled
def _count(bits: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(bits)):
        total = np.int32(0)
        for gene in range(bits.shape[1]):
            total = np.int32(total + (bits[row, gene] != 0))
        counts[row] = total


@_compiled
def _winners(scores: np.ndarray, contestants: np.ndarray) -> np.ndarray:
    searches, count, size = contestants.shape
    chosen = contestants[:, :, 0].copy()
    for search in range(searches):
        score, leaders = scores[search], chosen[search]
        for round_ in range(1, size):
            for match in range(count):
                leader, rival = leaders[match], contestants[search, match, round_]
                # Arithmetic, since a branch here is mispredicted every other time.
                wins = score[np.uint64(rival)] > score[np.uint64(leader)]
                leaders[match] = leader + (rival - leader) * wins
    return chosen


def _memcpy(typing_context: Any, target: Any, source: Any, length: Any) -> Any:
    """memcpy between two addresses: a slice assignment costs more than copying a short row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, origin = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, to, origin, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), build


def _llvm_prefetch(typing_context: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for_reading, all_levels, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(
            prefetch, [builder.inttoptr(arguments[0], cgutils.voidptr_t), for_reading, all_levels, as_data]
        )

    return types.void(types.int64), build


_copy: Any = intrinsic(_memcpy)
_prefetch: Any = intrinsic(_llvm_prefetch)


@njit(cache=True, inline="always")
def _ask_ahead(source: np.int64, row: int, parents: np.ndarray, pair: int) -> None:
    pairs = len(parents) // 2
    ahead = min(pair + _PAIRS_AHEAD, pairs - 1)
    for line in range(0, min(row, 256) + 1, 64):
        _prefetch(source + parents[ahead] * row + line)
        _prefetch(source + parents[ahead + pairs] * row + line)


@_compiled
def _cross_at_cuts(pool: np.ndarray, parents: np.ndarray, cuts: np.ndarray, children: np.ndarray) -> None:
    searches, pairs, points = cuts.shape
    count, genes = children.shape[1:]
    row = genes * pool.itemsize
    for search in range(searches):
        source, target = np.int64(pool[search].ctypes.data), np.int64(children[search].ctypes.data)
        couples = parents[search]
        for pair in range(pairs):
            _ask_ahead(source, row, couples, pair)
            own, other = source + couples[pair] * row, source + couples[pair + pairs] * row
            for child in range(pair, count, pairs):
                _copy(target + child * row, own, row)
                for point in range(0, points, 2):
                    start = cuts[search, pair, point] * pool.itemsize
                    stop = cuts[search, pair, point + 1] * pool.itemsize if point + 1 < points else row
                    _copy(target + child * row + start, other + start, stop - start)
                own, other = other, own


@_compiled
def _cross_short(pool: np.ndarray, parents: np.ndarray, cuts: np.ndarray, children: np.ndarray) -> None:
    searches, pairs, _ = cuts.shape
    count, genes = children.shape[1:]
    for search in range(searches):
        source, couples = np.int64(pool[search].ctypes.data), parents[search]
        for pair in range(pairs):
            _ask_ahead(source, genes * pool.itemsize, couples, pair)
            own, other = np.uint64(couples[pair]), np.uint64(couples[pair + pairs])
            cut = np.int16(cuts[search, pair, 0])
            for child in range(pair, count, pairs):
                for gene in range(genes):
                    head, tail = pool[search, own, gene], pool[search, other, gene]
                    children[search, np.uint64(child), gene] = head if np.int16(gene) < cut else tail
                own, other = other, own


@_compiled
def _cross_by_mask(pool: np.ndarray, parents: np.ndarray, words: np.ndarray, children: np.ndarray) -> None:
    searches, pairs, length = words.shape
    count, genes = children.shape[1:]
    # Each byte of a word picks eight genes' masks from a table, so that the loop over genes is plain.
    by_byte = np.empty((256, 8), pool.dtype)
    for byte in range(256):
        for bit in range(8):
            by_byte[byte, bit] = -((byte >> bit) & 1)
    swap, width = np.empty(length * WORD_BITS, pool.dtype), 8 * pool.itemsize
    swap_at, by_byte_at = np.int64(swap.ctypes.data), np.int64(by_byte.ctypes.data)
    for search in range(searches):
        source, couples = np.int64(pool[search].ctypes.data), parents[search]
        for pair in range(pairs):
            _ask_ahead(source, genes * pool.itemsize, couples, pair)
            for place in range((genes + 7) // 8):
                byte = (words[search, pair, place // 4] >> (8 * (place % 4))) & 255
                _copy(swap_at + place * width, by_byte_at + byte * width, width)
            own, other = couples[pair], couples[pair + pairs]
            for child in range(pair, count, pairs):
                for gene in range(genes):
                    kept = pool[search, own, gene]
                    children[search, child, gene] = kept ^ ((kept ^ pool[search, other, gene]) & swap[gene])
                own, other = other, own


@_compiled
def _flip(bits: np.ndarray, sites: np.ndarray) -> None:
    for site in sites:
        if site <= len(bits):
            bits[site - 1] ^= 1


@_compiled
def _nudge(values: np.ndarray, sites: np.ndarray, steps: np.ndarray, limits: np.ndarray) -> None:
    for hit, site in enumerate(sites):
        if site <= len(values):
            gene = np.uint64(site - 1) % np.uint64(limits.shape[1])
            moved = values[site - 1] + steps[hit] * limits[0, gene]
            values[site - 1] = min(max(moved, limits[1, gene]), limits[2, gene])
