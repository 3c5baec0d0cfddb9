"""The columns of a table in memory: a DataFrame of any library, a dict of columns, or rows of cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gsom.errors import InputError
from gsom.features.columns import Column, coded_column, columns_of_block, factorize, text_column, unnamed
from gsom.features.dates import as_days
from gsom.features.kinds import without_units
from gsom.features.roles import has_id_name

_FIRST_ROWS = 20


def names_of(table: Any) -> list[Any] | None:
    """The keys of a table's columns, or None if it has none."""
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return table.dtype.names and list(table.dtype.names)
    if isinstance(table, list | tuple):
        records = len(table) > 0 and isinstance(table[0], Mapping)
        return list(dict.fromkeys(key for row in table for key in row)) if records else None
    if hasattr(table, "dims"):
        return None
    names = getattr(table, "column_names", None) if not hasattr(table, "iloc") else None
    names = getattr(table, "columns", None) if names is None else names
    return None if names is None else list(names)


def is_numeric(table: Any) -> bool:
    """Whether a table holds numbers alone, as scikit-learn would read them."""
    if isinstance(table, Mapping):
        return False
    if hasattr(table, "iloc") and table.ndim == 2:
        return all(dtype.kind in "iufc" for dtype in set(table.dtypes))
    if isinstance(table, np.ndarray | list | tuple):
        if names_of(table) is not None:
            return False
        if isinstance(table, np.ndarray) and (table.dtype.kind not in "OUSMm" or table.ndim != 2):
            return True
        if len(row_shape(table)) > 1:
            return True
        rows = (row for row in table[:_FIRST_ROWS] if isinstance(row, list | tuple | np.ndarray))
        worded = str | bytes | np.datetime64 | np.timedelta64
        return not any(isinstance(cell, worded) for row in rows if getattr(row, "ndim", 1) for cell in row)
    names = names_of(table)
    return names is None or all(np.asarray(table[name][:_FIRST_ROWS]).dtype.kind in "iuf" for name in names)


def has_identifier(table: Any) -> bool:
    """Whether a column is named as one, which makes even a table of numbers more than an array."""
    return any(isinstance(name, str) and has_id_name(name) for name in names_of(table) or ())


def row_shape(table: Any) -> tuple[int, ...]:
    """The shape of one row of an array, or of a list of rows."""
    if isinstance(table, list | tuple):
        first = table[0] if table else None
        flat = isinstance(first, list | tuple) and not all(
            isinstance(c, list | tuple | np.ndarray) for c in first
        )
        return (len(first),) if flat else tuple(getattr(first, "shape", None) or np.shape(first))  # type: ignore[arg-type]
    return tuple(getattr(table, "shape", ()))[1:]


def unmasked(table: Any) -> Any:
    """A masked array, or a list of masked rows, with NaN for what is masked. All else stays as it is."""
    if isinstance(table, list | tuple) and np.ma.MaskedArray in set(map(type, table)):
        table = np.ma.stack(table)
    if np.ma.isMaskedArray(table) and table.dtype.kind in "biuf":
        return np.ma.filled(table.astype(np.result_type(table, np.float32)), np.nan)
    return table


def columns_of(table: Any, places: Sequence[int] | None = None) -> list[Column]:
    """The columns at `places`, or all. Text is left as "cells". Those without names are column1, ..."""
    keys = names_of(table)
    if keys is None:
        rows = table.numpy(force=True) if isinstance(table, Tensor) else table
        rows = np.asanyarray(rows, None if is_numeric(rows) else getattr(rows, "dtype", object))
        if rows.ndim != 2:
            raise InputError(f"a table must be (rows, columns), not of shape {rows.shape}")
        names = [unnamed(place) for place in range(rows.shape[1])]
        if rows.dtype.kind in "iuf" and not np.ma.isMaskedArray(rows):
            found = columns_of_block(names, rows)
            return found if places is None else [found[place] for place in places]
        table, keys = dict(zip(names, rows.T, strict=True)), names
    elif isinstance(table, list | tuple):
        table = {key: [row.get(key) for row in table] for key in keys}
    for name, count in Counter(map(str, keys)).most_common(1):
        if count > 1:
            raise InputError(f"the table has {count} columns named {name!r}; give each its own name")
    found = [
        column_of(str(key), table[key]) for key in (keys if places is None else [keys[p] for p in places])
    ]
    if not found or not len(found[0]):
        raise InputError(f"the table has no {'rows' if found else 'columns'}")
    if odd := [column for column in found if len(column) != len(found[0])]:
        raise InputError(
            f"column {odd[0].name!r} has {len(odd[0])} rows, but {found[0].name!r} has {len(found[0])}"
        )
    return without_units(found)


def column_of(name: str, given: Any) -> Column:
    """One column from an array, a list or a Series."""
    if isinstance(given, Column):
        return replace(given, name=name)
    if hasattr(given, "iloc") and not isinstance(given.dtype, np.dtype):
        return _of_pandas(name, given)
    if isinstance(given, Tensor):
        given = given.numpy(force=True)
    array = np.fromiter(given, object) if isinstance(given, list | tuple) else np.asanyarray(given)
    if not array.ndim or array.dtype.kind in "cV":
        raise InputError(f"column {name!r} must hold one real value for each row")
    masked, array = np.ma.getmask(array), np.ma.getdata(array)
    if array.dtype.kind == "b" and array.ndim == 1:
        return Column(name, "category", np.where(masked, -1, array.astype(np.int32)), _FLAG_LEVELS)
    if array.dtype.kind in "OUS":
        return _of_objects(
            name, np.where(masked, np.array(None), array.astype(str) if array.dtype.kind == "S" else array)
        )
    kind = "vector" if array.ndim > 1 else "date" if array.dtype.kind == "M" else "number"
    if array.dtype.kind in "Mm":
        array = as_days(array) if array.dtype.kind == "M" else array / np.timedelta64(1, "s")
    return Column(name, kind, np.where(masked, np.nan, array) if masked.any() else array)


_FLAG_LEVELS = np.array(["False", "True"], object)


def _of_pandas(name: str, series: Any) -> Column:
    """A Series of one of pandas' own dtypes."""
    if hasattr(series, "cat"):
        texts = [str(level).removesuffix(".0") for level in series.cat.categories]
        return coded_column(name, series.cat.codes.to_numpy(), texts, "category")
    if series.dtype.kind in "iuf":
        return Column(name, "number", series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype.kind == "M":
        return column_of(name, series.to_numpy("M8[us]", na_value=np.datetime64("NaT", "us")))
    if series.dtype.type is str:
        places, texts = series.factorize()
        return coded_column(name, places, texts.tolist())
    return _of_objects(name, series.to_numpy(object, na_value=None))


def _of_objects(name: str, array: np.ndarray) -> Column:
    cells = array.tolist()
    lists = [isinstance(cell, list | tuple | np.ndarray | Tensor) for cell in cells]
    if any(lists):
        with suppress(TypeError, ValueError):
            return _vector(name, cells, np.array(lists))
        note = "lists that are not all of numbers and of one length"
        return replace(text_column(name, map(_text, cells)), kind="text", note=note)
    try:
        places, different = factorize(cells)
    except TypeError:
        return replace(text_column(name, map(_text, cells)), kind="text", note="neither numbers nor text")
    if all(
        cell is None or (isinstance(cell, int | float) and not isinstance(cell, bool)) for cell in different
    ):
        return Column(name, "number", np.array(different, np.float64)[places])
    return coded_column(name, places, [*map(_text, different)])


def _vector(name: str, cells: list[Any], filled: np.ndarray) -> Column:
    rows = [cell for cell, is_list in zip(cells, filled, strict=True) if is_list and len(cell)]
    if any(map(np.ma.isMaskedArray, rows)):
        rows = [
            np.ma.filled(np.ma.asarray(row).astype(np.result_type(row, np.float32)), np.nan) for row in rows
        ]
    block = np.array(rows)
    if block.dtype.kind in "US" or block.ndim < 2:
        raise TypeError
    block = block.astype(
        np.float32 if block.dtype.itemsize <= 2 or block.dtype == np.float32 else np.float64, copy=False
    )
    if len(rows) == len(cells):
        return Column(name, "vector", block)
    values = np.full((len(cells), *block.shape[1:]), np.nan, block.dtype)
    values[[is_list and len(cell) > 0 for cell, is_list in zip(cells, filled, strict=True)]] = block
    return Column(name, "vector", values)


def _text(cell: object) -> str:
    if hasattr(cell, "total_seconds"):
        cell = cell.total_seconds()
    return "" if cell is None else str(cell)
