"""The search on the CPU: an int16 product screens every neuron, and float64 settles the close ones."""

import math
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numpy import ndarray
from torch import Tensor

from gsom.kernels.search import simd
from gsom.kernels.search.contract import ABSOLUTES, REDUCTIONS, SQUARES, Codebook, Match, Wanted
from gsom.kernels.search.simd import PANEL, SCAN, TILE_ROWS

# Each vector is scaled to this length before rounding, so that a product of two stays within int32.
_LENGTH = 32700.0
_ROUNDING = 2.0**-20  # more than float32 loses, relative to the terms of one score
_HUGE = 1e15  # a longer vector would overflow float32: it skips the screen
_TINY = 1e-30  # covers underflow
_WORK_FOR_A_THREAD = 2**19
# Sums may be reordered, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True, "nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy",
}  # fmt: skip
_INNER: dict[str, Any] = {**_OPTIONS, "_nrt": False, "forceinline": True}  # no reference counting per row


def search(rows: Tensor, codebook: Codebook, wanted: Wanted, gaps: bool) -> Match:
    ruler, reduction = codebook.ruler, REDUCTIONS[codebook.ruler.metric]
    weights, centre, stretch = codebook.weights.numpy(), ruler.centre.numpy(), ruler.stretch.numpy()
    if ("numba", gaps) not in codebook.packed:
        codebook.packed["numba", gaps] = _pack(weights, centre, stretch, reduction, gaps)
    panels, bias, scale = codebook.packed["numba", gaps]
    neuron, distance = np.empty((len(rows), wanted), np.int64), np.empty((len(rows), wanted))
    workers = _workers(len(rows) * (weights.size + 20 * len(weights) + 5000))
    tiles = max(min(panels.shape[1] // 16, 8, -(-len(rows) // TILE_ROWS)), 1)  # wide panels are worth reusing
    scores = _aligned((workers, tiles * TILE_ROWS, len(bias)), np.float32)
    # A parallel region wakes every thread, which costs more than a small search and stalls on a busy machine.
    kernel, scores = (_search, scores) if workers > 1 else (_search_span, scores[0])
    kernel(
        rows.numpy(), weights, centre, stretch, reduction, gaps, ruler.gain,
        codebook.grid.neighbours().numpy(), panels, bias, scale, scores, neuron, distance,
    )  # fmt: skip
    return Match(torch.from_numpy(neuron), torch.from_numpy(distance))


def sum_pulls(rows: Tensor, weights: Tensor, neuron: Tensor, strength: Tensor | None, gaps: bool) -> Tensor:
    features = rows.shape[1]
    sums = np.zeros((len(weights), 2 * features if gaps else features + 1))
    force = np.empty((0, 0)) if strength is None else strength.numpy()
    workers = _workers(neuron.numel() * features * 8)
    arguments = rows.numpy(), weights.numpy(), neuron.numpy(), force, gaps, sums
    _sum_pulls(*arguments, workers) if workers > 1 else _sum_span(*arguments, 0, len(weights))
    return torch.from_numpy(sums)


def _workers(work: int) -> int:
    return max(1, min(torch.get_num_threads(), work // _WORK_FOR_A_THREAD))


def _aligned(shape: tuple[int, ...], dtype: type) -> ndarray:
    """Uninitialised 32-bit memory that starts on a cache line, as torch's does and NumPy's need not."""
    return torch.empty(shape, dtype=torch.int32).numpy().view(dtype)


def _pack(
    weights: ndarray, centre: ndarray, stretch: ndarray, reduction: int, gaps: bool
) -> tuple[ndarray, ...]:
    neurons, features = weights.shape
    words = features if gaps or reduction != SQUARES else (features + 1) // 2
    padded = -(-neurons // SCAN) * SCAN
    panels = _aligned((padded // PANEL, words, PANEL), np.int32)
    bias, scale = _aligned((2, padded), np.float32)
    _fill_panels(weights, centre, stretch, reduction, gaps, panels, bias, scale)
    return panels, bias, scale


@njit(**_INNER)
def _place(point: ndarray, centre: ndarray, stretch: ndarray, placed: ndarray) -> tuple[float, float]:
    """Write the centred, stretched point with 0 for a gap. Gives its squared length and stretch in use."""
    squared = used = 0.0
    for f in range(len(point)):
        present = point[f] == point[f]
        value = (point[f] - centre[f]) * stretch[f] if present else 0.0
        placed[f] = value
        squared += value * value
        used += stretch[f] if present else 0.0
    return squared, used


@njit(**_INNER)
def _round(placed: ndarray, length: float, halves: ndarray) -> float:
    """Write `placed` as int16, and give what one unit stands for."""
    factor = _LENGTH / length if _TINY < length < _HUGE else 0.0
    for f in range(len(halves)):
        halves[f] = np.int32((placed[f] * factor if factor else 0.0) + 32768.5) - 32768  # rint is a call
    return length / _LENGTH if factor else 0.0


@njit(**_OPTIONS)
def _fill_panels(
    weights: ndarray, centre: ndarray, stretch: ndarray, reduction: int, gaps: bool,
    panels: ndarray, bias: ndarray, scale: ndarray,
) -> None:  # fmt: skip
    features, words = weights.shape[1], panels.shape[1]
    placed, word = np.zeros(2 * words), np.zeros(words, np.int32)
    halves, floats = word.view(np.int16), word.view(np.float32)
    for j in range(len(bias)):
        bias[j], scale[j] = np.inf, 0
        if j < len(weights):
            squared, _ = _place(weights[j], centre, stretch, placed)
            extra = 0.0
            if reduction == SQUARES:
                # Against a row's marks of its gaps, these take the missing features out of |w|².
                for f in range(features if gaps else 0):
                    placed[features + f] = 0.5 * placed[f] ** 2
                    extra += placed[features + f] ** 2
                scale[j] = -2 * _round(placed, math.sqrt(squared + extra), halves)
                bias[j] = squared * (1 - _ROUNDING)
            else:
                for f in range(features):
                    floats[f] = placed[f] if squared < _HUGE**2 else 0.0
                scale[j] = 1 - _ROUNDING * (1 + features / 8)
                bias[j] = -_ROUNDING * math.sqrt(squared * features)
            if not squared + extra < _HUGE**2:
                bias[j] = -(_HUGE**2) * 1e8
        for k in range(words):
            panels[j // PANEL, k, j % PANEL] = word[k]


@njit(**_INNER)
def _measure(row: ndarray, weight: ndarray, stretch: ndarray, reduction: int) -> float:
    """The float64 distance, squared under SQUARES."""
    total = 0.0
    if reduction == SQUARES:
        for f in range(len(row)):
            offset = (row[f] - weight[f]) * stretch[f]
            total += offset * offset if offset == offset else 0.0
    else:
        for f in range(len(row)):
            offset = abs(row[f] - weight[f]) * stretch[f]
            if offset > 0:
                total = total + offset if reduction == ABSOLUTES else max(total, offset)
    return total


@njit(**_INNER)
def _settle(
    row: ndarray, weights: ndarray, stretch: ndarray, reduction: int, scores: ndarray, shift: float
) -> tuple[int, float]:
    """The nearest neuron among those with a finite score, given that score + shift <= distance."""
    least: float = simd.lowest(scores, 0, len(scores))  # type: ignore[call-arg]
    if least == np.inf:
        return -1, np.inf
    start = 0
    while not simd.within(scores, start, least):
        start += SCAN
    first = start + simd.lowest_bit(simd.within(scores, start, least))
    best, nearest = first, _measure(row, weights[first], stretch, reduction)
    limit = min(nearest - shift + _ROUNDING * (nearest + abs(shift)) + _TINY, 3e38)
    for start in range(0, len(scores), SCAN):
        flags = simd.within(scores, start, limit)
        while flags:
            j = start + simd.lowest_bit(flags)
            flags &= flags - 1
            if j != first:
                distance = _measure(row, weights[j], stretch, reduction)
                if distance < nearest or (distance == nearest and j < best):
                    best, nearest = j, distance
    return best, nearest


@njit(**_INNER)
def _resolve(
    row: ndarray, weights: ndarray, stretch: ndarray, reduction: int, neighbours: ndarray,
    scores: ndarray, shift: float, neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    """Fill one row of the match from its scores."""
    winner, distance[0] = _settle(row, weights, stretch, reduction, scores, shift)
    neuron[0] = winner
    scores[winner] = np.inf
    if len(neuron) == Wanted.RIVALS.value:
        for j in neighbours[winner]:
            if j >= 0:
                scores[j] = np.inf
                found = _measure(row, weights[j], stretch, reduction)
                if found < distance[1] or (found == distance[1] and j < neuron[1]):
                    neuron[1], distance[1] = j, found
    if len(neuron) > 1:
        neuron[-1], distance[-1] = _settle(row, weights, stretch, reduction, scores, shift)


@njit(**_OPTIONS)
def _search_span(
    rows: ndarray, weights: ndarray, centre: ndarray, stretch: ndarray, reduction: int, gaps: bool,
    gain: float, neighbours: ndarray, panels: ndarray, bias: ndarray, scale: ndarray, scores: ndarray,
    neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    features, words, (block, padded) = rows.shape[1], panels.shape[1], scores.shape
    coded, placed = np.zeros((block, words), np.int32), np.zeros(2 * words)
    halves, floats = coded.view(np.int16), coded.view(np.float32)
    row_scale, shift = np.zeros(block, np.float32), np.zeros(block)
    # Rounding moves each vector by at most half of √(2·words); sums that start there are upper bounds.
    slack = int(math.sqrt(2 * words) * (_LENGTH + math.sqrt(words)) + _ROUNDING * _LENGTH**2) + 1
    for base in range(0, len(rows), block):
        count = min(block, len(rows) - base)
        for r in range(count):
            row = rows[base + r]
            squared, used = _place(row, centre, stretch, placed)
            if reduction == SQUARES:
                missing = 0.0
                for f in range(features if gaps else 0):
                    placed[features + f] = row[f] != row[f]
                    missing += placed[features + f]
                row_scale[r], shift[r] = _round(placed, math.sqrt(squared + missing), halves[r]), squared
                shift[r] -= _TINY * _HUGE if squared + missing < _TINY else 0.0
            else:
                for f in range(features):
                    floats[r, f] = placed[f] if row[f] == row[f] and squared < _HUGE**2 else np.nan
                row_scale[r], shift[r] = 1, -_ROUNDING * math.sqrt(squared * features)
            if not squared < _HUGE**2:
                shift[r] = -1e300
            if not used:
                shift[r] = np.nan
        for j in range(0, padded, PANEL):
            for r in range(0, count, TILE_ROWS):
                if reduction == SQUARES:
                    simd.product_tile(
                        coded, row_scale, r, panels, bias, scale, j, words, slack, scores, padded
                    )
                elif reduction == ABSOLUTES:
                    simd.absolute_tile(coded, row_scale, r, panels, bias, scale, j, words, 0, scores, padded)
                else:
                    simd.largest_tile(coded, row_scale, r, panels, bias, scale, j, words, 0, scores, padded)
        for i in range(base, base + count):
            for slot in range(neuron.shape[1]):
                neuron[i, slot], distance[i, slot] = -1, np.inf
            if not math.isnan(shift[i - base]):
                found = scores[i - base], shift[i - base], neuron[i], distance[i]
                _resolve(rows[i], weights, stretch, reduction, neighbours, *found)
            for slot in range(neuron.shape[1]):
                distance[i, slot] = (
                    math.sqrt(distance[i, slot]) if reduction == SQUARES else distance[i, slot]
                ) / gain


@njit(parallel=True, nogil=True, cache=True)
def _search(
    rows: ndarray, weights: ndarray, centre: ndarray, stretch: ndarray, reduction: int, gaps: bool,
    gain: float, neighbours: ndarray, panels: ndarray, bias: ndarray, scale: ndarray, scores: ndarray,
    neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    workers = len(scores)
    for worker in prange(workers):
        start, stop = len(rows) * np.int64(worker) // workers, len(rows) * (np.int64(worker) + 1) // workers
        _search_span(
            rows[start:stop], weights, centre, stretch, reduction, gaps, gain, neighbours,
            panels, bias, scale, scores[worker], neuron[start:stop], distance[start:stop],
        )  # fmt: skip


@njit(**_OPTIONS)
def _sum_span(
    rows: ndarray, weights: ndarray, neuron: ndarray, strength: ndarray, gaps: bool, sums: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    features = rows.shape[1]
    for i in range(len(rows)):
        for slot in range(neuron.shape[1]):
            j, force = neuron[i, slot], strength[i, slot] if len(strength) else 1.0
            if not start <= j < stop or force == 0:
                continue
            for f in range(features):
                offset = rows[i, f] - weights[j, f]
                sums[j, f] += force * offset if offset == offset else 0.0
            if gaps:
                for f in range(features):
                    sums[j, features + f] += abs(force) if rows[i, f] == rows[i, f] else 0.0
            else:
                sums[j, features] += abs(force)


@njit(parallel=True, nogil=True, cache=True)
def _sum_pulls(
    rows: ndarray, weights: ndarray, neuron: ndarray, strength: ndarray, gaps: bool, sums: ndarray,
    workers: int,
) -> None:  # fmt: skip
    """Each worker owns a range of neurons, so the order of addition is the same for any number of them."""
    for worker in prange(workers):
        start = len(weights) * np.int64(worker) // workers
        stop = len(weights) * (np.int64(worker) + 1) // workers
        _sum_span(rows, weights, neuron, strength, gaps, sums, start, stop)
