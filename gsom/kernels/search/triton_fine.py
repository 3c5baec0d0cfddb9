"""A second screen for the rows on which the first rules out too little.

The first screen's error grows with a vector's distance from one centre, so it cannot tell neurons apart in
a distant group, such as the rows that hold -9999. This one subtracts before it squares, in float32, so its
error is a share of the distance itself. For that a float64 is cut into three float32 pieces of 18 bits, whose
differences are exact. Neurons with equal weights are known by a 64-bit hash, and only the lowest is kept.
"""

import triton
import triton.language as tl
from triton.language import tensor as Block

from gsom.kernels.search.triton_screen import ABSOLUTES, LANES, NO_KEY, ROUNDING, SQUARES, STEP, neuron_in

EXPONENT = tl.constexpr(0x7FF << 52)
LARGEST = tl.constexpr(2.0**125)  # clamping shortens differences, so the bounds stay bounds
UNDERFLOW = tl.constexpr(1e-37)


@triton.jit
def _masked(value: Block, bits: int) -> Block:
    return (value.to(tl.int64, bitcast=True) & bits).to(tl.float64, bitcast=True)


@triton.jit
def _pair(first: Block, second: Block) -> Block:
    """Two float32 in one word, since the sweep is bound by its number of loads."""
    low = first.to(tl.float32).to(tl.uint32, bitcast=True).to(tl.int64)
    return low | (second.to(tl.float32).to(tl.int32, bitcast=True).to(tl.int64) << 32)


@triton.jit
def _load_pair(place: Block) -> tuple[Block, Block]:
    word = tl.load(place)
    return word.to(tl.int32).to(tl.float32, bitcast=True), (word >> 32).to(tl.int32).to(
        tl.float32, bitcast=True
    )


@triton.jit
def cut(points: Block, index: Block, stretch: Block, features: int, out: Block) -> Block:
    """Store vectors as (feature, 2, vector) pairs of pieces; give their hashes. `index` is -1 for padding.

    They are scaled by the power of two in `stretch` alone, which rounds nothing. A fourth piece is
    the rest of the stretch, or 0 for a missing value.
    """
    COUNT: tl.constexpr = index.shape[0]
    hashes = tl.zeros((COUNT, STEP), tl.int64)
    for start in range(0, features, STEP):
        feature = start + tl.arange(0, STEP)[None, :]
        inside = (index >= 0)[:, None] & (feature < features)
        raw = tl.load(points + index.to(tl.int64)[:, None] * features + feature, inside, 0.0).to(tl.float64)
        whole = tl.load(stretch + feature, feature < features, 0.0)
        factor, rest = _masked(whole, EXPONENT), (whole.to(tl.int64, bitcast=True) >> 29).to(tl.int32)
        rest = ((rest & 0x7FFFFF) | 0x3F800000).to(tl.float32, bitcast=True)
        value = tl.where(raw == raw, raw * factor, 0.0)
        value = tl.where(value > LARGEST, LARGEST, tl.where(value < -LARGEST, -LARGEST, value))
        high, both = _masked(value, -(1 << 35)), _masked(value, -(1 << 17))
        place = out + feature.to(tl.int64) * (2 * COUNT) + tl.arange(0, COUNT)[:, None]
        tl.store(place, _pair(high, both - high), feature < features)
        tl.store(place + COUNT, _pair(value - both, tl.where(raw == raw, rest, 0.0)), feature < features)
        word = (
            tl.where(factor > 0, raw.to(tl.int64, bitcast=True), 0)
            + feature.to(tl.int64) * 0x1E3779B97F4A7C15
        )
        for _ in tl.static_range(2):
            word = (word ^ ((word >> 32) & 0xFFFFFFFF)) * 0x3F58476D1CE4E5B9
        hashes += word ^ ((word >> 29) & 0x7FFFFFFFF)
    return tl.sum(hashes, 1)


@triton.jit
def _distances(x: Block, w: Block, features: int, COUNT: tl.constexpr, REDUCTION: tl.constexpr) -> Block:
    """`(COUNT, LANES)` for cut rows and a tile of cut neurons; squared under SQUARES."""
    # Threads spread over the last two axes, so each holds 2 rows by 4 neurons, which takes the fewest loads.
    x += tl.arange(0, 2)[:, None, None, None] * (COUNT // 2) + tl.arange(0, COUNT // 2)[None, None, :, None]
    w += tl.arange(0, 4)[None, :, None, None] * (LANES // 4) + tl.arange(0, LANES // 4)[None, None, None, :]
    total = tl.zeros((2, 4, COUNT // 2, LANES // 4), tl.float32)
    for feature in range(features):
        x_high, x_middle = _load_pair(x + feature * (2 * COUNT))
        x_low, rest = _load_pair(x + feature * (2 * COUNT) + COUNT)
        w_high, w_middle = _load_pair(w + feature * (2 * LANES))
        w_low, _ = _load_pair(w + feature * (2 * LANES) + LANES)
        offset = ((x_high - w_high) + (x_middle - w_middle) + (x_low - w_low)) * rest
        if REDUCTION == SQUARES:
            total += offset * offset
        else:
            total = total + tl.abs(offset) if REDUCTION == ABSOLUTES else tl.maximum(total, tl.abs(offset))
    return tl.reshape(tl.permute(total, (0, 2, 1, 3)), (COUNT, LANES))


@triton.jit
def fine_sweep(
    own: Block, pieces: Block, hashes: Block, neighbours: Block, bmu: Block, slot: int,
    seating: tl.tuple, features: int, tiles: int, tile_mask: int, REDUCTION: tl.constexpr,
) -> tuple[Block, Block, Block]:  # fmt: skip
    """For each (row, lane): the least key, the next but for that neuron's twins, and that neuron's hash.

    `own` holds the rows' pieces. Each row's `bmu` is left out, and in `slot` 2 its neighbours too.
    """
    COUNT: tl.constexpr = bmu.shape[0]
    lane = tl.arange(0, LANES)[None, :]
    first, second = tl.full((COUNT, LANES), NO_KEY, tl.int32), tl.full((COUNT, LANES), NO_KEY, tl.int32)
    first_hash = tl.zeros((COUNT, LANES), tl.int64)
    for tile in range(tiles):
        total = _distances(
            own, pieces + tl.cast(tile, tl.int64) * features * (2 * LANES), features, COUNT, REDUCTION
        )
        bound = tl.minimum(total, 1e37) * (1 - ROUNDING * (2 + features * 0.125)) - UNDERFLOW * features
        key = (tl.maximum(bound, 0.0).to(tl.int32, bitcast=True) & ~tile_mask) | tile
        neuron = neuron_in(lane + tile * LANES, seating)
        key = tl.where((neuron < 0) | (neuron == bmu[:, None]), NO_KEY, key)
        for side in range(tl.where(slot == 2, 8, 0)):
            banned = tl.load(neighbours + bmu[:, None] * 8 + side, bmu[:, None] >= 0, -1).to(tl.int32)
            key = tl.where(neuron == banned, NO_KEY, key)
        its_hash = tl.load(hashes + tile * LANES + lane)
        twin = (its_hash == first_hash) & (first < NO_KEY)
        second = tl.where(twin, second, tl.minimum(second, tl.maximum(first, key)))
        first_hash = tl.where(key < first, its_hash, first_hash)
        first = tl.minimum(first, key)
    return first, second, first_hash
