"""What the report and `gsom info` say about a model: facts, and quality figures beside baselines."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from gsom.errors import InputError
from gsom.estimators.files import source_of
from gsom.grid import Grid
from gsom.io.atomic import PathLike, replacing
from gsom.io.columns import Rows, listed
from gsom.maps.fitted import FittedMap
from gsom.views import layers, raster
from gsom.views.report import QualityFigure, Report, render
from gsom.views.wording import figure_text, profile_text
from gsom.workflows.predict import matched_by_name
from gsom.workflows.train import choose_task, class_labels


def facts(model: Any) -> dict[str, str]:
    source, som = source_of(model), getattr(model, "som_", model)
    found = {"Model": type(model).__name__}
    if hasattr(som, "grid_"):
        grid = som.grid_
        shape = f"{grid.rows} x {grid.cols} {grid.topology}{' torus' * grid.toroidal}"
        scaling = f"{som.scale} scaling" if som.scale else "no scaling"
        found["Map"] = f"{shape}, {som.metric} distance, {scaling}"
    names = listed(layers.feature_names(model)) if hasattr(model, "feature_names_in_") else "unnamed"
    found["Features"] = f"{model.n_features_in_:,}: {names}"
    if source.get("id"):
        found["ID"] = repr(source["id"])
    label = repr(source.get("label", "y"))
    if is_classifier(model):
        found["Label"] = f"{label}, {len(model.classes_):,} classes: {listed(model.classes_.tolist())}"
    elif is_regressor(model):
        found["Label"] = f"{label}, a number to predict"
    elif is_outlier_detector(model):
        found["Alarms"] = f"set to flag {_percent(model.false_alarm_rate)} of normal rows"
    return found


def setting_facts(model: Any) -> dict[str, str]:
    """The settings that differ from the defaults, as scikit-learn prints them."""
    return {"Settings": " ".join(repr(model).partition("(")[2].removesuffix(")").split()) or "the defaults"}


def training_facts(model: Any) -> dict[str, str]:
    som = getattr(model, "som_", model)
    if not hasattr(som, "grid_") or not som.history_:
        return {}
    last = som.history_[-1]
    return {
        "Quality": f"quantization error {figure_text(last['quantization_error'])}, "
        f"topographic error {_percent(last['topographic_error'])}, {last['dead_neurons']:,.0f} dead neurons"
    }


def cluster_facts(model: Any, n_clusters: int | None) -> dict[str, str]:
    som = getattr(model, "som_", model)
    if not hasattr(som, "grid_"):
        return {}
    names, profiles = layers.feature_names(model), som.cluster_profiles(n_clusters)
    return {
        f"Cluster {cluster}": f"{count:,.0f} rows; {profile_text(names, profiles, cluster)}"
        for cluster, count in enumerate(profiles["rows"])
    }


@matched_by_name()
def write_report(path: PathLike, model: Any, rows: Rows, title: str, n_clusters: int | None = None) -> None:
    som = layers.map_of(model)
    bmus = som.predict(rows.features)
    if not (bmus >= 0).any():
        raise InputError("no row of the table has a value to compare with the map")
    maps = [layers.clusters(model, n_clusters), layers.u_matrix(model), layers.bmu_hits(som, bmus)]
    if layers.has_labels(model):
        maps.insert(1, layers.labels(model))
    elif rows.labels is not None:
        maps.insert(1, _label_layer(som, rows, bmus))
    unanswered = int((bmus < 0).sum())
    count = f"{len(bmus):,}" + f", of which {unanswered:,} have nothing to compare" * bool(unanswered)
    quality = [*_map_quality(som, rows.features, len(bmus) - unanswered), *_task_quality(model, rows)]
    profiles = som.cluster_profiles(n_clusters)
    page = render(Report(title, model, {**facts(model), "Rows": count}, quality, maps, profiles))
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8", errors="replace")


def _label_layer(som: Any, rows: Rows, bmus: np.ndarray) -> raster.Layer:
    known = np.where(np.asarray(rows.labels) != "", bmus, -1)
    if choose_task(rows, None) == "classify":
        return layers.commonest_labels(som, known, class_labels(rows))
    values, size = np.asarray(rows.label_numbers)[known >= 0], som.grid_.size
    sums, counts = (np.bincount(known[known >= 0], weight, size) for weight in (values, None))
    return raster.amount_layer("Values", som.grid_, sums / np.where(counts, counts, np.nan))


def _map_quality(som: Any, X: np.ndarray, answered: int) -> list[QualityFigure]:
    figures, grid = som.quality(X), som.grid_
    touching = float((grid.neighbours() >= 0).double().sum(1).mean())
    return [
        QualityFigure(
            "Quantization error",
            figure_text(figures["quantization_error"]),
            figure_text(_error_of_the_mean(som, X)),
            "one neuron at the mean",
            "Mean distance from a row to its neuron, after scaling. Lower is a closer fit.",
        ),
        QualityFigure(
            "Topographic error",
            _percent(figures["topographic_error"]),
            _percent(1 - touching / (grid.size - 1) if grid.size > 1 else 0),
            "the same neurons, shuffled",
            "Rows whose two nearest neurons do not touch. Lower means the picture can be trusted more.",
        ),
        QualityFigure(
            "Dead neurons",
            f"{figures['dead_neurons']:,.0f} of {grid.size:,}",
            f"{grid.size * (1 - 1 / grid.size) ** answered:,.0f}",
            "rows dealt out at random",
            "Neurons that win no row of this table.",
        ),
    ]


def _error_of_the_mean(som: Any, X: np.ndarray) -> float:
    """The quantization error of a map of one neuron, in the same metric and scaling."""
    fitted, plain = som.map_, copy.copy(som)
    share = fitted.hits if fitted.hits.any() else fitted.hits + 1
    mean = (share / share.sum())[None] @ (fitted.weights if fitted.metric.on_sphere else fitted.means)
    plain.map_ = FittedMap(Grid(1, 1), fitted.metric, mean, share[:1], mean)
    return plain.quantization_error(X)


def _task_quality(model: Any, rows: Rows) -> list[QualityFigure]:
    if is_outlier_detector(model):
        alarms = _percent(np.mean(model.predict(rows.features) == -1))
        meaning = "Rows flagged as anomalies. Well above the baseline, the table holds unusual rows."
        return [
            QualityFigure("Alarms", alarms, _percent(model.false_alarm_rate), "normal rows only", meaning)
        ]
    if rows.labels is None or not (known := rows.labels != "").any():
        return []
    caution = "Flattering if the model was trained on these rows."
    if is_classifier(model):
        by_number = model.classes_.dtype.kind in "iuf" and rows.label_numbers is not None
        truth = np.asarray(rows.label_numbers)[known] if by_number else rows.labels[known].astype(str)
        right = _percent(
            np.mean(model.predict(rows.features)[known].astype(float if by_number else str) == truth)
        )
        commonest = _percent(np.unique(truth, return_counts=True)[1].max() / len(truth))
        return [QualityFigure("Accuracy", right, commonest, "always the commonest class", caution)]
    if is_regressor(model) and rows.label_numbers is not None:
        truth = rows.label_numbers[known]
        guesses = model.predict(rows.features).reshape(len(known), -1)[known, 0], np.nanmean(truth)
        ours, plain = (figure_text(np.nanmean(np.abs(guess - truth))) for guess in guesses)
        return [QualityFigure("Mean absolute error", ours, plain, "always the mean", caution)]
    return []


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
