"""Lengths and distances inside the Triton row loop.

`columns` points at the first gene of a block of neurons; their next genes lie `stride` further on.
"""

import triton
import triton.language as tl

from gsom.kernels.search import contract

FEATURE_TILE = tl.constexpr(8)
SQUARES, ABSOLUTES = tl.constexpr(contract.SQUARES), tl.constexpr(contract.ABSOLUTES)


@triton.jit
def inverse_length(
    columns: tl.tensor, mask: tl.tensor, stride: tl.tensor, row: tl.tensor, stretch: tl.tensor,
    features: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """Over the features that `row` has; 1 for a length of 0."""
    total = tl.zeros(mask.shape, tl.float64)
    for f in tl.range(0, features, loop_unroll_factor=FEATURE_TILE):
        value = tl.load(row + f)
        part = tl.load(columns + f * stride, mask, 0.0) * tl.load(stretch + f)
        total += tl.where(value == value, part * part, 0.0)
    return 1.0 / tl.sqrt(tl.where(total > 0, total, 1.0))


@triton.jit
def to_unit_length(
    columns: tl.tensor, mask: tl.tensor, stride: tl.tensor, stretch: tl.tensor, features: tl.tensor
) -> None:
    tl.debug_barrier()
    factor = inverse_length(columns, mask, stride, stretch, stretch, features)  # nothing is missing
    tl.debug_barrier()
    for start in range(0, features, FEATURE_TILE):
        f = start + tl.arange(0, FEATURE_TILE)[:, None]
        places, inside = columns[None, :] + f * stride, (f < features) & mask[None, :]
        tl.store(places, tl.load(places, inside, 0.0) * factor[None, :], inside)


@triton.jit
def cost_of(
    columns: tl.tensor, mask: tl.tensor, stride: tl.tensor, row: tl.tensor, is_partial: tl.tensor,
    stretch: tl.tensor, features: tl.tensor, REDUCTION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    factor = tl.full(mask.shape, 1.0, tl.float64)
    if is_partial != 0:
        factor = inverse_length(columns, mask, stride, row, stretch, features)
    cost = tl.zeros(mask.shape, tl.float64)
    for f in tl.range(0, features, loop_unroll_factor=FEATURE_TILE):
        value = tl.load(row + f)
        offset = (value - tl.load(columns + f * stride, mask, 0.0) * factor) * tl.load(stretch + f)
        offset = tl.where(value == value, offset, 0.0)
        if REDUCTION == SQUARES:
            cost += offset * offset
        elif REDUCTION == ABSOLUTES:
            cost += tl.abs(offset)
        else:
            cost = tl.maximum(cost, tl.abs(offset))
    return cost
