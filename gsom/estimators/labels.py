"""From the `y` that users pass to classes and values. A masked or missing label makes an unlabelled row."""

import numpy as np
import torch
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d
from torch import Tensor

from gsom.distributed import ProcessGroup
from gsom.errors import InputError
from gsom.types import Values


def on_host(values: Values | None) -> Values | None:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


def labels_and_mask(y: Values | None, rows: int, owner: object) -> tuple[np.ndarray, np.ndarray]:
    """`y` as an array, and the mask of its entries that are there: not masked, None, NaN, NaT or NA."""
    if y is None:
        raise InputError(f"{type(owner).__name__} requires y to be passed, but the target y is None")
    labels = np.asarray(on_host(y), object if _is_mixed_list(y) else None)
    if labels.shape[:1] != (rows,):
        raise InputError(f"y has shape {labels.shape}, but X has {rows} rows")
    if (isna := getattr(y, "isna", None)) is not None:
        missing = np.asarray(isna())
    elif labels.dtype == object:
        missing = np.fromiter(map(_is_missing, labels.flat), bool, labels.size).reshape(labels.shape)
    else:
        missing = labels != labels
    return labels, ~(missing | np.ma.getmask(y) if np.ma.isMaskedArray(y) else missing)


def as_classes(labels: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, Tensor]:
    """The sorted classes, and each row's `(rows,)` place among them; -1 for an unlabelled row."""
    codes = torch.full((len(labels),), -1)
    if not known.any():
        return labels.ravel()[:0], codes
    given = column_or_1d(labels, warn=True)[known.ravel()]
    if given.dtype == object and not isinstance(given[0], str):
        typed = np.array(given.tolist())  # numbers or flags that stood beside None
        given = typed if typed.dtype.kind in "biuf" else given
    try:
        classes, places = _unique(given)
        if classes.dtype.kind != "M" and not isinstance(classes[0], str):
            check_classification_targets(check_array(given, ensure_2d=False, dtype=None, input_name="y"))
    except TypeError:
        raise InputError("y mixes text with other values") from None
    return classes, codes.masked_scatter_(torch.from_numpy(known.ravel()), torch.from_numpy(places))


def among_all_classes(own: np.ndarray, codes: Tensor, group: ProcessGroup) -> tuple[np.ndarray, Tensor]:
    """The sorted classes of all ranks, and the place among them of each of this rank's rows."""
    names = [name for shard in group.all_gather_json(own.tolist()) for name in shard]
    joined = np.array(names, object if any(isinstance(name, str) for name in names) else None)
    classes, _ = as_classes(joined, np.ones(len(joined), bool))
    return classes, torch.from_numpy(np.append(np.searchsorted(classes, own), -1))[codes]


def as_values(labels: np.ndarray, known: np.ndarray) -> Tensor:
    """Float64 values of the shape of `labels`, with 0 for those that are not `known`."""
    if labels.dtype.kind in "mM":
        raise InputError("y holds dates or durations: give them as numbers, in a unit of your choice")
    checks = {"ensure_2d": False, "ensure_min_samples": 0, "dtype": float, "input_name": "y"}
    filled = labels if known.all() else np.where(known, labels, labels.dtype.type(0))
    return torch.tensor(check_array(filled, **checks).copy())


def _unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique`, which would sort a million texts to find a few."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return np.array(list(places), object), np.fromiter(map(places.get, labels), np.int64, len(labels))


def _is_mixed_list(y: object) -> bool:
    """NumPy would make a missing label in a list of texts the text "nan"."""
    kinds = set(map(type, y)) if isinstance(y, list | tuple) else set()
    return len(kinds) > 1 and any(issubclass(kind, str | np.ma.MaskedArray) for kind in kinds)


def _is_missing(label: object) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA and NumPy's masked do not say.
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same
