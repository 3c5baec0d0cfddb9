"""The search on CUDA: launches the Triton kernels.

Sizes are run-time arguments. Only the metric, the rows' dtype, the class of width (up to 16, 32, 64, 128
values, or more) and whether far tiles are skipped choose between compiled variants.
"""

import struct
from functools import cache, lru_cache
from itertools import count
from typing import Any

import torch
import triton
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import triton_patches, triton_sums
from gsom.kernels.search.contract import SQUARES, Codebook, Match, Query, width_class
from gsom.kernels.search.triton_patches import plan_kernel
from gsom.kernels.search.triton_screen import LANES
from gsom.kernels.search.triton_search import GROUPS, pack_kernel, search_kernel

_NEAR = 3  # neurons this many grid steps apart never share a lane
_ROOMY_KIB = 99
_FUSED = {"enable_fp_fusion": True}  # Triton's default depends on its version


def shared_memory(architecture: int) -> int:
    """The bytes of shared memory that a block may have, on a card of a compute capability such as 75."""
    return 1024 * {70: 96, 75: 64, 80: 163, 90: 227, 100: 227}.get(
        architecture, 48 if architecture < 80 else 99
    )


@cache
def variant(reduction: int, span: int, architecture: int) -> dict[str, Any]:
    """The compile-time settings of the search kernel for rows of `span` values."""
    roomy = shared_memory(architecture) >= _ROOMY_KIB * 1024
    wide = reduction != SQUARES or width_class(span) > (128 if roomy else 16)  # or rows stay in registers
    width = (32 if roomy else 16) if wide else width_class(span)
    rows = 128 if roomy and (wide or width > 32) else 64
    return {
        "ROWS": rows,
        "REDUCTION": reduction,
        "WIDTH": width,
        "WIDE": wide,
        "num_warps": rows // 16 if roomy else 8,
        "num_stages": 2 if width == 128 else 3,
        **_FUSED,
    }


def search(rows: Tensor, codebook: Codebook, query: Query, missing: bool, skips: bool) -> Match:
    weights, grid, metric = codebook.weights, codebook.grid, codebook.metric
    reduction, features = metric.reduction, rows.shape[1]
    span = 2 * features if missing and reduction == SQUARES else features
    options = variant(reduction, span, _architecture(rows.device))
    pitch, tiles = triton_patches.pitch_and_tiles(grid) if skips else _pitch_and_tiles(grid)
    slots, blocks = tiles * LANES.value, -(-len(rows) // options["ROWS"])
    sizes, vectors = (grid.size, features, span, grid.cols, pitch), (weights, metric.centre, metric.stretch)

    def coded_vectors(number: int) -> Tensor:
        values = number * -(-span // options["WIDTH"]) * options["WIDTH"]
        halved = reduction == SQUARES
        return rows.new_empty(values * (1 + halved), dtype=torch.float16 if halved else torch.float32)

    with torch.cuda.device_of(rows):
        if ("triton", span, skips) not in codebook.packed:
            pieces, hashes = (rows.new_empty(slots * each, dtype=torch.int64) for each in (2 * features, 1))
            packed = coded_vectors(slots), rows.new_empty(2 * slots, dtype=torch.float32), pieces, hashes
            pack_kernel[(tiles,)](*vectors, *packed, *sizes, reduction, options["WIDTH"], skips, **_FUSED)
            codebook.packed["triton", span, skips] = packed
        packed = codebook.packed["triton", span, skips]
        coded_rows = coded_vectors(blocks * options["ROWS"]) if options["WIDE"] else packed[0]
        cut_rows = rows.new_empty(blocks * options["ROWS"] // GROUPS.value * 2 * features, dtype=torch.int64)
        neuron = rows.new_empty((len(rows), query), dtype=torch.int64)
        distance = rows.new_empty((len(rows), query), dtype=torch.float64)
        order = plans = neuron  # neither is read, unless tiles are skipped
        if skips:
            balls = triton_patches.balls_of(codebook)
            home = search(rows, balls.middles, Query.BMU, missing, False)
            order = home.neuron[:, 0].int().argsort(stable=True)
            plans = rows.new_empty((blocks, tiles + 1), dtype=torch.int32)
            plan_kernel[(blocks,)](
                rows, *vectors[1:], *balls.middles.packed["triton", span, False][:2], coded_rows, order,
                balls.reach(home, query), balls.radii, plans, len(rows), features, span, tiles, **options,
            )  # fmt: skip
        (unit,) = struct.unpack("q", struct.pack("d", 1 / metric.gain))  # Triton would pass a float32
        search_kernel[(blocks,)](
            rows, *vectors, *packed, coded_rows, cut_rows, grid.neighbours(rows.device), order, plans,
            neuron, distance, len(rows), *sizes, tiles, (1 << (tiles - 1).bit_length()) - 1, int(query), unit,
            SKIPS=skips, **options,
        )  # fmt: skip
    return Match(neuron, distance)


@cache
def _architecture(device: torch.device) -> int:
    if triton.knobs.runtime.interpret:
        return 89
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        target = triton.runtime.driver.active.get_current_target()
    return target.arch if target.backend == "cuda" else 0


def sum_pulls(
    rows: Tensor, weights: Tensor, neuron: Tensor, strength: Tensor | None, missing: bool
) -> Tensor:
    features, pulls = rows.shape[1], neuron.numel()
    columns = 2 * features if missing else features + 1
    bits = 62 - pulls.bit_length()
    sums, peaks = neuron.new_zeros((2, len(weights), columns))
    with torch.cuda.device_of(rows):
        for adding in (0, 1):
            triton_sums.pull_kernel[(-(-pulls // triton_sums.ROWS.value),)](
                rows, weights, neuron, weights if strength is None else strength, sums, peaks,
                pulls, neuron.shape[1], features, columns, bits, int(strength is not None), adding, **_FUSED,
            )  # fmt: skip
    return sums * (peaks.view(torch.float64) * 2.0**-bits)


def tally(
    neuron: Tensor, distance: Tensor, weight: Tensor | None, grid: Grid, chord: bool
) -> tuple[Tensor, Tensor]:
    blocks = max(-(-len(neuron) // triton_sums.TALLIED.value), 1)
    totals, wins = distance.new_empty(blocks, 4), neuron.new_zeros(grid.size)
    with torch.cuda.device_of(neuron):
        triton_sums.tally_kernel[(blocks,)](
            neuron, distance, distance if weight is None else weight, grid.neighbours(neuron.device), totals,
            wins, *neuron.shape, int(weight is not None), int(chord), **_FUSED,
        )  # fmt: skip
    return totals.sum(0), wins


@lru_cache(maxsize=256)
def _pitch_and_tiles(grid: Grid) -> tuple[int, int]:
    reach = min(_NEAR, grid.cols - 1)
    steps = [(down, along) for down in range(1, _NEAR + 1) for along in range(-reach, reach + 1)]
    pitch = next(each for each in count(grid.cols) if all((d * each + a) % LANES.value for d, a in steps))
    return pitch, -(-((grid.rows - 1) * pitch + grid.cols) // LANES.value)
