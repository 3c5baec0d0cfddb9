"""Arrays that live on disk, for tables that need not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from gsom.chunks import chunk_rows

_MOST_CELLS_COPIED = 2**24


def spool(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """`(rows, columns)` blocks as one array, mapped from a nameless temporary file. None give no rows."""
    blocks = (block for block in blocks if len(block))
    if (first := next(blocks, None)) is None:
        return np.empty((0, 0))
    dtype, width, misfit = first.dtype, first.shape[1], None
    with tempfile.TemporaryFile() as file:
        for block in chain([first], blocks):
            if not np.can_cast(block.dtype, dtype):
                misfit = block
                break
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        table = np.memmap(file, dtype, "r+").reshape(-1, width)
    if misfit is None:
        return table
    wider = np.result_type(dtype, misfit.dtype)
    return spool(chain((part.astype(wider) for part in blocks_of(table)), [misfit], blocks))


def take_columns(table: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """A view if the columns lie side by side. A copy of a mapped table goes to disk too."""
    places = list(places)
    if places and places == list(range(places[0], places[0] + len(places))):
        return table[:, places[0] : places[-1] + 1]
    if isinstance(table, np.memmap) and len(table) * len(places) > _MOST_CELLS_COPIED:
        return spool(block.take(places, axis=1) for block in blocks_of(table))
    return np.asarray(table).take(places, axis=1)


def blocks_of(table: np.ndarray) -> Iterator[np.ndarray]:
    step = chunk_rows(table.shape[1])
    return (table[start : start + step] for start in range(0, len(table), step))
