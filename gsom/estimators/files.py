"""Matches the columns of a file to the features of a model."""

import warnings
from typing import Any

import numpy as np

from gsom.errors import InputError, ModelFileError
from gsom.io.atomic import PathLike
from gsom.io.columns import Choices, Rows, find, listed, place_of, rows_to_answer, rows_to_train
from gsom.io.tables import Table, open_table, tidy
from gsom.views.layers import feature_names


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
    source, names = source_of(model), table.names
    if table.named and hasattr(model, "feature_names_in_") and source.get("named", True):
        features = feature_names(model)
    else:
        names, features = _names_by_position(model, table, id_, label)
    places = [place_of(names, feature) for feature in features]
    if missing := [feature for feature, place in zip(features, places, strict=True) if place is None]:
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
        raise InputError(f"{table.path} has one column for two of the model's features: {listed(features)}")
    return rows_to_answer(table, found, column(id_, "id"), column(label, "label"))


def features_in_file(model: Any, path: PathLike, training: bool) -> np.ndarray:
    """The columns that the command line takes from a file. In `training`, the model learns their names."""
    table = open_table(path)
    if not training:
        return rows_for(model, table, "").features
    rows = rows_to_train(table, Choices(), read_ids=False)
    if unused := [name for name in table.names if name not in rows.names]:
        warnings.warn(f"{path}: these columns are not features: {listed(unused)}", stacklevel=4)
    model.n_features_in_ = len(rows.names)
    vars(model).pop("feature_names_in_", None)
    if table.named:
        model.feature_names_in_ = np.array(rows.names, object)
    return rows.features


def _names_by_position(
    model: Any, table: Table, id_: str | None, label: str | None
) -> tuple[list[str], list[str]]:
    """Names for the table's columns, and those of the features, where the table or the model has none."""
    source, count = source_of(model), model.n_features_in_
    features = [tidy(name) for name in feature_names(model)]
    whole = source.get("columns", features)
    for names in (whole, [name for name in whole if name != source.get("label")], features):
        # Named columns show which of them are features, so an ID cannot stand in for a missing one.
        if len(names) == len(table.names) and (len(names) > count or not (table.named or id_)):
            if table.named or source.get("named", hasattr(model, "feature_names_in_")):
                side = "model" if table.named else "table"
                table.notes.append(f"The {side} has no column names, so columns are matched by position")
            return names, features
    if table.named or id_:
        features = rows_to_train(table, Choices(id=id_, label=label)).names
        if len(features) == count:
            table.notes.append(f"Columns of numbers are matched by position: {listed(features)}")
            return table.names, features
    have = len(features) if table.named or id_ else len(table.names)
    raise InputError(f"{table.path} has {have} feature columns, but the model has {count} features")
