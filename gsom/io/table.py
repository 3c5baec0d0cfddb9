"""What every kind of table file offers."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from gsom.errors import InputError
from gsom.features.cells import tidy
from gsom.features.columns import CellError, Column, text_column, unnamed
from gsom.features.kinds import typed
from gsom.features.roles import ends_in_totals, identifies_rows

TOTALS_NOTE = "The last row holds the column totals, and was left out"


class Table:
    """A file of columns. One without names of its own (`named` is False) has column1, column2, ...

    `sample` holds the first cells of each column as text, and `notes` what the reader has to tell the user.
    As it stands, it knows no more rows than those: enough to choose the columns of a stream.
    """

    row_count: int | None = None  # where it is known without reading
    decimal: str | None = None  # for the numbers that do not show their own mark
    whole = False  # whether `columns` gives every row
    by_hand = False  # whether it may come from a spreadsheet, and end in totals
    is_array = False  # whether it is numbers alone, which stay as they are
    row_shape: tuple[int, ...] | None = None  # of an array whose rows have more than one dimension
    fits_in_memory = True

    def __init__(self, path: Path, header: Sequence[str] | None, sample: Sequence[Sequence[str]]) -> None:
        self.path, self.sample = path, sample
        self.named = header is not None
        self.notes: list[str] = []
        given = [*(header or ()), *[""] * len(sample)]
        self.names = [tidy(given[place]) or unnamed(place) for place in range(len(sample))]
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}; give each its own name")

    @cached_property
    def heads(self) -> list[Column]:
        """The first rows of every column, typed."""
        return [typed(column, self.decimal) for column in Table.columns(self, range(len(self.names)))]

    def id_column(self, among: Iterable[int]) -> int | None:
        """The first of those columns that names each row."""
        if self.is_array:
            return None
        return next((place for place in among if identifies_rows(self.heads, place, self.named)), None)

    def pieces(self) -> Iterator[Table]:
        """The rows in order, as tables that each fit in memory."""
        yield self

    def columns(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        """The columns at `places`. Text is left as "cells", and those in `as_text` keep their spelling."""
        return [text_column(self.names[place], self.sample[place]) for place in places]

    def read(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        """`columns`, without a last row of totals."""
        columns = self.columns(places, as_text, keep_empty_rows=keep_empty_rows)
        if not len(columns[0]):
            raise InputError(f"{self.path} has no rows")
        if self.ends_in_totals(places, columns):
            self.notes.append(TOTALS_NOTE)
            return [column.head(len(column) - 1) for column in columns]
        return columns

    def ends_in_totals(self, places: Sequence[int], columns: Sequence[Column]) -> bool:
        """Whether the last row of the `columns` at `places` holds their totals."""
        return self.by_hand and ends_in_totals(columns, [self.heads[place] for place in places], self.decimal)

    def where(self, row: int) -> str:
        """Where a row of the last `columns` is, in words."""
        return f"row {row + 1}"

    @contextmanager
    def locating(self, or_else: str = "") -> Iterator[None]:
        """Say where in the file a faulty cell is. `or_else` is one more way to mend it."""
        try:
            yield
        except CellError as error:
            found = f"{self.where(error.fault.row)}, column {error.column!r} {error.fault.problem}"
            raise InputError(f"{self.path}: {found}{or_else}") from None
