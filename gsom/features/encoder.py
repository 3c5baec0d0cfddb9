"""From a table's columns to the features that a map learns, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from gsom.chunks import chunk_rows
from gsom.errors import InputError, SettingError
from gsom.features.codes import CategoryCode, Code, NumberCode, code_from_tree, in_shape
from gsom.features.columns import (
    CellError,
    Column,
    Fault,
    listed,
    place_of,
    shared_block,
    without_missing_words,
)
from gsom.features.roles import Policy
from gsom.spooling import spool

__all__ = ["MAX_FEATURES", "Encoded", "Encoder", "Policy", "plain_encoder", "reasons"]

MAX_FEATURES = 2**16
_MOST_CELLS_IN_MEMORY = 2**28


class Encoder:
    """What a model knows of its table: the columns in use, and the features that each becomes.

    Every fitted estimator has one, as `encoder_`.

    Args:
        columns: The code of each column in use, in order.
        left_out: Each column that is not in use, and why.
        table: The names of all the training table's columns, in order.
        named: Whether those names are the table's own.
        kept: For a `(rows, ...)` array, the `(...)` mask of the cells that are features.

    Attributes:
        columns: For each column in use: its `name`, `kind`, `levels`, and `features`, a slice.
        names: Their names.
        width: How many features there are in all.
        shape: The shape of one row of a `(rows, ...)` array, and else None.

    Examples:
        >>> import gsom
        >>> table = {"plan": ["free", "paid", "free", "paid"], "visits": [1, 30, 2, 40]}
        >>> som = gsom.SOM((1, 2)).fit(table)
        >>> som.encoder_.feature_names
        ['plan=paid', 'visits']
        >>> sorted(som.encoder_.decode(som.weights_)["plan"].labels())
        ['free', 'paid']
    """

    def __init__(
        self, columns: Sequence[Code], left_out: Mapping[str, str] | None = None, table: Sequence[str] = (),
        named: bool = True, kept: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        starts = [0, *accumulate(code.width for code in columns)]
        if starts[-1] > MAX_FEATURES:
            raise InputError(f"X has {starts[-1]:,} features, past the limit of {MAX_FEATURES:,}")
        self.columns = tuple(
            code if code.start == start else replace(code, start=start)
            for code, start in zip(columns, starts, strict=False)
        )
        self.names, self.width = [code.name for code in columns], starts[-1]
        self.left_out, self.table, self.named = dict(left_out or {}), list(table or self.names), named
        self.is_plain = False
        self.kept, self.shape = kept, None if kept is None else kept.shape

    @classmethod
    def of_cells(cls, kept: np.ndarray) -> Self:
        """The encoder of a `(rows, ...)` array. Its columns are the cells, named like `[2, 5]`.

        Args:
            kept: The `(...)` mask of the cells that are features.
        """
        places = np.argwhere(kept).tolist()
        codes = [NumberCode(name=str(place), start=start) for start, place in enumerate(places)]
        return cls(codes, named=False, kept=kept)

    def __repr__(self) -> str:
        return f"<Encoder of {len(self.names):,} columns, {self.width:,} features: {listed(self.names)}>"

    @cached_property
    def feature_names(self) -> list[str]:
        """`(width,)` names, such as `tenure` or `Contract=Two year`."""
        return [name for code in self.columns for name in code.feature_names]

    @cached_property
    def owner(self) -> np.ndarray:
        """`(width,)` place in `columns` of each feature's column."""
        return np.repeat(np.arange(len(self.columns)), [code.width for code in self.columns])

    @cached_property
    def is_mixed(self) -> bool:
        """Whether its columns are neither all numbers nor a single list of them."""
        kinds = [code.kind for code in self.columns]
        return set(kinds) != {"number"} and kinds != ["vector"]

    def code(self, name: str) -> Code:
        """The code of the column called `name`.

        Args:
            name: A column in use.
        """
        if (place := place_of(self.names, name)) is None:
            why = f" ({self.left_out[name]})" if name in self.left_out else ""
            raise SettingError(f"{name!r} is not a column in use{why}; those are {listed(self.names)}")
        return self.columns[place]

    # To features

    def encode(self, columns: Sequence[Column], decimal: str | None = None) -> np.ndarray:
        """`(rows, width)` features from the columns in use, in order. Numbers are copied only if need be.

        Args:
            columns: The columns in use, in order.
            decimal: The decimal mark of numbers that are still text. None finds it.
        """
        ready = [code.read(column, decimal) for code, column in zip(self.columns, columns, strict=True)]
        for column in ready:
            column.require_whole()
        features = shared_block(ready)
        if len(ready) == 1 and ready[0].kind == "vector" and ready[0].values[0].size == self.width:
            features = ready[0].values.reshape(-1, self.width)
        if features is None:
            features = self._written(ready)
        self._require_finite(features)
        return features

    def _written(self, columns: Sequence[Column]) -> np.ndarray:
        rows, step = len(columns[0]), chunk_rows(self.width, cached=len(columns) < 100)
        dtype = np.result_type(np.float32, *{column.values.dtype for column in columns})
        in_memory = rows * self.width <= _MOST_CELLS_IN_MEMORY
        whole = np.zeros((rows if in_memory else 0, self.width), dtype)

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, rows, step):
                size = min(step, rows - start)
                block = whole[start : start + step] if in_memory else np.zeros((size, self.width), dtype)
                for code, column in zip(self.columns, columns, strict=True):
                    code.write(column.values[start : start + step], block[:, code.features])
                yield block

        if not in_memory:
            return spool(blocks())
        for _ in blocks():
            pass
        return whole

    def _require_finite(self, features: np.ndarray) -> None:
        step = chunk_rows(self.width)
        for start in range(0, len(features) if features.dtype.kind == "f" else 0, step):
            if (found := np.isinf(features[start : start + step])).any():
                row, feature = np.argwhere(found)[0].tolist()
                raise CellError(self.names[self.owner[feature]], Fault(start + row, "holds an infinity"))

    # Back to columns

    def decode(self, features: np.ndarray) -> dict[str, Column]:
        """Weights, means or any other `(rows, width)` features as the table's columns.

        A category gets its likeliest level.

        Args:
            features: `(rows, width)` features.
        """
        features = self._flat(features)
        return {code.name: code.decode(features[:, code.features]) for code in self.columns}

    def shares(self, features: np.ndarray, name: str) -> np.ndarray:
        """`(rows, levels)` share of each level of the category `name` in `(rows, width)` features.

        Args:
            features: `(rows, width)` features.
            name: A column of categories.
        """
        if not isinstance(code := self.code(name), CategoryCode):
            raise SettingError(f"{name!r} is a {code.kind}, not a category")
        return code.shares(self._flat(features)[:, code.features])

    def shaped(self, features: np.ndarray) -> np.ndarray:
        """`(rows, width)` features in the shape of the training rows, with NaN where those had no value.

        Args:
            features: `(rows, width)` features.
        """
        return features if self.kept is None else in_shape(self._flat(features), self.kept)

    def filled(
        self, columns: Sequence[Column], features: np.ndarray, decimal: str | None = None
    ) -> list[Column]:
        """The columns in use, with their missing values taken from `(rows, width)` features.

        Args:
            columns: The columns in use, in order.
            features: `(rows, width)` features with no missing value.
            decimal: The decimal mark of numbers that are still text. None finds it.
        """
        found = []
        for code, column, guess in zip(self.columns, columns, self.decode(features).values(), strict=True):
            if code.kind == "category":  # a level that the model has not seen is no missing value
                own = without_missing_words(column) if column.kind == "cells" else column.as_text()
                places = np.where(own.values < 0, guess.values + len(own.levels), own.values)
                guess = replace(guess, values=places, levels=np.append(own.levels, guess.levels))
            else:
                known = code.read(column, decimal).values
                guess = replace(guess, values=np.where(np.isnan(known), guess.values, known))
            found.append(guess)
        return found

    def _flat(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features)
        if self.kept is not None and features.shape[1:] == self.shape:
            return features[:, self.kept]
        if features.shape[1:] != (self.width,):
            raise InputError(f"features must be (rows, {self.width}), not {features.shape}")
        return features

    # How much each feature counts

    @cached_property
    def own_scale(self) -> np.ndarray:
        """`(width,)` mask of the features that are no measurements, and that `rescale` sees to."""
        return np.array([code.kind != "number" for code in self.columns])[self.owner]

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        """Overrule, in place, the `(width,)` scaling of the columns that are not plain numbers.

        Args:
            centre: `(width,)` values that scaling subtracts.
            spread: `(width,)` values that scaling divides by.
            scaled: Whether the plain numbers are scaled.
        """
        for code in self.columns:
            code.rescale(centre[code.features], spread[code.features], scaled)

    def feature_weights(self, given: Any) -> Any:
        """Turn weights by column into one for each feature.

        Args:
            given: A dict by name, a list, or an array in the rows' shape.
        """
        if hasattr(given, "keys"):
            by_name = dict.fromkeys(self.names, 1.0)
            for name in given.keys():  # noqa: SIM118
                if str(name) not in self.left_out or given[name] != 0:
                    by_name[self.code(str(name)).name] = given[name]
            return [by_name[self.names[place]] for place in self.owner]
        weights = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
        if self.kept is not None and weights.shape != (self.width,):
            try:
                return np.broadcast_to(weights, self.kept.shape)[self.kept]
            except ValueError:
                raise SettingError(f"feature_weights must have the rows' shape, {self.shape}") from None
        for names in self.layouts():
            if weights.shape == (len(names),):
                return weights[[names.index(name) for name in self.names]][self.owner]
        raise SettingError(f"feature_weights must be one number for each of {listed(self.names)}")

    def layouts(self) -> list[list[str]]:
        """The columns that a table without names may have: those in use, those and the constants, or all."""
        used = set(self.names)
        with_constants = [
            name for name in self.table if name in used or self.left_out.get(name) == "constant"
        ]
        return [self.names, with_constants, self.table]

    # The model file

    def to_tree(self) -> dict[str, Any]:
        """What a model file holds of it."""
        if self.kept is not None:
            return {"kept": self.kept}
        own = {"left_out": self.left_out, "table": self.table, "named": self.named}
        return {"columns": [code.to_tree() for code in self.columns], **own}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """The encoder that a model file holds, checked.

        Args:
            tree: What `to_tree` gave.
        """
        if "kept" in tree:
            if tree["kept"].dtype != bool or tree["kept"].ndim < 2:
                raise InputError("its mask of cells is not one")
            return cls.of_cells(tree["kept"])
        codes = [code_from_tree(code) for code in tree["columns"]]
        encoder = cls(codes, tree["left_out"], tree["table"], bool(tree["named"]))
        texts = [*encoder.table, *encoder.left_out, *encoder.left_out.values()]
        if not all(isinstance(text, str) for text in texts) or not set(encoder.names) <= set(encoder.table):
            raise InputError("its columns are not those of its table")
        return encoder


class Encoded(NamedTuple):
    """`(rows, width)` features, with the encoder that made them. An estimator's `fit` takes it as X."""

    features: np.ndarray
    encoder: Encoder


@lru_cache(maxsize=8)
def plain_encoder(count: int, names: tuple[str, ...] | None = None) -> Encoder:
    """The encoder of numbers that stay as they are."""
    given = names or [f"feature {place}" for place in range(count)]
    codes = [NumberCode(name=name, start=at) for at, name in enumerate(given)]
    encoder = Encoder(codes, named=names is not None)
    encoder.is_plain = True
    return encoder


def reasons(left_out: Mapping[str, str]) -> str:
    """The columns left out, in one line."""
    names: dict[str, list[str]] = {}
    for name, why in left_out.items():
        names.setdefault(why, []).append(name)
    return "; ".join(f"{listed(some)} ({why})" for why, some in names.items())
