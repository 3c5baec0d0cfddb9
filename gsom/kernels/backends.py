"""Picks the back end for a device, and falls back to the torch definition if a kernel cannot build."""

import os
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import torch

from gsom.errors import GsomError, require_choice

BACKENDS = ("torch", "numba", "triton")
_broken: set[tuple[str, str]] = set()
# Numba's fallback thread pool aborts the process if two threads enter it at once.
_numba_turn = threading.RLock()


def backend_for(device: torch.device) -> str:
    """Triton on CUDA and Numba on the CPU, unless the GSOM_BACKEND variable names another."""
    if forced := os.environ.get("GSOM_BACKEND"):
        require_choice("GSOM_BACKEND", forced, BACKENDS)
        return forced
    return "triton" if device.type == "cuda" else "numba"


def run(family: str, function: str, device: torch.device, *arguments: Any) -> Any:
    """Call `function` of the module `gsom.kernels.<family>.<back end>_backend`.

    A back end that was asked for by name never falls back, so tests cannot pass on the wrong one.
    """
    backend = backend_for(device)
    if backend != "torch" and (family, backend) not in _broken:
        try:
            with _numba_turn if backend == "numba" else nullcontext():
                return _find(family, backend, function)(*arguments)
        except (GsomError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # compilers and drivers fail in too many ways to list
            if os.environ.get("GSOM_BACKEND"):
                raise
            _broken.add((family, backend))
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            message = f"gsom cannot use its {backend} {family} kernel ({cause}); using torch, which is slower"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return _find(family, "torch", function)(*arguments)


def is_compiled(family: str, device: torch.device) -> bool:
    backend = backend_for(device)
    return backend != "torch" and (family, backend) not in _broken


def _find(family: str, backend: str, function: str) -> Callable[..., Any]:
    return getattr(import_module(f"gsom.kernels.{family}.{backend}_backend"), function)
