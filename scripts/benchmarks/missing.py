"""How well missing values are filled, and how much they slow a fit."""

from argparse import Namespace
from functools import partial

import numpy as np
from sklearn.preprocessing import scale

import gsom
from benchmarks._common import load_set, print_header, print_row, seconds
from benchmarks._synthetic import curved_clusters
from benchmarks._tasks import run, unscaled, with_missing_values

SETS = ("iris", "wine", "breast_cancer", "digits", "letter", "satellite", "segment", "mnist_5k", "nsl_kdd")


def imputation(options: Namespace) -> None:
    print_header("10% missing", "error of column means", "error of impute", "ratio")
    for name in SETS:
        X = scale(unscaled(options.data, name)[0])
        holed = with_missing_values(X, 0.1)
        fills = np.nanmean(holed, 0), gsom.SOM(device=options.device).fit(holed).impute(holed)
        plain, ours = (float(np.sqrt(np.square(fill - X)[np.isnan(holed)].mean())) for fill in fills)
        print_row(name, f"{plain:.3f}", f"{ours:.3f}", f"{ours / plain:.2f}")


def speed(options: Namespace) -> None:
    tables = {
        name: load_set(options.data, name)[0]
        for name in ("segment", "satellite", "letter", "mnist_5k", "nsl_kdd")
    }
    tables["synthetic"] = curved_clusters(250_000, 32, "cpu").numpy()
    print_header("fit", "rows x features", "whole, s", "10% missing, s", "ratio")
    for name, X in tables.items():
        whole, holed = (
            seconds(partial(gsom.SOM(device=options.device).fit, rows), 3)
            for rows in (X, with_missing_values(X, 0.1))
        )
        print_row(name, f"{len(X):,} x {X.shape[1]}", whole, holed, f"{holed / whole:.2f}")


if __name__ == "__main__":
    run(__doc__, imputation, speed)
