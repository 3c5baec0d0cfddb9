"""`gsom predict`."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say_facts, say_table

if TYPE_CHECKING:
    import numpy as np

_MOST_SIZES = 12


def predict(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="TABLE", help="A .csv, .tsv, .csv.gz or .parquet file; - prints CSV.")
    ] = Path("-"),
    id_: options.Id = None,
    clusters: options.Clusters = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add every class's probability.")] = False,
    impute: Annotated[bool, Option("--impute", help="Add the features, with their gaps filled.")] = False,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Give each row its neuron, cluster, label or alarm."""
    from gsom.io.table_output import require_table_format, write_table

    printing = str(out) in ("-", "/dev/stdout")
    if not printing:
        require_table_format(out)
        options.require_output(out, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding)
    model = options.open_model(model_file, device)

    from gsom.estimators.table_answers import answers, rows_for

    rows = rows_for(model, table, id_)
    say_table(table, rows, error=printing)
    columns = answers(model, rows, clusters, probabilities=probabilities, impute=impute)
    summary = {"Clusters": _cluster_sizes(columns["cluster"])}
    if unanswered := int((columns["cluster"] < 0).sum()):
        summary["Note"] = f"Rows with nothing to compare, which get -1: {unanswered:,}"
    if "anomaly" in columns:
        summary["Alarms"] = f"{columns['anomaly'].sum():,} of {len(rows.features):,} rows"
    if printing:
        with tempfile.TemporaryDirectory() as folder:
            write_table(scratch := Path(folder, "answers.csv"), columns)
            with scratch.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        write_table(out, columns)
        summary["Saved"] = f"{out}, {len(rows.features):,} rows"
    say_facts(summary, error=printing)


def _cluster_sizes(cluster: "np.ndarray") -> str:
    import numpy as np

    sizes = [f"{size:,}" for size in np.bincount(cluster[cluster >= 0])]
    return ", ".join(sizes[:_MOST_SIZES] + ["..."] * (len(sizes) > _MOST_SIZES) or "0") + " rows"
