"""How much memory is free, and tensors that do not fit in it."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import torch
from torch import Tensor

from gsom.spooling import blocks_of, spool

_SHARE_OF_FREE_MEMORY = 0.4


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def fits(table: Tensor, device: torch.device) -> bool:
    """Whether a whole copy of `table` on `device` leaves room to work. No result may depend on the answer."""
    return device.type == "cpu" or table.is_cuda or table.nbytes < _SHARE_OF_FREE_MEMORY * free_bytes(device)


def on_disk(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Zeros, mapped from a temporary file that has no name and so cannot be left behind."""
    zeros = np.broadcast_to(torch.zeros((), dtype=dtype).numpy(), (shape[0], math.prod(shape[1:])))
    # On a full disk, writing to a mapped hole would be a crash; writing the zeros is an OSError.
    return torch.from_numpy(spool(blocks_of(zeros))).view(shape)


def room_like(table: Tensor, rows: int) -> Tensor:
    """Empty rows. NumPy asks for huge pages, which spares a wide sample most of the time it takes to copy."""
    if table.is_cuda:
        return table.new_empty(rows, table.shape[1])
    return torch.from_numpy(np.empty((rows, table.shape[1] * table.itemsize), np.uint8)).view(table.dtype)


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
