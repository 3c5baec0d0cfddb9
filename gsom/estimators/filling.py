"""Puts imputed features back into the kind of table that they came from."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.estimators.inputs import like_input
from gsom.features import frames
from gsom.features.columns import Column, without_missing_words
from gsom.features.encoder import Encoded, Encoder
from gsom.features.kinds import table_decimal
from gsom.features.matching import places_for


def filled_like(X: Any, filled: Tensor, encoder: Encoder) -> Any:
    """A copy of X whose missing values are those of `(rows, features)` `filled`.

    A file or batches have no such copy: they give an array or, if not all are numbers, a dict of columns.
    """
    shape, names = frames.row_shape(X), frames.names_of(X)
    if isinstance(X, Encoded):
        return filled.numpy(force=True)
    if encoder.kept is not None and shape != (encoder.width,):
        return _with_cells(X, encoder.shaped(filled.numpy(force=True)), shape)
    if encoder.is_plain and hasattr(X, "iloc") and frames.is_numeric(X):
        return type(X)(filled.numpy(force=True), index=X.index, columns=X.columns)
    if names is None and frames.is_numeric(X) and (shape == (encoder.width,) or not encoder.is_mixed):
        return like_input(filled, X)
    if isinstance(X, str | os.PathLike):
        from gsom.io.tables import read_table

        X = read_table(X)
        names = list(X)
    elif names is None and not shape:
        return {name: column.to_numpy() for name, column in encoder.decode(filled.numpy(force=True)).items()}
    places = places_for(encoder, X)
    given = frames.columns_of(X, places)
    whole = encoder.filled(given, filled.numpy(force=True), table_decimal(given))
    if names is None:
        rows = np.array(X, object)
        for place, column in zip(places, whole, strict=True):
            rows[:, place] = column.to_numpy()
        return rows
    if hasattr(X, "iloc") or hasattr(X, "data_vars"):
        copy = X.copy()
        for place, own, column in zip(places, given, whole, strict=True):
            old = X[names[place]]
            copy[names[place]] = (
                _series(old, own, column) if hasattr(X, "iloc") else old.copy(data=column.to_numpy())
            )
        return copy
    table = dict(X) if isinstance(X, Mapping) else dict(zip(names, frames.columns_of(X), strict=True))
    table |= {names[place]: column for place, column in zip(places, whole, strict=True)}
    return {name: cells.to_numpy() if isinstance(cells, Column) else cells for name, cells in table.items()}


def _with_cells(X: Any, rows: np.ndarray, shape: tuple[int, ...]) -> Any:
    rows = rows.reshape(len(rows), *shape) if np.prod(shape) == rows[0].size else rows
    if hasattr(X, "dims"):
        return X.copy(data=rows)
    return like_input(torch.from_numpy(rows), X)


def _series(old: Any, given: Column, whole: Column) -> Any:
    """A pandas column, filled. It keeps its dtype where that can hold the answer."""
    missing = (without_missing_words(given) if given.kind == "cells" else given).missing()
    if whole.kind == "vector":
        return [*whole.values] if np.isnan(given.values).any() or given.has_levels else old
    if not missing.any():
        return old
    if whole.kind == "category":
        # A level goes back as the value that it was: True, 3 or "north".
        own = dict(zip(given.labels()[~missing], old[~missing], strict=True))
        flags = {"True": True, "False": False} if given.kind != "cells" or old.dtype.kind in "bO" else {}
        cells = old.to_numpy(object, copy=True)
        cells[missing] = [own.get(level, flags.get(level, level)) for level in whole.labels()[missing]]
        new = type(old)(cells, index=old.index, dtype=object)
        if hasattr(old, "cat") and not new.isin(old.cat.categories).all():
            return new.astype("category")
        return new.astype(old.dtype)
    new = type(old)(whole.to_numpy(), index=old.index)
    if old.dtype.kind == "m":
        new = type(old)(np.round(whole.values * 1e6).astype("m8[us]"), index=old.index)
    elif old.dtype.kind == "M" and old.dt.tz is not None:
        new = new.dt.tz_localize("UTC").dt.tz_convert(old.dt.tz)
    return old.mask(missing, new.astype(old.dtype)) if old.dtype.kind in "Mmf" else new
