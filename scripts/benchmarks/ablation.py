"""What each step of training gives: mean ± standard deviation over seeds, on the training rows."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gsom
from benchmarks._common import load_set, parser, print_header, print_machine, print_row
from benchmarks._judge import figures, nearest_two
from benchmarks.quality import SETS, Trial
from gsom.maps.genetic.settings import PUBLISHED_APPROACHES, STRATEGIES

PAPER_SETS, PAPER_ROWS, PAPER_SIDE = ("letter", "satellite", "segment"), 1000, 10
REFERENCE_EPOCHS, MOST_EPOCHS, SLACK = 10, 14, 1.01
TITLES = "QE / the first line's", "TE", "dead neurons", "ms", "epochs to the target"

Train = Callable[..., np.ndarray]  # from settings of SOM to weights


def reseeded(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Put the dead neurons on the worst-fitted rows, until none is dead."""
    weights, rows = weights.copy(), np.unique(rows, axis=0)
    for _ in range(20):
        distance, neuron = (found[:, 0].numpy() for found in nearest_two(rows, weights))
        if not len(dead := np.setdiff1d(np.arange(len(weights)), neuron)):
            break
        weights[dead] = rows[np.argsort(-distance)[: len(dead)]]
    return weights


def steps(trial: Trial) -> dict[str, Train]:
    def train(reseed: bool = False, **settings: Any) -> np.ndarray:
        weights = trial.ours(**settings).fit(trial.seen).weights_
        return reseeded(trial.seen, weights) if reseed else weights

    return {
        "a plain map": partial(train, genetic=False),
        "plain, then reseeding": partial(train, True, genetic=False),
        "revival alone": partial(train, finish=False),
        "the finish alone": partial(train, genetic=False, finish=True),
        "the finish, then reseeding": partial(train, True, genetic=False, finish=True),
        "the default": train,
        "the default, `topology_weight=0.6`": partial(train, topology_weight=0.6),
    }


def strategies(rows: np.ndarray, seed: int, device: str) -> dict[str, Train]:
    def train(**settings: Any) -> np.ndarray:
        shape = (PAPER_SIDE, PAPER_SIDE)
        return gsom.SOM.published(shape, random_state=seed, device=device, **settings).fit(rows).weights_

    bred = {name: partial(train, strategy=name) for name in (*PUBLISHED_APPROACHES, *STRATEGIES)}
    return {"no genetic step": partial(train, genetic=False), **bred}


def measure(rows: np.ndarray, side: int, ways: dict[str, Train]) -> dict[str, list[float]]:
    """The target is within 1% of the first way's error after ten epochs. Not reaching it counts as 15."""
    target = SLACK * figures(rows, next(iter(ways.values()))(epochs=REFERENCE_EPOCHS), side).error
    found = {}
    for name, train in ways.items():
        counts = range(1, MOST_EPOCHS + 1)
        needed = next(
            (n for n in counts if figures(rows, train(epochs=n), side).error <= target), counts.stop
        )
        began, weights = time.perf_counter(), train()
        took = time.perf_counter() - began
        found[name] = [*figures(rows, weights, side), 1e3 * took, needed]
    first = next(iter(found.values()))[0]
    return {name: [error / first, *rest] for name, (error, *rest) in found.items()}


def print_table(title: str, runs: list[list[dict[str, list[float]]]]) -> None:
    """`runs` is by seed, then by set. Sets are averaged first, so the spread is that of seeds."""
    print_header(title, *TITLES)
    for name in runs[0][0]:
        table = np.mean([[run[name] for run in by_set] for by_set in runs], 1)
        cells = zip(table.mean(0), table.std(0, ddof=1), (3, 3, 1, 0, 1), strict=True)
        print_row(name, *(f"{mean:.{digits}f} ± {spread:.{digits}f}" for mean, spread, digits in cells))


def unit_rows(folder: Path, name: str, seed: int) -> np.ndarray:
    rows = load_set(folder, name, seed)[0][:PAPER_ROWS].astype(np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--each-set", action="store_true", help="also print a table for each set")
    given = options.parse_args()
    print_machine(given.device)
    seeds = range(given.seeds)
    trials = [[Trial(given.data, name, seed, given.device) for name in SETS] for seed in seeds]
    runs = [[measure(trial.seen, trial.side, steps(trial)) for trial in by_set] for by_set in trials]
    print_table("batch training", runs)
    for place, name in enumerate(SETS if given.each_set else ()):
        print_table(name, [[by_set[place]] for by_set in runs])
    tables = [[unit_rows(given.data, name, seed) for name in PAPER_SETS] for seed in seeds]
    runs = [
        [measure(X, PAPER_SIDE, strategies(X, seed, given.device)) for X in tables[seed]] for seed in seeds
    ]
    print_table("the published method", runs)
