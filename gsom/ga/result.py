"""What `evolve` returns, which is also all that it needs to go on."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gsom.ga.encodings import Encoding
from gsom.ga.pareto import fronts
from gsom.ga.population import Population, best_first, take
from gsom.ga.stopping import STALL
from gsom.ga.tracker import FIGURES


@dataclass(frozen=True, eq=False)
class Result:
    """The end of a run. `...` is the shape of `searches`.

    With several objectives, `best` holds the best chromosome for each, `(..., objectives, genes)`, and
    every fitness has the objectives as its last dimension.

    Args:
        best: `(..., genes)`, the best values of any generation.
        best_fitness: `(...)`, their fitness; -inf if every fitness was NaN.
        feasible: `(...)`: whether they meet the constraint. If not, they are those of least excess.
        generations: How many were scored, the first included.
        evaluations: Chromosomes scored in each search.
        stopped_by: "generations", "target", "patience", "max_evaluations", "max_seconds" or "stalled".
        population: `(..., population, genes)`, the values of the last generation.
        fitness: `(..., population)`, their fitness, with -inf for NaN.
        excess: `(..., population)`, by how much they break the constraint; 0 where they do not.
        front: `(..., count, genes)`, the members of the last generation that none dominates, one for each
            distinct fitness, from the highest first objective down. A search with a shorter front than the
            others repeats its last member. With one objective it is just `best`.
        front_fitness: `(..., count, objectives)`, their fitness.
        front_size: `(...)`, how many of the `count` are not such repeats.
        history: "best" (so far), "generation_best" and "mean" (of the finite), each `(generations, ...)`;
            with a constraint the best's "excess"; and "hypervolume" if it was measured.
        _state: What `state_dict` gives.

    Examples:
        >>> from gsom import ga
        >>> result = ga.evolve(ga.count_ones, ga.Bits(20), target=20)
        >>> result.best_fitness, result.stopped_by
        (tensor(20), 'target')
    """

    best: Tensor
    best_fitness: Tensor
    feasible: Tensor
    generations: int
    evaluations: int
    stopped_by: str
    population: Tensor = field(repr=False)
    fitness: Tensor = field(repr=False)
    excess: Tensor = field(repr=False)
    front: Tensor = field(repr=False)
    front_fitness: Tensor = field(repr=False)
    front_size: Tensor = field(repr=False)
    history: dict[str, Tensor] = field(repr=False)
    _state: dict[str, Tensor] = field(repr=False)

    def state_dict(self) -> dict[str, Tensor]:
        """Give the state of the search.

        Returns:
            Plain tensors that `evolve(resume=...)` takes and `safetensors.torch.save_file` writes.
        """
        return {
            name: value.clone(memory_format=torch.contiguous_format) for name, value in self._state.items()
        }


def make_result(state: Mapping[str, Tensor], last: Population, encoding: Encoding, reason: str) -> Result:
    """The result of a run that ended in `state`, with a warning if it is not what was asked for."""
    *searches, population, _ = state["chromosomes"].shape
    best, best_fitness, device = encoding.decode(state["champion"]), state["best"][-1], last.pool.device
    if last.excess is None:
        feasible = torch.ones(searches, dtype=torch.bool, device=device)
        excess = torch.zeros((*searches, population), device=device)
    else:
        feasible, excess = state["excess"][-1] == 0, state["population_excess"]
        _warn_unless(feasible.all(), "a search found nothing feasible; its best is what had the least excess")
    if best_fitness.is_floating_point():
        arbitrary = "a search saw no fitness but NaN or -inf, so its best is arbitrary"
        _warn_unless((best_fitness > -math.inf).all(), arbitrary)
    _warn_unless(
        reason != "stalled", f"the target was not reached, and {STALL:,} generations brought no gain"
    )
    if last.scores.ndim == 2:
        front, front_fitness, size = state["champion"], best_fitness, torch.ones_like(feasible).long()
    else:
        front, front_fitness, size = _front(last)
    count = int(size.max()) if last.scores.ndim == 3 else 1
    return Result(
        best=best,
        best_fitness=best_fitness,
        feasible=feasible,
        generations=len(state["best"]),
        evaluations=len(state["best"]) * population,
        stopped_by=reason,
        population=encoding.decode(state["chromosomes"]),
        fitness=state["fitness"],
        excess=excess,
        front=encoding.decode(front.reshape(*searches, count, -1)),
        front_fitness=front_fitness.reshape(*searches, count, -1),
        front_size=size.view(searches),
        history={name: state[name] for name in (*FIGURES, "excess", "hypervolume") if name in state},
        _state=dict(state),
    )


def _front(population: Population) -> tuple[Tensor, Tensor, Tensor]:
    order, _, ranks = fronts(population)
    size = (ranks == 0).sum(1, keepdim=True)
    places = torch.arange(int(size.max()), device=size.device).minimum(size - 1)
    rows = order.gather(1, best_first(-ranks).gather(1, places))
    return take(population.pool, rows), take(population.scores, rows), size


def _warn_unless(fine: bool | Tensor, message: str) -> None:
    if not fine:
        warnings.warn(message, RuntimeWarning, stacklevel=4)
