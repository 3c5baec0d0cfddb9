"""`gsom.ga.evolve` at its defaults beside pymoo, pycma and EvoTorch, on tours, knapsacks, fronts and valleys.

Each seed is another instance. Every library scores a whole population in one call and gets as many
evaluations. Times are CPU seconds of warm runs on one thread.
"""

import argparse
import logging
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks._common import print_header, print_machine, print_row
from gsom import ga

# A solver takes a seed and a number of evaluations, and gives a function that judges its answer, untimed.
Judge = Callable[[], float]
Solver = Callable[[int, int], Judge]

SOLVED = 1e-6
FRONTS = {"ZDT1": (30, 2), "ZDT2": (30, 2), "ZDT3": (30, 2), "DTLZ2": (12, 3)}  # genes and objectives
REFERENCE = 1.1


def run_pymoo(algorithm: Any, seed: int, evaluations: int, score: Callable[..., dict], **problem: Any) -> Any:
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Batched(Problem):
        def _evaluate(self, x: np.ndarray, out: dict, *_: Any, **__: Any) -> None:
            out.update(score(x))

    return minimize(Batched(**problem), algorithm, ("n_eval", evaluations), seed=seed)


def distances(cities: int, seed: int) -> np.ndarray:
    places = np.random.default_rng(seed).random((cities, 2))
    return np.linalg.norm(places[:, None] - places, axis=-1)


def tour_gsom(cities: int, seed: int, evaluations: int) -> Judge:
    table = torch.from_numpy(distances(cities, seed))
    result = ga.evolve(
        lambda tours: -table[tours, tours.roll(1, -1)].sum(-1),
        ga.Permutations(cities),
        max_evaluations=evaluations,
        random_state=seed,
    )
    return lambda: -float(result.best_fitness)


def tour_pymoo(cities: int, population: int, seed: int, evaluations: int) -> Judge:
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import PermutationRandomSampling

    table = distances(cities, seed)
    algorithm = GA(
        population, PermutationRandomSampling(), crossover=OrderCrossover(), mutation=InversionMutation()
    )

    def score(tours: np.ndarray) -> dict:
        return {"F": table[tours, np.roll(tours, 1, -1)].sum(-1)}

    result = run_pymoo(algorithm, seed, evaluations, score, n_var=cities, xl=0, xu=cities - 1, vtype=int)
    return lambda: float(result.F[0])


def knapsack(seed: int, share: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Values and weights of 200 items, and room for a `share` of their weight."""
    values, weights = np.random.default_rng(seed).integers(1, 100, (2, 200))
    return values, weights, int(share * weights.sum())


def percent_of_optimum(value: float, seed: int, share: float) -> float:
    values, weights, room = knapsack(seed, share)
    best = np.zeros(room + 1)
    for gain, weight in zip(values, weights, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + gain)
    return 100 * value / best[-1]


def knapsack_gsom(share: float, seed: int, evaluations: int) -> Judge:
    *items, room = knapsack(seed, share)
    values, weights = torch.tensor(np.array(items), dtype=torch.float32)
    result = ga.evolve(
        lambda bits: bits.float() @ values,
        ga.Bits(len(values)),
        constraint=lambda bits: bits.float() @ weights - room,
        max_evaluations=evaluations,
        random_state=seed,
    )
    return lambda: percent_of_optimum(float(result.best_fitness * result.feasible), seed, share)


def knapsack_pymoo(share: float, seed: int, evaluations: int) -> Judge:
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling

    values, weights, room = knapsack(seed, share)
    algorithm = GA(100, BinaryRandomSampling(), crossover=TwoPointCrossover(), mutation=BitflipMutation())

    def score(bits: np.ndarray) -> dict:
        return {"F": -(bits @ values), "G": bits @ weights - room}

    result = run_pymoo(algorithm, seed, evaluations, score, n_var=200, n_ieq_constr=1, xl=0, xu=1, vtype=bool)
    return lambda: percent_of_optimum(0 if result.F is None else -result.F[0], seed, share)


def costs(name: str, x: torch.Tensor) -> torch.Tensor:
    """The objectives of a test problem, to be minimised."""
    if name == "DTLZ2":
        radius, angles = 1 + (x[..., 2:] - 0.5).square().sum(-1, keepdim=True), x[..., :2] * math.pi / 2
        (cos, other_cos), (sin, other_sin) = angles.cos().unbind(-1), angles.sin().unbind(-1)
        return radius * torch.stack([cos * other_cos, cos * other_sin, sin], -1)
    first, g = x[..., 0], 1 + 9 * x[..., 1:].mean(-1)
    shape = 1 - (first / g) ** (2 if name == "ZDT2" else 0.5)
    if name == "ZDT3":
        shape = shape - first / g * (10 * math.pi * first).sin()
    return torch.stack([first, g * shape], -1)


def hypervolume(front: Any) -> float:
    from pymoo.indicators.hv import HV

    front = np.array(front, dtype=float)
    return float(HV(ref_point=np.full(front.shape[1], REFERENCE))(front))


def front_gsom(name: str, population: int, seed: int, evaluations: int) -> Judge:
    genes, objectives = FRONTS[name]
    result = ga.evolve(
        lambda x: -costs(name, x),
        ga.Reals(genes, 0, 1),
        objectives=objectives,
        population=population,
        max_evaluations=evaluations,
        random_state=seed,
    )
    return lambda: hypervolume(-result.front_fitness.numpy())


def front_pymoo(name: str, population: int, seed: int, evaluations: int) -> Judge:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    problem = get_problem(name.lower(), n_var=FRONTS[name][0])
    result = minimize(problem, NSGA2(population), ("n_eval", evaluations), seed=seed)
    return lambda: hypervolume(result.F)


def front_evotorch(name: str, population: int, seed: int, evaluations: int) -> Judge:
    from evotorch import Problem, algorithms, operators

    genes, objectives = FRONTS[name]
    score = partial(costs, name)
    problem = Problem(
        ["min"] * objectives, score, solution_length=genes, bounds=(0, 1), vectorized=True, seed=seed
    )
    steps = [
        operators.SimulatedBinaryCrossOver(problem, tournament_size=4, eta=8),
        operators.GaussianMutation(problem, stdev=0.03),
    ]
    search = algorithms.GeneticAlgorithm(problem, popsize=population, operators=steps, re_evaluate=False)
    search.run(evaluations // population - 1)
    return lambda: hypervolume(search.population.evals.numpy())


def valley(name: str, genes: int, seed: int, convert: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    """A rotated and shifted function with a minimum of 0, for the arrays that `convert` makes."""
    random = np.random.default_rng(seed)
    rotation = convert(np.linalg.qr(random.normal(size=(genes, genes)))[0])
    centre, scales = convert(random.uniform(-2, 2, genes)), convert(np.logspace(0, 6, genes))

    def cost(x: Any) -> Any:
        z = (x - centre) @ rotation
        if name == "ellipsoid":
            return (z * z) @ scales
        head = z[..., :-1]  # Rosenbrock's function of z + 1
        return (100 * (head * (head + 2) - z[..., 1:]) ** 2 + head**2).sum(-1)

    return cost


def valley_gsom(name: str, genes: int, seed: int, evaluations: int) -> Judge:
    cost = valley(name, genes, seed, partial(torch.tensor, dtype=torch.float32))
    result = ga.evolve(
        lambda x: -cost(x),
        ga.Reals(genes, -5, 5),
        crossover="differential",
        target=-SOLVED,
        max_evaluations=evaluations,
        random_state=seed,
    )
    return lambda: float(result.stopped_by == "target")


def valley_pycma(name: str, genes: int, seed: int, evaluations: int) -> Judge:
    import cma

    cost = valley(name, genes, seed, np.asarray)
    options = {"seed": seed + 1, "ftarget": SOLVED, "maxfevals": evaluations, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.random.default_rng(seed).uniform(-4, 4, genes), 2.5, options)
    while not search.stop():
        candidates = search.ask()
        search.tell(candidates, cost(np.array(candidates)).tolist())
    return lambda: float(search.best.f <= SOLVED)


def valley_evotorch(name: str, genes: int, seed: int, evaluations: int) -> Judge:
    from evotorch import Problem, algorithms

    cost = valley(name, genes, seed, torch.from_numpy)
    problem = Problem(
        "min",
        cost,
        solution_length=genes,
        initial_bounds=(-4, 4),
        vectorized=True,
        dtype="float64",
        seed=seed,
    )
    search, lowest, highest = algorithms.CMAES(problem, stdev_init=2.5), math.inf, 0.0
    for _ in range(evaluations // search.popsize):
        search.step()
        lowest, highest = map(float, search.population.evals.aminmax())
        if lowest <= SOLVED or highest - lowest < 1e-11:  # pycma's rule for a local minimum
            break
    return lambda: float(lowest <= SOLVED)


def contests() -> dict[str, tuple[int, dict[str, Solver]]]:
    """For each problem, its evaluations and its solvers, gsom first."""
    found: dict[str, tuple[int, dict[str, Solver]]] = {}
    for cities in (50, 200):
        peers = {f"pymoo, {size}": partial(tour_pymoo, cities, size) for size in (100, 20)}
        found[f"tour of {cities}"] = 20_000, {"gsom": partial(tour_gsom, cities), **peers}
    for share in (0.5, 0.25):
        solvers = {"gsom": partial(knapsack_gsom, share), "pymoo": partial(knapsack_pymoo, share)}
        found[f"knapsack, room for {share:.0%}"] = 20_000, dict(solvers)
    for population, evaluations in ((100, 20_000), (2000, 100_000)):
        for name in FRONTS:
            runs = {"gsom": front_gsom, "pymoo": front_pymoo, "EvoTorch": front_evotorch}
            solvers = {library: partial(run, name, population) for library, run in runs.items()}
            found[f"{name}, population {population}"] = evaluations, dict(solvers)
    for name in ("ellipsoid", "Rosenbrock"):
        for genes in (20, 30):
            runs = {"gsom": valley_gsom, "pycma": valley_pycma, "EvoTorch": valley_evotorch}
            solvers = {library: partial(run, name, genes) for library, run in runs.items()}
            found[f"{name} in {genes}"] = 10**7, dict(solvers)
    return found


def measure(solver: Solver, seeds: range, evaluations: int) -> tuple[float, float]:
    """The mean quality and the mean seconds."""
    solver(0, min(evaluations // 5, 4000))  # warms up
    qualities, times = [], []
    for seed in seeds:
        began = time.process_time()
        judge = solver(seed, evaluations)
        times.append(time.process_time() - began)
        qualities.append(judge())
    return statistics.mean(qualities), statistics.mean(times)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", nargs="+", default=[""], help="problems with one of these in their name")
    options.add_argument("--without", nargs="+", default=[], help="libraries to leave out")
    options.add_argument("--seeds", type=int, default=10)
    arguments = options.parse_args()
    logging.disable(logging.INFO)  # EvoTorch announces every problem
    torch.set_num_threads(1)
    threadpool_limits(1)
    print_machine("cpu")
    print("Quality: a tour's length, a knapsack's % of the optimum, a front's hypervolume, the share solved")
    print_header("problem", "library", "quality", "seconds", "times as long as gsom")
    for problem, (evaluations, solvers) in contests().items():
        if any(word in problem for word in arguments.only):
            times = []
            for library in (name for name in solvers if name not in arguments.without):
                quality, spent = measure(solvers[library], range(arguments.seeds), evaluations)
                times.append(spent)
                print_row(problem, library, quality, spent, spent / times[0])


if __name__ == "__main__":
    main()
