"""Clusters on public sets and clean blobs, beside HDBSCAN, Genie, k-means and a Gaussian mixture."""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds

Options = argparse.Namespace
# Rows, features, blobs, and the map's shape.
BLOBS = [
    (1_000, 2, 3, None), (1_000, 10, 30, None), (1_000, 10, 100, None), (1_000, 10, 100, (20, 20)),
    (20_000, 10, 100, None), (20_000, 10, 10, (5, 5)), (20_000, 10, 10, (60, 60)), (50_000, 50, 10, None),
    (1_000_000, 10, 3, None), (1_000_000, 10, 100, None),
]  # fmt: skip


def battery(options: Options) -> None:
    """The adjusted Rand index against a set's best labelling. Every third set was kept out of tuning."""
    found = []
    with np.load(options.data / "cluster_battery.npz") as file:
        for name in (key.removesuffix(".X") for key in file.files if key.endswith(".X")):
            X, truths = file[f"{name}.X"].astype(np.float64), file[f"{name}.y"].astype(np.int64)
            maps = _maps(X, options, 2)
            chosen = [som.predict_cluster(X) for som in maps]
            given = [_given(truths, partial(som.predict_cluster, X)) for som in maps]
            peers = [np.nan] * 4 if options.no_peers else _peers(X, truths)
            found.append(
                [
                    np.mean([_best(truths, each) for each in chosen]),
                    np.mean(given),
                    _agreement(chosen),
                    *peers,
                ]
            )
    print_header(
        "sets", "count chosen", "count given", "seeds agree", "HDBSCAN", "Genie", "k-means", "mixture"
    )
    scores, held = np.array(found), np.arange(len(found)) % 3 == 2
    for title, rows in (("tuning", scores[~held]), ("held out", scores[held]), ("all", scores)):
        print_row(f"{title}: {len(rows)}", *rows.mean(0).round(3))


def telco(options: Options) -> None:
    """Five segments of standardised one-hot columns."""
    table = pd.read_csv(options.data / "telco.csv", na_values=" ").drop(columns=["customerID", "Churn"])
    X = scale(pd.get_dummies(table).fillna(0).to_numpy(float))
    ours = [som.predict_cluster(X, 5) for som in _maps(X, options, 5)]
    theirs = [KMeans(5, n_init=10, random_state=seed).fit_predict(X) for seed in range(5)]
    print_header("Telco, five segments", "least share of variance", "seeds agree")
    for name, found in (("gsom", ours), ("k-means", theirs)):
        print_row(name, min(_explained(X, each) for each in found), _agreement(found))


def embeddings(options: Options) -> None:
    """benchmarks/_embeddings.py makes the file."""
    with np.load(options.embeddings or options.data / "embeddings.npz") as file:
        X, y = file["X"], file["y"]
    maps, topics = _maps(X, options, 3), len(set(y))
    print_header("embeddings", "counts", "count chosen", "count given", "k-means")
    ours = [
        np.mean([adjusted_rand_score(y, som.predict_cluster(X, n)) for som in maps]) for n in (None, topics)
    ]
    theirs = adjusted_rand_score(y, KMeans(topics, n_init=10, random_state=0).fit_predict(X))
    print_row(f"{topics} topics", [som.cluster_tree().n_clusters for som in maps], *ours, theirs)


def flow(options: Options) -> None:
    """The F1 of each gate with its best cluster, on the gated cells."""
    table = pd.read_csv(options.data / "flow.csv.gz")
    gate, X = table.pop("gate").fillna("Unlabeled").to_numpy(), table.to_numpy(float)
    gated, maps = gate != "Unlabeled", _maps(X, options, 8)
    print_header("flow cytometry", "mean F1", "worst seed")
    for count in (None, 10):
        scores = [_f1(gate[gated], som.predict_cluster(X[gated], count)).mean() for som in maps]
        print_row(f"count {count or 'chosen'}", np.mean(scores), min(scores))


def rare(options: Options) -> None:
    """Groups 12 deviations from one of three large blobs."""
    rows, shares = 300_000, (0.01, 0.001, 0.0001)
    X, y = make_blobs(rows, 8, centers=3, random_state=0)
    random, centre = np.random.default_rng(0), X[y == 0].mean(0)
    for group, share in enumerate(shares):
        some = random.choice(np.flatnonzero(y < 3), round(share * rows), replace=False)
        X[some], y[some] = centre + 12 * np.eye(8)[group] + random.normal(size=(len(some), 8)), 3 + group
    print_header("worst F1 of a group of", *(f"{share:.2%}" for share in shares))
    print_row(
        f"{rows:,} rows", *np.min([_f1(y, som.predict_cluster(X))[3:] for som in _maps(X, options, 2)], 0)
    )


def blobs(options: Options) -> None:
    print_header("rows x features", "map", "blobs", "found")
    for rows, features, count, shape in BLOBS:
        X = make_blobs(rows, features, centers=count, center_box=(-20, 20), random_state=2)[0]
        som = gsom.SOM(shape, device=options.device).fit(X.astype(np.float32))
        print_row(f"{rows:,} x {features}", som.shape_, count, som.cluster_tree().n_clusters)


def speed(options: Options) -> None:
    X, y = make_blobs(100_000, 16, centers=20, cluster_std=2, random_state=0)
    som = gsom.SOM(device=options.device)
    fit, whole = seconds(lambda: som.fit(X), 1), seconds(lambda: som.fit(X).predict_cluster(X), 1)
    print_header("100,000 x 16", "fit, s", "fit and clusters, s", "ARI", "HDBSCAN, s", "ratio")
    peer = multiprocessing.get_context("fork").Process(target=_hdbscan, args=(X,))
    start = time.perf_counter()
    peer.start()
    peer.join(options.patience)
    theirs, over = time.perf_counter() - start, "over " * peer.is_alive()
    peer.terminate()
    ari = adjusted_rand_score(y, som.predict_cluster(X))
    print_row("20 blobs", fit, whole, ari, f"{over}{theirs:.0f}", f"{over}{theirs / whole:.0f}")


def _maps(X: np.ndarray, options: Options, seeds: int) -> list[gsom.SOM]:
    return [gsom.SOM(random_state=seed, device=options.device).fit(X) for seed in range(seeds)]


def _peers(X: np.ndarray, truths: np.ndarray) -> list[float]:
    from genieclust import Genie

    given = (Genie, partial(KMeans, n_init=3, random_state=0), partial(GaussianMixture, random_state=0))
    return [
        _best(truths, _hdbscan(X)),
        *(_given(truths, cache(lambda n, m=m: m(n).fit_predict(X))) for m in given),
    ]


def _hdbscan(X: np.ndarray) -> np.ndarray:
    """Noise goes to the nearest cluster."""
    found = HDBSCAN(min_cluster_size=max(10, len(X) // 100), copy=True).fit_predict(X)
    if 0 < (noise := found < 0).sum() < len(X):
        found[noise] = KNeighborsClassifier(1).fit(X[~noise], found[~noise]).predict(X[noise])
    return found


def _best(truths: Iterable[np.ndarray], found: np.ndarray) -> float:
    """Rows labelled 0 are noise, and do not count."""
    return max(adjusted_rand_score(truth[truth > 0], found[truth > 0]) for truth in truths)


def _given(truths: np.ndarray, find: Callable[[int], np.ndarray]) -> float:
    return max(_best([truth], find(int(truth.max()))) for truth in truths)


def _agreement(found: Sequence[np.ndarray]) -> float:
    return float(np.mean([adjusted_rand_score(*pair) for pair in combinations(found, 2)]))


def _explained(X: np.ndarray, found: np.ndarray) -> float:
    return (
        1
        - sum(X[found == each].var(0).sum() * np.mean(found == each) for each in set(found)) / X.var(0).sum()
    )


def _f1(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    shared = contingency_matrix(truth, found)
    return (2 * shared / (shared.sum(1, keepdims=True) + shared.sum(0))).max(1)


def main() -> None:
    parts = {part.__name__: part for part in (battery, telco, embeddings, flow, rare, blobs, speed)}
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--embeddings", help="the file of embeddings, if it is not in the data folder")
    arguments.add_argument("--no-peers", action="store_true", help="leave the peers out of the battery")
    arguments.add_argument("--patience", type=float, help="seconds after which the timed HDBSCAN is stopped")
    options = arguments.parse_args()
    print_machine(options.device)
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
