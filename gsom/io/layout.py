"""Where the table is in a text file: its separator, header and decimal mark.

DuckDB parses the rows, but is told the layout: left to guess, it drops rows around a title without a word.
"""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from gsom.errors import InputError, SettingError, require_choice, require_count
from gsom.features.cells import (
    decimal_mark,
    is_ambiguous,
    is_missing,
    looks_numeric,
    mostly_numbers,
    starts_with_units,
)

ENCODINGS = {"utf-8": "utf-8-sig", "latin-1": "latin-1", "utf-16": "utf-16"}
LONGEST_LINE = 2**21
MAX_COLUMNS = 20_000

_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")

_SEPARATORS = ("\t", ";", "|", ",")  # a tie goes to the earlier, since a comma may be a decimal mark
HEAD_LINES, _ROWS_FOR_UNITS = 200, 20
_HEAD_CHARACTERS = 2**18

Row = list[str]


@dataclass(frozen=True)
class TextFormat:
    """What the user says about a text table or a workbook. None is found from the file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    encoding: str = "utf-8"
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        require_choice("`decimal`", self.decimal or ".", (".", ","))
        require_choice("`encoding`", self.encoding, ENCODINGS)
        require_count("`skip`", self.skip, 0, 10**6)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError(f"`separator` must be one character, not {self.separator!r}")


@dataclass(frozen=True)
class Layout:
    """`first` counts the rows before the data, and `titles` those of them that are not blank or header."""

    separator: str
    decimal: str | None
    header: Row | None
    first: int
    titles: int
    width: int
    head: list[Row]
    units: bool = False

    def notes(self) -> list[str]:
        titles = [f"Lines skipped above the table: {self.titles}"] * bool(self.titles)
        return titles + ["The row below the header holds units, and was skipped"] * self.units


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    opener = gzip.open if is_gzip(path) else open
    with opener(path, "rt", encoding=ENCODINGS[encoding], newline="") as file:
        while line := file.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise InputError(f"{path} has a line past the limit of {LONGEST_LINE:,} characters")
            yield line


def find_layout(path: Path, given: TextFormat) -> Layout:
    lines = _first_lines(path, given)
    separator = given.separator or _find_separator(lines)
    return layout_of(path, _split(lines, separator), separator, given)


def layout_of(path: Path, rows: list[Row], separator: str, given: TextFormat) -> Layout:
    """The layout that a table's first `rows` show, which follow those that `given` skips."""
    if not any(map(any, rows)):
        raise InputError(f"{path} is empty")
    lengths = Counter(len(row) for row in rows if any(row) and not row[0].startswith("# "))
    length = max(lengths, key=lambda count: (lengths[count], count), default=1)
    body = [row for row in rows if len(row) == length and any(row)]
    width = max(map(_filled_width, body), default=1)
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, past the limit of {MAX_COLUMNS:,}; use a .npy file")
    header_at, first = _find_start(path, rows, body, width, given)
    header = None if header_at is None else rows[header_at]
    width = max(width, _filled_width(header or []))
    head = [(row + [""] * width)[:width] for row in rows[first:] if any(row)]
    titles = sum(map(any, rows[: first - (header is not None)]))
    if units := header is not None and starts_with_units(list(zip(*head[:_ROWS_FOR_UNITS], strict=True))):
        first, head = first + 1 + [*map(any, rows[first:])].index(True), head[1:]
    decimal = given.decimal or _find_decimal(head, separator)
    return Layout(separator, decimal, header, given.skip + first, titles, width, head, units)


def _first_lines(path: Path, given: TextFormat) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in islice(read_lines(path, given.encoding), given.skip, given.skip + HEAD_LINES):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(lines) >= 20:
            break
    return lines


def _split(lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    return [[cell.strip() for cell in row] for row in reader]


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines, and frees the most numbers."""
    for candidates in (_SEPARATORS, (" ",)):
        scores = {}
        for separator in candidates:
            try:
                rows = [row for row in _split(lines, separator) if any(row)]
            except csv.Error:  # a wide row is one huge cell under the wrong separator
                continue
            split = [row for row in rows if len(row) > 1]
            numbers = sum(looks_numeric(cell) for row in split for cell in row)
            if split and (2 * len(split) >= len(rows) or numbers > len(rows)):
                scores[separator] = numbers
        if scores:
            return max(scores, key=scores.__getitem__)
    return ","


def _filled_width(row: Row) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def _find_start(
    path: Path, rows: list[Row], body: list[Row], width: int, given: TextFormat
) -> tuple[int | None, int]:
    """The place of the header among `rows`, if there is one, and that of the first row of data."""
    filled = [place for place, row in enumerate(rows) if any(row)]
    if given.header is not None and given.skip:
        return (filled[0], filled[0] + 1) if given.header else (None, filled[0])
    numeric = [column for column in range(width) if mostly_numbers([row[column] for row in body[1:] or body])]
    full = [place for place in filled if len(rows[place]) >= width]

    def words(place: int) -> int:
        cells = (rows[place][column] for column in numeric or range(width))
        return sum(not is_missing(cell) and not looks_numeric(cell) for cell in cells)

    def numbers(place: int) -> list[str]:
        return [rows[place][column] for column in numeric if looks_numeric(rows[place][column])]

    def is_padded(place: int) -> bool:
        """A title that is padded with separators is neither a header nor a row of missing values."""
        return _filled_width(rows[place]) == 1 < width

    data = next((place for place in full if numbers(place) and not words(place)), len(rows))
    above = [place for place in full if place < data and words(place) and not is_padded(place)]
    # Of several rows of words the fullest is the header.
    above = above if numeric else above[:_ROWS_FOR_UNITS]
    top = max(above, key=lambda place: (words(place), sum(map(bool, rows[place]))), default=full[0])
    if not above and numbers(data if data < len(rows) else top):
        top = next((place for place in full if place == data or not is_padded(place)), top)
    ask = (
        f"{path}: line {given.skip + top + 1} could be a header or data; pass `header=True` or `header=False`"
    )
    header = given.header
    if header is None and words(top):
        if numbers(top) and words(top) <= len(numbers(top)) and not _is_series(numbers(top)):
            raise InputError(ask)
        header = bool(numeric) or not _recurs(rows[top][:width], [rows[p] for p in full if p > top])
    elif header is None:
        series = [place for place in full if _is_series(numbers(place))]
        if numbers(top) == [str(n) for n in range(max(2, len(numeric)))] and _has_fractions(body):
            header = True  # how pandas names the columns of an array
        elif series == [top] and len(full) > 1:
            raise InputError(ask)
    if header:
        return top, top + 1
    for place in filled[: filled.index(top)]:
        row = rows[place]
        is_title = width > 2 and _filled_width(row) == 1 and not looks_numeric(row[0])
        if not (is_title or row[0].startswith("#")):
            raise InputError(
                f"{path}: line {given.skip + place + 1} has {cell_count(_filled_width(row))}, "
                f"but the rows below have {width}; "
                f"mend it, or pass `separator`, or `skip={given.skip + top}` to leave it out"
            )
    return None, top


def cell_count(count: int) -> str:
    return f"{count} cell{'s' * (count != 1)}"


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether most of a row's words come again in their columns, as levels do and names do not."""
    return 2 * sum(any(other[place] == cell for other in below) for place, cell in enumerate(row)) > len(row)


def _is_series(cells: list[str]) -> bool:
    """Whether cells rise in even steps, as years and wavelengths in a header do."""
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = {later - earlier for earlier, later in pairwise(map(int, cells))}
    return len(steps) == 1 and steps.pop() > 0


def _has_fractions(rows: list[Row]) -> bool:
    return any(_FRACTION.fullmatch(cell) for row in rows for cell in row)


def _find_decimal(head: list[Row], separator: str) -> str | None:
    """None if the first rows do not say."""
    cells = [cell for row in head for cell in row if "," in cell or "." in cell]
    if mark := decimal_mark(cells):
        return mark
    commas = sum(map(is_ambiguous, cells))
    points = sum("." in cell and looks_numeric(cell) for cell in cells)
    # Files use semicolons because the comma is taken, so there 1,250 is not a thousand.
    return "," if separator == ";" and commas > points else "." if points else None
