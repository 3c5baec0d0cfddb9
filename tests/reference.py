"""Float64 brute force in NumPy, sharing no code with gsom."""

import numpy as np
import torch

from gsom.maps.metric import Metric


def distances(X, W, metric="euclidean"):
    """(rows, neurons), leaving out each row's NaN features."""
    X, W = np.asarray(X, np.float64), np.asarray(W, np.float64)
    present = ~np.isnan(X)[:, None, :]
    x, w = np.where(present, X[:, None, :], 0), np.where(present, W[None], 0)
    if metric == "cosine":
        x, w = (v / np.maximum(np.linalg.norm(v, axis=2, keepdims=True), 1e-300) for v in (x, w))
        return np.square(x - w).sum(2) / 2
    return np.linalg.norm(x - w, {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric], axis=2)


def touching(first, second, cols):
    """Adjacency on a planar rectangular grid."""
    return np.maximum(abs(first // cols - second // cols), abs(first % cols - second % cols)) == 1


def figures(X, W, cols, metric="euclidean"):
    """Quantization error, topographic error and dead neurons on a planar rectangular grid."""
    table = np.concatenate([distances(part, W, metric) for part in np.array_split(X, 1 + len(X) // 500)])
    order = np.argsort(table, 1, kind="stable")
    broken = ~touching(order[:, 0], order[:, 1], cols)
    return table.min(1).mean(), broken.mean(), len(W) - len(np.unique(order[:, 0]))


def blobs(rows, features, seed=0, centres=6):
    rng = np.random.default_rng(seed)
    return 4 * rng.normal(size=(centres, features))[rng.integers(centres, size=rows)] + rng.normal(
        size=(rows, features)
    )


def awkward_tables(rows, features, seed=0):
    """Tables on which the usual float32 expansion of the distance goes wrong."""
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(rows, features))
    halves = np.where(np.arange(rows)[:, None] % 2, 1, -1)
    return {
        "float32 near 1e6": (plain + 1e6).astype(np.float32),
        "float64 near 1e9": plain + 1e9,
        "groups 1e4 apart": (plain + 5e3 * halves).astype(np.float32),
        "groups 1e9 apart": plain + 1e9 * halves,
        "scale 1e-12": (plain * 1e-12).astype(np.float32),
        "scale 1e15": (plain * 1e15).astype(np.float32),
        "mixed scales": plain * np.where(halves > 0, 1e-12, 1e15),
        "heavy tails": rng.standard_cauchy((rows, features)) ** 3,
        "small integers": rng.integers(3, size=(rows, features)).astype(np.float32),
    }


def metric_of(name="euclidean", stretch=None, centre=None, unit_length=False):
    """A `Metric` for any number of features, from the factors on their differences."""
    one = torch.ones(1, dtype=torch.float64)
    spread = one if stretch is None else 1 / stretch.double()
    vectors = torch.broadcast_tensors(0 * one if centre is None else centre.double(), spread, one)
    return Metric(name, *(vector.clone() for vector in vectors), unit_length)
