"""What a table of numbers holds: missing values, infinities, and the precision that it needs."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.errors import InputError
from gsom.features.sparse import SparseRows

Names = Sequence[str] | np.ndarray | None


def scan(table: Tensor, names: Names = None) -> bool:
    """Whether `table` has missing values (NaN). An infinity is refused by row and column, counted from 0."""
    if isinstance(table, SparseRows):
        if (cell := table.first_infinity()) is not None:
            raise _infinity(*cell, names)
        return table.has_missing()
    if not table.is_floating_point() or math.isfinite(table.sum()):
        return False
    step, missing = chunk_rows(table.shape[1], cuda=table.is_cuda), False
    for start in range(0, len(table), step):
        chunk = table[start : start + step]
        if not chunk.nansum().isfinite() and (found := chunk.isinf().nonzero()).numel():
            row, column = found[0].tolist()
            raise _infinity(start + row, column, names)
        missing = missing or bool(chunk.isnan().any())
    return missing


def _infinity(row: int, column: int, names: Names) -> InputError:
    return InputError(f"X has an infinity in row {row}, column {column_name(column, names)}")


def column_name(column: int, names: Names) -> str:
    """A column as an error message names it."""
    return str(column) if names is None else repr(str(names[column]))


def as_floats(rows: Tensor) -> Tensor:
    """Contiguous rows in the narrower of float32 and float64 that holds their dtype exactly."""
    narrow = rows.dtype == torch.float32 or rows.itemsize <= 2
    return rows.to(torch.float32 if narrow else torch.float64).contiguous()
