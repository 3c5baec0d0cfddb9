"""Memory and time as the data grows, and what the ranks of a job exchange. It needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch.distributed as dist

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row
from benchmarks._synthetic import curved_clusters

FEATURES, BLOCK_ROWS = 32, 250_000
SIZES = (250_000, 30), (2_500_000, 30), (2_500_000, 100)  # rows, and the side of the map
IN_MEMORY = """
import re, numpy, gsom
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
gsom.SOM(device="{device}").fit(numpy.random.rand(5000, 32).astype("f"))
rows = numpy.load("{path}")
before = peak()
gsom.SOM(({side}, {side}), device="{device}").fit(rows).quality(rows)
print(peak() - before)
"""


def write_rows(path: Path, count: int) -> None:
    """Float32 rows in order of their first feature's block, so that no stretch is like the whole."""
    block = curved_clusters(BLOCK_ROWS, FEATURES, "cpu").numpy()
    block, copies = block[block[:, 0].argsort()], count // BLOCK_ROWS
    table, random = (
        np.lib.format.open_memmap(path, "w+", np.float32, (count, FEATURES)),
        np.random.default_rng(0),
    )
    for place, part in enumerate(np.array_split(block, 100)):
        rows = part.repeat(copies, 0)
        table[place * len(rows) :][: len(rows)] = rows + 0.05 * random.standard_normal(rows.shape, np.float32)


def watched(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and its peak of private memory in MiB: pages of a mapped file do not count."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "gsom", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"gsom {arguments[0]} failed")
    return time.perf_counter() - began, peak / 2**20


def files(folder: Path, device: str) -> None:
    print_header(".npy of 32 features", "GB", "train, s", "private MiB", "predict, s", "private MiB")
    data, model = folder / "rows.npy", folder / "map.gsom"
    for count in (2_500_000, 25_000_000):
        write_rows(data, count)
        train = watched("train", data, "--out", model, "--log-dir", folder / "log", "--device", device)
        predict = watched("predict", model, data, "--out", folder / "out.parquet", "--device", device)
        print_row(f"{count:,} rows", data.stat().st_size / 1e9, *train, *predict)


def memory(folder: Path, device: str) -> None:
    print_header("fit and `quality` in memory", "data, MiB", "peak beyond the data, MiB")
    for count, side in SIZES:
        write_rows(folder / "rows.npy", count)
        program = IN_MEMORY.format(path=folder / "rows.npy", side=side, device=device)
        extra = int(subprocess.check_output([sys.executable, "-c", program])) / 1024
        print_row(f"{count:,} x {FEATURES}, {side}²", round(count * FEATURES * 4 / 2**20), round(extra))


def exchange(folder: Path, device: str) -> None:
    """One rank is enough: what a rank hands to the collectives does not depend on how many there are."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    sent: list[int] = []
    all_reduce, all_gather = dist.all_reduce, dist.all_gather
    dist.all_reduce = lambda values, *how: sent.append(values.nbytes) or all_reduce(values, *how)
    dist.all_gather = lambda slots, values: sent.append(values.nbytes) or all_gather(slots, values)
    print_header("rows x features, map", "a Kohonen epoch, MB", "a whole default fit, MB", "exchanges")
    for count, side in SIZES:
        rows, totals = curved_clusters(count, FEATURES, "cpu"), []
        for settings in ({"genetic": False, "epochs": 1}, {"genetic": False, "epochs": 2}, {}):
            sent.clear()
            gsom.SOM((side, side), device="cpu", distributed=True, **settings).fit(rows)
            totals.append(sum(sent) / 1e6)
        print_row(f"{count:,} x {FEATURES}, {side}²", totals[1] - totals[0], totals[2], len(sent))
    dist.destroy_process_group()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (files, memory, exchange)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = options.parse_args()
    print_machine(given.device)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            parts[name](Path(scratch), given.device)
