"""Does a genetic start beat random restarts at equal time? On XOR and on scikit-learn's bundled sets.

The genetic run goes first and is timed. Each rival then gets that time, as so many steps of Adam: in one
long run, or split among restarts, of which the lowest training loss is kept. "No breeding" starts one
long run from the best of the genetic run's first generation.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from gsom import networks

RESTARTS = (1, 2, 4)
GENETIC = "genetic start"


@dataclass(frozen=True)
class Problem:
    make: Callable[[], nn.Module]
    loss: Callable[[Tensor, Tensor], Tensor]
    training: tuple[Tensor, Tensor]
    unseen: tuple[Tensor, Tensor]
    learning_rate: float
    steps: int = 100

    def measure(self, module: nn.Module) -> tuple[float, float]:
        """The training loss, and the share of unseen rows that are right."""
        with torch.no_grad():
            outputs, labels = module(self.unseen[0]), self.unseen[1]
            right = (outputs > 0) == labels if labels.ndim == 2 else outputs.argmax(1) == labels
            return float(self.loss(module(self.training[0]), self.training[1])), float(right.float().mean())


def xor(device: str) -> Problem:
    inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]], device=device)
    rows = inputs, (inputs.sum(1, keepdim=True) == 1).float()
    return Problem(_layers(2, 2, 1, device), binary_cross_entropy_with_logits, rows, rows, 0.1)


def bundled(load: Callable, hidden: int, device: str) -> Problem:
    rows, labels = load(return_X_y=True)
    seen, unseen, seen_labels, unseen_labels = train_test_split(rows, labels, random_state=0, stratify=labels)
    scaler = StandardScaler().fit(seen)
    training, held_out = (
        (
            torch.tensor(scaler.transform(x), dtype=torch.float32, device=device),
            torch.tensor(y, device=device),
        )
        for x, y in ((seen, seen_labels), (unseen, unseen_labels))
    )
    make = _layers(rows.shape[1], hidden, int(labels.max()) + 1, device)
    return Problem(make, cross_entropy, training, held_out, 0.03)


def _layers(inputs: int, hidden: int, outputs: int, device: str) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs)).to(device)


def genetic(problem: Problem, seed: int) -> tuple[nn.Module, float, float]:
    """The trained module, the whole time, and the time of one step of its finish."""
    module, began = problem.make(), time.perf_counter()
    networks.genetic_start(module, problem.loss, *problem.training, random_state=seed)
    started = time.perf_counter()
    descend(problem, module, problem.steps)
    ended = time.perf_counter()
    return module, ended - began, (ended - started) / problem.steps


def descend(problem: Problem, module: nn.Module, steps: int) -> float:
    losses = networks.gradient_finish(
        module, problem.loss, *problem.training, steps=steps, learning_rate=problem.learning_rate
    )
    return float(losses.min())


def restarted(problem: Problem, restarts: int, steps: int) -> nn.Module:
    modules = [problem.make() for _ in range(restarts)]
    return min(modules, key=lambda module: descend(problem, module, steps // restarts))


def compare(name: str, problem: Problem, seeds: int) -> None:
    genetic(problem, 0)  # warm
    figures: dict[str, list[tuple[float, float, float]]] = {}
    for seed in range(seeds):
        torch.manual_seed(seed)
        module, budget, step_time = genetic(problem, seed)
        figures.setdefault(GENETIC, []).append((*problem.measure(module), budget))
        module, began = problem.make(), time.perf_counter()
        networks.genetic_start(module, problem.loss, *problem.training, generations=1, random_state=seed)
        descend(problem, module, max(1, round((budget - time.perf_counter() + began) / step_time)))
        spent = time.perf_counter() - began
        figures.setdefault("no breeding", []).append((*problem.measure(module), spent))
        for restarts in RESTARTS:
            began = time.perf_counter()
            module = restarted(problem, restarts, round(budget / step_time))
            spent = time.perf_counter() - began
            method = f"{restarts} random starts" if restarts > 1 else "1 random start"
            figures.setdefault(method, []).append((*problem.measure(module), spent))
    for method, rows in figures.items():
        losses, accuracies, times = zip(*rows, strict=True)
        wins = sum(ours[0] < theirs for ours, theirs in zip(figures[GENETIC], losses, strict=True))
        if problem.unseen is problem.training:
            right = f"solved {accuracies.count(1.0)} of {seeds}"
        else:
            right = f"{statistics.mean(accuracies):.3f} ± {statistics.stdev(accuracies) / seeds**0.5:.3f}"
        lower = "-" if method == GENETIC else f"{wins} of {seeds}"
        print_row(name, method, 1000 * statistics.median(times), statistics.median(losses), right, lower)


def scoring_speed(name: str, problem: Problem, population: int) -> None:
    genome = networks.Genome(problem.make())
    chromosomes = genome.read() + torch.zeros(population, 1, device=problem.training[0].device)

    def one_by_one() -> None:
        for chromosome in chromosomes:
            genome.write(chromosome)
            problem.loss(genome.module(problem.training[0]), problem.training[1])

    with torch.no_grad():
        batched = seconds(lambda: genome.losses(chromosomes, problem.loss, *problem.training))
        looped = seconds(one_by_one)
    print_row(name, population, 1000 * batched, 1000 * looped, looped / batched)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=30)
    options.add_argument("--only", nargs="+", choices=("xor", "cancer", "digits"))
    arguments = options.parse_args()
    problems = {
        "xor": xor(arguments.device),
        "cancer": bundled(load_breast_cancer, 4, arguments.device),
        "digits": bundled(load_digits, 16, arguments.device),
    }
    problems = {name: problems[name] for name in arguments.only or problems}
    print_machine(arguments.device)
    print_header("set", "population", "batched, ms", "one by one, ms", "ratio")
    for name, problem in problems.items():
        scoring_speed(name, problem, 64)
    print_header("set", "method", "ms", "median training loss", "unseen accuracy", "genetic loss is lower")
    for name, problem in problems.items():
        compare(name, problem, arguments.seeds)


if __name__ == "__main__":
    main()
