"""`gsom describe`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say, say_facts, say_notes
from gsom.errors import SettingError


def describe(
    model_file: options.Model,
    data: options.Data,
    clusters: options.Clusters = None,
    min_size: options.MinSize = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Count each cluster in its groups or periods.")
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="Give its rates. [default: yes/no columns not trained on]")
    ] = None,
    transitions: Annotated[bool, Option("--transitions", help="Count which cluster follows which.")] = False,
    sample_weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    name: Annotated[
        list[str] | None, Option(metavar="N=TEXT", help="Name cluster N, and save that in MODEL.")
    ] = None,
    keep_names: Annotated[bool, Option("--keep-names", help="Save the names shown in MODEL.")] = False,
    out: Annotated[Path | None, Option(metavar="TABLE", help="Write a .csv, .tsv or .parquet file.")] = None,
    plot: Annotated[Path | None, Option(metavar="PICTURE", help="Write a .png, .svg or .pdf file.")] = None,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Say what each cluster is like, in any of a table's columns."""
    from gsom.workflows.describe import Request, describe_table

    request = Request(
        clusters, min_size, by, outcome, transitions, sample_weight, dict(map(_name, name or ())), keep_names
    )
    for output in filter(None, (out, plot)):
        options.require_output(output, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet)
    model = options.open_model(model_file, device)
    lines = describe_table(model, table, request, out, plot)
    if request.renames:
        model.save(model_file)
    say_notes(table)
    for line in lines:
        say(line)
    if saved := [str(path) for path in (out, plot, request.renames and model_file) if path]:
        say_facts({"Saved": ", ".join(saved)})


def _name(text: str) -> tuple[int, str]:
    number, sign, name = text.partition("=")
    if not (sign and number.strip().isdecimal()):
        raise SettingError(f"--name must be NUMBER=TEXT, such as 0=Loyal, not {text!r}")
    return int(number), name
