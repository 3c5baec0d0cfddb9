"""A table on a map: what every part of the page starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gsom.errors import InputError, SettingError
from gsom.features.columns import Column, listed, place_of
from gsom.views import layers


@dataclass(frozen=True)
class Placed:
    """The rows of a table, with a model.

    Attributes:
        model: A `SOM`, or an estimator that holds one.
        X: The rows as an array of any kind that the model's `predict` takes.
        features: The table's values in the model's columns, by the model's names. Sparse rows have none.
        others: The other columns that the page may show.
        id: The one of those that names each row, if any does.
        label: The one to paint over the map.
        text: The one whose words name regions.
    """

    model: Any
    X: Any
    features: Mapping[str, Column]
    others: Mapping[str, Column]
    id: str | None = None
    label: str | None = None
    text: str | None = None

    @cached_property
    def som(self) -> Any:
        return layers.map_of(self.model)

    @cached_property
    def bmus(self) -> np.ndarray:
        """`(rows,)` best matching units; -1 for a row with nothing to compare."""
        bmus = layers.as_array(self.som.predict(self.X))
        if not (bmus >= 0).any():
            raise InputError("no row of the table has a value to compare with the map")
        return bmus

    @cached_property
    def hits(self) -> np.ndarray:
        """`(neurons,)` rows of this table that each neuron wins."""
        return np.bincount(self.bmus[self.bmus >= 0], minlength=self.som.grid_.size)

    def some(self, rows: np.ndarray) -> Any:
        """X at some row numbers, in rising order."""
        return self.X if len(rows) == len(self.bmus) else self.X[rows]


def column_named(columns: Mapping[str, Column], name: str) -> str:
    """The table's own spelling of a name."""
    if not isinstance(name, str) or (place := place_of(list(columns), name)) is None:
        raise SettingError(f"the table has no column {name!r}; it has {listed(list(columns))}")
    return list(columns)[place]
