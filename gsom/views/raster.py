"""One value for each neuron, painted as pixels. Plots and TensorBoard draw through here."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageColor

from gsom.grid import Grid
from gsom.views.colours import (
    COUNT_RAMP,
    DISTANCE_RAMP,
    NO_VALUE_COLOUR,
    VALUE_RAMP,
    cluster_colours,
    label_colours,
    scale_limits,
)

_RAMP_LEVELS = 128
_NO_VALUE, _BORDER, _OUTSIDE = 253, 254, 255  # places in the palette
_LONGEST_SIDE = 8192
_MOST_NAMES = 40
_HEXAGON_RADIUS = 1 / math.sqrt(3)


@dataclass(frozen=True)
class Layer:
    """`(neurons,)` values and how to colour them. NaN is a neuron with no value.

    With `names`, the values are places in that tuple. Without, they are amounts along the `colours` ramp,
    which runs between the `limits`. With `dates`, the amounts are days since 1970.
    """

    title: str
    grid: Grid
    values: np.ndarray
    colours: tuple[str, ...]
    names: tuple[str, ...] | None = None
    limits: tuple[float, float] = (0.0, 0.0)
    dates: bool = False

    @property
    def clipped(self) -> tuple[bool, bool]:
        """Whether some values lie below the limits, and whether some lie above."""
        return bool((self.values < self.limits[0]).any()), bool((self.values > self.limits[1]).any())


def amount_layer(
    title: str, grid: Grid, values: ArrayLike, ramp: tuple[str, ...] = VALUE_RAMP,
    hits: np.ndarray | None = None,
) -> Layer:  # fmt: skip
    """`hits` says how many rows each neuron stands for, which tells outliers from a second mode."""
    amounts = np.asarray(values, np.float64).reshape(grid.size)
    return Layer(title, grid, amounts, ramp, limits=scale_limits(amounts, hits))


def u_matrix_layer(grid: Grid, distances: ArrayLike) -> Layer:
    return amount_layer("U-matrix", grid, distances, DISTANCE_RAMP)


def hits_layer(grid: Grid, hits: ArrayLike) -> Layer:
    """Dead neurons are grey, so that they stand out from rarely used ones."""
    return amount_layer("Hits", grid, np.where(np.asarray(hits) > 0, hits, np.nan), COUNT_RAMP)


def group_layer(title: str, grid: Grid, groups: ArrayLike) -> Layer:
    """`groups` holds any sortable label for each neuron. A masked neuron has none."""
    labels = np.ma.ravel(groups)
    values = np.full(grid.size, np.nan)
    names, values[~np.ma.getmaskarray(labels)] = np.unique(labels.compressed(), return_inverse=True)
    return Layer(title, grid, values, label_colours(len(names)), tuple(map(str, names)))


def cluster_layer(grid: Grid, clusters: np.ndarray) -> Layer:
    count = int(clusters.max()) + 1
    names = tuple(map(str, range(count)))
    return Layer("Clusters", grid, clusters.astype(np.float64), cluster_colours(count), names)


def name_places(layer: Layer) -> list[tuple[str, float, float]]:
    """Each group's name, and the (x, y) of the neuron deepest inside it. Nothing if they would crowd."""
    if layer.names is None or len(layer.names) > _MOST_NAMES:
        return []
    neighbours, groups = layer.grid.neighbours().numpy(), layer.values
    alike = (groups[neighbours] == groups[:, None]) & (neighbours >= 0)
    depth = np.ones(layer.grid.size)
    for _ in range(min(max(layer.grid.shape), 30)):
        depth += (depth[neighbours] * alike).sum(1)
    positions = layer.grid.positions()
    deepest = [int(np.argmax(depth * (groups == group))) for group in range(len(layer.names))]
    places = zip(layer.names, positions[deepest].tolist(), strict=True)
    return [(name, x, y) for group, (name, (x, y)) in enumerate(places) if (groups == group).any()]


def bounds(grid: Grid) -> tuple[float, float, float, float]:
    """Left, right, top and bottom of the picture, in the units of `Grid.positions`."""
    half_height = _HEXAGON_RADIUS if grid.hexagonal else 0.5
    right = grid.cols - 0.5 + 0.5 * (grid.hexagonal and grid.rows > 1)
    return -0.5, right, -half_height, (grid.rows - 1) * math.sqrt(grid.squared_row_pitch) + half_height


def paint(layer: Layer, pixels: int) -> Image.Image:
    """A palette image about `pixels` long, transparent outside the map. Row 0 is at the top."""
    neurons = neuron_of_each_pixel(layer.grid, pixels)
    colours = np.array([ImageColor.getrgb(colour) for colour in layer.colours[:_NO_VALUE] or VALUE_RAMP])
    if layer.names is None:
        low, high = layer.limits
        shades = np.rint(np.clip((layer.values - low) / (high - low or 1), 0, 1) * (_RAMP_LEVELS - 1))
        along = np.linspace(0, len(colours) - 1, _RAMP_LEVELS)
        colours = np.stack([np.interp(along, np.arange(len(colours)), part) for part in colours.T], 1)
    else:
        shades = layer.values % len(colours)
    shades = np.where(np.isfinite(shades), shades, _NO_VALUE)
    canvas = np.append(shades, _OUTSIDE).astype(np.uint8).take(neurons)
    if layer.names is not None:
        # Colours come close when groups are many, so a line keeps touching groups apart.
        group = np.append(layer.values, np.nan).take(neurons)
        canvas[1:][np.abs(np.diff(group, axis=0)) > 0] = _BORDER
        canvas[:, 1:][np.abs(np.diff(group, axis=1)) > 0] = _BORDER
    palette = np.full((256, 3), 255, np.uint8)
    palette[: len(colours)] = colours.round()
    palette[_NO_VALUE] = ImageColor.getrgb(NO_VALUE_COLOUR)
    image = Image.fromarray(canvas)
    image.putpalette(palette.tobytes())
    image.info["transparency"] = _OUTSIDE
    return image


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=2)
    return buffer.getvalue()


@lru_cache(maxsize=4)
def neuron_of_each_pixel(grid: Grid, pixels: int) -> np.ndarray:
    """`(height, width)` numbers of the neuron whose cell holds each pixel; `grid.size` outside the map."""
    left, right, top, bottom = bounds(grid)
    longest = max(right - left, bottom - top)
    # An even number of pixels to a cell, so that all cells and the half step of odd rows come out alike.
    scale = min(max(2 * round(pixels / longest / 2), 2 if grid.hexagonal else 1), _LONGEST_SIDE / longest)
    x, y = _pixel_centres(left, right, scale), _pixel_centres(top, bottom, scale)
    pitch = math.sqrt(grid.squared_row_pitch)
    # A pixel belongs to the nearest centre in the nearest even row, or to that in the nearest odd row.
    neurons, distances = [], []
    for parity in (0, 1):
        shift = float(grid.coordinates(torch.tensor(parity * grid.cols))[1])
        row = 2 * np.rint((y / pitch - parity) / 2) + parity
        col = np.rint(x - shift)
        first = np.where((row >= 0) & (row < grid.rows), row * grid.cols, grid.size).astype(np.int32)
        along = np.where((col >= 0) & (col < grid.cols), col, grid.size).astype(np.int32)
        neurons.append(first[:, None] + along)
        distances.append(((y - row * pitch) ** 2, (x - shift - col) ** 2))
    even_is_nearer = (distances[0][0] - distances[1][0])[:, None] <= distances[1][1] - distances[0][1]
    return np.minimum(np.where(even_is_nearer, *neurons), grid.size)


def _pixel_centres(start: float, end: float, scale: float) -> np.ndarray:
    count = max(1, round((end - start) * scale))
    return start + (np.arange(count) + 0.5) * (end - start) / count
