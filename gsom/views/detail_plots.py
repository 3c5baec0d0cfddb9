"""Pictures of what lies inside the cells of a map: its rows, and each neuron's weights."""

import math
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator

from gsom.devices import ignoring_default_device
from gsom.errors import InputError
from gsom.types import Array, Data, Values
from gsom.views import colours, layers, raster
from gsom.views.drawing import PLAIN, add_scale, frame_map, new_figure
from gsom.views.raster import Layer

_MOST_CLASSES = 40
_MOST_TILE_PIXELS = 4096


@ignoring_default_device
def plot_embedding(
    model: BaseEstimator, X: Data[Array], y: Values | None = None, layout: Literal["grid", "free"] = "grid",
    *, ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Draw each row as a dot, where `SOM.embed` places it.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        X: `(rows, features)` rows.
        y: `(rows,)` labels or amounts to colour by. None colours by cluster.
        layout: "grid" or "free", as in `SOM.embed`.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> from matplotlib.figure import Figure
        >>> X = np.eye(20)
        >>> ax = plot_embedding(gsom.SOM((4, 4)).fit(X), X, layout="free", ax=Figure().subplots())
        >>> ax.collections[0].get_offsets().shape
        (20, 2)
    """
    som = layers.map_of(model)
    places = layers.as_array(som.embed(X, layout))
    values = layers.as_array(som.predict_cluster(X) if y is None else y)
    if values.shape != (len(places),):
        raise InputError(f"y has shape {values.shape}, but X has {len(places)} rows")
    ax = ax or new_figure(6, 5).subplots()
    dots: dict[str, Any] = {"s": np.clip(20_000 / len(places), 0.5, 16), "linewidths": 0}
    dots["rasterized"] = len(places) > 20_000
    names, codes = np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)
    if y is not None and values.dtype.kind in "iuf" and (len(names) > _MOST_CLASSES or (names % 1).any()):
        amounts = values.astype(np.float64)
        limits = colours.scale_limits(amounts, np.ones(len(amounts)))
        layer = Layer("", som.grid_, amounts, colours.VALUE_RAMP, limits=limits)
        scale = add_scale(ax, layer)
        dots |= {"cmap": scale.cmap, "norm": scale.norm}
        ax.scatter(places[:, 0], places[:, 1], c=amounts, **dots)
    else:
        if y is None:
            names, codes = np.arange(values.max() + 1), values.clip(0)
        palette = (colours.cluster_colours if y is None else colours.label_colours)(max(len(names), 1))
        ax.scatter(places[:, 0], places[:, 1], c=np.array(palette)[codes], **dots)
        if 0 < len(names) <= _MOST_CLASSES:
            keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette]
            beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            legend = ax.legend(keys, [" "] * len(keys), ncols=math.ceil(len(keys) / 20), **beside)
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set(text=str(name), **PLAIN)
    return frame_map(ax, som, "Rows", whole=layout == "grid")


@ignoring_default_device
def plot_neurons(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Draw each neuron's weights in its cell, all on one scale.

    A map of `(rows, height, width)` or `(rows, height, width, 3)` arrays gives images. Any other gives a
    curve over its features, or one for each channel of `(rows, length, up to 4 channels)`.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> from matplotlib.figure import Figure
        >>> from sklearn.datasets import load_digits
        >>> ax = plot_neurons(gsom.SOM((3, 4)).fit(load_digits().images), ax=Figure().subplots())
        >>> len(ax.images)
        1
    """
    som = layers.map_of(model)
    grid, codes = som.grid_, som.encoder_.columns
    if len(codes) == 1 and codes[0].kind == "vector":
        tiles = codes[0].decode(layers.weights_of(som)).values
    else:
        tiles = som.encoder_.shaped(layers.weights_of(som))
    tiles = tiles.reshape(grid.size, *([side for side in tiles.shape[1:] if side > 1] or [1]))
    ax = ax or new_figure(8, 7).subplots()
    limits = colours.scale_limits(tiles.ravel(), np.repeat(som.hits_, tiles[0].size))
    if tiles.ndim == 2 or (tiles.ndim == 3 and tiles.shape[2] <= 4 and tiles.shape[1] > 4 * tiles.shape[2]):
        heights = 0.4 - 0.8 * (np.atleast_3d(tiles).clip(*limits) - limits[0]) / (np.ptp(limits) or 1)
        x, y = grid.positions().numpy().T[..., None]
        along = x + np.linspace(-0.43, 0.43, tiles.shape[1])
        for channel, colour in enumerate(colours.label_colours(heights.shape[2])):
            curves = np.stack([along, y + heights[..., channel] * math.sqrt(grid.squared_row_pitch)], 2)
            ax.add_collection(LineCollection(list(curves), colors=colour, linewidths=0.9))
        return frame_map(ax, som, "Neurons")
    if tiles.ndim > 3 and tiles.shape[3:] != (3,):
        tiles = tiles.reshape(grid.size, -1, tiles.shape[-1])  # the slices, one above the other
    step = math.ceil(max(grid.rows * tiles.shape[1], grid.cols * tiles.shape[2]) / _MOST_TILE_PIXELS)
    sheet = _sheet(tiles[:, ::step, ::step], grid.shape, grid.hexagonal)
    if tiles.ndim == 4:
        shades = np.nan_to_num((sheet - limits[0]) / (np.ptp(limits) or 1), nan=1).clip(0, 1)
    else:
        scale = add_scale(ax, Layer("", grid, tiles.ravel(), colours.VALUE_RAMP, limits=limits))
        shades = scale.to_rgba(np.ma.masked_invalid(sheet), bytes=True)
    left, right, top, bottom = raster.bounds(grid)
    ax.imshow(shades, extent=(left, right, bottom, top), interpolation="nearest")
    frame_map(ax, som, "Neurons").set_aspect(np.clip(tiles.shape[1] / tiles.shape[2], 0.25, 4))
    return ax


def _sheet(tiles: np.ndarray, shape: tuple[int, int], hexagonal: bool) -> np.ndarray:
    """`(neurons, height, width, ...)` images in one, with NaN between them."""
    (rows, cols), (height, width) = shape, tiles.shape[1:3]
    margin = 1 + max(height, width) // 40
    down, across = height + margin, width + margin
    shift = across // 2 * (hexagonal and rows > 1)
    sheet = np.full((rows * down + margin, cols * across + margin + shift, *tiles.shape[3:]), np.nan)
    for neuron, tile in enumerate(tiles):
        row, col = divmod(neuron, cols)
        sheet[margin + row * down :, margin + col * across + row % 2 * shift :][:height, :width] = tile
    return sheet
