"""Genetic revival: neurons that win nothing, or almost nothing, breed their way to where the error is."""

import torch
from torch import Generator, Tensor

from gsom import ga
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Wanted, search
from gsom.maps import brood
from gsom.maps.rows import Batch, first_of_each
from gsom.maps.space import Space
from gsom.maps.survey import broken
from gsom.maps.wheel import Wheel

WITNESSES = 32
WEAK = 0.05
POOL_SHARE = 0.25
PRICE = 0.5
ADVANTAGE = 2.0
BREEDING_ROUNDS = 4
_POOL_CELLS = 2**23
_RESEEDED_AT_ONCE = 1024
_UNITS = 2.0**52  # errors are added as integers, whose sum does not depend on the order


class Revival:
    """Changes `codebook.weights` in place. Each method gives a `(neurons,)` mask of the neurons it moved."""

    def __init__(self, space: Space, wheel: Wheel, topology_weight: float, generator: Generator) -> None:
        self.wheel, self._space, self._generator = wheel, space, generator
        self._price = PRICE * topology_weight

    def strengthen(
        self, codebook: Codebook, batch: Batch, match: Match, spared: Tensor | None = None
    ) -> Tensor:
        """One generation for the least useful neurons, with no wait for the host.

        A neuron's use is the error that its loss would add. `spared` marks neurons to leave alone.
        """
        tally = _Tally(codebook.grid, batch, match)
        use = tally.per_neuron((match.distance[:, 1] - match.distance[:, 0]).minimum(8 * tally.typical))
        weak = use <= WEAK * use.double().mean()
        weak = weak if spared is None else weak & ~spared
        size = min(max(int(POOL_SHARE * len(use)), 1), _pool_limit(batch))
        pool = (use + ~weak * 2**60).argsort(stable=True)[:size]
        bar = torch.where(weak[pool], ADVANTAGE * use[pool].double(), torch.inf)
        return self._breed(codebook, tally, pool, bar)

    def leave_none_dead(self, codebook: Codebook, batch: Batch, match: Match) -> Tensor:
        """Breed until every neuron wins a row of `batch`, or every row lies on a neuron."""
        moved = torch.zeros(codebook.grid.size, dtype=torch.bool, device=batch.values.device)
        for generation in range(BREEDING_ROUNDS + 64 + codebook.grid.size // 64):
            tally = _Tally(codebook.grid, batch, match)
            dead = (tally.wins() == 0).nonzero()[:, 0]
            if not len(dead) or not tally.error.any():
                break
            if generation < BREEDING_ROUNDS:
                pool = dead[: _pool_limit(batch)]
                step = self._breed(
                    codebook, tally, pool, torch.full_like(pool, -torch.inf, dtype=torch.float64)
                )
            else:
                step = self._reseed(codebook, tally, dead[:_RESEEDED_AT_ONCE])
            match = _rematch(codebook, batch, match, step)
            moved |= step
        return moved

    def _breed(self, codebook: Codebook, tally: "_Tally", pool: Tensor, bar: Tensor) -> Tensor:
        """Replace each neuron of the pool by its best child, if that removes more error than `bar`."""
        weights, genetics = codebook.weights, self.wheel.genetics
        witnesses, nearby_error = tally.witnesses(pool, max(WITNESSES, genetics.brood), self._generator)
        approach = self.wheel.draw(len(pool) * genetics.brood, self._generator).view(len(pool), -1)
        young = brood.children(pool, witnesses, approach, tally.error, codebook, genetics, self._generator)
        young = self._space.constrain(young)
        share, wins = brood.fitness(young, witnesses, codebook, self._price * tally.typical)
        gain = (share * nearby_error).masked_fill_(~wins | (nearby_error == 0), -torch.inf)
        best_gain, best = gain.max(1)
        better = best_gain > bar
        tried = (bar < torch.inf)[:, None] & (nearby_error > 0)
        self.wheel.reward(approach.where(tried, -1), gain > bar.clamp_min(0)[:, None])
        chosen = young.take_along_dim(best[:, None, None], 1)[:, 0]
        weights[pool] = torch.where(better[:, None], chosen, weights[pool])
        return better.new_zeros(len(weights)).scatter_(0, pool, better)

    def _reseed(self, codebook: Codebook, tally: "_Tally", dead: Tensor) -> Tensor:
        """The last resort, which cannot fail: a neuron that lies on a row wins that row for good."""
        from scipy.optimize import linear_sum_assignment

        weights, rows, winner = codebook.weights, tally.batch.values, tally.match.neuron[:, 0]
        worst = tally.row_error.argsort(descending=True, stable=True)[: 64 * len(dead) + 4096]
        worst = worst[tally.row_error[worst] > 0]
        first, _ = first_of_each(rows[worst] * (codebook.ruler.stretch > 0))
        worst = worst[first.sort().values[: 2 * len(dead) + 2048]]
        apart = codebook.grid.squared_distance(dead[:, None], winner[worst])
        neuron, row = (torch.from_numpy(side).to(dead.device) for side in linear_sum_assignment(apart.cpu()))
        neuron, row = dead[neuron], worst[row]
        weights[neuron] = self._space.constrain(
            torch.where(rows[row].isnan(), weights[winner[row]], rows[row])
        )
        return torch.zeros_like(weights[:, 0], dtype=torch.bool).index_fill_(0, neuron, True)


class _Tally:
    """A matched batch's error by row and by neuron, in integer units."""

    def __init__(self, grid: Grid, batch: Batch, match: Match) -> None:
        self.grid, self.batch, self.match = grid, batch, match
        self._slot = match.neuron[:, 0] + 1  # rows with no winner go to slot 0
        distance = match.distance[:, 0].nan_to_num(0, 0)
        weighted = distance if batch.weight is None else distance * batch.weight
        total = weighted.sum()
        self.typical = total / (len(distance) if batch.weight is None else batch.weight.sum())
        self._unit = total / _UNITS
        self.row_error = (weighted / self._unit).nan_to_num_(0).ceil_().long()
        self.error = self._add_up(self.row_error)

    def wins(self) -> Tensor:
        weight = self.batch.weight
        return self._add_up(torch.ones_like(self._slot) if weight is None else (weight > 0).long())

    def per_neuron(self, row_values: Tensor) -> Tensor:
        weighted = row_values if self.batch.weight is None else row_values * self.batch.weight
        return self._add_up((weighted / self._unit).nan_to_num_(0, 0).long())

    def witnesses(self, pool: Tensor, count: int, generator: Generator) -> tuple[brood.Witnesses, Tensor]:
        """Rows won within two steps of each neuron, and `(pool, 1)`, the error of all such rows."""
        around = torch.cat([pool[:, None], self.grid.neighbours(pool.device, reach=2)[pool]], 1)
        errors = self.error[around].masked_fill_(around < 0, 0)
        host = around.gather(1, ga.roulette(errors, count, generator=generator))
        order = self._slot.int().argsort(stable=True)
        spins = torch.rand(host.shape, dtype=torch.float64, device=pool.device, generator=generator)
        place = self.error.cumsum(0)[host] - spins.mul_(self.error[host]).long()
        row = order[torch.searchsorted(self.row_error[order].cumsum(0), place)]
        (winner, runner_up), (nearest, second) = (
            self.match.neuron[row].unbind(2),
            self.match.distance[row].unbind(2),
        )
        adjacent = self.grid.adjacent(pool[:, None], winner) | (winner == pool[:, None])
        found = brood.Witnesses(
            self.batch.values[row], winner, nearest, second, broken(self.grid, winner, runner_up), adjacent
        )
        return found, errors.sum(1, keepdim=True)

    def _add_up(self, units: Tensor) -> Tensor:
        return units.new_zeros(self.grid.size + 1).scatter_add_(0, self._slot, units)[1:]


def _pool_limit(batch: Batch) -> int:
    return max(_POOL_CELLS // (WITNESSES * batch.values.shape[1]), 64)


def _rematch(codebook: Codebook, batch: Batch, match: Match, moved: Tensor) -> Match:
    """The match after some neurons moved. Only rows that had one of them, or now might, are searched again."""
    newcomers = codebook.weights[moved]
    if not len(newcomers):
        return match
    alone = Codebook(newcomers, Grid(1, len(newcomers)), codebook.ruler)
    nearest = search(batch.values, alone, Wanted.WINNER, batch.gaps).distance[:, 0]
    rows = ((nearest <= match.distance[:, 1]) | moved[match.neuron].any(1)).nonzero()[:, 0]
    fresh = search(batch.values[rows], codebook.holding(codebook.weights), Wanted.RUNNER_UP, batch.gaps)
    return Match(
        match.neuron.index_copy(0, rows, fresh.neuron), match.distance.index_copy(0, rows, fresh.distance)
    )
