"""A description of clusters as a picture."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gsom.devices import ignoring_default_device
from gsom.maps.tasks.description import Findings
from gsom.views.description_text import chosen_part, counts_of, row_shares

_MOST_COLUMNS, _MOST_RATES, _MOST_TICKS, _MOST_NUMBERS = 16, 2, 60, 400
_LONGEST_LABEL = 48
_BLUE, _ORANGE = "#0072b2", "#d55e00"


@ignoring_default_device
@rc_context({"text.parse_math": False, "text.usetex": False})
def plot_description(found: Findings, part: str | None, figure: Figure | None) -> Figure:
    """Sizes, rates and traits of the clusters; or the shares by group; or the transitions."""
    part, names = chosen_part(found, part), [f"{number}: {name}" for number, name in enumerate(found.names)]
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(layout="constrained")
    rows = len(found.groups) if part == "groups" else len(names)
    figure.set_size_inches(14 if part == "clusters" else 9, 3.5 + 0.3 * min(rows, _MOST_TICKS))
    if part == "clusters":
        _clusters(found, names, figure)
        return figure
    axes, grouped = figure.subplots(), part == "groups"
    shares = row_shares(counts_of(found, part))
    _heat(
        axes, shares, found.groups if grouped else names, names, "Blues", (0, np.nanmax(shares, initial=0.01))
    )
    axes.set_title(f"Share of rows in each cluster, by {found.by}" if grouped else "Cluster of the next row")
    for row, col in np.argwhere(shares >= 0.005) if shares.size <= _MOST_NUMBERS else ():
        colour = "white" if shares[row, col] > 0.6 * np.nanmax(shares) else "black"
        axes.text(col, row, f"{shares[row, col]:.0%}", ha="center", va="center", color=colour, size=8)
    return figure


def _clusters(found: Findings, names: list[str], figure: Figure) -> None:
    rates, places = list(found.rates.items())[:_MOST_RATES], np.arange(len(names))
    sizes, *others, traits = figure.subplots(
        1, 2 + len(rates), sharey=True, width_ratios=[1] * (1 + len(rates)) + [3]
    )
    sizes.barh(places, found.sizes, color=_BLUE)
    sizes.set_title("Rows")
    for axes, (outcome, (rate, low, high)) in zip(
        others, ((name, rate.T) for name, rate in rates), strict=True
    ):
        axes.hlines(places, low, high, _ORANGE)
        axes.plot(rate, places, "o", color=_ORANGE, markersize=4)
        axes.set(title=_short(outcome), xlabel="with 95% interval", xlim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    telling = list(found.effects)[:_MOST_COLUMNS]
    values = np.stack([found.effects[name] for name in telling], 1) if telling else np.zeros((len(names), 1))
    image = _heat(traits, values, names, telling, "RdBu_r", (-1, 1))
    traits.set_title("Against the other rows")
    figure.colorbar(image, ax=traits, ticks=[-1, 0, 1], shrink=0.8).set_ticklabels(
        ["lower", "alike", "higher"]
    )


def _heat(
    axes: Axes,
    values: np.ndarray,
    rows: list[str],
    columns: list[str],
    colours: str,
    limits: tuple[float, float],
) -> Any:
    image = axes.imshow(
        values, colours, vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="nearest"
    )
    for axis, labels, rotation in ((axes.yaxis, rows, 0), (axes.xaxis, columns, 35)):
        step = max(-(-len(labels) // _MOST_TICKS), 1)
        shown = list(map(_short, labels[::step]))
        axis.set_ticks(range(0, len(labels), step), shown, parse_math=False, rotation=rotation, ha="right")
    return image


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
