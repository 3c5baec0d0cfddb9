"""From what users pass to tensors, and back."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data
from torch import Tensor

from gsom.errors import InputError
from gsom.features.values import as_floats
from gsom.spooling import blocks_of, spool
from gsom.types import Array, Data

MAX_FEATURES = 2**16
_NATIVE_DTYPES = [np.float64, np.float32, np.float16, np.int64, np.int32, np.int16, np.int8, np.uint8]


def as_table(estimator: BaseEstimator, X: Any, *, reset: bool, least_rows: int = 1) -> Tensor:
    """`X` as a `(rows, features)` tensor, in its own dtype and place, with no copy where none is needed.

    Sets (`reset`) or checks the estimator's feature count and names. Values are not looked at: see `scan`.
    A file, or batches that come one by one, give a tensor that is mapped from disk.
    """
    if not reset and needs_no_check(estimator, X):
        return _share(X)
    if isinstance(X, str | os.PathLike):
        from gsom.estimators.files import features_in_file

        table = as_table(BaseEstimator(), features_in_file(estimator, X, training=reset), reset=True)
    elif _comes_in_batches(X):
        table = _share(spool(_batches(estimator, X, reset)))
        if not table.shape[1]:
            raise InputError("X gave no rows; an iterator can be read only once")
    elif isinstance(X, Tensor):
        if (
            X.ndim != 2
            or len(X) < least_rows
            or not X.shape[1]
            or X.is_complex()
            or X.layout != torch.strided
        ):
            raise InputError(
                f"X must be a dense, real, non-empty (rows, features) tensor, not {tuple(X.shape)}"
            )
        table = X.detach()
        validate_data(estimator, table, reset=reset, skip_check_array=True)
    else:
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        if (
            isinstance(X, np.memmap)
            and X.ndim == 2
            and X.dtype.kind in "biuf"
            and X.dtype not in _NATIVE_DTYPES
        ):
            X = spool(block.astype(np.result_type(block, np.float32)) for block in blocks_of(X))
        checks = {"dtype": _NATIVE_DTYPES, "ensure_all_finite": False, "ensure_min_samples": least_rows}
        table = _share(validate_data(estimator, X, reset=reset, **checks))
    if table.shape[1] > MAX_FEATURES:
        raise InputError(f"X has {table.shape[1]:,} features, past the limit of {MAX_FEATURES:,}")
    return table


def as_sample_weight(sample_weight: Any, rows: int) -> Tensor | None:
    """`(rows,)` float64 weights, none negative and not all zero."""
    if sample_weight is None or not rows:
        return None
    if isinstance(sample_weight, Tensor):
        weight = sample_weight.detach().double()
    elif np.isscalar(sample_weight):
        weight = torch.tensor(sample_weight, dtype=torch.float64).expand(rows)
    else:
        weight = _share(
            check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        )
    if weight.shape != (rows,):
        raise InputError(f"sample_weight has shape {tuple(weight.shape)}, but X has {rows} rows")
    if not (weight.isfinite() & (weight >= 0)).all():
        raise InputError("sample_weight must be finite and not negative")
    if not weight.any():
        raise InputError("sample_weight is zero for every row: at least one weight must be non-zero")
    return weight


def like_input(result: Tensor, X: Data[Array]) -> Array:
    """A tensor on X's device if X is a tensor, else a NumPy array."""
    return cast(Array, result.to(X.device) if isinstance(X, Tensor) else result.numpy(force=True))


def needs_no_check(estimator: BaseEstimator, X: Any) -> bool:
    """Whether scikit-learn would pass X on as it is. Asking it takes longer than a small search does."""
    if type(X) is not np.ndarray or hasattr(estimator, "feature_names_in_"):
        return False
    fits = X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
    return fits and len(X) > 0 and X.dtype in _NATIVE_DTYPES


def _comes_in_batches(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and getattr(X[0], "ndim", None) == 2
    return isinstance(X, Iterable) and not (
        isinstance(X, Sequence | Mapping) or hasattr(X, "shape") or hasattr(X, "__array__")
    )


def _batches(estimator: BaseEstimator, X: Iterable[Any], reset: bool) -> Iterator[np.ndarray]:
    for number, batch in enumerate(X):
        if _comes_in_batches(batch) and isinstance(batch, list | tuple) and len(batch) == 1:
            (batch,) = batch  # as a DataLoader gives them
        try:
            table = as_table(estimator, batch, reset=reset and number == 0, least_rows=0)
        except ValueError as error:
            raise InputError(f"batch {number} of X: {error}") from error
        yield as_floats(table).numpy(force=True)


def _share(array: np.ndarray) -> Tensor:
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    if array.flags.writeable:
        return torch.from_numpy(array)
    # torch warns that it cannot protect a read-only array; we never write to input.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)
