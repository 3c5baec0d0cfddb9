"""The colours of every picture, and the range that a colour scale covers."""

import colorsys

import numpy as np

# Lightness changes one way along each ramp, so they read the same under any colour vision.
DISTANCE_RAMP = ("#f7f4e4", "#a9cdb8", "#4b93ab", "#27508c", "#10173f")
COUNT_RAMP = ("#fde9b8", "#f5a65b", "#d1553f", "#82205a", "#2a0b3d")
VALUE_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")  # along viridis
FAULT_RAMP = ("#c5d5e6", "#eba48c", "#d1553f", "#8c1127")
CURVE_COLOURS = ("#8f9ab8", "#3b5bdb")  # training rows, held-out rows
NO_VALUE_COLOUR = "#e2e2e2"
OTHER_COLOUR = "#a3a9b5"

# Clusters are light and labels are deep, so that no colour has both meanings.
_CLUSTERS = (
    *("#77aadd", "#f0936f", "#55c2a2", "#eed070", "#b79ce0", "#ffa3bc"),
    *("#b5cc4a", "#8fdcf2", "#c9a17e", "#e683d4", "#9ee6a8", "#8f9ab8"),
)
_LABELS = (
    *("#5b3a9e", "#e69f00", "#007a5e", "#c2185b", "#0072b2", "#8c510a"),
    *("#12b0c4", "#d9480f", "#1f2a44", "#6f9400", "#bf4fd1", "#66798a"),
)
_GOLDEN_TURN = 0.381966


def cluster_colours(count: int) -> tuple[str, ...]:
    """`count` different light colours. A longer list begins with every shorter one."""
    return _extended(_CLUSTERS, count, (0.8, 0.64, 0.72))


def label_colours(count: int) -> tuple[str, ...]:
    """`count` different deep colours. A longer list begins with every shorter one."""
    return _extended(_LABELS, count, (0.46, 0.27, 0.37))


def _extended(first: tuple[str, ...], count: int, lightness: tuple[float, ...]) -> tuple[str, ...]:
    more = (
        colorsys.hls_to_rgb(0.02 + n * _GOLDEN_TURN, lightness[n % len(lightness)], (0.75, 0.5)[n // 3 % 2])
        for n in range(count - len(first))
    )
    return (*first, *(f"#{bytes(round(255 * part) for part in rgb).hex()}" for rgb in more))[:count]


def scale_limits(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """The range of `(neurons,)` values, less those so far out that they would wash out the rest.

    With the `weights` of the neurons' rows, those are values that lie beyond the middle 96% of the rows by
    more than its width. Without, they are the values past Tukey's far fences: 3 interquartile ranges.
    """
    known = np.isfinite(values)
    if not known.any():
        return 0.0, 0.0
    order = np.argsort(values[known])
    ordered = values[known][order]
    if weights is None or not weights[known].any():
        (low, high), reach = np.quantile(ordered, [0.25, 0.75]), 3
    else:
        mass = weights[known][order].cumsum()
        (low, high), reach = ordered[np.searchsorted(mass, np.array([0.02, 0.98]) * mass[-1])], 1
    width = reach * (high - low)
    if not width > 1e-9 * max(abs(low), abs(high), 1e-9 * np.ptp(ordered)):
        return float(ordered[0]), float(ordered[-1])  # the rest is flat, so nothing can be washed out
    return float(max(ordered[0], low - width)), float(min(ordered[-1], high + width))
