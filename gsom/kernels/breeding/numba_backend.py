"""The breeding loops on the CPU. They are bound by memory, so one thread runs them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from gsom.kernels.breeding.torch_backend import FIRST_MIX, SECOND_MIX, SHORT_ROW, STRIDE, WORD_BITS
from gsom.kernels.numba_tools import jit

_compiled = jit(nogil=True, error_model="numpy")
# Parents lie anywhere in memory, so each is asked for this many pairs before it is needed.
_PAIRS_AHEAD = 6


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    _fill(table.numpy().ravel(), seed, low, span)


def count(bits: Tensor) -> Tensor:
    counts = np.empty(bits.shape[:-1], np.int64)
    _count(bits.numpy().view(np.uint8).reshape(-1, bits.shape[-1]), counts.reshape(-1))
    return torch.from_numpy(counts)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    table = contestants.numpy()
    chosen = table[:, :, 0].copy()
    _winners(scores.numpy(), table, chosen)
    return torch.from_numpy(chosen)


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor) -> Tensor:
    short = cuts.shape[2] == 1 and pool.shape[2] * pool.itemsize <= SHORT_ROW
    return _cross(_cross_short if short else _cross_at_cuts, pool, parents, cuts)


def cross_by_mask(pool: Tensor, parents: Tensor, words: Tensor) -> Tensor:
    return _cross(_cross_by_mask, pool, parents, words)


def cross_in_order(pool: Tensor, parents: Tensor, stretches: Tensor) -> Tensor:
    return _cross(_cross_in_order, pool, parents, stretches)


def flip(bits: Tensor, sites: Tensor) -> None:
    _flip(bits.numpy().ravel(), sites.numpy())


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    _nudge(values.numpy().ravel(), sites.numpy(), steps.numpy(), limits.numpy())


def rearrange(chromosomes: Tensor, moves: Tensor) -> Tensor:
    source = chromosomes.numpy()
    mutants, rows = source.copy(), (-1, source.shape[-1])
    _rearrange(source.reshape(rows), moves.numpy().reshape(-1, 4), mutants.reshape(rows))
    return torch.from_numpy(mutants)


def copies(pool: Tensor) -> Tensor:
    source = pool.numpy()
    repeats = np.zeros(source.shape[:2], np.bool_)
    slots = np.empty(2 << source.shape[1].bit_length(), np.int64)
    _copies(source, np.empty(source.shape[2], np.int64), np.empty(source.shape[1], np.int64), slots, repeats)
    return torch.from_numpy(repeats)


def pareto_ranks(scores: Tensor) -> Tensor:
    searches, _, population = scores.shape
    ranks = np.empty((searches, population), np.int32)
    _pareto_ranks(scores.numpy(), np.empty(population, np.int32), ranks)
    return torch.from_numpy(ranks.astype(np.int64))


def _cross(loop: Callable[..., None], pool: Tensor, parents: Tensor, table: Tensor) -> Tensor:
    source = pool.numpy()
    # NumPy asks the system for huge pages, which a large new array fills several times faster.
    children = np.empty(source.shape, source.dtype)
    loop(source, parents.numpy(), table.numpy(), children)
    return torch.from_numpy(children)


@jit(inline="always")
def _mixed(state: np.uint64) -> np.uint64:
    word = (state ^ (state >> np.uint64(30))) * np.uint64(FIRST_MIX)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(SECOND_MIX)
    return word ^ (word >> np.uint64(31))


@_compiled
def _fill(table: np.ndarray, seed: int, low: float, span: float) -> None:
    state = np.uint64(seed)
    for place in range(len(table)):
        state += np.uint64(STRIDE)
        table[place] = low + span * 2.0**-53 * np.int64(_mixed(state) >> np.uint64(11))


@_compiled
def _count(bits: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(bits)):
        total = np.int32(0)
        for gene in range(bits.shape[1]):
            total = np.int32(total + (bits[row, gene] != 0))
        counts[row] = total


@_compiled
def _winners(scores: np.ndarray, contestants: np.ndarray, chosen: np.ndarray) -> None:
    searches, count, size = contestants.shape
    for search in range(searches):
        score, leaders = scores[search], chosen[search]
        for round_ in range(1, size):
            for match in range(count):
                leader, rival = leaders[match], contestants[search, match, round_]
                # Arithmetic, since a branch here is mispredicted every other time.
                wins = score[np.uint64(rival)] > score[np.uint64(leader)]
                leaders[match] = leader + (rival - leader) * wins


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


@jit(inline="always")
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
def _cross_in_order(
    pool: np.ndarray, parents: np.ndarray, stretches: np.ndarray, children: np.ndarray
) -> None:
    searches, count, genes = children.shape
    pairs, last = stretches.shape[1], np.uint64(genes - 1)
    free, rest = np.empty(genes, np.uint64), np.empty(genes, pool.dtype)
    for search in range(searches):
        for child in range(count):
            own, mate = parents[search, child], parents[search, (child + pairs) % (2 * pairs)]
            start, stop = stretches[search, child % pairs, 0], stretches[search, child % pairs, 1]
            for gene in range(genes):
                children[search, child, gene], free[gene] = pool[search, own, gene], 1
            if stop - start == genes:
                continue
            # The limit keeps a chromosome that is no permutation from reaching outside the arrays.
            for gene in range(start, stop):
                free[min(np.uint64(pool[search, own, gene]), last)] = 0
            found = np.uint64(0)
            for gene in range(genes):
                rest[found] = pool[search, mate, gene]
                found += free[min(np.uint64(rest[found]), last)]
            for gene in range(start):
                children[search, child, gene] = rest[gene]
            for gene in range(stop, genes):
                children[search, child, gene] = rest[gene - stop + start]


@_compiled
def _rearrange(source: np.ndarray, moves: np.ndarray, mutants: np.ndarray) -> None:
    for row in range(len(source)):
        start, stop, head, tail = moves[row, 0], moves[row, 1], moves[row, 2], moves[row, 3]
        for gene in range(start, stop):
            if head == 0:
                origin = start + stop - 1 - gene
            elif gene < start + tail:
                origin = gene + stop - tail - start
            else:
                origin = gene + head - tail if gene < stop - head else gene + start + head - stop
            mutants[row, np.uint64(gene)] = source[row, np.uint64(origin)]


@_compiled
def _copies(
    pool: np.ndarray, weights: np.ndarray, hashes: np.ndarray, slots: np.ndarray, repeats: np.ndarray
) -> None:
    for gene in range(len(weights)):
        weights[gene] = _mixed(np.uint64(gene + 1) * np.uint64(STRIDE))
    for search in range(len(pool)):
        for slot in range(len(slots)):
            slots[slot] = -1
        for row in range(len(hashes)):
            total = 0
            for gene in range(len(weights)):
                total += pool[search, row, gene] * weights[gene]
            hashes[row], slot = total, (total >> 32) & (len(slots) - 1)
            while slots[slot] >= 0 and hashes[slots[slot]] != total:
                slot = (slot + 1) & (len(slots) - 1)
            repeats[search, row], slots[slot] = slots[slot] >= 0, row


@_compiled
def _pareto_ranks(all_scores: np.ndarray, scratch: np.ndarray, all_ranks: np.ndarray) -> None:
    """The order has settled the first objective, so only the others are compared."""
    for search in range(len(all_scores)):
        scores, ranks, fronts = all_scores[search], all_ranks[search], 0
        objectives, second = len(scores), scores[1]
        for row in range(len(ranks)):
            tied = row > 0
            for objective in range(objectives):
                tied &= scores[objective, row] == scores[objective, row - 1]
            if tied:
                ranks[row] = ranks[row - 1]
            elif objectives == 2:
                # A front dominates the row if its newest member does, so the fronts can be bisected.
                low, high = 0, fronts
                while low < high:
                    middle = (low + high) // 2
                    low, high = (
                        (middle + 1, high) if second[scratch[middle]] >= second[row] else (low, middle)
                    )
                ranks[row], scratch[low], fronts = low, row, max(fronts, low + 1)
            else:
                rivals, third, deepest = ranks, scores[2], np.int32(-1)
                for objective in range(3, objectives):
                    other = scores[objective]
                    for rival in range(row):
                        scratch[rival] = rivals[rival] | -np.int32(other[rival] < other[row])
                    rivals = scratch
                for rival in range(row):
                    spared = (second[rival] < second[row]) | (third[rival] < third[row])
                    deepest = max(deepest, np.int32(rivals[rival] | -np.int32(spared)))
                ranks[row] = deepest + 1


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
