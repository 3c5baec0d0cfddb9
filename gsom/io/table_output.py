"""Writing answers as CSV, TSV, gzip or Parquet."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gsom.errors import SettingError
from gsom.io import sql
from gsom.io.atomic import PathLike, replacing
from gsom.io.layout import is_gzip

_OTHER_FORMATS = (".npy", ".npz", ".xlsx", ".xls", ".ods", ".json", ".html", ".zip", ".gsom")
# A spreadsheet runs a cell that starts so, unless it is a plain number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?"


def require_table_format(path: PathLike) -> None:
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise SettingError(f"{path}: a table is written as .csv, .tsv, .csv.gz or .parquet")


def write_table(path: PathLike, columns: Mapping[str, np.ndarray]) -> None:
    """Write `(rows,)` columns in the format that the name ends in. NaN and None become empty cells.

    In text formats, a cell that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    require_table_format(path)
    path = Path(path)
    suffix = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    as_text = suffix not in (".parquet", ".pq")
    options = "FORMAT parquet"
    if as_text:
        separator = sql.literal("\t" if suffix in (".tsv", ".tab") else ",")
        options = f"FORMAT csv, DELIMITER {separator}, COMPRESSION {'gzip' if is_gzip(path) else 'none'}"
    arrays = {
        f"c{place}": column.astype(object) if column.dtype.kind == "U" else np.ascontiguousarray(column)
        for place, column in enumerate(columns.values())
    }
    with replacing(path) as scratch, sql.connection(f"{path} cannot be written") as database:
        database.register("answers", arrays)
        names = list(columns)
        if as_text:
            query = f"SELECT list_transform(?, lambda name: {_defused('name')})"
            names = database.execute(query, [names]).fetchall()[0][0]
        cells = [
            (_defused(f"nullif({key}::VARCHAR, '')") if as_text else f"{key}::VARCHAR")
            if array.dtype == object
            else key
            for key, array in arrays.items()
        ]
        selection = ", ".join(f"{c} AS {sql.identifier(name)}" for c, name in zip(cells, names, strict=True))
        target = sql.literal(str(scratch))
        database.execute(
            f"COPY (SELECT {selection} FROM answers) TO {target} ({options}, USE_TMP_FILE false)"
        )


def _defused(text: str) -> str:
    runs = f"regexp_matches({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_SIGNED_NUMBER}')"
    return f"if({runs}, '''' || {text}, {text})"
