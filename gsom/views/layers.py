"""The pictures of a fitted model, as layers. A model is a `SOM`, or an estimator that holds one in `som_`."""

from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from gsom.errors import InputError, SettingError, require_count
from gsom.views import raster
from gsom.views.raster import Layer


def map_of(model: Any) -> Any:
    check_is_fitted(model)
    som = getattr(model, "som_", model)
    if not hasattr(som, "grid_"):
        raise SettingError(f"a {type(model).__name__} holds no map")
    return som


def feature_names(model: Any) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    return [f"feature {n}" for n in range(model.n_features_in_)] if names is None else list(map(str, names))


def u_matrix(model: Any) -> Layer:
    som = map_of(model)
    return raster.u_matrix_layer(som.grid_, som.u_matrix())


def hits(model: Any, X: Any = None) -> Layer:
    som = map_of(model)
    if X is None:
        return raster.hits_layer(som.grid_, som.hits_)
    return bmu_hits(som, _array(som.predict(X)))


def bmu_hits(som: Any, bmus: np.ndarray) -> Layer:
    return raster.hits_layer(som.grid_, np.bincount(bmus[bmus >= 0], minlength=som.grid_.size))


def component(model: Any, feature: int | str) -> Layer:
    som, names = map_of(model), feature_names(model)
    if isinstance(feature, str):
        if feature not in names:
            raise SettingError(f"the model has no feature {feature!r}")
        feature = names.index(feature)
    require_count("feature", feature, 0, len(names) - 1)
    return raster.amount_layer(names[feature], som.grid_, som.weights_[:, feature])


def telling_features(model: Any, most: int) -> list[int]:
    """All features in order or, if there are more than `most`, those that vary most over the scaled map."""
    som = map_of(model)
    variation = som.weights_.std(0) / som.spread_
    return sorted(np.argsort(-variation, kind="stable")[:most].tolist())


def clusters(model: Any, n_clusters: int | None = None) -> Layer:
    som = map_of(model)
    return raster.group_layer("Clusters", som.grid_, som.clusters(n_clusters))


def has_labels(model: Any) -> bool:
    return hasattr(model, "neuron_labels_") or hasattr(model, "neuron_values_")


def labels(model: Any, X: Any = None, y: Any = None) -> Layer:
    """The model's own labels or values, or the commonest `y` among the rows of `X` that each neuron wins."""
    som = map_of(model)
    if X is not None and y is not None:
        return commonest_labels(som, _array(som.predict(X)), _array(y))
    if X is not None or y is not None or not has_labels(model):
        raise SettingError("labels need both X and y, or a classifier or regressor and neither")
    if hasattr(model, "neuron_labels_"):
        return raster.group_layer("Labels", som.grid_, model.neuron_labels_)
    return raster.amount_layer("Values", som.grid_, model.neuron_values_.reshape(som.grid_.size, -1)[:, 0])


def commonest_labels(som: Any, bmus: np.ndarray, y: np.ndarray) -> Layer:
    if y.shape != bmus.shape:
        raise InputError(f"y has shape {y.shape}, but X has {len(bmus)} rows")
    names, classes = np.unique(y.astype(str) if y.dtype == object else y, return_inverse=True)
    pairs, counts = np.unique((bmus * len(names) + classes)[bmus >= 0], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    neurons, first = np.unique(pairs // len(names), return_index=True)
    commonest = np.ma.masked_all(som.grid_.size, names.dtype)
    commonest[neurons] = names[pairs[first] % len(names)]
    return raster.group_layer("Labels", som.grid_, commonest)


def _array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
