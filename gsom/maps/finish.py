"""The gradient finish: mini-batch descent on the error and on broken adjacency.

A row costs d(winner) + λ·softplus(d(nearest adjacent) - d(nearest of the rest) + margin). Each neuron's step
is divided by its sum of 1 / distance, as in Weiszfeld's geometric median, so that it suits the local density.
"""

import torch
from torch import Tensor

from gsom.kernels import backends
from gsom.kernels.replay import Replay
from gsom.kernels.search import Codebook, Wanted, search, sum_pulls
from gsom.maps.rows import Batch
from gsom.maps.space import Space
from gsom.maps.survey import Survey, gaps_to_neighbours

PRICE = 3.0
MARGIN = 0.15
OFFSET = 1.0
RATE = 0.5
MOMENTUM = 0.5
MASS_MEMORY = 0.7
FLOOR = 0.1
ELASTIC = 0.03
ELASTIC_REACH = 3.0
LOCAL = 0.5
PUSH = 1.0


class Pulls:
    """The gradient of a row's cost, as the strengths with which it pulls on its three rivals."""

    def __init__(self, topology_weight: float, device: torch.device) -> None:
        price = PRICE * topology_weight
        table = torch.tensor([[1, 0, 0], [0, price, -price * PUSH]], dtype=torch.float64, device=device)
        self._always, self._when_in_doubt = table

    def strengths(self, distance: Tensor, typical: Tensor, weight: Tensor | None) -> Tensor:
        """`(rows, 3)` for the distances of `Wanted.RIVALS`. `typical` is the mean distance to a winner."""
        nearest, adjacent, other = distance.split(1, 1)
        local = torch.minimum(adjacent, other)
        scale = local**LOCAL * typical ** (1 - LOCAL)
        doubt = ((adjacent - other) / (scale * MARGIN)).add_(OFFSET).sigmoid_()
        strength = torch.addcmul(self._always, doubt, self._when_in_doubt).div_(
            distance.add(local, alpha=FLOOR)
        )
        return (strength if weight is None else strength * weight[:, None]).nan_to_num_(0, 0, 0)


class Finish:
    """Descends on `codebook.weights` in place. `velocity` and `mass` carry over from step to step."""

    def __init__(self, codebook: Codebook, space: Space, topology_weight: float, gaps: bool) -> None:
        self._codebook, self._space, self._gaps = codebook, space, gaps
        self._topology_weight = topology_weight
        weights = codebook.weights
        self.velocity = torch.zeros_like(weights)
        self.mass = torch.zeros_like(weights if gaps else weights[:, :1])
        self._anchor, self._anchor_mass = torch.zeros_like(weights), torch.zeros_like(weights[:, :1])
        self._typical = weights.new_ones(())
        self._pulls = Pulls(topology_weight, weights.device)
        self._replay = Replay(self._step, self._can_capture)

    def prepare(self, found: Survey, batch_rows: int) -> None:
        """Take the typical distance, and each neuron's tie to its neighbours, from a recent survey."""
        weights = self._codebook.weights
        typical = found.mean_distance
        self._typical.copy_((2 * typical).sqrt() if self._space.metric == "cosine" else typical)
        # Neighbours draw a neuron as their rows would under a narrow neighbourhood, but with a bounded force.
        around = self._codebook.grid.neighbours(weights.device)
        share = found.wins * (
            ELASTIC * min(self._topology_weight, 1) * batch_rows / found.wins.sum().double()
        )
        reach = (gaps_to_neighbours(self._codebook) / ELASTIC_REACH).clamp_min_(self._typical)
        ties = (share[around] / reach).nan_to_num_(0, 0)
        torch.sum(ties, 1, keepdim=True, out=self._anchor_mass)
        ties = (ties / self._anchor_mass).nan_to_num_()
        self._anchor.copy_(
            torch.nn.functional.embedding_bag(
                around.clamp_min(0), weights, per_sample_weights=ties, mode="sum"
            )
        )

    def descend(self, batch: Batch, progress: Tensor) -> None:
        """One step, whose length falls as the scalar `progress` goes from 0 to 1."""
        weight = () if batch.weight is None else (batch.weight / batch.weight.mean(),)
        self._replay(batch.values, progress, *weight)

    def _can_capture(self) -> bool:
        device, on_torch = self.mass.device, self._gaps and self._space.metric == "cosine"
        return device.type == "cuda" and backends.is_compiled("search", device) and not on_torch

    def _step(self, rows: Tensor, progress: Tensor, weight: Tensor | None = None) -> None:
        weights, features = self._codebook.weights, rows.shape[1]
        neuron, distance = search(rows, self._codebook.holding(weights), Wanted.RIVALS, self._gaps)
        strength = self._pulls.strengths(distance, self._typical, weight)
        sums = sum_pulls(rows, weights, neuron, strength, self._gaps)
        pull = torch.addcmul(sums[:, :features], self._anchor - weights, self._anchor_mass)
        mass = sums[:, features:] + self._anchor_mass
        self.mass.lerp_(mass, 1 - MASS_MEMORY)
        self.velocity.lerp_(pull.div_(torch.maximum(self.mass, mass * 0.5).clamp_min_(1e-300)), 1 - MOMENTUM)
        weights.addcmul_(self.velocity, 1 - progress, value=RATE)
        if self._space.metric == "cosine":
            weights.copy_(self._space.constrain(weights))
