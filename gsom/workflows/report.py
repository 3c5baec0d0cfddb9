"""From a model and a table's file to a page: the report, or with the rows the explorer."""

from dataclasses import dataclass, replace
from typing import Any

from gsom.atomic import PathLike
from gsom.features.roles import has_id_name
from gsom.io.columns import Rows, find
from gsom.io.table import Table
from gsom.io.tables import read_table
from gsom.views.page.build import MOST_ROWS, build_page
from gsom.views.page.explore import Explorer, place_table


@dataclass(frozen=True)
class PagePlan:
    """The settings of `gsom.views.explorer`. Columns go by name, or by number from 1."""

    title: str
    with_rows: bool
    n_clusters: int | None = None
    min_size: float | None = None
    label: str | None = None
    text: str | None = None
    id: str | None = None
    max_rows: int = MOST_ROWS


def write_page(path: PathLike, model: Any, table: Table, rows: Rows, plan: PagePlan) -> None:
    """`rows` are the model's features of `table`."""
    label, text, id_ = (name and table.names[find(table, name)] for name in (plan.label, plan.text, plan.id))
    if not plan.with_rows:
        text, id_ = text or "", ""  # no word of any row goes into a report unless it is asked for
    wanted = {label, text, rows.label_name}
    places = [
        place
        for place, name in enumerate(table.names)
        if name not in rows.names and table.row_shape is None and (plan.with_rows or name in wanted)
    ]
    spelt = [
        place for place in places if has_id_name(table.names[place]) or table.names[place] == rows.id_name
    ]
    read = table.columns(places, spelt, keep_empty_rows=rows.id_name is None) if places else []
    others = read_table({column.name: column for column in read}, decimal=table.decimal) if read else {}
    if rows.id_name in others:
        others[rows.id_name] = replace(read[[*others].index(rows.id_name)].as_text(), kind="id")
    id_ = rows.id_name if id_ is None else id_
    own = {column.name: column for column in rows.columns}
    columns = {name: own.get(name) or others[name] for name in table.names if name in own or name in others}
    placed = place_table(model, columns, rows.features, {}, label=label, text=text, id_=id_, used=rows.names)
    settings: dict[str, Any] = {"n_clusters": plan.n_clusters, "min_size": plan.min_size}
    Explorer(
        build_page(placed, plan.title, with_rows=plan.with_rows, max_rows=plan.max_rows, **settings)
    ).save(path)
