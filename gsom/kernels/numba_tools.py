"""How every Numba kernel is compiled, cached and given threads."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import torch

from gsom.kernels.cache import numba_folder, source_digest

_config: Any = numba.config
# Numba's fallback thread pool aborts the process if two threads enter it at once.
_turn = threading.Lock()


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached in a folder that is named after all the sources of the function's family.

    Numba itself watches only the file that defines a function, and would keep stale code from the others.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        folder, family = numba_folder(), function.__module__.split(".")[2]
        before = _config.CACHE_DIR
        _config.CACHE_DIR = str(folder / f"{family}-{source_digest(family, 'numba')}") if folder else before
        try:
            return numba.njit(**options, cache=folder is not None)(function)
        finally:
            _config.CACHE_DIR = before

    return decorate


def in_parallel(loop: Callable[..., None], *arguments: Any) -> None:
    """Call a `parallel=True` kernel on as many threads as torch has, and leave both settings as they were."""
    threads = torch.get_num_threads()
    with _turn:
        before = numba.get_num_threads()  # the first call starts Numba's pool, which resets OpenMP's count
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        numba.set_num_threads(min(threads, _config.NUMBA_NUM_THREADS))
        try:
            loop(*arguments)
        finally:
            numba.set_num_threads(before)


def _free_the_turn() -> None:
    global _turn
    _turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_the_turn)  # the thread that held it is not in the child
