"""A stream's answers, written so that they can always be cut back to what its saved state has learned."""

import csv
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from io import FileIO, StringIO
from pathlib import Path
from typing import NamedTuple

from gsom.atomic import replacing
from gsom.errors import SettingError
from gsom.io.formulas import as_text

_CHECKED_BYTES = 2**16


class Extent(NamedTuple):
    """A file's length, and a checksum of its two ends by which it is known again under any name."""

    size: int
    checksum: int


class AnswerFile:
    """A .csv or .tsv file, or for `-` standard output, which cannot be cut back. Nor can a pipe or device.

    The first `write` replaces whatever is there, unless `reopen` has taken the file up.
    """

    def __init__(self, path: Path, header: Sequence[str]) -> None:
        self.path, self._delimiter = path, "\t" if path.suffix.lower() == ".tsv" else ","
        self._header = self._lines([as_text(header)])
        self._file: FileIO | None = None
        self._on_disk = str(path) != "-" and (path.is_file() or not path.exists())
        self.size = 0

    def reopen(self, held: Extent | None, own_columns: Sequence[str]) -> int:
        """Go on with the file, if any. If it starts with `held`, cut it to that. Gives the lines cut."""
        if not (self._on_disk and self.path.is_file()):
            return 0
        file, cut = self._open(), 0
        if held is not None and held.size < self.size and self._extent(held.size) == held:
            file.seek(held.size)
            cut = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
            self.cut_to(held.size)
        if self.size:
            ending = self._delimiter.join(own_columns).encode()
            if not self._read(0, _CHECKED_BYTES).partition(b"\n")[0].rstrip().endswith(ending):
                raise SettingError(
                    f"{self.path} holds other columns than these answers; write to another file"
                )
            self._header = "" if self._read(self.size - 1, 1) == b"\n" else "\n"
        return cut

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        """The rows are with the operating system when this returns."""
        text = self._header + self._lines(rows)
        if str(self.path) == "-":
            sys.stdout.write(text)
            sys.stdout.flush()
        elif self._file is None and self._on_disk:
            with replacing(self.path) as scratch:
                scratch.write_bytes(text.encode())
            self._open()
        else:
            self._file = self._file or FileIO(self.path, "a")
            rest = memoryview(text.encode())
            try:
                while rest:
                    done = self._file.write(rest) or 0
                    rest, self.size = rest[done:], self.size + done
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.path)) from None
        self._header = ""

    def cut_to(self, size: int) -> None:
        if self._on_disk and self._file is not None:
            self.size = self._file.truncate(size)

    def secured(self) -> Extent | None:
        """Wait until all is on the disk. None if there is no file."""
        if not self._on_disk or self._file is None:
            return None
        os.fsync(self._file.fileno())
        return self._extent(self.size)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _open(self) -> FileIO:
        self._file = FileIO(self.path, "a+")
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SettingError(f"another stream is writing to {self.path}") from None
            except OSError:
                pass  # some network file systems have no locks
        self.size = self._file.seek(0, os.SEEK_END)
        return self._file

    def _extent(self, size: int) -> Extent:
        count = min(size, _CHECKED_BYTES)
        return Extent(size, zlib.crc32(self._read(0, count) + self._read(size - count, count)))

    def _read(self, start: int, count: int) -> bytes:
        assert self._file is not None
        self._file.seek(start)
        return self._file.read(count)

    def _lines(self, rows: Iterable[Sequence[object]]) -> str:
        text = StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator="\n").writerows(rows)
        return text.getvalue()
