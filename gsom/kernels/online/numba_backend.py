"""The row loop on the CPU: vectors run along the neurons, and threads take a map each."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numba import uint64
from numpy import ndarray as Array
from torch import Tensor

from gsom.kernels.online.contract import Breeding, Population, Rows, Tables, is_wide
from gsom.kernels.online.numba_breeding import breed
from gsom.kernels.online.numba_products import one_blas_thread, train_by_products
from gsom.kernels.online.numba_vectors import compiled, cost_of, inverse_length, lowest, rescale
from gsom.kernels.search.contract import SQUARES, PackedMetric


def train(
    population: Population, rows: Rows, tables: Tables, metric: PackedMetric, breeding: Breeding | None
) -> None:
    reached = tables.strengths.any(3).numpy()
    repels = bool(tables.strengths.amin() < 0)
    maps, features, neurons = population.genes.shape
    row_parts, shared = _arrays(rows), (_arrays(tables), _plain(metric), reached, repels)
    plain = breeding is None and metric.reduction == SQUARES and not (metric.unit_length or repels)
    by_products = plain and is_wide(features, neurons) and not rows.values.sum().isnan()

    def train_map(index: int) -> None:
        state = tuple(part[index] for part in _arrays(population))
        if by_products:
            _train_wide(state, row_parts, *shared)
        elif breeding is None:
            _train(state, row_parts, *shared, None)  # None lets Numba leave the genetic step uncompiled
        else:
            seeds, slots, tally, *rest = _arrays(breeding)
            _train(state, row_parts, *shared, (seeds[index], slots[index], tally[index], *rest))

    with one_blas_thread() if by_products else nullcontext():
        _each_map(train_map, maps)


def _train_wide(
    state: tuple, rows: tuple, tables: tuple, metric: tuple, reached: Array, repels: bool
) -> None:
    """By products where they are exact enough, and by ever longer stretches of the row loop where not."""

    def part(start: int, stop: int | None) -> tuple:
        return *(column[start:stop] for column in rows[:-1]), 0

    done, stretch = 0, 64
    while done < len(rows[0]):
        done += train_by_products(state, part(done, None), tables[1], reached, metric[0])
        if done < len(rows[0]):
            _train(state, part(done, done + stretch), tables, metric, reached, repels, None)
            done, stretch = done + stretch, 2 * stretch


def costs(genes: Tensor, rows: Rows, metric: PackedMetric) -> Tensor:
    found = genes.new_empty(len(genes), len(rows.values), genes.shape[2])
    shared = rows.values.numpy(), rows.partial.numpy(), _plain(metric)
    _each_map(lambda index: _all_costs(genes[index].numpy(), *shared, found[index].numpy()), len(genes))
    return found


def _arrays(parts: tuple) -> tuple[Any, ...]:
    return tuple(part.numpy() if isinstance(part, Tensor) else part for part in parts)


def _plain(metric: PackedMetric) -> tuple[Array, int, bool]:
    return metric.stretch.numpy(), metric.reduction, metric.unit_length


def _each_map(work: Callable[[int], None], maps: int) -> None:
    if maps == 1:
        return work(0)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(work, range(maps)))


@compiled
def _train(
    state: tuple, rows: tuple, tables: tuple, metric: tuple, reached: Array, repels: bool, breeding: Any
) -> None:
    genes, won, last, box = state
    values, partial, rates, stages, first_number = rows
    squared_distances, strengths = tables
    stretch, _, unit_length = metric
    neurons, parities = genes.shape[1], strengths.shape[1]
    height, width = (strengths.shape[2] + 1) // 2, (strengths.shape[3] + 1) // 2
    cost, steps, factors = np.empty(neurons), np.empty(neurons), np.empty(neurons)
    whole = np.zeros(genes.shape[0])
    for index in range(len(values)):
        row, rate, stage = values[index], rates[index], stages[index]
        if rate == 0:
            continue
        cost_of(genes, row, partial[index], metric, cost)
        bmu = lowest(cost.view(np.int64))
        parity, top, left = (
            bmu // width % parities,
            height - 1 - bmu // width,
            width - 1 - bmu % width,
        )

        # Only bands of grid rows that the neighbourhood reaches are moved; a torus may have two.
        start = 0
        for line in range(height + 1):
            stop = line * width
            if line < height and reached[stage, parity, top + line]:
                for col in range(uint64(width)):
                    steps[uint64(stop) + col] = (
                        rate * strengths[stage, parity, top + line, uint64(left) + col]
                    )
                continue
            if start < stop:
                band = uint64(start), uint64(stop)
                if partial[index]:
                    inverse_length(genes, row, stretch, band, factors)
                _move(genes, row, steps, band, partial[index], factors, repels, box)
                if unit_length:
                    inverse_length(genes, whole, stretch, band, factors)
                    for n in range(band[0], band[1]):
                        factors[n] = factors[n] if steps[n] != 0 else 1.0
                    rescale(genes, factors, band)
            start = stop + width

        won[bmu], last[0], last[1] = 1, bmu, stage
        if breeding is not None:
            near = strengths[stage, parity, top : top + height, left : left + width]
            rings = squared_distances[parity, top : top + height, left : left + width]
            breed(genes, won, near, rings, row, partial[index], first_number + index, metric, breeding)


@compiled
def _all_costs(genes: Array, values: Array, partial: Array, metric: tuple, found: Array) -> None:
    for index in range(len(values)):
        cost_of(genes, values[index], partial[index], metric, found[index])


@compiled
def _move(
    genes: Array,
    row: Array,
    steps: Array,
    band: tuple,
    partial: int,
    factors: Array,
    repels: bool,
    box: Array,
) -> None:
    for f in range(len(row)):
        value, low, high = row[f], box[0, f], box[1, f]
        if np.isnan(value):
            continue
        if not (partial or repels):
            for n in range(band[0], band[1]):
                genes[f, n] += steps[n] * (value - genes[f, n])
            continue
        for n in range(band[0], band[1]):
            gene = genes[f, n]
            moved = gene + steps[n] * ((value / factors[n] if partial else value) - gene)
            genes[f, n] = min(max(moved, min(low, gene)), max(high, gene)) if steps[n] < 0 else moved
