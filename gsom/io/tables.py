"""Opens a table of any format, and reads any table as named columns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gsom.atomic import PathLike
from gsom.errors import InputError, SettingError
from gsom.features.columns import Column, listed, place_of
from gsom.features.frames import columns_of
from gsom.features.kinds import as_category, table_decimal, typed
from gsom.features.roles import has_id_name
from gsom.io import workbooks
from gsom.io.binary_tables import ArrayTable, ParquetTable
from gsom.io.layout import TextFormat, is_gzip
from gsom.io.table import Table
from gsom.io.text_tables import TextTable

_PARQUET = (".parquet", ".pq")
_FOREIGN_SUFFIXES = (".npz", ".zip", ".bz2", ".xz", ".json", ".jsonl", ".pkl", ".gsom")
_SIGNATURES = {
    b"PAR1": "Parquet, whose name must end in .parquet",
    b"\x93NUMPY": "a NumPy array, whose name must end in .npy",
    b"\x1f\x8b": "gzip, whose name must end in .gz",
    b"PK\x03\x04": "a zip archive, or a workbook, whose name must end in .xlsx",
    b"\xd0\xcf\x11\xe0": "an Office file; a workbook's name must end in .xls",
    b"\x89HDF": "HDF5, as NetCDF-4 and AnnData are",
    b"CDF\x01": "NetCDF",
    b"CDF\x02": "NetCDF",
    b"FCS2.": "FCS",
    b"FCS3.": "FCS",
    b"ARROW1": "Arrow or Feather",
    b"SQLite format": "SQLite",
    b"%PDF-": "PDF",
}
_CONTROL_BYTES = set(range(32)) - set(b"\t\n\r\x0c")
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_FORMATS = "gsom reads CSV, TSV, workbooks, Parquet and .npy"


def open_table(path: PathLike, text_format: TextFormat | None = None) -> Table:
    path, given = Path(path), text_format or TextFormat()
    suffix = path.suffix.lower()
    if given.sheet is not None and suffix not in workbooks.SUFFIXES:
        raise SettingError(f"{path} is not a workbook, so it takes no `sheet`")
    if path.is_dir():
        return ParquetTable(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or device, not a file")
    with path.open("rb") as file:  # a missing or unreadable file gets the system's own error
        start = file.read(4096)
    if suffix in _FOREIGN_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file; {_FORMATS}")
    if suffix in workbooks.SUFFIXES:
        return workbooks.SheetTable(path, given)
    if suffix == ".npy":
        return ArrayTable(path)
    if suffix in _PARQUET:
        return ParquetTable(path)
    if not is_gzip(path) and given.encoding != "utf-16":
        require_text(path, start)
    return TextTable(path, given)


def require_text(path: Path, start: bytes) -> None:
    """Refuse a binary file, which no encoding would help, by its first bytes."""
    known = next((f" ({name})" for mark, name in _SIGNATURES.items() if start.startswith(mark)), "")
    if known or (len(_CONTROL_BYTES.intersection(start)) > 3 and not start.startswith(_UTF_16_MARKS)):
        raise InputError(f"{path} is a binary file of another format{known}; {_FORMATS}")


def read_table(
    table: Any, *, sheet: str | int | None = None, separator: str | None = None, decimal: str | None = None,
    header: bool | None = None, skip: int = 0, encoding: str = "utf-8", ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
) -> dict[str, Column]:  # fmt: skip
    """Read any table as named columns, each of its own kind. Estimators take the result as X.

    Args:
        table: The path of a file, a DataFrame, a dict of columns, or `(rows, columns)` cells.
        sheet: A workbook's sheet, by name or by number from 1. None is the first that holds a table.
        separator: The character between the cells of a text file. None finds it.
        decimal: "." or ",", for numbers such as 1,250 that do not show which they use. None finds it.
        header: Whether a file's columns are named. None finds out.
        skip: How many lines to skip above the table.
        encoding: "utf-8", "latin-1" or "utf-16".
        ignore: The names of columns to leave out.
        categories: The names of columns that are categories, although they look like numbers.

    Returns:
        Each column by name, with its `kind`, its `(rows,)` `values` and, for text, its `levels`.

    Examples:
        >>> columns = read_table({"paid": ["$1,245.17", "$80"], "day": ["2024-01-31", None]})
        >>> columns["paid"].values.tolist(), columns["day"].kind
        ([1245.17, 80.0], 'date')
    """
    if isinstance(table, str | os.PathLike):
        table = open_table(table, TextFormat(separator, decimal, header, skip, encoding, sheet))
    if isinstance(table, Table):
        spelt = [place for place, name in enumerate(table.names) if has_id_name(name)]
        places = range(len(table.names))
        columns = table.read(places, spelt, keep_empty_rows=table.id_column(places) is None)
        decimal = table.decimal
    else:
        columns = columns_of(table)
        decimal = decimal or table_decimal(columns)
    names = [column.name for column in columns]
    ignored, levelled = ({_place(names, name) for name in given} for given in (ignore, categories))
    return {
        column.name: as_category(column) if place in levelled else _typed_or_id(column, decimal)
        for place, column in enumerate(columns)
        if place not in ignored
    }


def _typed_or_id(column: Column, decimal: str | None) -> Column:
    if has_id_name(column.name) and column.kind != "vector":
        return replace(column.as_text(), kind="id", note="an identifier")
    return typed(column, decimal)


def _place(names: list[str], name: str) -> int:
    if (place := place_of(names, name)) is None:
        raise InputError(f"the table has no column {name!r}; it has {listed(names)}")
    return place
