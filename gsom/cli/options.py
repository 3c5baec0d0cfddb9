"""The arguments and checks that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gsom.errors import SettingError

if TYPE_CHECKING:
    from gsom.io.table import Table

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="CSV or TSV (also .gz), .xlsx, .npy, Parquet or a folder of it.")
]
Id = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="The column that names each row; '' for none.")
]
Clusters = Annotated[int | None, Option(metavar="N", min=1, help="How many clusters. [default: chosen]")]
MinSize = Annotated[
    int | None,
    Option(
        metavar="ROWS", min=1, help="The fewest training rows in a cluster. [default: any distinct group]"
    ),
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]

Separator = Annotated[str | None, Option(metavar="CHAR", help="One character, or tab. [default: found]")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark. [default: found]")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether columns are named. [default: found]")
]
Skip = Annotated[int, Option(metavar="N", help="Lines to skip above the table.")]
Encoding = Annotated[str, Option(metavar="NAME", help="utf-8, latin-1 or utf-16.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet. [default: the first table]")]


def open_data(
    path: Path, separator: str | None, decimal: str | None, header: bool | None, skip: int, encoding: str,
    sheet: str | None = None, *, as_stream: bool = False,
) -> Table:  # fmt: skip
    from gsom.io.layout import TextFormat
    from gsom.io.row_stream import open_stream
    from gsom.io.tables import open_table

    separator = "\t" if separator in ("tab", r"\t") else separator
    text_format = TextFormat(separator, decimal, header, skip, encoding.lower(), sheet)
    return open_stream(path, text_format) if as_stream else open_table(path, text_format)


def open_model(path: Path, device: str) -> Any:
    from gsom.devices import resolve_device
    from gsom.estimators.base import load

    resolve_device(device)
    model = load(path)
    for part in (model, getattr(model, "som_", model)):
        if hasattr(part, "device"):
            part.device = device
    return model


def require_output(out: Path, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input under any name."""
    from gsom.atomic import require_writable

    for source in inputs:
        if out.exists() and source.exists() and out.samefile(source):
            raise SettingError(f"--out {out} would overwrite the input {source}")
    require_writable(out)


def column_names(lists: list[str] | None, table: Table) -> list[str]:
    """Each item is one column, if there is one of that name, or else several between commas."""
    return [name for item in lists or () for name in ([item] if item in table.names else item.split(","))]
