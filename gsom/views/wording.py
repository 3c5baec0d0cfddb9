"""Numbers and profiles in words, for the report and the terminal alike."""

import math
from collections.abc import Sequence

import numpy as np

# Standard deviations from the overall mean at which a feature is worth a mention.
_STANDS_OUT = 0.5


def figure_text(value: float, span: float = 0) -> str:
    """Four digits, or as many as it takes to tell apart values that lie within `span`."""
    if not math.isfinite(value):
        return "none"
    digits = 4
    if abs(value) > span > 0:
        digits = min(15, max(digits, 2 + math.ceil(math.log10(abs(value) / span))))
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def profile_text(names: Sequence[str], mean: np.ndarray, contrast: np.ndarray) -> str:
    """The three features on which a cluster lies farthest from the overall mean.

    >>> profile_text(["age", "pay"], np.array([61.0, 30.0]), np.array([1.8, 0.1]))
    'high age (61)'
    """
    apart = np.nan_to_num(np.abs(contrast))
    return (
        ", ".join(
            f"{'high' if contrast[feature] > 0 else 'low'} {names[feature]} ({figure_text(mean[feature])})"
            for feature in np.argsort(-apart, kind="stable")[:3]
            if apart[feature] >= _STANDS_OUT
        )
        or "near the overall mean"
    )
