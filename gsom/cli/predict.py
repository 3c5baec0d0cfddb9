"""`gsom predict`."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say_facts, say_table

_MOST_SIZES = 12


def predict(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="TABLE", help="A .csv, .tsv, .csv.gz or .parquet file; - prints CSV.")
    ] = Path("-"),
    id_: options.Id = None,
    clusters: options.Clusters = None,
    min_size: options.MinSize = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add every class's probability.")] = False,
    impute: Annotated[
        bool, Option("--impute", help="Add the columns in use, with their missing values filled.")
    ] = False,
    embed: Annotated[bool, Option("--embed", help="Add x and y: each row's place on the map.")] = False,
    layout: Annotated[
        str | None,
        Option(metavar="grid|free", help="Their layout; implies --embed. [default: grid]"),
    ] = None,
    device: options.Device = "auto",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Give each row its neuron, cluster, label or alarm."""
    import numpy as np

    from gsom.io.table_output import require_table_format, write_pieces

    printing = str(out) in ("-", "/dev/stdout")
    if not printing:
        require_table_format(out)
        options.require_output(out, model_file, data)
    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet)
    model = options.open_model(model_file, device)

    from gsom.estimators.files import rows_for
    from gsom.workflows.predict import answers

    layout = layout or ("grid" if embed else None)
    counts: Counter[int | str] = Counter()

    def answered() -> Iterator[dict[str, np.ndarray]]:
        for number, piece in enumerate(table.pieces()):
            rows = rows_for(model, piece, id_)
            if number == 0:
                say_table(table, rows, error=printing)
            for columns in answers(
                model, rows, clusters, min_size, probabilities=probabilities, impute=impute, layout=layout
            ):
                counts.update(dict(enumerate(np.bincount(columns["cluster"] + 1).tolist(), -1)))
                counts.update(rows=len(columns["cluster"]), alarms=int(np.sum(columns.get("anomaly", 0))))
                yield columns

    if printing:
        with tempfile.TemporaryDirectory() as folder:
            write_pieces(scratch := Path(folder, "answers.csv"), answered())
            with scratch.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        write_pieces(out, answered())
    sizes = [f"{counts[cluster]:,}" for cluster in range(len(counts)) if cluster in counts]
    summary = {
        "Clusters": ", ".join(sizes[:_MOST_SIZES] + ["..."] * (len(sizes) > _MOST_SIZES) or "0") + " rows"
    }
    if counts[-1]:
        summary["Note"] = f"Rows with nothing to compare, which get -1: {counts[-1]:,}"
    if hasattr(model, "false_alarm_rate"):
        summary["Alarms"] = f"{counts['alarms']:,} of {counts['rows']:,} rows"
    if not printing:
        summary["Saved"] = f"{out}, {counts['rows']:,} rows"
    say_facts(summary, error=printing)
