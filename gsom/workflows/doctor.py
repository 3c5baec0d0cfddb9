"""What a bug report needs: versions, devices, the kernels' checks, and a short trial of each device."""

import os
import platform
import time
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

import gsom
from gsom.devices import card_of, first_line, why_unusable
from gsom.grid import CPU
from gsom.kernels.cache import checks_folder, numba_folder
from gsom.kernels.diagnosis import diagnose
from gsom.kernels.postponing import allowance

_LIBRARIES = ("numpy", "numba", "llvmlite", "triton", "scikit-learn")
_VARIABLES = ("GSOM_", "NUMBA_", "TRITON_INTERPRET", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
_ROWS, _FEATURES, _SIDE = 1000, 16, 10
_LONG_ENOUGH, _MOST_COPIES = 0.05, 1024


class Finding(NamedTuple):
    """One line of the report. It is `wrong` if it tells of a wrong result."""

    line: str
    wrong: bool = False


def examine() -> Iterator[Finding]:
    """The report, a line at a time, since kernels that are not cached take a while to compile."""
    yield from map(Finding, _versions())
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    for device in (CPU, *(torch.device("cuda", index) for index in gpus)):
        yield Finding("")
        if device.type == "cuda" and (cause := why_unusable(device)):
            yield Finding(f"{device}: {card_of(device).name}; not used, because {cause}")
            continue
        yield Finding(f"{device}: {_describe(device)}")
        for found in diagnose(device):
            passed = f"; checks passed: {found.checked}" if found.checked and not found.faults else ""
            yield Finding(f"  {found.family:<9} {found.backend} ({found.reason}){passed}", found.wrong)
            yield from (Finding(f"    {fault}") for fault in found.faults)
        try:
            yield from _trial(device)
        except Exception as error:  # the other devices still belong in the report
            yield Finding(f"  trial     failed: {type(error).__name__}: {first_line(error)}", wrong=True)
    if not gpus:
        yield Finding("")
        yield Finding(
            "No GPU: " + ("torch finds none" if torch.version.cuda else "this torch is a CPU build")
        )


def _versions() -> Iterator[str]:
    yield f"gsom {gsom.__version__}, Python {platform.python_version()}, {platform.platform()}"
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    yield f"torch {torch.__version__} ({build}), " + ", ".join(map(_version_of, _LIBRARIES))
    yield f"Compiled code is in {numba_folder() or 'memory'}, and checks in {checks_folder() or 'memory'}"
    yield from (
        f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)
    )


def _version_of(library: str) -> str:
    try:
        return f"{library} {metadata.version(library)}"
    except metadata.PackageNotFoundError:
        return f"{library} not installed"


def _describe(device: torch.device) -> str:
    if device.type == "cpu":
        kind = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
        return f"{kind}, {torch.get_num_threads()} of {os.cpu_count()} threads"
    card, (free, total) = card_of(device), torch.cuda.mem_get_info(device)
    memory = f"{free / 2**30:.1f} of {total / 2**30:.1f} GiB free"
    return f"{card.name}, compute capability {card.capability}, {memory}"


def _trial(device: torch.device) -> Iterator[Finding]:
    """Fit a small map, time it warm, and hold its answers against SciPy's float64 distances."""
    allowance.withdraw()  # or so small a job would not use the kernels
    rows = np.random.default_rng(0).normal(size=(_ROWS, _FEATURES)).astype(np.float32)
    som = gsom.SOM((_SIDE, _SIDE), device=device).fit(rows)
    table = cdist(rows, som.weights_)
    right = np.allclose(table[np.arange(_ROWS), som.predict(rows)], table.min(1), rtol=1e-9)
    yield Finding(f"  answers   {'equal to' if right else 'NOT equal to'} float64 brute force", not right)

    start = time.perf_counter()
    som.fit(rows)
    fit, predict, copies = time.perf_counter() - start, 0.0, 1
    while predict < _LONG_ENOUGH and copies < _MOST_COPIES:
        copies *= 4
        many, start = np.tile(rows, (copies, 1)), time.perf_counter()
        som.predict(many)
        predict = time.perf_counter() - start
    yield Finding(
        f"  timing    {_FEATURES} features, {_SIDE} x {_SIDE} map: fits {_ROWS:,} rows in"
        f" {1e3 * fit:,.0f} ms, predicts {copies * _ROWS / predict:,.0f} rows a second"
    )
