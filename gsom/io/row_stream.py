"""Rows of a table as they come. The first lines settle the layout; a bad line costs only itself."""

import csv
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsom.errors import InputError
from gsom.io import layout
from gsom.io.layout import Layout, TextFormat
from gsom.io.lines import arriving_lines
from gsom.io.tables import Cells, Table, open_table

_HEAD_LINES, _FEW_ROWS, BATCH_ROWS = 200, 20, 500
_PAUSES = 10  # about two seconds
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_BINARY_SUFFIXES = (
    ".npy",
    ".parquet",
    ".pq",
    ".xlsx",
    ".xls",
    ".ods",
    ".npz",
    ".zip",
    ".bz2",
    ".xz",
    ".gsom",
)


class Batch(NamedTuple):
    """Some rows, which may be none. `names` are their IDs, or else their line numbers."""

    features: np.ndarray
    names: Iterable[object]
    complaints: list[str]


def open_stream(path: Path, text_format: TextFormat) -> Table:
    """A `LineTable`, unless the file is Parquet, .npy or another kind that has no lines."""
    return open_table(path) if path.suffix.lower() in _BINARY_SUFFIXES else LineTable(path, text_format)


class LineTable(Table):
    """Text with one row a line. As a `Table` it holds the first rows, enough to choose columns."""

    def __init__(self, path: Path, text_format: TextFormat) -> None:
        self._arrivals = arriving_lines(path, text_format.encoding)
        self._head: list[str] = []
        path = Path("standard input") if str(path) == "-" else path
        pauses = 0
        for lines in self._arrivals:
            self._head += lines
            if len(self._head) >= text_format.skip + _HEAD_LINES:
                break
            # A slow source must not wait long, but a word in its first row may be a fault, not a column.
            if not lines and (head := self._rows_so_far(path, text_format)):
                pauses += 1
                if len(head) > 2 or pauses > _PAUSES or all(map(layout.LOOKS_NUMERIC.fullmatch, head[0])):
                    break
        self._layout = found = self._find_layout(path, text_format)
        if not found.head:
            raise InputError(f"{path} has a header but no rows")
        super().__init__(path, found.header, list(zip(*found.head, strict=True)))
        # Files use semicolons because the comma is taken.
        self._decimal_comma = found.decimal == "," or (found.decimal is None and found.separator == ";")
        if found.titles:
            self.notes.append(f"Lines skipped above the table: {found.titles}")

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, keep_empty_rows: bool) -> Cells:
        """Only which columns hold numbers. A stray word among them is left for `batches` to report."""
        rows = len(self._layout.head)
        block, words = np.full((rows, len(numbers)), np.nan), {}
        for slot, place in enumerate(numbers):
            filled = [row for row, cell in enumerate(self.sample[place]) if not _is_gap(cell)]
            if layout.mostly_numbers([self.sample[place][row] for row in filled]) or (
                not filled and rows < _FEW_ROWS
            ):
                block[:, slot] = 0
            elif filled:
                first = (row for row in filled if not layout.LOOKS_NUMERIC.fullmatch(self.sample[place][row]))
                words[slot] = len(filled), next(first)
        return Cells(block, words, [np.array(self.sample[place], object) for place in texts])

    def cell(self, row: int, column: int) -> tuple[str, str]:
        return f"row {row + 1}", self.sample[column][row]

    def batches(self, places: Sequence[int], id_: int | None, largest: float) -> Iterator[Batch]:
        """The columns at `places`, to the end of the input. A pause gives an empty batch."""
        number = self._layout.first
        for lines in chain([self._head[number:]], self._arrivals):
            for start in range(0, len(lines) or 1, BATCH_ROWS):
                some = lines[start : start + BATCH_ROWS]
                arguments = some, number + 1, places, id_, largest
                yield self._all_at_once(*arguments) or self._one_by_one(*arguments)
                number += len(some)

    def _all_at_once(
        self, lines: list[str], first: int, places: Sequence[int], id_: int | None, largest: float
    ) -> Batch | None:
        """Much faster than `_one_by_one`, but None unless every line is plain and whole."""
        separator, text = self._layout.separator, "".join(lines)
        if (
            self._decimal_comma
            or not text.isascii()
            or not 0 < len(text) < layout.LONGEST_LINE
            or '"' in text
            or "\0" in text
            or any(not line or line.count(separator) != self._layout.width - 1 for line in lines)
        ):
            return None
        try:
            rows = np.loadtxt(lines, delimiter=separator, usecols=places, comments=None, ndmin=2)
        except ValueError:
            return None
        if len(rows) != len(lines) or (np.abs(rows) > largest).any():
            return None
        if id_ is None:
            return Batch(rows, range(first, first + len(rows)), [])
        return Batch(rows, [line.split(separator, id_ + 1)[id_].strip() for line in lines], [])

    def _one_by_one(
        self, lines: list[str], first: int, places: Sequence[int], id_: int | None, largest: float
    ) -> Batch:
        rows, names, complaints = [], [], []
        for number, line in enumerate(lines, first):
            try:
                if cells := self._cells(line):
                    name = number if id_ is None else _text(cells[id_])
                    rows.append([self._number(cells[place], place, largest) for place in places])
                    names.append(name)
            except InputError as error:
                complaints.append(f"line {number} {error}")
        return Batch(np.array(rows, np.float64).reshape(-1, len(places)), names, complaints)

    def _cells(self, line: str) -> list[str]:
        """No cells for a line with nothing in it."""
        separator, width = self._layout.separator, self._layout.width
        if len(line) >= layout.LONGEST_LINE:
            raise InputError(f"is past the limit of {layout.LONGEST_LINE:,} characters")
        cells = line.split(separator)
        if '"' in line:
            try:
                cells = next(csv.reader([line, ""], delimiter=separator, skipinitialspace=separator != " "))
            except csv.Error as error:
                raise InputError(f"cannot be split into cells: {error}") from None
            if _has_open_quote(line) and len(cells) != len(line.split(separator)):
                raise InputError("opens a quote that is not closed")
        if not "".join(cells).strip():
            return []
        if len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(f"has {len(cells)} cell{'s' * (len(cells) != 1)} instead of {width}")
        return cells

    def _number(self, cell: str, place: int, largest: float) -> float:
        digits = cell
        if self._decimal_comma:  # a point may then mark thousands, so it is made unreadable
            digits = (cell.replace(".", "x") if self._layout.decimal else cell).replace(",", ".")
        try:
            if not abs(value := float(digits.replace("_", "x"))) > largest:
                return value
            fault = f"past the limit of {largest:g}"
        except ValueError:
            if _is_gap(cell):
                return math.nan
            fault = "not a number"
            if layout.COMMA_NUMBER.fullmatch(cell.strip()):
                fault += " (pass --decimal , if its comma is a decimal mark)"
        raise InputError(f"holds {cell.strip()[:60]!r} in column {self.names[place]!r}, which is {fault}")

    def _rows_so_far(self, path: Path, text_format: TextFormat) -> list[list[str]]:
        try:
            head = self._find_layout(path, text_format).head
        except InputError:
            return []
        return head if any(layout.LOOKS_NUMERIC.fullmatch(cell) for row in head for cell in row) else []

    def _find_layout(self, path: Path, text_format: TextFormat) -> Layout:
        lines = self._head[: text_format.skip + _HEAD_LINES]
        # A quote that is not closed would swallow the lines after it.
        text = "".join(
            f"{line.replace(chr(34), chr(39)) if _has_open_quote(line) else line}\n" for line in lines
        )
        if any(_NOT_TEXT.search(line) for line in [*filter(None, lines[text_format.skip :])][:1]):
            raise InputError(f"{path} is not {text_format.encoding} text; try another --encoding")
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "head")
            copy.write_text(text, layout.ENCODINGS[text_format.encoding], errors="replace")
            try:
                return layout.find_layout(copy, text_format)
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(path))) from None
            except csv.Error as error:
                raise InputError(f"{path} has a huge cell in its first lines: {error}") from error


def _is_gap(cell: str) -> bool:
    return layout.is_gap(cell := cell.strip()) or cell.lower() == "none"


def _has_open_quote(line: str) -> bool:
    return line.count('"') % 2 == 1


def _text(cell: str) -> str:
    if _NOT_TEXT.search(cell):
        raise InputError("has an ID that is not text in this --encoding")
    return cell.strip()
