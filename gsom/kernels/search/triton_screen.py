"""The first screen of the CUDA search: a lower bound on the distance from each row to each neuron.

Neurons sit in slots, LANES to a tile. Vectors are scaled to one length and split into high and low float16
halves, so that three tensor-core products carry 22 bits. For each row and lane the sweep keeps the two least
bounds as int32 keys, with the tile's number in their low bits.
"""

import triton
import triton.language as tl
from triton.language import tensor as Block

from gsom.kernels.search import contract

LANES = tl.constexpr(64)
SIDE = tl.constexpr(8)  # where far tiles are skipped, each is a square of the grid
STEP = tl.constexpr(16)  # features read at once outside the products
SQUARES, ABSOLUTES = tl.constexpr(contract.SQUARES), tl.constexpr(contract.ABSOLUTES)
NO_KEY = tl.constexpr(0x7F000000)  # the bits of a float32 above every real bound
LENGTH = tl.constexpr(8192.0)
ROUNDING = tl.constexpr(2.0**-20)
# Values are clamped, which can only shorten a distance, so that a wild cell overflows nothing. With missing
# values the error grows as a weight's fourth power, so there the limit is lower.
REACH, REACH_WITH_MISSING = tl.constexpr(1e9), tl.constexpr(256.0)
TINY = tl.constexpr(1e-30)


@triton.jit
def neuron_in(slot: Block, seating: tl.tuple) -> Block:
    """-1 for an empty slot. Near neighbours on the grid are in different lanes.

    Slots run down each column of a band of grid rows, which is padded to `pitch` columns.
    """
    neurons, cols, pitch, band = seating
    col = slot // band % pitch
    neuron = (slot // band // pitch * band + slot % band) * cols + col
    return tl.where((col < cols) & (neuron < neurons), neuron, -1)


@triton.jit
def slot_of(neuron: Block, seating: tl.tuple) -> Block:
    _, cols, pitch, band = seating
    row = neuron // cols
    return tl.where(neuron >= 0, (row // band * pitch + neuron % cols) * band + row % band, -1)


@triton.jit
def _placed(
    points: Block, index: Block, centre: Block, stretch: Block, features: int, span: int, column: Block,
    ARE_WEIGHTS: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """Centred, stretched float32 values, and where they are present. `index` is -1 for padding.

    With missing values, `span` is twice `features`. The second half marks a row's and holds half of a
    weight's squares, so that the product takes the missing features out of |w|².
    """
    own = (column < features)[None, :]
    # The hint only makes neighbouring threads read neighbouring features; nothing is known to be aligned.
    feature = tl.max_contiguous(tl.where(column < features, column, column - features), [STEP])
    inside = (index >= 0)[:, None] & (column < span)[None, :]
    raw = tl.load(points + index.to(tl.int64)[:, None] * features + feature[None, :], inside, 0.0)
    middle, factor = (
        tl.load(centre + feature, column < span, 0.0),
        tl.load(stretch + feature, column < span, 0.0),
    )
    present = inside & (raw == raw)
    value = tl.where(present, ((raw.to(tl.float64) - middle[None, :]) * factor[None, :]).to(tl.float32), 0.0)
    reach = tl.where(span > features, REACH_WITH_MISSING, REACH)
    value = tl.minimum(tl.maximum(value, -reach), reach)
    extra = 0.5 * value * value if ARE_WEIGHTS else tl.where(inside & (raw != raw), 1.0, 0.0)
    return tl.where(own, value, extra), present & own & (factor > 0)[None, :]


@triton.jit
def bound_terms(
    points: Block, index: Block, centre: Block, stretch: Block, features: int, span: int,
    ARE_WEIGHTS: tl.constexpr, REDUCTION: tl.constexpr,
) -> tuple[Block, Block, Block]:  # fmt: skip
    """For each vector: its own part of the bound, what a unit stands for, and whether it can be compared."""
    zeros = tl.zeros((index.shape[0], STEP), tl.float32)
    own, whole, usable = zeros, zeros, zeros
    for start in range(0, span, STEP):
        column = start + tl.arange(0, STEP)
        value, present = _placed(points, index, centre, stretch, features, span, column, ARE_WEIGHTS)
        own += tl.where((column < features)[None, :], value * value, 0.0)
        whole += value * value
        usable = tl.where(present, 1.0, usable)
    own, whole, usable = tl.sum(own, 1), tl.sum(whole, 1), tl.max(usable, 1)
    if REDUCTION == SQUARES:
        # The split loses 2^-21 of |x|² + |w|², and each 16 features of each product up to 2^-21 more.
        part, unit = own - whole * ROUNDING * (2 + span * 0.1), tl.sqrt(whole) * (1 / LENGTH)
    else:
        part, unit = tl.sqrt(own * features) * -ROUNDING, tl.full(index.shape, 1.0, tl.float32)
    return part - TINY, tl.where((whole > TINY) | (REDUCTION != SQUARES), unit, 0.0), usable > 0


@triton.jit
def halves(
    points: Block, index: Block, centre: Block, stretch: Block, features: int, span: int, column: Block,
    unit: Block, ARE_WEIGHTS: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    value, _ = _placed(points, index, centre, stretch, features, span, column, ARE_WEIGHTS)
    value = tl.where((unit > 0)[:, None], value * (1 / tl.where(unit > 0, unit, 1.0))[:, None], 0.0)
    high = value.to(tl.float16)
    return high, (value - high.to(tl.float32)).to(tl.float16)


@triton.jit
def encode(
    points: Block, index: Block, centre: Block, stretch: Block, features: int, span: int, unit: Block,
    out: Block, COUNT: tl.constexpr, ARE_WEIGHTS: tl.constexpr, REDUCTION: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Store this program's vectors as (chunk, half, COUNT, WIDTH) float16, or (feature, COUNT) float32."""
    chunks, line, across = tl.cdiv(span, WIDTH), tl.arange(0, COUNT)[:, None], tl.arange(0, WIDTH)
    for chunk in range(chunks):
        column, block = chunk * WIDTH + across, tl.program_id(0).to(tl.int64) * chunks + chunk
        if REDUCTION == SQUARES:
            high, low = halves(points, index, centre, stretch, features, span, column, unit, ARE_WEIGHTS)
            place = out + block * (2 * COUNT * WIDTH) + line * WIDTH + across[None, :]
            tl.store(place, high)
            tl.store(place + COUNT * WIDTH, low)
        else:
            value, present = _placed(points, index, centre, stretch, features, span, column, ARE_WEIGHTS)
            value = tl.where(present & (unit > 0)[:, None], value, float("nan"))
            tl.store(out + block * (COUNT * WIDTH) + across[None, :] * COUNT + line, value)


@triton.jit
def pack_tile(
    weights: Block, neuron: Block, centre: Block, stretch: Block, coded: Block, terms: Block,
    features: int, span: int, REDUCTION: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Encode this program's tile of neurons. `terms` gets (tile, [bias, scale], LANES)."""
    bias, unit, _ = bound_terms(weights, neuron, centre, stretch, features, span, True, REDUCTION)
    encode(weights, neuron, centre, stretch, features, span, unit, coded, LANES, True, REDUCTION, WIDTH)
    scale = -2 * unit if REDUCTION == SQUARES else unit * (1 - ROUNDING * (1 + features * 0.125))
    place = terms + tl.program_id(0) * (2 * LANES) + tl.arange(0, LANES)
    tl.store(place, tl.where(neuron >= 0, bias, 3e38))
    tl.store(place + LANES, scale)


@triton.jit
def _add_products(total: Block, high: Block, low: Block, tile: Block, WIDTH: tl.constexpr) -> Block:
    place = tile + tl.arange(0, LANES)[None, :] * WIDTH + tl.arange(0, WIDTH)[:, None]
    weight_high = tl.load(place)
    total = tl.dot(low, weight_high, total)
    total = tl.dot(high, tl.load(place + LANES * WIDTH), total)
    return tl.dot(high, weight_high, total)


@triton.jit
def prepare(
    rows: Block, row: Block, centre: Block, stretch: Block, scratch: Block, features: int, span: int,
    REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr,
) -> tuple[tl.tuple, Block]:  # fmt: skip
    """A block of rows as `bounds` takes it, and which of them can be compared.

    Rows of at most WIDTH values stay in registers; WIDE ones are encoded once into `scratch`.
    """
    part, unit, usable = bound_terms(rows, row, centre, stretch, features, span, False, REDUCTION)
    if WIDE:
        ROWS: tl.constexpr = row.shape[0]
        encode(rows, row, centre, stretch, features, span, unit, scratch, ROWS, False, REDUCTION, WIDTH)
        tl.debug_barrier()
        high, low = scratch, scratch
    else:
        high, low = halves(rows, row, centre, stretch, features, span, tl.arange(0, WIDTH), unit, False)
    return (part, unit, high, low), usable


@triton.jit
def bounds(
    prepared: tl.tuple, coded: Block, terms: Block, tile: int, features: int, span: int,
    REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr,
) -> Block:  # fmt: skip
    """`(rows, LANES)` lower bounds on the distances to one tile; squared under SQUARES."""
    part, unit, high, low = prepared
    ROWS: tl.constexpr = part.shape[0]
    chunks, lane, line = tl.cdiv(span, WIDTH), tl.arange(0, LANES), tl.arange(0, ROWS)
    own, block = tl.program_id(0).to(tl.int64) * chunks, tl.cast(tile, tl.int64) * chunks
    bias, scale = tl.load(terms + tile * 2 * LANES + lane), tl.load(terms + (tile * 2 + 1) * LANES + lane)
    total = tl.zeros((ROWS, LANES), tl.float32)
    if not WIDE:
        total = _add_products(total, high, low, coded + block * (2 * LANES * WIDTH), WIDTH)
    elif REDUCTION == SQUARES:
        across = tl.arange(0, WIDTH)
        for chunk in range(chunks):
            place = high + (own + chunk) * (2 * ROWS * WIDTH) + line[:, None] * WIDTH + across[None, :]
            weights = coded + (block + chunk) * (2 * LANES * WIDTH)
            total = _add_products(total, tl.load(place), tl.load(place + ROWS * WIDTH), weights, WIDTH)
    else:
        for feature in tl.range(features, loop_unroll_factor=4):
            x = tl.load(high + (own * WIDTH + feature) * ROWS + line)
            offset = tl.abs(x[:, None] - tl.load(coded + (block * WIDTH + feature) * LANES + lane)[None, :])
            offset = tl.where(offset > 0, offset, 0.0)
            total = total + offset if REDUCTION == ABSOLUTES else tl.maximum(total, offset)
    return total * scale[None, :] * unit[:, None] + part[:, None] + bias[None, :]


@triton.jit
def sweep(
    prepared: tl.tuple, coded: Block, terms: Block, plans: Block, features: int, span: int, tiles: int,
    tile_mask: int, ROWS: tl.constexpr, REDUCTION: tl.constexpr, WIDTH: tl.constexpr, WIDE: tl.constexpr,
    SKIPS: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """The least and second least key of each (row, lane): in all tiles, or in those of this block's plan."""
    plan = plans + tl.program_id(0).to(tl.int64) * (tiles + 1)
    first, second = tl.full((ROWS, LANES), NO_KEY, tl.int32), tl.full((ROWS, LANES), NO_KEY, tl.int32)
    for step in range(tl.load(plan + tiles) if SKIPS else tiles):
        tile = tl.load(plan + step) if SKIPS else step
        bound = bounds(prepared, coded, terms, tile, features, span, REDUCTION, WIDTH, WIDE)
        key = (bound.to(tl.int32, bitcast=True) & ~tile_mask) | tile
        second = tl.minimum(second, tl.maximum(first, key))
        first = tl.minimum(first, key)
    return first, second
