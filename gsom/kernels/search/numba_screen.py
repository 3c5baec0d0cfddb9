"""The steps of the CPU search: an int16 product screens neurons, and float64 settles the close ones."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray

from gsom.kernels.numba_tools import jit
from gsom.kernels.search import simd
from gsom.kernels.search.contract import ABSOLUTES, SQUARES, Query
from gsom.kernels.search.simd import PANEL, SCAN, TILE_ROWS

# Each vector is scaled to this length before rounding, so that a product of two stays within int32.
LENGTH = 32700.0
_ROUNDING = 2.0**-20  # more than float32 loses, relative to the terms of one score
_HUGE = 1e15  # a longer vector would overflow float32: it skips the screen
_TINY = 1e-30  # covers underflow
# Sums may be reordered, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy",
}  # fmt: skip
INNER: dict[str, Any] = {**OPTIONS, "_nrt": False, "forceinline": True}  # no reference counting per row


class Job(NamedTuple):
    """What rows are compared with, and how."""

    weights: ndarray
    centre: ndarray
    stretch: ndarray
    reduction: int
    missing: bool
    gain: float
    neighbours: ndarray


class Panels(NamedTuple):
    """Neurons as the screen reads them. Each sits in a slot, and SCAN slots in a row make a patch."""

    words: ndarray
    bias: ndarray
    scale: ndarray


class Seating(NamedTuple):
    """Which of a row's scores is whose."""

    neurons: ndarray  # of each score
    slots: ndarray  # of each neuron
    starts: ndarray  # where each patch's scores begin; -1 if it has none


class Block(NamedTuple):
    """A few rows as the screen reads them. A score plus its row's `shift` is at most the distance."""

    words: ndarray
    scale: ndarray
    shift: ndarray
    placed: ndarray  # room for one row


def aligned(shape: tuple[int, ...], dtype: type) -> ndarray:
    """Uninitialised 32-bit memory that starts on a cache line, as torch's does and NumPy's need not."""
    return torch.empty(shape, dtype=torch.int32).numpy().view(dtype)


@lru_cache(maxsize=32)
def in_order(neurons: int) -> Seating:
    slots = np.arange(-(-neurons // SCAN) * SCAN, dtype=np.int32)
    return Seating(np.where(slots < neurons, slots, np.int32(-1)), slots, slots[::SCAN].copy())


def pack(job: Job, neurons: ndarray) -> Panels:
    """`neurons` has the one in each slot, or -1."""
    features = job.weights.shape[1]
    words = features if job.missing or job.reduction != SQUARES else (features + 1) // 2
    panels = aligned((len(neurons) // PANEL, words, PANEL), np.int32)
    bias, scale = aligned((2, len(neurons)), np.float32)
    _fill_panels(
        job.weights, neurons, job.centre, job.stretch, job.reduction, job.missing, panels, bias, scale
    )
    return Panels(panels, bias, scale)


@jit(**INNER)
def _place(point: ndarray, centre: ndarray, stretch: ndarray, placed: ndarray) -> tuple[float, float]:
    """Write the centred, stretched point with 0 for NaN. Gives its squared length and stretch in use."""
    squared = used = 0.0
    for f in range(len(point)):
        present = point[f] == point[f]
        value = (point[f] - centre[f]) * stretch[f] if present else 0.0
        placed[f] = value
        squared += value * value
        used += stretch[f] if present else 0.0
    return squared, used


@jit(**INNER)
def _round(placed: ndarray, length: float, halves: ndarray) -> float:
    """Write `placed` as int16, and give what one unit stands for."""
    factor = LENGTH / length if _TINY < length < _HUGE else 0.0
    for f in range(len(halves)):
        halves[f] = np.int32((placed[f] * factor if factor else 0.0) + 32768.5) - 32768  # rint is a call
    return length / LENGTH if factor else 0.0


@jit(**OPTIONS)
def _fill_panels(
    weights: ndarray, neurons: ndarray, centre: ndarray, stretch: ndarray, reduction: int, missing: bool,
    panels: ndarray, bias: ndarray, scale: ndarray,
) -> None:  # fmt: skip
    features, words = weights.shape[1], panels.shape[1]
    placed, word = np.zeros(2 * words), np.zeros(words, np.int32)
    halves, floats = word.view(np.int16), word.view(np.float32)
    for j in range(len(bias)):
        bias[j], scale[j] = np.inf, 0
        if neurons[j] >= 0:
            squared, _ = _place(weights[neurons[j]], centre, stretch, placed)
            extra = 0.0
            if reduction == SQUARES:
                # Against a row's marks of its missing values, these take the missing features out of |w|².
                for f in range(features if missing else 0):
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


@jit(**INNER)
def measure(row: ndarray, weight: ndarray, stretch: ndarray, reduction: int) -> float:
    """The float64 distance, squared under SQUARES."""
    if reduction == SQUARES:
        return simd.sum_of_squares(row, weight, stretch, len(row))
    if reduction == ABSOLUTES:
        return simd.sum_of_absolutes(row, weight, stretch, len(row))
    largest = 0.0
    for f in range(len(row)):
        offset = abs(row[f] - weight[f]) * stretch[f]
        if offset > largest:
            largest = offset
    return largest


@jit(**INNER)
def _settle(row: ndarray, job: Job, neurons: ndarray, scores: ndarray, shift: float) -> tuple[int, float]:
    """The nearest of the `neurons` with a finite score, given that score + shift <= distance."""
    least: float = simd.lowest(scores, 0, len(scores))  # type: ignore[call-arg]
    if least == np.inf:
        return -1, np.inf
    start = 0
    while not simd.within(scores, start, least):
        start += SCAN
    first = neurons[start + simd.lowest_bit(simd.within(scores, start, least))]
    best, nearest = first, measure(row, job.weights[first], job.stretch, job.reduction)
    limit = min(nearest - shift + _ROUNDING * (nearest + abs(shift)) + _TINY, 3e38)
    for start in range(0, len(scores), SCAN):
        flags = simd.within(scores, start, limit)
        while flags:
            j = neurons[start + simd.lowest_bit(flags)]
            flags &= flags - 1
            if j != first:
                distance = measure(row, job.weights[j], job.stretch, job.reduction)
                if distance < nearest or (distance == nearest and j < best):
                    best, nearest = j, distance
    return best, nearest


@jit(**INNER)
def _strike(scores: ndarray, seating: Seating, neuron: int) -> None:
    slot = seating.slots[neuron]
    start = seating.starts[slot // SCAN]
    if start >= 0:
        scores[start + slot % SCAN] = np.inf


@jit(**INNER)
def resolve(
    row: ndarray,
    job: Job,
    seating: Seating,
    scores: ndarray,
    shift: float,
    neuron: ndarray,
    distance: ndarray,
) -> None:
    """Fill one row of the match from its scores, which it spoils."""
    for slot in range(len(neuron)):
        neuron[slot], distance[slot] = -1, np.inf
    if math.isnan(shift):
        return
    bmu, distance[0] = _settle(row, job, seating.neurons, scores, shift)
    neuron[0] = bmu
    if len(neuron) == Query.RIVALS.value:
        for j in job.neighbours[bmu]:
            if j >= 0:
                _strike(scores, seating, j)
                found = measure(row, job.weights[j], job.stretch, job.reduction)
                if found < distance[1] or (found == distance[1] and j < neuron[1]):
                    neuron[1], distance[1] = j, found
    if len(neuron) > 1:
        _strike(scores, seating, bmu)
        neuron[-1], distance[-1] = _settle(row, job, seating.neurons, scores, shift)
    for slot in range(len(neuron)):
        distance[slot] = as_length(distance[slot], job.reduction) / job.gain


@jit(**INNER)
def as_length(measured: float, reduction: int) -> float:
    return math.sqrt(measured) if reduction == SQUARES else measured


@jit(**OPTIONS)
def new_block(rows: int, words: int) -> Block:
    return Block(
        np.zeros((rows, words), np.int32), np.zeros(rows, np.float32), np.zeros(rows), np.zeros(2 * words)
    )


@jit(**INNER)
def encode(row: ndarray, job: Job, block: Block, r: int) -> None:
    """Make `row` line `r` of the block. Its shift is NaN if it has nothing to compare."""
    features, placed, shift = len(row), block.placed, block.shift
    squared, used = _place(row, job.centre, job.stretch, placed)
    if job.reduction == SQUARES:
        missing = 0.0
        for f in range(features if job.missing else 0):
            placed[features + f] = row[f] != row[f]
            missing += placed[features + f]
        block.scale[r] = _round(placed, math.sqrt(squared + missing), block.words[r].view(np.int16))
        shift[r] = squared - (_TINY * _HUGE if squared + missing < _TINY else 0.0)
    else:
        floats = block.words[r].view(np.float32)
        for f in range(features):
            floats[f] = placed[f] if row[f] == row[f] and squared < _HUGE**2 else np.nan
        block.scale[r], shift[r] = 1, -_ROUNDING * math.sqrt(squared * features)
    if not squared < _HUGE**2:
        shift[r] = -1e300
    if not used:
        shift[r] = np.nan


@jit(**INNER)
def screen(
    block: Block,
    count: int,
    reduction: int,
    panels: Panels,
    slot: int,
    slots: int,
    scores: ndarray,
    start: int,
) -> None:
    """Score `count` rows against the `slots` from `slot` on, into the columns of `scores` from `start` on."""
    words, stride, (packed, bias, scale) = block.words.shape[1], scores.shape[1], panels
    # Rounding moves each vector by at most half of √(2·words); sums that start there are upper bounds.
    slack = int(math.sqrt(2 * words) * (LENGTH + math.sqrt(words)) + _ROUNDING * LENGTH**2) + 1
    for j in range(0, slots, PANEL):
        for r in range(0, count, TILE_ROWS):
            tile = (
                block.words,
                block.scale,
                r,
                packed,
                bias,
                scale,
                slot + j,
                words,
                slack,
                scores,
                stride,
                start + j,
            )
            if reduction == SQUARES:
                simd.product_tile(*tile)
            elif reduction == ABSOLUTES:
                simd.absolute_tile(*tile)
            else:
                simd.largest_tile(*tile)
