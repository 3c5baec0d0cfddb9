"""Batch fuzzy c-means beside scikit-fuzzy: ms a pass of a whole fit, its start and labels included."""

import warnings

import numpy as np
import skfuzzy
import torch
from sklearn.datasets import make_blobs

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds

SIZES = ((1_000, 4, 3), (10_000, 4, 3), (100_000, 16, 10), (20_000, 128, 20), (1_000_000, 16, 10))
PASSES, PEER_PASSES = 50, 5


def compare(rows: int, features: int, clusters: int, fuzzifier: float, device: str) -> None:
    X, _ = make_blobs(rows, features, centers=clusters, random_state=0)
    data, repeats = torch.from_numpy(X).to(device), 1 if rows > 100_000 else 5
    model = gsom.FuzzyCMeans(clusters, fuzzifier=fuzzifier, tol=0, max_iter=PASSES, device=device)
    ours = seconds(lambda: model.fit(data), repeats) / PASSES

    # Given its start, the peer spends nothing outside its passes. It runs one fewer than it is told to.
    start = model.set_params(init=X[:clusters], max_iter=1).fit(X).predict_proba(X).T
    found = []

    def peer() -> None:
        found[:] = skfuzzy.cmeans(X.T, clusters, fuzzifier, 0, PEER_PASSES + 1, init=start)

    theirs = seconds(peer, repeats, warm_up=False) / found[5]
    difference = np.abs(model.set_params(max_iter=1 + found[5]).fit(X).cluster_centers_ - found[0]).max()
    print_row(
        f"{rows:,} x {features}", clusters, fuzzifier, ours * 1e3, theirs * 1e3, theirs / ours, difference
    )


def main() -> None:
    device = parser(__doc__).parse_args().device
    warnings.filterwarnings("ignore", ".*collapsed")
    print_machine(device)
    print_header(
        "rows x features", "clusters", "fuzzifier", "gsom ms", "scikit-fuzzy ms", "ratio", "centres differ by"
    )
    for size in SIZES:
        for fuzzifier in (2.0, 1.3):
            compare(*size, fuzzifier, device)


if __name__ == "__main__":
    main()
