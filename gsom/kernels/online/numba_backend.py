"""The row loop on the CPU: vectors run along the neurons, and threads take a map each."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numba import uint64
from numpy import ndarray as Array
from torch import Tensor

from gsom.kernels.online.contract import Breeding, Measure, Population, Rows, Tables
from gsom.kernels.online.numba_breeding import breed
from gsom.kernels.online.numba_vectors import compiled, cost_of, inverse_length, rescale


def train(
    population: Population, rows: Rows, tables: Tables, measure: Measure, breeding: Breeding | None
) -> None:
    reached = tables.strengths.any(3).numpy()
    repels = bool(tables.strengths.amin() < 0)
    shared = _arrays(rows), _arrays(tables), _arrays(measure), reached, repels

    def train_map(index: int) -> None:
        # None lets Numba leave out the genetic step, which is most of the compile time.
        own = None
        if breeding is not None:
            seeds, slots, tally, *rest = _arrays(breeding)
            own = (seeds[index], slots[index], tally[index], *rest)
        _train(tuple(part[index] for part in _arrays(population)), *shared, own)

    _each_map(train_map, len(population.genes))


def costs(genes: Tensor, rows: Rows, measure: Measure) -> Tensor:
    found = genes.new_empty(len(genes), len(rows.values), genes.shape[2])
    shared = rows.values.numpy(), rows.partial.numpy(), _arrays(measure)
    _each_map(lambda index: _all_costs(genes[index].numpy(), *shared, found[index].numpy()), len(genes))
    return found


def _arrays(parts: tuple) -> tuple[Any, ...]:
    return tuple(part.numpy() if isinstance(part, Tensor) else part for part in parts)


def _each_map(work: Callable[[int], None], maps: int) -> None:
    if maps == 1:
        return work(0)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(work, range(maps)))


@compiled
def _train(
    state: tuple, rows: tuple, tables: tuple, measure: tuple, reached: Array, repels: bool, breeding: Any
) -> None:
    genes, won, last, box = state
    values, partial, rates, stages, first_number = rows
    squared_distances, strengths = tables
    multipliers, _, unit_length = measure
    neurons, parities = genes.shape[1], strengths.shape[1]
    height, width = (strengths.shape[2] + 1) // 2, (strengths.shape[3] + 1) // 2
    cost, steps, factors = np.empty(neurons), np.empty(neurons), np.empty(neurons)
    whole = np.zeros(genes.shape[0])
    for index in range(len(values)):
        row, rate, stage = values[index], rates[index], stages[index]
        if rate == 0:
            continue
        cost_of(genes, row, partial[index], measure, cost)
        winner = _lowest(cost)
        parity, top, left = (
            winner // width % parities,
            height - 1 - winner // width,
            width - 1 - winner % width,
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
                    inverse_length(genes, row, multipliers, band, factors)
                _move(genes, row, steps, band, partial[index], factors, repels, box)
                if unit_length:
                    inverse_length(genes, whole, multipliers, band, factors)
                    for n in range(band[0], band[1]):
                        factors[n] = factors[n] if steps[n] != 0 else 1.0
                    rescale(genes, factors, band)
            start = stop + width

        won[winner], last[0], last[1] = 1, winner, stage
        if breeding is not None:
            near = strengths[stage, parity, top : top + height, left : left + width]
            rings = squared_distances[parity, top : top + height, left : left + width]
            breed(genes, won, near, rings, row, partial[index], first_number + index, measure, breeding)


@compiled
def _all_costs(genes: Array, values: Array, partial: Array, measure: tuple, found: Array) -> None:
    for index in range(len(values)):
        cost_of(genes, values[index], partial[index], measure, found[index])


@compiled
def _lowest(cost: Array) -> int:
    words = cost.view(np.int64)  # costs are not negative, so they sort like their bits, and that vectorises
    least = words[0]
    for n in range(len(words)):
        least = min(least, words[n])
    winner = 0
    while words[uint64(winner)] != least:
        winner += 1
    return winner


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
