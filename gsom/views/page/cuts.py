"""The clusters at each count that the page's slider offers."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from gsom.features.columns import Column
from gsom.maps.tasks.description import Findings, describe
from gsom.maps.tasks.description_columns import Levels
from gsom.views.colours import cluster_colours
from gsom.views.page.placed import Placed
from gsom.views.page.sample import Sample, sample_rows
from gsom.views.page.words import Words, name_from
from gsom.views.wording import figure_text

_FEWEST_TO_RESAMPLE = 20
_MOST_CLUSTERS_PROFILED, _MOST_COLUMNS_PROFILED, _MOST_LEVELS_PROFILED = 50, 40, 4
_CELLS_AT_OTHER_COUNTS, _FEWEST_ROWS = 2**17, 2000


def cuts(
    placed: Placed, columns: Mapping[str, Column], sample: Sample, words: Words | None,
    n_clusters: int | None,
    min_size: float | None, first_counts: int,
) -> list[dict[str, Any]]:  # fmt: skip
    """One entry for each of the `first_counts`, and for those near `n_clusters` or near the best.

    `columns` and `words` describe the clusters. The `words` are those of the sample.
    """
    som, tree = placed.som, placed.som.cluster_tree(min_size)
    shown = n_clusters or tree.n_clusters
    near = [count + step for count in (shown, tree.n_clusters) for step in (-1, 0, 1)]
    wanted = {*range(1, first_counts + 1), *near, *tree.next_best}
    counts = sorted(count for count in wanted if count == shown or 1 <= count <= tree.most)
    # A count that is asked for may give other clusters than the same count when it is chosen.
    asked = {count: n_clusters if count == shown else count for count in counts}
    neurons = {count: som.clusters(asked[count], min_size) for count in counts}
    stability = _stability(placed, list(asked.values()), min_size)
    colours = _colours(neurons, shown, placed.hits)
    # The count that the page opens on is described from all rows at hand, and the others from fewer.
    most = max(_CELLS_AT_OTHER_COUNTS // max(len(columns), 1), _FEWEST_ROWS)
    fewer = sample_rows(len(placed.bmus), most, [np.append(neurons[counts[-1]], -1)[placed.bmus]])
    found = []
    for count, cells in neurons.items():
        rows, weight = sample if count == shown else fewer
        cluster = np.append(cells, -1)[placed.bmus]
        taken = {name: column.take(rows) for name, column in columns.items()}
        findings = describe(taken, cluster[rows], count, trained_on=som.encoder_.names, weight=weight)
        names, texts = findings.names, [_description(findings, number) for number in range(count)]
        if words is not None:
            marking = words.marking(cluster[sample.rows], count)
            names, texts = list(map(name_from, marking)), list(map(", ".join, marking))
        names, given = names if count > 1 else ["all rows"], som.cluster_names(asked[count], min_size)
        sizes = np.bincount(cells, placed.hits, count)
        clusters = [
            {
                "name": given.get(number, names[number]),
                "text": texts[number],
                "rows": int(sizes[number]),
                "colour": colours[count][number],
                "stability": _figure(stability[asked[count]][number]) if stability else None,
            }
            for number in range(count)
        ]
        profile, evidence = _profile(findings, columns), _figure(tree.borders[::-1][: count - 1].sum())
        found.append({"cells": cells, "clusters": clusters, "profile": profile, "evidence": evidence})
    return found


def _stability(
    placed: Placed, counts: list[int | None], min_size: float | None
) -> dict[int | None, np.ndarray]:
    """None at all if the table is so much smaller than the training table that new maps must differ."""
    if placed.hits.sum() < max(min(placed.som.map_.rows_seen / 2, _FEWEST_ROWS), _FEWEST_TO_RESAMPLE):
        return {}
    return placed.som.cluster_stability_by_count(placed.X, counts, min_size)


def _figure(value: float) -> float | None:
    return round(float(value), 3) if np.isfinite(value) else None


def _description(findings: Findings, cluster: int) -> str:
    rates = [
        "{}: {:.1%} (95% interval {:.1%} to {:.1%})".format(outcome, *rate[cluster])
        for outcome, rate in list(findings.rates.items())[:2]
        if not np.isnan(rate[cluster, 0])
    ]
    return "; ".join([*rates, *findings.traits[cluster][:3]])


def _colours(neurons: Mapping[int, np.ndarray], shown: int, hits: np.ndarray) -> dict[int, list[str]]:
    """As the count moves away from that `shown`, a cluster keeps the colour of the one it overlaps most."""
    places, counts = {shown: np.arange(shown)}, sorted(neurons)
    at = counts.index(shown)
    for run in (counts[at:], counts[at::-1]):
        for before, count in pairwise(run):
            pairs, pair = np.unique(neurons[count] * before + neurons[before], return_inverse=True)
            own = np.full(count, -1)
            for new, old in zip(
                *np.divmod(pairs[np.argsort(-np.bincount(pair, hits + 1e-6))], before), strict=True
            ):
                if own[new] < 0 and places[before][old] not in own:
                    own[new] = places[before][old]
            own[own < 0] = np.setdiff1d(np.arange(count), own)[: (own < 0).sum()]
            places[count] = own
    palette = cluster_colours(counts[-1])
    return {count: [palette[place] for place in own] for count, own in places.items()}


def _profile(findings: Findings, columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    """Lines of medians and shares, for the columns that tell the clusters apart best."""
    strength = {name: np.abs(own.effect).max(initial=0) for name, own in findings.columns.items()}
    chosen = sorted(strength, key=lambda name: -strength[name])[:_MOST_COLUMNS_PROFILED]
    lines: list[tuple[str, list[str], np.ndarray]] = []
    for name, own in ((name, own) for name, own in findings.columns.items() if name in chosen):
        if isinstance(own, Levels):
            order = np.argsort(-np.abs(own.effect).max(0), kind="stable")[:_MOST_LEVELS_PROFILED]
            for level in sorted(order, key=lambda level: own.levels[level])[len(own.levels) == 2 :]:
                shares = ["" if np.isnan(share) else f"{share:.0%}" for share in own.share[:, level]]
                lines.append((f"{name} = {own.levels[level]}", shares, own.effect[:, level]))
        elif np.isin(columns[name].values, (0, 1)).all():
            lines.append((f"{name} = 1", ["" if np.isnan(m) else f"{m:.0%}" for m in own.mean], own.effect))
        else:
            column, known = columns[name], own.median[np.isfinite(own.median)]
            span, plain = np.ptp(known) if len(known) else 0, column.kind == "number" and not column.unit
            medians = [figure_text(m, span) if plain and m == m else column.show(m) for m in own.median]
            lines.append((name, medians, own.effect))
    most = _MOST_CLUSTERS_PROFILED
    return [
        {"title": title, "cells": cells[:most], "contrasts": effect[:most].round(2).tolist()}
        for title, cells, effect in lines
    ]
