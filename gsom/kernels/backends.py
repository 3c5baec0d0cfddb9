"""Picks the back end of each call. A compiled kernel is used only once it has passed its check."""

import os
import warnings
from collections.abc import Hashable
from functools import cache
from importlib import import_module
from typing import Any

import torch

from gsom.errors import SettingError, require_choice
from gsom.kernels.checking import Check, Kernel, Record, Verdict, cannot_build, compare
from gsom.kernels.postponing import allowance

BACKENDS = ("torch", "numba", "triton")
Variant = tuple[Hashable, ...]

_verdicts: dict[tuple[str, str, str, torch.device, Variant], Verdict] = {}
_warned: set[tuple[str, str]] = set()

if hasattr(os, "register_at_fork"):
    # OpenMP's threads are not in a forked child, which would wait for them for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def backend_for(device: torch.device) -> str:
    """Triton on CUDA and Numba on the CPU, unless the GSOM_BACKEND variable names another."""
    if forced := os.environ.get("GSOM_BACKEND"):
        require_choice("GSOM_BACKEND", forced, BACKENDS)
        return forced
    return "triton" if device.type == "cuda" else "numba"


def run(family: str, function: str, device: torch.device, *arguments: Any) -> Any:
    """Call `function` of the module `gsom.kernels.<family>.<back end>_backend`.

    The back end is settled before the call. What the call then raises is the caller's: a kernel that works in
    place may have done half of its work, so nothing is run again.
    """
    check = checks_of(family)[function]
    if (
        allowance.seconds > 0
        and device.type == "cpu"
        and not os.environ.get("GSOM_BACKEND")
        and allowance.covers(check.size(*arguments) if check.size else None)
    ):
        return allowance.spend_on(_find(family, "torch", function), *arguments)
    backend = chosen_for_variant(family, function, device, check.variant(*arguments))
    return _find(family, backend, function)(*arguments)


def chosen(family: str, function: str, device: torch.device, *arguments: Any) -> str:
    """The back end that `run` takes for these arguments."""
    return chosen_for_variant(family, function, device, checks_of(family)[function].variant(*arguments))


def chosen_for_variant(family: str, function: str, device: torch.device, variant: Variant) -> str:
    """The device's back end if this variant of its kernel passes its check, and else "torch"."""
    backend = backend_for(device)
    if backend == "torch":
        return backend
    key = family, function, backend, device, variant
    verdict = _verdicts.get(key) or _verdicts.setdefault(key, verdict_on(*key))
    if (fault := verdict.fault) is None:
        return backend
    message = f"gsom cannot use its {backend} {family} kernel ({fault})"
    if os.environ.get("GSOM_BACKEND"):  # so that no test or timing passes on another back end
        raise SettingError(f"{message}, which GSOM_BACKEND asks for")
    if (family, backend) not in _warned:
        _warned.add((family, backend))
        warnings.warn(f"{message}; a slower way is used", RuntimeWarning, stacklevel=2)
    return "torch"


def verdict_on(
    family: str, function: str, backend: str, device: torch.device, variant: Variant, *, afresh: bool = False
) -> Verdict:
    """The result of a variant's check: from the disk, unless there is none or it is wanted `afresh`."""
    try:
        kernel = _find(family, backend, function)
    except Exception as error:  # the library is absent, or broken
        return cannot_build(error)
    if backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1" and device.type == "cpu":
        return Verdict()  # nothing is compiled
    check, record = checks_of(family)[function], Record(family, backend, kernel, variant, device)
    verdict = None if afresh else record.read()
    if verdict is None:
        verdict = compare(kernel, _find(family, "torch", function), check, variant, device)
        record.write(verdict)
    return verdict


@cache
def checks_of(family: str) -> dict[str, Check]:
    return import_module(f"gsom.kernels.{family}.checks").CHECKS


def _find(family: str, backend: str, function: str) -> Kernel:
    return getattr(_module(family, backend), function)


@cache
def _module(family: str, backend: str) -> object:
    return import_module(f"gsom.kernels.{family}.{backend}_backend")
