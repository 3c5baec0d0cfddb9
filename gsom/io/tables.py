"""Reading CSV, TSV, gzip, Parquet and .npy files as named columns."""

import csv
import gzip
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gsom.errors import InputError
from gsom.features.columns import Column, text_column
from gsom.features.frames import columns_of
from gsom.features.kinds import typed
from gsom.io import layout, sql
from gsom.io.atomic import PathLike
from gsom.io.layout import TextFormat

_FOREIGN_SUFFIXES = (".xlsx", ".xls", ".ods", ".npz", ".zip", ".bz2", ".xz", ".json", ".pkl", ".gsom")
# What a row of a text file can be.
_WHOLE, _BLANK, _SEPARATORS_ONLY, _SHORT, _LONG, _OPEN_QUOTE = range(6)


@dataclass
class Cells:
    """Columns as read. `numbers` is `(rows, k)` with NaN for gaps, and `texts` holds `(rows,)` strings.

    `words` has an entry for each column of `numbers` that holds other text: its count and its first row.
    """

    numbers: np.ndarray
    words: dict[int, tuple[int, int]]
    texts: list[np.ndarray]


class Table(ABC):
    """A file of columns. One without names of its own (`named` is False) has column1, column2, ...

    `sample` holds the first cells of each column as text, and `notes` what the reader has to tell the user.
    """

    row_count: int | None = None  # where it is known without reading

    def __init__(self, path: Path, header: Sequence[str] | None, sample: Sequence[Sequence[str]]) -> None:
        self.path, self.sample = path, sample
        self.named = header is not None
        self.notes: list[str] = []
        given = [*(header or ()), *[""] * len(sample)]
        self.names = [tidy(given[place]) or unnamed(place) for place in range(len(sample))]
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}; give each its own name")

    def pieces(self) -> Iterator["Table"]:
        """The rows in order, as tables that each fit in memory."""
        yield self

    @abstractmethod
    def read(self, numbers: Sequence[int], texts: Sequence[int], *, keep_empty_rows: bool) -> Cells:
        """The columns at the places `numbers` as numbers, and those at `texts` as they are written."""

    @abstractmethod
    def cell(self, row: int, column: int) -> tuple[str, str]:
        """Where a row of the last `read` is, in words, and the text of one of its cells."""


def open_table(path: PathLike, text_format: TextFormat | None = None) -> Table:
    from gsom.io.binary_tables import ArrayTable, ParquetTable

    path = Path(path)
    if path.is_dir():
        return ParquetTable(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or device, not a file")
    path.open("rb").close()  # a missing or unreadable file gets the system's own error
    suffix = path.suffix.lower()
    if suffix in _FOREIGN_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file; save the table as CSV, TSV, Parquet or .npy")
    if suffix == ".npy":
        return ArrayTable(path)
    return ParquetTable(path) if suffix in (".parquet", ".pq") else _TextTable(path, text_format)


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def unnamed(place: int) -> str:
    return f"column{place + 1}"


class _TextTable(Table):
    def __init__(self, path: Path, text_format: TextFormat | None) -> None:
        self._format = text_format or TextFormat()
        with _text_errors(path, self._format):
            self._layout = found = layout.find_layout(path, self._format)
            if layout.is_gzip(path):
                with gzip.open(path) as file:
                    file.seek(0, 2)  # checks the checksum: DuckDB reads a cut-off file as a shorter table
        if not found.head:
            raise InputError(f"{path} has a header but no rows")
        super().__init__(path, found.header, list(zip(*found.head, strict=True)))
        if found.titles:
            self.notes.append(f"Lines skipped above the table: {found.titles}")

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, keep_empty_rows: bool) -> Cells:
        decimal = self._layout.decimal or "."
        wanted = [as_number(f"c{place}", decimal, self.sample[place]) for place in numbers]
        wanted += [as_text(f"c{place}") for place in texts]
        with sql.connection(f"{self.path} cannot be read") as database:
            database.execute("PRAGMA disable_optimizer")  # it has nothing to gain, and is slow on wide tables
            *columns, kinds = select(database, [*wanted, self._row_kind()], self._source())
        self._require_whole_rows(kinds)
        kept = (kinds == _WHOLE) | (kinds == _OPEN_QUOTE)
        if keep_empty_rows and kept.any():
            last = len(kept) - kept[::-1].argmax()
            kept[:last] |= kinds[:last] == _SEPARATORS_ONLY
        self._kept = np.flatnonzero(kept)
        if not kept.all():
            columns = [column[kept] for column in columns]
        cells = gather(columns, len(numbers))
        if self._layout.decimal is None and self._has_late_decimal_comma(cells, numbers):
            self._layout = replace(self._layout, decimal=",")
            return self.read(numbers, texts, keep_empty_rows=keep_empty_rows)
        if dropped := int((~kept & (kinds == _SEPARATORS_ONLY)).sum()):
            self.notes.append(f"Rows of bare separators skipped: {dropped:,}")
        return cells

    def cell(self, row: int, column: int) -> tuple[str, str]:
        line, cells = self._record(int(self._kept[row]))
        return f"row {row + 1} (line {line})", "".join(cells[column : column + 1]).strip()

    def _source(self) -> str:
        # One column more than the table's shows rows that are too long; padding shows those too short.
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(self._layout.width + 1))
        return f"""read_csv(
            {sql.one_file(self.path)}, auto_detect=false, header=false, skip={self._layout.first},
            columns={{{columns}}}, delim={sql.literal(self._layout.separator)}, quote='"', escape='"',
            encoding='{self._format.encoding}', max_line_size={4 * layout.LONGEST_LINE},
            compression='{"gzip" if layout.is_gzip(self.path) else "none"}', hive_partitioning=false,
            nullstr=chr(1), null_padding=true, strict_mode=false, parallel=false)"""

    def _row_kind(self) -> str:
        width = self._layout.width
        last, separator = f"c{width - 1}", sql.literal(self._layout.separator)
        everything = ", ".join(f"c{place}" for place in range(width))
        return f"""(CASE
            WHEN trim(c{width}) <> '' THEN {_LONG}
            WHEN CASE WHEN trim(c0) = '' THEN trim(concat({everything})) = '' END
                THEN if({last} IS NULL, {_BLANK}, {_SEPARATORS_ONLY})
            WHEN {last} IS NULL THEN {_SHORT}
            WHEN contains({last}, chr(10))
                THEN if(len(split({last}, {separator})) >= {width}, {_OPEN_QUOTE}, {_WHOLE})
            ELSE {_WHOLE} END)::TINYINT"""

    def _require_whole_rows(self, kinds: np.ndarray) -> None:
        broken = (kinds == _SHORT) | (kinds == _LONG)
        broken[-1:] |= kinds[-1:] == _OPEN_QUOTE
        if broken.any():
            line, cells = self._record(int(broken.argmax()))
            if "\n" in cells[-1]:
                raise InputError(f"{self.path}: line {line} opens a quote that is not closed")
            found = layout.cell_count(len(cells))
            raise InputError(f"{self.path}: line {line} has {found} instead of {self._layout.width}")

    def _has_late_decimal_comma(self, cells: Cells, numbers: Sequence[int]) -> bool:
        """The first rows held whole numbers only, so the first fraction settles the decimal mark."""
        late = [
            (row, numbers[place]) for place, (_, row) in cells.words.items() if row >= len(self._layout.head)
        ]
        text = self.cell(*min(late))[1] if late else ""
        return self._layout.separator == ";" and bool(layout.COMMA_NUMBER.fullmatch(text))

    def _record(self, number: int) -> tuple[int, list[str]]:
        """The line on which a row starts, and its cells. Only messages need this second look at the file."""
        separator = self._layout.separator
        with _text_errors(self.path, self._format):
            lines = layout.read_lines(self.path, self._format.encoding)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
            rows = filter(None, islice(reader, self._layout.first, None))
            cells = next(islice(rows, number, None), [""])
        return reader.line_num - "".join(cells).rstrip("\r\n").count("\n"), cells


@contextmanager
def _text_errors(path: Path, text_format: TextFormat) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        others = " or ".join(name for name in layout.ENCODINGS if name != text_format.encoding)
        raise InputError(f"{path} is not {text_format.encoding} text; try --encoding {others}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error
    except csv.Error as error:
        raise InputError(f"{path} has a quote that is not closed, or a huge cell: {error}") from error


def as_number(cell: str, decimal: str, sample: Sequence[str]) -> str:
    """SQL for the cell's number: NaN for a gap, NULL for other text; 1 and 0 for True and False."""
    # Beside decimal commas a point may mark thousands, so it is made unreadable.
    digits = cell if decimal == "." else f"replace(replace({cell}, '.', 'x'), ',', '.')"
    if layout.is_true_or_false(sample):
        digits = f"CASE lower(trim({cell})) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {digits} END"
    gaps = ", ".join(map(sql.literal, (*layout.GAP_WORDS, "none")))
    gap = f"if(list_contains([{gaps}], lower({as_text(cell)})), 'nan'::DOUBLE, NULL)"
    return f"coalesce(TRY_CAST({digits} AS DOUBLE), {gap})"


def as_text(cell: str) -> str:
    return f"coalesce(trim({cell}), '')"


def select(database: Any, wanted: list[str], source: str) -> list[np.ndarray]:
    selection = ", ".join(f"{expression} AS v{place}" for place, expression in enumerate(wanted))
    return list(database.execute(f"SELECT {selection} FROM {source}").fetchnumpy().values())


def gather(columns: list[np.ndarray], count: int) -> Cells:
    """The first `count` columns are numbers, masked where they hold other text."""
    dtype = np.result_type(np.float32, *{column.dtype for column in columns[:count]})
    numbers, words = np.empty((len(columns[0]), count), dtype), {}
    for place, column in enumerate(columns[:count]):
        numbers[:, place] = np.ma.filled(column, np.nan)
        if np.ma.is_masked(column):
            mask = np.ma.getmaskarray(column)
            words[place] = int(mask.sum()), int(mask.argmax())
    return Cells(numbers, words, [np.asarray(column, object) for column in columns[count:]])


def read_table(table: Any) -> dict[str, Column]:
    """Any table as named columns, each of its own kind."""
    if isinstance(table, str | Path):
        table = open_table(table)
    if isinstance(table, Table):
        texts = table.read([0], range(len(table.names)), keep_empty_rows=True).texts
        columns = [text_column(name, cells) for name, cells in zip(table.names, texts, strict=True)]
    else:
        columns = columns_of(table)
    return {column.name: typed(column) for column in columns}
