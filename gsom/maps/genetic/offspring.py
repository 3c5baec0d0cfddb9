"""Children for a pool of neurons, all at once, and their fitness on the rows nearby."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from gsom import ga
from gsom.kernels.search import Codebook
from gsom.maps.genetic.settings import Genetics

LEAST_RETREAT = 0.7  # a child lies from this share to all of the BMU's distance away from its row
OWN = 0.03  # how much a child's own parent row counts in its fitness; at full weight outliers would win


class EvaluationSample(NamedTuple):
    """For each neuron of the pool, rows drawn from around it in proportion to their error.

    `rows` is `(pool, sampled rows, features)`; the rest are `(pool, sampled rows)`.
    """

    rows: Tensor
    bmu: Tensor
    distance: Tensor
    second_distance: Tensor
    not_adjacent: Tensor
    bmu_is_adjacent: Tensor


def children(
    pool: Tensor, evaluation: EvaluationSample, approach: Tensor, error: Tensor, codebook: Codebook,
    genetics: Genetics, generator: Generator,
) -> Tensor:  # fmt: skip
    """`(pool, brood, features)` offspring, each by its `approach`, a place in `genetics.approaches`.

    Child i takes the BMU of sampled row i for the paper's winner p*. `error` is each neuron's.
    """
    weights, grid, centre = codebook.weights, codebook.grid, codebook.metric.centre
    bmu, own = evaluation.bmu[:, : genetics.brood], pool[:, None]
    around = grid.neighbours(pool.device, reach=2)[pool]
    mate = bmu
    for place, name in enumerate(genetics.approaches):
        if name == "any_mate":
            mate = torch.where(
                approach == place, evaluation.bmu[:, genetics.brood : 2 * genetics.brood], mate
            )
        elif name == "same_ring_mate":
            mate = torch.where(approach == place, grid.opposite(own, bmu), mate)
        elif name == "fittest_mate":
            neediest = around.gather(1, error[around].masked_fill_(around < 0, -1).argmax(1, keepdim=True))
            mate = torch.where(approach == place, neediest, mate)
    # Bits are changed relative to the centre, or a large offset would leave few that matter.
    young = weights[mate] - centre
    if "crossover" in genetics.operators:
        young, _ = ga.stretch_crossover((weights[own] - centre).expand_as(young), young, generator=generator)
    if "row_mate" in genetics.approaches:
        # On the way from the row back to the neuron's own place, and near enough to win the row.
        row = evaluation.rows[:, : genetics.brood]
        row = torch.where(row.isnan(), weights[bmu], row)
        back = weights[own] - row
        reach = (evaluation.distance[:, : genetics.brood] / codebook.metric.length(back)).nan_to_num_(0, 0)
        share = torch.empty_like(reach).uniform_(LEAST_RETREAT, 1, generator=generator).mul_(reach)
        blend = (row - centre).addcmul_(share[..., None], back)
        young = torch.where((approach == genetics.approaches.index("row_mate"))[..., None], blend, young)
    mutations = [
        op
        for name, op in (("bit_swap", ga.mantissa_swap), ("bit_flip", ga.mantissa_flip))
        if name in genetics.operators
    ]
    if mutations:
        parts = young.tensor_split(len(mutations), 1)
        young = torch.cat(
            [mutate(part, generator=generator) for mutate, part in zip(mutations, parts, strict=True)], 1
        )
    return young.add_(centre)


def fitness(
    young: Tensor, evaluation: EvaluationSample, codebook: Codebook, penalty: Tensor, even: Tensor
) -> tuple[Tensor, Tensor]:
    """Each child's share of the nearby error that it removes, less `penalty` for each adjacency it breaks.

    Also gives whether it would win any sampled row. Both are `(pool, brood)`.
    """
    distance = codebook.metric.between(young, evaluation.rows, codebook.weights[evaluation.bmu[:, :1]])
    nearest, second = evaluation.distance[:, None], evaluation.second_distance[:, None]
    # Where a child comes first or second, its pair is the old BMU.
    breaks = (
        (~evaluation.bmu_is_adjacent).double().sub_(evaluation.not_adjacent.double()).mul_(penalty)[:, None]
    )
    removed = (nearest - distance).clamp_min_(0)
    wins = removed.amax(2) > 0
    scores = removed.addcmul_(distance < second, breaks, value=-1).div_(nearest + even).nan_to_num_(0, 0, 0)
    return scores[..., young.shape[1] :].mean(2) + OWN * scores.diagonal(0, 1, 2), wins
