"""`gsom report` and `gsom explore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say_facts, say_table

if TYPE_CHECKING:
    from gsom.io.table import Table

_Label = Annotated[str | None, Option(metavar="COLUMN", help="Show this column on the map.")]
_TEXT_HELP = "Name regions by the words of this column."


def report(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(metavar="REPORT.html", help="The page to write.")],
    label: _Label = None,
    text: Annotated[str | None, Option(metavar="COLUMN", help=_TEXT_HELP)] = None,
    clusters: options.Clusters = None,
    min_size: options.MinSize = None,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Write one HTML page of pictures, quality and clusters. It holds no rows."""
    options.require_output(out, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet)
    plan = {"n_clusters": clusters, "min_size": min_size, "label": label, "text": text}
    _write(out, options.open_model(model_file, device), table, with_rows=False, **plan)
    say_facts({"Saved": str(out)})


def explore(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(metavar="MAP.html", help="The page to write.")],
    label: _Label = None,
    text: Annotated[
        str | None, Option(metavar="COLUMN", help=f"{_TEXT_HELP} [default: the text beside embeddings]")
    ] = None,
    id_: options.Id = None,
    clusters: options.Clusters = None,
    min_size: options.MinSize = None,
    max_rows: Annotated[int, Option(metavar="N", min=1, help="Sample a larger table.")] = 100_000,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Write one HTML page to select, search and download rows on. It holds the table's rows."""
    options.require_output(out, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet)
    plan = {"n_clusters": clusters, "min_size": min_size, "label": label, "text": text, "id": id_}
    _write(out, options.open_model(model_file, device), table, with_rows=True, max_rows=max_rows, **plan)
    say_facts({"Saved": f"{out}. It holds the table's rows: to share none, use gsom report"})


def _write(out: Path, model: Any, table: Table, **plan: Any) -> None:
    from gsom.estimators.files import rows_for
    from gsom.workflows.report import PagePlan, write_page

    rows = rows_for(model, table, plan.get("id"), None)
    say_table(table, rows)
    write_page(out, model, table, rows, PagePlan(f"A map of {Path(table.path).name}", **plan))
