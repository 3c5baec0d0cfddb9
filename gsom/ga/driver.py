"""`evolve`: checks the settings, finds where the search starts, and runs it."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral

import torch
from torch import Generator, Tensor

from gsom.callbacks import Checkpoints, Listener, listening
from gsom.devices import DeviceLike, Seed, make_generator, resolve_device
from gsom.errors import InputError, SettingError, require_count
from gsom.ga.breeder import Breeder
from gsom.ga.draws import Sigma
from gsom.ga.encodings import Encoding
from gsom.ga.encodings.base import Operator, PairOperator, as_tensor
from gsom.ga.loop import Islands, Search
from gsom.ga.plan import Plan
from gsom.ga.result import Result, make_result
from gsom.ga.resuming import checked_state, open_checkpoint
from gsom.ga.scoring import Fitness, Scorer
from gsom.ga.stopping import Stopping
from gsom.ga.tracker import Tracker, Volumes
from gsom.types import Values

_CUDA_CHECK_EVERY = 8


def evolve(
    fitness: Fitness,
    encoding: Encoding,
    *,
    constraint: Fitness | None = None,
    objectives: int = 1,
    reference: Values | None = None,
    population: int | None = None,
    generations: int | None = None,
    searches: int | tuple[int, ...] | None = None,
    selection: str | Operator = "tournament",
    crossover: str | PairOperator | None = None,
    mutation: str | Operator | None = None,
    survival: str | None = None,
    tournament_size: int | None = None,
    points: int = 2,
    crossover_rate: float | None = None,
    mutation_rate: float | None = None,
    mutation_scale: Sigma | None = None,
    elites: int | None = None,
    islands: int = 1,
    migration_interval: int | None = None,
    migrants: int | None = None,
    initial: Values | None = None,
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

    A setting of breeding that is None takes the encoding's default, or that of the kind of problem.

    Args:
        fitness: A function from `(..., population, genes)` to `(..., population)`. NaN counts as worst.
        encoding: `Bits`, `Reals`, `BinaryReals`, `Integers`, `Permutations` or an `Encoding` of your own.
        constraint: A function like `fitness` that gives the excess, which is at most 0 where feasible; or
            `(..., population, limits)` for several. Feasible beats infeasible, and less excess beats more.
        objectives: If more than one, `fitness` gives `(..., population, objectives)`, all to be raised, and
            the result has their Pareto front.
        reference: `(..., objectives)`, the poor corner from which the hypervolume is measured. None: just
            below the worst of the first generation, and only for listeners or `patience`.
        population: Chromosomes in each search. None: as many as `initial` or `resume` has, or the default
            for each island.
        generations: The most to score, counting the first and those of `resume`. None: 400 if no other
            setting says when to stop, and else no limit.
        searches: The leading shape `...`: that many independent searches run as one.
        selection: "tournament", "roulette", "stochastic_universal" or "rank"; or a function like those.
        crossover: "uniform", "one_point", "multi_point" or "stretch"; for reals also "blend",
            "simulated_binary" or "differential"; for permutations "order"; or a function like `uniform`.
        mutation: "bit_flip" for bits; "gaussian", "mantissa_swap" or "mantissa_flip" for reals; "step" for
            integers; "resample"; "inversion", "shift", "swap" or their mix "rearrange"; or a function like
            `bit_flip`. Differential evolution mutates only if a setting of mutation is given.
        survival: "generational": the children and the `elites`. "plus": the best of parents and children.
            "one_to_one": each differential child or its parent.
        tournament_size: Contestants in a tournament.
        points: The cuts of "multi_point".
        crossover_rate: The chance that a pair is crossed; for "differential", that a gene is.
        mutation_rate: The chance that a gene mutates. None: one gene a chromosome on average.
        mutation_scale: The `sigma` of "gaussian", as a share of each gene's range. None: `(1e-5, 0.3)`, or
            `(0.02, 0.2)` for several objectives.
        elites: How many of the best go on unchanged under "generational" survival. None: 1.
        islands: The population is split into this many equal parts, which breed apart.
        migration_interval: Generations between migrations to the next island. None: 10.
        migrants: How many of an island's best replace the worst of the next. None: 5% of an island.
        initial: `(..., count, genes)` values for the first generation. Random ones fill the rest.
        target: Stop once every search has a feasible chromosome this fit. If nothing else says when to
            stop, 10,000 generations with no gain end the run with a warning.
        patience: Stop once no search has gained more than `tolerance` in this many generations.
        tolerance: The gain in fitness, or in hypervolume, that is too small to count for `patience`.
        max_evaluations: Stop before a search scores more chromosomes than this.
        max_seconds: Stop after the generation in which this call has used so much time.
        check_every: Generations between looks at `target`, `patience` and the listeners, which make the
            host wait. None: 1 on the CPU and 8 on CUDA.
        batch_size: Score this many chromosomes of each search a call, to keep the temporaries small.
        resume: An earlier result, or its `state_dict()`. Its seed replaces `random_state`.
        listeners: They get each generation's figures. With a `gsom.Checkpoint`, the same call goes on from
            where it was interrupted.
        device: None: where `initial` or `resume` is, or else the CPU. "auto" prefers CUDA.
        random_state: The seed. None takes a fresh one.

    Returns:
        The best values or the front, the last generation and the history.

    Examples:
        >>> from gsom.ga import Bits, count_ones
        >>> evolve(count_ones, Bits(40), target=40).best.all()
        tensor(True)
    """
    if not callable(fitness) or not isinstance(encoding, Encoding):
        raise SettingError("evolve takes a fitness function and then an encoding, such as Bits(12)")
    plan = Plan.of(
        encoding,
        objectives=objectives,
        constrained=constraint is not None,
        selection=selection,
        crossover=crossover,
        mutation=mutation,
        survival=survival,
        tournament_size=tournament_size,
        points=points,
        crossover_rate=crossover_rate,
        mutation_rate=mutation_rate,
        mutation_scale=mutation_scale,
        elites=elites,
    )
    breed = Breeder(encoding, plan)
    state = None if resume is None else checked_state(resume, encoding, objectives, constraint is not None)
    given = state["chromosomes"] if state else None if initial is None else encoding.encode(initial)
    device = resolve_device(device or ("cpu" if given is None else given.device), given)
    require_count("islands", islands)
    searches, population = _shape(searches, population, given, plan.population * islands, exact=bool(state))
    ring = Islands.of(population, islands, migration_interval, migrants)
    require_count("elites", plan.elites, 0, population // islands - 1)
    score = Scorer(fitness, constraint, encoding, searches, objectives, batch_size)
    if check_every is None:
        check_every = _CUDA_CHECK_EVERY if device.type == "cuda" else 1
    stopping = Stopping(
        generations, population, target, patience, tolerance, max_evaluations, max_seconds, check_every
    )
    if objectives > 1 and target is not None:
        raise SettingError("target is for one objective; with several, stop by patience or a budget")
    listeners = list(listeners)
    volumes = _volumes(reference, (*searches, objectives), device, needed=bool(listeners or patience))
    generator = make_generator(random_state, device)

    settings = {"encoding": encoding, "searches": searches, "objectives": objectives, "islands": ring}
    settings |= {**vars(plan), "population": population, "constraint": constraint is not None}
    if checkpoints := Checkpoints(listeners):
        start = {
            "initial": given,
            "random_state": random_state if isinstance(random_state, Integral) else None,
        }
        state = (
            open_checkpoint(checkpoints, settings | start | {"device": device.type}, score, device) or state
        )
    seed = int(state["seed"]) if state else generator.initial_seed() % 2**63
    done, most = len(state["best"]) if state else 0, stopping.last_generation
    with listening(listeners, most and max(0, most - done), settings | {"random_state": seed}) as tell:
        tracker = Tracker(encoding, tell if listeners else None, volumes)
        search = Search(score, breed, plan.survivors(encoding), ring, tracker, seed)
        if state:
            search.restore({name: value.to(device).contiguous() for name, value in state.items()})
        else:
            search.begin(_first_pool(encoding, (*searches, population), given, generator.manual_seed(seed)))
        reason = search.run(stopping)
    result = make_result(search.state(), search.population, encoding, reason)
    checkpoints.close()
    return result


def _shape(
    searches: int | tuple[int, ...] | None,
    population: int | None,
    given: Tensor | None,
    default: int,
    *,
    exact: bool,
) -> tuple[tuple[int, ...], int]:
    """The shape of the searches and the size of each, checked against the `given` chromosomes."""
    *given_searches, count = (0,) if given is None else given.shape[:-1] or (1,)
    if searches is None:
        searches = tuple(given_searches)
    searches = tuple(searches) if isinstance(searches, tuple | list) else (searches,)
    if population is None:
        population = count if count > 1 else default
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


def _volumes(
    reference: Values | None, shape: tuple[int, ...], device: torch.device, *, needed: bool
) -> Volumes | None:
    """What measures the hypervolume of `(*searches, objectives)`, if anything asks for it."""
    corners = torch.full(shape, math.nan, dtype=torch.float64, device=device)
    if reference is not None:
        corner = as_tensor(reference, "reference")
        if shape[-1] == 1 or corner.shape not in (shape, shape[-1:]) or not corner.isfinite().all():
            raise SettingError("reference must be a finite value for each of two or more objectives")
        corners.copy_(corner.to(device))
    return (
        Volumes(corners.view(-1, shape[-1])) if shape[-1] > 1 and (needed or reference is not None) else None
    )


def _first_pool(
    encoding: Encoding, shape: tuple[int, ...], given: Tensor | None, generator: Generator
) -> Tensor:
    pool, wanted = encoding.sample(shape, generator=generator), (*shape, encoding.length)
    if pool.shape != wanted or pool.dtype != encoding.dtype:
        found = f"{pool.dtype} {tuple(pool.shape)}"
        raise InputError(f"{type(encoding).__name__}.sample must give {encoding.dtype} {wanted}, not {found}")
    if given is not None:
        given, pool = torch.atleast_2d(given), pool.contiguous()
        pool[..., : given.shape[-2], :] = given.to(pool.device)
    return pool.reshape(-1, *pool.shape[-2:])
