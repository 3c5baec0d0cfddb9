"""Data sets with a quarter of their rows kept unseen, and a judge of maps on those rows."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn import datasets

import gsom
from benchmarks._judge import figures, nearest_two
from benchmarks._synthetic import curved_clusters

TUNED = (
    "letter", "satellite", "segment", "mnist_5k", "digits", "breast_cancer", "embeddings", "nsl_kdd",
    "sipu_a3", "fcps_chainlink",
)  # fmt: skip
KEPT_OUT = ("flow", "telco", "red_wine", "diabetes", "curved")
UNSCALED = ("mnist_5k", "digits", "embeddings")
JUDGED_ROWS, NEIGHBOURS = 1000, 15


@cache
def load(folder: Path, name: str) -> np.ndarray:
    """Float32 rows, standardised unless they are pixels or embeddings."""
    if name in ("digits", "breast_cancer", "diabetes"):
        rows = getattr(datasets, f"load_{name}")().data
    elif name == "flow":
        rows = pd.read_csv(folder / "flow.csv.gz").iloc[:, :7]
    elif name == "telco":
        rows = pd.get_dummies(pd.read_csv(folder / "telco.csv").drop(columns=["customerID", "TotalCharges"]))
    elif name == "red_wine":
        rows = pd.read_csv(folder / "winequality-red.csv", sep=";").iloc[:, :11]
    elif name == "curved":
        rows = curved_clusters(20_000, 16, "cpu").numpy()
    else:
        rows = np.load(folder / f"{name}.npz")["X"]
    rows = np.asarray(rows, np.float64)
    if name not in UNSCALED:
        rows = (rows - rows.mean(0)) / np.where(rows.std(0) > 0, rows.std(0), 1)
    return rows.astype(np.float32)


class Trial:
    """One shuffle of one set, and a square map of about 5·√rows neurons."""

    def __init__(self, folder: Path, name: str, seed: int, device: str) -> None:
        rows = np.random.default_rng(seed).permutation(load(folder, name))
        self.seen, unseen = np.split(rows, [len(rows) * 3 // 4])
        self.unseen, self.seed, self.device = unseen[:JUDGED_ROWS], seed, device
        self.side = round((5 * len(self.seen) ** 0.5) ** 0.5)

    def fit(self, **settings: Any) -> gsom.SOM:
        som = gsom.SOM((self.side, self.side), random_state=self.seed, device=self.device, **settings)
        return som.fit(self.seen)

    def judge(self, weights: np.ndarray) -> np.ndarray:
        """QE, TE, trustworthiness and continuity on the unseen rows. Ties on the grid fall at random."""
        cells = np.stack(np.divmod(nearest_two(self.unseen, weights)[1][:, 0].numpy(), self.side), 1)
        on_grid = _ranks(cells + np.random.default_rng(0).normal(0, 0.001, cells.shape))
        count, k = len(cells), NEIGHBOURS
        kept = (
            1 - 2 * (ranks[near <= k] - k).clip(0).sum() / (count * k * (2 * count - 3 * k - 1))
            for near, ranks in ((on_grid, self._in_data), (self._in_data, on_grid))
        )
        return np.array([*figures(self.unseen, weights, self.side)[:2], *kept])

    @cached_property
    def _in_data(self) -> np.ndarray:
        return _ranks(self.unseen)


def _ranks(points: np.ndarray) -> np.ndarray:
    """Each row's own rank is 0."""
    apart = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(apart, -1)
    ranks = np.empty(apart.shape, np.int32)
    np.put_along_axis(ranks, apart.argsort(1), np.arange(len(points)), 1)
    return ranks
