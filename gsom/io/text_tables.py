"""CSV, TSV and other text tables, gzipped or not."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from gsom.errors import InputError
from gsom.features.cells import MISSING_AMONG_NUMBERS
from gsom.features.columns import Column, coded_column, columns_of_block, factorize
from gsom.features.kinds import has_leading_zeros
from gsom.io import layout, sql
from gsom.io.layout import TextFormat
from gsom.io.table import Table

# What a row of a text file can be.
_WHOLE, _BLANK, _SEPARATORS_ONLY, _SHORT, _LONG, _OPEN_QUOTE = range(6)
_MOST_LOOKED_UP = 500  # columns; in a wider table the query would take longer than it saves
_PLAIN_NUMBER = {mark: re.compile(rf"[-+]?\d*[{mark}]?\d*([eE][-+]?\d+)?") for mark in ".,"}


class TextTable(Table):
    whole = by_hand = True

    def __init__(self, path: Path, text_format: TextFormat) -> None:
        self._format = text_format
        with _text_errors(path, self._format):
            self._layout = found = layout.find_layout(path, self._format)
            if layout.is_gzip(path):
                with gzip.open(path) as file:
                    file.seek(0, 2)  # checks the checksum: DuckDB reads a cut-off file as a shorter table
        if not found.head:
            raise InputError(f"{path} has a header but no rows")
        super().__init__(path, found.header, list(zip(*found.head, strict=True)))
        self.notes += found.notes()
        # Files use semicolons because the comma is taken.
        self.decimal = found.decimal or ("," if found.separator == ";" else None)

    def columns(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        """DuckDB converts the columns of plain numbers, which is fast. All else comes as text."""
        numbers = [place for place in places if place not in as_text and self._starts_plain(place)]
        texts = sorted(set(places) - set(numbers))
        wanted = [*map(self._as_number, numbers), *(part for place in texts for part in self._as_text(place))]
        with sql.connection(f"{self.path} cannot be read") as database:
            database.execute("PRAGMA disable_optimizer")  # it has nothing to gain, and is slow on wide tables
            *arrays, kinds = sql.select(database, [*wanted, self._row_kind()], self._source())
        self._require_whole_rows(kinds)
        if worded := [place for place, array in zip(numbers, arrays, strict=False) if np.ma.is_masked(array)]:
            del arrays
            return self.columns(places, {*as_text, *worded}, keep_empty_rows=keep_empty_rows)
        kept = (kinds == _WHOLE) | (kinds == _OPEN_QUOTE)
        if keep_empty_rows and kept.any():
            last = len(kept) - kept[::-1].argmax()
            kept[:last] |= kinds[:last] == _SEPARATORS_ONLY
        self._kept = np.flatnonzero(kept)
        if dropped := int((~kept & (kinds == _SEPARATORS_ONLY)).sum()):
            self.notes.append(f"Rows of bare separators skipped: {dropped:,}")
        rows = slice(None) if kept.all() else kept
        found = {place: self._text(place, arrays.pop()[rows], arrays.pop()[rows]) for place in texts[::-1]}
        block = sql.side_by_side([array[rows] for array in arrays], len(self._kept))
        found |= zip(numbers, columns_of_block([self.names[place] for place in numbers], block), strict=True)
        return [found[place] for place in places]

    def where(self, row: int) -> str:
        return f"row {row + 1} (line {self._record(int(self._kept[row]))[0]})"

    def _starts_plain(self, place: int) -> bool:
        cells = [cell for cell in set(self.sample[place]) if cell.lower() not in MISSING_AMONG_NUMBERS]
        plain = _PLAIN_NUMBER[self._layout.decimal or "."]
        return all(map(plain.fullmatch, cells)) and not has_leading_zeros(cells)

    def _as_text(self, place: int) -> list[str]:
        """SQL for a cell's place among the sample's texts, or -1, and for its text if it has no place."""
        if not (known := self._known_texts(place)):
            return ["-1::SMALLINT", f"coalesce(c{place}, '')"]
        level = f"TRY_CAST(c{place} AS ENUM ({', '.join(map(sql.literal, known))}))"
        return [
            f"coalesce(enum_code({level})::SMALLINT, -1)",
            f"if({level} IS NULL, coalesce(c{place}, ''), NULL)",
        ]

    def _text(self, place: int, others: np.ndarray, places: np.ndarray) -> Column:
        """Only the cells that the sample lacks become Python strings, which is what takes the time."""
        known, places = self._known_texts(place), places.astype(np.int32)
        codes, texts = factorize(np.asarray(others)[new := places < 0].tolist())
        places[new] = codes + len(known)
        used = np.bincount(places, minlength=len(known))[: len(known)] > 0
        return coded_column(self.names[place], places, [*np.where(used, np.array(known, object), ""), *texts])

    def _known_texts(self, place: int) -> list[str]:
        texts = [text for text in dict.fromkeys(self.sample[place]) if text.isprintable()]
        return (
            texts if len(self.sample[place]) > 2 * len(texts) and len(self.names) <= _MOST_LOOKED_UP else []
        )

    def _as_number(self, place: int) -> str:
        """SQL for a cell's number: NaN for a missing value, and NULL for other text."""
        cell = f"c{place}"
        # Beside decimal commas a point may mark thousands, so it is made unreadable.
        digits = f"replace(replace({cell}, '.', 'x'), ',', '.')" if self._layout.decimal == "," else cell
        words = ", ".join(map(sql.literal, MISSING_AMONG_NUMBERS))
        missing = f"if(list_contains([{words}], lower({sql.as_text(cell)})), 'nan'::DOUBLE, NULL)"
        return f"coalesce(TRY_CAST({digits} AS DOUBLE), {missing})"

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
        others = " or ".join(
            f"`encoding={name!r}`" for name in layout.ENCODINGS if name != text_format.encoding
        )
        raise InputError(f"{path} is not {text_format.encoding} text; try {others}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error
    except csv.Error as error:
        raise InputError(f"{path} has a quote that is not closed, or a huge cell: {error}") from error
