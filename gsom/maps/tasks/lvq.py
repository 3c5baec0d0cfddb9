"""Moves a copy of the neurons so that the borders between their cells follow the borders between classes.

This is learning vector quantization, in batches: where one of a row's two nearest neurons has its class and
the other has not, the row pulls the first and pushes the second.
"""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.kernels.search import Codebook, Query, search, sum_pulls
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch, Rows
from gsom.maps.tasks.outputs import stand_ins

# Halving or doubling any of these moves the mean accuracy over eight sets by under 0.01.
_STEPS, _WINDOW, _DAMPING = 24, 0.3, 0.3
_LEAST_SAMPLE, _SAMPLE_A_NEURON, _MOST_CELLS = 2**15, 16, 2**25


def sharpen(fitted: FittedMap, rows: Rows, codes: Tensor, votes: Tensor, generator: Generator) -> Tensor:
    """`(neurons, features)` moved weights, from `(rows,)` class codes and `(neurons, classes)` votes."""
    codebook, metric = fitted.on(rows.device)
    mass = votes.sum(1, keepdim=True).to(rows.device)
    labels = votes.argmax(1)[stand_ins(fitted, votes.any(1))].to(rows.device)
    count = min(max(_LEAST_SAMPLE, _SAMPLE_A_NEURON * len(votes)), _MOST_CELLS // rows.table.shape[1])
    # A neuron with few rows near a border has little to go on, so it moves less.
    damping = _DAMPING * (mass + mass.mean()) / 2 * min(count / rows.total, 1)
    own = math.ceil(count * len(rows) / rows.total)
    codes = codes if len(codes) else codes.new_zeros(1)  # an empty shard has one row that counts for nothing
    for step in range(_STEPS):
        batch, truth = _sample(rows, codes, own, generator)
        pull, strength = rows.group.all_reduce(_pulls(batch, truth, codebook, labels)).tensor_split(
            [rows.table.shape[1]], 1
        )
        moved = codebook.weights + (1 - step / _STEPS) * pull / (strength + damping)
        codebook = replace(codebook, weights=metric.constrain(moved), packed={})
    return metric.restore(codebook.weights).cpu()


def _sample(rows: Rows, codes: Tensor, count: int, generator: Generator) -> tuple[Batch, Tensor]:
    if count >= len(rows):
        return rows.batch_of(rows.table, rows.weight), codes.to(rows.device)
    index = torch.randint(len(rows), (count,), generator=generator).sort().values
    weight = None if rows.weight is None else rows.weight[index]
    return rows.batch_of(rows.table[index], weight), codes[index].to(rows.device)


def _pulls(batch: Batch, truth: Tensor, codebook: Codebook, labels: Tensor) -> Tensor:
    neuron, distance = search(batch.values, codebook, Query.TWO_BMUS, batch.missing)
    right = labels[neuron] == truth[:, None]
    contested = (right[:, 0] != right[:, 1]) & (neuron[:, 1] >= 0)
    nearest, second = distance.square().unbind(1)
    margin = ((second - nearest) / (second + nearest)).nan_to_num_()
    strength = torch.exp(-0.5 * (margin / _WINDOW).square())
    strength = strength if batch.weight is None else strength * batch.weight
    signed = torch.where(right, 1, -1) * strength[:, None]
    return sum_pulls(
        batch.values, codebook.weights, neuron.where(contested[:, None], -1), signed, batch.missing
    )
