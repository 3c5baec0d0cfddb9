"""Timing, data and table printing for all benchmarks."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch


def parser(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    """Options that benchmarks share."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    if data:
        options.add_argument("--data", type=Path, required=True, help="folder of NAME.npz files with X and y")
    return options


def seconds(work: Callable[[], object], repeats: int = 5, *, warm_up: bool = True) -> float:
    """Median wall time of `work`, waiting for the GPU."""
    times = []
    for _ in range(repeats + warm_up):
        _wait_for_gpu()
        start = time.perf_counter()
        work()
        _wait_for_gpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def load_set(folder: Path, name: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A public set, standardised and shuffled: float32 rows and their labels."""
    with np.load(folder / f"{name}.npz") as file:
        rows, labels = file["X"].astype(np.float64), file["y"]
    spread = rows.std(0)
    order = np.random.default_rng(seed).permutation(len(rows))
    return ((rows - rows.mean(0)) / np.where(spread > 0, spread, 1))[order].astype(np.float32), labels[order]


def print_machine(device: str) -> None:
    chip = torch.cuda.get_device_name(device) if device.startswith("cuda") else _processor()
    print(
        f"\n{chip}, {os.cpu_count()} CPU cores, torch {torch.__version__}, Python {platform.python_version()}"
    )


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    """One row of a Markdown table, ready for the docs."""
    print("| " + " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


def _processor() -> str:
    return f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
