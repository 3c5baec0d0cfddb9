"""A model's answers for the rows of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from gsom.chunks import chunk_rows
from gsom.errors import SettingError
from gsom.features.columns import unnamed
from gsom.features.encoder import Encoded
from gsom.io.columns import Rows
from gsom.views.layers import already_matched, map_of

_CHUNKS_A_PIECE = 4


def answers(
    model: Any,
    rows: Rows,
    n_clusters: int | None = None,
    min_size: int | None = None,
    *,
    probabilities: bool = False,
    impute: bool = False,
    layout: str | None = None,
) -> Iterator[dict[str, np.ndarray]]:
    """The output table, in pieces: an array for each column. Rows with nothing to compare get -1 or NaN."""
    if probabilities and not hasattr(model, "predict_proba"):
        raise SettingError("`probabilities` needs a model that was trained on classes")
    classes = len(getattr(model, "classes_", ())) * probabilities
    step = _CHUNKS_A_PIECE * chunk_rows(classes + rows.encoder.width * impute)
    for start in range(0, len(rows.features), step):
        some = slice(start, start + step)
        with already_matched():
            columns = _places(model, rows.features[some], n_clusters, min_size, needs_map=impute)
            if layout is not None:
                columns["x"], columns["y"] = map_of(model).embed(rows.features[some], layout).T
            if hasattr(model, "predict_proba"):
                _add_probabilities(columns, model, rows.features[some], probabilities)
            if impute:
                _add_filled(columns, model, rows, some)
        if rows.ids is not None:
            columns = {_free_name(rows.id_name or unnamed(0), columns): rows.ids[some], **columns}
        yield columns


def _places(
    model: Any, X: np.ndarray, n_clusters: int | None, min_size: int | None, needs_map: bool
) -> dict[str, np.ndarray]:
    if not (hasattr(getattr(model, "som_", model), "grid_") or needs_map or n_clusters or min_size):
        return {"cluster": model.predict(X)}
    som = map_of(model)
    neuron, distance, _ = som.match(X)
    row, col = np.divmod(neuron, som.grid_.cols)
    cluster = som.clusters(n_clusters, min_size)
    place = {"neuron": neuron, "row": row, "col": col, "cluster": cluster[neuron]}
    columns = {name: np.where(neuron >= 0, value, -1) for name, value in place.items()}
    if names := som.cluster_names(n_clusters, min_size):
        named = [names.get(number, "") for number in range(cluster.max() + 1)]
        columns["cluster_name"] = np.array([*named, ""], object)[columns["cluster"]]
    return columns | {"distance": distance} | _verdicts(model, X, neuron >= 0)


def _add_probabilities(columns: dict[str, np.ndarray], model: Any, X: np.ndarray, every: bool) -> None:
    """Unless `every` class is wanted, only a chunk of rows x classes is ever held."""
    answered = columns["cluster"] >= 0
    step = len(X) if every else chunk_rows(len(getattr(model, "classes_", ())))
    highest = np.empty(len(X))
    for start in range(0, len(X), step):
        shares = model.predict_proba(X[start : start + step])
        highest[start : start + step] = shares.max(1)
    columns["probability"] = np.where(answered, highest, np.nan)
    if every:
        for name, share in zip(getattr(model, "classes_", range(shares.shape[1])), shares.T, strict=True):
            columns[_free_name(f"probability_{name}", columns)] = np.where(answered, share, np.nan)


def _add_filled(columns: dict[str, np.ndarray], model: Any, rows: Rows, some: slice) -> None:
    given = [column.take(some) for column in rows.columns]
    guesses = map_of(model).impute(Encoded(rows.features[some], rows.encoder))
    for own, column in zip(given, rows.encoder.filled(given, guesses, rows.decimal), strict=True):
        if column.kind == "vector":
            names = rows.encoder.code(column.name).feature_names
            parts = dict(zip(names, guesses[:, rows.encoder.code(column.name).features].T, strict=True))
        else:
            parts = {
                own.name: column.values.astype(np.float64) if column.kind == "number" else column.labels()
            }
        for name, values in parts.items():
            columns[_free_name(name, columns)] = values


def _verdicts(model: Any, X: np.ndarray, answered: np.ndarray) -> dict[str, np.ndarray]:
    if is_classifier(model):
        return {"prediction": np.where(answered, model.predict(X).astype(str).astype(object), "")}
    if is_regressor(model):
        values = np.where(answered[:, None], model.predict(X).reshape(len(X), -1), np.nan).T
        return {f"prediction_{n + 1}" if len(values) > 1 else "prediction": v for n, v in enumerate(values)}
    if not is_outlier_detector(model):
        return {}
    alarms = model.predict(X) == -1
    behind = np.full(len(X), "", object)
    if (explained := alarms & answered).any():
        behind[explained] = ["; ".join(map(str, names)) for names in model.explain(X[explained])]
    score = np.where(answered, -model.decision_function(X), np.nan)
    return {"anomaly": alarms.astype(np.int8), "anomaly_score": score, "anomaly_features": behind}


def _free_name(name: str, taken: dict[str, np.ndarray]) -> str:
    """Our columns keep their names; a column of the user's that clashes with one gives way."""
    while name.lower() in map(str.lower, taken):
        name = f"input_{name}"
    return name
