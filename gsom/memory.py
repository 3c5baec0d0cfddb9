"""How much memory is free, and arrays that live on disk when they should not take any."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import psutil
import torch
from torch import Tensor

_BLOCK_CELLS = 2**22


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def on_disk(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Zeros, mapped from a temporary file that has no name and so cannot be left behind."""
    zeros = np.broadcast_to(torch.zeros((), dtype=dtype).numpy(), (shape[0], math.prod(shape[1:])))
    # On a full disk, writing to a mapped hole would be a crash; writing the zeros is an OSError.
    return torch.from_numpy(spool(blocks_of(zeros))).view(shape)


def spool(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """`(rows, columns)` blocks as one array, mapped from a nameless temporary file. No blocks give no rows."""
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


def blocks_of(table: np.ndarray) -> Iterator[np.ndarray]:
    step = max(_BLOCK_CELLS // max(table.shape[1], 1), 1)
    return (table[start : start + step] for start in range(0, len(table), step))


def uploads(parts: list[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Each host tensor on a GPU. A second thread and stream copy the next while the caller uses this one."""
    copying, computing = torch.cuda.Stream(device), torch.cuda.current_stream(device)

    def upload(part: Tensor) -> Tensor:
        with torch.cuda.stream(copying):
            return torch.empty(part.shape, dtype=part.dtype, pin_memory=True).copy_(part).to(device)

    with ThreadPoolExecutor(1) as worker:
        ahead = worker.submit(upload, parts[0])
        for following in [*parts[1:], None]:
            arrived = ahead.result()
            computing.synchronize()  # or the copies would run ahead without bound
            if following is not None:
                ahead = worker.submit(upload, following)
            arrived.record_stream(computing)
            yield arrived
