"""One step on a stream: a batch moves each neuron by its share of the rows that the neuron remembers.

Memory adapts. On a steady stream, successive pulls on a neuron cancel out. Under drift they
agree, and the more they agree, the faster the map forgets. Nothing here waits for the host.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gsom.distributed import ALONE, ProcessGroup
from gsom.kernels.search import Codebook, Match
from gsom.maps.genetic.revival import Revival
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch
from gsom.maps.statistics import typical_distance
from gsom.maps.train.batch import bmu_sums, update
from gsom.maps.train.config import TrainConfig
from gsom.maps.train.fine_tuning import Ties, finishing_step
from gsom.maps.train.neighborhoods import smooth

# All three are in rows for each neuron.
MEMORY_A_NEURON = 30  # on a steady stream
SHORTEST_MEMORY = 1.0  # when all pulls agree
TREND_MEMORY = 8.0  # over which pulls are compared
ORDER = 1.4, 5.0  # times a fit's tension and penalty; and what drift adds, since long steps tear the map
STALE = 0.1  # a neuron whose remembered rows fall below this share of the mean may be revived


class StreamState(NamedTuple):
    """All that carries over from batch to batch: float64 tensors that change in place.

    Attributes:
        weights: `(neurons, features)`, embedded.
        mass: `(neurons,)` rows that each neuron remembers.
        trend: `(neurons, features)` fading sum of the pulls on each neuron.
        scatter: `(neurons,)` what the square of `trend` would be if no two pulls were alike.
    """

    weights: Tensor
    mass: Tensor
    trend: Tensor
    scatter: Tensor

    @classmethod
    def start(cls, weights: Tensor, hits: Tensor, rows_seen: int, memory: int | None) -> StreamState:
        """For a map that has learnt from `rows_seen` rows, which its neurons won in proportion to `hits`."""
        hits = torch.where(hits.any(), hits, 1)
        remembered = min(rows_seen, memory or MEMORY_A_NEURON * len(weights))
        return cls(
            weights, hits * (remembered / hits.sum()), torch.zeros_like(weights), torch.zeros_like(hits)
        )


def learn_batch(
    state: StreamState, batch: Batch, match: Match, codebook: Codebook, metric: Metric, config: TrainConfig,
    memory: int | None, group: ProcessGroup = ALONE,
) -> None:  # fmt: skip
    """Learn from one batch, by the rule that a fit with `config` ends with. Online, only count its rows.

    `codebook` holds `state.weights`, and `match` is the batch's on it, for `Query.RIVALS`. Weights of rows
    should have a mean of 1. A `memory` of None adapts.
    """
    weights, grid, features = state.weights, codebook.grid, state.weights.shape[1]
    sums = group.all_reduce(bmu_sums(batch, weights, match))
    won = sums[:, features:].amax(1)
    each = won.sum() / grid.size
    if config.algorithm == "online":
        state.mass.mul_((each * -grid.size / (memory or MEMORY_A_NEURON * grid.size)).exp_()).add_(won)
        return
    # The share of the trend's square that chance does not explain, squared so that noise counts for little.
    drift = (
        (1 - state.scatter.sum() / state.trend.square().sum()).nan_to_num_(0, 0, 0).clamp_min_(0).square_()
    )
    name, sigma = config.neighborhood, config.sigma_range(grid, ordered=True)[1]
    if config.finish:
        ties = Ties.of(codebook, typical_distance(batch, match, group), *config.order_factors(grid))
        order = drift * ORDER[1] + ORDER[0]
        ties = ties._replace(tension=ties.tension.mul_(order), penalty=order * ties.penalty)
        step = finishing_step(weights, batch, match, ties, group)
    else:
        step = update(weights, sums, codebook.metric, grid, name, sigma).sub_(weights)
    old, new = smooth(torch.stack([state.mass, won], 1), grid, name, sigma).split(1, 1)
    pull, fading = (step * new).mul_(codebook.metric.stretch), (each / -TREND_MEMORY).exp_()
    state.trend.mul_(fading).add_(pull)
    state.scatter.mul_(fading.square_()).add_(pull.square_().sum(1))
    forgetting = each * (grid.size / memory if memory else drift / SHORTEST_MEMORY + 1 / MEMORY_A_NEURON)
    fading = forgetting.neg_().exp_()
    weights.addcmul_(step, (new / torch.addcmul(new, old, fading)).nan_to_num_())
    state.mass.mul_(fading).add_(won)
    if metric.name == "cosine":
        weights.copy_(metric.constrain(weights))


def revive_stale(
    state: StreamState, batch: Batch, match: Match, codebook: Codebook, revival: Revival
) -> Tensor:
    """Before `learn_batch`, breed the neurons that the stream has left idle. Gives a mask of those moved.

    It costs several times as much as the step, and need not come before each.
    """
    mean = state.mass.mean()
    stale = state.mass < STALE * mean
    if not stale.is_cuda and not stale.any():
        return stale
    pair = match.distance.argsort(dim=1, stable=True)[:, :2]
    two = Match(match.neuron.gather(1, pair), match.distance.gather(1, pair))
    moved = revival.strengthen(codebook, batch, two, spared=~stale)
    state.mass.copy_(torch.where(moved, 2 * STALE * mean, state.mass))  # time to prove itself
    return moved
