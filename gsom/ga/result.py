"""What `evolve` returns, which is also all that it needs to go on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.ga.encodings import Encoding, Reals

FIGURES = ("best", "generation_best", "mean")


@dataclass(frozen=True, eq=False)
class Result:
    """The end of a run. `...` is the shape of `searches`.

    Attributes:
        best: `(..., genes)`, the fittest values of any generation.
        best_fitness: `(...)`, their fitness; -inf if every fitness was NaN.
        generations: How many were scored, the first included.
        evaluations: Chromosomes scored in each search.
        stopped_by: "generations", "target", "patience", "max_evaluations" or "max_seconds".
        population: `(..., population, genes)`, the values of the last generation.
        fitness: `(..., population)`, their fitness, with -inf for NaN.
        history: "best" (so far), "generation_best" and "mean" (of the finite), each `(generations, ...)`.
    """

    best: Tensor
    best_fitness: Tensor
    generations: int
    evaluations: int
    stopped_by: str
    population: Tensor = field(repr=False)
    fitness: Tensor = field(repr=False)
    history: dict[str, Tensor] = field(repr=False)
    _state: dict[str, Tensor] = field(repr=False)

    def state_dict(self) -> dict[str, Tensor]:
        """Plain tensors that `evolve(resume=...)` takes and `safetensors.torch.save_file` writes."""
        return {
            name: value.clone(memory_format=torch.contiguous_format) for name, value in self._state.items()
        }


def checked_state(resume: Result | Mapping[str, Tensor], encoding: Encoding) -> dict[str, Tensor]:
    """The state of an earlier run, refused if it is incomplete or does not fit `encoding`."""
    state = resume._state if isinstance(resume, Result) else resume
    names = ("chromosomes", "fitness", "champion", "seed", *FIGURES)
    if not isinstance(state, Mapping) or not all(isinstance(state.get(name), Tensor) for name in names):
        raise InputError("resume must be the result of evolve, or its state_dict()")
    chromosomes, fitness = state["chromosomes"], state["fitness"]
    dtype = encoding.dtype if isinstance(encoding, Reals) else torch.bool
    if chromosomes.dtype != dtype or chromosomes.shape[-1:] != (encoding.length,):
        found = f"{chromosomes.dtype} chromosomes of shape {tuple(chromosomes.shape)}"
        raise InputError(f"resume holds {found}, which do not fit {encoding}")
    searches = fitness.shape[:-1]
    shapes = {"chromosomes": (*fitness.shape, encoding.length), "champion": (*searches, encoding.length)}
    shapes |= {"seed": (), **dict.fromkeys(FIGURES, (*state["best"].shape[:1], *searches))}
    if fitness.ndim == 0 or any(state[name].shape != shape for name, shape in shapes.items()):
        raise InputError("resume is damaged: the shapes of its parts do not agree")
    if isinstance(encoding, Reals):  # the bounds may have changed since
        encoding.encode(chromosomes)
        encoding.encode(state["champion"])
    return dict(state)
