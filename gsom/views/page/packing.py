"""The page's data as JSON, with arrays as bytes that the script reads as typed arrays."""

import base64
import json
from typing import Any

import numpy as np

_MOST_DECIMALS = 4


def as_json(data: dict[str, Any]) -> str:
    """Text that is safe inside a script element."""
    return json.dumps(data, default=_packed, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def rounded(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Amounts that are only looked at, in half the bytes unless an offset would swallow their range."""
    span, size = limits[1] - limits[0], max(map(abs, limits))
    fits = 1e-30 < size < 1e3 * span and not (np.abs(values) > 1e30).any()
    return values.astype(np.float32) if fits else values


def _packed(values: Any) -> Any:
    """An array in the fewest bytes that give back every value exactly."""
    if not isinstance(values, np.ndarray):
        return values.item()
    if values.dtype.kind != "f":
        return _typed(_narrow(values.astype(np.int64)))
    if values.dtype.itemsize <= 4:
        return _typed(values.astype(np.float32))
    # Numbers that were typed with a few decimals are whole numbers over a power of ten.
    for scale in 10.0 ** np.arange(_MOST_DECIMALS + 1):
        if _scales(values[:64], scale) and _scales(values, scale):
            whole = np.rint(values * scale)
            small = whole.astype(np.float32) if np.isnan(whole).any() else _narrow(whole.astype(np.int64))
            return {**_typed(small), "scale": scale}
    return _typed(values.astype(np.float64))


def _scales(values: np.ndarray, scale: float) -> bool:
    if (np.abs(values) * (scale / 2**24) >= 1).any():
        return False
    return np.array_equal(np.rint(values * scale) / scale, values, equal_nan=True)


def _narrow(whole: np.ndarray) -> np.ndarray:
    size = max(-whole.min(initial=0), whole.max(initial=0))
    return whole.astype(
        next((t for t in (np.int8, np.int16, np.int32) if size <= np.iinfo(t).max), np.float64)
    )


def _typed(values: np.ndarray) -> dict[str, Any]:
    content = values.astype(values.dtype.newbyteorder("<")).tobytes()
    return {"type": values.dtype.name.capitalize(), "bytes": base64.b64encode(content).decode()}
