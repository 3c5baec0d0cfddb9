"""Which columns describe rows, and which only name them, count them or never vary."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gsom.features.columns import Column, unnamed
from gsom.features.kinds import as_numbers

HEAD_ROWS = 200
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(uu|gu)?id|index|unnamed: 0|__index_level_\d+__)|.*[a-z]I[dD]")
_SERIAL_NAME = re.compile(r"(?i)(.*[ _.-])?(number|no|nr|code|key|serial)\.?|(?-i:.*[a-z](Number|No))")
_NOTE_NAME = re.compile(r"(?i)(.*[ _.-])?(comment|note|remark)s?")
_LONG_NUMBER = 10_000
_FEWEST_ROWS_TO_JUDGE = 20
_FEWEST_ROWS_TO_ADD, _ROUNDING = 6, 1e-3
_LONGEST_CYCLE = 60  # minutes, hours and months also count up and start again


@dataclass(frozen=True)
class Policy:
    """What a model wants of its columns.

    Attributes:
        any_kind: False for a model of numbers alone, where True and False are 1 and 0.
        open_ended: Whether later rows may hold what these do not, as in a stream or for a detector. Then
            constants are kept, and every category has an "(other)" level.
        segments: Whether the map is for clusters, which a rare flag must not make by itself. To a
            classifier or a detector, such a flag may be all that matters.
    """

    any_kind: bool = True
    open_ended: bool = False
    segments: bool = True


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def identifies_rows(heads: Sequence[Column], place: int, named: bool) -> bool:
    """Whether a column names each row. `heads` are the first rows of all the table's columns, typed."""
    head = heads[place]
    if has_id_name(head.name):
        return True
    if head.kind == "vector" or not len(head) or len(np.unique(head.values)) < 0.9 * len(head):
        return False
    if head.note == "codes with leading zeros":
        return True
    whole = _whole_numbers(head)
    judged = len(whole) >= _FEWEST_ROWS_TO_JUDGE and len(heads) > 2
    if judged and _SERIAL_NAME.fullmatch(head.name):
        return True
    if place > 0:
        return False
    if named and head.name == unnamed(0):
        return True  # an index, as pandas and R write it
    if head.kind != "number":
        return head.note != "free text" if head.has_levels else _in_order(head.values)
    if not judged:
        return False
    if whole[0] in (0, 1) and (np.diff(whole) == 1).all():
        return True  # row numbers
    # With no name to go by: long whole numbers in the first column, and in no other.
    return (
        not named and max(_whole_numbers(c).max(initial=0) for c in heads[1:]) < _LONG_NUMBER <= whole.min()
    )


def why_left_out(column: Column, *, open_ended: bool = False, asked: bool = False) -> str | None:
    """Why a typed column is no feature, or None if it is one.

    If the table is `open_ended`, later rows may differ: a constant may move, and time runs on. One that the
    user has `asked` for need only have a value.
    """
    if column.fault is not None and not column.has_levels:
        return None  # so that its fault is reported
    if asked:
        return None if _variety(column.take(slice(HEAD_ROWS))) or _variety(column) else "empty"
    if has_id_name(column.name):
        return "an identifier"
    if column.kind in ("text", "id"):
        return column.note or "free text"
    if column.kind == "category" and _NOTE_NAME.fullmatch(column.name) and " " in "".join(column.levels):
        return "free text"
    variety = _variety(column.take(slice(HEAD_ROWS)))
    if variety < 2 - open_ended and (variety := _variety(column)) < 2 - open_ended:
        return "constant" if variety else "empty"
    if column.kind == "number" and _counts_rows(column):
        return "a counter"
    if column.kind == "date" and open_ended and _in_order(column.values):
        return "a time stamp"
    return None


def ends_in_totals(columns: Sequence[Column], heads: Sequence[Column], decimal: str | None) -> bool:
    """Whether the last row holds the sums of the others, in half its numbers or more. `heads` are typed."""
    if len(columns[0]) < _FEWEST_ROWS_TO_ADD:
        return False
    filled = sums = 0
    for column, head in zip(columns, heads, strict=True):
        last = column.take(slice(-1, None)).head(1)
        if head.kind == "category" and not last.missing()[0] and column.counts()[column.values[-1]] > 1:
            return False
        if head.kind != "number" or not np.nan_to_num(total := as_numbers(last, decimal).values[0]):
            continue
        filled += 1
        # Most columns are ruled out by their first rows, which is far quicker than reading all.
        if (head.values < 0).any() or total >= np.nansum(head.values[:-1]) * (1 - _ROUNDING):
            above = np.nan_to_num(as_numbers(column, decimal).values[:-1], posinf=0, neginf=0)
            sums += bool(np.count_nonzero(above) > 2 and abs(above.sum() - total) <= _ROUNDING * abs(total))
    return sums >= max(min(2, sum(head.kind == "number" for head in heads)), filled / 2, 1)


def _variety(column: Column) -> int:
    """0 for no value, 1 for a constant, and else 2."""
    if column.has_levels:
        return min(int(np.count_nonzero(column.counts())), 2)
    low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    return 2 if (low < high).any() or np.isinf(high).any() else int((low == high).any())


def _counts_rows(column: Column) -> bool:
    """Whole numbers from 0 or 1 that go up by one, perhaps starting again; or those, shuffled."""
    head = _whole_numbers(column.take(slice(HEAD_ROWS)))
    if len(head) < _FEWEST_ROWS_TO_JUDGE:
        return False
    named = bool(_SERIAL_NAME.fullmatch(column.name))
    if not (named or np.mean(np.diff(head) == 1) >= 0.8 or len(np.unique(head)) == len(head)):
        return False
    whole = _whole_numbers(column)
    if not len(whole) or whole.min() not in (0, 1) or whole.max() > 2 * len(whole):
        return False
    different = int(np.count_nonzero(np.bincount(whole.astype(np.int64))))
    rising, dense = np.mean(np.diff(whole) == 1) >= 0.8, different >= 0.9 * whole.max()
    if named:
        return bool(rising or (dense and different >= max(_FEWEST_ROWS_TO_JUDGE, len(whole) / 4)))
    return bool(dense and (different == len(whole) or (rising and different > _LONGEST_CYCLE)))


def _whole_numbers(column: Column) -> np.ndarray:
    """The column without its missing values, or nothing if it holds anything but whole numbers."""
    if column.kind == "number":
        known = column.values[np.isfinite(column.values)].astype(np.float64)
        if (known == np.rint(known)).all():
            return known
    return np.empty(0)


def _in_order(values: np.ndarray) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps >= 0).all() or (steps <= 0).all())
