"""Clusters as sentences."""

import math
from collections.abc import Sequence

import numpy as np


def rules(
    ids: np.ndarray,
    centres: np.ndarray,
    deviations: np.ndarray,
    masses: np.ndarray,
    shares: np.ndarray,
    names: Sequence[str],
    conditions: int,
) -> list[str]:
    """One rule a cluster, on the `conditions` features that best tell it from the rest, in column order."""
    weights = masses / masses.sum()
    offsets = np.square(centres - weights @ centres)
    variance = weights @ (offsets + np.square(deviations))
    telling = offsets / np.where(variance > 0, variance, 1)
    lines = []
    for cluster, name in enumerate(ids):
        shown = np.sort(np.argsort(-telling[cluster], kind="stable")[:conditions])
        terms = (f"{names[f]} is {_about(centres[cluster, f], deviations[cluster, f])}" for f in shown)
        lines.append(f"IF {' AND '.join(terms)} THEN cluster {name} ({shares[cluster]:.1%} of rows)")
    return lines


def _about(centre: float, deviation: float) -> str:
    """Both numbers end at the deviation's first digit, or its second if the first is 1."""
    if deviation <= 1e-12 * abs(centre):
        return f"{centre:.12g}"
    places = -math.floor(math.log10(deviation / 2))
    style = f".{max(places, 0)}f" if -9 < places < 9 else ".12g"
    return f"about {round(centre, places) + 0.0:{style}} ± {round(deviation, places):{style}}"
