"""Whole runs of `gsom.ga.evolve` beside EvoTorch's functional operators, PyGAD and DEAP.

Every library gets the same fitness function and the same search: tournaments of two, one-point crossover of
every pair, one mutation a chromosome on average, one elite, and as many evaluations. Peers that are not
installed are left out.
"""

import random
import statistics
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from gsom import ga

Fitness = Callable[[Tensor], Tensor]

# (population, genes, generations on the CPU); CUDA runs 100 generations at every size.
SIZES = [
    (256, 64, 100),
    (1024, 256, 50),
    (4096, 64, 100),
    (4096, 1024, 15),
    (65536, 64, 15),
    (65536, 1024, 4),
]
SLOW_PEER_CELLS = 2**18
BATCH_CELLS = 2**19
SIGMA = 0.05
TITLES = {
    "bits": "Bits, counting matches",
    "counted": "The same, by ga.count_ones in every library",
    "weighted": "Bits, a weighted sum",
    "reals": "Reals",
}


def matches(genes: int, device: str, count: Fitness = lambda bits: bits.sum(-1)) -> Fitness:
    """How many bits equal a hidden pattern."""
    pattern = (torch.rand(genes, generator=torch.Generator().manual_seed(1)) < 0.5).to(device)
    return lambda bits: count(bits == pattern)


def weighted(genes: int, device: str) -> Fitness:
    """A fitness that needs floats, which bool genes must first be turned into."""
    weights = torch.randn(genes, generator=torch.Generator().manual_seed(1)).to(device)
    return lambda bits: bits.float() @ weights


def sphere(values: Tensor) -> Tensor:
    return -torch.linalg.vector_norm(values, dim=-1)


def run_gsom(
    fitness: Fitness, size: tuple[int, int, int], device: str, *, reals: bool, seed: int = 0, **options: int
) -> float:
    population, genes, generations = size
    result = ga.evolve(
        fitness,
        ga.Reals(genes, -1, 1) if reals else ga.Bits(genes),
        population=population,
        generations=generations,
        tournament_size=2,
        crossover="one_point",
        mutation_scale=SIGMA,
        device=device,
        random_state=seed,
        **options,  # type: ignore[arg-type]
    )
    return float(result.best_fitness)


def run_evotorch(
    fitness: Fitness,
    size: tuple[int, int, int],
    device: str,
    *,
    reals: bool,
    dtype: torch.dtype,
    seed: int = 0,
) -> float:
    """Its functional operators have no bit flip or Gaussian step, so those are a random mask in torch."""
    from evotorch.operators.functional import one_point_cross_over

    population, genes, generations = size
    torch.manual_seed(seed)
    pool = torch.rand(population, genes, device=device)
    pool = 2 * pool - 1 if reals else (pool < 0.5).to(dtype)
    scores = fitness(pool)
    for _ in range(generations - 1):
        children = one_point_cross_over(pool, scores.float(), tournament_size=2, objective_sense="max")
        hit = torch.rand(population, genes, device=device) < 1 / genes
        if reals:
            children = children.addcmul_(torch.randn_like(children), hit, value=2 * SIGMA).clamp_(-1, 1)
        else:
            children = children.ne_(hit)
        children[:1] = pool[scores.argmax(0, keepdim=True)]
        pool, scores = children, fitness(children)
    return float(scores.max())


def run_pygad(fitness: Fitness, size: tuple[int, int, int]) -> float:
    import pygad

    population, genes, generations = size
    search = pygad.GA(
        num_generations=generations - 1,
        num_parents_mating=population,
        initial_population=np.random.default_rng(0).integers(2, size=(population, genes)),
        fitness_func=lambda _, rows, __: fitness(torch.from_numpy(np.asarray(rows))).numpy(),
        fitness_batch_size=population,
        gene_type=int,
        parent_selection_type="tournament",
        K_tournament=2,
        crossover_type="single_point",
        mutation_type=lambda rows, _: np.where(np.random.random(rows.shape) < 1 / genes, 1 - rows, rows),
        keep_elitism=1,
        random_seed=0,
        suppress_warnings=True,
    )
    search.run()
    return float(max(search.last_generation_fitness))


def run_deap(fitness: Fitness, size: tuple[int, int, int]) -> float:
    from deap import tools

    class Individual(list):
        fitness = 0.0

    def scored(pool: list[Individual]) -> list[Individual]:
        for one, value in zip(pool, fitness(torch.from_numpy(np.array(pool))).tolist(), strict=True):
            one.fitness = value
        return pool

    population, genes, generations = size
    random.seed(0)
    pool = scored([Individual(random.choices((0, 1), k=genes)) for _ in range(population)])
    for _ in range(generations - 1):
        children = [Individual(parent) for parent in tools.selTournament(pool, population, 2)]
        for first, second in zip(children[::2], children[1::2], strict=True):
            tools.cxOnePoint(first, second)
        for child in children:
            tools.mutFlipBit(child, 1 / genes)
        children[0] = Individual(tools.selBest(pool, 1)[0])
        pool = scored(children)
    return max(one.fitness for one in pool)


def milliseconds(
    run: Callable[[tuple[int, int, int]], float], size: tuple[int, int, int], repeats: int
) -> float:
    """A whole warm run, over its generations."""
    run((8, size[1], 2))
    return 1000 * seconds(lambda: run(size), repeats, warm_up=repeats > 1) / size[2]


def speed(sizes: list[tuple[int, int, int]], device: str, part: str, slow_peers: bool) -> None:
    reals = part == "reals"
    dtypes = {"float32": torch.float32} | ({} if reals else {"bool": torch.bool})
    dtypes = dtypes if find_spec("evotorch") else {}
    slow = {"PyGAD": run_pygad, "DEAP": run_deap} if slow_peers and part == "bits" else {}
    slow = {name: run for name, run in slow.items() if find_spec(name.lower())}
    print(f"\n{TITLES[part]}: ms a generation (times as long as gsom / as gsom with batch_size)")
    peers = [*(f"EvoTorch, {name}" for name in dtypes), *slow]
    print_header("population x genes", "gsom", "of which fitness", "gsom, batch_size", *peers)
    for size in sizes:
        population, genes, _ = size
        of_bits = {"bits": matches, "counted": partial(matches, count=ga.count_ones), "weighted": weighted}
        fitness = sphere if reals else of_bits[part](genes, device)
        ours = partial(run_gsom, fitness, device=device, reals=reals)
        times = [milliseconds(ours, size, 5 if population * genes < 2**26 else 2)]
        encoding = ga.Reals(genes, -1, 1) if reals else ga.Bits(genes)
        pool = encoding.sample((population,), generator=torch.Generator(device))
        cells: list[object] = [times[0], 1000 * seconds(partial(fitness, pool), 3), "-"]
        if device == "cpu" and not reals and population * genes > BATCH_CELLS:
            times.append(milliseconds(partial(ours, batch_size=BATCH_CELLS // genes), size, 2))
            cells[2] = times[1]
        repeats = 5 if device != "cpu" or population * genes <= SLOW_PEER_CELLS else 1
        for dtype in dtypes.values():
            theirs = partial(run_evotorch, fitness, device=device, reals=reals, dtype=dtype)
            cells.append(_beside(milliseconds(theirs, size, repeats), times))
        for run in slow.values():
            affordable = population * genes <= SLOW_PEER_CELLS
            short = (population, genes, 6)
            cells.append(_beside(milliseconds(partial(run, fitness), short, 1), times) if affordable else "-")
        print_row(f"{population:,} x {genes:,}", *cells)


def quality(device: str, seeds: int) -> None:
    print(f"\nBest fitness for the same evaluations: mean ± standard error over {seeds} seeds")
    print_header(
        "problem", "population x genes x generations", "gsom", "EvoTorch", "gsom's default operators"
    )
    for reals, size in ((False, (256, 200, 30)), (False, (4096, 64, 10)), (True, (256, 64, 40))):
        population, genes, generations = size
        fitness = sphere if reals else matches(genes, device)
        ours = [run_gsom(fitness, size, device, reals=reals, seed=seed) for seed in range(seeds)]
        peer = partial(run_evotorch, fitness, size, device, reals=reals, dtype=torch.float32)
        theirs = _mean([peer(seed=seed) for seed in range(seeds)]) if find_spec("evotorch") else "-"
        encoding = ga.Reals(genes, -1, 1) if reals else ga.Bits(genes)
        tuned = ga.evolve(
            fitness, encoding, population=population, generations=generations, searches=seeds, device=device
        )
        name = "minus distance to 0" if reals else "matching bits"
        print_row(name, " x ".join(map(str, size)), _mean(ours), theirs, _mean(tuned.best_fitness.tolist()))


def _beside(theirs: float, ours: list[float]) -> str:
    return f"{theirs:.4g} ({' / '.join(f'{theirs / time:.1f}' for time in ours)})"


def _mean(values: list[float]) -> str:
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values) / len(values) ** 0.5:.2f}"


def main() -> None:
    options = parser(__doc__)
    parts = (*TITLES, "quality")
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    options.add_argument("--without-slow-peers", action="store_true", help="leave out PyGAD and DEAP")
    options.add_argument("--quick", action="store_true", help="three sizes and five seeds")
    arguments = options.parse_args()
    device = arguments.device
    sizes = SIZES if device == "cpu" else [(population, genes, 100) for population, genes, _ in SIZES]
    if arguments.quick:
        sizes = [sizes[0], sizes[2], sizes[3 if device == "cpu" else -1]]
    print_machine(device)
    for part in arguments.only:
        if part == "quality":
            quality(device, 5 if arguments.quick else 300)
        else:
            speed(sizes, device, part, device == "cpu" and not arguments.without_slow_peers)


if __name__ == "__main__":
    main()
