"""The rows that the fuzzy layers take: which values are allowed, and which rows count."""

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.errors import InputError
from gsom.features.values import Names, column_name, scan

LARGEST_VALUE = 1e100  # squares, and their sums, must stay inside float64


def has_missing_values(table: Tensor, names: Names) -> bool:
    """A value that would overflow is refused by row and column."""
    missing = scan(table, names)
    if table.dtype == torch.float64 and (missing or max(map(abs, table.aminmax())) > LARGEST_VALUE):
        for number, chunk in enumerate(chunks := _chunks(table)):
            for row, column in (chunk.abs() > LARGEST_VALUE).nonzero()[:1].tolist():
                place = f"row {number * len(chunks[0]) + row}, column {column_name(column, names)}"
                raise InputError(f"X has a value past the limit of {LARGEST_VALUE:g} in {place}")
    return missing


def with_values(table: Tensor) -> Tensor:
    """`(rows,)`: which rows are not all missing."""
    return torch.cat([~chunk.isnan().all(1) for chunk in _chunks(table)])


def usable_weight(table: Tensor, weight: Tensor | None) -> Tensor:
    """The weights, with 0 for the rows that are all missing."""
    usable = with_values(table) * (1.0 if weight is None else weight)
    if not usable.any():
        raise InputError("X has no values: every row that counts is all missing")
    return usable.double()


def training_weight(table: Tensor, weight: Tensor | None, names: Names, clusters: int) -> Tensor | None:
    """`usable_weight` where it is needed. A table that cannot give so many clusters is refused."""
    if has_missing_values(table, names):
        weight, chunks = usable_weight(table, weight), _chunks(table)
        unused = (weight == 0)[:, None].split(len(chunks[0]))
        empty = torch.stack([(rows.isnan() | idle).all(0) for rows, idle in zip(chunks, unused, strict=True)])
        for column in empty.all(0).nonzero()[:1, 0].tolist():
            raise InputError(f"X has no values in column {column_name(column, names)}")
    usable = len(table) if weight is None else int(weight.count_nonzero())
    if usable < clusters:
        raise InputError(f"X has too few rows (n_samples={usable}) for {clusters} clusters")
    return weight


def _chunks(table: Tensor) -> tuple[Tensor, ...]:
    return table.split(chunk_rows(table.shape[1], cuda=table.is_cuda, cached=True))
