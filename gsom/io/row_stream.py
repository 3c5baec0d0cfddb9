"""Rows of a table as they come. The first lines settle the layout; a bad line costs only itself."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsom.errors import InputError
from gsom.features.cells import cell_parser, decimal_mark, is_ambiguous, looks_numeric
from gsom.io import layout, workbooks
from gsom.io.bookmarks import Bookmark
from gsom.io.columns import rows_to_answer
from gsom.io.layout import Layout, TextFormat
from gsom.io.lines import arriving_lines
from gsom.io.table import TOTALS_NOTE, Table
from gsom.io.tables import open_table, require_text

_HEAD_LINES = 200
_SHEET_LINES = 2**20  # no spreadsheet has more
_PAUSES = 10  # about two seconds
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_BINARY_SUFFIXES = (".npy", ".parquet", ".pq", ".npz", ".zip", ".bz2", ".xz", ".gsom", *workbooks.SUFFIXES)


class Wanted(NamedTuple):
    """The places of the features and of the columns carried through. No number may pass `largest`."""

    features: Sequence[int]
    carried: Sequence[int]
    largest: float


class Batch(NamedTuple):
    """Some rows, which may be none, and the bookmark after them."""

    features: np.ndarray  # (rows, features), float64
    carried: list[Sequence[object]]  # a column of text for each that is carried; with none, the line numbers
    complaints: list[str]
    bookmark: Bookmark


def open_stream(path: Path, text_format: TextFormat) -> Table:
    """A `LineTable`, unless the file is Parquet, .npy or another kind that has no lines."""
    if path.is_dir() or path.suffix.lower() in _BINARY_SUFFIXES or text_format.sheet is not None:
        return open_table(path, text_format)
    if path.is_file() and not layout.is_gzip(path) and text_format.encoding != "utf-16":
        with path.open("rb") as file:
            require_text(path, file.readline(4096))
    return LineTable(path, text_format)


def batches(table: Table, wanted: Wanted, start: Bookmark) -> Iterator[Batch]:
    """From `start` to the end of the input. A pause in a pipe gives an empty batch."""
    if isinstance(table, LineTable):
        yield from table.batches(wanted, start)
        return
    bookmark, passed = start, 0
    for features, carried in _pieces(table, wanted):
        for part in _slices(max(start.lines - passed, 0), len(features), passed):
            rows = np.ascontiguousarray(features[part], np.float64)
            numbers = np.arange(passed + part.start, passed + part.stop) + 1
            names = [column[part] for column in carried] or [numbers]
            bookmark = bookmark.after(len(rows), rows.tobytes())
            kept = ~(np.abs(rows) > wanted.largest).any(1)
            complaints = [
                f"row {row} holds a value past the limit of {wanted.largest:g}" for row in numbers[~kept]
            ]
            yield Batch(rows[kept], [column[kept].tolist() for column in names], complaints, bookmark)
        passed += len(features)


def starts_with(table: Table, wanted: Wanted, bookmark: Bookmark) -> bool:
    """Whether a file still starts with what was read up to `bookmark`."""
    if isinstance(table, LineTable):
        return bookmark.starts(map(_content, arriving_lines(table.path, table.encoding)))
    pieces = _pieces(table, wanted._replace(carried=()))
    return bookmark.starts(np.ascontiguousarray(features, np.float64).tobytes() for features, _ in pieces)


def _pieces(table: Table, wanted: Wanted) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    for piece in table.pieces():
        texts = piece.columns(wanted.carried, wanted.carried) if wanted.carried else []
        yield rows_to_answer(piece, wanted.features, None).features, [column.labels() for column in texts]


def _slices(start: int, stop: int, passed: int) -> Iterator[slice]:
    """Short at first, so that TensorBoard shows the start of a stream; then long, for speed."""
    while start < stop:
        part = slice(start, start := min(start + min(max((passed + start) // 100, 200), 8192), stop))
        yield part


def _content(lines: Iterable[str]) -> bytes:
    """No end follows the last line, so that it may still be growing."""
    return "\n".join(["", *lines]).encode(errors="surrogatepass")


class LineTable(Table):
    """Text with one row a line. As a `Table` it holds the first rows, enough to choose columns."""

    def __init__(self, path: Path, text_format: TextFormat) -> None:
        self._arrivals = arriving_lines(path, text_format.encoding)
        self._head: list[str] = []
        self.is_file = str(path) != "-" and path.is_file()
        path = Path("standard input") if str(path) == "-" else path
        pauses = 0
        for lines in self._arrivals:
            self._head += lines
            if len(self._head) >= text_format.skip + _HEAD_LINES:
                break
            # A slow source must not wait long, but a word in its first row may be a fault, not a column.
            if not lines and (head := self._rows_so_far(path, text_format)):
                pauses += 1
                if len(head) > 2 or pauses > _PAUSES or all(map(looks_numeric, head[0])):
                    break
        self._layout = found = self._find_layout(path, text_format)
        if not found.head:
            raise InputError(f"{path} has a header but no rows")
        super().__init__(path, found.header, list(zip(*found.head, strict=True)))
        # Files use semicolons because the comma is taken.
        self.decimal = found.decimal or ("," if found.separator == ";" else None)
        self.notes += found.notes()
        self.encoding, self._format = text_format.encoding, text_format

    def batches(self, wanted: Wanted, start: Bookmark) -> Iterator[Batch]:
        parsers = [cell_parser(self.sample[place], self.decimal) for place in wanted.features]
        points = all((decimal_mark(self.sample[place]) or self.decimal) != "," for place in wanted.features)
        above = self._head[: self._layout.first]
        bookmark, passed = start if start.lines else start.after(len(above), _content(above)), 0
        arrivals = chain([self._head], self._arrivals)
        # A pipe's last line is known only after it has been answered.
        for lines in self._without_totals(arrivals, wanted, parsers) if self.is_file else arrivals:
            for part in _slices(max(bookmark.lines - passed, 0), len(lines), passed) if lines else [slice(0)]:
                some, first = lines[part], bookmark.lines + 1
                found = self._all_at_once(some, first, wanted) if points else None
                bookmark = bookmark.after(len(some), _content(some))
                yield Batch(*(found or self._one_by_one(some, first, wanted, parsers)), bookmark)
            passed += len(lines)

    def _without_totals(
        self, arrivals: Iterable[list[str]], wanted: Wanted, parsers: list[Callable[[str], float]]
    ) -> Iterator[list[str]]:
        """The lines of a file, up to a last row of totals. A resumed run then finds rows added above it."""
        before, count = list[str](), 0
        for lines, following in pairwise(chain(arrivals, [None])):
            assert lines is not None
            count += len(lines)
            if following is None and count <= _SHEET_LINES:
                last = max((n for n, line in enumerate(lines) if line.strip(' \t,;|"')), default=0)
                tail = (before + lines[: last + 1])[-_HEAD_LINES:]
                if self._is_totals(tail, wanted, parsers):
                    self.notes.append(TOTALS_NOTE)
                    lines = lines[:last]
            yield (before := lines)

    def _is_totals(self, tail: list[str], wanted: Wanted, parsers: list[Callable[[str], float]]) -> bool:
        """Whether the last of the file's last lines is a row that `Table.read` would leave out."""
        above, last = (
            np.abs(self._one_by_one(part, 0, wanted, parsers)[0]) for part in (tail[:-1], tail[-1:])
        )
        # Only a row that stands out is worth reading the file again for.
        if not (last > np.fmax.reduce(above, 0, initial=0)).any():
            return False
        try:
            whole = open_table(self.path, self._format)
            return whole.ends_in_totals(
                wanted.features, whole.columns(wanted.features, keep_empty_rows=False)
            )
        except InputError:
            return False

    def _all_at_once(
        self, lines: list[str], first: int, wanted: Wanted
    ) -> tuple[np.ndarray, list[Sequence[object]], list[str]] | None:
        """Much faster than `_one_by_one`, but None unless every line is plain and whole."""
        separator, text = self._layout.separator, "".join(lines)
        if (
            not text.isascii()
            or not 0 < len(text) < layout.LONGEST_LINE
            or '"' in text
            or "\0" in text
            or any(not line or line.count(separator) != self._layout.width - 1 for line in lines)
        ):
            return None
        try:
            rows = np.loadtxt(lines, delimiter=separator, usecols=wanted.features, comments=None, ndmin=2)
        except ValueError:
            return None
        if len(rows) != len(lines) or (np.abs(rows) > wanted.largest).any():
            return None
        carried: list[Sequence[object]] = [
            [line.split(separator, place + 1)[place].strip() for line in lines] for place in wanted.carried
        ]
        return rows, carried or [range(first, first + len(rows))], []

    def _one_by_one(
        self, lines: list[str], first: int, wanted: Wanted, parsers: list[Callable[[str], float]]
    ) -> tuple[np.ndarray, list[Sequence[object]], list[str]]:
        rows, names, complaints = [], [], []
        columns = list(zip(wanted.features, parsers, strict=True))
        for number, line in enumerate(lines, first):
            try:
                if cells := self._cells(line):
                    name = [_text(cells[place]) for place in wanted.carried]
                    rows.append(
                        [self._number(cells[place], place, parse, wanted.largest) for place, parse in columns]
                    )
                    names.append(name or [str(number)])
            except InputError as error:
                complaints.append(f"line {number} {error}")
        return (
            np.array(rows, np.float64).reshape(-1, len(columns)),
            list(zip(*names, strict=True)),
            complaints,
        )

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

    def _number(self, cell: str, place: int, parse: Callable[[str], float], largest: float) -> float:
        try:
            if not abs(value := parse(cell)) > largest:
                return value
            fault = f"past the limit of {largest:g}"
        except ValueError:
            fault = "not a number"
            if is_ambiguous(cell) or (looks_numeric(cell) and "," in cell):
                fault += " (pass `decimal=','` if its comma is a decimal mark, and `decimal='.'` if not)"
        raise InputError(f"holds {cell.strip()[:60]!r} in column {self.names[place]!r}, which is {fault}")

    def _rows_so_far(self, path: Path, text_format: TextFormat) -> list[list[str]]:
        try:
            head = self._find_layout(path, text_format).head
        except InputError:
            return []
        return head if any(looks_numeric(cell) for row in head for cell in row) else []

    def _find_layout(self, path: Path, text_format: TextFormat) -> Layout:
        lines = self._head[: text_format.skip + _HEAD_LINES]
        # A quote that is not closed would swallow the lines after it.
        text = "".join(
            f"{line.replace(chr(34), chr(39)) if _has_open_quote(line) else line}\n" for line in lines
        )
        if any(_NOT_TEXT.search(line) for line in [*filter(None, lines[text_format.skip :])][:1]):
            raise InputError(f"{path} is not {text_format.encoding} text; try another `encoding`")
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "head")
            copy.write_text(text, layout.ENCODINGS[text_format.encoding], errors="replace")
            try:
                return layout.find_layout(copy, text_format)
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(path))) from None
            except csv.Error as error:
                raise InputError(f"{path} has a huge cell in its first lines: {error}") from error


def _has_open_quote(line: str) -> bool:
    return line.count('"') % 2 == 1


def _text(cell: str) -> str:
    if _NOT_TEXT.search(cell):
        raise InputError("has an ID or a time that is not text in this `encoding`")
    return cell.strip()
