"""Writing answers as CSV, TSV, gzip or Parquet."""

from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gsom.atomic import PathLike, replacing
from gsom.errors import SettingError
from gsom.io import sql
from gsom.io.formulas import as_text_in_sql
from gsom.io.layout import is_gzip

Columns = Mapping[str, np.ndarray]

_OTHER_FORMATS = (".npy", ".npz", ".xlsx", ".xls", ".ods", ".json", ".html", ".zip", ".gsom")


def require_table_format(path: PathLike) -> None:
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise SettingError(f"{path}: a table is written as .csv, .tsv, .csv.gz or .parquet")


def write_table(path: PathLike, columns: Columns) -> None:
    """Write `(rows,)` columns in the format that the name ends in. NaN and None become empty cells.

    In text formats, a cell that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    write_pieces(path, [columns])


def write_pieces(path: PathLike, pieces: Iterable[Columns]) -> None:
    """`write_table` for a table that comes a piece at a time, and need not fit in memory."""
    require_table_format(path)
    path = Path(path)
    suffix = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    as_text = suffix not in (".parquet", ".pq")
    options = "FORMAT parquet"
    if as_text:
        separator = sql.literal("\t" if suffix in (".tsv", ".tab") else ",")
        options = f"FORMAT csv, DELIMITER {separator}, COMPRESSION {'gzip' if is_gzip(path) else 'none'}"
    with (
        replacing(path) as scratch,
        sql.connection(f"{path} cannot be written") as database,
        TemporaryDirectory() as folder,
    ):
        parts: list[Path] = []
        for columns, following in pairwise(chain(pieces, [{}])):
            arrays = {
                f"c{place}": column.astype(object)
                if column.dtype.kind == "U"
                else np.ascontiguousarray(column)
                for place, column in enumerate(columns.values())
            }
            database.register("piece", arrays)
            typed = (
                f"{key}::VARCHAR AS {key}" if array.dtype == object else key for key, array in arrays.items()
            )
            source = f"(SELECT {', '.join(typed)} FROM piece)"
            if following or parts:
                parts.append(Path(folder, f"{len(parts)}.parquet"))
                database.execute(f"COPY {source} TO {sql.literal(str(parts[-1]))}")
                source = f"read_parquet([{', '.join(map(sql.one_file, parts))}], hive_partitioning=false)"
        names = list(columns)
        if as_text:
            query = f"SELECT list_transform(?, lambda name: {as_text_in_sql('name')})"
            names = database.execute(query, [names]).fetchall()[0][0]
        cells = [
            as_text_in_sql(f"nullif({key}, '')") if as_text and array.dtype == object else key
            for key, array in arrays.items()
        ]
        selection = ", ".join(f"{c} AS {sql.identifier(name)}" for c, name in zip(cells, names, strict=True))
        target = sql.literal(str(scratch))
        database.execute(
            f"COPY (SELECT {selection} FROM {source}) TO {target} ({options}, USE_TMP_FILE false)"
        )
