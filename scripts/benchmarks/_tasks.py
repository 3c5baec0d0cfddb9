"""What the benchmarks of classes, anomalies and missing values share."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks._common import parser, print_machine


def run(description: str | None, *parts: Callable[[argparse.Namespace], None]) -> None:
    """Run all the parts, or those named on the command line."""
    named = {part.__name__: part for part in parts}
    options = parser(description, data=True)
    options.add_argument("--only", choices=named, nargs="+", default=list(named))
    options.add_argument("--seeds", type=int, default=3)
    given = options.parse_args()
    print_machine(given.device)
    for name in given.only:
        named[name](given)


def unscaled(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """One of scikit-learn's sets, or one of the folder's."""
    if hasattr(datasets, f"load_{name}"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    with np.load(folder / f"{name}.npz") as file:
        return file["X"].astype(np.float64), file["y"]


def with_missing_values(X: np.ndarray, share: float) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X).astype(X.dtype)


def mean_and_range(values: np.ndarray, digits: int) -> str:
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(values.mean(), values.min(), values.max(), n=digits)
