"""`gsom report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say_facts, say_table


def report(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(metavar="REPORT.html", help="The page to write.")],
    label: Annotated[str | None, Option(metavar="COLUMN", help="Show this column on the map.")] = None,
    clusters: options.Clusters = None,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Write one HTML page of pictures, quality and clusters."""
    options.require_output(out, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding)
    model = options.open_model(model_file, device)

    from gsom.estimators.files import rows_for
    from gsom.workflows.report import write_report

    rows = rows_for(model, table, label=label)
    say_table(table, rows)
    write_report(out, model, rows, f"A map of {data.name}", clusters)
    say_facts({"Saved": str(out)})
