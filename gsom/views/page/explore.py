"""The explorer: a page of a map and its rows, to save or to show in a notebook."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from gsom.atomic import PathLike, replacing
from gsom.devices import ignoring_default_device
from gsom.errors import InputError, SettingError
from gsom.features.codes import Code
from gsom.features.columns import Column, place_of, without_missing_words
from gsom.features.encoder import Encoder
from gsom.features.frames import columns_of
from gsom.features.kinds import typed
from gsom.features.roles import HEAD_ROWS, identifies_rows
from gsom.types import Array, Data, Values
from gsom.views import layers
from gsom.views.facts import recorded
from gsom.views.page.build import MOST_PLANES, MOST_ROWS, build_page
from gsom.views.page.placed import Placed, column_named

_FEWEST_WORDS = 3


@dataclass(frozen=True)
class Explorer:
    """The page that `explorer` makes. It holds the table's rows. A notebook shows it in place.

    Args:
        html: The whole page.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> X = np.eye(20)
        >>> explorer(gsom.SOM((3, 3)).fit(X), X).html[:15]
        '<!doctype html>'
    """

    html: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page as one file, which needs no network.

        Args:
            path: The file, such as "map.html".
        """
        with replacing(path) as scratch:
            scratch.write_text(self.html, "utf-8", errors="replace", newline="")

    def _repr_html_(self) -> str:
        # In a frame of its own, the page and the notebook cannot reach each other.
        return (
            f'<iframe title="gsom explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:760px;border:0" srcdoc="{escape(self.html)}"></iframe>'
        )


@ignoring_default_device
def explorer(
    model: BaseEstimator, table: Data[Array], n_clusters: int | None = None, min_size: float | None = None, *,
    label: str | None = None, text: str | None = None, id: str | None = None,
    extra: Mapping[str, Values] | None = None, title: str = "A self-organizing map",
    max_rows: int = MOST_ROWS,
) -> Explorer:  # fmt: skip
    """Make a page on which to explore a map and a table's rows. The page holds those rows.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        table: Any rows. Besides the model's columns, it may have others.
        n_clusters: The count of clusters that the page opens on. None chooses it.
        min_size: The fewest rows that a cluster may have, as in `SOM.clusters`.
        label: The column to colour by at first. It also tells a classifier or regressor its true answers.
        text: The column whose words name regions. None takes the longest text beside embeddings; "" none.
        id: The column that names each row. None finds one; "" numbers the rows.
        extra: More `(rows,)` columns by name, as for a map of an array.
        title: The page's heading.
        max_rows: A larger table is sampled, so that its rare groups stay.

    Returns:
        The page, to `save` or to show in a notebook.

    Examples:
        >>> import gsom
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> page = explorer(gsom.SOM().fit(X), X, extra={"species": y}, label="species")
        >>> "150 rows" in page.html
        True
    """
    columns, X = layers.map_of(model).read_columns(table)
    more = {column.name: typed(column) for column in columns_of(extra)} if extra is not None else {}
    placed = place_table(model, columns, X, more, label=label, text=text, id_=id)
    settings: dict[str, Any] = {"n_clusters": n_clusters, "min_size": min_size, "max_rows": max_rows}
    return Explorer(build_page(placed, title, with_rows=True, **settings))


@layers.already_matched()
def place_table(
    model: Any, columns: Mapping[str, Column], X: Any, extra: Mapping[str, Column], *,
    label: str | None, text: str | None, id_: str | None, used: list[str] | None = None,
) -> Placed:  # fmt: skip
    """Sort a table's columns by their jobs. `used` are its names for the model's columns, if they differ."""
    encoder, features = layers.map_of(model).encoder_, {}
    used = _columns_in_use(encoder, columns) if used is None else used
    if encoder.shape is None and len(used) == len(encoder.columns):
        pairs = zip(encoder.columns, used, strict=True)
        features = {code.name: _as_read_by(code, columns[name]) for code, name in pairs}
        if not (isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape[1:] == (encoder.width,)):
            X = encoder.encode(list(features.values()))  # once, and not for each question
    elif len(used) == 1 and not encoder.shape:
        X = columns[used[0]].values
    elif isinstance(X, np.ndarray) and X.dtype.kind in "iuf":
        features = encoder.decode(X)
    others = {name: column for name, column in columns.items() if name not in used and not encoder.shape}
    columns, others = {**columns, **extra}, {**others, **extra}
    label, text, id_ = (name and column_named(columns, name) for name in (label, text, id_))
    for job, name in (("name the rows", id_), ("name regions", text)):
        if name and name not in others:
            raise SettingError(f"{name!r} is one of the model's columns, so it cannot also {job}")
    if text and not columns[text].has_levels:
        raise SettingError(f"{text!r} holds no text, so it cannot name regions")
    if label and columns[label].kind == "vector":
        raise SettingError(f"{label!r} is a list of numbers, which has no one colour")
    if label in used and label not in extra:
        label = encoder.names[used.index(label)]
    if text is None and encoder.width > MOST_PLANES and not encoder.is_mixed:
        text = _longest_text(others)
    if id_ is None:
        id_ = _id_column(model, columns, [name for name in others if name not in (text, label)])
    id_ = None if id_ == text else id_
    placed = Placed(model, X, features, others, id_ or None, label or None, text or None)
    for name, column in others.items():
        if len(column) != len(placed.bmus):
            raise InputError(
                f"column {name!r} has {len(column):,} rows, but the table has {len(placed.bmus):,}"
            )
    return placed


def _columns_in_use(encoder: Encoder, columns: Mapping[str, Column]) -> list[str]:
    """By name or, for a model of an array, the table's one list of numbers or all of its numbers."""
    names = list(columns)
    named = [names[place] for name in encoder.names if (place := place_of(names, name)) is not None]
    if len(named) == len(encoder.names):
        return named
    if encoder.named or encoder.shape or len(names) in (0, len(encoder.names)):
        return names
    lists = [name for name, own in columns.items() if own.values.shape[1:] == (encoder.width,)]
    numbers = [name for name, own in columns.items() if own.kind == "number"]
    if len(lists) != 1 and len(numbers) != encoder.width:
        raise InputError(
            f"the model's {encoder.width} features have no names, and the table has {len(numbers)} "
            "columns of numbers: give the features as the table, and the other columns as `extra`"
        )
    return lists if len(lists) == 1 else numbers


def _as_read_by(code: Code, column: Column) -> Column:
    """The column read as the model reads it: codes with leading zeros, say, as numbers."""
    if code.kind == "category" and column.kind == "cells":
        column = without_missing_words(column)
    as_it_is = code.kind in (column.kind, "category")
    return replace(column if as_it_is else code.read(column, None), name=code.name)


def _longest_text(columns: Mapping[str, Column]) -> str | None:
    words = {
        name: np.mean([len(text.split()) for text in column.levels[:HEAD_ROWS]])
        for name, column in columns.items()
        if column.kind in ("text", "id") and len(column.levels)
    }
    return max((name for name in words if words[name] >= _FEWEST_WORDS), key=words.__getitem__, default=None)


def _id_column(model: Any, columns: Mapping[str, Column], free: list[str]) -> str | None:
    if (name := recorded(model, "id")) is not None and (place := place_of(free, name)) is not None:
        return free[place]
    heads = [column.head(HEAD_ROWS) for column in columns.values()]
    found = (
        name for place, name in enumerate(columns) if name in free and identifies_rows(heads, place, True)
    )
    return next(found, None)
