"""Which columns of a table are features, ID and label: chosen for training, matched for answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gsom.errors import InputError
from gsom.io import layout
from gsom.io.tables import Cells, Table, tidy, unnamed
from gsom.spooling import take_columns

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|unnamed: 0|__index_level_\d+__)|.*[a-z]I[dD]")
_SERIAL_NAME = re.compile(r"(?i)(.*[ _.-])?(number|no|nr|code|key|serial)\.?")
_LEADING_ZERO = re.compile(r"0\d+")
_LONG_NUMBER = 10_000
_FEWEST_ROWS_TO_JUDGE = 20
_MOST_LISTED = 50
_MOST_NUMBERED_CLASSES = 20
_SCAN_CELLS = 2**22


@dataclass(frozen=True)
class Choices:
    """The user's word on columns, each by name or by number from 1. An `id` of "" is none at all."""

    id: str | None = None
    label: str | None = None
    sample_weight: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label_is_classes: bool = False  # so words among its numbers are more classes, not mistakes


@dataclass
class Rows:
    """What was taken from a table. `features` is `(rows, len(names))`; `ids` and `labels` are strings."""

    features: np.ndarray
    names: list[str]
    id_name: str | None = None
    ids: np.ndarray | None = None
    label_name: str | None = None
    labels: np.ndarray | None = None
    label_numbers: np.ndarray | None = None  # None if the label holds text
    sample_weight: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column: the reason


def rows_to_train(table: Table, choices: Choices, *, read_ids: bool = True) -> Rows:
    """Every column of numbers is a feature, unless it identifies rows or has another job."""
    label, weight = (find(table, name) if name else None for name in (choices.label, choices.sample_weight))
    asked = list(dict.fromkeys(find(table, name) for name in choices.features))
    reasons = {find(table, name): "as asked" for name in choices.ignore}
    reasons |= {
        place: "not in --columns" for place in range(len(table.names)) if asked and place not in asked
    }
    free = [place for place in range(len(table.names)) if place not in (label, weight, *asked, *reasons)]
    id_ = find(table, choices.id) if choices.id else None
    if choices.id is None:
        id_ = next((place for place in free if _identifies_rows(table, place)), None)
    for place in free:
        if _ID_NAME.fullmatch(table.names[place]):
            reasons[place] = "an identifier"
        elif _has_leading_zeros(table.sample[place]):
            reasons[place] = "codes with leading zeros"
    jobs = [place for place in (id_, label, weight) if place is not None]
    if len(set(jobs)) < len(jobs) or set(jobs) & set(asked):
        raise InputError("a column can be only one of ID, label, sample weight and feature")
    candidates = [place for place in asked or free if place not in reasons and place not in jobs]
    if not candidates:
        raise InputError(f"{table.path} has no column left to train on")

    numbers = candidates + [place for place in (label, weight) if place is not None]
    texts = [place for place in (id_ if read_ids else None, label) if place is not None]
    cells = table.read(numbers, texts, keep_empty_rows=id_ is None)
    known = _count_known(table, cells, numbers)
    for slot, place in enumerate(numbers):
        words = cells.words.get(slot, (0, 0))[0]
        if words and place != label:
            if (
                words <= known[slot]
                or place in (*asked, weight)
                or layout.mostly_numbers(table.sample[place])
            ):
                raise stray_text(
                    table, cells.words[slot][1], place, ", or leave the column out with --ignore"
                )
            reasons[place] = "text"
        elif not known[slot] and place in candidates:
            reasons[place] = "empty"
    used = [slot for slot, place in enumerate(candidates) if place not in reasons]
    if not used:
        raise InputError(f"{table.path} has no column of numbers among {listed(table.names)}")

    rows = Rows(take_columns(cells.numbers, used), [table.names[candidates[slot]] for slot in used])
    rows.left_out = {table.names[place]: why for place, why in sorted(reasons.items()) if place not in jobs}
    if id_ is not None:
        rows.id_name, rows.ids = table.names[id_], cells.texts[0] if read_ids else None
    if weight is not None:
        rows.sample_weight = np.array(cells.numbers[:, -1], np.float64)
        if (bad := ~(rows.sample_weight >= 0)).any():
            where, text = table.cell(int(bad.argmax()), weight)
            raise InputError(f"{table.path}: {where} has the sample weight {text!r}; it must be 0 or more")
    if label is not None:
        slot = len(candidates)
        rows.label_name, rows.labels = table.names[label], _labels(cells.texts[-1])
        rows.label_numbers = _label_numbers(table, cells, slot, label)
        words, first = cells.words.get(slot, (0, 0))
        if 0 < words <= known[slot] and not choices.label_is_classes and is_measured(cells.numbers[:, slot]):
            raise stray_text(table, first, label, ", or pass --task classify")
    return rows


def rows_to_answer(table: Table, places: Sequence[int], id_: int | None, label: int | None = None) -> Rows:
    """The columns at `places`, which must all be numbers or gaps."""
    texts = [place for place in (id_, label) if place is not None]
    numbers = [*places] if label is None else [*places, label]
    cells = table.read(numbers, texts, keep_empty_rows=id_ is None)
    for slot, (_, row) in cells.words.items():
        if slot < len(places):
            raise stray_text(table, row, places[slot])
    _count_known(table, cells, numbers)
    rows = Rows(cells.numbers[:, : len(places)], [table.names[place] for place in places])
    taken = {*places, *texts}
    rows.left_out = {name: "not in the model" for place, name in enumerate(table.names) if place not in taken}
    if id_ is not None:
        rows.id_name, rows.ids = table.names[id_], cells.texts[0]
    if label is not None:
        rows.label_name, rows.labels = table.names[label], _labels(cells.texts[-1])
        rows.label_numbers = _label_numbers(table, cells, len(places), label)
    return rows


def place_of(names: Sequence[str], name: str) -> int | None:
    """An exact match, or else the only one that differs in letter case alone."""
    name = tidy(name)
    if name in names:
        return names.index(name)
    alike = [place for place, other in enumerate(names) if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find(table: Table, name: str) -> int:
    place = place_of(table.names, name)
    if place is None and re.fullmatch(r"[0-9]{1,6}", name) and 1 <= int(name) <= len(table.names):
        return int(name) - 1
    if place is None:
        raise InputError(f"{table.path} has no column {name!r}; it has {listed(table.names)}")
    return place


def listed(names: Sequence[str]) -> str:
    """All the names or, if they would fill the screen, the first few and the last."""
    if len(names) <= _MOST_LISTED:
        return ", ".join(map(repr, names))
    return f"{listed(names[:4])}, ... {len(names) - 5:,} more ..., {names[-1]!r}"


def stray_text(table: Table, row: int, column: int, or_else: str = "") -> InputError:
    where, text = table.cell(row, column)
    advice = "mend it or empty it"
    if layout.COMMA_NUMBER.fullmatch(text):
        advice = "pass --decimal , if its comma is a decimal mark, or take out thousands separators"
    elif layout.LOOKS_NUMERIC.fullmatch(text):
        advice = "write plain digits, with one decimal mark for the whole file"
    elif row == 0:
        advice += " (a table has one header row; --skip leaves out lines above it)"
    found = f"{where}, column {table.names[column]!r} holds {text[:60]!r}"
    return InputError(f"{table.path}: {found}, which is not a number; {advice}{or_else}")


def _identifies_rows(table: Table, place: int) -> bool:
    cells = table.sample[place]
    if _ID_NAME.fullmatch(table.names[place]):
        return True
    if not cells or len(set(cells)) < 0.9 * len(cells):
        return False
    if _has_leading_zeros(cells):
        return True
    whole = _whole_numbers(cells)
    judged = len(whole) >= _FEWEST_ROWS_TO_JUDGE and len(table.names) > 2
    if judged and _SERIAL_NAME.fullmatch(table.names[place]):
        return True
    if place > 0:
        return False
    if table.named and table.names[0] == unnamed(0):
        return True  # an index, as pandas and R write it
    if not any(layout.LOOKS_NUMERIC.fullmatch(cell) or layout.is_gap(cell) for cell in cells):
        return True
    if not judged:
        return False
    if whole[0] in (0, 1) and (np.diff(whole) == 1).all():
        return True  # row numbers
    # With no name to go by: long whole numbers in the first column, and in no other.
    longest = max(max(_whole_numbers(column), default=0) for column in table.sample[1:])
    return not table.named and longest < _LONG_NUMBER <= min(whole)


def _whole_numbers(cells: Sequence[str]) -> list[float]:
    """The column without its gaps, or nothing if it holds anything but whole numbers."""
    try:
        numbers = [float(cell) for cell in cells if not layout.is_gap(cell)]
    except ValueError:
        return []
    return numbers if all(number.is_integer() for number in numbers) else []


def _label_numbers(table: Table, cells: Cells, slot: int, place: int) -> np.ndarray | None:
    worded = slot in cells.words or layout.is_true_or_false(table.sample[place])
    return None if worded else np.array(cells.numbers[:, slot], np.float64)


def _has_leading_zeros(cells: Sequence[str]) -> bool:
    known = [cell for cell in cells if not layout.is_gap(cell)]
    return any(map(_LEADING_ZERO.fullmatch, known)) and all(map(str.isdecimal, known))


def is_measured(values: np.ndarray) -> bool:
    """Whether numbers are amounts. The names of classes are a few whole numbers that repeat."""
    different = np.unique(values[np.isfinite(values)])
    return bool((different % 1).any()) or len(different) > min(
        _MOST_NUMBERED_CLASSES, max(2, len(values) // 2)
    )


def _count_known(table: Table, cells: Cells, places: Sequence[int]) -> np.ndarray:
    """How many numbers each column holds. An infinity is refused here, where its line is known."""
    block = cells.numbers
    if not len(block):
        raise InputError(f"{table.path} has no rows")
    known = np.full(block.shape[1], len(block))
    step = max(1, _SCAN_CELLS // block.shape[1])
    for start in range(0, len(block) if block.dtype.kind == "f" else 0, step):
        chunk = block[start : start + step]
        if np.isfinite(chunk).all():
            continue
        known -= np.isnan(chunk).sum(0)
        for slot in np.flatnonzero(np.isinf(chunk).any(0)).tolist():
            if slot not in cells.words:  # among words, "Infinity" is one more word
                where, text = table.cell(start + int(np.isinf(chunk[:, slot]).argmax()), places[slot])
                name = table.names[places[slot]]
                raise InputError(f"{table.path}: {where}, column {name!r} holds an infinity ({text})")
    return known


def _labels(texts: np.ndarray) -> np.ndarray:
    """Labels in one spelling of their accents, with "" for a gap."""
    spelling = {text: "" if layout.is_gap(text) else tidy(text) for text in set(texts)}
    return np.array([spelling[text] for text in texts], object)
