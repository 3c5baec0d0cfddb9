"""Tables that may be larger than memory: .npy files, and Parquet files and folders."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gsom.errors import InputError
from gsom.io import sql
from gsom.io.tables import Cells, Table, as_number, as_text, gather, select
from gsom.spooling import spool, take_columns

PIECE_CELLS, MOST_PIECE_ROWS = 2**24, 2**20
_SAMPLE_ROWS = 200
_ROW_NUMBER = "file_row_number"  # DuckDB's hidden column


def _piece_rows(columns: int) -> int:
    return max(min(PIECE_CELLS // columns, MOST_PIECE_ROWS), 1)


class ArrayTable(Table):
    def __init__(self, path: Path) -> None:
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, OverflowError) as error:
            raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from error
        if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
            raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not rows of numbers")
        self._array: np.ndarray = array
        self._first_row, self.row_count = 0, len(array)
        super().__init__(path, None, [()] * array.shape[1])

    def pieces(self) -> Iterator[Self]:
        step = _piece_rows(len(self.names))
        for start in range(0, len(self._array), step):
            piece = copy.copy(self)
            piece._array, piece._first_row = self._array[start : start + step], start
            yield piece

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, keep_empty_rows: bool) -> Cells:
        written = [[str(n).removesuffix(".0") for n in self._array[:, place].tolist()] for place in texts]
        return Cells(take_columns(self._array, numbers), {}, [np.array(column, object) for column in written])

    def cell(self, row: int, column: int) -> tuple[str, str]:
        return f"row {self._first_row + row + 1}", str(self._array[row, column])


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
                step = max(count, 1) if _ROW_NUMBER in map(str.lower, names) else _piece_rows(len(names))
                self._spans += [
                    _Span(
                        file,
                        start,
                        min(step, count - start),
                        count <= step,
                        [columns[name] for name in names],
                    )
                    for start in range(0, count, step)
                ]
            if not self._spans:
                raise InputError(f"{path} has no rows")
            first = self._spans[0]
            texts = ", ".join(f"coalesce(#{place + 1}::VARCHAR, '')" for place, _ in first.columns)
            head = database.execute(
                f"SELECT {texts} FROM {_source(first.file)} LIMIT {_SAMPLE_ROWS}"
            ).fetchall()
        self.row_count = sum(span.rows for span in self._spans)
        super().__init__(path, names, list(zip(*head, strict=True)))

    def pieces(self) -> Iterator[Self]:
        groups: list[list[_Span]] = []
        room = 0
        for span in self._spans:
            if span.rows > room:
                groups.append([])
                room = _piece_rows(len(self.names))
            groups[-1].append(span)
            room -= span.rows
        for group in groups:
            piece = copy.copy(self)
            piece._spans = group
            yield piece

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, keep_empty_rows: bool) -> Cells:
        words: dict[int, tuple[int, int]] = {}
        written: list[list[np.ndarray]] = []

        def blocks(database: Any) -> Iterator[np.ndarray]:
            done = 0
            for span in self._spans:
                wanted = [self._as_number(*span.columns[place], place) for place in numbers]
                wanted += [as_text(f"#{span.columns[place][0] + 1}::VARCHAR") for place in texts]
                cells = gather(select(database, wanted, span.source()), len(numbers))
                for slot, (count, row) in cells.words.items():
                    earlier, first = words.get(slot, (0, done + row))
                    words[slot] = earlier + count, first
                written.append(cells.texts)
                done += span.rows
                yield cells.numbers

        small = sum(span.rows for span in self._spans) <= _piece_rows(len(self.names))
        with sql.connection(f"{self.path} cannot be read") as database:
            table = np.concatenate(list(blocks(database))) if small else spool(blocks(database))
        return Cells(table, words, [np.concatenate(column) for column in zip(*written, strict=True)])

    def cell(self, row: int, column: int) -> tuple[str, str]:
        for span in self._spans:
            if row < span.rows:
                break
            row -= span.rows
        with sql.connection(f"{self.path} cannot be read") as database:
            wanted = [f"#{span.columns[column][0] + 1}::VARCHAR"]
            text = select(database, wanted, f"{span.source()} LIMIT 1 OFFSET {row}")[0][0]
        inside = "" if span.file == self.path else f" of {span.file.relative_to(self.path)}"
        return f"row {span.start + row + 1}{inside}", text

    def _as_number(self, place_in_file: int, kind: str, place: int) -> str:
        cell = f"#{place_in_file + 1}"
        if kind in ("FLOAT", "DOUBLE") or kind.endswith(("INT", "INTEGER")):
            return f"coalesce({cell}::{'FLOAT' if kind == 'FLOAT' else 'DOUBLE'}, 'nan')"
        return as_number(f"{cell}::VARCHAR", ".", self.sample[place])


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
