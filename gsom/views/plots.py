"""Pictures of a map in matplotlib. Each `plot_` function draws on `ax`, or on a new figure, and returns it.

Map axes are in the units of `Grid.positions`, so points can be laid over them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from gsom.errors import SettingError
from gsom.views import layers, raster
from gsom.views.raster import Layer

CURVES = ("quantization_error", "topographic_error", "dead_neurons")
_PIXELS = 1200
_MOST_PLANES = 24
# Users' text is never read as mathematics or TeX.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_u_matrix(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each neuron's mean distance to its neighbours. Dark ridges lie between groups."""
    return draw(layers.u_matrix(model), ax)


def plot_hits(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """How many rows of `X`, or of the training data, each neuron wins. Grey is none."""
    return draw(layers.hits(model, X), ax)


def plot_component(model: Any, feature: int | str, *, ax: Axes | None = None) -> Axes:
    """One feature over the map, in the input's units."""
    return draw(layers.component(model, feature), ax)


def plot_clusters(model: Any, n_clusters: int | None = None, *, ax: Axes | None = None) -> Axes:
    """The clusters of neurons, numbered as `predict_cluster` numbers them."""
    return draw(layers.clusters(model, n_clusters), ax)


def plot_labels(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The commonest `y` on each neuron or, without `X` and `y`, a classifier's or regressor's answers."""
    return draw(layers.labels(model, X, y), ax)


def plot_history(model: Any, name: str = "quantization_error", *, ax: Axes | None = None) -> Axes:
    """One figure of `history_` over the epochs."""
    epochs = [epoch for epoch in layers.map_of(model).history_ if name in epoch]
    if not epochs:
        raise SettingError(f"the model's history has no {name!r}")
    ax = ax or _new_figure(5, 3.5).subplots()
    ax.plot([epoch["epoch"] for epoch in epochs], [epoch[name] for epoch in epochs], ".-", color="#0072b2")
    ax.set_title(name.replace("_", " ").capitalize(), **_PLAIN)
    ax.set_xlabel("epoch")
    ax.set_ylim(bottom=min(0, *(epoch[name] for epoch in epochs)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_components(
    model: Any, features: Sequence[int | str] | None = None, *, figure: Figure | None = None
) -> Figure:
    """A plane for each of `features`: by default all, or the 24 that vary most."""
    chosen = layers.telling_features(model, _MOST_PLANES) if features is None else features
    return _draw_all([layers.component(model, feature) for feature in chosen], 4, figure)


def plot_overview(model: Any, X: Any = None, y: Any = None, *, figure: Figure | None = None) -> Figure:
    """The U-matrix, the hits and, side by side with them, the labels if there are any, else the clusters."""
    if y is not None:
        third = layers.labels(model, X, y)
    else:
        third = layers.labels(model) if layers.has_labels(model) else layers.clusters(model)
    return _draw_all([third, layers.u_matrix(model), layers.hits(model, X)], 3, figure)


def draw(layer: Layer, ax: Axes | None = None, pixels: int = _PIXELS) -> Axes:
    ax = ax or _new_figure(5.5, 4.5).subplots()
    left, right, top, bottom = raster.bounds(layer.grid)
    ax.imshow(np.asarray(raster.paint(layer, pixels).convert("RGBA")), extent=(left, right, bottom, top))
    ax.set_title(layer.title, **_PLAIN)
    ax.set_axis_off()
    halo = [withStroke(linewidth=3, foreground="white")]
    for name, x, y in raster.name_places(layer):
        ax.text(x, y, name, ha="center", va="center", weight="bold", color="k", path_effects=halo, **_PLAIN)
    if layer.names is None:
        low, high = layer.limits
        ramp = LinearSegmentedColormap.from_list("gsom", layer.colours)
        scale = ScalarMappable(Normalize(low, high if high > low else low + 1), ramp)
        tall = layer.grid.cols < 3 * layer.grid.rows
        # A bar that hugs the map needs a layout engine to make room; without one it takes room from `ax`.
        hugs = ax.figure.figure.get_layout_engine() is not None
        place = ax.inset_axes((1.03, 0, 0.04, 1) if tall else (0, -0.3, 1, 0.15)) if hugs else None
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=not (np.nan_to_num(layer.values) % 1).any())
        ax.figure.colorbar(
            scale, cax=place, ax=ax, ticks=ticks, orientation="vertical" if tall else "horizontal"
        )
    return ax


def _draw_all(pictures: list[Layer], across: int, figure: Figure | None) -> Figure:
    if not pictures:
        raise SettingError("there is no feature to draw")
    across = min(across, len(pictures))
    down = math.ceil(len(pictures) / across)
    figure = figure or _new_figure(4.2 * across, 3.6 * down)
    for place, layer in enumerate(pictures):
        draw(layer, figure.add_subplot(down, across, place + 1), _PIXELS if down == 1 else _PIXELS // 2)
    return figure


def _new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")
