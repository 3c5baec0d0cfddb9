"""One generation's selection, crossover and mutation, put together from names or the user's operators."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_choice, require_count, require_number
from gsom.ga.crossover import Children, blend, breed_at_cuts, breed_uniformly, stretch_crossover
from gsom.ga.encodings import Encoding, Reals
from gsom.ga.mutation import (
    Sigma,
    flip_in_place,
    gene_rate,
    mantissa_flip,
    mantissa_swap,
    nudge_in_place,
    require_sigma,
)
from gsom.ga.selection import contest, rank, roulette, stochastic_universal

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
        tournament_size: int,
        points: int,
        crossover_rate: float,
        mutation_rate: float | None,
        mutation_scale: Sigma,
    ) -> None:
        require_count("tournament_size", tournament_size)
        require_count("points", points)
        require_number("crossover_rate", crossover_rate, 0, 1)
        require_sigma("mutation_scale", mutation_scale)
        self._reals = encoding if isinstance(encoding, Reals) else None
        self._crossover_rate, self._sigma = crossover_rate, mutation_scale
        self._mutation_rate = gene_rate("mutation_rate", mutation_rate, encoding.length)

        selections: dict[str, Operator] = {
            "tournament": partial(contest, size=tournament_size),
            "roulette": roulette,
            "stochastic_universal": stochastic_universal,
            "rank": rank,
        }
        crossovers: dict[str, Operator] = {
            "uniform": breed_uniformly,
            "one_point": partial(breed_at_cuts, points=1),
            "multi_point": partial(breed_at_cuts, points=points),
            "stretch": partial(self._cross_pairs, stretch_crossover),
        }
        mutations: dict[str, Operator] = {"bit_flip": partial(flip_in_place, rate=self._mutation_rate)}
        if self._reals:
            crossovers = {"blend": partial(self._cross_pairs, blend), **crossovers}
            mutations = {
                "gaussian": partial(self._nudge, self._reals),
                "mantissa_swap": partial(self._mutate_some, mantissa_swap),
                "mantissa_flip": partial(self._mutate_some, mantissa_flip),
            }
        self.names: dict[str, object] = {"mutation_rate": self._mutation_rate}
        self._select = self._pick("selection", selection, selections, self._select_checked)
        self._cross = self._pick("crossover", crossover, crossovers, self._cross_pairs)
        self._mutate = self._pick("mutation", mutation, mutations, self._mutate_all)

    def __call__(self, pool: Tensor, scores: Tensor, generator: Generator) -> Tensor:
        population = pool.shape[1]
        parents = self._select(scores, population + population % 2, generator=generator)
        if self._crossover_rate < 1:
            crossed = _chance(parents.chunk(2, dim=1)[0], self._crossover_rate, generator)
            children = torch.where(
                crossed.repeat(1, 2)[:, :population, None],
                self._cross(pool, parents, generator=generator),
                take(pool, parents[:, :population]),
            )
        else:
            children = self._cross(pool, parents, generator=generator)
        return self._mutate(children, generator=generator)

    def _pick(self, kind: str, choice: object, named: dict[str, Operator], wrap: Operator) -> Operator:
        """The operator called `choice`, the first one for None, or the user's own, made safe by `wrap`."""
        self.names[kind] = choice = next(iter(named)) if choice is None else choice
        if callable(choice):
            return partial(wrap, choice)
        require_choice(f"{kind} for {'reals' if self._reals else 'bits'}", choice, named)
        return named[str(choice)]

    def _select_checked(
        self, select: Operator, scores: Tensor, count: int, *, generator: Generator
    ) -> Tensor:
        parents = select(scores, count, generator=generator)
        everyone = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        _require_like("selection", parents, everyone[:, :1].expand(-1, count))
        return everyone.gather(1, parents)  # torch checks the indices; the kernels do not

    def _cross_pairs(
        self, cross: PairOperator, pool: Tensor, parents: Tensor, *, generator: Generator
    ) -> Tensor:
        first, second = take(pool, parents).chunk(2, dim=1)
        child, sibling = cross(first, second, generator=generator)
        _require_like("crossover", child, first)
        _require_like("crossover", sibling, first)
        return self._bounded(torch.cat([child, sibling[:, : pool.shape[1] - child.shape[1]]], dim=1))

    def _nudge(self, reals: Reals, children: Tensor, *, generator: Generator) -> Tensor:
        limits = reals.limits(children.device)
        return nudge_in_place(
            children, sigma=self._sigma, rate=self._mutation_rate, limits=limits, generator=generator
        )

    def _mutate_all(self, mutate: Operator, children: Tensor, *, generator: Generator) -> Tensor:
        mutants = mutate(children, generator=generator)
        _require_like("mutation", mutants, children)
        return self._bounded(mutants)

    def _mutate_some(self, mutate: Operator, children: Tensor, *, generator: Generator) -> Tensor:
        """For operators that change one gene: hit as many chromosomes as the rate would hit genes."""
        hit = _chance(children[..., :1], self._mutation_rate * children.shape[2], generator)
        return self._bounded(torch.where(hit, mutate(children, generator=generator), children))

    def _bounded(self, children: Tensor) -> Tensor:
        children = children.contiguous()
        return self._reals.clamp(children) if self._reals else children


def take(pool: Tensor, rows: Tensor) -> Tensor:
    """The chromosomes `rows`, `(searches, count)`, of `pool`, `(searches, population, length)`."""
    searches, population, length = pool.shape
    if searches > 1:
        rows = rows + torch.arange(0, searches * population, population, device=pool.device).unsqueeze(1)
    return pool.view(-1, length).index_select(0, rows.reshape(-1)).view(searches, -1, length)


def _chance(like: Tensor, probability: float, generator: Generator) -> Tensor:
    return torch.rand(like.shape, device=like.device, generator=generator) < probability


def _require_like(kind: str, result: object, wanted: Tensor) -> None:
    if not (isinstance(result, Tensor) and result.shape == wanted.shape and result.dtype == wanted.dtype):
        raise InputError(f"the {kind} operator must return {wanted.dtype} of shape {tuple(wanted.shape)}")
