"""Layers on matplotlib axes: what the plots share."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from gsom.devices import ignoring_default_device
from gsom.errors import SettingError
from gsom.views import raster
from gsom.views.raster import Layer

_PIXELS = 1200
_SMALL_GROUP = 0.015  # of the neurons: a name would cover it
# Users' text is never read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


@ignoring_default_device
def draw(layer: Layer, ax: Axes | None = None, pixels: int = _PIXELS) -> Axes:
    ax = ax or new_figure(5.5, 4.5).subplots()
    left, right, top, bottom = raster.bounds(layer.grid)
    ax.imshow(np.asarray(raster.paint(layer, pixels).convert("RGBA")), extent=(left, right, bottom, top))
    ax.set_title(layer.title, **PLAIN)
    ax.set_axis_off()
    if layer.names is None:
        add_scale(ax, layer)
        return ax
    style = {"ha": "center", "va": "center", "weight": "bold", "color": "k", **PLAIN}
    style["path_effects"] = [withStroke(linewidth=3, foreground="white")]
    for name, x, y in raster.name_places(layer):
        if np.mean(layer.values == layer.names.index(name)) >= _SMALL_GROUP:
            ax.text(x, y, name, **style)
        else:
            aside = 0, 18 if y > (top + bottom) / 2 else -18
            line = {"arrowstyle": "-", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
            ax.annotate(name, (x, y), aside, textcoords="offset points", arrowprops=line, **style)
    return ax


def add_scale(ax: Axes, layer: Layer) -> ScalarMappable:
    """A colour bar, with a pointed end where values lie beyond it."""
    low, high = layer.limits
    ramp = LinearSegmentedColormap.from_list("gsom", layer.colours)
    scale = ScalarMappable(Normalize(low, high if high > low else low + 1), ramp)
    tall = layer.grid.cols < 3 * layer.grid.rows
    # A bar that hugs the map needs a layout engine to make room; without one it takes room from `ax`.
    hugs = ax.figure.figure.get_layout_engine() is not None
    place = ax.inset_axes((1.03, 0, 0.04, 1) if tall else (0, -0.3, 1, 0.15)) if hugs else None
    ticks: Any = MaxNLocator(6, steps=[1, 2, 5, 10], integer=not (np.nan_to_num(layer.values) % 1).any())
    ticks = AutoDateLocator(maxticks=7) if layer.dates else ticks
    ax.figure.colorbar(
        scale,
        cax=place,
        ax=ax,
        ticks=ticks,
        format=ConciseDateFormatter(ticks) if layer.dates else None,
        orientation="vertical" if tall else "horizontal",
        extend=("neither", "max", "min", "both")[2 * layer.clipped[0] + layer.clipped[1]],
    )
    return scale


def frame_map(ax: Axes, som: Any, title: str, *, whole: bool = True) -> Axes:
    """Row 0 at the top, as in every picture of a map."""
    left, right, top, bottom = raster.bounds(som.grid_)
    if whole:
        ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.yaxis.set_inverted(True)
    ax.set(title=title, aspect="equal")
    ax.set_axis_off()
    return ax


def draw_all(pictures: list[Layer], across: int, figure: Figure | None) -> Figure:
    if not pictures:
        raise SettingError("there is no feature to draw")
    across = min(across, len(pictures))
    down = math.ceil(len(pictures) / across)
    figure = figure or new_figure(4.2 * across, 3.6 * down)
    for place, layer in enumerate(pictures):
        draw(layer, figure.add_subplot(down, across, place + 1), _PIXELS if down == 1 else _PIXELS // 2)
    return figure


def new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")
