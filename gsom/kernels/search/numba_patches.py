"""The CPU search on a large map, which skips the patches of the grid that lie too far from a row.

Neighbours on the grid are close in the data, so a patch fits in a small ball, and no neuron of it is nearer
than the ball is. Rows are taken in the order of their nearest patch, so that those of a block skip the same.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.numba_tools import in_parallel, jit
from gsom.kernels.search import simd
from gsom.kernels.search.contract import RANKS, SQUARES, Codebook
from gsom.kernels.search.numba_screen import (
    INNER,
    LENGTH,
    OPTIONS,
    Block,
    Job,
    Panels,
    Seating,
    as_length,
    encode,
    in_order,
    measure,
    new_block,
    pack,
    resolve,
    screen,
)
from gsom.kernels.search.simd import SCAN

_GUESS_MARGIN, _BOUND_MARGIN = 1.01, 1 + 1e-6
_TURN = 256  # rows that a thread takes at a time: some parts of a map skip far less than others


class Patches:
    """The balls around a codebook's patches. `middles` is a smaller map of their centres."""

    def __init__(self, codebook: Codebook, job: Job) -> None:
        self.seating, grid = _seating(codebook.grid.rows, codebook.grid.cols)
        middles, self._radii = _balls(job.weights, self.seating.neurons, job.stretch, job.reduction)
        self.middles = Codebook(torch.from_numpy(middles), grid, codebook.metric)
        self._panels = tuple(pack(job._replace(weights=middles), in_order(grid.size).neurons))

    def search(
        self, arguments: tuple, home: Tensor, scores: ndarray, neuron: ndarray, distance: ndarray
    ) -> None:
        """`home` is each row's nearest patch, and `scores` has room for each thread."""
        homes = home.numpy().clip(0)
        order = homes.astype(np.min_scalar_type(len(self._radii))).argsort(kind="stable")  # a radix sort
        arguments += (*self._panels, self._radii), homes, order
        if len(scores) > 1:
            in_parallel(_search, *arguments, scores, neuron, distance)
        else:
            _search_turns(*arguments, 0, 1, scores[0], neuron, distance)


@lru_cache(maxsize=8)
def _seating(rows: int, cols: int) -> tuple[Seating, Grid]:
    """Patches of about equal size, 4 x 8 at most where the grid is as large, and the grid that they make."""
    width = min(cols, SCAN // min(rows, 4))
    bands = Grid(-(-rows // (SCAN // width)), -(-cols // width))
    row, col = np.divmod(np.arange(rows * cols), cols)
    patch = row * bands.rows // rows * bands.cols + col * bands.cols // cols
    slots = patch * SCAN + row % (SCAN // width) * width + col % width
    neurons = np.full(bands.size * SCAN, -1, np.int32)
    neurons[slots] = np.arange(rows * cols)
    return Seating(neurons, slots.astype(np.int32), np.full(bands.size, -1, np.int32)), bands


@jit(**OPTIONS)
def _balls(weights: ndarray, neurons: ndarray, stretch: ndarray, reduction: int) -> tuple[ndarray, ndarray]:
    middles, radii = np.zeros((len(neurons) // SCAN, weights.shape[1])), np.zeros(len(neurons) // SCAN)
    for patch in range(len(middles)):
        middle, members, count = middles[patch], neurons[patch * SCAN : (patch + 1) * SCAN], 0
        for j in members:
            if j >= 0:
                count += 1
                for f in range(len(middle)):
                    middle[f] += (weights[j, f] - middle[f]) * (1 / count)
        for j in members:
            if j >= 0:
                radii[patch] = max(radii[patch], measure(middle, weights[j], stretch, reduction))
        radii[patch] = as_length(radii[patch], reduction)
    return middles, radii


@jit(**INNER)
def _guess(scores: ndarray, start: int, rank: int, shift: float, reduction: int) -> float:
    """About how far the neuron of this rank is, within one patch."""
    least = np.float32(np.inf)
    for score in scores[start : start + SCAN]:
        as_near: int = simd.bits_set(simd.within(scores, start, score))  # type: ignore[call-arg]
        least = min(least, score if as_near >= rank else least)
    return as_length(max(least + shift, 0.0), reduction) * _GUESS_MARGIN


@jit(**INNER)
def _mark(
    needed: ndarray, scores: ndarray, shift: float, radii: ndarray, reach: float, reduction: int
) -> None:
    """Add the patches whose ball may come within `reach` of a row. `scores` are those of their middles."""
    for patch in range(len(radii)):
        bound = (reach + radii[patch]) * _BOUND_MARGIN
        far = scores[patch] + shift > bound * (bound if reduction == SQUARES else 1.0)
        needed[patch] |= np.uint8(not far)


@jit(**INNER)
def _seat(
    patch: int, seated: int, block: Block, count: int, job: Job, panels: Panels, neurons: ndarray,
    seating: Seating, scores: ndarray,
) -> int:  # fmt: skip
    """Score a patch, unless that is done, after the `seated` scores so far. Gives their new number."""
    if seating.starts[patch] >= 0:
        return seated
    screen(block, count, job.reduction, panels, patch * SCAN, SCAN, scores, seated)
    seating.starts[patch] = seated
    for place in range(SCAN):
        seating.neurons[np.uint64(seated + place)] = neurons[np.uint64(patch * SCAN + place)]
    return seated + SCAN


@jit(**OPTIONS)
def _search_turns(
    rows: ndarray, plain_job: tuple, plain_panels: tuple, plain_seating: tuple, balls: tuple, homes: ndarray,
    order: ndarray, worker: int, workers: int, scores: ndarray, neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    job, panels, (neurons, slots, starts) = Job(*plain_job), Panels(*plain_panels), plain_seating
    middles, radii, size = Panels(*balls[:3]), balls[3], len(scores)
    seating = Seating(np.empty_like(neurons), slots, np.empty_like(starts))
    block, reach = new_block(size, panels.words.shape[1]), np.empty(size)
    middle_scores, needed = np.empty((size, len(middles.bias)), np.float32), np.empty(len(radii), np.uint8)
    # A Euclidean score falls short by up to about this share of the row's squared length, which is its shift.
    blur = 1 + 4.2 * math.sqrt(2 * block.words.shape[1]) / LENGTH
    for base in range(0, len(rows), size):
        if base // _TURN % workers != worker:
            continue
        members = order[base : base + size]
        for r, i in enumerate(members):
            encode(rows[i], job, block, r)
        screen(block, len(members), job.reduction, middles, 0, len(middles.bias), middle_scores, 0)
        # The reach is a guess, since scores are not exact. If it proves short, nothing is skipped.
        for skipping in (True, False):
            seating.starts[:], needed[:], seated, sure = -1, not skipping, 0, True
            for r, i in enumerate(members):
                seated = _seat(homes[i], seated, block, len(members), job, panels, neurons, seating, scores)
                shift, rank = block.shift[r], RANKS[neuron.shape[1]]
                if not math.isnan(shift):
                    reach[r] = _guess(scores[r], seating.starts[homes[i]], rank, shift * blur, job.reduction)
                    _mark(needed, middle_scores[r], shift, radii, reach[r], job.reduction)
            for patch in range(len(needed)):
                if needed[patch]:
                    seated = _seat(patch, seated, block, len(members), job, panels, neurons, seating, scores)
            for r, i in enumerate(members):
                resolve(rows[i], job, seating, scores[r, :seated], block.shift[r], neuron[i], distance[i])
                sure &= math.isnan(block.shift[r]) or distance[i, -1] * job.gain <= reach[r]
            if sure or seated == len(neurons):
                break


@jit(parallel=True, nogil=True)
def _search(
    rows: ndarray, job: tuple, panels: tuple, seating: tuple, balls: tuple, homes: ndarray, order: ndarray,
    scores: ndarray, neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    for worker in prange(len(scores)):
        _search_turns(
            rows, job, panels, seating, balls, homes, order, np.int64(worker), len(scores), scores[worker],
            neuron, distance,
        )  # fmt: skip
