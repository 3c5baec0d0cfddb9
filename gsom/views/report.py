"""The HTML report: one file that needs no network. Every piece of users' text passes through `escape`."""

import base64
import hashlib
import io
import json
import math
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from gsom.views import layers, raster
from gsom.views.raster import Layer
from gsom.views.wording import figure_text, profile_text

MOST_FEATURES = 40
_MOST_CLUSTERS = 50
_CAPTIONS = {
    "Clusters": "Groups of similar neurons that touch on the grid.",
    "Labels": "The label of each neuron.",
    "Values": "The predicted value at each neuron.",
    "U-matrix": "Distance to the neighbouring neurons. Dark ridges lie between groups.",
    "Hits": "How many rows of this table each neuron wins. Grey is none.",
}


@dataclass(frozen=True)
class QualityFigure:
    """A figure, and what something that has learnt nothing would score."""

    name: str
    value: str
    baseline: str
    baseline_is: str
    meaning: str


@dataclass(frozen=True)
class Report:
    """`maps` are the large pictures. `profiles` holds "rows", "mean" and "contrast" for each cluster."""

    title: str
    model: Any
    facts: dict[str, str]
    quality: list[QualityFigure]
    maps: list[Layer]
    profiles: dict[str, np.ndarray]


def render(report: Report) -> str:
    style, script = (
        files("gsom.views").joinpath(f"report.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    # The page may run our script and nothing else, and may load nothing.
    digest = _base64(hashlib.sha256(script.encode()).digest())
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    shown = layers.telling_features(report.model, MOST_FEATURES)
    planes = [layers.component(report.model, feature) for feature in shown]
    total = report.model.n_features_in_
    which = (
        "Each feature" if len(shown) == total else f"The {len(shown)} of {total:,} features that vary most,"
    )
    facts = "".join(f"<dt>{escape(key)}</dt><dd>{escape(fact)}</dd>" for key, fact in report.facts.items())
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,"><title>{escape(report.title)}</title><style>{style}</style></head>
<body><h1>{escape(report.title)}</h1><dl>{facts}</dl>
<h2>The map</h2>
<p>Each cell is a neuron: a typical row. Similar rows land on nearby cells. Point at a cell for details.</p>
<div class="maps">{"".join(_picture(layer, 900, _CAPTIONS[layer.title]) for layer in report.maps)}</div>
<h2>Quality</h2>{_quality_table(report.quality)}
<h2>Cluster profiles</h2>{_profile_table(report, shown)}
<h2>Component planes</h2><p>{which} in its own units.</p>
<div class="planes">{"".join(_picture(layer, 440) for layer in planes)}</div>
{_curves(report.model)}
<div id="details" role="tooltip" hidden></div>
<script type="application/json" id="neurons">{_hover_data(report.maps, planes)}</script>
<script>{script}</script></body></html>
"""


def _picture(layer: Layer, pixels: int, caption: str = "") -> str:
    image = raster.paint(layer, pixels)
    left, right, top, bottom = raster.bounds(layer.grid)
    names = "".join(
        f'<b style="left:{(x - left) / (right - left):.2%};top:{(y - top) / (bottom - top):.2%}">'
        f"{escape(name)}</b>"
        for name, x, y in raster.name_places(layer)
    )
    scale = ""
    if layer.names is None:
        low, high = (figure_text(limit, np.ptp(layer.limits)) for limit in layer.limits)
        ramp = f'<i style="background:linear-gradient(90deg,{",".join(layer.colours)})"></i>'
        scale = f'<div class="scale">{low}{ramp}{high}</div>'
    narrow = f"max-width:{min(1, 1.5 * image.width / image.height):.1%}"
    return (
        f'<figure><h3>{escape(layer.title)}</h3><div class="map" style="{narrow}">'
        f'{_image(raster.png(image), layer.title)}{names}<span class="marker" hidden></span></div>'
        f"{scale}<figcaption>{caption}</figcaption></figure>"
    )


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{_base64(png)}">'


def _quality_table(figures: list[QualityFigure]) -> str:
    rows = "".join(
        f'<tr><th>{escape(figure.name)}</th><td class="number"><b>{escape(figure.value)}</b></td>'
        f'<td class="number">{escape(figure.baseline)}</td><td>{escape(figure.baseline_is)}</td>'
        f"<td>{escape(figure.meaning)}</td></tr>"
        for figure in figures
    )
    head = (
        '<tr><th></th><th class="number">This map</th><th class="number">Baseline</th><th></th><th></th></tr>'
    )
    return f'<div class="wide"><table id="quality">{head}{rows}</table></div>'


def _profile_table(report: Report, shown: list[int]) -> str:
    names, profiles = layers.feature_names(report.model), report.profiles
    clusters = np.sort(np.argsort(-profiles["rows"], kind="stable")[:_MOST_CLUSTERS])
    summary = "".join(
        f'<tr><th>{cluster}</th><td class="number">{profiles["rows"][cluster]:,.0f}</td>'
        f"<td>{escape(profile_text(names, profiles, cluster))}</td></tr>"
        for cluster in clusters
    )
    means = ""
    for feature in shown:
        mean, contrast = profiles["mean"][clusters, feature], profiles["contrast"][clusters, feature]
        cells = "".join(
            f'<td class="number" style="background:{_tint(apart)}">{figure_text(value, np.ptp(mean))}</td>'
            for value, apart in zip(mean, contrast, strict=True)
        )
        means += f"<tr><th>{escape(names[feature])}</th>{cells}</tr>"
    head = "".join(f'<th class="number">{cluster}</th>' for cluster in clusters)
    largest = f"<p>The {len(clusters)} largest clusters.</p>" * (len(clusters) < len(profiles["rows"]))
    return f"""{largest}<table>
<tr><th>Cluster</th><th class="number">Training rows</th><th>What stands out</th></tr>
{summary}</table><p>Each cluster's mean. Orange is above the overall mean and blue is below.</p>
<div class="wide"><table id="profiles"><tr><th>Cluster</th>{head}</tr>{means}</table></div>"""


def _tint(contrast: float) -> str:
    strength = min(abs(contrast) / 3, 0.6) if math.isfinite(contrast) else 0
    return f"rgba({'230,159,0' if contrast > 0 else '0,114,178'},{strength:.2f})"


def _curves(model: Any) -> str:
    from matplotlib.figure import Figure

    from gsom.views import plots

    history = layers.map_of(model).history_
    names = [name for name in plots.CURVES if any(name in epoch for epoch in history)]
    if not names:
        return ""
    figure = Figure(figsize=(4 * len(names), 2.8), layout="constrained")
    for name, ax in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        plots.plot_history(model, name, ax=ax)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return f"<h2>Training</h2>{_image(buffer.getvalue(), 'Training curves')}"


def _hover_data(maps: list[Layer], planes: list[Layer]) -> str:
    grid = maps[0].grid
    data = {
        "cols": int(grid.cols),
        "bounds": [float(edge) for edge in raster.bounds(grid)],
        "positions": _floats(grid.positions().numpy()),
        "layers": [
            {
                "title": layer.title,
                "names": layer.names,
                # Sent as shares of the range, so that float32 loses nothing to a large offset.
                "low": layer.limits[0],
                "range": (span := layer.limits[1] - layer.limits[0] or 1),
                "shares": _floats((layer.values - layer.limits[0]) / span),
            }
            for layer in (*maps, *planes)
        ],
    }
    return json.dumps(data).replace("<", "\\u003c")


def _floats(values: np.ndarray) -> str:
    return _base64(values.astype("<f4").tobytes())


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
