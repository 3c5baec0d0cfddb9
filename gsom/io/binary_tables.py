"""Tables that may be larger than memory: .npy files, and Parquet files and folders."""

import copy
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gsom.chunks import chunk_rows
from gsom.errors import InputError
from gsom.features.columns import Column, Fault, columns_of_block, joined, text_column
from gsom.features.encoder import MAX_FEATURES
from gsom.features.roles import HEAD_ROWS
from gsom.io import sql
from gsom.io.table import Table
from gsom.spooling import spool

_CHUNKS_A_PIECE, MOST_PIECE_ROWS = 8, 2**20
_ROW_NUMBER = "file_row_number"  # DuckDB's hidden column
_NUMBER = r"FLOAT|DOUBLE|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(.*\)"
_KINDS = {"number": f"{_NUMBER}|INTERVAL", "date": "DATE|TIMESTAMP[^[]*", "vector": rf"({_NUMBER})\[\d*\]"}


def _piece_rows(columns: int) -> int:
    return min(_CHUNKS_A_PIECE * chunk_rows(columns), MOST_PIECE_ROWS)


class ArrayTable(Table):
    """`(rows, columns)` numbers. Rows of more dimensions, whose shape is in `row_shape`, are flattened."""

    whole = is_array = True

    def __init__(self, path: Path) -> None:
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, OverflowError) as error:
            raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from error
        if array.ndim < 2 or array.dtype.kind not in "biuf" or not array.size:
            raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not rows of numbers")
        if array[0].size > 2 * MAX_FEATURES:
            raise InputError(f"{path} has {array[0].size:,} features, past the limit of {MAX_FEATURES:,}")
        self.row_shape = array.shape[1:] if array.ndim > 2 else None
        self._array: np.ndarray = array.reshape(len(array), -1)
        self._first_row, self.row_count = 0, len(array)
        super().__init__(path, None, [()] * self._array.shape[1])

    def pieces(self) -> Iterator[Self]:
        step = _piece_rows(len(self.names))
        for start in range(0, len(self._array), step):
            piece = copy.copy(self)
            piece._array, piece._first_row = self._array[start : start + step], start
            yield piece

    def columns(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        found = columns_of_block(self.names, self._array)
        return [found[place] for place in places]

    def where(self, row: int) -> str:
        return f"row {self._first_row + row + 1}"


class _Span(NamedTuple):
    """Rows of one Parquet file. `columns` holds each one's place there and type, in the table's order."""

    file: Path
    start: int
    rows: int
    whole: bool
    columns: list[tuple[int, str]]

    def source(self) -> str:
        stretch = f" WHERE {_ROW_NUMBER} >= {self.start} AND {_ROW_NUMBER} < {self.start + self.rows}"
        return _source(self.file) + ("" if self.whole else stretch)


class ParquetTable(Table):
    """A file, or all those under a folder in the order of their names. Their columns are matched by name."""

    whole, decimal = True, "."

    def __init__(self, path: Path) -> None:
        self._spans: list[_Span] = []
        names: list[str] = []
        with sql.connection(f"{path} is not readable Parquet") as database:
            for file in _files(path):
                described = database.execute(f"DESCRIBE FROM {_source(file)}").fetchall()
                columns = {name: (place, kind) for place, (name, kind, *_) in enumerate(described)}
                names = names or list(columns)
                if odd := sorted(set(names) ^ set(columns)):
                    raise InputError(f"{file} and the files before it do not all have the column {odd[0]!r}")
                ((count,),) = database.execute(f"SELECT count(*) FROM {_source(file)}").fetchall()
                if not count:
                    continue
                in_order = [columns[name] for name in names]
                if not self._spans:
                    sample, self._step = _first_rows(database, file, in_order)
                step = count if _ROW_NUMBER in map(str.lower, names) else self._step
                self._spans += [
                    _Span(file, start, min(step, count - start), count <= step, in_order)
                    for start in range(0, count, step)
                ]
        if not self._spans:
            raise InputError(f"{path} has no rows")
        self.row_count = sum(span.rows for span in self._spans)
        self.fits_in_memory = self.row_count <= self._step
        super().__init__(path, names, sample)

    def pieces(self) -> Iterator[Self]:
        groups: list[list[_Span]] = []
        room = 0
        for span in self._spans:
            if span.rows > room:
                groups.append([])
                room = self._step
            groups[-1].append(span)
            room -= span.rows
        for group in groups:
            piece = copy.copy(self)
            piece._spans, piece.fits_in_memory = group, True
            yield piece

    def columns(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        kinds = {place: self._kind(place, place in as_text) for place in places}
        numbers = [place for place in places if kinds[place] in ("number", "date")]
        texts = [place for place in places if kinds[place] == "cells"]
        written: dict[int, list[Column]] = {place: [] for place in texts}

        def blocks(database: Any) -> Iterator[np.ndarray]:
            for span in self._spans:
                wanted = [_as_number(*span.columns[place]) for place in numbers]
                wanted += [sql.as_text(f"#{span.columns[place][0] + 1}::VARCHAR") for place in texts]
                arrays = sql.select(database, wanted, span.source()) if wanted else []
                for place in texts[::-1]:
                    written[place].append(text_column(self.names[place], arrays.pop().tolist()))
                yield sql.side_by_side(arrays, span.rows)

        with sql.connection(f"{self.path} cannot be read") as database:
            block = self._joined(blocks(database)) if numbers else np.concatenate(list(blocks(database)))
            found = {place: self._vector(database, place) for place in places if kinds[place] == "vector"}
        found |= {place: joined(parts) for place, parts in written.items()}
        for place, column in zip(
            numbers, columns_of_block([self.names[p] for p in numbers], block), strict=True
        ):
            found[place] = replace(column, kind=kinds[place])
        return [found[place] for place in places]

    def where(self, row: int) -> str:
        for span in self._spans:
            if row < span.rows:
                break
            row -= span.rows
        inside = "" if span.file == self.path else f" of {span.file.relative_to(self.path)}"
        return f"row {span.start + row + 1}{inside}"

    def _kind(self, place: int, as_text: bool) -> str:
        kinds = {_kind_of(kind) for kind in {span.columns[place][1] for span in self._spans}}
        return kinds.pop() if len(kinds) == 1 and not as_text else "cells"

    def _joined(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        return np.concatenate(list(blocks)) if self.fits_in_memory else spool(blocks)

    def _vector(self, database: Any, place: int) -> Column:
        """A column of lists. An empty list, or none, is a missing value."""
        name, lengths = self.names[place], []
        for span in self._spans:
            lengths += sql.select(
                database, [f"coalesce(len(#{span.columns[place][0] + 1}), 0)"], span.source()
            )
        width, *others = np.setdiff1d(np.concatenate(lengths), [0]).tolist() or [1]
        if others:
            nothing = np.full(sum(map(len, lengths)), -1, np.int8)
            return Column(name, "text", nothing, note="lists of different lengths", fault=_ragged(lengths))

        def blocks() -> Iterator[np.ndarray]:
            for span, length in zip(self._spans, lengths, strict=True):
                at, kind = span.columns[place]
                dtype = "FLOAT" if kind.startswith(("FLOAT", "TINYINT", "UTINYINT")) else "DOUBLE"
                (flat,) = sql.select(database, [f"unnest(#{at + 1}::{dtype}[])"], span.source())
                block = np.full((span.rows, width), np.nan, flat.dtype)
                block[length > 0] = np.ma.filled(flat, np.nan).reshape(-1, width)
                yield block

        return Column(name, "vector", self._joined(blocks()))


def _ragged(lengths: list[np.ndarray]) -> Fault:
    length = np.concatenate(lengths)
    usual = int(length[length > 0][0])
    row = int(((length > 0) & (length != usual)).argmax())
    return Fault(row, f"holds {length[row]} numbers, but the lists above it hold {usual}")


def _kind_of(duckdb_type: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, duckdb_type)), "cells")


def _as_number(place: int, kind: str) -> str:
    """SQL for a number, the seconds of a duration, or the days of a date."""
    cell = f"#{place + 1}"
    if _kind_of(kind) == "date":
        cell = f"(epoch_us({cell}) / 86400e6)"
    elif kind == "INTERVAL":
        cell = f"epoch({cell})"
    return f"coalesce({cell}::{'FLOAT' if kind == 'FLOAT' else 'DOUBLE'}, 'nan')"


def _first_rows(database: Any, file: Path, columns: list[tuple[int, str]]) -> tuple[list[list[str]], int]:
    """The first cells of each column, none for a list, and how many rows make a piece."""
    lists = [_kind_of(kind) == "vector" for _, kind in columns]
    wanted = [
        f"coalesce(len(#{place + 1}), 0)" if is_list else sql.as_text(f"#{place + 1}::VARCHAR")
        for (place, _), is_list in zip(columns, lists, strict=True)
    ]
    head = list(zip(sql.select(database, wanted, f"{_source(file)} LIMIT {HEAD_ROWS}"), lists, strict=True))
    width = sum(max(int(cells.max()), 1) if is_list else 1 for cells, is_list in head)
    return [[] if is_list else cells.tolist() for cells, is_list in head], _piece_rows(width)


def _source(file: Path) -> str:
    return f"read_parquet({sql.one_file(file)}, hive_partitioning=false)"


def _files(path: Path) -> list[Path]:
    """Writers mark their unfinished and their own files with a leading dot or underscore."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (".parquet", ".pq") and file.is_file()
        if not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path} is a folder with no Parquet file in it")
    return files
