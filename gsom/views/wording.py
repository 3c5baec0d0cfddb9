"""Numbers and profiles in words, for the report and the terminal alike."""

import math
from collections.abc import Mapping

import numpy as np

from gsom.features.encoder import Encoder

# Standard deviations from the other clusters at which a feature is worth a mention.
_STANDS_OUT = 0.6


def figure_text(value: float, span: float = 0) -> str:
    """Four digits, or as many as it takes to tell apart values that lie within `span`.

    >>> figure_text(2008.081), figure_text(2008.081, 2), figure_text(-0.0), figure_text(-1e-7, 16)
    ('2008', '2008.08', '0', '0')
    """
    if not math.isfinite(value):
        return "none"
    if abs(value) <= 1e-4 * span:
        return "0"  # too small to see on its scale
    digits, grouping = 4, "," if abs(value) >= 10_000 else ""  # a year is not 2,007
    if abs(value) > span > 0:
        digits = min(15, max(digits, 2 + math.ceil(math.log10(abs(value) / span))))
    whole = 10 ** (digits - 1) <= abs(value) < 1e15
    return format(value, f"{grouping}.0f" if whole else f"{grouping}.{digits}g")


def percent_text(share: float) -> str:
    if not math.isfinite(share):
        return "none"
    return "<0.01%" if 0 < share < 1e-4 else f"{100 * share:.3g}%"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def profile_text(encoder: Encoder, profiles: Mapping[str, np.ndarray], cluster: int) -> str:
    """The three columns on which a cluster's training rows lie farthest from the others.

    >>> from gsom.features.encoder import plain_encoder
    >>> mean, contrast = np.array([[61.0, 30.0], [20, 29]]), np.array([[0.3, 0.02], [-2.7, -0.18]])
    >>> profiles = {"rows": np.array([90, 10]), "mean": mean, "contrast": contrast}
    >>> profile_text(plain_encoder(2, ("age", "pay")), profiles, 0)
    'high age (61)'
    """
    means, contrast = profiles["mean"], np.nan_to_num(profiles["contrast"][cluster])
    # A cluster that holds most rows lies near the overall mean, however far it is from the rest.
    others = 1 - profiles["rows"][cluster] / (profiles["rows"].sum() or 1)
    parts: dict[str, str] = {}
    for feature in np.argsort(-np.abs(contrast), kind="stable"):
        code, high = encoder.columns[encoder.owner[feature]], bool(contrast[feature] > 0)
        if len(parts) == 3 or not abs(contrast[feature]) >= _STANDS_OUT * others > 0:
            break
        if code.kind == "category":
            level = int(
                high if code.width == 1 and len(code.levels) == 2 else contrast[code.features].argmax()
            )
            share = encoder.shares(means, code.name)[cluster, level]
            parts[code.name] = f"{code.name} = {code.levels[level]} ({share:.0%})"
        elif code.kind == "vector":
            parts[code.name] = f"by {code.name}"
        else:
            column = code.decode(means[:, code.features])
            value = column.values[cluster]
            plain = code.kind == "number" and not column.unit
            shown = figure_text(value, np.ptp(column.values)) if plain else column.show(value)
            word = {"number": ("low", "high"), "date": ("early", "late")}.get(code.kind, ("typical",) * 2)
            parts[code.name] = f"{word[high]} {code.name} ({shown})"
    return ", ".join(parts.values()) or "near the overall mean"
