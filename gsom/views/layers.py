"""The pictures of a fitted model, as layers. A model is a `SOM`, or an estimator that holds one in `som_`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from gsom.errors import InputError, SettingError, require_count
from gsom.features.codes import Code
from gsom.features.columns import place_of
from gsom.views import raster
from gsom.views.colours import VALUE_RAMP, label_colours
from gsom.views.raster import Layer


def map_of(model: Any) -> Any:
    check_is_fitted(model)
    som = getattr(model, "som_", model)
    if not hasattr(som, "grid_"):
        raise SettingError(f"{type(model).__name__} holds no map")
    return som


def feature_names(model: Any) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    return [f"feature {n}" for n in range(model.n_features_in_)] if names is None else list(map(str, names))


@contextmanager
def already_matched() -> Iterator[None]:
    """For features in the model's own order, where scikit-learn's warning about bare arrays is noise."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def as_array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def weights_of(som: Any) -> np.ndarray:
    """`(neurons, features)`, whatever the shape of the rows."""
    return som.map_.weights.numpy()


def u_matrix(model: Any) -> Layer:
    som = map_of(model)
    return raster.u_matrix_layer(som.grid_, som.u_matrix())


def hits(model: Any, X: Any = None) -> Layer:
    som = map_of(model)
    if X is None:
        return raster.hits_layer(som.grid_, som.hits_)
    bmus = as_array(som.predict(X))
    return raster.hits_layer(som.grid_, np.bincount(bmus[bmus >= 0], minlength=som.grid_.size))


def clusters(model: Any, n_clusters: int | None = None, min_size: float | None = None) -> Layer:
    som = map_of(model)
    return raster.cluster_layer(som.grid_, som.clusters(n_clusters, min_size))


def curves(model: Any, name: str) -> dict[str, np.ndarray]:
    """`(epochs, 2)` points of one figure of the history: on the training rows, and on held-out rows."""
    found = {
        label: [(line["epoch"], line[key]) for line in map_of(model).history_ if key in line]
        for label, key in (("training rows", name), ("held-out rows", f"validation/{name}"))
    }
    return {label: np.array(points, np.float64) for label, points in found.items() if points}


# Component planes


def component(model: Any, feature: int | str) -> Layer:
    """The plane of a column, by name or number; or of one of its features, such as "plan=paid"."""
    som = map_of(model)
    encoder = som.encoder_
    if not isinstance(feature, str):
        # A table that is one list of numbers has nothing else to count.
        names = encoder.feature_names if len(encoder.names) == 1 else encoder.names
        require_count("feature", feature, 0, len(names) - 1)
        feature = names[feature]
    if (place := place_of(encoder.names, feature)) is not None:
        return column_plane(som, encoder.columns[place])
    for code in encoder.columns:
        if feature in (levels := [f"{code.name}={level}" for level in code.levels]):
            return _share_plane(som, code, levels.index(feature))
    if feature not in encoder.feature_names:
        why = f": it was left out ({encoder.left_out[feature]})" if feature in encoder.left_out else ""
        raise SettingError(f"the model has no feature {feature!r}{why}")
    weights = weights_of(som)[:, encoder.feature_names.index(feature)]
    return raster.amount_layer(feature, som.grid_, weights, hits=som.hits_)


def column_plane(som: Any, code: Code) -> Layer:
    """A category shows its likeliest level or, if it has but two, the share of the second."""
    if code.kind == "vector":
        example = code.feature_names[0]
        raise SettingError(f"{code.name!r} is a list of numbers: name one of them, such as {example!r}")
    if len(code.levels) == 2:
        return _share_plane(som, code, 1)
    column = code.decode(weights_of(som)[:, code.features])
    if code.kind != "category":
        layer = raster.amount_layer(code.name, som.grid_, column.values, hits=som.hits_)
        return replace(layer, dates=code.kind == "date")
    colours = label_colours(len(column.levels))
    return Layer(code.name, som.grid_, column.values.astype(np.float64), colours, tuple(column.levels))


def _share_plane(som: Any, code: Code, level: int) -> Layer:
    shares = som.encoder_.shares(weights_of(som), code.name)[:, level].clip(0, 1)
    return Layer(f"{code.name}={code.levels[level]}", som.grid_, shares, VALUE_RAMP, limits=(0, 1))


def variation(som: Any) -> np.ndarray:
    """`(features,)` how much each feature varies over the scaled map, for the bulk of the rows.

    The standard deviation would favour a feature that is constant but for a few rows, which scaling blows up.
    Its mean absolute deviation is small beside its standard deviation, so the score is the square of the
    first over the second.
    """
    share = (som.map_.mass / som.map_.mass.sum()).numpy()
    weights = som.map_.metric.compress(som.map_.weights).numpy()
    apart = np.abs(weights - share @ weights) * som.map_.metric.stretch.numpy()
    return (share @ apart) ** 2 / np.maximum(np.sqrt(share @ apart**2), np.finfo(float).tiny)


def telling_columns(som: Any) -> list[int]:
    """The places of the columns in use, those that vary most over the map first."""
    return np.argsort(-np.bincount(som.encoder_.owner, variation(som) ** 2), kind="stable").tolist()


def telling_planes(model: Any, most: int) -> list[Layer]:
    """A plane for every column in order or, if there are more than `most`, for those that vary most."""
    som = map_of(model)
    codes = som.encoder_.columns
    if chosen := [place for place in telling_columns(som) if codes[place].kind != "vector"][:most]:
        return [column_plane(som, codes[place]) for place in sorted(chosen)]
    features = np.sort(np.argsort(-variation(som), kind="stable")[:most])
    return [component(som, som.encoder_.feature_names[feature]) for feature in features]


# Labels


def has_labels(model: Any) -> bool:
    return is_classifier(model) or is_regressor(model)


@already_matched()
def labels(model: Any, X: Any = None, y: Any = None) -> Layer:
    """The commonest `y` among each neuron's rows of `X`; without `y`, the model's own predictions.

    Without `X` either, a neuron shows the prediction for the mean of its training rows.
    """
    som = map_of(model)
    if X is not None and y is not None:
        return commonest_labels(som, as_array(som.predict(X)), as_array(y))
    if y is not None or not has_labels(model):
        raise SettingError("labels need both X and y, or a classifier or regressor")
    answers = as_array(model.predict(som.map_.means.numpy() if X is None else X))
    bmus = np.arange(som.grid_.size) if X is None else as_array(som.predict(X))
    if is_classifier(model):
        return commonest_labels(som, bmus, answers)
    means = neuron_means(som.grid_.size, bmus, answers.reshape(len(bmus), -1)[:, 0])
    return raster.amount_layer("Values", som.grid_, means, hits=som.hits_)


def commonest_labels(som: Any, bmus: np.ndarray, y: np.ndarray) -> Layer:
    if y.shape != bmus.shape:
        raise InputError(f"y has shape {y.shape}, but X has {len(bmus)} rows")
    names, classes = np.unique(y.astype(str) if y.dtype == object else y, return_inverse=True)
    first = commonest_levels(som.grid_.size, bmus, classes)[0]
    values = np.where(first < 0, np.nan, first)
    return Layer("Labels", som.grid_, values, label_colours(len(names)), tuple(map(str, names)))


def commonest_levels(
    neurons: int, bmus: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each neuron: the commonest of its rows' levels, the next, and the share of that. -1 is none."""
    known, count = (bmus >= 0) & (levels >= 0), int(levels.max(initial=0)) + 1
    pairs, rows = np.unique(bmus[known].astype(np.int64) * count + levels[known], return_counts=True)
    order = np.lexsort((-rows, pairs // count))
    (neuron, level), rows = np.divmod(pairs[order], count), rows[order]
    rank = np.arange(len(neuron)) - np.searchsorted(neuron, neuron)
    found, share = np.full((2, neurons), -1), np.zeros(neurons)
    found[rank[rank < 2], neuron[rank < 2]] = level[rank < 2]
    share[neuron[rank == 1]] = rows[rank == 1] / np.bincount(neuron, rows, neurons)[neuron[rank == 1]]
    return found[0], found[1], share


def neuron_means(neurons: int, bmus: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`(neurons,)` means of `(rows,)` values; NaN where a neuron's rows have none."""
    known = (bmus >= 0) & np.isfinite(values)
    sums, counts = (np.bincount(bmus[known], weight, neurons) for weight in (values[known], None))
    return sums / np.where(counts, counts, np.nan)
