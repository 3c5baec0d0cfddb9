"""The definition of the row loop, one row at a time in plain torch. See `contract` for the arguments."""

from functools import partial, reduce

import torch
from torch import Tensor

from gsom.kernels.online.breeding import breed
from gsom.kernels.online.contract import Breeding, Population, Rows, Tables
from gsom.kernels.search.contract import LARGEST, SQUARES, PackedMetric


def train(
    population: Population, rows: Rows, tables: Tables, metric: PackedMetric, breeding: Breeding | None
) -> None:
    genes = population.genes
    low, high = population.box.unsqueeze(3).unbind(1)
    for index, (rate, stage) in enumerate(zip(rows.rates.tolist(), rows.stages.tolist(), strict=True)):
        if rate == 0:
            continue
        row, is_partial = rows.values[index, :, None], bool(rows.partial[index])
        cost = partial(_row_costs, row=row, is_partial=is_partial, metric=metric)
        bmus = cost(genes).argmin(1)
        strength = around(tables.strengths[stage], bmus).unsqueeze(1)

        target = row / _inverse_lengths(genes, ~row.isnan(), metric) if is_partial else row
        moved = genes + rate * strength * (target - genes)
        moved = torch.where(strength < 0, moved.clamp(low.minimum(genes), high.maximum(genes)), moved)
        moved = to_unit_length(torch.where(row.isnan(), genes, moved), metric)
        genes.copy_(torch.where(strength != 0, moved, genes))

        population.won.scatter_(1, bmus.unsqueeze(1), 1)
        population.last[:, 0], population.last[:, 1] = bmus, stage
        if breeding is not None:
            near, rings = strength.squeeze(1) > 0, around(tables.squared_distances, bmus)
            finish = partial(to_unit_length, metric=metric)
            breed(population, near, rings, breeding, rows.first_number + index, cost, finish)


def costs(genes: Tensor, rows: Rows, metric: PackedMetric) -> Tensor:
    each = zip(rows.values.unsqueeze(2), rows.partial.tolist(), strict=True)
    return torch.stack([_row_costs(genes, row, is_partial, metric) for row, is_partial in each], 1)


def around(table: Tensor, bmus: Tensor) -> Tensor:
    """`(maps, neurons)` entries of a table by offset, for each map's BMU."""
    parities, height, width = table.shape[0], (table.shape[1] + 1) // 2, (table.shape[2] + 1) // 2
    neurons, bmus = torch.arange(height * width, device=table.device), bmus.unsqueeze(1)
    down, along = neurons // width - bmus // width, neurons % width - bmus % width
    return table[bmus // width % parities, down + height - 1, along + width - 1]


def to_unit_length(genes: Tensor, metric: PackedMetric) -> Tensor:
    return genes * _inverse_lengths(genes, None, metric) if metric.unit_length else genes


def _inverse_lengths(genes: Tensor, present: Tensor | None, metric: PackedMetric) -> Tensor:
    """`(maps, 1, neurons)` 1 / length over the features that are present; 1 for a length of 0."""
    parts = genes * metric.stretch.unsqueeze(1)
    total = reduce(torch.add, (parts if present is None else parts * present).square().unbind(1))
    # Each device has one spelling that rounds as 1 / sqrt does in IEEE 754.
    inverse = 1 / total.sqrt() if total.is_cuda else total.rsqrt()
    return torch.where(total > 0, inverse, 1).unsqueeze(1)


def _row_costs(genes: Tensor, row: Tensor, is_partial: bool, metric: PackedMetric) -> Tensor:
    if is_partial:
        genes = genes * _inverse_lengths(genes, ~row.isnan(), metric)
    offsets = torch.where(row.isnan(), 0, (row - genes) * metric.stretch.unsqueeze(1))
    terms = offsets.square() if metric.reduction == SQUARES else offsets.abs()
    return reduce(torch.maximum if metric.reduction == LARGEST else torch.add, terms.unbind(1))
