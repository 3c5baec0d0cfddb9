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
from gsom.maps.rows import Batch
from gsom.maps.tasks.outputs import Labels, stand_ins

# Halving or doubling any of these moves the mean accuracy over eight sets by under 0.01.
STEPS, _WINDOW, _DAMPING = 24, 0.3, 0.3
_LEAST_SAMPLE, _SAMPLE_A_NEURON, _MOST_CELLS = 2**15, 16, 2**25


def sharpened(fitted: FittedMap, bmus: Tensor, labels: Labels, steps: int, generator: Generator) -> FittedMap:
    """The map with its neurons moved. `bmus` are those of the rows before."""
    rows, index = labels.rows, labels.counted()
    codebook, metric = fitted.on(rows.device)
    votes, mass = labels.by_neuron(bmus, fitted.grid.size)
    classes = votes.argmax(1)[stand_ins(fitted, mass[:, 0] > 0)].to(rows.device)
    total, features = sum(rows.group.all_gather_json(len(index))), rows.table.shape[1]
    share = min(min(max(_LEAST_SAMPLE, _SAMPLE_A_NEURON * len(votes)), _MOST_CELLS // features) / total, 1)
    # A neuron with few rows near a border has little to go on, so it moves less.
    damping = (_DAMPING * (mass + mass.mean()) / 2 * share).to(rows.device)

    def sample(drawn: Tensor) -> tuple[Batch, Tensor]:
        return labels.batch(drawn), (labels.given[drawn] if len(drawn) else drawn.new_zeros(1)).to(
            rows.device
        )

    count = math.ceil(share * len(index))
    whole = sample(index) if count == len(index) else None
    for step in range(steps):
        batch, truth = whole or sample(
            index[torch.randint(len(index), (count,), generator=generator).sort().values]
        )
        pull, strength = rows.group.all_reduce(_pulls(batch, truth, codebook, classes)).tensor_split(
            [features], 1
        )
        moved = codebook.weights + (1 - step / steps) * pull / (strength + damping)
        codebook = replace(codebook, weights=metric.constrain(moved), packed={})
    return replace(fitted, weights=metric.restore(codebook.weights).cpu())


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
