"""The evolving layer: blobs, real streams beside river, the published method, speed, and a long run."""

import argparse
import itertools
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from river import cluster
from sklearn.metrics import adjusted_rand_score

import gsom
from benchmarks._common import load_set, print_header, print_machine, print_row, seconds

SETS = ("segment", "satellite", "sipu_a3", "letter")
RADII = (0.05, 0.1, 0.15, 0.2, 0.28, 0.35, 0.42, 0.5, 0.6, 0.7, 0.85)  # times the root of the features
SCORED_ROWS, BATCH = 1000, 1000


def blobs(clusters: int, features: int, rows: int, apart: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussians of deviation 0.5 to 1, packed as close as `apart` allows. Half of them arrive late."""
    random = np.random.default_rng(seed)
    centres: list[np.ndarray] = []
    side = apart / np.sqrt(features)
    while len(centres) < clusters:
        centre, side = random.uniform(0, side, features), side * 1.002
        if all(np.linalg.norm(centre - other) >= apart for other in centres):
            centres.append(centre)
    labels = random.integers(np.where(np.arange(rows) < rows // 2, (clusters + 1) // 2, clusters))
    deviations = random.uniform(0.5, 1, (clusters, 1))
    return np.array(centres)[labels] + deviations[labels] * random.normal(size=(rows, features)), labels


def learned(X: np.ndarray, **settings: Any) -> Any:
    model = gsom.EvolvingFuzzyKohonen(device="cpu", **settings)
    for start in range(0, len(X), BATCH):
        model.partial_fit(X[start : start + BATCH])
    return model


def as_dicts(X: np.ndarray) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in X.tolist()]


def taught(peer: Any, rows: list[dict[int, float]]) -> Any:
    for row in rows:
        peer.learn_one(row)
    return peer


def late_blobs(_: Path) -> None:
    print_header("least distance between centres", "streams", "lowest ARI", "mean ARI", "right count")
    for apart in (6, 8, 20):
        scores, right = [], 0
        for seed, (count, features, each) in enumerate(
            itertools.product((3, 8, 20), (2, 5, 16, 50), (200, 500, 2000))
        ):
            X, labels = blobs(count, features, count * each, apart, 1000 + seed)
            model = learned(X)
            scores.append(adjusted_rand_score(labels, model.predict(X)))
            right += model.n_clusters_ == count
        print_row(apart, len(scores), min(scores), float(np.mean(scores)), right)


def disturbed(_: Path) -> None:
    """Six blobs 12 apart, 30,000 rows. Drift is in mean deviations; ARI is on the last clean rows."""
    print_header("outliers", "drift a row", "half_life", "streams", "lowest ARI", "mean ARI", "right count")
    cases = (0.01, 0, 20_000), (0.1, 0, 20_000), (0, 1e-3, 20_000), (0, 1e-2, 20_000), (0, 1e-2, 100)
    for share, pace, half_life in cases:
        scores, right = [], 0
        for seed, features in enumerate((2, 5, 16, 50) * 3):
            X, labels = blobs(6, features, 30_000, 12, 2000 + seed)
            X[:, 0] += 0.75 * pace * np.arange(len(X))
            random, dirty = np.random.default_rng(seed), X.copy()
            wild = random.random(len(X)) < share
            dirty[wild] = X.mean(0) + np.ptp(X, axis=0) * random.uniform(-1, 1, (wild.sum(), features))
            model = learned(dirty, half_life=half_life)
            scores.append(adjusted_rand_score(labels[-SCORED_ROWS:], model.predict(X[-SCORED_ROWS:])))
            right += model.n_clusters_ == 6
        print_row(f"{share:.0%}", pace, half_life, len(scores), min(scores), float(np.mean(scores)), right)


def real_streams(data: Path) -> None:
    """All are scored on the last rows of one shuffled stream; river keeps its other defaults."""
    print_header("set", "gsom ARI", "clusters", "over 5 orders", "DBSTREAM", "radius", "DenStream", "radius")
    totals = []
    for name in SETS:
        scores = []
        for seed in reversed(range(5)):
            X, labels = load_set(data, name, seed)
            model, truth = learned(X), labels[-SCORED_ROWS:]
            scores.append(adjusted_rand_score(truth, model.predict(X[-SCORED_ROWS:])))
        rows, radii = as_dicts(X), [radius * X.shape[1] ** 0.5 for radius in RADII]
        best = []
        for make in (
            lambda r: cluster.DBSTREAM(clustering_threshold=r),
            lambda r: cluster.DenStream(epsilon=r),
        ):
            peers = ((taught(make(radius), rows), radius) for radius in radii)
            best += max((_peer_score(peer, rows[-SCORED_ROWS:], truth), radius) for peer, radius in peers)
        totals.append((scores[-1], np.mean(scores), best[0], best[2]))
        print_row(name, scores[-1], model.n_clusters_, float(np.mean(scores)), *best)
    ours, orders, dbstream, denstream = np.mean(totals, 0).tolist()
    print_row("mean", ours, "", orders, dbstream, "", denstream, "")


def _peer_score(peer: Any, rows: list[dict[int, float]], truth: np.ndarray) -> float:
    return adjusted_rand_score(truth, [peer.predict_one(row) for row in rows])


def objective(data: Path) -> None:
    print_header("set", "clusters", "one pass / batch, fuzzifier 2", "fuzzifier 1.3", "1.3, sorted by class")
    for name in SETS:
        X, labels = load_set(data, name)
        count, ratios = len(set(labels)), []
        for fuzzifier, rows in ((2, X), (1.3, X), (1.3, X[labels.argsort(kind="stable")])):
            batch = gsom.FuzzyCMeans(count, fuzzifier=fuzzifier, device="cpu").fit(X)
            ratios.append(
                learned(rows, n_clusters=count, fuzzifier=fuzzifier, scale=None).validity(X).objective
                / batch.objective_
            )
        print_row(name, count, *ratios)


def published(data: Path) -> None:
    """Beside the default, over four orders. The objective is at fuzzifier 1.3, over the batch fit's."""
    print_header("set", "ARI, count found", "count given", "objective", "sorted by class", "µs a row")
    for name in SETS:
        figures = []
        for seed, algorithm in itertools.product(range(5), ("micro_clusters", "published")):
            X, labels = load_set(data, name, seed)
            given = {"algorithm": algorithm, "n_clusters": len(set(labels)), "half_life": None, "scale": None}
            batch = gsom.FuzzyCMeans(given["n_clusters"], fuzzifier=1.3, device="cpu").fit(X).objective_
            began, fixed = time.process_time(), learned(X, **given)
            took = (time.process_time() - began) / len(X) * 1e6
            models = learned(X, algorithm=algorithm, scale=None), fixed
            scores = [adjusted_rand_score(labels, model.predict(X)) for model in models]
            for rows in (X, X[labels.argsort(kind="stable")]):
                scores.append(learned(rows, fuzzifier=1.3, **given).validity(X).objective / batch)
            figures.append([*scores, took])
        means = zip(np.mean(figures[2::2], 0), np.mean(figures[3::2], 0), strict=True)  # the first warms up
        print_row(name, *(f"{default:.3f} / {theirs:.3f}" for default, theirs in means))


def speed(data: Path) -> None:
    """DBSTREAM's time for a row does not depend on the stream's length, so it gets only 5,000 rows."""
    print_header("stream", "DBSTREAM µs a row", "gsom, first rows", "ratio", "gsom, 500,000 rows", "ratio")
    streams = {
        f"{k} blobs x {d}": (blobs(k, d, 20_000, 10, 0)[0], 2 * d**0.5)
        for k, d in ((3, 2), (10, 10), (20, 50))
    }
    for name, radius in zip(SETS, (1.5, 2.1, 0.21, 2.8), strict=True):
        streams[name] = load_set(data, name)[0], radius
    for name, (X, radius) in streams.items():
        rows, random = as_dicts(X[-5000:]), np.random.default_rng(0)
        long = random.choice(X, 500_000)
        long += 0.05 * random.standard_normal(long.shape, np.float32)
        theirs = seconds(lambda: taught(cluster.DBSTREAM(radius), rows), 3) / len(rows)  # noqa: B023
        first, later = (seconds(lambda: learned(rows), 3) / len(rows) for rows in (X, long))  # noqa: B023
        print_row(
            f"{name}, {len(X):,} rows", theirs * 1e6, first * 1e6, theirs / first, later * 1e6, theirs / later
        )


def long_run(_: Path) -> None:
    """One batch, over and over, so that the exact mean and deviation are known."""
    batch = np.random.default_rng(0).normal(size=(1_000_000, 2)) + 1e6
    model, began = gsom.EvolvingFuzzyKohonen(half_life=None, device="cpu"), time.perf_counter()
    for _repeat in range(100):
        model.partial_fit(batch)
    print_header("rows", "seconds", "clusters", "rows in the sums", "centre error", "deviation error")
    pairs = (model.cluster_centers_, batch.mean(0)), (model.deviations_, batch.std(0))
    errors = (float(np.abs(found - exact).max()) for found, exact in pairs)
    took = time.perf_counter() - began
    print_row(f"{model.n_rows_seen_:,}", took, model.n_clusters_, f"{model.masses_.sum():,.0f}", *errors)


def main() -> None:
    parts = {
        part.__name__: part
        for part in (late_blobs, disturbed, real_streams, objective, published, speed, long_run)
    }
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, required=True, help="folder of NAME.npz files with X and y")
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = options.parse_args()
    warnings.filterwarnings("ignore", ".*(collapsed|still moving)")
    print_machine("cpu")
    for name in arguments.only:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
