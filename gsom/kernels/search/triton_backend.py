"""The search on CUDA: launches the Triton kernels.

Sizes are run-time arguments. Only the metric, the rows' dtype and the class of width (up to 16, 32, 64, 128
values, or more) choose between compiled variants.
"""

from functools import cache
from itertools import count
from typing import Any

import torch
from torch import Tensor

from gsom.kernels.search import triton_sums
from gsom.kernels.search.contract import SQUARES, Codebook, Match, Query
from gsom.kernels.search.triton_screen import LANES, pack_kernel
from gsom.kernels.search.triton_settle import search_kernel

_WIDEST_IN_REGISTERS = 128
_WIDE_CHUNK = 32
_NEAR = 3  # neurons this many grid steps apart never share a lane


@cache
def variant(reduction: int, span: int) -> dict[str, Any]:
    """The compile-time settings of the search kernel for rows of `span` values."""
    wide = reduction != SQUARES or span > _WIDEST_IN_REGISTERS
    width = _WIDE_CHUNK if wide else max(16, 1 << (span - 1).bit_length())
    rows = 64 if width <= 32 and not wide else 128
    return {
        "ROWS": rows,
        "REDUCTION": reduction,
        "WIDTH": width,
        "WIDE": wide,
        "num_warps": rows // 16,
        "num_stages": 2 if width == 128 else 3,
    }


def search(rows: Tensor, codebook: Codebook, query: Query, missing: bool) -> Match:
    weights, grid, packed_metric = codebook.weights, codebook.grid, codebook.metric
    reduction, features = packed_metric.reduction, rows.shape[1]
    span = 2 * features if missing and reduction == SQUARES else features
    options, pitch = variant(reduction, span), _pitch(grid.cols)
    tiles = -(-((grid.rows - 1) * pitch + grid.cols) // LANES.value)
    blocks = -(-len(rows) // options["ROWS"])
    sizes = grid.size, features, span, grid.cols, pitch

    def coded_vectors(number: int) -> Tensor:
        values = number * -(-span // options["WIDTH"]) * options["WIDTH"]
        halved = reduction == SQUARES
        return rows.new_empty(values * (1 + halved), dtype=torch.float16 if halved else torch.float32)

    with torch.cuda.device_of(rows):
        if ("triton", span) not in codebook.packed:
            coded = coded_vectors(tiles * LANES.value)
            terms = rows.new_empty(tiles * 2 * LANES.value, dtype=torch.float32)
            pack_kernel[(tiles,)](
                weights,
                packed_metric.centre,
                packed_metric.stretch,
                coded,
                terms,
                *sizes,
                reduction,
                options["WIDTH"],
            )
            codebook.packed["triton", span] = coded, terms
        coded, terms = codebook.packed["triton", span]
        scratch = coded_vectors(blocks * options["ROWS"]) if options["WIDE"] else coded
        neuron = rows.new_empty((len(rows), query), dtype=torch.int64)
        distance = rows.new_empty((len(rows), query), dtype=torch.float64)
        search_kernel[(blocks,)](
            rows, weights, packed_metric.centre, packed_metric.stretch, coded, terms, scratch,
            grid.neighbours(rows.device),
            neuron, distance, len(rows), *sizes, tiles, (1 << (tiles - 1).bit_length()) - 1, int(query),
            **options,
        )  # fmt: skip
    return Match(neuron, distance if packed_metric.gain == 1 else distance.div_(packed_metric.gain))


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
                pulls, neuron.shape[1], features, columns, bits, int(strength is not None), adding,
            )  # fmt: skip
    return sums * (peaks.view(torch.float64) * 2.0**-bits)


@cache
def _pitch(cols: int) -> int:
    reach = min(_NEAR, cols - 1)
    steps = [(down, along) for down in range(1, _NEAR + 1) for along in range(-reach, reach + 1)]
    return next(pitch for pitch in count(cols) if all((d * pitch + a) % LANES.value for d, a in steps))
