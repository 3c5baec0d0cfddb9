"""Going on from an earlier result, or from a checkpoint."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gsom.callbacks import Resumable
from gsom.errors import InputError, ModelFileError
from gsom.ga.encodings import Encoding, Integers, Permutations, Reals
from gsom.ga.population import Population
from gsom.ga.result import Result
from gsom.ga.scoring import Scorer
from gsom.ga.tracker import FIGURES

State = dict[str, Tensor]


def checked_state(resume: object, encoding: Encoding, objectives: int, constrained: bool) -> State:
    """The state of an earlier run, refused if it is incomplete or does not fit the problem."""
    state = resume.state_dict() if isinstance(resume, Result) else resume
    names = ("chromosomes", "fitness", "champion", "seed", *FIGURES)
    if not isinstance(state, Mapping) or not all(isinstance(state.get(name), Tensor) for name in names):
        raise InputError("resume must be the result of evolve, or its state_dict()")
    chromosomes, fitness = state["chromosomes"], state["fitness"]
    if chromosomes.dtype != encoding.dtype or chromosomes.shape[-1:] != (encoding.length,):
        found = f"{chromosomes.dtype} chromosomes of shape {tuple(chromosomes.shape)}"
        raise InputError(f"resume holds {found}, which do not fit {encoding}")
    if ("excess" in state) != constrained:
        raise InputError(f"resume is from a search {'without' if constrained else 'with'} a constraint")
    if (had := fitness.shape[-1] if fitness.ndim == chromosomes.ndim else 1) != objectives:
        raise InputError(f"resume is from a search with objectives={had}")
    searches, each = chromosomes.shape[:-2], (objectives,) * (objectives > 1)
    history = (*state["best"].shape[:1], *searches)
    shapes = {"fitness": (*chromosomes.shape[:-1], *each), "champion": (*searches, *each, encoding.length)}
    shapes |= {"seed": (), **dict.fromkeys(FIGURES, (*history, *each))}
    if constrained:
        shapes |= {"excess": history, "population_excess": chromosomes.shape[:-1]}
    if "reference" in state:
        shapes |= {"hypervolume": history, "reference": (*searches, *each)}
    if chromosomes.ndim < 2 or any(
        getattr(state.get(name), "shape", None) != shapes[name] for name in shapes
    ):
        raise InputError("resume is damaged: the shapes of its parts do not agree")
    for kind in (Reals, Integers, Permutations):  # the bounds, or the encoding, may have changed since
        if isinstance(encoding, kind):
            kind.encode(encoding, chromosomes)  # type: ignore[arg-type]
            kind.encode(encoding, state["champion"])  # type: ignore[arg-type]
    return {name: state[name] for name in ("chromosomes", *shapes)}


def checkpoint_state(state: State, scored: Population) -> dict[str, Any]:
    """What a checkpoint holds: the search, and the chromosomes that were scored last."""
    return {"search": state, "scored": [scored.pool, scored.scores, scored.excess]}


def open_checkpoint(
    checkpoint: Resumable, settings: Mapping[str, object], score: Scorer, device: torch.device
) -> State | None:
    """The state that `checkpoint` holds, if any. That of another run is refused."""
    saved = checkpoint.open({name: _identity(value) for name, value in settings.items()}, writing=True)
    if saved is None:
        return None
    try:
        search = {name: torch.from_numpy(array) for name, array in saved["search"].items()}
        scored = Population(*saved["scored"]).map(lambda array: torch.from_numpy(array).to(device))
        state = checked_state(search, score.encoding, score.objectives, score.constraint is not None)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelFileError(f"the checkpoint cannot be resumed: {error}") from error
    # A function has no name that holds from run to run, so it is known by its answers, unless they are noisy.
    again = score(scored.pool)
    if not _agree(again, scored) and _agree(again, score(scored.pool)):
        raise ModelFileError(
            "the checkpoint is that of another fitness or constraint; delete it to start afresh"
        )
    return state


def _agree(one: Population, other: Population) -> bool:
    """To within what another machine's rounding could explain."""
    for own, theirs in ((one.scores, other.scores), (one.excess, other.excess)):
        if own is not None and theirs is not None:
            size = float(own.double().nan_to_num(0, 0, 0).abs().max())
            if not own.double().allclose(theirs.double(), rtol=0, atol=1e-4 * size):
                return False
    return True


def _identity(value: object) -> str:
    """Text that is the same in every process."""
    if isinstance(value, Tensor):
        return hashlib.sha256(value.cpu().double().numpy().tobytes()).hexdigest()
    if isinstance(value, Reals | Integers):
        return f"{type(value).__name__} {value.dtype} {_identity(torch.cat([value.low, value.high]))}"
    if isinstance(value, partial):
        return " ".join(map(_identity, (value.func, *value.args, *value.keywords, *value.keywords.values())))
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else str(value)
