"""Lines from a file or a pipe, as they come."""

import codecs
import gzip
import io
import queue
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gsom.errors import InputError
from gsom.io.layout import ENCODINGS, LONGEST_LINE, is_gzip

_CHUNK_BYTES = 2**16
_PATIENCE = 0.2  # seconds


def arriving_lines(path: Path, encoding: str) -> Iterator[list[str]]:
    """The whole lines that have arrived, without their ends; `-` is standard input.

    A pause in the input gives an empty list, so the caller is never kept waiting. Bytes that are not text
    become lone surrogates. A line past `LONGEST_LINE` is cut to that length.
    """
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(ENCODINGS[encoding])("surrogateescape"), translate=True
    )
    rest = ""
    try:
        for chunk in _chunks(path):
            *lines, rest = (rest + decoder.decode(chunk)).split("\n")
            rest = rest[:LONGEST_LINE]
            if lines or not chunk:
                yield lines
        if rest := rest + decoder.decode(b"", final=True):
            yield rest.split("\n")
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text; try another `encoding`") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error


def _chunks(path: Path) -> Iterator[bytes]:
    if path.is_file() and str(path) != "-":
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield from iter(lambda: file.read1(_CHUNK_BYTES), b"")
        return
    arrivals: queue.Queue[bytes | OSError] = queue.Queue(16)
    source = sys.stdin.fileno() if str(path) == "-" else path
    threading.Thread(target=_listen, args=(source, arrivals), daemon=True).start()
    while True:
        with suppress(queue.Empty):
            chunk = arrivals.get(timeout=_PATIENCE)
            if isinstance(chunk, OSError):
                raise chunk
            if not chunk:
                return
            yield chunk
            continue
        yield b""


def _listen(source: int | Path, arrivals: queue.Queue[bytes | OSError]) -> None:
    try:
        # Unbuffered: a buffer's lock, held by this thread, would stop Python from exiting.
        with io.FileIO(source, closefd=isinstance(source, Path)) as pipe:
            while chunk := pipe.read(_CHUNK_BYTES):
                arrivals.put(chunk)
        arrivals.put(b"")
    except OSError as error:
        arrivals.put(error)
