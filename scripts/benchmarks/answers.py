"""Anomalies, classes, missing values and clusters on public sets, beside the usual alternatives."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fastersom
import numpy as np
from minisom import MiniSom
from sklearn import datasets
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import gsom
from benchmarks._common import load_set, parser, print_header, print_machine, print_row, seconds
from benchmarks._synthetic import curved_clusters

SEEDS = range(5)


def unscaled(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / f"{name}.npz") as file:
        return file["X"].astype(np.float64), file["y"]


def anomalies(folder: Path, device: str) -> None:
    X, attack = unscaled(folder, "nsl_kdd")
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in SEEDS:
        half = np.random.default_rng(seed).random(len(X)) < 0.5
        normal, fresh, truth = X[half & (attack == 0)], X[~half], attack[~half] == 1
        detectors = {
            "IsolationForest": partial(IsolationForest, random_state=seed),
            "gsom": partial(gsom.SOMAnomalyDetector, random_state=seed, device=device),
            "gsom, per_neuron": partial(
                gsom.SOMAnomalyDetector, per_neuron=True, random_state=seed, device=device
            ),
        }
        for name, make in detectors.items():
            setting = "contamination" if name == "IsolationForest" else "false_alarm_rate"
            models = [make(**{setting: rate}).fit(normal) for rate in (0.01, 0.05)]
            alarms = [model.predict(fresh) < 0 for model in models]
            shares = [100 * flagged[rows].mean() for flagged in alarms for rows in (~truth, truth)]
            found.setdefault(name, []).append(
                (roc_auc_score(truth, -models[0].score_samples(fresh)), *shares)
            )
    print_header(
        "nsl_kdd", "AUC", "false alarms at 1%", "attacks caught", "false alarms at 5%", "attacks caught"
    )
    for name, runs in found.items():
        print_row(name, *map(mean_and_range, np.transpose(runs), (3, 2, 0, 2, 0)))


def false_alarms(folder: Path, device: str) -> None:
    X = unscaled(folder, "letter")[0]
    print_header(
        "letter: training rows", "false alarms at 1%", "at 5%", "at 5%, a fifth of the fresh cells missing"
    )
    for rows in (50, 200, 1000, 10_000):
        runs = []
        for seed in range(20 if rows <= 1000 else 5):
            random = np.random.default_rng(seed)
            normal, fresh = np.split(random.permutation(X), [rows])
            rare, common = (
                gsom.SOMAnomalyDetector(false_alarm_rate=rate, random_state=seed, device=device).fit(normal)
                for rate in (0.01, 0.05)
            )
            trials = (rare, fresh), (common, fresh), (common, with_missing_values(fresh, 0.2))
            runs.append([100 * np.mean(model.predict(table) < 0) for model, table in trials])
        print_row(f"{rows:,}", *(mean_and_range(shares, 2) for shares in np.transpose(runs)))


def classes(folder: Path, device: str) -> None:
    print_header(
        "accuracy", "map", "gsom", "unsharpened", "fastersom vote", "MiniSom vote", "1-nearest-neighbour"
    )
    for name, side in (("letter", 25), ("letter", 40), ("satellite", 10), ("satellite", 19)):
        runs = []
        for seed in range(3):
            X, y = load_set(folder, name, seed)
            (train, test), (known, truth) = (np.split(part, [len(X) * 3 // 4]) for part in (X, y))
            ours = gsom.SOMClassifier((side, side), random_state=seed, device=device).fit(train, known)
            faster = fastersom.SOM(side, side, random_state=seed, device=device).fit(train)
            # A width that falls to 1, and ten passes: at its own defaults MiniSom leaves the map unordered.
            mini = MiniSom(
                side, side, X.shape[1], side / 4, random_seed=seed, sigma_decay_function="linear_decay_to_one"
            )
            mini.random_weights_init(train)
            mini.train(train, 10 * len(train), random_order=True)
            maps = (faster.weights_, mini.get_weights())
            votes = [majority_vote(weights.reshape(side**2, -1), train, known, test) for weights in maps]
            blunt = clone(ours).set_params(sharpen=False).fit(train, known)
            guesses = (
                ours.predict(test),
                blunt.predict(test),
                *votes,
                KNeighborsClassifier(1).fit(train, known).predict(test),
            )
            runs.append([np.mean(guess == truth) for guess in guesses])
        print_row(name, f"{side}²", *(f"{share:.3f}" for share in np.mean(runs, 0)))


def majority_vote(weights: np.ndarray, train: np.ndarray, known: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Only neurons that won a row answer, which is the kindest reading of a vote."""
    names, codes = np.unique(known, return_inverse=True)
    votes = np.zeros((len(weights), len(names)))
    np.add.at(votes, (pairwise_distances_argmin(train, weights), codes), 1)
    taught = votes.any(1)
    return names[votes[taught].argmax(1)[pairwise_distances_argmin(test, weights[taught])]]


def imputation(folder: Path, device: str) -> None:
    print_header("10% missing", "error of column means", "error of impute", "ratio")
    for name, X, _ in real_sets(folder, "letter", "satellite", "segment", "mnist_5k", "nsl_kdd"):
        holed = with_missing_values(X, 0.1)
        fills = np.nanmean(holed, 0), gsom.SOM(device=device).fit(holed).impute(holed)
        plain, ours = (float(np.sqrt(np.square(fill - X)[np.isnan(holed)].mean())) for fill in fills)
        print_row(name, f"{plain:.3f}", f"{ours:.3f}", f"{ours / plain:.2f}")


def missing(folder: Path, device: str) -> None:
    tables = {
        name: load_set(folder, name)[0] for name in ("segment", "satellite", "letter", "mnist_5k", "nsl_kdd")
    }
    tables["synthetic"] = curved_clusters(250_000, 32, "cpu").numpy()
    print_header("fit", "rows x features", "whole, s", "10% missing, s", "ratio")
    for name, X in tables.items():
        whole, holed = (
            seconds(partial(gsom.SOM(device=device).fit, rows), 3)
            for rows in (X, with_missing_values(X, 0.1))
        )
        print_row(name, f"{len(X):,} x {X.shape[1]}", whole, holed, f"{holed / whole:.2f}")


def clusters(folder: Path, device: str) -> None:
    print_header("set", "classes", "counts chosen", "ARI", "ARI, count given", "k-means, count given")
    for name, X, y in real_sets(folder, "fcps_hepta", "fcps_chainlink", "sipu_a3", "satellite", "segment"):
        count, maps = len(set(y)), [gsom.SOM(random_state=seed, device=device).fit(X) for seed in SEEDS]
        found = [[som.predict_cluster(X, given) for som in maps] for given in (None, count)]
        found.append([KMeans(count, random_state=seed).fit_predict(X) for seed in SEEDS])
        scores = [f"{np.mean([adjusted_rand_score(y, run) for run in runs]):.2f}" for runs in found]
        print_row(name, count, " ".join(str(som.clusters().max() + 1) for som in maps), *scores)


def real_sets(folder: Path, *names: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Four sets from scikit-learn, then those named; all but the digits' pixels are standardised."""
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X if name == "digits" else scale(X), y
    for name in names:
        yield name, *load_set(folder, name)


def with_missing_values(X: np.ndarray, share: float) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X).astype(X.dtype)


def mean_and_range(values: np.ndarray, digits: int) -> str:
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(values.mean(), values.min(), values.max(), n=digits)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (anomalies, false_alarms, classes, imputation, missing, clusters)
    }
    options = parser(__doc__, data=True)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    given = options.parse_args()
    print_machine(given.device)
    for part in given.only:
        parts[part](given.data, given.device)
