"""Chooses the columns of a training table, and finds them again in another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gsom.errors import InputError
from gsom.features import frames
from gsom.features.cells import is_true_or_false
from gsom.features.codes import CODES, NumberCode
from gsom.features.columns import Column, listed, place_of
from gsom.features.encoder import Encoded, Encoder, Policy, reasons
from gsom.features.kinds import as_numbers, table_decimal, typed
from gsom.features.roles import HEAD_ROWS, has_id_name, identifies_rows, why_left_out

_MOSTLY = 0.75


def choose_features(
    columns: Sequence[Column], decimal: str | None, policy: Policy, asked: Collection[str] = ()
) -> tuple[list[Column], dict[str, str]]:
    """The typed columns that are features, and why each other is not. Those `asked` for are, if able."""
    used, left_out = [], {}
    for raw in columns:
        if has_id_name(raw.name) and raw.name not in asked:
            left_out[raw.name] = "an identifier"
            continue
        column = raw if raw.kind == "category" and raw.name in asked else typed(raw, decimal)
        if column.kind == "category" and not policy.any_kind and is_true_or_false(column.levels):
            column = as_numbers(column)
        if raw.name in asked:
            column = _as_asked(column, policy, decimal)
        why = why_left_out(column, open_ended=policy.open_ended, asked=raw.name in asked)
        if why is None and column.kind != "number" and not policy.any_kind:
            why = "text" if column.has_levels else f"a {column.kind}"
        if why is None:
            used.append(column)
        else:
            left_out[raw.name] = why
    return used, left_out


def learn(
    columns: Sequence[Column], policy: Policy, left_out: Mapping[str, str], table: Sequence[str], named: bool,
    *, flags: bool = True,
) -> Encoded:  # fmt: skip
    """The encoder and features of typed columns. `table` names them and all the others.

    Without `flags` they are an array's, where a column of 0 and 1 is a number like any other.
    """
    for column in columns:
        column.require_whole()
    codes = [
        CODES[column.kind].learn(column, policy) if flags else NumberCode(name=column.name)
        for column in columns
    ]
    if sum(code.is_rare_flag for code in codes) > _MOSTLY * len(codes):  # as in baskets: they are the data
        return learn(columns, replace(policy, segments=False), left_out, table, named)
    encoder = Encoder(codes, {name: left_out[name] for name in table if name in left_out}, table, named)
    return Encoded(encoder.encode(columns), encoder)


def learn_table(columns: Sequence[Column], policy: Policy, named: bool) -> Encoded:
    """The encoder and features of a table in memory, by the rules that hold for a file."""
    decimal, names = table_decimal(columns), [column.name for column in columns]
    heads = [typed(column.head(HEAD_ROWS), decimal) for column in columns]
    id_ = next((place for place in range(len(heads)) if identifies_rows(heads, place, named)), None)
    others = [column for place, column in enumerate(columns) if place != id_]
    used, left_out = choose_features(others, decimal, policy)
    left_out |= {} if id_ is None else {names[id_]: "an identifier"}
    if not used:
        raise InputError(f"X has no column to learn from: {reasons(left_out)}")
    return learn(used, policy, left_out, names, named)


def columns_for(encoder: Encoder, table: Any) -> list[Column]:
    """The columns that `encoder` takes, from a table in memory."""
    return frames.columns_of(table, places_for(encoder, table))


def places_for(encoder: Encoder, table: Any) -> list[int]:
    """Where those columns are: by name, or by position if the table or the encoder has no names."""
    keys = frames.names_of(table)
    if keys is not None and encoder.named:
        names = [str(key) for key in keys]
    else:
        shape = frames.row_shape(table) if keys is None else (len(keys),)
        if (names := next((each for each in encoder.layouts() if shape == (len(each),)), [])) == []:
            raise InputError(
                f"X has rows of shape {shape}, but the model has the columns {listed(encoder.names)}"
            )
    places = [place_of(names, name) for name in encoder.names]
    if missing := [name for name, place in zip(encoder.names, places, strict=True) if place is None]:
        raise InputError(f"X lacks {listed(missing)}, which the model needs; it has {listed(names)}")
    return [place for place in places if place is not None]


def _as_asked(column: Column, policy: Policy, decimal: str | None) -> Column:
    """Text that the user names as a feature: codes are numbers or levels, and anything else a mistake."""
    if column.kind == "number" or (policy.any_kind and column.kind not in ("text", "id")):
        return column
    if (numbers := as_numbers(column, decimal)).fault is None or not policy.any_kind:
        return numbers
    raise InputError(f"column {column.name!r} cannot be a feature: it holds {column.note}")
