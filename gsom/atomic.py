"""Writing a file so that a failure, or a kill, leaves the previous one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`; if the block ends well, move it onto `path` in one step."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        # /dev/stdout and its like hold nothing to protect, and must not be replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    scratch = _create_scratch(target)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def require_writable(path: PathLike) -> None:
    """Raise now the OSError that `replacing(path)` would raise after the work is done."""
    if not (Path(path).is_char_device() or Path(path).is_fifo()):
        _create_scratch(Path(path).resolve()).unlink()


def _create_scratch(target: Path) -> Path:
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    return scratch
