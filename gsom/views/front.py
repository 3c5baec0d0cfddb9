"""The picture of a Pareto front."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gsom.devices import ignoring_default_device
from gsom.errors import InputError, SettingError
from gsom.ga import Result
from gsom.types import Values

_BLUE = "#0072b2"
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text is never read as mathematics


@ignoring_default_device
def plot_front(front: Result | Values, names: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the trade-offs that a search with several objectives found.

    Two objectives are the axes, and a third is the colour. With more, each member of the front is a line
    across one scale for each objective.

    Args:
        front: The result of one search, or `(count, objectives)` values, such as `-result.front_fitness`
            where the objectives are costs.
        names: One for each objective.
        ax: Where to draw. None: on a new figure.

    Returns:
        The axes.

    Examples:
        >>> plot_front([[1, 9], [2, 4], [5, 3]], ["price", "weight"]).get_xlabel()
        'price'
    """
    values = front.front_fitness if isinstance(front, Result) else front
    points = np.asarray(values.numpy(force=True) if isinstance(values, torch.Tensor) else values, dtype=float)
    if points.ndim != 2 or points.shape[1] < 2 or not len(points):
        raise InputError(
            f"a front has shape (count, 2 or more objectives), not {points.shape};"
            " of several searches, pick one from front_fitness"
        )
    names = [f"objective {number}" for number in range(points.shape[1])] if names is None else list(names)
    if len(names) != points.shape[1]:
        raise SettingError(f"names must have one name for each of the {points.shape[1]} objectives")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(5.5, 4), layout="constrained").subplots()
    (_draw_points if len(names) <= 3 else _draw_lines)(ax, points, names)
    infeasible = isinstance(front, Result) and not front.feasible
    ax.set_title("Nothing feasible: the least excess" if infeasible else "Pareto front", pad=16)
    return ax


def _draw_points(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    size = np.clip(3000 / len(points), 4, 30)
    colour = points[:, 2] if len(names) == 3 else _BLUE
    dots = ax.scatter(points[:, 0], points[:, 1], s=size, c=colour, linewidths=0)
    if len(names) == 3:
        ax.figure.colorbar(dots, ax=ax).set_label(names[2], **_PLAIN)
    for axis, values, name in zip((ax.xaxis, ax.yaxis), points.T, names, strict=False):
        axis.set_label_text(name, **_PLAIN)
        if (values == values.round()).all():
            axis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)


def _draw_lines(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    finite = np.ma.masked_invalid(points)
    lowest, highest = finite.min(0), finite.max(0)
    shares = (finite - lowest) / np.where(highest > lowest, highest - lowest, 1)
    ax.plot(shares.T, color=_BLUE, linewidth=1, alpha=float(np.clip(25 / len(points), 0.03, 0.9)))
    for place, (low, high) in enumerate(zip(lowest.filled(np.nan), highest.filled(np.nan), strict=True)):
        ax.plot([place, place], [0, 1], color="0.3", linewidth=1)
        ax.text(place, -0.02, f"{low:.3g}", ha="center", va="top")
        ax.text(place, 1.01, f"{high:.3g}", ha="center", va="bottom")
    ax.set_xticks(range(len(names)), names, **_PLAIN)
    ax.set(ylim=(-0.08, 1.05), yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
