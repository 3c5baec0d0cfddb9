"""Fields: all that the page can colour by, list or compare, with values for neurons and for rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gsom.features.columns import Column
from gsom.views import layers
from gsom.views.colours import VALUE_RAMP, label_colours, scale_limits
from gsom.views.page.packing import rounded
from gsom.views.page.placed import Placed
from gsom.views.raster import Layer

_MOST_COLOURS = 40
_MOST_COMPARED_LEVELS = 1000
_CURRENCIES = ("$", "£", "€", "¥", "₹")


@dataclass(eq=False)
class Field:
    """One of them.

    Attributes:
        key: What the script calls it.
        title: What the reader calls it.
        group: Its heading in the menus.
        caption: What its cells show.
        column: Its values for the rows, if it has any.
        cells: `(neurons,)` amounts, or places among the column's levels or else the `levels`.
        kind: Overrules the column's. A "share" is 0 or 1 for a row.
        extra: More for the script.
    """

    key: str
    title: str
    group: str
    caption: str = ""
    column: Column | None = None
    cells: np.ndarray | None = None
    kind: str = ""
    levels: tuple[str, ...] = ()
    ramp: tuple[str, ...] = VALUE_RAMP
    limits: tuple[float, float] | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def data(self, rows: np.ndarray | None) -> dict[str, Any]:
        """For the script, with the values of some `rows`. With None, it holds nothing of any one row."""
        kind = self.kind or ("number" if self.column is None else self.column.kind)
        made = {"key": self.key, "title": self.title, "group": self.group, "caption": self.caption}
        made |= {"kind": kind, "name": self.title if self.column is None else self.column.name}
        values = None if rows is None or self.column is None else self.column.values[rows]
        found = self._levels(values) if kind in ("category", "text", "id") else self._amounts(values)
        has_values = (self.cells if rows is None else values) is not None
        found["compared"] = self.extra.get("compared", False) and has_values
        return {**made, **self.extra, **found}

    def _amounts(self, values: np.ndarray | None) -> dict[str, Any]:
        unit = "" if self.column is None else self.column.unit
        scale = 100 if unit == "%" else 1
        low, high = self.limits or (0, 1)
        # The scale of a column of whole numbers, such as years, ends on whole numbers.
        whole = bool(high - low >= 1) and self.column is not None and not (self.column.values % 1 > 0).any()
        low, high = (np.rint(low), np.rint(high)) if whole else (low, high)
        # Weights may overshoot a little, but the scale of an amount that is never negative starts at 0.
        floor = low < 0 < high and self.column is not None and not (self.column.values < 0).any()
        low = 0 if floor and -low < high / 10 else low
        found: dict[str, Any] = {"ramp": self.ramp, "limits": (scale * low, scale * high), "whole": whole}
        if self.cells is not None:
            found["clipped"] = (
                bool((self.cells < low - whole).any() and not floor),
                bool((self.cells > high + whole).any()),
            )
            found["cells"] = rounded(scale * self.cells, found["limits"])
        if values is not None:
            found["rows"] = (scale * values).round(10) if scale > 1 else values
        if unit.endswith(_CURRENCIES):
            return {**found, "prefix": unit}
        return {**found, "suffix": unit if unit in ("", "%") else f" {unit}"}

    def _levels(self, values: np.ndarray | None) -> dict[str, Any]:
        """Only the levels in use go into the page."""
        levels = np.array(self.levels, object) if self.column is None else self.column.levels
        parts = {"rows": values, "cells": self.cells, "second": self.extra.get("second")}
        given = {name: part for name, part in parts.items() if part is not None}
        used = np.zeros(len(levels) + 1, bool)
        for part in given.values():
            used[part] = True
        counts = np.ones(len(levels)) if self.column is None else self.column.counts()
        common = np.argsort(-counts, kind="stable")[: _MOST_COLOURS * (self.cells is not None)]
        if self.key in ("prediction", "truth"):
            used[:] = True  # the buttons of the confusion table count on their places
        place = np.append(used[:-1].cumsum() - 1, -1)
        ordered = sorted(common, key=lambda level: _natural(levels[level]))
        legend = [
            {"level": place[level], "colour": colour}
            for level, colour in zip(ordered, label_colours(len(ordered)), strict=True)
            if used[level]
        ]
        found = {"levels": levels[used[:-1]].tolist(), "legend": legend, "pooled": len(levels) > len(common)}
        return found | {name: place[part] for name, part in given.items()}


def _natural(level: str) -> tuple[float, str]:
    """Numbers in their order, and then words in theirs."""
    return (float(level), "") if level.removeprefix("-").replace(".", "", 1).isdecimal() else (np.inf, level)


def layer_field(key: str, layer: Layer, caption: str, group: str = "The map") -> Field:
    return Field(
        key, layer.title, group, caption, cells=layer.values, ramp=layer.colours, limits=layer.limits
    )


def observed_field(placed: Placed, key: str, column: Column, group: str, title: str = "") -> Field:
    """A column whose cells sum up the rows of this table."""
    found, neurons = Field(key, title or column.name, group, column=column), placed.som.grid_.size
    what = title.lower() or repr(column.name)
    if column.kind == "category":
        found.cells, second, share = layers.commonest_levels(neurons, placed.bmus, column.values)
        found.extra = {"second": second, "secondShare": share.round(2)}
        found.caption = f"The commonest {what} among each neuron's rows. An inner cell is the next commonest."
    elif not column.has_levels:
        found.cells = layers.neuron_means(neurons, placed.bmus, column.values)
        found.limits = scale_limits(found.cells, placed.hits)
        found.caption = f"The mean {what} of each neuron's rows in this table. Grey has no rows."
    return found


def table_field(placed: Placed, key: str, column: Column, with_rows: bool) -> Field:
    """A column that the map has not learnt from."""
    if column.name == placed.label:
        column = as_label(column)
    if column.name in (placed.id, placed.text) and column.name != placed.label:
        found = Field(key, column.name, "", column=column)
        found.kind = ("id" if column.name == placed.id else "text") if column.has_levels else ""
    else:
        found = observed_field(placed, key, column, "Other columns")
    if not with_rows and column.has_levels and len(column.levels) > _MOST_COLOURS:
        _hide_rare_levels(found, column)
    compared = found.cells is not None and len(column.levels) <= _MOST_COMPARED_LEVELS
    found.extra |= {"compared": compared, "searched": True}
    return found


def _hide_rare_levels(found: Field, column: Column) -> None:
    """A level that names a row or two is as good as that row."""
    counts = column.counts()
    shown = np.zeros(len(counts) + 1, bool)
    shown[np.argsort(-counts, kind="stable")[:_MOST_COLOURS]] = True
    shown[:-1] &= counts > 2
    if found.cells is not None:
        found.cells, found.extra["second"] = (
            np.where(shown[part], part, -1) for part in (found.cells, found.extra["second"])
        )


def as_label(column: Column) -> Column:
    """Any text, or a few whole numbers, as classes."""
    if not column.has_levels:
        different = np.unique(column.values[~column.missing()])
        if column.kind != "number" or len(different) > _MOST_COLOURS // 2 or (different % 1).any():
            return column
    text = column.as_text()
    return Column(column.name, "category", text.values, text.levels)


def feature_field(placed: Placed, key: str, place: int) -> Field:
    """A column of the model. Its cells are the component plane."""
    code = placed.som.encoder_.columns[place]
    column, extra = placed.features.get(code.name), {"compared": True, "searched": True}
    plane = code.decode(layers.weights_of(placed.som)[:, code.features])
    found = Field(key, code.name, "Features", column=column, kind=code.kind, extra=extra)
    if code.kind != "category":
        found.cells, found.limits = plane.values, scale_limits(plane.values, placed.som.hits_)
        found.caption = f"Each neuron's weight for {code.name!r}, in the column's own units."
        return found
    # The table may have levels that the model lacks, and lack some that it has.
    own = [] if column is None else list((column := column.as_text()).levels)
    levels = {level: place for place, level in enumerate(dict.fromkeys([*own, *code.levels]))}
    found.levels, places = tuple(levels), np.array([levels[level] for level in code.levels])
    if column is not None:
        found.column = Column(column.name, "category", column.values, np.array(found.levels, object))
    shares = placed.som.encoder_.shares(layers.weights_of(placed.som), code.name).clip(0, 1)
    order = np.argsort(-shares, axis=1, kind="stable")
    found.cells = places[order[:, 0]]
    if len(places) > 1:
        share = np.take_along_axis(shares, order[:, 1:2], 1)[:, 0]
        found.extra |= {
            "second": places[order[:, 1]],
            "secondShare": np.where(share < 0.05, 0, share).round(2),
        }
    found.caption = (
        f"The likeliest {code.name!r} by each neuron's weights. An inner cell is the next likeliest."
    )
    return found
