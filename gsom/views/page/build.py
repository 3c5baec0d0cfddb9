"""Puts the page together. The report and the explorer differ only in whether the rows go in."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import torch

from gsom.errors import require_count
from gsom.features.columns import Column
from gsom.maps.tasks.embedding import layout_of
from gsom.views import colours, facts, layers, raster
from gsom.views.page import markup
from gsom.views.page.cuts import cuts
from gsom.views.page.fields import Field, feature_field, layer_field, table_field
from gsom.views.page.packing import as_json
from gsom.views.page.placed import Placed
from gsom.views.page.quality import quality, training_curves
from gsom.views.page.sample import Sample, sample_rows
from gsom.views.page.seen import seen_in_training
from gsom.views.page.task import Task, task_of
from gsom.views.page.words import Words
from gsom.views.wording import counted

MOST_ROWS = 100_000
MOST_PLANES = 40
_MOST_FEATURES, _MOST_OTHERS = 200, 60
# What a browser takes in within a second or two.
_MOST_CELLS, _MOST_CHARACTERS = 4_000_000, 20_000_000
_PLANES_BESIDE = 6
_FIRST_COUNTS = {False: 6, True: 15}  # in the report and the explorer; each costs six clusterings
_MOST_LEVELS_KEPT = 200
_SCRIPTS = ("data", "selection", "drawing", "stage", "input", "panels", "table", "start")


@layers.already_matched()
def build_page(
    placed: Placed, title: str, *, with_rows: bool, n_clusters: int | None = None,
    min_size: float | None = None, max_rows: int = MOST_ROWS,
) -> str:  # fmt: skip
    """The HTML. Without `with_rows` it holds only the neurons and figures of groups of rows."""
    require_count("max_rows", max_rows)
    som, total = placed.som, len(placed.bmus)
    clusters, seen = som.clusters(n_clusters, min_size), seen_in_training(placed)
    task = task_of(placed, clusters, seen, with_rows)
    sample = _sample(placed, clusters, task, max_rows)
    features, others = _table_fields(placed, task, len(sample.rows), with_rows)
    words = None if placed.text is None else Words(placed.others[placed.text].take(sample.rows))
    fields = _all_fields(placed, task, features, others)
    described = {
        own.title: own.column
        for own in fields
        if own.column is not None
        and own.extra.get("compared")
        and (with_rows or len(own.column.levels) <= 40)
    }
    keys = {own.title: own.key for own in (*features, *others, *task.fields[2:]) if own.key != "why"}
    planes = [own.key for own in features[:MOST_PLANES]]
    first = [own.key for own in task.fields[:2] if own.cells is not None]
    count = int(clusters.max()) + 1
    colour = keys.get(placed.label or "", first[0] if first else "cluster" if count > 1 else "u-matrix")
    outcomes = [own.key for own in others if own.cells is not None]
    beside = [*first, *["cluster"] * (count > 1), "u-matrix", "hits", *outcomes[:1], *planes, *outcomes[1:]]
    data: dict[str, Any] = {
        "grid": _grid(placed, with_rows),
        "rows": _rows(placed, sample) if with_rows else None,
        "rowCount": total,
        "fields": [own.data(sample.rows if with_rows else None) for own in fields],
        "cuts": cuts(placed, described, sample, words, n_clusters, min_size, _FIRST_COUNTS[with_rows]),
        "clusterCount": count,
        "words": words and {"regions": words.regions(som.grid_, placed.bmus[sample.rows])},
        "view": "free" if with_rows and words else "neurons",
        "colour": colour,
        "planes": [key for key in beside if key != colour or words][:_PLANES_BESIDE],
        "allPlanes": [own.key for own in fields if own.key in planes],
        "id": keys.get(placed.id or "", "row"),
        "text": keys.get(placed.text or ""),
        "sort": "score" if "alarm" in first else None,
        "noValue": colours.NO_VALUE_COLOUR,
        "other": colours.OTHER_COLOUR,
    }
    if with_rows and words:
        data["words"] |= words.for_selections()

    headlines, quality_section = quality(placed, seen)
    absent = len(placed.features) + len(placed.others) - len(features) - len(others) - bool(task.truth)
    parts = {
        "title": escape(title),
        "summary": escape(_summary(placed, with_rows)),
        "figures": "".join(
            f"<div><b>{escape(value)}</b><small>{name}<br>{rows}</small></div>"
            for value, name, rows in (*headlines, *task.headlines)
        ),
        "notice": _notice(total, len(sample.rows)) * with_rows,
        "verdict": escape(som.cluster_tree(min_size).summary("the slider above")),
        "views": _asset("views.html") * with_rows,
        "rows": Template(_asset("rows.html")).substitute(absent=_absent(absent)) * with_rows,
        "task": task.section,
        "quality": quality_section,
        "planes": _planes_section(len(planes), len(som.encoder_.names)),
        "curves": training_curves(placed.model),
        "about": _about(placed),
    }
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    # The page may run our script and nothing else, and may load nothing.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    made = {"digest": digest, "script": script, "style": _asset("page.css"), "data": as_json(data)}
    return Template(_asset("page.html")).substitute(parts | made)


def _asset(name: str) -> str:
    return files("gsom.views.page").joinpath("assets", name).read_text("utf-8")


def _sample(placed: Placed, clusters: np.ndarray, task: Task, most: int) -> Sample:
    texts = [column for column in placed.others.values() if column.kind in ("text", "id")]
    characters = sum(sum(map(len, column.levels)) for column in texts)
    most = min(most, max(len(placed.bmus) * _MOST_CHARACTERS // max(characters, 1), 1000))
    categories = [
        column.values
        for column in (*placed.features.values(), *placed.others.values())
        if column.kind == "category" and len(column.levels) <= _MOST_LEVELS_KEPT
    ]
    families = [placed.bmus], [np.append(clusters, -1)[placed.bmus]], task.groupings, categories
    return sample_rows(len(placed.bmus), most, *families)


def _table_fields(placed: Placed, task: Task, rows: int, with_rows: bool) -> tuple[list[Field], list[Field]]:
    """The features, those that vary most first, and the other columns: as many as the page can hold."""
    codes = placed.som.encoder_.columns
    places = [place for place in layers.telling_columns(placed.som) if codes[place].kind != "vector"]
    if placed.text is not None:
        # One value of an embedding means nothing, but a table may have other features besides.
        places = [place for place in places if codes[place].kind != "number" or len(places) <= MOST_PLANES]
    room = min(max(_MOST_CELLS // rows, MOST_PLANES), _MOST_FEATURES) if with_rows else MOST_PLANES
    places = places[:room] + [place for place in places[room:] if codes[place].name == placed.label]
    asked = [
        name
        for name in dict.fromkeys((placed.id, placed.text, placed.label))
        if name and name in placed.others
    ]
    names = list(dict.fromkeys([*asked, *placed.others])) if with_rows else []
    names = names or [name for name in asked if name == placed.label]
    columns = [placed.others[name] for name in names if name != task.truth]
    columns = [column for column in columns if column.kind != "vector"][:_MOST_OTHERS]
    return (
        [feature_field(placed, f"f{place}", place) for place in places],
        [table_field(placed, f"c{place}", column, with_rows) for place, column in enumerate(columns)],
    )


def _all_fields(placed: Placed, task: Task, features: list[Field], others: list[Field]) -> list[Field]:
    """In the order of the table of rows: what names a row, our answers, and then the table's own columns."""
    som, bmus = placed.som, placed.bmus
    naming = [own for own in others if own.title in (placed.id, placed.text)]
    if placed.id is None:
        naming.insert(0, Field("row", "Row", "", column=Column("row", "number", np.arange(1, len(bmus) + 1))))
    caption = "Groups of neurons whose rows belong together. One may lie in several places."
    answers = [
        Field("cluster", "Cluster", "The map", caption, kind="category", extra={"name": "cluster"}),
        layer_field(
            "u-matrix", layers.u_matrix(som), "Distance to adjacent neurons. Dark ridges part groups."
        ),
        layer_field(
            "hits",
            raster.hits_layer(som.grid_, placed.hits),
            "How many rows of this table each neuron wins. Grey is none.",
        ),
        *task.fields,
    ]
    neuron = Field("neuron", "Neuron", "", column=Column("neuron", "number", bmus))
    rest = [own for own in others if own not in naming] + sorted(features, key=lambda own: int(own.key[1:]))
    # A column of the table keeps its name, and ours gives way.
    taken = {name.casefold() for name in (*placed.features, *placed.others)}
    for own in (*naming[: placed.id is None], *answers, neuron):
        name = own.extra.get("name", "" if own.column is None else own.column.name)
        while own.key != "truth" and name.casefold() in taken:
            own.extra["name"] = name = f"gsom_{name}"
    return [*naming, *answers, *rest, neuron]


def _grid(placed: Placed, with_rows: bool) -> dict[str, Any]:
    grid = placed.som.grid_
    x, y = grid.positions().numpy().T
    found = {"rows": grid.rows, "cols": grid.cols, "hexagonal": grid.hexagonal, "bounds": raster.bounds(grid)}
    found |= {"x": x, "y": y.astype(np.float32), "hits": placed.hits}
    if with_rows:
        free = torch.view_as_real(layout_of(placed.som.map_, "free").place).float().numpy()
        found |= {"freeX": free[:, 0], "freeY": free[:, 1]}
    return found


def _rows(placed: Placed, sample: Sample) -> dict[str, Any]:
    X = placed.some(sample.rows)
    on_grid, free = (
        layers.as_array(placed.som.embed(X, name)).astype(np.float32) for name in ("grid", "free")
    )
    (left, top), (right, bottom) = np.nanmin(free, 0) - 0.3, np.nanmax(free, 0) + 0.3
    return {
        "count": len(sample.rows),
        "neuron": placed.bmus[sample.rows],
        "weight": None if sample.weight is None else sample.weight.astype(np.float32),
        **dict(zip(("x", "y", "freeX", "freeY"), (*on_grid.T, *free.T), strict=True)),
        "freeBounds": (left, right, top, bottom),
    }


def _summary(placed: Placed, with_rows: bool) -> str:
    rows, empty = counted(len(placed.bmus), "row"), int((placed.bmus < 0).sum())
    rows += f", {empty:,} with nothing to compare," * bool(empty)
    holds = "This file holds the table's rows." if with_rows else "This file holds no rows."
    return f"{rows} on a {facts.grid_text(placed.som).replace(' x ', ' × ')} map. {holds}"


def _notice(total: int, kept: int) -> str:
    return (
        f'<p class="notice">The dots, the table and the download hold a sample of {kept:,} of the {total:,} '
        "rows, drawn so that rare groups stay. The cells and the clusters' sizes count every row.</p>"
    ) * (kept < total)


def _absent(count: int) -> str:
    return f"<p>{counted(count, 'more column')} of the table did not go into this file.</p>" * (count > 0)


def _planes_section(shown: int, columns: int) -> str:
    which = (
        "Each column"
        if shown == columns
        else f"The {shown} of {columns:,} columns that vary most over the map,"
    )
    lead = f"{which} in its own units. Planes that look alike move together. Click one to enlarge it."
    return markup.section("Component planes", lead, '<div id="all-planes"></div>', "plane-section") * bool(
        shown
    )


def _about(placed: Placed) -> str:
    found = facts.facts(placed.model)
    lines = "".join(f"<dt>{escape(name)}</dt><dd>{escape(fact)}</dd>" for name, fact in found.items())
    return markup.section("The model", "", f"<dl>{lines}</dl>", "about")
