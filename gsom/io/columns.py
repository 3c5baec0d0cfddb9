"""Which columns of a table are features, ID and label: chosen for training, matched for answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gsom.errors import InputError
from gsom.features import kinds
from gsom.features.cells import is_true_or_false
from gsom.features.codes import cells_with_values
from gsom.features.columns import CellError, Column, Fault, listed, place_of, shared_block
from gsom.features.encoder import Encoder, Policy, plain_encoder, reasons
from gsom.features.matching import choose_features, learn
from gsom.features.roles import has_id_name
from gsom.io.table import Table

NUMBERS_ALONE = Policy(any_kind=False, open_ended=True)
_MOST_NUMBERED_CLASSES = 20
_FEW_ROWS = 20
_OR_IGNORE = " (or name the column in `ignore` or `categories`)"


@dataclass(frozen=True)
class Choices:
    """The user's word on columns, each by name or by number from 1. An `id` of "" is none at all."""

    id: str | None = None
    label: str | None = None
    sample_weight: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label_is_classes: bool = False  # so words among its numbers are more classes, not mistakes
    categories: Sequence[str] = ()


@dataclass
class Rows:
    """What was taken from a table. `features` is `(rows, encoder.width)`; `ids` and `labels` are strings.

    `columns` are those in use, as they were read, and `names` their names.
    """

    features: np.ndarray
    encoder: Encoder
    columns: list[Column]
    decimal: str | None = None
    id_name: str | None = None
    ids: np.ndarray | None = None
    label_name: str | None = None
    labels: np.ndarray | None = None
    label_numbers: np.ndarray | None = None  # None if the label holds text
    sample_weight: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column: the reason

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def rows_to_train(
    table: Table, choices: Choices, policy: Policy = NUMBERS_ALONE, *, read_ids: bool = True
) -> Rows:
    """Every column that describes rows is a feature, unless it has another job."""
    label, weight = (find(table, name) if name else None for name in (choices.label, choices.sample_weight))
    id_, candidates, left_out = _candidates(table, choices, [label, weight])
    levelled = [find(table, name) for name in choices.categories]
    jobs = [place for place in (id_ if read_ids else None, label, weight) if place is not None]
    spelt = [*levelled, *(place for place in jobs if place != weight)]
    read = table.read([*candidates, *jobs], spelt, keep_empty_rows=id_ is None)
    columns = dict(zip([*candidates, *jobs], read, strict=True))
    offered = [kinds.as_category(columns[p]) if p in levelled else columns[p] for p in candidates]
    asked = {table.names[find(table, name)] for name in (*choices.features, *choices.categories)}
    with table.locating(_OR_IGNORE):
        rows = _learnt(
            table, offered, policy, asked, left_out, [table.names[p] for p in (id_, *jobs) if p is not None]
        )
    with table.locating():
        _add_id_and_label(rows, table, columns, id_, label)
        if weight is not None:
            rows.sample_weight = _sample_weight(columns[weight], table.decimal)
    if label is not None and not choices.label_is_classes:
        numbers = kinds.as_numbers(columns[label], table.decimal)
        if 2 * numbers.missing().sum() <= len(numbers) + columns[label].missing().sum() and is_measured(
            numbers.values
        ):
            with table.locating(", or pass `task='classify'`"):
                numbers.require_whole()
    return rows


def rows_to_answer(
    table: Table, places: Sequence[int], id_: int | None, label: int | None = None,
    encoder: Encoder | None = None,
) -> Rows:  # fmt: skip
    """The columns at `places`, as `encoder` reads them, or else as numbers."""
    encoder = encoder or plain_encoder(len(places), tuple(table.names[place] for place in places))
    jobs = [place for place in (id_, label) if place is not None]
    spelt = [place for place, code in zip(places, encoder.columns, strict=True) if code.kind == "category"]
    wanted = list(dict.fromkeys([*places, *jobs]))
    read = table.read(wanted, {*spelt, *jobs}, keep_empty_rows=id_ is None)
    columns = dict(zip(wanted, read, strict=True))
    used = [columns[place] if table.whole else columns[place].head(0) for place in places]
    with table.locating():
        rows = Rows(encoder.encode(used, table.decimal), encoder, used, table.decimal)
        _add_id_and_label(rows, table, columns, id_, label)
    unused = (name for place, name in enumerate(table.names) if place not in columns)
    rows.left_out = {name: "not in the model" for name in unused if table.row_shape is None}
    return rows


def find(table: Table, name: str) -> int:
    place = place_of(table.names, name)
    if place is None and re.fullmatch(r"[0-9]{1,6}", name) and 1 <= int(name) <= len(table.names):
        return int(name) - 1
    if place is None:
        raise InputError(f"{table.path} has no column {name!r}; it has {listed(table.names)}")
    return place


def is_measured(values: np.ndarray) -> bool:
    """Whether numbers are amounts. The names of classes are a few whole numbers that repeat."""
    different = np.unique(values[np.isfinite(values)])
    return bool((different % 1).any()) or len(different) > min(
        _MOST_NUMBERED_CLASSES, max(2, len(values) // 2)
    )


def _candidates(
    table: Table, choices: Choices, jobs: list[int | None]
) -> tuple[int | None, list[int], dict[str, str]]:
    """The ID, the columns that may be features, and why the rest are not, all without reading the table."""
    asked = list(dict.fromkeys(find(table, name) for name in choices.features))
    why = {find(table, name): "as asked" for name in choices.ignore}
    why |= dict.fromkeys(
        set(range(len(table.names))) - set(asked) if asked else (), "not among those asked for"
    )
    taken = {*jobs, *asked, *why, *(find(table, name) for name in choices.categories)}
    free = [place for place in range(len(table.names)) if place not in taken]
    id_ = find(table, choices.id) if choices.id else table.id_column(free) if choices.id is None else None
    for place in free:
        if has_id_name(table.names[place]):
            why[place] = "an identifier"
        elif not table.fits_in_memory and table.heads[place].kind in ("id", "text"):
            why[place] = table.heads[place].note  # its texts would fill the memory
    busy = [place for place in (id_, *jobs) if place is not None]
    if len(set(busy)) < len(busy) or set(busy) & set(asked):
        raise InputError("a column can be only one of ID, label, sample weight and feature")
    candidates = [p for p in asked or range(len(table.names)) if p not in why and p not in busy]
    if not candidates:
        raise InputError(f"{table.path} has no column left to train on")
    return id_, candidates, {table.names[place]: reason for place, reason in why.items() if place not in busy}


def _learnt(
    table: Table,
    columns: list[Column],
    policy: Policy,
    asked: set[str],
    left_out: dict[str, str],
    busy: list[str],
) -> Rows:
    if table.is_array and (block := shared_block(columns)) is not None:
        kept = cells_with_values(block)
        used = [column for column, has_value in zip(columns, kept, strict=True) if has_value]
        if table.row_shape is not None and len(columns) == len(table.names) and used:
            encoder = Encoder.of_cells(kept.reshape(table.row_shape))
            return Rows(encoder.encode(used), encoder, used)
        why = {column.name: "empty" for column, has_value in zip(columns, kept, strict=True) if not has_value}
    else:
        used, why = choose_features(columns, table.decimal, policy, asked)
    if not table.whole:
        # The rest of a stream is yet to come. A stray word costs only its line, and an empty column may fill.
        early = [
            column.name for column in columns if why.get(column.name) == "empty" and len(column) < _FEW_ROWS
        ]
        names = {*early, *(column.name for column in used)}
        used = [Column(column.name, "number", np.empty(0)) for column in columns if column.name in names]
    left_out = {name: reason for name, reason in (left_out | why).items() if table.whole or name not in names}
    if not used:
        what = "to learn from" if policy.any_kind else "of numbers"
        raise InputError(f"{table.path} has no column {what}: {reasons(left_out)}")
    features, encoder = learn(
        used, policy, left_out, table.names, table.named, flags=table.whole and not table.is_array
    )
    return Rows(features, encoder, used, left_out=encoder.left_out)


def _add_id_and_label(
    rows: Rows, table: Table, columns: dict[int, Column], id_: int | None, label: int | None
) -> None:
    if id_ is not None:
        rows.id_name, rows.ids = table.names[id_], columns[id_].labels() if id_ in columns else None
    if label is None:
        return
    column = columns[label]
    numbers = kinds.as_numbers(column, table.decimal)
    worded = numbers.fault is not None or is_true_or_false(column.levels[:_FEW_ROWS])
    rows.label_name = table.names[label]
    rows.labels = (
        kinds.as_category(column) if worded else kinds.without_missing_words(column.as_text())
    ).labels()
    rows.label_numbers = None if worded else numbers.values.astype(np.float64)
    if not worded and (infinite := np.isinf(numbers.values)).any():
        raise CellError(column.name, Fault(int(infinite.argmax()), "holds an infinity"))


def _sample_weight(column: Column, decimal: str | None) -> np.ndarray:
    numbers = kinds.as_numbers(column, decimal)
    numbers.require_whole()
    if (bad := ~((numbers.values >= 0) & (numbers.values < np.inf))).any():
        text = numbers.take(slice(row := int(bad.argmax()), row + 1)).labels()[0]
        raise CellError(column.name, Fault(row, f"has the sample weight {text!r}; it must be 0 or more"))
    return numbers.values.astype(np.float64)
