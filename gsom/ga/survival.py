"""Who makes up the next generation, and who moves between islands."""

import math

import torch
from torch import Tensor

from gsom.ga.draws import RandomStreams
from gsom.ga.encodings import Encoding
from gsom.ga.pareto import crowded_order
from gsom.ga.population import Population, best_first, take, unsorted, worst_of
from gsom.kernels import breeding

_RESTART_EVERY = 32  # generations between looks for a population that has converged


class Survival:
    """The children replace their parents, but for a few `elites`."""

    def __init__(self, elites: int = 0) -> None:
        self._elites = elites

    def standing(self, population: Population) -> Tensor:
        """`(searches, population)`: what selection goes by. It is the fitness, if that alone decides."""
        if population.excess is None:
            return population.scores
        order = best_first(-population.excess, population.scores)
        return unsorted(_falling(order), order)

    def settle(self, population: Population) -> Population:
        """Take in a population that did not come from this rule: the first, or one with migrants."""
        return population

    def admit(self, parents: Population, children: Tensor, streams: RandomStreams) -> Tensor:
        """The chromosomes to score."""
        if self._elites == 1:
            children.narrow(1, 0, 1).copy_(parents.leaders.chromosomes)
        elif self._elites:
            rows = self.standing(parents).topk(self._elites, dim=1).indices
            children.narrow(1, 0, self._elites).copy_(take(parents.pool, rows))
        return children

    def __call__(self, parents: Population, children: Population) -> Population:
        return children


class Plus(Survival):
    """The best of parents and children together, (μ + λ). The population is kept in order, best first.

    Copies come last: they would soon fill the population, and leave crossover nothing to work with.
    """

    def standing(self, population: Population) -> Tensor:
        plain = population.excess is None and population.scores.ndim == 2
        return population.scores if plain else _falling(population.pool)

    def settle(self, population: Population) -> Population:
        return population.take(self._order(population))

    def __call__(self, parents: Population, children: Population) -> Population:
        everyone = children.join(parents)  # a child wins a tie, so that the search drifts across a plateau
        return everyone.take(self._order(everyone)[:, : parents.pool.shape[1]])

    @staticmethod
    def _order(population: Population) -> Tensor:
        if population.scores.ndim == 3:
            return crowded_order(population)
        copies = breeding.copies(population.pool)
        if population.excess is None:
            return best_first(population.scores.masked_fill(copies, worst_of(population.scores)))
        return best_first(-population.excess.masked_fill(copies, math.inf), population.scores)


class OneToOne(Survival):
    """A child replaces its own parent if it is no worse, as in differential evolution.

    A population that has drawn together has no differences left to step by, so it starts afresh.
    """

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self._encoding = encoding
        self._restarting: Tensor | None = None

    def admit(self, parents: Population, children: Tensor, streams: RandomStreams) -> Tensor:
        self._restarting = None
        if (streams.generation + 1) % _RESTART_EVERY:
            return children
        self._restarting = _all_alike(parents.scores)
        if parents.excess is not None:
            self._restarting &= _all_alike(parents.excess)
        fresh = self._encoding.sample(children.shape[:2], generator=streams.generator("restart"))
        return self._encoding.repair(fresh).where(self._restarting.unsqueeze(2), children)

    def __call__(self, parents: Population, children: Population) -> Population:
        wins = children.scores >= parents.scores
        if children.excess is not None and parents.excess is not None:
            wins = wins.where(children.excess == parents.excess, children.excess < parents.excess)
        if self._restarting is not None:
            wins |= self._restarting
        return children.map(
            lambda new, old: new.where(wins if new.ndim == 2 else wins.unsqueeze(2), old), parents
        )


def migrate(population: Population, survival: Survival, islands: int, migrants: int) -> Population:
    """Copies of each island's best replace the worst of the next island, round a ring in each search."""
    order = best_first(survival.standing(population))
    leaving = population.take(order[:, :migrants])
    arriving = leaving.map(lambda part: part.unflatten(0, (-1, islands)).roll(1, 1).flatten(0, 1))
    return survival.settle(population.take(order[:, :-migrants]).join(arriving))


def _falling(like: Tensor) -> Tensor:
    """`(searches, population)`: from `population` down to 1."""
    searches, population = like.shape[:2]
    return torch.arange(population, 0, -1, device=like.device).expand(searches, -1).contiguous()


def _all_alike(values: Tensor) -> Tensor:
    """`(searches, 1)`: whether the values differ by no more than their rounding."""
    lowest, highest = values.aminmax(dim=1, keepdim=True)
    rounding = 4 * torch.finfo(values.dtype).eps if values.is_floating_point() else 0
    return highest - lowest <= rounding * torch.minimum(highest.abs(), lowest.abs())
