"""Matches the columns of a file to those of a model."""

from typing import Any

import numpy as np

from gsom.atomic import PathLike
from gsom.errors import InputError, ModelFileError
from gsom.features.columns import listed, place_of
from gsom.features.encoder import Encoded, Encoder, Policy
from gsom.io.columns import Choices, Rows, find, rows_to_answer, rows_to_train
from gsom.io.table import Table
from gsom.io.tables import open_table


def source_of(model: Any) -> dict[str, Any]:
    """What the model remembers of its training table: nothing, if it was trained from Python."""
    match getattr(model, "metadata_", {}).get("table"):
        case None:
            return {}
        case {
            "columns": list(names),
            "named": bool(),
            "id": str() | None,
            "label": str() | None,
        } as source if all(isinstance(name, str) for name in names):
            return dict(source)
    raise ModelFileError("the model's metadata_['table'] does not describe a table")


def rows_for(model: Any, table: Table, id_: str | None = None, label: str | None = "") -> Rows:
    """The model's features from `table`. An ID or label of None is the training table's, and "" is none."""
    source, encoder, names = source_of(model), model.encoder_, table.names
    if encoder.kept is not None:
        if table.row_shape not in (None, encoder.shape) or len(names) != encoder.kept.size:
            have = table.row_shape or (len(names),)
            raise InputError(f"{table.path} has rows of shape {have}, but the model's have {encoder.shape}")
        return rows_to_answer(table, np.flatnonzero(encoder.kept).tolist(), None, None, encoder)
    if table.named and encoder.named and source.get("named", True):
        needed = encoder.names
    else:
        names, needed = _names_by_position(encoder, source, table, id_, label)
    places = [place_of(names, name) for name in needed]
    if missing := [name for name, place in zip(needed, places, strict=True) if place is None]:
        raise InputError(
            f"{table.path} lacks {listed(missing)}, which the model needs; it has {listed(names)}"
        )

    def column(given: str | None, job: str) -> int | None:
        if given is not None or source.get(job) is None:
            return find(table, given) if given else None
        if (place := place_of(names, source[job])) is None and job == "id":
            table.notes.append(f"The ID column {source[job]!r} is absent; rows keep their order")
        return place

    found = [place for place in places if place is not None]
    if len(set(found)) < len(found):
        raise InputError(f"{table.path} has one column for two of the model's features: {listed(needed)}")
    return rows_to_answer(table, found, column(id_, "id"), column(label, "label"), encoder)


def learnt_from_file(path: PathLike, policy: Policy) -> Encoded:
    """The features that the command line would train on, and their encoder."""
    rows = rows_to_train(open_table(path), Choices(), policy, read_ids=False)
    if rows.id_name is not None:
        rows.encoder.left_out[rows.id_name] = "an identifier"
    return Encoded(rows.features, rows.encoder)


def features_in_file(model: Any, path: PathLike) -> np.ndarray:
    return rows_for(model, open_table(path), "").features


def _names_by_position(
    encoder: Encoder, source: dict[str, Any], table: Table, id_: str | None, label: str | None
) -> tuple[list[str], list[str]]:
    """Names for the table's columns, and those that the model needs, where one of the two has none."""
    needed, with_constants, whole = encoder.layouts()
    whole, count = source.get("columns", whole), len(needed)
    for names in (whole, [name for name in whole if name != source.get("label")], with_constants, needed):
        # Named columns show which of them are features, so an ID cannot stand in for a missing one.
        if len(names) == len(table.names) and (len(names) > count or not (table.named or id_)):
            if table.named or source.get("named", encoder.named):
                side = "model" if table.named else "table"
                table.notes.append(f"The {side} has no column names, so columns are matched by position")
            return names, needed
    if table.named or id_:
        policy = Policy(any_kind=encoder.is_mixed, open_ended=True)
        needed = rows_to_train(table, Choices(id=id_, label=label), policy).names
        if len(needed) == count:
            table.notes.append(f"Columns are matched by position: {listed(needed)}")
            return table.names, needed
    have = len(needed) if table.named or id_ else len(table.names)
    raise InputError(f"{table.path} has {have} feature columns, but the model has {count} features")
