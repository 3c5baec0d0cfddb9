"""The gradient finish: mini-batch descent on the error and on broken adjacency.

A row costs d(winner) + λ·softplus(d(nearest adjacent) - d(nearest of the rest) + margin). Each neuron's step
is divided by its sum of 1 / distance, as in Weiszfeld's geometric median, so that it suits the local density.
"""

import torch
from torch import Generator, Tensor
from torch.nn.functional import embedding_bag

from gsom.kernels import backends
from gsom.kernels.replay import Replay
from gsom.kernels.search import Codebook, Wanted, search, sum_pulls
from gsom.maps.recipe import Recipe
from gsom.maps.rows import Rows
from gsom.maps.survey import Survey, gaps_to_neighbours

# Chosen together, by a response surface over 350 settings on the sets of `scripts/bench quality`.
PRICE = 2.15  # λ. It, the margin and its offset each buy TE with QE
MARGIN = 0.135  # the softness of the hinge, as a share of the distances around the row
OFFSET = 1.0  # how many margins early the hinge sets in
LOCAL = 0.6  # 1 takes those distances from the row alone, 0 from the whole table
PUSH = 0.87  # the far rival is pushed away a little less than the adjacent one is pulled
ELASTIC = 0.015  # the pull of a neighbour's rows; it buys trustworthiness with QE
REACH = 0.6  # in typical distances: the gap at which that pull stops growing
RATE = 0.5  # faster lowers QE, and trustworthiness with it
MOMENTUM = 0.55
MASS_MEMORY = 0.75
FLOOR = 0.025  # keeps 1 / distance finite for a row that lies on its winner


class Pulls:
    """The gradient of a row's cost, as the strengths with which it pulls on its three rivals."""

    def __init__(self, firmness: float, device: torch.device) -> None:
        price = PRICE * firmness
        table = torch.tensor([[1, 0, 0], [0, price, -price * PUSH]], dtype=torch.float64, device=device)
        self._always, self._when_in_doubt = table

    def strengths(self, distance: Tensor, typical: Tensor, weight: Tensor | None) -> Tensor:
        """`(rows, 3)` for the distances of `Wanted.RIVALS`. `typical` is the mean distance to a winner."""
        _, adjacent, other = distance.split(1, 1)
        local = torch.minimum(adjacent, other)
        softness = (local / typical).log_().mul_(LOCAL).exp_().mul_(typical * MARGIN)
        doubt = (adjacent - other).div_(softness).add_(OFFSET).sigmoid_()
        strength = torch.addcmul(self._always, doubt, self._when_in_doubt)
        strength.div_(distance.add(local, alpha=FLOOR))
        return (strength if weight is None else strength * weight[:, None]).nan_to_num_(0, 0, 0)


class Finish:
    """Descends on `codebook.weights` in place. `velocity` and `mass` carry over from step to step."""

    def __init__(self, codebook: Codebook, rows: Rows, recipe: Recipe) -> None:
        self._codebook, self._rows = codebook, rows
        self._firmness = recipe.firmness(codebook.grid, rows.total)
        self._batch_rows = recipe.finish_batch(codebook.grid, rows.total)
        weights = codebook.weights
        self.velocity = torch.zeros_like(weights)
        self.mass = torch.zeros_like(weights if rows.gaps else weights[:, :1])
        self._anchor, self._anchor_mass = torch.zeros_like(weights), torch.zeros_like(weights[:, :1])
        self._typical = weights.new_ones(())
        self._pulls = Pulls(self._firmness, weights.device)
        self._replay = Replay()

    def descend(self, found: Survey, steps: range, total: int, generator: Generator) -> None:
        """Take `steps` out of `total`, which get shorter as they go. `found` is a recent survey."""
        rows, size = self._rows, self._batch_rows
        self._tie(found, rows.mass_of(size))
        for left in torch.arange(total - steps.start, total - steps.stop, -1, device=rows.device) / total:
            batch = rows.draw(size, generator)
            tensors = batch.values, left, *(() if batch.weight is None else (batch.weight,))
            self._replay(self._step, *tensors) if self._can_capture() else self._step(*tensors)

    def _tie(self, found: Survey, batch_mass: float) -> None:
        """Neighbours draw a neuron as their rows would under a narrow neighbourhood, with a bounded force."""
        weights, typical = self._codebook.weights, found.mean_distance
        self._typical.copy_((2 * typical).sqrt() if self._rows.space.metric == "cosine" else typical)
        around = self._codebook.grid.neighbours(weights.device)
        force = (found.wins / found.wins.sum().double())[around] * (ELASTIC * self._firmness * batch_mass)
        ties = (force / gaps_to_neighbours(self._codebook).clamp_min(self._typical * REACH)).nan_to_num_(0, 0)
        torch.sum(ties, 1, keepdim=True, out=self._anchor_mass)
        ties = (ties / self._anchor_mass).nan_to_num_()
        self._anchor.copy_(embedding_bag(around.clamp_min(0), weights, per_sample_weights=ties, mode="sum"))

    def _can_capture(self) -> bool:
        rows = self._rows
        on_torch = rows.gaps and rows.space.metric == "cosine"
        fused = backends.is_compiled("search", rows.device) and not on_torch
        return rows.device.type == "cuda" and rows.team.alone and fused

    def _step(self, values: Tensor, left: Tensor, weight: Tensor | None = None) -> None:
        rows, weights, features = self._rows, self._codebook.weights, values.shape[1]
        neuron, distance = search(values, self._codebook.holding(weights), Wanted.RIVALS, rows.gaps)
        strength = self._pulls.strengths(distance, self._typical, weight)
        sums = rows.team.sum(sum_pulls(values, weights, neuron, strength, rows.gaps))
        pull = torch.addcmul(sums[:, :features], self._anchor - weights, self._anchor_mass)
        mass = sums[:, features:] + self._anchor_mass
        self.mass.lerp_(mass, 1 - MASS_MEMORY)
        self.velocity.lerp_(pull.div_(torch.maximum(self.mass, mass * 0.5).clamp_min_(1e-300)), 1 - MOMENTUM)
        weights.addcmul_(self.velocity, left, value=RATE)
        if rows.space.metric == "cosine":
            weights.copy_(rows.space.constrain(weights))
