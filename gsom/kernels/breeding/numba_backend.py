"""The breeding loops on the CPU. They are bound by memory, so one thread runs them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from gsom.kernels.breeding.torch_backend import FIRST_MIX, SECOND_MIX, STRIDE, WORD_BITS

_compiled = njit(cache=True, nogil=True, error_model="numpy")


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    _fill(table.numpy().ravel(), seed, low, span)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    return torch.from_numpy(_winners(scores.numpy(), contestants.numpy()))


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor, count: int) -> Tensor:
    return _cross(_cross_at_cuts, pool, parents, cuts, count)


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


_copy: Any = intrinsic(_memcpy)


@_compiled
def _cross_at_cuts(pool: np.ndarray, parents: np.ndarray, cuts: np.ndarray, children: np.ndarray) -> None:
    searches, pairs, points = cuts.shape
    count, genes = children.shape[1:]
    width = pool.itemsize
    row = genes * width
    for search in range(searches):
        source = np.int64(pool[search].ctypes.data)
        target = np.int64(children[search].ctypes.data)
        for child in range(count):
            pair, mate = (child, child + pairs) if child < pairs else (child - pairs, child - pairs)
            own, other = source + parents[search, child] * row, source + parents[search, mate] * row
            _copy(target + child * row, own, row)
            for point in range(0, points, 2):
                start = cuts[search, pair, point] * width
                stop = cuts[search, pair, point + 1] * width if point + 1 < points else row
                _copy(target + child * row + start, other + start, stop - start)


@_compiled
def _cross_by_mask(pool: np.ndarray, parents: np.ndarray, words: np.ndarray, children: np.ndarray) -> None:
    searches, pairs, length = words.shape
    count, genes = children.shape[1:]
    for search in range(searches):
        for child in range(count):
            pair, mate = (child, child + pairs) if child < pairs else (child - pairs, child - pairs)
            own, other = pool[search, parents[search, child]], pool[search, parents[search, mate]]
            target = children[search, child]
            for index in range(length):
                word, base = words[search, pair, index], index * WORD_BITS
                for bit in range(min(WORD_BITS, genes - base)):
                    gene = np.uint64(base + bit)
                    target[gene] = own[gene] ^ ((own[gene] ^ other[gene]) & -((word >> bit) & 1))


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
