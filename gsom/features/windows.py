"""A series as rows: each row is a run of consecutive readings."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from gsom.errors import InputError, require_count
from gsom.types import Array, Data, Values

LONGEST_WINDOW = 2**16


def windows(series: Data[Array], length: int, *, before: Values | None = None) -> Array:
    """Turn a series into rows, one for each reading that has `length - 1` others before it.

    Args:
        series: `(readings,)`, or `(readings, channels)` for several sensors. NaN is a missing value.
        length: How many consecutive readings make a row.
        before: The readings that came just before `series`, of which the last `length - 1` are used. With
            it, a series that arrives in batches gives the same rows as the whole.

    Returns:
        `(readings - length + 1, length * channels)`, oldest reading first; row i ends at reading
        `i + length - 1`. Each reading used from `before` adds a row, and too short a series gives none.
        A tensor gives a tensor. All else gives a read-only array that takes the memory of the series only.

    Examples:
        >>> windows([1, 2, 3, 4], 3)
        array([[1., 2., 3.],
               [2., 3., 4.]])
        >>> windows([5], 3, before=[1, 2, 3, 4])
        array([[3., 4., 5.]])
    """
    require_count("length", length, 1, LONGEST_WINDOW)
    readings = _readings(series, "series")
    earlier = readings[:0] if before is None else _readings(before, "before")
    if len(earlier) and earlier.shape[1] != readings.shape[1]:
        raise InputError(f"before has {earlier.shape[1]} channels, but series has {readings.shape[1]}")
    channels = readings.shape[1]
    earlier = earlier[max(len(earlier) - length + 1, 0) :]
    cells = np.concatenate((earlier.ravel(), readings.ravel()), dtype=readings.dtype)
    if len(cells) < length * channels:
        rows = np.empty((0, length * channels), cells.dtype)
    else:
        rows = sliding_window_view(cells, length * channels)[::channels]
    return cast(
        Array, torch.from_numpy(rows.copy()).to(series.device) if isinstance(series, Tensor) else rows
    )


def window_names(channels: Sequence[str], length: int) -> list[str]:
    """A name for each column of `windows`: "flow[-2]", "flow[-1]", and "flow" for the newest reading."""
    return [f"{name}[{lag}]" if lag else name for lag in range(1 - length, 1) for name in channels]


def _readings(values: object, name: str) -> np.ndarray:
    """`(readings, channels)` in float32 or float64."""
    if isinstance(values, Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        array: np.ndarray = np.ma.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        if array.dtype.kind == "O" and hasattr(values, "to_numpy"):
            array = np.ma.asarray(values.astype(np.float64))  # type: ignore[attr-defined]
        floats = np.ma.filled(array.astype("f4" if array.dtype == "f4" else "f8", copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, so leave out any timestamp: {error}") from None
    if floats.ndim not in (1, 2) or 0 in floats.shape[1:]:
        raise InputError(f"{name} must be (readings,) or (readings, channels), not {floats.shape}")
    return floats[:, None] if floats.ndim == 1 else floats
