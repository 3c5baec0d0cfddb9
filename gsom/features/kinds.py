"""Finds what a column of text holds: numbers, dates, times, a category, or free text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gsom.features import cells, dates
from gsom.features.columns import Column, Fault, coded_column, without_missing_words

MOST_LEVELS = 64
_LEAST_SHARE, _LEAST_ROWS = 0.005, 3  # of a level that is not rare
_LEAST_COVER = 0.25  # the share of a category's rows whose level is not rare
_SAMPLE = 300
_FEW_WORDS, _FEW_NUMBERS, _SENTENCE = 5, 20, 4
_LEADING_ZERO = re.compile(r"0\d+")
_ANSWERS = {"false": "0", "no": "0", "n": "0", "true": "1", "yes": "1", "y": "1"}


def typed(column: Column, decimal: str | None = None) -> Column:
    """The column as its kind. `decimal` is the table's mark, for numbers that do not show their own."""
    if column.kind == "category":  # pandas' dtype is also used for names and IDs
        return _words(column) if len(column.levels) > _FEW_NUMBERS else as_category(column)
    if column.kind != "cells":
        return column
    column = without_missing_words(column)
    if not len(column.levels):
        return Column(column.name, "number", np.full(len(column), np.nan))
    counts = column.counts()
    # The commonest texts, and some of all the others, stand for the column.
    evenly = np.arange(0, len(counts), len(counts) // _SAMPLE + 1)
    some = [
        place
        for place in np.union1d(evenly, np.argsort(-counts)[:_FEW_WORDS])
        if column.levels[place].lower() != "none"
    ]
    texts = column.levels[some].tolist()
    rows = counts[some] * np.where(
        np.isin(some, np.argsort(-counts)[:_FEW_WORDS]), 1, len(counts) / len(evenly)
    )
    if has_leading_zeros(texts):
        return _words(column, "codes with leading zeros")
    if _fits(numeric := np.array([cells.looks_numeric(text) for text in texts], bool), rows):
        words = [text for text, number in zip(texts, numeric, strict=True) if not number]
        steps = words and len(counts) <= _FEW_NUMBERS and all(re.search(r"\d", word) for word in words)
        if not (steps and counts[some][~numeric].min() >= _LEAST_ROWS):  # as in 0, 1, 2 and 3+
            return as_numbers(column, decimal)
    elif _fits(~dates.parse_times(texts)[1], rows):
        return as_times(column)
    elif any(_fits(~dates.parse_dates(texts, order)[1], rows) for order in dates.ORDERS):
        if len(dates.day_orders(column.levels.tolist())) < len(dates.ORDERS):
            return as_dates(column)
        return replace(column, kind="text", note="dates that could start with the day or with the month")
    return _words(column)


def as_numbers(column: Column, decimal: str | None = None) -> Column:
    """Any column as numbers. True and False are 1 and 0 in a column of their own."""
    if not column.has_levels:
        return column if column.kind == "number" else _of_another_kind(column, "number")
    texts = column.levels.tolist()
    if len(texts) < _FEW_NUMBERS and cells.is_true_or_false(texts):
        flags = np.array([cells.FLAGS.get(text.lower(), np.nan) for text in texts])
        return _converted(column, "number", flags, np.zeros(len(texts), bool), "")
    shapes = cells.shapes_of(texts)
    mark = cells.decimal_mark(shapes) or decimal or _mark_of_whole_numbers(shapes)
    numbers, unread = cells.parse_numbers(texts, mark or ".")
    problem = "which is not a number; mend it or empty it"
    units = {cells.unit_of(shape) for shape in shapes if cells.looks_numeric(shape) and shape.strip("0.,")}
    if unread.any():
        if all(map(cells.looks_numeric, column.levels[unread])):
            problem = f"but the column's decimal mark is {mark or '.'!r}; use one mark throughout"
    elif mark is None and any(map(cells.is_ambiguous, shapes)):
        unread = np.array([cells.is_ambiguous(text) for text in texts])
        problem = "whose comma could be a decimal mark or part thousands; pass `decimal=','` or `decimal='.'`"
    elif len(units if "%" in units else units - {""}) > 1:
        own = np.array([cells.unit_of(text) for text in texts])
        usual = max(sorted(units), key=lambda unit: column.counts()[own == unit].sum())
        unread = (own != usual) & (np.nan_to_num(numbers) != 0) & ((own != "") | (usual == "%"))
        problem = f"but the column is in {usual or 'plain numbers'}; give it one unit"
    return replace(
        _converted(column, "number", numbers, unread, problem), unit=max(units, default=""), style=mark
    )


def as_dates(column: Column, order: str | None = None) -> Column:
    """Any column as dates. `order` is for those that do not show whether the day or the month is first."""
    if not column.has_levels:
        return column if column.kind == "date" else _of_another_kind(column, "date")
    texts = column.levels.tolist()
    orders = dates.day_orders(texts)
    order = orders[0] if len(orders) == 1 else order
    days, unread = dates.parse_dates(texts, order or dates.ORDERS[0])
    problem = "which is not a date; mend it or empty it"
    if orders and order is None and not unread.any():
        unread = np.nan_to_num(days) != np.nan_to_num(dates.parse_dates(texts, dates.ORDERS[1])[0])
        problem = "which could start with the day or with the month; write dates as 2024-01-31"
    return replace(_converted(column, "date", days, unread, problem), style=order)


def as_times(column: Column) -> Column:
    if not column.has_levels:
        return column if column.kind == "time" else _of_another_kind(column, "time")
    hours, unread = dates.parse_times(column.levels.tolist())
    return _converted(column, "time", hours, unread, "which is not a time of day; mend it or empty it")


def as_category(column: Column) -> Column:
    """Any column as a category with sorted levels. Spellings of one level all become its commonest."""
    column = without_missing_words(column) if column.kind == "cells" else column.as_text()
    counts, keys = column.counts(), level_keys(column.levels.tolist())
    commonest: dict[str, str] = {}
    for place in sorted(np.flatnonzero(counts).tolist(), key=lambda p: (-counts[p], column.levels[p])):
        commonest.setdefault(keys[place], cells.tidy(column.levels[place]))
    order = sorted(commonest, key=_numbers_first)
    places = {key: place for place, key in enumerate(order)}
    codes = np.array([*(places.get(key, -1) for key in keys), -1], np.int32)[column.values]
    return Column(column.name, "category", codes, np.array([commonest[key] for key in order], object))


def level_keys(levels: Sequence[str]) -> list[str]:
    """What spellings of one level share. Letter case counts in one or two letters, as in `Aa` and `AA`."""
    keys = [" ".join(unicodedata.normalize("NFKC", level).split()) for level in levels]
    if len(keys) < _FEW_NUMBERS and all(answer(key) for key in keys):
        return [answer(key) for key in keys]
    return [
        key.removesuffix(".0").rstrip(".").casefold() if len(key) > 2 or answer(key) else key for key in keys
    ]


def answer(level: str) -> str:
    """ "1" for a word that means yes, "0" for no, and else ""."""
    return level if level in ("0", "1") else _ANSWERS.get(level.lower().rstrip("."), "")


def common_levels(counts: np.ndarray) -> np.ndarray:
    """The places of the levels that are not rare, in order."""
    common = counts >= max(_LEAST_ROWS, _LEAST_SHARE * counts.sum())
    if counts.sum() < _LEAST_ROWS * _FEW_NUMBERS:
        common = counts > 1
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    return np.sort(commonest[common[commonest]])


def has_leading_zeros(texts: Sequence[str]) -> bool:
    return any(map(_LEADING_ZERO.fullmatch, texts)) and all(map(str.isdecimal, texts))


def without_units(columns: list[Column]) -> list[Column]:
    """The columns with their first row emptied, if it is a row of units that was read as data."""
    if len(columns[0]) < 3 or any(not c.has_levels and not c.take(slice(1)).missing()[0] for c in columns):
        return columns
    heads = [column.take(slice(_FEW_NUMBERS)) for column in columns]
    texts = [[head.show(place) for place in head.values] if head.kind == "cells" else [""] for head in heads]
    if not cells.starts_with_units(texts):
        return columns
    return [
        _used_levels(replace(c, values=np.append(-1, c.values[1:]))) if c.has_levels else c for c in columns
    ]


def table_decimal(columns: Sequence[Column]) -> str | None:
    """The decimal mark that a table in memory shows in its first rows, if any."""
    heads = [column.values[:_SAMPLE] for column in columns if column.kind == "number"]
    texts = [text for column in columns if column.kind == "cells" for text in column.levels[:_FEW_NUMBERS]]
    fractions = any((head[np.isfinite(head)] % 1).any() for head in heads)
    return cells.decimal_mark(texts) or ("." if fractions else None)


def _used_levels(column: Column) -> Column:
    return coded_column(
        column.name, column.values, np.where(column.counts(), column.levels, "").tolist(), column.kind
    )


def _fits(read: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a kind is the column's, so that the few words beside it are mistakes. `rows` weighs texts."""
    share = rows[read].sum() / rows.sum() if read.any() else 0
    if (~read).sum() <= _FEW_WORDS:
        return share >= 0.5 or read.sum() > _FEW_NUMBERS
    return share >= 0.9


def _words(column: Column, note: str = "") -> Column:
    counts = (as_category(column) if len(column.levels) <= MOST_LEVELS else column).counts()
    common, wordy = common_levels(counts), np.mean([t.count(" ") + 1 for t in column.levels[:_SAMPLE]])
    covered = counts[common].sum() >= _LEAST_COVER * counts.sum()
    sentences = wordy >= _SENTENCE and 3 * np.sum(counts < min(_LEAST_ROWS, counts.max())) >= len(counts)
    if (covered or len(counts) <= 2) and not sentences:
        category = as_category(column)
        if cells.is_true_or_false(category.levels):
            return replace(category, levels=np.array([level.title() for level in category.levels], object))
        return category
    if wordy < _SENTENCE and len(counts) >= 0.9 * counts.sum():
        return replace(column, kind="id", note=note or "an identifier")
    return replace(column, kind="text", note=note or ("free text" if wordy > 2 else "too many levels"))


def _converted(column: Column, kind: str, values: np.ndarray, unread: np.ndarray, problem: str) -> Column:
    fault = None
    if unread.any() and (rows := np.append(unread, False)[column.values]).any():
        row = int(rows.argmax())
        fault = Fault(row, f"holds {column.levels[column.values[row]][:60]!r}, {problem}")
    values = np.append(np.where(unread, np.nan, values), np.nan)[column.values]
    return Column(column.name, kind, values, fault=fault)


def _of_another_kind(column: Column, kind: str) -> Column:
    known = ~column.missing()
    fault = Fault(int(known.argmax()), f"holds a {column.kind}, where a {kind} is needed")
    return Column(column.name, kind, np.full(len(column), np.nan), fault=fault if known.any() else None)


def _mark_of_whole_numbers(shapes: set[str]) -> str | None:
    """980 beside 1,250: a writer that drops a decimal comma from the one would drop the other's last 0."""
    bare = any(shape.isdecimal() and len(shape) <= 3 and shape != "0" for shape in shapes)
    return (
        "." if bare and any(cells.is_ambiguous(shape) and shape.endswith("0") for shape in shapes) else None
    )


def _numbers_first(key: str) -> tuple[float, str, str]:
    return float(found[0]) if (found := re.match(r"-?\d+(\.\d+)?", key)) else np.inf, key.casefold(), key
