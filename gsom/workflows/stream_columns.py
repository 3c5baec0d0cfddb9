"""Which columns of a stream are learned, and which are carried through to its answers."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

from gsom.errors import InputError, SettingError
from gsom.estimators.files import rows_for
from gsom.features.encoder import plain_encoder
from gsom.fuzzy.rows import LARGEST_VALUE
from gsom.io.columns import Choices, find, place_of, rows_to_train
from gsom.io.row_stream import Wanted
from gsom.io.table import Table
from gsom.io.timestamps import time_column


class Columns(NamedTuple):
    channels: list[str]  # as the model names them
    wanted: Wanted
    time: str | None
    left_out: list[str]
    metadata: dict[str, Any]  # for the model


def choose_columns(table: Table, choices: Choices, time: str | None) -> Columns:
    """For a new stream. A `time` of None is looked for, and "" is none."""
    spoken_for = {find(table, name) for name in (*choices.features, *choices.ignore, choices.id) if name}
    free = [place for place in range(len(table.names)) if place not in spoken_for]
    when = time_column(table, free) if time is None else find(table, time) if time else None
    if when is not None:
        if when in spoken_for:
            raise SettingError(f"the time column {table.names[when]!r} cannot have another job too")
        choices = replace(choices, ignore=[*choices.ignore, table.names[when]])
    rows = rows_to_train(next(table.pieces()), choices)
    source = {"id": rows.id_name, "label": None, "named": table.named, "columns": table.names}
    return _columns(table, rows.names, rows.names, rows.id_name, when, {"table": source})


def match_columns(
    table: Table, model: Any, channels: list[str] | None, id_: str | None, time: str | None
) -> Columns:
    """For a model that has its columns. `channels` are given where it learns windows of them."""
    metadata = getattr(model, "metadata_", {})
    encoder = model.encoder_ if channels is None else plain_encoder(len(channels), tuple(channels))
    if encoder.is_mixed:
        raise InputError("the model has columns that are not numbers, and a stream reads only numbers")
    rows = rows_for(SimpleNamespace(encoder_=encoder, metadata_=metadata), next(table.pieces()), id_)
    when = place_of(table.names, time) if time else None
    if time and when is None:
        table.notes.append(f"The time column {time!r} is absent")
    return _columns(table, list(encoder.names), rows.names, rows.id_name, when, metadata)


def _columns(
    table: Table,
    channels: list[str],
    used: list[str],
    id_: str | None,
    when: int | None,
    metadata: dict[str, Any],
) -> Columns:
    places = {name: place for place, name in enumerate(table.names)}
    carried = [place for place in dict.fromkeys((places.get(id_ or ""), when)) if place is not None]
    wanted = Wanted([places[name] for name in used], carried, LARGEST_VALUE)
    busy = {*wanted.features, *carried}
    left_out = [name for name, place in places.items() if place not in busy]
    return Columns(channels, wanted, None if when is None else table.names[when], left_out, metadata)
