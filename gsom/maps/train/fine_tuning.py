"""The gradient finish: mini-batch descent on the error and on broken adjacency.

A row costs d(winner) + λ·softplus(d(nearest adjacent) - d(nearest of the rest) + margin). Each neuron's step
is divided by its sum of 1 / distance, as in Weiszfeld's geometric median, so that it suits the local density.

Smooth data tears more easily than clustered data, so λ is not fixed: it rises while more rows have a broken
adjacency than had one on the plain Kohonen map that the finish started from.
"""

import torch
from torch import Generator, Tensor
from torch.nn.functional import embedding_bag

from gsom.kernels.replay import Replay
from gsom.kernels.search import Codebook, Query, is_fused, search, sum_pulls
from gsom.maps.rows import Rows
from gsom.maps.statistics import MapStats, neighbour_distances
from gsom.maps.train.config import TrainConfig

# Chosen together, by a response surface over 350 settings on the sets of `scripts/bench quality`.
PENALTY = 2.35  # λ. It, the margin and its offset each buy TE with QE
MARGIN = 0.15  # the softness of the hinge, as a share of the distances around the row
OFFSET = 0.8  # how many margins early the hinge sets in
LOCAL = 0.65  # 1 takes those distances from the row alone, 0 from the whole table
PUSH = 0.85  # the far rival is pushed away a little less than the adjacent one is pulled
ELASTIC = 0.008  # the pull of a neighbour's rows; it buys trustworthiness with QE
REACH = 0.35  # in typical distances: the gap at which that pull stops growing
RATE = 0.58  # faster lowers QE, and trustworthiness with it
MOMENTUM = 0.45
MASS_MEMORY = 0.7
FLOOR = 0.025  # keeps 1 / distance finite for a row that lies on its winner

AIM = 0.78  # the TE to end on, as a share of the plain map's
LEAST_AIM = 0.02
LENIENCE = 1.5  # long steps tear by themselves, so at the start the aim is higher by this share
RESPONSE = 0.3  # the most that one step changes the logarithm of the firmness
MOST_HINGE_FACTOR = 6.0  # past this, a higher price mends nothing and the pull of the neighbours must
# The most firmness, on maps of up to SUPPLE_NEURONS and on the largest. At 14 the result is near a plain map.
PENALTY_FACTOR_LIMITS, SUPPLE_NEURONS = (5.0, 14.0), 1000


class Pulls:
    """The gradient of a row's cost, as the strengths with which it pulls on its three rivals."""

    def __init__(self, topology_weight: float, device: torch.device) -> None:
        penalty = PENALTY * topology_weight
        table = torch.tensor([[1, 0, 0], [0, penalty, -penalty * PUSH]], dtype=torch.float64, device=device)
        self._always, self._when_in_doubt = table

    def strengths(
        self, distance: Tensor, typical: Tensor, weight: Tensor | None, penalty_factor: Tensor | float = 1
    ) -> Tensor:
        """`(rows, 3)` for the distances of `Query.RIVALS`. `typical` is the mean distance to a winner."""
        _, adjacent, other = distance.split(1, 1)
        local = torch.minimum(adjacent, other)
        softness = (local / typical).log_().mul_(LOCAL).exp_().mul_(typical * MARGIN)
        doubt = (adjacent - other).div_(softness).add_(OFFSET).sigmoid_().mul_(penalty_factor)
        strength = torch.addcmul(self._always, doubt, self._when_in_doubt)
        strength.div_(distance.add(local.clamp_max_(2 * typical), alpha=FLOOR))
        return (strength if weight is None else strength * weight[:, None]).nan_to_num_(0, 0, 0)


class FineTuning:
    """Descends on `codebook.weights` in place. `state` is all that carries over from step to step."""

    def __init__(self, codebook: Codebook, rows: Rows, config: TrainConfig) -> None:
        self._codebook, self._rows = codebook, rows
        self._topology_weight = config.topology_weight
        self._batch_rows = config.finish_batch(codebook.grid, rows.total)
        weights = codebook.weights
        self._velocity = torch.zeros_like(weights)
        self._mass = torch.zeros_like(weights if rows.missing else weights[:, :1])
        self._anchor, self._anchor_mass = torch.zeros_like(weights), torch.zeros_like(weights[:, :1])
        self._typical, self._penalty_factor, self._aim = (weights.new_ones(()) for _ in range(3))
        # A large map tears at once unless it starts firm, and what has torn mends badly.
        largeness = max(codebook.grid.size / SUPPLE_NEURONS, 1)
        self._most_penalty_factor = min(PENALTY_FACTOR_LIMITS[0] * largeness**0.5, PENALTY_FACTOR_LIMITS[1])
        self._penalty_factor.fill_(min(largeness, self._most_penalty_factor))
        self._pulls = Pulls(config.topology_weight, weights.device)
        self._replay = Replay()
        self.state = {
            "velocity": self._velocity,
            "mass": self._mass,
            "firmness": self._penalty_factor,
            "aim": self._aim,
        }

    def aim_below(self, plain: MapStats) -> None:
        topographic = plain.totals[3] / plain.totals[0]
        self._aim.copy_((AIM * topographic).clamp_min_(LEAST_AIM) / self._topology_weight)

    def forget(self, moved: Tensor) -> None:
        """Neurons that were put elsewhere start at rest."""
        self._velocity.masked_fill_(moved[:, None], 0)

    def descend(self, found: MapStats, steps: range, total: int, generator: Generator) -> None:
        """Take `steps` out of `total`, which get shorter as they go. `found` is a recent measurement."""
        rows, size = self._rows, self._batch_rows
        self._tie(found, rows.mass_of(size))
        for left in torch.arange(total - steps.start, total - steps.stop, -1, device=rows.device) / total:
            batch = rows.draw(size, generator)
            tensors = batch.values, left, *(() if batch.weight is None else (batch.weight,))
            self._replay(self._step, *tensors) if self._can_capture(batch.values) else self._step(*tensors)

    def _tie(self, found: MapStats, batch_mass: float) -> None:
        """Neighbours draw a neuron as their rows would under a narrow neighbourhood, with a bounded force."""
        weights, typical = self._codebook.weights, found.mean_distance
        self._typical.copy_((2 * typical).sqrt() if self._rows.metric.name == "cosine" else typical)
        around = self._codebook.grid.neighbours(weights.device)
        force = (found.wins / found.wins.sum().double())[around] * (
            ELASTIC * self._topology_weight * batch_mass
        )
        ties = (force / neighbour_distances(self._codebook).clamp_min(self._typical * REACH)).nan_to_num_(
            0, 0
        )
        torch.sum(ties, 1, keepdim=True, out=self._anchor_mass)
        ties = (ties / self._anchor_mass).nan_to_num_()
        self._anchor.copy_(embedding_bag(around.clamp_min(0), weights, per_sample_weights=ties, mode="sum"))

    def _can_capture(self, values: Tensor) -> bool:
        return (
            values.is_cuda and self._rows.group.alone and is_fused(values, self._codebook, self._rows.missing)
        )

    def _step(self, values: Tensor, left: Tensor, weight: Tensor | None = None) -> None:
        rows, weights, features = self._rows, self._codebook.weights, values.shape[1]
        neuron, distance = search(values, self._codebook.holding(weights), Query.RIVALS, rows.missing)
        topographic = distance[:, 2] < distance[:, 1]
        topographic = rows.group.all_reduce((topographic if weight is None else topographic * weight).sum())
        excess = (
            (topographic / self._aim).div_(left * LENIENCE + 1).div_(rows.mass_of(self._batch_rows)).sub_(1)
        )
        self._penalty_factor.mul_(excess.clamp_max_(1).mul_(RESPONSE).exp_()).clamp_(
            1, self._most_penalty_factor
        )
        strength = self._pulls.strengths(
            distance, self._typical, weight, self._penalty_factor.clamp_max(MOST_HINGE_FACTOR)
        )
        sums = rows.group.all_reduce(sum_pulls(values, weights, neuron, strength, rows.missing))
        tension = self._anchor_mass * self._penalty_factor.square()
        pull = torch.addcmul(sums[:, :features], self._anchor - weights, tension)
        mass = sums[:, features:] + tension
        self._mass.lerp_(mass, 1 - MASS_MEMORY)
        self._velocity.lerp_(
            pull.div_(torch.maximum(self._mass, mass * 0.5).clamp_min_(1e-300)), 1 - MOMENTUM
        )
        weights.addcmul_(self._velocity, left, value=RATE)
        if rows.metric.name == "cosine":
            weights.copy_(rows.metric.constrain(weights))
