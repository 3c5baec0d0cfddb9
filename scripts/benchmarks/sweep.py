"""Fit and predict away from the usual case, each beside the fastest peer that can do it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import fastersom
import numpy as np
import torch
from minisom import MiniSom
from sklearn.base import clone

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from benchmarks._synthetic import curved_clusters

PEER_PAIRS = 5e8  # rows x neurons


class Case(NamedTuple):
    rows: int = 100_000
    features: int = 24
    side: int = 32
    settings: dict[str, Any] = {}  # noqa: RUF012
    change: Callable[[torch.Tensor], torch.Tensor] = lambda rows: rows
    weighted: bool = False


def holed(rows: torch.Tensor) -> torch.Tensor:
    chance = torch.rand(rows.shape, generator=torch.Generator().manual_seed(0)).to(rows.device)
    return rows.masked_fill(chance < 0.1, torch.nan)


CASES = {
    "the usual case": Case(),
    "hexagonal": Case(settings={"topology": "hexagonal"}),
    "toroidal": Case(settings={"toroidal": True}),
    **{name: Case(settings={"metric": name}) for name in ("cosine", "manhattan", "chebyshev")},
    "bubble": Case(settings={"neighborhood": "bubble"}),
    "10% missing values": Case(change=holed),
    "sample weights": Case(weighted=True),
    "float64": Case(change=torch.Tensor.double),
    "2 features": Case(features=2),
    "4,096 features": Case(10_000, 4096, 16),
    "3 x 3": Case(side=3),
    "100 x 100": Case(200_000, side=100),
    "300 x 300": Case(200_000, 8, 300),
    "5,000 rows": Case(5000, side=19),
    "500 rows": Case(500, side=10),
}


def compare(name: str, case: Case, device: str) -> None:
    """fastersom has no hexagons, torus, bubble, NaN, weights or Chebyshev, so it does the plain job."""
    whole = curved_clusters(case.rows, case.features, device, seed=7)
    rows, metric = case.change(whole), case.settings.get("metric", "euclidean")
    weight = whole[:, 0].abs() if case.weighted else None
    plain = whole if rows.isnan().any() else rows
    ours = gsom.SOM((case.side, case.side), device=device, **case.settings)
    theirs = fastersom.SOM(
        case.side, case.side, metric=metric.replace("chebyshev", "manhattan"), random_state=0, device=device
    )
    # Its time grows with the rows, so where it would take minutes it gets a share of them.
    share = min(PEER_PAIRS / (case.rows * case.side**2), 1) if device == "cpu" else 1
    plain = plain[: round(case.rows * share)]
    repeats = 1 if device == "cpu" and rows.numel() * case.side**2 > 1e9 else 7
    fit, predict = (
        seconds(partial(call, plain), repeats, warm_up=repeats > 1) / share
        for call in (theirs.fit, theirs.predict)
    )
    cells = []
    for som in (clone(ours).set_params(genetic=False), ours):
        cells += _beside(fit, seconds(partial(som.fit, rows, sample_weight=weight), max(repeats, 3)))
    cells += _beside(predict, seconds(partial(ours.predict, rows), max(repeats, 3)))
    print_row(name, f"{case.rows:,} x {case.features:,}, {case.side}²", *cells)


def one_row(device: str) -> None:
    rows = curved_clusters(5000, 24, "cpu").numpy()
    ours, mini, row = gsom.SOM((32, 32), device=device).fit(rows), MiniSom(32, 32, 24), rows[:1]
    theirs = fastersom.SOM.from_weights(ours.weights_.astype(np.float32), 32, 32, device=device)
    calls = partial(ours.predict, row), partial(theirs.predict, row), partial(mini.winner, row[0])
    print_header("one row of 24 features, 32²", "gsom", "fastersom", "MiniSom")
    print_row("predict, µs", *(f"{1e6 * seconds(call, 500):.0f}" for call in calls))


def methods(device: str) -> None:
    print_header("ms", "1,000 x 8, 12²", "200,000 x 24, 47²")
    times: dict[str, list[str]] = {}
    for count, features in ((1000, 8), (200_000, 24)):
        X = curved_clusters(count, features, "cpu", seed=7).numpy()
        gappy, some, y = holed(torch.from_numpy(X)).numpy(), X[:10_000], X[:, 0] > 0
        som = gsom.SOM(device=device).fit(X)
        detector = gsom.SOMAnomalyDetector(device=device).fit(X)
        calls = {
            "`fit`": partial(gsom.SOM(device=device).fit, X),
            "`predict`": partial(som.predict, X),
            "`quality`": partial(som.quality, X),
            "`transform`, at most 10,000 rows": partial(som.transform, some),
            "`impute`, 10% missing values": partial(som.impute, gappy),
            "`partial_fit`, 1,000 rows": partial(gsom.SOM(device=device).fit(X).partial_fit, X[:1000]),
            "`clusters`, the first call": lambda som=som: copy.copy(som).adopt(replace(som.map_)).clusters(),
            "`SOMClassifier.fit`": partial(gsom.SOMClassifier(device=device).fit, X, y),
            "`SOMRegressor.fit`": partial(gsom.SOMRegressor(device=device).fit, X, X[:, 0]),
            "`SOMAnomalyDetector.fit`": partial(detector.fit, X),
            "`SOMAnomalyDetector.predict`": partial(detector.predict, X),
            "`SOMAnomalyDetector.explain`": partial(detector.explain, X),
        }
        for name, call in calls.items():
            times.setdefault(name, []).append(f"{1e3 * seconds(call, 3):,.1f}")
    for name, cells in times.items():
        print_row(name, *cells)


def _beside(theirs: float, ours: float) -> list[str]:
    return [f"{1e3 * ours:,.1f} ({theirs / ours:.1f}x)"]


if __name__ == "__main__":
    parts = {**CASES, "one row": one_row, "methods": methods}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts), metavar="CASE")
    given = options.parse_args()
    print_machine(given.device)
    print_header("case", "size", "plain fit, ms", "default fit, ms", "predict, ms")
    for name in given.only:
        compare(name, CASES[name], given.device) if name in CASES else parts[name](given.device)
