"""What each neuron answers, learnt from the labels of the rows that it won.

Results have one more line than there are neurons. The last is the answer for all rows together, which is
what a row with nothing to compare, whose winner is -1, picks out.
"""

from dataclasses import replace

import torch
from torch import Tensor

from gsom.distributed import ProcessGroup
from gsom.grid import CPU
from gsom.kernels.search import Query, search
from gsom.maps.fitted import FittedMap


def class_votes(bmus: Tensor, codes: Tensor, weight: Tensor | None, neurons: int, classes: int) -> Tensor:
    """`(neurons, classes)` weight of the rows of each class that each neuron won, added up on the CPU."""
    cells = ((bmus + 1) * classes + codes.to(bmus.device)).cpu()
    votes = torch.bincount(cells, None if weight is None else weight.cpu(), (neurons + 1) * classes)
    return votes.double().view(-1, classes)[1:]


def class_shares(fitted: FittedMap, votes: Tensor) -> Tensor:
    """`(neurons + 1, classes)` probabilities: the votes, and one more vote that the neighbourhood casts."""
    mass, overall = votes.sum(1, keepdim=True), votes.sum(0, keepdim=True) / votes.sum()
    vote = mass[mass > 0].min().clamp_max(1)
    padded = torch.cat([votes, 0 * overall])
    nearby = sum((padded[side] for side in fitted.grid.neighbours().T), votes + vote * overall)
    shares = (votes + vote * nearby / nearby.sum(1, keepdim=True)) / (mass + vote)
    return torch.cat([shares[stand_ins(fitted, mass[:, 0] > 0)], overall])


def mean_values(
    fitted: FittedMap, bmus: Tensor, targets: Tensor, weight: Tensor | None, group: ProcessGroup
) -> Tensor:
    """`(neurons + 1, outputs)` means of `(rows, outputs)` targets."""
    line, size = bmus.cpu() + 1, fitted.grid.size
    weight = torch.ones_like(targets[:, 0]) if weight is None else weight.cpu()
    mass = torch.bincount(line, weight, size + 1)[1:, None]
    sums = targets.new_zeros(size + 1, targets.shape[1]).index_add_(0, line, targets * weight[:, None])[1:]
    mass, sums = group.all_reduce(mass.double()), group.all_reduce(sums)
    return torch.cat(
        [(sums / mass)[stand_ins(fitted, mass[:, 0] > 0)], sums.sum(0, keepdim=True) / mass.sum()]
    )


def stand_ins(fitted: FittedMap, taught: Tensor) -> Tensor:
    """`(neurons,)`: each neuron itself if it is `taught`, else the taught one nearest in the map's metric."""
    source = torch.arange(len(taught))
    if not taught.all():
        codebook = replace(fitted.on(CPU)[0], kept=source[taught], packed={})
        source[~taught] = search(codebook.weights[~taught], codebook, Query.BMU, False).neuron[:, 0]
    return source
