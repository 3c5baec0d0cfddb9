"""From what users pass to tensors, and back."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data
from torch import Tensor

from gsom.errors import InputError
from gsom.features import frames
from gsom.features.codes import cells_with_values
from gsom.features.columns import joined
from gsom.features.encoder import MAX_FEATURES, Encoded, Encoder, Policy, plain_encoder, reasons
from gsom.features.kinds import table_decimal
from gsom.features.matching import columns_for, learn_table
from gsom.features.sparse import is_sparse, sparse_rows
from gsom.features.values import as_floats
from gsom.spooling import blocks_of, spool, take_columns
from gsom.types import Array, Data

_NATIVE_DTYPES = [np.float64, np.float32, np.float16, np.int64, np.int32, np.int16, np.int8, np.uint8]


def as_table(
    estimator: BaseEstimator, X: Any, *, reset: bool, least_rows: int = 1, labels: list[Any] | None = None,
    open_ended: bool = False,
) -> Tensor:  # fmt: skip
    """`X` as a `(rows, features)` tensor, in its own dtype and place, with no copy where none is needed.

    Sets (`reset`) or checks the estimator's columns. Values are not looked at: see `scan`. A file, or
    batches that come one by one, give a tensor that is mapped from disk, and sparse rows a `SparseRows`.
    Where batches are `(x, y)` pairs, each y is added to `labels`. `open_ended` says that more rows follow.
    """
    if not reset and needs_no_check(estimator, X):
        return _share(X)
    is_plain_tensor = type(X) is Tensor and X.layout == torch.strided and X.is_floating_point()
    if not reset and is_plain_tensor and _has_the_features(estimator, X.shape):
        return X.detach()
    policy: Policy = getattr(estimator, "column_policy", Policy(any_kind=False, open_ended=True))
    policy = replace(policy, open_ended=True) if open_ended else policy
    if reset:
        vars(estimator).pop("_encoder", None)
    encoder = getattr(estimator, "_encoder", None)
    if isinstance(X, str | os.PathLike):
        from gsom.estimators import files

        if not reset:
            return _numbers(None, files.features_in_file(estimator, X))
        return _adopt(estimator, files.learnt_from_file(X, policy), policy, tell=True)
    if isinstance(X, Encoded):
        return _adopt(estimator, X, policy) if reset else _numbers(None, X.features)
    if _comes_in_batches(X) and not (encoder and encoder.shape and frames.row_shape(X) == encoder.shape):
        return _from_batches(estimator, X, reset, policy, labels)
    X = frames.unmasked(X)
    if encoder is not None:
        return _encoded(encoder, X)
    if reset and policy.any_kind:
        if len(frames.row_shape(X)) > 1 and frames.is_numeric(X):
            return _learn_cells(estimator, X)
        if not frames.is_numeric(X) or frames.has_identifier(X):
            if getattr(estimator, "distributed", False):
                raise InputError(
                    "ranks would each encode their own columns differently: give every rank numbers alone, "
                    "or train on one file from the command line"
                )
            learnt = learn_table(frames.columns_of(X), policy, frames.names_of(X) is not None)
            return _adopt(estimator, learnt, policy, tell=True)
    if not frames.is_numeric(X):
        return _read_as_numbers(estimator, X, reset)
    if is_sparse(X) and policy.any_kind:
        table = _numbers(None, X, least_rows)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return table
    return _numbers(estimator, X, least_rows, reset)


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
    if not isinstance(X, Tensor):
        return result.numpy(force=True)  # type: ignore[return-value]  # Array is then ndarray
    if X.requires_grad and result.is_floating_point() and torch.is_grad_enabled():
        warnings.warn(
            "X requires grad, but an estimator's results carry no gradient: "
            "use som.to_module() or gsom.nn.SOMLayer, or pass X.detach()",
            stacklevel=3,
        )
    return result.to(X.device)


def needs_no_check(estimator: BaseEstimator, X: Any) -> bool:
    """Whether scikit-learn would pass X on as it is. Asking it takes longer than a small search does."""
    return type(X) is np.ndarray and X.dtype in _NATIVE_DTYPES and _has_the_features(estimator, X.shape)


def _has_the_features(estimator: BaseEstimator, shape: tuple[int, ...]) -> bool:
    if (encoder := getattr(estimator, "_encoder", None)) is not None:
        width = encoder.width
    else:
        width = (
            None if hasattr(estimator, "feature_names_in_") else getattr(estimator, "n_features_in_", None)
        )
    return shape[1:] == (width,) and shape[0] > 0


def _numbers(estimator: BaseEstimator | None, X: Any, least_rows: int = 1, reset: bool = False) -> Tensor:
    """Numbers as they are. With no `estimator`, their count and names are not checked."""
    if is_sparse(X) and estimator is None:
        table = cast(Tensor, sparse_rows(X))
        if len(table) < least_rows:
            raise InputError("X has no rows")
    elif isinstance(X, Tensor):
        if X.ndim != 2 or len(X) < least_rows or not X.shape[1] or X.is_complex() or is_sparse(X):
            raise InputError(
                f"X must be a dense, real, non-empty (rows, features) tensor, not {tuple(X.shape)}"
            )
        table = X.detach()
        if estimator is not None:
            validate_data(estimator, table, reset=reset, skip_check_array=True)
    else:
        mapped = isinstance(X, np.memmap) and X.ndim == 2 and X.dtype.kind in "biuf"
        if mapped and X.dtype not in _NATIVE_DTYPES:
            X = spool(block.astype(np.result_type(block, np.float32)) for block in blocks_of(X))
        checks = {"dtype": _NATIVE_DTYPES, "ensure_all_finite": False, "ensure_min_samples": least_rows}
        checked = (
            check_array(X, **checks)
            if estimator is None
            else validate_data(estimator, X, reset=reset, **checks)
        )
        table = _share(checked)
    if table.shape[1] > MAX_FEATURES:
        raise InputError(f"X has {table.shape[1]:,} features, past the limit of {MAX_FEATURES:,}")
    return table


def _adopt(estimator: Any, learnt: Encoded, policy: Policy, *, tell: bool = False) -> Tensor:
    """Give the estimator the columns of `learnt`."""
    features, encoder = learnt
    if tell and encoder.left_out:
        warnings.warn(f"these columns are not features: {reasons(encoder.left_out)}", stacklevel=6)
    if not policy.any_kind:
        encoder = plain_encoder(encoder.width, tuple(encoder.names) if encoder.named else None)
    estimator.encoder_ = encoder
    return _numbers(None, features, least_rows=0)


def _learn_cells(estimator: Any, X: Any) -> Tensor:
    """`(rows, ...)` numbers. The cells that no row has a value in, such as land in a sea, are no features."""
    X = X.detach() if isinstance(X, Tensor) else np.asanyarray(X)
    if not all(X.shape):
        raise InputError(f"X is empty: it has the shape {tuple(X.shape)}")
    kept = (~X.isnan()).any(0).numpy(force=True) if isinstance(X, Tensor) else cells_with_values(X)
    if not 0 < (count := int(kept.sum())) <= MAX_FEATURES:
        raise InputError(f"X has values in {count:,} cells of a row; that must be from 1 to {MAX_FEATURES:,}")
    estimator.encoder_ = Encoder.of_cells(kept)
    return _encoded(estimator.encoder_, X)


def _encoded(encoder: Encoder, X: Any) -> Tensor:
    """Bare numbers that are as wide as the features are taken for the features."""
    shape = frames.row_shape(X)
    if encoder.kept is not None:
        if shape not in (encoder.shape, (encoder.kept.size,), (encoder.width,)):
            raise InputError(f"X has rows of shape {shape}, but the model's have {encoder.shape}")
        flat = (X if isinstance(X, Tensor) else np.asanyarray(X)).reshape(len(X), -1)
        if flat.shape[1] > encoder.width:
            places = np.flatnonzero(encoder.kept).tolist()
            flat = flat[:, places] if isinstance(flat, Tensor) else take_columns(flat, places)
        return _numbers(None, flat)
    if shape == (encoder.width,) and frames.names_of(X) is None and frames.is_numeric(X):
        return _numbers(None, X)
    columns = columns_for(encoder, X)
    return _numbers(None, encoder.encode(columns, table_decimal(columns)))


def _read_as_numbers(estimator: BaseEstimator, X: Any, reset: bool) -> Tensor:
    """For a model of numbers alone: text is read as numbers, True as 1, and a duration as its seconds."""
    columns, named = frames.columns_of(X), frames.names_of(X) is not None
    if named and not hasattr(X, "iloc") and not reset and hasattr(estimator, "feature_names_in_"):
        columns = columns_for(estimator.encoder_, X)
    encoder = plain_encoder(len(columns), tuple(column.name for column in columns))
    features = encoder.encode(columns, table_decimal(columns))
    if hasattr(X, "iloc"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.encoder_ = encoder if named else plain_encoder(len(columns))
    elif encoder.width != estimator.n_features_in_:
        raise InputError(f"X has {encoder.width} columns, but the model has {estimator.n_features_in_}")
    return _share(features)


def _comes_in_batches(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and (getattr(X[0], "ndim", None) == 2 or _is_wrapped(X[0]))
    return isinstance(X, Iterable) and not (
        isinstance(X, Sequence | Mapping) or hasattr(X, "shape") or hasattr(X, "__array__")
    )


def _is_wrapped(batch: Any) -> bool:
    """Whether it is `(x,)` or `(x, y)`, as a DataLoader gives them."""
    return isinstance(batch, list | tuple) and len(batch) in (1, 2) and getattr(batch[0], "ndim", 0) >= 2


def _from_batches(
    estimator: BaseEstimator, X: Iterable[Any], reset: bool, policy: Policy, labels: list[Any] | None
) -> Tensor:
    def unwrapped() -> Iterator[Any]:
        for batch in X:
            if _is_wrapped(batch):
                if labels is not None:
                    labels.extend(batch[1:])
                batch = batch[0]
            yield batch

    batches = unwrapped()
    if (first := next(batches, None)) is None:
        raise InputError("X gave no rows; an iterator can be read only once")
    batches, shape = chain([first], batches), frames.row_shape(first)
    if reset and policy.any_kind and (not frames.is_numeric(first) or frames.has_identifier(first)):
        # Levels are learnt from all rows, not from the first batch.
        return as_table(estimator, _all_columns(batches, frames.names_of(first)), reset=True)
    if reset and policy.any_kind and len(shape) > 1:
        return as_table(estimator, spool(_flattened(batches, shape)).reshape(-1, *shape), reset=True)
    table = _share(spool(_checked(estimator, batches, reset)))
    if not table.shape[1]:
        raise InputError("X gave no rows; an iterator can be read only once")
    return table


def _checked(estimator: BaseEstimator, batches: Iterable[Any], reset: bool) -> Iterator[np.ndarray]:
    for number, batch in enumerate(batches):
        try:
            table = as_table(estimator, batch, reset=reset and number == 0, least_rows=0)
        except ValueError as error:
            raise InputError(f"batch {number} of X: {error}") from error
        yield as_floats(table.cpu()).numpy()


def _flattened(batches: Iterable[Any], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    for number, batch in enumerate(batches):
        if (own := frames.row_shape(batch)) != shape:
            raise InputError(f"batch {number} of X has rows of shape {own}, not {shape}")
        rows = batch if isinstance(batch, Tensor) else np.asarray(frames.unmasked(batch))
        yield as_floats(_numbers(None, rows.reshape(len(rows), -1))).numpy(force=True)


def _all_columns(batches: Iterable[Any], names: list[Any] | None) -> dict[str, Any]:
    parts = []
    for number, batch in enumerate(batches):
        if frames.names_of(batch) != names:
            raise InputError(f"batch {number} of X does not have the columns of the first")
        if len(batch):
            parts.append(frames.columns_of(batch))
    return {stretches[0].name: joined(stretches) for stretches in zip(*parts, strict=True)}


def _share(array: np.ndarray) -> Tensor:
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    if array.flags.writeable:
        return torch.from_numpy(array)
    # torch warns that it cannot protect a read-only array; we never write to input.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)
