"""The DuckDB connection that reads and writes tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from gsom.chunks import chunk_rows
from gsom.errors import InputError

# DuckDB is never to fetch an extension, look at Python's variables or spill to the user's folder.
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # it would keep in memory all that was read
    "python_enable_replacements": False,
    "temp_directory": "",
}


@contextmanager
def connection(failure: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """An in-memory connection. Its errors become one line that starts with `failure`."""
    try:
        with duckdb.connect(config=_CONFIG) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # all that DuckDB leaves of what a signal's handler raised
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        lines = str(error).partition("\n\n")[0].partition("Possible ")[0].splitlines()
        cause = "; ".join(line for line in lines if line and not line.startswith("Original Line"))
        raise InputError(f"{failure}: {cause.partition('Error: ')[2][:300]}") from error


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def one_file(path: Path) -> str:
    """A literal that DuckDB takes for this local file alone, not for a pattern or an address."""
    return literal(re.sub(r"([*?[])", r"[\1]", str(path.absolute())))


def as_text(cell: str) -> str:
    return f"coalesce(trim({cell}), '')"


def select(database: duckdb.DuckDBPyConnection, wanted: Sequence[str], source: str) -> list[np.ndarray]:
    selection = ", ".join(f"{expression} AS v{place}" for place, expression in enumerate(wanted))
    return list(
        map(np.asanyarray, database.execute(f"SELECT {selection} FROM {source}").fetchnumpy().values())
    )


def side_by_side(columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """`(rows, columns)` numbers, filled a stretch at a time so that it stays in the cache."""
    block = np.empty((rows, len(columns)), np.result_type(np.float32, *{c.dtype for c in columns}))
    step = max(chunk_rows(len(columns), cached=True), 1024)
    for start in range(0, rows, step):
        for place, column in enumerate(columns):
            block[start : start + step, place] = np.asarray(column[start : start + step])
    return block
