"""The row loop on CUDA: one launch, one program a map, one thread a neuron.

Threads hand weights and lists to each other through global memory, hence the barriers.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gsom.kernels.online.contract import Breeding, Population, Rows, Tables
from gsom.kernels.online.triton_breeding import breed
from gsom.kernels.online.triton_vectors import FEATURE_TILE, cost_of, inverse_length, to_unit_length
from gsom.kernels.search.contract import PackedMetric

BLOCK = 512
OPTIONS = {"num_warps": 16, "num_stages": 1, "enable_fp_fusion": False}
SIZES = ["count", "features", "neurons", "first_number", "height", "width", "parities", "choices"]
SWITCHES = ["in_turn", "crossovers", "first_mutation", "mutations"]


def train(
    population: Population, rows: Rows, tables: Tables, metric: PackedMetric, breeding: Breeding | None
) -> None:
    genes = population.genes
    (maps, features, neurons), (parities, tall, wide) = genes.shape, tables.squared_distances.shape
    if breeding is None:
        genetic = (genes,) * 5 + (0,) * 5 + (genes,) * 2  # never read
    else:
        reals = genes.new_empty(maps, 2 * features + 2, neurons)
        lists = genes.new_empty(maps, 3, neurons, dtype=torch.int32)
        genetic = (*breeding, len(breeding.approaches), reals, lists)
    sizes = len(rows.values), features, neurons, (tall + 1) // 2, (wide + 1) // 2, parities
    flags = metric.reduction, metric.unit_length, breeding is not None, BLOCK
    with torch.cuda.device_of(genes):
        _train[(maps,)](*population, *rows, *tables, metric.stretch, *sizes, *genetic, *flags, **OPTIONS)


def costs(genes: Tensor, rows: Rows, metric: PackedMetric) -> Tensor:
    (maps, features, neurons), count = genes.shape, len(rows.values)
    found = genes.new_empty(maps, count, neurons)
    tensors = genes, rows.values, rows.partial, metric.stretch, found
    with torch.cuda.device_of(genes):
        _costs[(maps * count,)](
            *tensors, count, features, neurons, metric.reduction, 128, enable_fp_fusion=False
        )
    return found


@triton.jit(do_not_specialize=SIZES)
def _costs(
    genes: tl.tensor, values: tl.tensor, partial: tl.tensor, stretch: tl.tensor, found: tl.tensor,
    count: tl.tensor, features: tl.tensor, neurons: tl.tensor, REDUCTION: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    program, stride = tl.program_id(0).to(tl.int64), neurons.to(tl.int64)
    genes += program // count * features * stride
    row, is_partial = values + program % count * features, tl.load(partial + program % count)
    for start in range(0, neurons, BLOCK):
        n = start + tl.arange(0, BLOCK)
        cost = cost_of(genes + n, n < neurons, stride, row, is_partial, stretch, features, REDUCTION)
        tl.store(found + program * stride + n, cost, n < neurons)


@triton.jit(do_not_specialize=SIZES + SWITCHES)
def _train(
    genes: tl.tensor, won: tl.tensor, last: tl.tensor, box: tl.tensor,
    values: tl.tensor, partial: tl.tensor, rates: tl.tensor, stages: tl.tensor, first_number: tl.tensor,
    squared_distances: tl.tensor, strengths: tl.tensor, stretch: tl.tensor,
    count: tl.tensor, features: tl.tensor, neurons: tl.tensor,
    height: tl.tensor, width: tl.tensor, parities: tl.tensor,
    seeds: tl.tensor, slots: tl.tensor, tally: tl.tensor, approaches: tl.tensor, rules: tl.tensor,
    in_turn: tl.tensor, crossovers: tl.tensor, first_mutation: tl.tensor, mutations: tl.tensor,
    choices: tl.tensor, reals: tl.tensor, lists: tl.tensor,
    REDUCTION: tl.constexpr, UNIT_LENGTH: tl.constexpr, BREEDS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    own, stride = tl.program_id(0).to(tl.int64), neurons.to(tl.int64)
    genes += own * features * stride
    won += own * stride
    box += own * 2 * features
    tall, wide = 2 * height - 1, 2 * width - 1
    for index in range(count):
        rate, stage, is_partial = tl.load(rates + index), tl.load(stages + index), tl.load(partial + index)
        row = values + index * features.to(tl.int64)
        if rate != 0:
            bmu = _bmu(genes, neurons, row, is_partial, stretch, features, REDUCTION, BLOCK)
            line = bmu // width
            corner = (line % parities * tall + height - 1 - line) * wide + width - 1 - bmu % width
            near = strengths + stage * parities * tall * wide + corner
            tl.debug_barrier()
            for start in range(0, neurons, BLOCK):
                n = start + tl.arange(0, BLOCK)
                step = rate * tl.load(near + n // width * wide + n % width, n < neurons, 0.0)
                _move(genes + n, step, stride, row, is_partial, stretch, features, box)
                if UNIT_LENGTH:
                    to_unit_length(genes + n, step != 0, stride, stretch, features)
            tl.store(won + bmu, 1)
            tl.store(last + 2 * own, bmu)
            tl.store(last + 2 * own + 1, stage)
            tl.debug_barrier()
            if BREEDS:
                breed(
                    genes, won, near, squared_distances + corner, row, is_partial, stretch,
                    features, neurons, width, tl.load(seeds + own), first_number.to(tl.int64) + index,
                    slots + own * choices, tally + own * 2 * choices, approaches, rules, choices,
                    in_turn, crossovers, first_mutation, mutations,
                    reals + own * (2 * features + 2) * stride, lists + own * 3 * stride,
                    REDUCTION, UNIT_LENGTH, BLOCK,
                )  # fmt: skip


@triton.jit
def _bmu(
    genes: tl.tensor, neurons: tl.tensor, row: tl.tensor, is_partial: tl.tensor, stretch: tl.tensor,
    features: tl.tensor, REDUCTION: tl.constexpr, BLOCK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    least, best = tl.full([BLOCK], float("inf"), tl.float64), tl.zeros([BLOCK], tl.int32)
    for start in range(0, neurons, BLOCK):
        n = start + tl.arange(0, BLOCK)
        cost = cost_of(
            genes + n, n < neurons, neurons.to(tl.int64), row, is_partial, stretch, features, REDUCTION
        )
        nearer = (n < neurons) & (cost < least)
        least, best = tl.where(nearer, cost, least), tl.where(nearer, n, best)
    return tl.min(tl.where(least == tl.min(least, 0), best, neurons), 0)


@triton.jit
def _move(
    columns: tl.tensor, step: tl.tensor, stride: tl.tensor, row: tl.tensor, is_partial: tl.tensor,
    stretch: tl.tensor, features: tl.tensor, box: tl.tensor,
) -> None:  # fmt: skip
    factor = tl.full(step.shape, 1.0, tl.float64)
    if is_partial != 0:
        factor = inverse_length(columns, step != 0, stride, row, stretch, features)
        tl.debug_barrier()
    for start in range(0, features, FEATURE_TILE):
        f = start + tl.arange(0, FEATURE_TILE)[:, None]
        value = tl.load(row + f, f < features, 0.0)
        low, high = tl.load(box + f, f < features, 0.0), tl.load(box + features + f, f < features, 0.0)
        moves = (f < features) & (value == value) & (step != 0)[None, :]
        gene = tl.load(columns[None, :] + f * stride, moves, 0.0)
        target = tl.broadcast_to(value, gene.shape)
        if is_partial != 0:
            target = target / factor[None, :]
        moved = gene + step[None, :] * (target - gene)
        bounded = tl.minimum(tl.maximum(moved, tl.minimum(low, gene)), tl.maximum(high, gene))
        tl.store(columns[None, :] + f * stride, tl.where(step[None, :] < 0, bounded, moved), moves)
