"""Pictures of a map with their scale, drawn without matplotlib, which takes longer to load than a fit."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from gsom.grid import Grid
from gsom.views import raster
from gsom.views.raster import Layer
from gsom.views.wording import figure_text

MAP_PIXELS = 400
_FOOT, _BAR, _LEVELS = 34, 12, 64
_LONGEST_NAME = 20


def with_scale(layer: Layer) -> Image.Image:
    """The map over a colour bar with its limits or, for groups, with each one's name on it."""
    painted = raster.paint(layer, MAP_PIXELS).convert("RGBA")
    size = max(painted.width, MAP_PIXELS // 2), painted.height + _FOOT * (layer.names is None)
    image = Image.new("RGB", size, "white")
    image.paste(painted, mask=painted)
    draw = ImageDraw.Draw(image)
    if layer.names is not None:
        left, right, top, _ = raster.bounds(layer.grid)
        scale = painted.width / (right - left)
        for name, x, y in raster.name_places(layer):
            text = " ".join(name.split())[:_LONGEST_NAME]
            half = draw.textlength(text) / 2 + 2
            across = min(max((x - left) * scale, half), image.width - half)
            down = min(max((y - top) * scale, 8), image.height - 8)
            draw.rectangle((across - half, down - 7, across + half, down + 7), "white")
            draw.text((across, down), text, "black", anchor="mm")
        return image
    low, high = layer.limits
    ramp = replace(layer, grid=Grid(1, _LEVELS), values=np.linspace(low, high, _LEVELS))
    bar = raster.paint(ramp, _LEVELS).convert("RGB").resize((image.width, _BAR), Image.Resampling.NEAREST)
    image.paste(bar, (0, painted.height + 4))
    for value, across, anchor in ((low, 2, "ld"), (high, image.width - 2, "rd")):
        draw.text((across, image.height - 2), figure_text(value, high - low), "black", anchor=anchor)
    return image
