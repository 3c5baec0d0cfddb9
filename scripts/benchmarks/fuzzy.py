"""One pass of batch fuzzy c-means, beside scikit-fuzzy. Both start from the same centres."""

import warnings

import numpy as np
import skfuzzy
import torch
from sklearn.datasets import make_blobs

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds

SIZES = ((10_000, 4, 3), (100_000, 16, 10), (20_000, 128, 20), (1_000_000, 16, 10))
PASSES = 10


def compare(rows: int, features: int, clusters: int, fuzzifier: float, device: str) -> None:
    X, _ = make_blobs(rows, features, centers=clusters, random_state=0)
    data = torch.from_numpy(X).to(device)
    model = gsom.FuzzyCMeans(clusters, fuzzifier=fuzzifier, tol=0, init=X[:clusters], device=device)

    def pass_time(passes: int) -> float:
        return seconds(lambda: model.set_params(max_iter=passes).fit(data), 3)

    # The difference leaves out what a fit does once: checks, labels and validity.
    ours = (pass_time(1 + PASSES) - pass_time(1)) / PASSES
    if rows > 100_000:
        print_row(f"{rows:,} x {features}", clusters, fuzzifier, ours * 1e3, "", "", "")
        return
    start = model.set_params(max_iter=1).fit(X).predict_proba(X).T
    found = []

    def peer_time(passes: int) -> float:
        def work() -> None:  # it runs one pass fewer than it is told to
            found[:] = skfuzzy.cmeans(X.T, clusters, fuzzifier, 0, passes + 1, init=start)

        return seconds(work, 1 if rows * features > 1e5 else 3, warm_up=False)

    theirs = -(peer_time(1) - peer_time(5)) / 4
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
