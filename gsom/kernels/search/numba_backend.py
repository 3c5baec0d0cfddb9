"""The search and its sums on the CPU: shares the rows among threads."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.numba_tools import in_parallel, jit
from gsom.kernels.search.contract import Codebook, Match, Query, worth_skipping
from gsom.kernels.search.numba_patches import Patches
from gsom.kernels.search.numba_screen import (
    OPTIONS,
    Job,
    Panels,
    Seating,
    aligned,
    encode,
    in_order,
    new_block,
    pack,
    resolve,
    screen,
)
from gsom.kernels.search.simd import TILE_ROWS

_WORK_FOR_A_THREAD = 2**25  # a third of a millisecond; on a busy machine, waking a thread can take far longer


def search(rows: Tensor, codebook: Codebook, query: Query, missing: bool, skips: bool) -> Match:
    if ("numba", missing, skips) not in codebook.packed:
        codebook.packed["numba", missing, skips] = _prepare(codebook, missing, skips)
    job, panels, seating, patches = codebook.packed["numba", missing, skips]
    count = rows.shape[0]  # a tensor's `len` is slow enough to show in a small search
    neuron, distance = np.empty((count, query), np.int64), np.empty((count, query))
    workers = _workers(count * (job.weights.size + 20 * len(job.weights) + 5000))
    # Wide panels are worth reusing.
    tiles = max(min(panels.words.shape[1] // 16, 8, -(-count // TILE_ROWS)), 1)
    scores = aligned((workers, tiles * TILE_ROWS, len(panels.bias)), np.float32)
    # Numba tells the type of a plain tuple far sooner than that of a named one.
    arguments = rows.numpy(), tuple(job), tuple(panels), tuple(seating)
    if patches is not None:
        middles = patches.middles
        home = search(rows, middles, Query.BMU, missing, worth_skipping(rows, middles.grid)).neuron[:, 0]
        patches.search(arguments, home, scores, neuron, distance)
    elif workers > 1:
        in_parallel(_search, *arguments, scores, neuron, distance)
    else:
        # A parallel region wakes every thread, which costs more than a small search, and can stall.
        _search_span(*arguments, scores[0], neuron, distance)
    return Match(torch.from_numpy(neuron), torch.from_numpy(distance))


def _prepare(codebook: Codebook, missing: bool, skips: bool) -> tuple[Job, Panels, Seating, Patches | None]:
    packed_metric, grid = codebook.metric, codebook.grid
    vectors = codebook.weights.numpy(), packed_metric.centre.numpy(), packed_metric.stretch.numpy()
    job = Job(*vectors, packed_metric.reduction, missing, packed_metric.gain, grid.neighbours().numpy())
    if not skips:
        seating, patches = in_order(grid.size), None
    else:
        patches = Patches(codebook, job)
        seating = patches.seating
    return job, pack(job, seating.neurons), seating, patches


def sum_pulls(
    rows: Tensor, weights: Tensor, neuron: Tensor, strength: Tensor | None, missing: bool
) -> Tensor:
    features = rows.shape[1]
    sums = np.zeros((weights.shape[0], 2 * features if missing else features + 1))
    force = np.empty((0, 0)) if strength is None else strength.numpy()
    workers = _workers(neuron.numel() * features * 64)
    arguments = rows.numpy(), weights.numpy(), neuron.numpy(), force, missing, sums
    in_parallel(_sum_pulls, *arguments, workers) if workers > 1 else _sum_span(*arguments, 0, len(sums))
    return torch.from_numpy(sums)


def tally(
    neuron: Tensor, distance: Tensor, weight: Tensor | None, grid: Grid, chord: bool
) -> tuple[Tensor, Tensor]:
    totals, wins = np.zeros(4), np.zeros(grid.size, np.int64)
    masses = np.empty(0) if weight is None else weight.numpy()
    _tally(neuron.numpy(), distance.numpy(), masses, grid.neighbours().numpy(), chord, totals, wins)
    return torch.from_numpy(totals), torch.from_numpy(wins)


def _workers(work: int) -> int:
    return max(1, min(torch.get_num_threads(), work // _WORK_FOR_A_THREAD))


@jit(**OPTIONS)
def _search_span(
    rows: ndarray, plain_job: tuple, plain_panels: tuple, plain_seating: tuple, scores: ndarray,
    neuron: ndarray, distance: ndarray,
) -> None:  # fmt: skip
    job, panels, seating = Job(*plain_job), Panels(*plain_panels), Seating(*plain_seating)
    block = new_block(len(scores), panels.words.shape[1])
    for base in range(0, len(rows), len(scores)):
        count = min(len(scores), len(rows) - base)
        for r in range(count):
            encode(rows[base + r], job, block, r)
        screen(block, count, job.reduction, panels, 0, scores.shape[1], scores, 0)
        for r in range(count):
            i = base + r
            resolve(rows[i], job, seating, scores[r], block.shift[r], neuron[i], distance[i])


@jit(parallel=True, nogil=True)
def _search(
    rows: ndarray,
    job: tuple,
    panels: tuple,
    seating: tuple,
    scores: ndarray,
    neuron: ndarray,
    distance: ndarray,
) -> None:
    workers = len(scores)
    for worker in prange(workers):
        start, stop = len(rows) * np.int64(worker) // workers, len(rows) * (np.int64(worker) + 1) // workers
        _search_span(
            rows[start:stop], job, panels, seating, scores[worker], neuron[start:stop], distance[start:stop]
        )


@jit(**OPTIONS | {"fastmath": False})  # a fused multiply-add would round otherwise than the definition
def _sum_span(
    rows: ndarray, weights: ndarray, neuron: ndarray, strength: ndarray, missing: bool, sums: ndarray,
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
            if missing:
                for f in range(features):
                    sums[j, features + f] += abs(force) if rows[i, f] == rows[i, f] else 0.0
            else:
                sums[j, features] += abs(force)


@jit(parallel=True, nogil=True)
def _sum_pulls(
    rows: ndarray, weights: ndarray, neuron: ndarray, strength: ndarray, missing: bool, sums: ndarray,
    workers: int,
) -> None:  # fmt: skip
    """Each worker owns a range of neurons, so the order of addition is the same for any number of them."""
    for worker in prange(workers):
        start = len(weights) * np.int64(worker) // workers
        stop = len(weights) * (np.int64(worker) + 1) // workers
        _sum_span(rows, weights, neuron, strength, missing, sums, start, stop)


@jit(nogil=True)
def _tally(
    neuron: ndarray, distance: ndarray, weight: ndarray, neighbours: ndarray, chord: bool, totals: ndarray,
    wins: ndarray,
) -> None:  # fmt: skip
    last = neuron.shape[1] - 1
    for i in range(len(neuron)):
        bmu, mass = neuron[i, 0], weight[i] if len(weight) else 1.0
        if bmu < 0 or mass <= 0:
            continue
        length = distance[i, 0] * distance[i, 0] / 2 if chord else distance[i, 0]
        second_bmu = neuron[i, last if distance[i, last] < distance[i, 1] else 1]
        apart = second_bmu >= 0
        for slot in range(neighbours.shape[1]):
            apart &= neighbours[bmu, slot] != second_bmu
        wins[bmu] += 1
        totals[0] += mass
        totals[1] += mass * length
        totals[2] += mass * (length * length)
        totals[3] += mass * apart
