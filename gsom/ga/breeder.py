"""One generation's selection, crossover and mutation, put together from names or the user's operators."""

import math
from functools import partial

import torch
from torch import Tensor

from gsom.errors import InputError, SettingError, require_choice
from gsom.ga import crossover, draws, mutation
from gsom.ga.draws import RandomStreams
from gsom.ga.encodings import Encoding, Integers, Permutations, Reals
from gsom.ga.encodings.base import Operator, PairOperator
from gsom.ga.plan import Plan
from gsom.ga.population import take
from gsom.ga.selection import rank, roulette, stochastic_universal
from gsom.kernels import breeding

# What these put right, the named operators never break, or mend themselves.
_KEPT_BY_OPERATORS = (Encoding.repair, Reals.repair, Integers.repair, Permutations.repair)


class Breeder:
    """Turns a pool `(searches, population, length)` into as many children."""

    def __init__(self, encoding: Encoding, plan: Plan) -> None:
        self._encoding, self._plan = encoding, plan
        self._repairs_all = type(encoding).repair not in _KEPT_BY_OPERATORS
        selections: dict[str, Operator] = {
            "tournament": self._hold_tournaments,
            "roulette": partial(self._select_by, roulette),
            "stochastic_universal": partial(self._select_by, stochastic_universal),
            "rank": partial(self._select_by, rank),
        }
        self._select = self._pick("selection", selections, self._select_by)
        self._cross = self._pick("crossover", self._crossovers(), self._cross_by, plan.crossover_rate)
        self._mutate = self._pick("mutation", self._mutations(), self._mutate_by, plan.mutation_rate)

    def streams(self, seed: int, pool: Tensor) -> RandomStreams:
        """The source of random numbers for a run on pools of this size."""
        plan = self._plan
        each_gene = plan.crossover == "simulated_binary" or (
            plan.crossover == "differential" and plan.crossover_rate < 1
        )
        widest = max(plan.tournament_size, pool.shape[2] * max(plan.mutation_rate, 1 / 64, each_gene))
        return RandomStreams(
            seed, draws.generations_at_once(widest * pool.shape[:2].numel(), pool.device), pool.device
        )

    def __call__(self, pool: Tensor, standing: Tensor, streams: RandomStreams) -> Tensor:
        plan, (searches, population) = self._plan, standing.shape
        pairs = (population + 1) // 2
        parents = self._select(standing, 2 * pairs, streams)
        if plan.crossover is None:
            children = take(pool, parents[:, :population])
        else:
            children = self._cross(pool, parents, streams)
        if plan.crossover_rate < 1 and plan.crossover not in ("order", "differential", None):
            crossed = draws.chances((searches, pairs, 1), plan.crossover_rate, streams.generator("crossed"))
            children = children.where(
                crossed.repeat(1, 2, 1)[:, :population], take(pool, parents[:, :population])
            )
        if plan.mutation_rate > 0:
            children = self._mutate(children, streams)
        return self.repaired(children) if self._repairs_all else children

    def repaired(self, children: Tensor) -> Tensor:
        mended = self._encoding.repair(children.detach().contiguous())
        _require_like("repair", mended, children)
        return mended.contiguous()

    def _crossovers(self) -> dict[str, Operator]:
        if isinstance(self._encoding, Permutations):
            return {"order": self._cross_in_order}
        named: dict[str, Operator] = {
            "uniform": partial(self._exchange, breeding.cross_by_mask, draws.masks, ()),
            "one_point": partial(self._exchange, breeding.cross_at_cuts, draws.cuts, (1,)),
            "multi_point": partial(self._exchange, breeding.cross_at_cuts, draws.cuts, (self._plan.points,)),
            "stretch": partial(self._cross_by, crossover.stretch_crossover),
        }
        if self._encoding.dtype.is_floating_point:
            named["blend"] = partial(self._cross_by, crossover.blend)
            named |= {"simulated_binary": self._spread, "differential": self._differ}
        return named

    def _mutations(self) -> dict[str, Operator]:
        encoding = self._encoding
        # A chromosome makes as many moves, on average, as the rate would hit genes.
        expected = round(self._plan.mutation_rate * encoding.length, 9)
        rounds = max(1, math.ceil(expected))
        named: dict[str, Operator] = {
            name: partial(self._move, rounds, tuple(share * expected / rounds for share in shares))
            for name, shares in mutation.MOVES.items()
        }
        if not isinstance(encoding, Permutations):
            named["resample"] = self._resample
        if encoding.dtype == torch.bool:
            named["bit_flip"] = self._flip
        if isinstance(encoding, Integers):
            named["step"] = partial(self._step, encoding)
        if isinstance(encoding, Reals):
            named["gaussian"] = partial(self._nudge, encoding)
        if encoding.dtype.is_floating_point:
            named["mantissa_swap"] = partial(self._mutate_some_by, mutation.mantissa_swap)
            named["mantissa_flip"] = partial(self._mutate_some_by, mutation.mantissa_flip)
        return named

    def _pick(self, kind: str, named: dict[str, Operator], wrap: Operator, rate: float = 1) -> Operator:
        """The operator that the plan names, or the user's own, made safe by `wrap`."""
        choice, owner = getattr(self._plan, kind), type(self._encoding).__name__
        if choice is None and rate > 0:
            raise SettingError(
                f"{owner} does not say how it is bred: give it, or evolve, a {kind}, which is a function or"
                f" one of {', '.join(map(repr, named))}"
            )
        if choice is None or callable(choice):
            return partial(wrap, choice)
        require_choice(f"{kind} for {owner}", choice, named)
        return named[choice]

    # Selection

    def _hold_tournaments(self, scores: Tensor, count: int, streams: RandomStreams) -> Tensor:
        searches, population = scores.shape
        shape = (searches, count, self._plan.tournament_size)
        return breeding.winners(scores, streams.deal(draws.integers, shape, 0, population))

    def _select_by(self, select: Operator, scores: Tensor, count: int, streams: RandomStreams) -> Tensor:
        parents = select(scores, count, generator=streams.generator("selection"))
        everyone = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        _require_like("selection", parents, everyone[:, :1].expand(-1, count))
        return everyone.gather(1, parents)  # torch checks the indices; the kernels do not

    # Crossover

    def _exchange(
        self,
        cross: Operator,
        draw: Operator,
        options: tuple,
        pool: Tensor,
        parents: Tensor,
        streams: RandomStreams,
    ) -> Tensor:
        searches, count = parents.shape
        return cross(pool, parents, streams.deal(draw, (searches, count // 2), pool.shape[2], *options))

    def _cross_in_order(self, pool: Tensor, parents: Tensor, streams: RandomStreams) -> Tensor:
        (searches, count), rate = parents.shape, self._plan.crossover_rate
        stretches = streams.deal(draws.stretches, (searches, count // 2), pool.shape[2], rate, blocks=4)
        return breeding.cross_in_order(pool, parents, stretches)

    def _spread(self, pool: Tensor, parents: Tensor, streams: RandomStreams) -> Tensor:
        first, second = take(pool, parents).chunk(2, dim=1)
        shares = streams.deal(draws.spreads, first.shape, crossover.SBX_ETA, pool.dtype)
        return self._joined(*crossover.spread(first, second, shares), pool.shape[1])

    def _differ(self, pool: Tensor, parents: Tensor, streams: RandomStreams) -> Tensor:
        (searches, population, length), rate = pool.shape, self._plan.crossover_rate
        others = streams.deal(draws.two_different, (searches, population), population)
        scales = streams.deal(draws.scales, (searches, population), *crossover.DIFFERENTIAL_SCALE, pool.dtype)
        children = crossover.donors(pool, take(pool, parents[:, :population]), others, scales)
        if rate < 1:
            children = children.where(streams.deal(draws.donated, (searches, population), length, rate), pool)
        return self.repaired(children)

    def _cross_by(self, cross: PairOperator, pool: Tensor, parents: Tensor, streams: RandomStreams) -> Tensor:
        first, second = take(pool, parents).chunk(2, dim=1)
        child, sibling = cross(first, second, generator=streams.generator("crossover"))
        _require_like("crossover", child, first)
        _require_like("crossover", sibling, first)
        return self._joined(child, sibling, pool.shape[1])

    def _joined(self, child: Tensor, sibling: Tensor, population: int) -> Tensor:
        return self.repaired(torch.cat([child, sibling[:, : population - child.shape[1]]], dim=1))

    # Mutation

    def _sites(self, children: Tensor, streams: RandomStreams) -> Tensor:
        return streams.deal(draws.sites, (), children.numel(), self._plan.mutation_rate)

    def _flip(self, children: Tensor, streams: RandomStreams) -> Tensor:
        breeding.flip(children, self._sites(children, streams))
        return children

    def _nudge(self, reals: Reals, children: Tensor, streams: RandomStreams) -> Tensor:
        sites = self._sites(children, streams)
        steps = streams.deal(draws.steps, sites.shape, self._plan.mutation_scale, children.dtype)
        breeding.nudge(children, sites, steps, reals.limits.on(children.device))
        return children

    def _step(self, integers: Integers, children: Tensor, streams: RandomStreams) -> Tensor:
        sites = self._sites(children, streams)
        strides = streams.deal(draws.strides, sites.shape)
        mutation.take_steps(children, sites, strides, integers.limits.on(children.device))
        return children

    def _resample(self, children: Tensor, streams: RandomStreams) -> Tensor:
        generator = streams.generator("mutation")
        fresh = self._encoding.sample(children.shape[:2], generator=generator)
        return fresh.where(draws.chances(children.shape, self._plan.mutation_rate, generator), children)

    def _move(
        self, rounds: int, shares: tuple[float, ...], children: Tensor, streams: RandomStreams
    ) -> Tensor:
        searches, population, length = children.shape
        moves = streams.deal(draws.moves, (rounds, searches, population), length, shares, blocks=4)
        for turn in range(rounds):
            children = breeding.rearrange(children, moves[turn])
        return children if isinstance(self._encoding, Permutations) else self.repaired(children)

    def _mutate_by(self, mutate: Operator, children: Tensor, streams: RandomStreams) -> Tensor:
        mutants = mutate(children, generator=streams.generator("mutation"))
        _require_like("mutation", mutants, children)
        return self.repaired(mutants)

    def _mutate_some_by(self, mutate: Operator, children: Tensor, streams: RandomStreams) -> Tensor:
        """For operators that change one gene: hit as many chromosomes as the rate would hit genes."""
        searches, population, genes = children.shape
        hit = draws.chances(
            (searches, population, 1), self._plan.mutation_rate * genes, streams.generator("mutated")
        )
        return torch.where(hit, self._mutate_by(mutate, children, streams), children)


def _require_like(kind: str, result: object, wanted: Tensor) -> None:
    if not (isinstance(result, Tensor) and result.shape == wanted.shape and result.dtype == wanted.dtype):
        raise InputError(f"the {kind} operator must return {wanted.dtype} of shape {tuple(wanted.shape)}")
