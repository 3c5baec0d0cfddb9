"""Per-neuron sums on CUDA, in 64-bit fixed point: integer atomics give the same bits in any order."""

import triton
import triton.language as tl
from triton.language import tensor as Block

ROWS, STEP = tl.constexpr(64), tl.constexpr(16)
TALLIED = tl.constexpr(256)


@triton.jit
def _deposit(
    terms: Block, neuron: Block, column: Block, valid: Block, sums: Block, peaks: Block,
    columns: int, bits: int, adding: int,
) -> None:  # fmt: skip
    """Find the greatest term of each sum or, once that is known, add the terms in units of 2^-bits of it.

    Each sum has a unit of its own, so a huge cell coarsens only the sum that it dwarfs anyway.
    """
    place, counts = neuron[:, None] * columns + column[None, :], (terms != 0) & valid[None, :]
    peak = tl.load(peaks + place, counts, 0, volatile=True)
    if adding:
        size = peak.to(tl.float64, bitcast=True)
        factor = (tl.full((), 1, tl.int64) << bits).to(tl.float64) / tl.where(size > 1e-280, size, 1.0)
        tl.atomic_add(sums + place, tl.floor(terms * factor + 0.5).to(tl.int64), counts, sem="relaxed")
    else:
        # Non-negative floats order as their bits do. Peaks only rise, so most terms need no atomic.
        own = tl.abs(terms).to(tl.int64, bitcast=True)
        tl.atomic_max(peaks + place, own, counts & (own > peak), sem="relaxed")


@triton.jit(
    do_not_specialize=["pulls", "slots", "features", "columns", "bits", "weighted", "adding"],
    do_not_specialize_on_alignment=["rows", "weights", "neurons", "strengths", "peaks"],
)
def pull_kernel(
    rows: Block, weights: Block, neurons: Block, strengths: Block, sums: Block, peaks: Block,
    pulls: int, slots: int, features: int, columns: int, bits: int, weighted: int, adding: int,
) -> None:  # fmt: skip
    pull = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    neuron = tl.load(neurons + pull, pull < pulls, -1)
    force = tl.load(strengths + pull, pull < pulls * weighted, 1.0)
    force = tl.where(neuron >= 0, force, 0.0)[:, None]
    for start in range(0, features, STEP):
        feature = start + tl.arange(0, STEP)
        inside = (force != 0) & (feature < features)[None, :]
        x = tl.load(rows + (pull // slots * features)[:, None] + feature[None, :], inside, 0.0)
        w = tl.load(weights + (neuron * features)[:, None] + feature[None, :], inside, 0.0)
        offsets = tl.where(x == x, force * (x.to(tl.float64) - w), 0.0)
        _deposit(offsets, neuron, feature, feature < features, sums, peaks, columns, bits, adding)
        if features + start < columns:
            mass, column = tl.where(x == x, tl.abs(force), 0.0), features + feature
            _deposit(mass, neuron, column, column < columns, sums, peaks, columns, bits, adding)


@triton.jit(
    do_not_specialize=["count", "slots", "weighted", "chord"],
    do_not_specialize_on_alignment=["neurons", "distances", "masses"],
)
def tally_kernel(
    neurons: Block, distances: Block, masses: Block, neighbours: Block, totals: Block, wins: Block,
    count: int, slots: int, weighted: int, chord: int,
) -> None:  # fmt: skip
    """Each block has its own line of `totals`, so the order of addition is fixed."""
    block = tl.program_id(0).to(tl.int64)
    row = block * TALLIED + tl.arange(0, TALLIED)
    first = row * slots
    bmu, mass = tl.load(neurons + first, row < count, -1), tl.load(masses + row, row < count * weighted, 1.0)
    counted = (bmu >= 0) & (mass > 0)
    mass, length = tl.where(counted, mass, 0.0), tl.load(distances + first, counted, 0.0)
    if chord:
        length = length * length / 2
    nearer = tl.load(distances + first + slots - 1, counted, 0.0) < tl.load(
        distances + first + 1, counted, 0.0
    )
    second_bmu = tl.load(neurons + first + tl.where(nearer, slots - 1, 1), counted, -1)
    apart = second_bmu >= 0
    for slot in tl.static_range(8):
        apart = apart & (tl.load(neighbours + bmu * 8 + slot, counted, -1) != second_bmu)
    tl.atomic_add(wins + bmu, 1, counted, sem="relaxed")
    tl.store(totals + 4 * block, tl.sum(mass))
    tl.store(totals + 4 * block + 1, tl.sum(mass * length))
    tl.store(totals + 4 * block + 2, tl.sum(mass * length * length))
    tl.store(totals + 4 * block + 3, tl.sum(tl.where(apart, mass, 0.0)))
