"""The detector on tables, beside IsolationForest, and on streams, beside river's HalfSpaceTrees."""

import time
from argparse import Namespace
from functools import partial

import numpy as np
import pandas as pd
import psutil
from river.anomaly import HalfSpaceTrees
from river.datasets import Shuttle
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import gsom
from benchmarks._common import print_header, print_row, seconds
from benchmarks._tasks import mean_and_range, run, unscaled, with_missing_values

ODD_SHARE = 0.016


def traffic(options: Namespace) -> None:
    X, attack = unscaled(options.data, "nsl_kdd")
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(options.seeds):
        half = np.random.default_rng(seed).random(len(X)) < 0.5
        normal, fresh, truth = X[half & (attack == 0)], X[~half], attack[~half] == 1
        detectors = {
            "IsolationForest": partial(IsolationForest, random_state=seed),
            "gsom": partial(gsom.SOMAnomalyDetector, random_state=seed, device=options.device),
            "gsom, per_neuron": partial(
                gsom.SOMAnomalyDetector, per_neuron=True, random_state=seed, device=options.device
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
        print_row(name, *map(mean_and_range, np.transpose(runs), (3, 2, 0, 2, 0), strict=True))


def odd_class(options: Namespace) -> None:
    """Each of a set's first classes is the odd one in turn."""
    print_header("AUC", "clean: gsom", "IsolationForest", f"{ODD_SHARE:.1%} odd: gsom", "IsolationForest")
    for name in ("pendigits", "digits", "satellite"):
        X, y = unscaled(options.data, name)
        runs = []
        for seed, odd in enumerate(np.unique(y)[: options.seeds]):
            random = np.random.default_rng(seed)
            normal, others = (random.permutation(X[side]) for side in (y != odd, y == odd))
            known, count = len(normal) * 2 // 3, round(ODD_SHARE * len(normal) * 2 / 3)
            fresh = np.r_[normal[known:], others[count:]]
            truth = np.arange(len(fresh)) < len(normal) - known
            models = (
                gsom.SOMAnomalyDetector(random_state=seed, device=options.device),
                IsolationForest(random_state=seed),
            )
            tables = normal[:known], np.r_[normal[:known], others[:count]]
            runs.append(
                [
                    roc_auc_score(truth, model.fit(table).score_samples(fresh))
                    for table in tables
                    for model in models
                ]
            )
        print_row(f"{name}, first class", *(f"{value:.3f}" for value in runs[0]))
        print_row(f"{name}, mean", *(f"{value:.3f}" for value in np.mean(runs, 0)))


def false_alarms(options: Namespace) -> None:
    X = unscaled(options.data, "letter")[0]
    print_header(
        "letter: training rows", "false alarms at 1%", "at 5%", "at 5%, a fifth of the fresh cells missing"
    )
    for rows in (50, 200, 1000, 10_000):
        runs = []
        for seed in range(20 if rows <= 1000 else 5):
            random = np.random.default_rng(seed)
            normal, fresh = np.split(random.permutation(X), [rows])
            rare, common = (
                gsom.SOMAnomalyDetector(false_alarm_rate=rate, random_state=seed, device=options.device).fit(
                    normal
                )
                for rate in (0.01, 0.05)
            )
            trials = (rare, fresh), (common, fresh), (common, with_missing_values(fresh, 0.2))
            runs.append([100 * np.mean(model.predict(table) < 0) for model, table in trials])
        print_row(f"{rows:,}", *(mean_and_range(shares, 2) for shares in np.transpose(runs)))


def shuttle() -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(Shuttle().path).to_numpy(float)
    return table[:, :-1].copy(), table[:, -1]


def half_space_trees(X: np.ndarray, seed: int = 0) -> tuple[list[float], float]:
    """Its scores, given the true range, and the seconds that they took from ready dicts."""
    model = HalfSpaceTrees(limits=dict(enumerate(zip(X.min(0), X.max(0), strict=True))), seed=seed)
    rows, scores = [dict(enumerate(row)) for row in X.tolist()], []
    start = time.perf_counter()
    for row in rows:
        scores.append(-model.score_one(row))
        model.learn_one(row)
    return scores, time.perf_counter() - start


def streams(options: Namespace) -> None:
    """nab.npz holds NAME.X and NAME.y for each series. Its first 15% are not scored."""

    def both(X: np.ndarray, y: np.ndarray, start: int) -> np.ndarray:
        runs = [
            (gsom.SOMAnomalyDetector(random_state=seed).follow(X).score, half_space_trees(X, seed)[0])
            for seed in range(options.seeds)
        ]
        return np.mean(
            [[roc_auc_score(y[start:] == 0, scores[start:]) for scores in pair] for pair in runs], 0
        )

    with np.load(options.data / "nab.npz") as file:
        series = {key[:-2]: (file[key], file[f"{key[:-2]}.y"]) for key in file if key.endswith(".X")}
    found = {
        name: both(gsom.windows(X, 24), y[23:], int(0.15 * len(X)) - 23) for name, (X, y) in series.items()
    }
    found |= {"mean": np.mean(list(found.values()), 0), "Shuttle": both(*shuttle(), 0)}
    print_header("AUC", "gsom", "HalfSpaceTrees")
    for name, pair in found.items():
        print_row(name, *(f"{value:.3f}" for value in pair))


def stream_rates(options: Namespace) -> None:
    random, count = np.random.default_rng(7), 60_000
    noise, ramp = random.normal(size=(count, 6)), np.linspace(0, 1, count)[:, None]
    wave = np.sin(np.arange(count) / 10) + 0.1 * noise[:, 0]
    found = {
        "normal": noise,
        "heavy tails": random.standard_t(3, (count, 6)),
        "letter": random.permutation(unscaled(options.data, "letter")[0]),
        "windows of a wave": gsom.windows(wave, 24),
        "mean moves 10 deviations": noise + 10 * ramp,
        "spread triples": noise * (1 + 2 * ramp),
        "spread halves": noise * (2 - ramp),
        "clusters move 8 deviations": make_blobs(count, 6, centers=5, random_state=7)[0] + 8 * ramp,
        "wave rises by twice its height": gsom.windows(wave + 2 * ramp[:, 0], 24),
    }
    rates = (0.002, 0.01, 0.05)
    print_header("false alarms, %", *(f"at {rate:.1%}" for rate in rates))
    for name, X in found.items():
        shares = (gsom.SOMAnomalyDetector(false_alarm_rate=rate).follow(X).alarm.mean() for rate in rates)
        print_row(name, *(f"{100 * share:.2f}" for share in shares))


def stream_speed(options: Namespace) -> None:
    long = make_blobs(1_000_000, 9, centers=5, random_state=0)[0]
    print_header("rows a second", "gsom", "HalfSpaceTrees", "ratio")
    for name, X in (("Shuttle", shuttle()[0]), ("1M x 9", long), ("5,000 x 9", long[:5000])):
        ours = len(X) / seconds(lambda X=X: gsom.SOMAnomalyDetector().follow(X), 3)
        theirs = len(X[:50_000]) / half_space_trees(X[:50_000])[1]
        print_row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}")


def stream_memory(options: Namespace) -> None:
    rows, detector = make_blobs(100_000, 4, random_state=0)[0], gsom.SOMAnomalyDetector()
    print_header("rows", "resident MB")
    for batch in range(1, 1001):
        detector.partial_fit(rows)
        if batch in (10, 100, 300, 1000):
            print_row(f"{detector.n_rows_seen_:,}", psutil.Process().memory_info().rss // 2**20)


if __name__ == "__main__":
    run(__doc__, traffic, odd_class, false_alarms, streams, stream_rates, stream_speed, stream_memory)
