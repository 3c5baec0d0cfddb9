"""The finish: a few large steps that fit the rows more closely than Kohonen's rule, and keep the map smooth.

Kohonen's update has two parts. Each row's pull on its BMU is shared with the neighbours, which can only bend
the map smoothly. And a tension draws each neuron towards its neighbours, which keeps the map in order but
shrinks it away from its rows. The finish keeps both between neurons that are alike, where they average out
noise, and lets them fade across a border. It adds a penalty for rows whose second BMU is not adjacent.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gsom.distributed import ALONE, ProcessGroup
from gsom.kernels.search import Codebook, Match, sum_pulls
from gsom.maps.rows import Batch
from gsom.maps.statistics import neighbour_distances

# `scripts/bench ablation constants` halves and doubles each.
SHARING = 0.25  # of a pull, with a neighbour that is just like the BMU
TENSION = 0.06  # towards such a neighbour, for each of its rows
PENALTY = 1.7  # the pull on the nearest adjacent neuron and the push on its rival, beside 1 on the BMU
MARGIN = 0.1  # the penalty fades once the adjacent neuron is nearer than its rival by this share
OUTLYING = 3.5  # in typical distances: a row this far off pulls hardest, so a lone outlier hardly does


class Ties(NamedTuple):
    """What holds a map in order for a few steps.

    Attributes:
        typical: The typical distance to a BMU.
        around: `(neurons, 8)` neighbours.
        sharing, tension: `(neurons, 8)` strengths; 0 where there is no neighbour.
    """

    typical: Tensor
    around: Tensor
    sharing: Tensor
    tension: Tensor
    penalty: Tensor | float

    @classmethod
    def of(cls, codebook: Codebook, typical: Tensor, stiffness: float, penalty: float) -> Ties:
        likeness = neighbour_distances(codebook).div_(typical).square_().add_(1).rsqrt_().nan_to_num_()
        around = codebook.grid.neighbours(typical.device).clamp_min(0)
        return cls(
            typical,
            around,
            likeness * (SHARING * min(stiffness, 1)),
            likeness * (TENSION * stiffness),
            PENALTY * penalty,
        )


def finishing_step(
    weights: Tensor,
    batch: Batch,
    match: Match,
    ties: Ties,
    group: ProcessGroup = ALONE,
) -> Tensor:
    """`(neurons, features)` moves to where the forces balance. `match` is for `Query.RIVALS`."""
    features, reach = weights.shape[1], ties.typical * OUTLYING
    distance = match.distance.T.contiguous()  # torch is several times as fast along rows as down columns
    strength = (distance[:2] / reach).square_().add_(1).reciprocal_().nan_to_num_()
    strength = strength if batch.weight is None else strength.mul_(batch.weight)
    doubt = (distance[1] / distance[2]).log_().div_(MARGIN).sigmoid_().nan_to_num_()
    doubt.mul_(strength[1]).mul_(ties.penalty)
    fit = sum_pulls(batch.values, weights, match.neuron[:, :1], strength[0, :, None], batch.missing)
    order = sum_pulls(
        batch.values, weights, match.neuron[:, 1:], torch.stack([doubt, -doubt], 1), batch.missing
    )
    fit, order = group.all_reduce(fit), group.all_reduce(order)

    tension = ties.tension * fit[:, features:].amax(1)[ties.around]
    pull, mass = _sum_around(fit, ties.around, ties.sharing).add_(fit).tensor_split([features], 1)
    held = tension.sum(1, keepdim=True)
    pull.add_(_sum_around(weights, ties.around, tension).addcmul_(weights, held, value=-1))
    pull.add_(order[:, :features])
    # Neighbours move at the same time, so the tension is given twice its mass, or they would overshoot.
    return pull.div_(mass.add_(held, alpha=2).add_(order[:, features:], alpha=0.5)).nan_to_num_(0, 0, 0)


def _sum_around(values: Tensor, around: Tensor, factors: Tensor) -> Tensor:
    return embedding_bag(around, values, per_sample_weights=factors, mode="sum")
