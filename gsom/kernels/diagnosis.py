"""Which back end each kernel family will use on a device, why, and what its checks say now."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import torch

from gsom.kernels import backends

FAMILIES = ("search", "online", "fuzzy", "breeding", "stream")
_ALWAYS_ON_THE_CPU = ("stream",)
_THROUGH_THE_CPU = ("online",)  # on a GPU without its kernel


class Diagnosis(NamedTuple):
    """`faults` has a line for each variant that must not be used. A `wrong` one ran, and disagreed."""

    family: str
    backend: str
    reason: str
    checked: int
    faults: list[str]
    wrong: bool


def diagnose(device: torch.device) -> Iterator[Diagnosis]:
    """Check the usual variants of every family afresh, whatever the disk remembers."""
    backend, on_gpu = backends.backend_for(device), device.type == "cuda"
    forced = bool(os.environ.get("GSOM_BACKEND"))
    reason = "GSOM_BACKEND asks for it" if forced else f"the default on {'CUDA' if on_gpu else 'the CPU'}"
    for family in FAMILIES:
        if on_gpu and family in _ALWAYS_ON_THE_CPU:
            yield Diagnosis(family, "the CPU's", "each row depends on the last", 0, [], False)
            continue
        verdicts = {
            f"{function}({', '.join(map(str, variant))})": backends.verdict_on(
                family, function, backend, device, variant, afresh=True
            )
            for function, check in backends.checks_of(family).items()
            for variant in (() if backend == "torch" else check.usual)
        }
        faults = [f"{name}: {verdict.fault}" for name, verdict in verdicts.items() if verdict.fault]
        wrong = any(verdict.wrong for verdict in verdicts.values())
        spare = "the CPU's" if on_gpu and family in _THROUGH_THE_CPU else "torch"
        if not faults:
            yield Diagnosis(family, backend, reason, len(verdicts), [], False)
        elif len(faults) < len(verdicts):
            yield Diagnosis(
                family, backend, f"{reason}; {spare} where it fails", len(verdicts), faults, wrong
            )
        else:
            causes = list(dict.fromkeys(str(verdict.fault) for verdict in verdicts.values()))
            yield Diagnosis(family, spare, f"{backend} fails every check", len(verdicts), causes, wrong)
