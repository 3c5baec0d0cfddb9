"""How well the map fits: on held-out rows, on this table, and beside what has learnt nothing."""

import copy
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from gsom.grid import Grid
from gsom.maps.fitted import FittedMap
from gsom.views import layers
from gsom.views.colours import CURVE_COLOURS
from gsom.views.facts import why_none_held_out
from gsom.views.page import markup
from gsom.views.page.placed import Placed
from gsom.views.wording import figure_text, percent_text

_ERRORS: dict[str, Callable[[float], str]] = {
    "quantization_error": figure_text,
    "topographic_error": percent_text,
}
Headline = tuple[str, str, str]  # a figure, its name, and the rows that it is of


def quality(placed: Placed, seen: str) -> tuple[list[Headline], str]:
    """The leading figures, and the section."""
    som, grid = placed.som, placed.som.grid_
    own, held_out = som.quality(placed.X), som.validation_
    touching = float((grid.neighbours() >= 0).double().sum(1).mean())
    fresh = {key: text(held_out[key]) if held_out else "–" for key, text in _ERRORS.items()}
    lines = [
        (
            "Quantization error",
            fresh["quantization_error"],
            figure_text(own["quantization_error"]),
            figure_text(_error_of_the_mean(som, placed.X)),
            "one neuron at the mean",
            "The mean distance from a row to its best matching unit, after scaling. Lower is a closer fit.",
        ),
        (
            "Topographic error",
            fresh["topographic_error"],
            percent_text(own["topographic_error"]),
            percent_text(1 - touching / (grid.size - 1) if grid.size > 1 else 0),
            "the same neurons, shuffled",
            "Rows whose two nearest neurons do not touch. Lower means the picture can be trusted more.",
        ),
        (
            "Dead neurons",
            "–",
            f"{own['dead_neurons']:,.0f} of {grid.size:,}",
            f"{grid.size * (1 - 1 / grid.size) ** placed.hits.sum():,.0f}",
            "rows dealt out at random",
            "Neurons that win no row of this table.",
        ),
    ]
    lead = "Held-out rows are rows that the map had not learnt from when training measured them."
    lead = f"{lead if held_out else why_none_held_out(som).capitalize() + '.'} {seen}"
    head = "", "Held-out rows", "This table", "Baseline", "The baseline is", "Meaning"
    headlines = [
        (line[1], line[0], "held-out rows") if held_out else (line[2], line[0], "this table")
        for line in lines[:2]
    ]
    return headlines, markup.section(
        "Quality", lead, markup.table("quality", head, lines, 3), "quality-section"
    )


def _error_of_the_mean(som: Any, X: Any) -> float:
    """The quantization error of a map of one neuron, in the same metric and scaling."""
    fitted, plain = som.map_, copy.copy(som)
    share = fitted.mass
    points = fitted.metric.compress(fitted.weights if fitted.metric.on_sphere else fitted.means)
    mean = fitted.metric.expand((share / share.sum())[None] @ points)
    plain.map_ = FittedMap(Grid(1, 1), fitted.metric, mean, share[:1], mean)
    return plain.quantization_error(X)


def training_curves(model: Any) -> str:
    texts = {**_ERRORS, "dead_neurons": figure_text}
    charts = [
        _chart(name, curves, text) for name, text in texts.items() if (curves := layers.curves(model, name))
    ]
    if not charts:
        return ""
    lead = "Each epoch's figures. Grey is the training rows, and blue the held-out rows."
    return markup.section("Training", lead, f'<div id="curves">{"".join(charts)}</div>', "training")


def _chart(name: str, curves: dict[str, np.ndarray], text: Callable[[float], str]) -> str:
    every = np.concatenate(list(curves.values()))
    (first, _), (last, top) = every.min(0), np.nanmax(every, 0)
    lines = ""
    for points, colour in zip(curves.values(), CURVE_COLOURS, strict=False):
        some = points[np.unique(np.linspace(0, len(points) - 1, 250).astype(int))]
        x, y = 48 + 244 * (some[:, 0] - first) / (last - first or 1), 100 - 92 * some[:, 1] / (top or 1)
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
        lines += f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.8"/>'
        lines += f'<circle cx="{x[-1]:.1f}" cy="{y[-1]:.1f}" r="2.5" fill="{colour}"/>'
    title = name.replace("_", " ").capitalize()
    return f"""<figure><h3>{title}</h3><svg viewBox="0 0 300 118" role="img" aria-label="{title} by epoch">
<path d="M48 8H292M48 100H292" stroke="#e3e6ed"/>{lines}<text x="48" y="114">epoch {first:.0f}</text>
<g text-anchor="end"><text x="42" y="12">{escape(text(top))}</text><text x="42" y="103">0</text>
<text x="292" y="114">{last:.0f}</text></g></svg></figure>"""
