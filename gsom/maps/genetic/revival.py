"""Genetic revival: neurons that win nothing, or almost nothing, breed their way to where the error is."""

from functools import cached_property

import torch
from torch import Generator, Tensor

from gsom import ga
from gsom.chunks import chunk_rows
from gsom.distributed import ProcessGroup
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Query, search
from gsom.maps.genetic import offspring
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch, first_of_each
from gsom.maps.statistics import not_adjacent, typical_distance

EVALUATION_ROWS = 32  # rows that judge a brood
WEAK = 0.006  # a neuron of less than this share of the mean use may breed; more raised TE
POOL_SHARE = 0.25  # the most neurons that breed at once
PENALTY = 4.0  # of a topographic error, in typical distances
EVEN = 0.27  # rows are drawn by their error plus this share of the typical one
FAR = 1e-3  # parents come from two steps away only where the neighbours have no error
ADVANTAGE = 2.0  # a child must remove this many times the error that its parent's loss adds
OUTLIER = 8.0  # typical distances
BREEDING_ROUNDS = 4  # before the last resort
_RESEEDED_AT_ONCE = 1024
_TIE = 1e-5  # well above what float32 can tell apart
_UNITS = 2.0**52  # errors are added as integers, whose sum does not depend on the order


class Revival:
    """Changes `codebook.weights` in place. Each method gives a `(neurons,)` mask of the neurons it moved.

    In a process group, all ranks judge the neurons together, and each neuron then breeds on one of them.
    """

    def __init__(
        self, metric: Metric, group: ProcessGroup, selector: OperatorSelector, topology_weight: float,
        generator: Generator,
    ) -> None:  # fmt: skip
        self.selector, self._metric, self._group, self._generator = selector, metric, group, generator
        self._penalty = PENALTY * topology_weight

    def strengthen(
        self, codebook: Codebook, batch: Batch, match: Match, spared: Tensor | None = None
    ) -> Tensor:
        """One generation for the least useful neurons, with no wait for the host.

        A neuron's use is how much farther its rows lie from their second BMUs. `spared` marks neurons to
        leave alone.
        """
        tally = _Tally(codebook.grid, batch, match, self._group)
        use = tally.per_neuron((match.distance[:, 1] - match.distance[:, 0]).minimum(OUTLIER * tally.typical))
        weak = use <= WEAK * use.double().mean()
        weak = weak if spared is None else weak & ~spared
        size = min(max(int(POOL_SHARE * len(use)), 1), _pool_limit(batch))
        pool = (use + ~weak * 2**60).argsort(stable=True)[:size]
        if not pool.is_cuda:  # on a GPU, counting the weak would be a wait
            pool = pool[weak[pool]]
        if not len(pool):
            return torch.zeros_like(weak)
        bar = torch.where(weak[pool], ADVANTAGE * use[pool].double(), torch.inf)
        return self._breed(codebook, tally, pool, bar)

    @torch.inference_mode()
    def leave_none_dead(
        self, codebook: Codebook, batch: Batch, match: Match, spared: Tensor | None = None
    ) -> tuple[Tensor, Match]:
        """Breed until every neuron wins a row of `batch`, or every row lies on one. Also gives the match.

        `spared` marks neurons that win rows outside the batch.
        """
        moved = torch.zeros(codebook.grid.size, dtype=torch.bool, device=batch.values.device)
        for generation in range(BREEDING_ROUNDS + 64 + codebook.grid.size // 64):
            tally = _Tally(codebook.grid, batch, match, self._group)
            idle = tally.wins() == 0
            dead = (idle if spared is None else idle & ~spared).nonzero()[:, 0]
            if not len(dead) or not tally.error.any():
                break
            if generation < BREEDING_ROUNDS:
                pool = dead[: _pool_limit(batch)]
                step = self._breed(
                    codebook, tally, pool, torch.full_like(pool, -torch.inf, dtype=torch.float64)
                )
            else:
                step = self._reseed(codebook, tally, dead[:_RESEEDED_AT_ONCE])
            match = rematch(codebook, batch, match, step)
            moved |= step
        return moved, match

    def _breed(self, codebook: Codebook, tally: _Tally, pool: Tensor, bar: Tensor) -> Tensor:
        """Replace each neuron of the pool by its best child, if that removes more error than `bar`."""
        weights, genetics = codebook.weights, self.selector.genetics
        generator, group = self._generator, self._group
        evaluation, nearby = tally.evaluation(
            pool, genetics.brood, max(EVALUATION_ROWS, genetics.brood), generator
        )
        ours = nearby > 0
        if not group.alone:
            # A race that each rank wins in proportion to its error around the neuron.
            pace = nearby / torch.empty_like(bar).exponential_(generator=generator)
            ours, nearby = ours & (group.all_gather(pace).argmax(0) == group.rank), group.all_reduce(nearby)
        approach = self.selector.draw(len(pool) * genetics.brood, generator).view(len(pool), -1)
        young = offspring.children(pool, evaluation, approach, tally.error, codebook, genetics, generator)
        young = self._metric.constrain(young)
        share, wins = offspring.fitness(
            young, evaluation, codebook, self._penalty * tally.typical, EVEN * tally.typical
        )
        gain = (share * nearby[:, None]).masked_fill_(~(wins & ours[:, None]), -torch.inf)
        best_gain, best = gain.max(1)
        tried = (ours & (bar < torch.inf))[:, None]
        self.selector.reward(approach.where(tried, -1), gain > bar.clamp_min(0)[:, None], group)
        chosen = young.take_along_dim(best[:, None, None], 1)[:, 0]
        return self._settle(weights, pool, chosen, best_gain > bar)

    def _settle(self, weights: Tensor, pool: Tensor, chosen: Tensor, moving: Tensor) -> Tensor:
        """Move the neurons of `pool` that are `moving`, on at most one rank each, to `chosen`."""
        if not self._group.alone:
            chosen, moving = (
                self._group.all_reduce(chosen.where(moving[:, None], 0)),
                self._group.all_reduce(moving.long()) > 0,
            )
        weights[pool] = torch.where(moving[:, None], chosen, weights[pool])
        return moving.new_zeros(len(weights)).scatter_(0, pool, moving)

    def _reseed(self, codebook: Codebook, tally: _Tally, dead: Tensor) -> Tensor:
        """The last resort, which cannot fail: a neuron that lies on a row wins that row for good."""
        from scipy.optimize import linear_sum_assignment

        weights, rows, bmu = codebook.weights, tally.batch.values, tally.match.neuron[:, 0]
        chosen, moving = weights[dead], torch.zeros_like(dead, dtype=torch.bool)
        if self._group.all_gather(tally.row_error.sum()).argmax() == self._group.rank:
            worst = tally.row_error.argsort(descending=True, stable=True)[: 64 * len(dead) + 4096]
            worst = worst[tally.row_error[worst] > 0]
            first, _ = first_of_each(rows[worst] * (codebook.metric.stretch > 0))
            worst = worst[first.sort().values[: 2 * len(dead) + 2048]]
            apart = codebook.grid.squared_distance(dead[:, None], bmu[worst])
            place, row = (
                torch.from_numpy(side).to(dead.device) for side in linear_sum_assignment(apart.cpu())
            )
            row = worst[row]
            chosen[place] = self._metric.constrain(
                torch.where(rows[row].isnan(), weights[bmu[row]], rows[row])
            )
            moving[place] = True
        return self._settle(weights, dead, chosen, moving)


class _Tally:
    """A matched batch's error by row and by neuron, in integer units. All ranks must ask for the same."""

    def __init__(self, grid: Grid, batch: Batch, match: Match, group: ProcessGroup) -> None:
        self.grid, self.batch, self.match, self._group = grid, batch, match, group
        self._slot = match.neuron[:, 0] + 1  # rows with no BMU go to slot 0
        self._weight = torch.ones_like(match.distance[:, 0]) if batch.weight is None else batch.weight

    @cached_property
    def typical(self) -> Tensor:
        return typical_distance(self.batch, self.match, self._group)

    @cached_property
    def row_error(self) -> Tensor:
        """An outlier counts as an ordinary row, or it would draw all the neurons that breed near it."""
        distance = self.match.distance[:, 0].nan_to_num(0, 0)
        return self._in_units(distance.where(distance < OUTLIER * self.typical, self.typical))

    @cached_property
    def error(self) -> Tensor:
        return self._group.all_reduce(self._add_up(self.row_error))

    @cached_property
    def _unit(self) -> Tensor:
        return self.typical * self._group.all_reduce(self._weight.sum()) / _UNITS

    def wins(self) -> Tensor:
        """A neuron that only ties with one of a lower number is its twin, and does not count as winning."""
        (bmu, second_bmu), (nearest, second) = self.match.neuron.unbind(1), self.match.distance.unbind(1)
        clear = (nearest < second * (1 - _TIE)) | (bmu < second_bmu)
        return self._group.all_reduce(self._add_up((clear & (self._weight > 0)).long()))

    def per_neuron(self, row_values: Tensor) -> Tensor:
        return self._group.all_reduce(self._add_up(self._in_units(row_values)))

    def evaluation(
        self, pool: Tensor, parents: int, count: int, generator: Generator
    ) -> tuple[offspring.EvaluationSample, Tensor]:
        """This rank's rows from within two steps of each neuron, parents first, and the error of all such."""
        row_chance = self.row_error + self._in_units(EVEN * self.typical)
        chance = self._add_up(row_chance, unmatched=True)
        around = torch.cat([pool[:, None], self.grid.neighbours(pool.device, reach=2)[pool]], 1)
        errors = chance[around + 1].masked_fill_(around < 0, 0)
        close = self.grid.adjacent(pool[:, None], around) | (around == pool[:, None])
        wheels = (errors * torch.where(close, 1, FAR), parents), (errors, count)
        host = (
            around.gather(1, torch.cat([ga.roulette(*wheel, generator=generator) for wheel in wheels], 1)) + 1
        )
        order = self._slot.int().argsort(stable=True)
        spins = torch.rand(host.shape, dtype=torch.float64, device=pool.device, generator=generator)
        place = chance.cumsum(0)[host] - spins.mul_(chance[host]).long()
        row = order[torch.searchsorted(row_chance[order].cumsum(0), place)]
        (bmu, second_bmu), (nearest, second) = (
            self.match.neuron[row].unbind(2),
            self.match.distance[row].unbind(2),
        )
        adjacent = self.grid.adjacent(pool[:, None], bmu) | (bmu == pool[:, None])
        found = offspring.EvaluationSample(
            self.batch.values[row], bmu, nearest, second, not_adjacent(self.grid, bmu, second_bmu), adjacent
        )
        return found, errors.sum(1)

    def _in_units(self, row_values: Tensor) -> Tensor:
        return (row_values * self._weight / self._unit).nan_to_num_(0, 0).ceil_().long()

    def _add_up(self, units: Tensor, unmatched: bool = False) -> Tensor:
        """By BMU; with the rows that have none in front, if `unmatched`."""
        return units.new_zeros(self.grid.size + 1).scatter_add_(0, self._slot, units)[0 if unmatched else 1 :]


def _pool_limit(batch: Batch) -> int:
    return max(4 * chunk_rows(batch.values.shape[1]) // EVALUATION_ROWS, 4)


def rematch(codebook: Codebook, batch: Batch, match: Match, moved: Tensor) -> Match:
    """The match after some neurons moved. Only rows that had one, or now might, are searched again."""
    newcomers = codebook.weights[moved]
    if not len(newcomers):
        return match
    alone = Codebook(newcomers, Grid(1, len(newcomers)), codebook.metric)
    nearest = search(batch.values, alone, Query.BMU, batch.missing).distance[:, 0]
    rows = ((nearest <= match.distance[:, 1]) | moved[match.neuron].any(1)).nonzero()[:, 0]
    fresh = search(batch.values[rows], codebook.holding(codebook.weights), Query.TWO_BMUS, batch.missing)
    return Match(
        match.neuron.index_copy(0, rows, fresh.neuron), match.distance.index_copy(0, rows, fresh.distance)
    )
