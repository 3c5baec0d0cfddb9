"""Which device `device="auto"` takes for a job: the one on which its kernels should finish first.

The choice depends on the job and the machine, never on free memory or on what is cached, so that one seed
gives one map.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from torch import Tensor

from gsom.devices import DeviceLike, card_of, resolve_device
from gsom.grid import CPU
from gsom.kernels import backends

# A CPU core searches about 1e11 of rows x neurons x (features + 20) a second. Below this much, a few cores
# finish a pass before a GPU has been given the copies and launches of one.
_LEAST_WORK_FOR_A_GPU = 2**27
# Below this much, each step of a fit takes under a millisecond. Threads gain little on that, and on a busy
# machine they wait for each other at every step.
_LEAST_WORK_FOR_THREADS = 2**28
# Row by row, one multiprocessor trains one map, in float64. By count of instructions, a CPU core is this many
# times faster.
_CORE_OVER_MULTIPROCESSOR = 15


def choose_device(device: DeviceLike, table: Tensor, neurons: int, *, online_maps: int = 0) -> torch.device:
    """Where to compare `table` with `neurons` vectors. A named device and a table on a GPU are honoured.

    `online_maps` is how many maps learn row by row, if any do.
    """
    if device != "auto" or table.is_cuda:
        return resolve_device(device, table)
    # Small jobs are settled first, since merely starting CUDA takes longer than they do.
    if online_maps:
        rounds = math.ceil(online_maps / (psutil.cpu_count(logical=False) or 1))
        if rounds <= _CORE_OVER_MULTIPROCESSOR:
            return CPU
    elif _work(table, neurons) < _LEAST_WORK_FOR_A_GPU:
        return CPU
    gpu = resolve_device("auto")
    if gpu.type == "cpu" or _lacks_triton(gpu, table):
        return CPU
    if online_maps:
        gpu_rounds = math.ceil(online_maps / card_of(gpu).multiprocessors)
        return gpu if gpu_rounds * _CORE_OVER_MULTIPROCESSOR < rounds else CPU
    return gpu


@contextmanager
def threads_for(table: Tensor, neurons: int) -> Iterator[None]:
    """Inside it, a small fit of `neurons` vectors to `table` runs on the calling thread alone."""
    threads = torch.get_num_threads()
    if threads == 1 or _work(table, neurons) >= _LEAST_WORK_FOR_THREADS:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _work(table: Tensor, neurons: int) -> int:
    return table.shape[0] * neurons * (table.shape[1] + 20)


def _lacks_triton(gpu: torch.device, table: Tensor) -> bool:
    """Then the GPU would search in float64, which does not beat the CPU's 16 bits. A small kernel tells."""
    if backends.backend_for(gpu) != "triton":
        return backends.backend_for(gpu) == "numba"
    dtype = torch.float32 if table.dtype == torch.float32 else torch.float64
    return backends.chosen_for_variant("search", "sum_pulls", gpu, (dtype, False)) == "torch"
