"""Holds a compiled kernel against its torch definition before it is trusted with a job."""

import os
import platform
import shutil
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.devices import card_of, first_line, ignoring_default_device, moved
from gsom.grid import CPU
from gsom.kernels.cache import checks_folder, digest, source_digest

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Check:
    """How to check one function of a family. The family's `checks.py` has one for each, in `CHECKS`.

    Attributes:
        example: Takes a variant, unpacked, and gives small, awkward arguments on the CPU: the same each time.
            They must need no other compiled code than a real call of that variant does.
        variant: Takes a real call's arguments, and gives a tuple of what selects compiled code, such as a
            dtype. It runs on every call, so it reads no tensor's values.
        usual: The variants that `gsom doctor` checks.
        tolerance: The relative error allowed in floats, of the result and of arguments changed in place.
        size: Takes a real call's arguments, and gives how many numbers the definition would hold. Only a
            function whose Numba kernel gives the definition's very bits has one: see `postponing`.
    """

    example: Callable[..., tuple[Any, ...]]
    variant: Callable[..., tuple[Hashable, ...]] = lambda *_: ()
    usual: Sequence[tuple[Hashable, ...]] = ((),)
    tolerance: float = 1e-9
    size: Callable[..., int] | None = None


class Verdict(NamedTuple):
    """`fault` says why a kernel must not be used. It is `wrong` if it ran, and disagreed."""

    fault: str | None = None
    wrong: bool = False


_WRONG = Verdict("it disagrees with the torch definition", wrong=True)


@ignoring_default_device
def compare(
    kernel: Kernel, definition: Kernel, check: Check, variant: tuple[Hashable, ...], device: torch.device
) -> Verdict:
    """Run `kernel` on `device` and `definition` on the CPU, each on its own copy of the example."""
    with torch.inference_mode(False):
        arguments, own = check.example(*variant), moved(check.example(*variant), device)
        expected = list(_numbers((definition(*arguments), arguments)))
        try:
            found = list(_numbers((kernel(*own), own)))
        except MemoryError, torch.OutOfMemoryError:
            raise
        except Exception as error:  # compilers and drivers fail in too many ways to list
            return cannot_build(error)
    agrees = len(found) == len(expected) and all(
        _close(one, other, check.tolerance) for one, other in zip(found, expected, strict=True)
    )
    return Verdict() if agrees else _WRONG


def cannot_build(error: Exception) -> Verdict:
    return Verdict(f"it cannot build: {type(error).__name__}: {first_line(error)}")


def _numbers(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, Tensor):
        yield value.to(CPU).numpy()
    elif isinstance(value, np.ndarray | np.generic | int | float):
        yield np.asarray(value)
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _numbers(part)


def _close(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    return np.allclose(found, expected, tolerance, tolerance * 1e-3, equal_nan=True)


class Record:
    """The file that remembers one verdict, for one kind of device and one set of sources and libraries.

    That a kernel cannot build is not kept, since installing a compiler may cure it.
    """

    def __init__(
        self, family: str, backend: str, kernel: Kernel, variant: tuple[Hashable, ...], device: torch.device
    ) -> None:
        libraries = torch.__version__, getattr(sys.modules.get(backend), "__version__", None)
        name = getattr(kernel, "__module__", None), getattr(kernel, "__qualname__", None)
        key = digest([source_digest(family, backend), libraries, name, variant, _kind_of(device, backend)])
        folder = checks_folder()
        self._file: Path | None = folder and folder / "checks" / f"{family}-{backend}-{key}"

    def read(self) -> Verdict | None:
        with suppress(OSError):
            text = self._file.read_bytes() if self._file else b""
            return {b"agrees": Verdict(), b"disagrees": _WRONG}.get(text)
        return None

    def write(self, verdict: Verdict) -> None:
        if self._file is None:
            return
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            if verdict.fault is None or verdict.wrong:
                self._file.write_bytes(b"disagrees" if verdict.wrong else b"agrees")
            else:
                self._file.unlink(missing_ok=True)


def _kind_of(device: torch.device, backend: str) -> tuple[object, ...]:
    if backend == "numba":
        from llvmlite import binding

        chosen = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
        return platform.machine(), binding.get_host_cpu_name(), *chosen
    compiler = (
        os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    )  # builds Triton's launcher
    return card_of(device) if device.type == "cuda" else None, compiler
