"""One named column of any table."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from gsom.errors import InputError
from gsom.features.cells import MISSING_WORDS, tidy
from gsom.features.dates import as_moments
from gsom.spooling import take_columns

_MOST_LISTED = 50


class Fault(NamedTuple):
    """A cell that does not fit its column: its row from 0, and what is wrong, as in "holds 'x', which..."."""

    row: int
    problem: str


class CellError(InputError):
    """A fault that stops the work. The reader of a file says on which line it is."""

    def __init__(self, column: str, fault: Fault) -> None:
        super().__init__(column, fault)
        self.column, self.fault = column, fault

    def __str__(self) -> str:
        return f"X: row {self.fault.row}, column {self.column!r} {self.fault.problem}"


@dataclass(frozen=True, eq=False)
class Column:
    """A named column, and what kind of values it holds.

    Args:
        name: Its name in the table.
        kind: "number", "date", "time", "category", "text", "id" or "vector". Text whose kind has not been
            found yet is "cells".
        values: `(rows,)` numbers, days since 1970 or hours since midnight, with NaN for a missing value;
            `(rows, ...)` numbers for a vector; for the other kinds, places in `levels`, or -1.
        levels: `(levels,)` different texts of the column.
        unit: The currency or per cent sign that its numbers had. 15% is held as 0.15.
        style: The decimal mark of its numbers, or the order of its dates ("dmy" or "mdy"), if known.
        note: Why text is not a category.
        fault: The first cell that could not be read, which is held as missing.
        block: The `(rows, columns)` array that `values` is a column of, and its place there.

    Examples:
        >>> plan = Column("plan", "category", np.array([1, 0, -1]), np.array(["free", "paid"], object))
        >>> plan.labels().tolist(), plan.missing().tolist()
        (['paid', 'free', ''], [False, False, True])
    """

    name: str
    kind: str
    values: np.ndarray
    levels: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    unit: str = ""
    style: str | None = None
    note: str = ""
    fault: Fault | None = None
    block: tuple[np.ndarray, int] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("cells", "category", "text", "id")

    def missing(self) -> np.ndarray:
        """`(rows,)` mask of the missing values. A vector is missing if all of it is."""
        if self.has_levels:
            return self.values < 0
        return np.isnan(self.values).reshape(len(self), -1).all(1)

    def counts(self) -> np.ndarray:
        """`(levels,)` rows that have each level."""
        return np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:]

    def take(self, rows: slice | np.ndarray) -> Self:
        """The column at some rows.

        Args:
            rows: A slice, a `(rows,)` mask or row numbers.
        """
        return replace(self, values=self.values[rows], block=None, fault=None)

    def head(self, rows: int) -> Column:
        """The first rows, with only the levels that they have.

        Args:
            rows: How many.
        """
        column = self.take(slice(rows))
        if not self.has_levels:
            return column
        used, places = np.unique(column.values, return_inverse=True)
        return coded_column(self.name, places, [self.show(place) for place in used], self.kind)

    def as_text(self) -> Column:
        """The same cells, as places in `levels`."""
        if self.has_levels:
            return self
        if self.kind == "vector":
            return text_column(self.name, [str(row.tolist()) for row in self.values])
        different, places = np.unique(self.values, return_inverse=True)
        if self.kind == "number":
            texts = ["" if n != n else str(n).removesuffix(".0") for n in different]
        else:
            texts = [self.show(value) for value in different]
        return coded_column(self.name, places, texts)

    def labels(self) -> np.ndarray:
        """`(rows,)` cells as text, with "" for a missing value."""
        column = self.as_text()
        return np.append(column.levels, np.array([""], object))[column.values]

    def to_numpy(self) -> np.ndarray:
        """The values as NumPy holds such things: numbers, `datetime64`, or text with None where missing."""
        if self.kind in ("number", "vector"):
            return self.values
        if self.kind == "date":
            return as_moments(self.values)
        return np.where(self.missing(), np.array(None), self.labels())

    def show(self, value: float) -> str:
        """One value, such as a median, as a person would write it in this column.

        Args:
            value: A number as `values` holds them.
        """
        if self.has_levels:
            return self.levels[int(value)] if value >= 0 else ""
        if not np.isfinite(value):
            return ""
        if self.kind == "date":
            return str(as_moments(float(value))).removesuffix("T00:00:00").replace("T", " ")
        if self.kind == "time":
            return str(as_moments(float(value) / 24))[11:].removesuffix(":00")
        size = abs(value) * (100 if self.unit == "%" else 1)
        digits = f"{size:,.0f}" if 1000 <= size < 1e15 else f"{size:.4g}"
        before = self.unit if self.unit[-1:] in ("$", "£", "€", "¥", "₹") else ""
        after = "" if before or not self.unit else self.unit if self.unit == "%" else f" {self.unit}"
        return f"{'-' * bool(value < 0)}{before}{digits}{after}"

    def require_whole(self) -> None:
        """Raise an `InputError` that names the first cell that could not be read, if there is one."""
        if self.fault is not None:
            raise CellError(self.name, self.fault)


def factorize(cells: Iterable[Hashable]) -> tuple[np.ndarray, list]:
    """Each cell's place among the different ones, and those in the order in which they first come."""
    seen: dict[Hashable, int] = {}
    first = np.fromiter(map(seen.setdefault, cells, count()), np.int64)  # the row where each first came
    return (np.cumsum(first == np.arange(len(first)), dtype=np.int32) - 1)[first], list(seen)


def text_column(name: str, cells: Iterable[str]) -> Column:
    return coded_column(name, *factorize(cells))


def coded_column(name: str, places: np.ndarray, texts: Sequence[str], kind: str = "cells") -> Column:
    """A column from each row's place in `texts`, or -1. Spaces around a text are dropped."""
    stripped = list(map(str.strip, texts))
    if len(stripped) != len(set(stripped)) or "" in stripped:
        merged, stripped = factorize(["", *stripped])
        places, stripped = np.append(merged[1:] - 1, -1)[places], stripped[1:]
    return Column(name, kind, places.astype(np.int32, copy=False), np.array(stripped, object))


def without_missing_words(column: Column) -> Column:
    """The column with `NA`, `?` and their like as missing values."""
    longest = max(map(len, MISSING_WORDS))
    texts = ["" if len(text) <= longest and text.lower() in MISSING_WORDS else text for text in column.levels]
    return coded_column(column.name, column.values, texts, column.kind) if "" in texts else column


def columns_of_block(names: Sequence[str], block: np.ndarray) -> list[Column]:
    """The columns of `(rows, len(names))` numbers, without a copy."""
    plain = np.asarray(block)
    return [Column(name, "number", plain[:, place], block=(block, place)) for place, name in enumerate(names)]


def shared_block(columns: Sequence[Column]) -> np.ndarray | None:
    """The columns side by side, if they are all of one block. One that is mapped from disk stays there."""
    blocks = [column.block for column in columns if column.block is not None]
    if len(blocks) < len(columns) or any(block is not blocks[0][0] for block, _ in blocks):
        return None
    return take_columns(blocks[0][0], [place for _, place in blocks])


def joined(parts: Sequence[Column]) -> Column:
    """The rows of several stretches of one column, in order."""
    if len(parts) == 1:
        return parts[0]
    filled = [part for part in parts if not part.missing().all()] or parts[:1]
    kinds = {part.kind for part in filled}
    if len(kinds) == 1 and not filled[0].has_levels:
        shape = filled[0].values.shape[1:]
        if any(part.values.shape[1:] != shape for part in filled):
            raise InputError(f"column {parts[0].name!r} holds lists of different lengths")
        values = [part.values if part in filled else np.full((len(part), *shape), np.nan) for part in parts]
        return replace(filled[0], values=np.concatenate(values), block=None)
    texts = [part.as_text() for part in parts]
    starts = np.cumsum([0, *(len(part.levels) for part in texts)])
    places = [
        np.where(part.values < 0, -1, part.values + at) for part, at in zip(texts, starts, strict=False)
    ]
    kind = kinds.pop() if len(kinds) == 1 else "cells"
    return coded_column(parts[0].name, np.concatenate(places), [t for p in texts for t in p.levels], kind)


def unnamed(place: int) -> str:
    return f"column{place + 1}"


def place_of(names: Sequence[str], name: str) -> int | None:
    """An exact match, or else the only one that differs in letter case, spaces or accents' form alone."""
    if name in names:
        return names.index(name)
    wanted = tidy(name).casefold()
    alike = [place for place, other in enumerate(names) if tidy(other).casefold() == wanted]
    return alike[0] if len(alike) == 1 else None


def listed(names: Sequence[str]) -> str:
    """All the names or, if they would fill the screen, the first few and the last."""
    if len(names) <= _MOST_LISTED:
        return ", ".join(map(repr, names))
    return f"{listed(names[:4])}, ... {len(names) - 5:,} more ..., {names[-1]!r}"
