"""The generation loop."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Generator, Tensor

from gsom.callbacks import Listener, listening
from gsom.devices import DeviceLike, Seed, make_generator, resolve_device
from gsom.errors import InputError, SettingError, require_count
from gsom.ga.breeder import Breeder, Operator, PairOperator, take
from gsom.ga.counting import with_quick_counts
from gsom.ga.draws import Sigma
from gsom.ga.encodings import Encoding
from gsom.ga.result import FIGURES, Result, checked_state
from gsom.ga.scoring import Fitness, score
from gsom.ga.stopping import Stopping
from gsom.ga.tracker import Tracker

_POPULATION = 256
_CUDA_CHECK_EVERY = 8


def evolve(
    fitness: Fitness,
    encoding: Encoding,
    *,
    population: int | None = None,
    generations: int = 400,
    searches: int | tuple[int, ...] | None = None,
    selection: str | Operator = "tournament",
    crossover: str | PairOperator | None = None,
    mutation: str | Operator | None = None,
    tournament_size: int | None = None,
    points: int = 2,
    crossover_rate: float = 1.0,
    mutation_rate: float | None = None,
    mutation_scale: Sigma = (1e-5, 0.3),
    elites: int = 1,
    initial: Any = None,
    target: float | None = None,
    patience: int | None = None,
    tolerance: float = 0.0,
    max_evaluations: int | None = None,
    max_seconds: float | None = None,
    check_every: int | None = None,
    batch_size: int | None = None,
    resume: Result | Mapping[str, Tensor] | None = None,
    listeners: Iterable[Listener] = (),
    device: DeviceLike | None = None,
    random_state: Seed = 0,
) -> Result:
    """Search for the values with the highest fitness.

    Args:
        fitness: `(..., population, genes)` to `(..., population)`. NaN counts as worst.
        encoding: `Bits`, `Reals` or `BinaryReals`.
        population: Chromosomes in each search. None: as many as `initial` or `resume` has, or 256.
        generations: The most to score, counting the first and those of `resume`.
        searches: The leading shape `...`: that many independent searches run as one.
        selection: "tournament", "roulette", "stochastic_universal" or "rank".
        tournament_size: None: 2 for bits, and 6 for reals.
        crossover: "uniform" (default for bits), "blend" (default for reals), "one_point", "multi_point"
            (with `points` cuts) or "stretch". A pair is crossed with probability `crossover_rate`.
        mutation: "bit_flip" for bits; "gaussian" (default), "mantissa_swap" or "mantissa_flip" for reals.
            Each of the three operators may also be a function like those of `gsom.ga`.
        mutation_rate: The chance that a gene mutates. None: one gene a chromosome on average.
        mutation_scale: The `sigma` of "gaussian", as a share of each gene's range.
        elites: How many of the fittest go into the next generation unchanged.
        initial: `(..., count, genes)` values for the first generation. Random ones fill the rest.
        target: Stop once every search has reached this fitness.
        patience: Stop once no search has gained more than `tolerance` in this many generations.
        max_evaluations: Stop before a search scores more chromosomes than this.
        max_seconds: Stop after the generation in which this call has used so much time.
        check_every: Generations between looks at `target`, `patience` and the listeners, which make the
            host wait. None: 1 on the CPU and 8 on CUDA.
        batch_size: Score this many chromosomes of each search a call, to keep the temporaries small.
        resume: An earlier result, or its `state_dict()`. Its seed replaces `random_state`.
        listeners: They get "best", "mean" and "diversity" for each generation.
        device: None: where `initial` or `resume` is, or else the CPU. "auto" prefers CUDA.

    >>> from gsom.ga import Bits
    >>> evolve(lambda bits: bits.sum(-1), Bits(40), target=40).best.all()
    tensor(True)
    """
    if not callable(fitness) or not isinstance(encoding, Encoding):
        raise SettingError("evolve takes a fitness function and then an encoding, such as Bits(12)")
    fitness = with_quick_counts(fitness)
    breed = Breeder(
        encoding,
        selection=selection,
        crossover=crossover,
        mutation=mutation,
        tournament_size=tournament_size,
        points=points,
        crossover_rate=crossover_rate,
        mutation_rate=mutation_rate,
        mutation_scale=mutation_scale,
    )
    state = None if resume is None else checked_state(resume, encoding)
    given = state["chromosomes"] if state else None if initial is None else encoding.encode(initial)
    device = resolve_device(device or ("cpu" if given is None else given.device), given)
    searches, population = _shape(searches, population, given, exact=state is not None)
    require_count("elites", elites, 0, population - 1)
    if batch_size is not None:
        require_count("batch_size", batch_size)
    if check_every is None:
        check_every = _CUDA_CHECK_EVERY if device.type == "cuda" else 1
    stopping = Stopping(
        generations, population, target, patience, tolerance, max_evaluations, max_seconds, check_every
    )
    generator = make_generator(random_state, device)
    seed = int(state["seed"]) if state else generator.initial_seed() % 2**63

    listeners = list(listeners)
    settings = {"encoding": encoding, "population": population, "searches": searches, "elites": elites}
    steps = max(0, stopping.last_generation - (len(state["best"]) if state else 0))
    with listening(listeners, steps, {**settings, **breed.names, "random_state": seed}) as tell:
        tracker = Tracker(encoding, tell if listeners else None)
        if state:
            state = {name: value.to(device).contiguous() for name, value in state.items()}
            tracker.restore(state)
            pool = state["chromosomes"].view(-1, population, encoding.length)
            scores = state["fitness"].view(-1, population)
            top, elite = _fittest(pool, scores, elites)
        else:
            pool = _first_pool(encoding, (*searches, population), given, generator.manual_seed(seed))
            scores = score(fitness, encoding, pool, searches, batch_size)
            top, elite = _fittest(pool, scores, elites)
            tracker.add(pool, scores, top, elite)
        streams = breed.streams(seed, pool)
        while not (reason := stopping.reason(tracker)):
            if tracker.generations % check_every == 0:
                tracker.report(last=False)
            streams.generation = tracker.generations - 1
            pool = breed(pool, scores, streams)
            if elites:
                pool.narrow(1, 0, elites).copy_(elite)
            scores = score(fitness, encoding, pool, searches, batch_size)
            top, elite = _fittest(pool, scores, elites)
            tracker.add(pool, scores, top, elite)
        tracker.report(last=True)

    state = tracker.state(searches)
    state["chromosomes"] = pool.view(*searches, population, encoding.length)
    state["fitness"], state["seed"] = scores.view(*searches, population), torch.tensor(seed)
    return _result(state, encoding, reason)


def _shape(
    searches: int | tuple[int, ...] | None, population: int | None, given: Tensor | None, *, exact: bool
) -> tuple[tuple[int, ...], int]:
    """The shape of the searches and the size of each, checked against the `given` chromosomes."""
    *given_searches, count = (0,) if given is None else given.shape[:-1] or (1,)
    if searches is None:
        searches = tuple(given_searches)
    searches = tuple(searches) if isinstance(searches, tuple | list) else (searches,)
    if population is None:
        population = count if count > 1 else _POPULATION
    for size in searches:
        require_count("searches", size)
    require_count("population", population, 2, 2**31 - 1)
    same_searches = tuple(given_searches) == searches
    fits = same_searches and count == population
    if not (fits or (not exact and count <= population and (same_searches or not given_searches))):
        raise InputError(
            f"{'resume' if exact else 'initial'} holds {count} chromosomes for searches="
            f"{tuple(given_searches)}, which does not fit population={population} and searches={searches}"
        )
    return searches, int(population)


def _first_pool(
    encoding: Encoding, shape: tuple[int, ...], given: Tensor | None, generator: Generator
) -> Tensor:
    pool = encoding.sample(shape, generator=generator)
    if given is not None:
        given = torch.atleast_2d(given)
        pool[..., : given.shape[-2], :] = given.to(pool.device)
    return pool.view(-1, *pool.shape[-2:])


def _fittest(pool: Tensor, scores: Tensor, elites: int) -> tuple[Tensor, Tensor]:
    """The scores and chromosomes of the elite, or of the single best if there is none."""
    top, rows = scores.topk(elites, dim=1) if elites > 1 else scores.max(dim=1, keepdim=True)
    return top, take(pool, rows)


def _result(state: dict[str, Tensor], encoding: Encoding, reason: str) -> Result:
    generations, best_fitness = len(state["best"]), state["best"][-1]
    if best_fitness.is_floating_point() and (best_fitness == -math.inf).any():
        warnings.warn(
            "a search saw no fitness but NaN or -inf, so its best is arbitrary", RuntimeWarning, stacklevel=3
        )
    return Result(
        best=encoding.decode(state["champion"]),
        best_fitness=best_fitness,
        generations=generations,
        evaluations=generations * state["fitness"].shape[-1],
        stopped_by=reason,
        population=encoding.decode(state["chromosomes"]),
        fitness=state["fitness"],
        history={name: state[name] for name in FIGURES},
        _state=state,
    )
