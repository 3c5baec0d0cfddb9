"""One generation's selection, crossover and mutation, put together from names or the user's operators."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gsom.errors import InputError, require_choice, require_count, require_number
from gsom.ga import draws
from gsom.ga.crossover import Children, blend, exchange, stretch_crossover
from gsom.ga.draws import RandomStreams, Sigma
from gsom.ga.encodings import Encoding, Reals
from gsom.ga.mutation import gene_rate, mantissa_flip, mantissa_swap, require_sigma
from gsom.ga.selection import rank, roulette, stochastic_universal
from gsom.kernels.backends import run

Operator = Callable[..., Tensor]
PairOperator = Callable[..., Children]


class Breeder:
    """Turns a scored population `(searches, population, length)` into the next. `evolve` has the settings."""

    def __init__(
        self,
        encoding: Encoding,
        *,
        selection: str | Operator,
        crossover: str | PairOperator | None,
        mutation: str | Operator | None,
        tournament_size: int | None,
        points: int,
        crossover_rate: float,
        mutation_rate: float | None,
        mutation_scale: Sigma,
    ) -> None:
        if tournament_size is None:
            # Measured on five test functions: under a tournament of two, blended reals hardly settle.
            tournament_size = 6 if isinstance(encoding, Reals) else 2
        require_count("tournament_size", tournament_size)
        require_count("points", points)
        require_number("crossover_rate", crossover_rate, 0, 1)
        require_sigma("mutation_scale", mutation_scale)
        self._reals = encoding if isinstance(encoding, Reals) else None
        self._tournament_size, self._crossover_rate = tournament_size, crossover_rate
        self._mutation_rate = gene_rate("mutation_rate", mutation_rate, encoding.length)
        self._sigma = mutation_scale

        selections: dict[str, Operator] = {
            "tournament": self._hold_tournaments,
            "roulette": partial(self._select_by, roulette),
            "stochastic_universal": partial(self._select_by, stochastic_universal),
            "rank": partial(self._select_by, rank),
        }
        crossovers: dict[str, Operator] = {
            "uniform": partial(self._exchange, "cross_by_mask", draws.masks, ()),
            "one_point": partial(self._exchange, "cross_at_cuts", draws.cuts, (1,)),
            "multi_point": partial(self._exchange, "cross_at_cuts", draws.cuts, (points,)),
            "stretch": partial(self._cross_by, stretch_crossover),
        }
        mutations: dict[str, Operator] = {"bit_flip": self._mutate_sites}
        if self._reals:
            crossovers = {"blend": partial(self._cross_by, blend), **crossovers}
            mutations = {
                "gaussian": self._mutate_sites,
                "mantissa_swap": partial(self._mutate_some_by, mantissa_swap),
                "mantissa_flip": partial(self._mutate_some_by, mantissa_flip),
            }
        self.names: dict[str, object] = {"mutation_rate": self._mutation_rate}
        self._select = self._pick("selection", selection, selections, self._select_by)
        self._cross = self._pick("crossover", crossover, crossovers, self._cross_by)
        self._mutate = self._pick("mutation", mutation, mutations, self._mutate_by)

    def streams(self, seed: int, pool: Tensor) -> RandomStreams:
        """The source of random numbers for a run on pools of this size."""
        widest = max(self._tournament_size, pool.shape[2] * max(self._mutation_rate, 1 / 64))
        return RandomStreams(
            seed, draws.generations_at_once(widest * pool.shape[:2].numel(), pool.device), pool.device
        )

    def __call__(self, pool: Tensor, scores: Tensor, streams: RandomStreams) -> Tensor:
        searches, population = scores.shape
        pairs = (population + 1) // 2
        parents = self._select(scores, 2 * pairs, streams)
        children = self._cross(pool, parents, streams)
        if self._crossover_rate < 1:
            crossed = _chance((searches, pairs, 1), self._crossover_rate, streams.generator("crossed"))
            copies = take(pool, parents[:, :population])
            children = torch.where(crossed.repeat(1, 2, 1)[:, :population], children, copies)
        return self._mutate(children, streams) if self._mutation_rate > 0 else children

    def _pick(self, kind: str, choice: object, named: dict[str, Operator], wrap: Operator) -> Operator:
        """The operator called `choice`, the first one for None, or the user's own, made safe by `wrap`."""
        self.names[kind] = choice = next(iter(named)) if choice is None else choice
        if callable(choice):
            return partial(wrap, choice)
        require_choice(f"{kind} for {'reals' if self._reals else 'bits'}", choice, named)
        return named[str(choice)]

    def _hold_tournaments(self, scores: Tensor, count: int, streams: RandomStreams) -> Tensor:
        searches, population = scores.shape
        contestants = streams.deal(draws.integers, (searches, count, self._tournament_size), 0, population)
        return run("breeding", "winners", scores.device, scores, contestants)

    def _select_by(self, select: Operator, scores: Tensor, count: int, streams: RandomStreams) -> Tensor:
        parents = select(scores, count, generator=streams.generator("selection"))
        everyone = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        _require_like("selection", parents, everyone[:, :1].expand(-1, count))
        return everyone.gather(1, parents)  # torch checks the indices; the kernels do not

    def _exchange(
        self,
        kernel: str,
        draw: Operator,
        options: tuple,
        pool: Tensor,
        parents: Tensor,
        streams: RandomStreams,
    ) -> Tensor:
        searches, count = parents.shape
        return exchange(
            kernel, pool, parents, streams.deal(draw, (searches, count // 2), pool.shape[2], *options)
        )

    def _cross_by(self, cross: PairOperator, pool: Tensor, parents: Tensor, streams: RandomStreams) -> Tensor:
        first, second = take(pool, parents).chunk(2, dim=1)
        child, sibling = cross(first, second, generator=streams.generator("crossover"))
        _require_like("crossover", child, first)
        _require_like("crossover", sibling, first)
        return self._bounded(torch.cat([child, sibling[:, : pool.shape[1] - child.shape[1]]], dim=1))

    def _mutate_sites(self, children: Tensor, streams: RandomStreams) -> Tensor:
        device, sites = children.device, streams.deal(draws.sites, (), children.numel(), self._mutation_rate)
        if self._reals:
            steps = streams.deal(draws.steps, sites.shape, self._sigma, children.dtype)
            run("breeding", "nudge", device, children, sites, steps, self._reals.limits(device))
        else:
            run("breeding", "flip", device, children.view(torch.uint8), sites)
        return children

    def _mutate_by(self, mutate: Operator, children: Tensor, streams: RandomStreams) -> Tensor:
        mutants = mutate(children, generator=streams.generator("mutation"))
        _require_like("mutation", mutants, children)
        return self._bounded(mutants)

    def _mutate_some_by(self, mutate: Operator, children: Tensor, streams: RandomStreams) -> Tensor:
        """For operators that change one gene: hit as many chromosomes as the rate would hit genes."""
        searches, population, genes = children.shape
        hit = _chance((searches, population, 1), self._mutation_rate * genes, streams.generator("mutated"))
        return torch.where(hit, self._mutate_by(mutate, children, streams), children)

    def _bounded(self, children: Tensor) -> Tensor:
        children = children.detach().contiguous()
        return self._reals.clamp(children) if self._reals else children


def take(pool: Tensor, rows: Tensor) -> Tensor:
    """The chromosomes `rows`, `(searches, count)`, of `pool`, `(searches, population, length)`."""
    searches, population, length = pool.shape
    if searches == 1:
        return pool.index_select(1, rows[0])
    rows = rows + torch.arange(0, searches * population, population, device=pool.device).unsqueeze(1)
    return pool.view(-1, length).index_select(0, rows.reshape(-1)).view(searches, -1, length)


def _chance(shape: tuple[int, ...], probability: float, generator: torch.Generator) -> Tensor:
    return draws.reals(shape, 0, 1, torch.float32, generator) < probability


def _require_like(kind: str, result: object, wanted: Tensor) -> None:
    if not (isinstance(result, Tensor) and result.shape == wanted.shape and result.dtype == wanted.dtype):
        raise InputError(f"the {kind} operator must return {wanted.dtype} of shape {tuple(wanted.shape)}")
