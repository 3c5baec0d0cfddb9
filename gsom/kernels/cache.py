"""What kernels keep on disk between runs: compiled code, and the results of their checks."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_KERNELS = Path(__file__).parent


@cache
def source_digest(family: str, backend: str) -> str:
    """Changes with any file that a family's kernels may be built from."""
    other = "triton" if backend == "numba" else "numba"
    own = [file for file in (_KERNELS / family).glob("*.py") if not file.name.startswith(other)]
    shared = [_KERNELS / name for name in ("genes.py", "numba_tools.py", "search/contract.py")]
    return digest(file.read_text("utf-8") for file in sorted({*own, *shared}))


def digest(texts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(texts)).encode()).hexdigest()[:16]


def checks_folder() -> Path | None:
    """Where the results of checks go; None if nothing can be written."""
    return _first_writable(os.environ.get("GSOM_CACHE_DIR"), _users_folder(), _KERNELS / "__pycache__")


def numba_folder() -> Path | None:
    """Where Numba's machine code goes; None if nothing can be written."""
    chosen = os.environ.get("NUMBA_CACHE_DIR"), os.environ.get("GSOM_CACHE_DIR")
    return _first_writable(*chosen, _KERNELS / "__pycache__", _users_folder())


def _users_folder() -> Path | None:
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return base / "gsom" if base.is_absolute() else None  # a user may have no home


@cache
def _first_writable(*folders: str | Path | None) -> Path | None:
    for folder in map(Path, filter(None, folders)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None
