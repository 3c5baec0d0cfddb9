"""What a user waits for: starting, million-row CSVs, sparse rows, a large report, and TensorBoard."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from gsom.callbacks import Listener, Record
from gsom.io.table_output import write_table


def python(*arguments: object, folder: Path | None = None, repeats: int = 1) -> float:
    """Seconds for a new Python process, start to end."""
    command = [sys.executable, *map(str, arguments)]
    return seconds(
        lambda: subprocess.run(command, check=True, capture_output=True, cwd=folder), repeats, warm_up=False
    )


def write_blobs(path: Path, rows: int) -> None:
    X = make_blobs(rows, 20, centers=12, cluster_std=3, random_state=0)[0].round(4)
    write_table(path, {f"x{place}": column for place, column in enumerate(X.T)})


def help_time(folder: Path, device: str) -> None:
    print_header("gsom --help, s", "python alone, s")
    print_row(python("-m", "gsom", "--help", repeats=9), python("-c", "pass", repeats=9))


def start(folder: Path, device: str) -> None:
    """Commands on 400 rows. Each run of the first `train` has an empty folder for its cache."""
    write_blobs(folder / "small.csv", 400)
    train = ("-m", "gsom", "train", "small.csv", "--out", "small.gsom", "--device", device)
    commands = {
        "import torch": ("-c", "import torch"),
        "first train": train,
        "train": train,
        "predict": (
            "-m",
            "gsom",
            "predict",
            "small.gsom",
            "small.csv",
            "--out",
            "out.csv",
            "--device",
            device,
        ),
        "info": ("-m", "gsom", "info", "small.gsom"),
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for run in range(3):
        with patch.dict(os.environ, dict.fromkeys(("GSOM_CACHE_DIR", "NUMBA_CACHE_DIR"), f"{folder}/{run}")):
            for name, command in commands.items():
                times[name].append(python(*command, folder=folder))
    print_header("400 x 20 CSV", "s", "times import torch")
    for name, own in times.items():
        print_row(
            name, statistics.median(own), statistics.median(own) / statistics.median(times["import torch"])
        )


def write_mixed(path: Path, rows: int) -> None:
    """An ID, 8 numbers, money, a percentage, a date, 2 flags and 6 categories."""
    X, group = make_blobs(rows, 10, centers=12, cluster_std=3, random_state=0)
    random = np.random.default_rng(0)
    table = {"id": np.array([f"C{n:07}" for n in range(rows)], object)}
    table |= {f"x{place}": column for place, column in enumerate(X[:, :8].round(4).T)}
    table["paid"] = np.array([f"${amount:,.2f}" for amount in np.abs(X[:, 8]) * 300], object)
    table["share"] = np.array([f"{share:.1f}%" for share in np.abs(X[:, 9])], object)
    table["day"] = (np.datetime64("2015-01-01") + random.integers(3650, size=rows)).astype(str)
    for place, levels in enumerate([2, 2, 3, 4, 5, 8, 12, 30]):
        names = np.array(["No", "Yes"] if levels == 2 else [f"level {n}" for n in range(levels)], object)
        table[f"c{place}"] = names[
            np.where(random.random(rows) < 0.7, group, random.integers(99, size=rows)) % levels
        ]
    write_table(path, table)


def csv(folder: Path, device: str, write: Callable[[Path, int], None] = write_blobs) -> None:
    write(folder / "big.csv", 1_000_000)
    steps = [
        ("-m", "gsom", "train", "big.csv", "--out", "big.gsom", "--device", device),
        ("-m", "gsom", "predict", "big.gsom", "big.csv", "--out", "out.csv", "--device", device),
        ("-c", "import pandas; pandas.read_csv('big.csv').to_csv('copy.csv', index=False)"),
    ]
    train, predict, pandas = (python(*step, folder=folder) for step in steps)
    print_header("1M x 20 CSV: map", "train, s", "predict, s", "pandas read and rewrite, s", "ours / pandas")
    print_row(gsom.load(folder / "big.gsom").grid_.shape, train, predict, pandas, (train + predict) / pandas)


def sparse(folder: Path, device: str) -> None:
    """Ten topics, each with its own common words. The peak is the process's, so run it alone."""
    random, rows = np.random.default_rng(0), 100_000
    topic = random.integers(10, size=rows)
    own, any_ = (
        random.integers(300, size=(rows, 50), dtype="i4"),
        random.integers(20_000, size=(rows, 50), dtype="i4"),
    )
    words = np.hstack([own + 2000 * topic[:, None].astype("i4"), any_]).ravel()
    X = csr_array((random.random(len(words), np.float32), words, np.arange(0, len(words) + 1, 100)))
    began = time.process_time()
    som = gsom.SOM(device=device).fit(X)
    took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    purity = sum(np.bincount(topic[som.labels_ == bmu]).max() for bmu in np.unique(som.labels_)) / rows
    print_header("100,000 x 20,000 at 0.5%: map", "fit, CPU s", "peak memory, GiB", "purity of topics")
    print_row(som.shape_, took, peak, purity)


def report(folder: Path, device: str) -> None:
    from playwright.sync_api import sync_playwright

    write_blobs(folder / "rows.csv", 30_000)
    shape = ("--shape", "100x100", "--topology", "hexagonal", "--device", device)
    python("-m", "gsom", "train", "rows.csv", "--out", "rows.gsom", *shape, folder=folder)
    writing = python("-m", "gsom", "report", "rows.gsom", "rows.csv", "--out", "report.html", folder=folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_and_hover() -> None:
            page = browser.new_page(offline=True)
            page.goto((folder / "report.html").as_uri())
            page.locator("#overlay").hover()
            page.wait_for_selector("#details")
            page.close()

        opening = seconds(open_and_hover, 3, warm_up=False)
    print_header("report, 100 x 100 map of 20 features: MB", "gsom report, s", "open and first hover, s")
    print_row((folder / "report.html").stat().st_size / 1e6, writing, opening)


class Stopwatch(Listener):
    """Adds up the time spent inside another listener, which includes computing the pictures it asks for."""

    def __init__(self, inner: Listener) -> None:
        self.inner, self.seconds = inner, 0.0

    def start(self, steps, settings) -> None:
        self._time(self.inner.start, steps, settings)

    def record(self, record: Record) -> None:
        self._time(self.inner.record, record)

    def finish(self) -> None:
        self._time(self.inner.finish)

    def _time(self, method, *arguments) -> None:
        began = time.perf_counter()
        method(*arguments)
        self.seconds += time.perf_counter() - began


def tensorboard(folder: Path, device: str) -> None:
    def measure(rows: int, features: int, side: int, topology: str) -> None:
        X = make_blobs(rows, features, centers=12, random_state=0)[0].astype(np.float32)
        # On large maps breeding makes the fit longer, which would hide the cost.
        som = gsom.SOM((side, side), topology=topology, genetic=side < 100, device=device).fit(X)
        watches = [Stopwatch(gsom.views.TensorBoard(folder / f"{side}-{run}")) for run in range(3)]
        plain, logged = [], []
        for watch in watches:
            plain.append(seconds(partial(som.fit, X), 1, warm_up=False))
            logged.append(seconds(partial(som.fit, X, listeners=[watch]), 1, warm_up=False))
        times = [statistics.median(each) for each in (plain, logged, [watch.seconds for watch in watches])]
        print_row(f"{rows:,} x {features}", f"{side}² {topology}", *times, f"{times[2] / times[0]:.1%}")

    print_header("rows x features", "map", "fit, s", "with TensorBoard, s", "inside the listener, s", "share")
    measure(4_000_000, 32, 30, "rectangular")
    measure(500_000, 32, 100, "hexagonal")
    measure(150_000, 8, 200, "hexagonal")


if __name__ == "__main__":
    parts = {"help": help_time, "start": start, "csv": csv, "report": report, "tensorboard": tensorboard}
    parts = {"sparse": sparse, **parts, "mixed": partial(csv, write=write_mixed)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    given = options.parse_args()
    print_machine(given.device)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            parts[name](Path(scratch), given.device)
