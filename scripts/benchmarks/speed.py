"""Fit and predict beside fastersom: both warm, at their defaults, with the data already on the device."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product

import fastersom
import torch

import gsom
from benchmarks._common import geometric_mean, parser, print_header, print_machine, print_row, seconds
from benchmarks._judge import figures
from benchmarks._synthetic import curved_clusters

FITS = {
    "cpu": [
        (500, 8, 10),
        (2000, 20, 15),
        (3000, 384, 17),
        (5000, 24, 19),
        (20_000, 16, 26),
        (250_000, 32, 30),
    ],
    "cuda": [(480_000, 32, 30), (1_000_000, 16, 100), (1_000_000, 128, 64), (5_000_000, 60, 200)],
}
PREDICTED_ROWS = {"cpu": 50_000, "cuda": 1_000_000}
SMALL_FITS, SMALL_ROWS = [(3000, 16, 8)], 500
JUDGED_ROWS = 200_000
FIRST_CALL = """
import time, torch
rows = torch.randn(20_000, 16, device="{device}")
start = time.perf_counter()
from {library} import SOM
som = SOM({shape}, device="{device}")
ready = time.perf_counter()
som.fit(rows)
print(ready - start, time.perf_counter() - ready)
"""


def fit(device: str, small: bool, **settings: object) -> None:
    print_header("rows x features, map", "fastersom s", "gsom s", "ratio", "their QE / TE", "our QE / TE")
    for count, features, side in SMALL_FITS if small else FITS[device]:
        rows = curved_clusters(count, features, device)
        theirs = fastersom.SOM(side, side, random_state=0, device=device)
        ours = gsom.SOM((side, side), device=device, **settings)
        # A fit of many seconds is warmed up on a part of the rows, and timed once.
        long = count * features * side**2 > (1e12 if device == "cuda" else 1e9)
        theirs.fit(rows[:50_000])
        slow = seconds(partial(theirs.fit, rows), 1 if long else 5, warm_up=not long)
        fast = seconds(partial(ours.fit, rows), 3 if long else 15)
        judged = [figures(rows[:JUDGED_ROWS], som.weights_, side) for som in (theirs, ours)]
        print_row(f"{count:,} x {features}, {side}²", slow, fast, f"{slow / fast:.1f}", *judged)


def predict(device: str, small: bool) -> None:
    square = torch.randn(2 * [64 if small else 8192 if device == "cuda" else 2048], device=device)
    square = square.half() if device == "cuda" else square
    peak = 2 * len(square) ** 3 / seconds(lambda: square @ square)
    print(f"\nA {square.dtype} matrix product runs at {peak / 1e9:,.0f} GFLOP/s.")
    print_header("features", "map", "fastersom ms", "gsom ms", "ratio", "share of that rate")
    ratios = []
    for features, side in [(16, 10)] if small else product((3, 16, 50, 150), (10, 30, 100)):
        rows = curved_clusters(SMALL_ROWS if small else PREDICTED_ROWS[device], features, device)
        ours = gsom.SOM((side, side), genetic=False, device=device).fit(rows)
        theirs = fastersom.SOM.from_weights(ours.weights_.astype("float32"), side, side, device=device)
        slow, fast = (seconds(partial(som.predict, rows), 3 if side > 30 else 25) for som in (theirs, ours))
        ratios.append(slow / fast)
        share = 2 * rows.numel() * side**2 / fast / peak
        print_row(features, f"{side}²", 1e3 * slow, 1e3 * fast, f"{slow / fast:.1f}", f"{share:.0%}")
    print(f"\nLeast ratio {min(ratios):.1f}, geometric mean {geometric_mean(ratios):.1f}.")


def first_call(device: str, small: bool) -> None:
    print_header("a new process", "import s", "first fit s", "the same with no kernel cached, s")
    for library, shape in (("fastersom", "26, 26"), ("gsom", "(26, 26)")):
        command = [sys.executable, "-c", FIRST_CALL.format(library=library, shape=shape, device=device)]
        with tempfile.TemporaryDirectory() as cache:
            variables = {
                **os.environ,
                "NUMBA_CACHE_DIR": cache,
                "TRITON_CACHE_DIR": cache,
                "GSOM_CACHE_DIR": cache,
            }
            cold, warm = (subprocess.check_output(command, env=variables).split() for _ in range(2))
        print_row(library, *map(float, warm), float(cold[1]))


PARTS = {
    "fit": fit,
    "epochs": partial(fit, genetic=False, epochs=10),
    "predict": predict,
    "first": first_call,
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options.add_argument("--small", action="store_true", help="tiny sizes, only to see that it runs")
    arguments = options.parse_args()
    print_machine(arguments.device)
    for part in arguments.only:
        print(f"\n## {part}")
        PARTS[part](arguments.device, arguments.small)
