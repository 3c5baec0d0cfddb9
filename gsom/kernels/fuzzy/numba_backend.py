"""A fused fuzzy c-means step. Rows are turned feature-major a tile at a time, so every loop vectorises."""

import math

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gsom.kernels.fuzzy import torch_backend
from gsom.kernels.fuzzy.torch_backend import Sums
from gsom.kernels.numba_tools import in_parallel, jit

_TILE = 128
_SLABS_A_WORKER = 4
_SLAB_CELLS = 2**16  # slabs are added in order, so the result is the same on any number of threads
_THREADED_WORK = 2**21  # below this many products, starting threads costs more than it saves
_ROUNDER = 1.5 * 2**52  # adding it leaves a small number's nearest integer in the low bits
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_LOG_SERIES = tuple(2 / n for n in range(19, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))

_reordering = jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
_in_order = jit(nogil=True, error_model="numpy", fastmath={"contract"})


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    return torch.from_numpy(_distances(_as_array(rows), _as_array(centres)))


def c_means_sums(rows: Tensor, weight: Tensor | None, centres: Tensor, fuzzifier: float) -> Sums:
    (clusters, features), places = centres.shape, _as_array(centres)
    origin = np.sort(places, axis=0)[clusters // 2]
    places = places - origin
    slab = min(max(_SLAB_CELLS // features // _TILE, 4), 32) * _TILE
    workers = torch.get_num_threads() if rows.numel() * clusters > _THREADED_WORK else 1
    sums, step = np.zeros((clusters, features + 3)), slab * workers * _SLABS_A_WORKER
    for start in range(0, len(rows), step):
        chunk = _as_array(rows[start : start + step])
        shares = np.ones(len(chunk)) if weight is None else _as_array(weight[start : start + step])
        parts = np.zeros((-(-len(chunk) // slab), *sums.shape))
        if workers > 1:
            in_parallel(_sum_slabs, chunk, shares, origin, places, float(fuzzifier), slab, workers, parts)
        for number, part in enumerate(parts):
            if workers == 1:  # so that small problems never compile or start the threads
                own = slice(number * slab, (number + 1) * slab)
                _sum_slab(chunk[own], shares[own], origin, places, float(fuzzifier), part)
            sums += part
    if np.isnan(sums).any():  # the fused loop does not look for missing values
        return torch_backend.c_means_sums(rows, weight, centres, fuzzifier, squared_distances)
    pull, (error, totals, crispness) = sums[:, :features], sums[:, features:].T
    mass = np.repeat(totals[:, None], features, 1)
    figures = pull - mass * places, mass, error, totals, np.array(crispness.sum())
    return Sums(*map(torch.from_numpy, figures))


def _as_array(tensor: Tensor) -> np.ndarray:
    array = (tensor.double() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return np.ascontiguousarray(array, np.float64)


@_reordering
def _distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(centres)))
    features = rows.shape[1]
    for i in range(len(rows)):
        present = 0.0
        for f in range(features):
            present += rows[i, f] == rows[i, f]
        scale = features / present
        for j in range(len(centres)):
            total = 0.0
            for f in range(features):
                difference = rows[i, f] - centres[j, f]
                total += difference * difference if difference == difference else 0.0
            out[i, j] = total * scale
    return out


@_in_order
def _raise(values: np.ndarray, exponent: float) -> None:
    """`values **= exponent` for values in [0, 1], to about 1e-14. The C library's pow does not vectorise."""
    for i in range(len(values)):
        bits = np.float64(values[i]).view(np.int64)
        octave = ((bits - _ROOT_HALF_BITS + (1023 << 52)) >> 52) & 0x7FF
        mantissa = np.int64(bits - ((octave - 1023) << 52)).view(np.float64)
        ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
        for term in _LOG_SERIES:
            series = series * (ratio * ratio) + term
        power = exponent * (np.int32(octave - 1023) + ratio * series * (1 / math.log(2)))
        values[i] = power if values[i] > 0 else -np.inf
    for i in range(len(values)):
        rounded = values[i] + _ROUNDER
        rest, series = (values[i] - (rounded - _ROUNDER)) * math.log(2), 0.0
        for term in _EXP_SERIES:
            series = series * rest + term
        scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        values[i] = series * scale if values[i] > -500 else 0.0  # far from slow subnormal numbers


@jit(parallel=True)
def _sum_slabs(
    rows: np.ndarray, weight: np.ndarray, origin: np.ndarray, centres: np.ndarray, fuzzifier: float,
    slab: int, workers: int, parts: np.ndarray,
) -> None:  # fmt: skip
    for worker in prange(workers):
        for number in range(np.int64(worker), len(parts), workers):
            start, stop = number * slab, (number + 1) * slab
            _sum_slab(rows[start:stop], weight[start:stop], origin, centres, fuzzifier, parts[number])


@_reordering
def _sum_slab(
    rows: np.ndarray, weight: np.ndarray, origin: np.ndarray, centres: np.ndarray, fuzzifier: float,
    sums: np.ndarray,
) -> None:  # fmt: skip
    """Fills `(clusters, features + 3)` zeros: the weighted sum of rows, then error, mass and crispness."""
    clusters, features = centres.shape
    wide, tall = -(-features // 4) * 4, -(-clusters // 2) * 2  # padded for the 4 x 2 register blocks
    places, pulls = np.zeros((tall, wide)), np.zeros((tall, wide))
    for j in range(clusters):
        for f in range(features):
            places[j, f] = centres[j, f]
    tile, distances, grip = _lanes(wide), _lanes(tall), _lanes(tall)
    nearest, norm, factor = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, len(rows), _TILE):
        size = min(_TILE, len(rows) - start)
        _turn(rows[start : start + size], origin, tile)
        _tile_distances(tile, places, distances, size)
        nearest[:], norm[:] = np.inf, 0.0
        for j in range(clusters):
            for i in range(size):
                nearest[i] = distances[j, i] if distances[j, i] < nearest[i] else nearest[i]
        for j in range(clusters):
            for i in range(size):
                grip[j, i] = nearest[i] / distances[j, i] if distances[j, i] > nearest[i] else 1.0
            if fuzzifier != 2:
                _raise(grip[j, :size], 1 / (fuzzifier - 1))
            for i in range(size):
                norm[i] += grip[j, i]
        for i in range(size):
            norm[i] = factor[i] = 1 / norm[i]
        if fuzzifier != 2:
            _raise(factor[:size], fuzzifier - 1)
        for j in range(clusters):
            error = mass = crispness = 0.0
            for i in range(size):
                # u^β = u · (nearest / distance) · norm^(β−1), which saves a second power for each cluster.
                membership = grip[j, i] * norm[i]
                weighted = membership * weight[np.uint64(start + i)]
                ratio = nearest[i] / distances[j, i] if distances[j, i] > nearest[i] else 1.0
                grip[j, i] = held = weighted * ratio * factor[i]
                error += held * distances[j, i]
                mass += held
                crispness += weighted * membership
            sums[j, features] += error
            sums[j, features + 1] += mass
            sums[j, features + 2] += crispness
        _tile_pulls(tile, grip, pulls, size)
    for j in range(clusters):
        for f in range(features):
            sums[j, f] = pulls[j, f]


@_in_order
def _lanes(count: int) -> np.ndarray:
    """Zeros for a tile, on a cache line. A stride that is a power of two made turning 5 times slower."""
    memory = np.zeros(count * (_TILE + 8) + 8)
    start = -np.int64(memory.ctypes.data // 8) % 8
    return memory[start : start + len(memory) - 8].reshape((count, _TILE + 8))


@_in_order
def _turn(rows: np.ndarray, origin: np.ndarray, tile: np.ndarray) -> None:
    whole = len(rows) // 8
    for block in range(whole):
        for f in range(rows.shape[1]):
            shift = origin[f]
            for i in range(8):
                tile[f, 8 * block + i] = rows[8 * block + i, f] - shift
    for i in range(8 * whole, len(rows)):
        for f in range(rows.shape[1]):
            tile[f, i] = rows[i, f] - origin[f]


@_in_order
def _tile_distances(tile: np.ndarray, places: np.ndarray, out: np.ndarray, size: int) -> None:
    for j in range(len(places)):
        for i in range(size):
            out[j, i] = 0.0
    for block in range(len(tile) // 4):
        f = 4 * block
        for j in range(len(places)):
            a, b, c, d = places[j, f], places[j, f + 1], places[j, f + 2], places[j, f + 3]
            for i in range(size):
                p, q, r, s = tile[f, i] - a, tile[f + 1, i] - b, tile[f + 2, i] - c, tile[f + 3, i] - d
                out[j, i] = out[j, i] + p * p + q * q + r * r + s * s


@_reordering
def _tile_pulls(tile: np.ndarray, grip: np.ndarray, pulls: np.ndarray, size: int) -> None:
    for block in range(len(tile) // 4):
        f = 4 * block
        for pair in range(len(grip) // 2):
            j = 2 * pair
            a = b = c = d = p = q = r = s = 0.0
            for i in range(size):
                one, two = grip[j, i], grip[j + 1, i]
                a, p = a + one * tile[f, i], p + two * tile[f, i]
                b, q = b + one * tile[f + 1, i], q + two * tile[f + 1, i]
                c, r = c + one * tile[f + 2, i], r + two * tile[f + 2, i]
                d, s = d + one * tile[f + 3, i], s + two * tile[f + 3, i]
            for lane, (first, second) in enumerate(((a, p), (b, q), (c, r), (d, s))):
                pulls[j, f + lane] += first
                pulls[j + 1, f + lane] += second
