"""A model's answers for the rows of a table."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from gsom.errors import SettingError
from gsom.io.columns import Rows
from gsom.io.tables import unnamed
from gsom.views.layers import map_of


@contextmanager
def matched_by_name() -> Iterator[None]:
    """The columns are already in the model's order, so scikit-learn's warning about bare arrays is noise."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


@matched_by_name()
def answers(
    model: Any,
    rows: Rows,
    n_clusters: int | None = None,
    *,
    probabilities: bool = False,
    impute: bool = False,
) -> dict[str, np.ndarray]:
    """The output table: a `(rows,)` array for each column. Rows with nothing to compare get -1 or NaN."""
    X = rows.features
    if probabilities and not hasattr(model, "predict_proba"):
        raise SettingError("--probabilities needs a model that was trained on classes")
    if hasattr(getattr(model, "som_", model), "grid_") or impute or n_clusters:
        som = map_of(model)
        neuron, distance, _ = som.match(X)
        row, col = np.divmod(neuron, som.grid_.cols)
        place = {"neuron": neuron, "row": row, "col": col, "cluster": som.clusters(n_clusters)[neuron]}
        columns = {name: np.where(neuron >= 0, value, -1) for name, value in place.items()}
        columns["distance"] = distance
        columns |= _verdicts(model, X, neuron >= 0)
    else:
        columns = {"cluster": model.predict(X)}
    if hasattr(model, "predict_proba"):
        shares = np.where(columns["cluster"][:, None] >= 0, model.predict_proba(X), np.nan)
        columns["probability"] = shares.max(1)
        for name, share in zip(getattr(model, "classes_", range(shares.shape[1])), shares.T, strict=True):
            if probabilities:
                columns[_free_name(f"probability_{name}", columns)] = share
    if impute:
        for name, filled in zip(rows.names, som.impute(X).T, strict=True):
            columns[_free_name(name, columns)] = filled.astype(np.float64)
    if rows.ids is not None:
        columns = {_free_name(rows.id_name or unnamed(0), columns): rows.ids, **columns}
    return columns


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
