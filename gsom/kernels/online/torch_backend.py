"""The definition of the row loop, one row at a time in plain torch. See `contract` for the arguments."""

from functools import partial, reduce

import torch
from torch import Tensor

from gsom.kernels.online.breeding import breed
from gsom.kernels.online.contract import Breeding, Measure, Population, Rows, Tables
from gsom.kernels.search.contract import LARGEST, SQUARES


def train(
    population: Population, rows: Rows, tables: Tables, measure: Measure, breeding: Breeding | None
) -> None:
    genes = population.genes
    low, high = population.box.unsqueeze(3).unbind(1)
    for index, (rate, stage) in enumerate(zip(rows.rates.tolist(), rows.stages.tolist(), strict=True)):
        if rate == 0:
            continue
        row, is_partial = rows.values[index, :, None], bool(rows.partial[index])
        cost = partial(_row_costs, row=row, is_partial=is_partial, measure=measure)
        winners = cost(genes).argmin(1)
        strength = around(tables.strengths[stage], winners).unsqueeze(1)

        target = row / _inverse_lengths(genes, ~row.isnan(), measure) if is_partial else row
        moved = genes + rate * strength * (target - genes)
        moved = torch.where(strength < 0, moved.clamp(low.minimum(genes), high.maximum(genes)), moved)
        moved = to_unit_length(torch.where(row.isnan(), genes, moved), measure)
        genes.copy_(torch.where(strength != 0, moved, genes))

        population.won.scatter_(1, winners.unsqueeze(1), 1)
        population.last[:, 0], population.last[:, 1] = winners, stage
        if breeding is not None:
            near, rings = strength.squeeze(1) > 0, around(tables.squared_distances, winners)
            finish = partial(to_unit_length, measure=measure)
            breed(population, near, rings, breeding, rows.first_number + index, cost, finish)


def costs(genes: Tensor, rows: Rows, measure: Measure) -> Tensor:
    each = zip(rows.values.unsqueeze(2), rows.partial.tolist(), strict=True)
    return torch.stack([_row_costs(genes, row, is_partial, measure) for row, is_partial in each], 1)


def around(table: Tensor, winners: Tensor) -> Tensor:
    """`(maps, neurons)` entries of a table by offset, for each map's winner."""
    parities, height, width = table.shape[0], (table.shape[1] + 1) // 2, (table.shape[2] + 1) // 2
    neurons, winners = torch.arange(height * width, device=table.device), winners.unsqueeze(1)
    down, along = neurons // width - winners // width, neurons % width - winners % width
    return table[winners // width % parities, down + height - 1, along + width - 1]


def to_unit_length(genes: Tensor, measure: Measure) -> Tensor:
    return genes * _inverse_lengths(genes, None, measure) if measure.unit_length else genes


def _inverse_lengths(genes: Tensor, present: Tensor | None, measure: Measure) -> Tensor:
    """`(maps, 1, neurons)` 1 / length over the features that are present; 1 for a length of 0."""
    parts = genes * measure.multipliers.unsqueeze(1)
    total = reduce(torch.add, (parts if present is None else parts * present).square().unbind(1))
    # Each device has one spelling that rounds as 1 / sqrt does in IEEE 754.
    inverse = 1 / total.sqrt() if total.is_cuda else total.rsqrt()
    return torch.where(total > 0, inverse, 1).unsqueeze(1)


def _row_costs(genes: Tensor, row: Tensor, is_partial: bool, measure: Measure) -> Tensor:
    if is_partial:
        genes = genes * _inverse_lengths(genes, ~row.isnan(), measure)
    gaps = torch.where(row.isnan(), 0, (row - genes) * measure.multipliers.unsqueeze(1))
    terms = gaps.square() if measure.metric == SQUARES else gaps.abs()
    return reduce(torch.maximum if measure.metric == LARGEST else torch.add, terms.unbind(1))
