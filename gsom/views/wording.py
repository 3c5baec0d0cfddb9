"""Numbers and profiles in words, for the report and the terminal alike."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

# Standard deviations from the other clusters at which a feature is worth a mention.
_STANDS_OUT = 0.6


def figure_text(value: float, span: float = 0) -> str:
    """Four digits, or as many as it takes to tell apart values that lie within `span`."""
    if not math.isfinite(value):
        return "none"
    if abs(value) < 1e-9 * span:
        return "0"  # rounding noise
    digits, grouping = 4, "," if abs(value) >= 10_000 else ""  # a year is not 2,007
    if abs(value) > span > 0:
        digits = min(15, max(digits, 2 + math.ceil(math.log10(abs(value) / span))))
    whole = 10 ** (digits - 1) <= abs(value) < 1e15
    return format(value, f"{grouping}.0f" if whole else f"{grouping}.{digits}g")


def profile_text(names: Sequence[str], profiles: Mapping[str, np.ndarray], cluster: int) -> str:
    """The three features on which a cluster lies farthest from the others.

    >>> mean, contrast = np.array([[61.0, 30.0], [20, 29]]), np.array([[0.3, 0.02], [-2.7, -0.18]])
    >>> profiles = {"rows": np.array([90, 10]), "mean": mean, "contrast": contrast}
    >>> profile_text(["age", "pay"], profiles, 0)
    'high age (61)'
    """
    means, contrast = profiles["mean"], np.nan_to_num(profiles["contrast"][cluster])
    # A cluster that holds most rows lies near the overall mean, however far it is from the rest.
    others = 1 - profiles["rows"][cluster] / (profiles["rows"].sum() or 1)
    parts = [
        f"{'high' if contrast[feature] > 0 else 'low'} {names[feature]} "
        f"({figure_text(means[cluster, feature], np.ptp(means[:, feature]))})"
        for feature in np.argsort(-np.abs(contrast), kind="stable")[:3]
        if abs(contrast[feature]) >= _STANDS_OUT * others > 0
    ]
    return ", ".join(parts) or "near the overall mean"
