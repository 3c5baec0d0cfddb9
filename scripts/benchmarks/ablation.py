"""What each part of training gives, on unseen rows. Name the tables to print."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import combinations
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, f1_score

import gsom
from benchmarks._common import geometric_mean, parser, print_header, print_machine, print_row
from benchmarks._judge import figures
from benchmarks._unseen import Trial, load
from gsom.maps.genetic.settings import APPROACHES, OPERATORS, PUBLISHED_APPROACHES, STRATEGIES
from gsom.maps.train import config, fine_tuning, population

SETS = ("letter", "satellite", "segment", "digits", "sipu_a3", "fcps_chainlink", "flow", "red_wine")
CONSTANTS = {
    fine_tuning: ("SHARING", "TENSION", "PENALTY", "MARGIN", "OUTLYING"),
    population: ("CONTINUITY",),
    config: ("FEW_ROWS", "ROWS_A_NEURON"),
}
Way = tuple[str, dict[str, Any], AbstractContextManager[Any]]


def compare(given: Namespace, title: str, ways: Iterator[Way]) -> None:
    """Means over sets and seeds. QE is a ratio to the first line's, and dead neurons are on training rows."""
    trials = [Trial(given.data, name, seed, given.device) for name in SETS for seed in range(given.seeds)]
    print_header(title, "QE", "TE", "trustworthiness", "continuity", "dead")
    first = None
    for name, settings, change in ways:
        with change:
            maps = [trial.fit(**settings) for trial in trials]
        found = np.array([trial.judge(som.weights_) for trial, som in zip(trials, maps, strict=True)])
        first = found[:, 0] if first is None else first
        dead = np.mean([som.history_[-1]["dead_neurons"] for som in maps])
        means = (f"{mean:.3f}" for mean in (geometric_mean(found[:, 0] / first), *found[:, 1:].mean(0)))
        print_row(name, *means, f"{dead:.0f}")


def steps(given: Namespace) -> None:
    ways = {
        "the default": {},
        "no population": {"population": 1},
        "no breeding": {"genetic": False, "finish": True, "population": config.POPULATION},
        "no finish": {"finish": False},
        "none of them: a plain map": {"genetic": False},
    }
    compare(given, "training", ((name, settings, nullcontext()) for name, settings in ways.items()))


def breeding(given: Namespace) -> None:
    ways = {
        "`row_mate` alone, the default": gsom.Genetics(),
        "everything": gsom.Genetics(OPERATORS, APPROACHES),
    }
    for name in (*OPERATORS, *APPROACHES):
        kept = (tuple(each for each in names if each != name) for names in (OPERATORS, APPROACHES))
        ways[f"all but `{name}`"] = gsom.Genetics(*kept)
    compare(given, "revival", ((name, {"genetic": way}, nullcontext()) for name, way in ways.items()))


def constants(given: Namespace) -> None:
    def ways() -> Iterator[Way]:
        yield "as chosen", {}, nullcontext()
        for module, names in CONSTANTS.items():
            for name in names:
                usual = getattr(module, name)
                for value in map(type(usual), (usual / 2, usual * 2)):
                    yield f"`{name}` = {value:g}", {}, patch.object(module, name, value)

    compare(given, "constant", ways())


def seeds(given: Namespace) -> None:
    """Six seeds on one table: the deviation of unseen QE, and the agreement of 3 x 4 maps."""
    print_header("set", "QE deviation, %", "with no population", "ARI of 3 x 4", "with no population")
    for name in SETS:
        rows, found = np.random.default_rng(0).permutation(load(given.data, name)), []
        seen, unseen = np.split(rows, [len(rows) // 2])
        for size in (None, 1):
            maps = [gsom.SOM(population=size, random_state=seed, device=given.device) for seed in range(6)]
            errors = [som.fit(seen).quantization_error(unseen) for som in maps]
            labels = [som.set_params(shape=(3, 4)).fit(seen).predict(unseen) for som in maps]
            agreement = np.mean([adjusted_rand_score(*pair) for pair in combinations(labels, 2)])
            found.append((100 * np.std(errors, ddof=1) / np.mean(errors), agreement))
        print_row(name, *(f"{value:.2f}" for value in np.transpose(found).flat))


def rare(given: Namespace) -> None:
    """Twenty rows in 200,000, off one of three blobs. The F1 is that of their neurons, on fresh rows."""
    print_header("features", "deviations away", "F1", "with no breeding")
    for features, away in ((2, 12), (8, 8), (8, 12), (32, 12)):
        rows, _, centres = make_blobs(400_000, features, centers=3, random_state=0, return_centers=True)
        is_rare = np.arange(len(rows)) % 10_000 == 0
        outwards = (centres[0] - centres.mean(0)) / np.linalg.norm(centres[0] - centres.mean(0))
        rows[is_rare] = centres[0] + away * outwards + np.random.default_rng(0).normal(size=(40, features))
        (seen, unseen), (taught, truth), scores = np.split(rows, 2), np.split(is_rare, 2), []
        for genetic in (True, False):
            som = gsom.SOM(genetic=genetic, finish=True, device=given.device).fit(seen)
            theirs = np.bincount(som.labels_, taught, len(som.hits_)) > som.hits_ / 2
            scores.append(f"{f1_score(truth, theirs[som.predict(unseen)]):.2f}")
        print_row(features, away, *scores)


def published(given: Namespace) -> None:
    """1,000 unit-length rows on 10 x 10. Epochs are the fewest that come within 1% of the first line's QE."""
    ways = {"no genetic step": {"genetic": False}}
    ways |= {f"`{name}`": {"strategy": name} for name in (*PUBLISHED_APPROACHES, *STRATEGIES)}
    found: dict[str, list[list[float]]] = {name: [] for name in ways}
    for trial in (
        Trial(given.data, name, seed, given.device) for name in SETS[:3] for seed in range(given.seeds)
    ):
        seen, unseen = (
            rows[:1000] / np.linalg.norm(rows[:1000], axis=1, keepdims=True)
            for rows in (trial.seen, trial.unseen)
        )
        first = None
        for name, way in ways.items():
            soms = (
                gsom.SOM.published(epochs=n, random_state=trial.seed, device=given.device, **way)
                for n in (10, *range(1, 11))
            )
            errors = (figures(unseen, som.fit(seen).weights_, 10) for som in soms)
            whole = next(errors)
            first = first or whole.error
            needed = next((n for n, each in enumerate(errors, 1) if each.error <= 1.01 * first), 11)
            found[name].append([whole.error / first, whole.topographic, needed])
    print_header("strategy", "QE", "TE", "epochs")
    for name, runs in found.items():
        print_row(name, *(f"{mean:.{n}f}" for mean, n in zip(np.mean(runs, 0), (3, 3, 1), strict=True)))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (steps, breeding, seeds, rare, published, constants)}
    options = parser(__doc__, data=True)
    options.add_argument("tables", nargs="+", choices=tables)
    options.add_argument("--seeds", type=int, default=2)
    given = options.parse_args()
    print_machine(given.device)
    for name in given.tables:
        tables[name](given)
