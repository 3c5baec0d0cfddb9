"""Random tables. torch's CPU generator is slow, so a large table takes only its seed from it."""

import torch
from torch import Generator, Tensor

from gsom.kernels.backends import run

# Measured: below this, a call into the kernel costs more than it saves.
_LEAST_FOR_KERNEL = 1500


def integers(low: int, high: int, shape: tuple[int, ...], generator: Generator) -> Tensor:
    """int64 in `[low, high)`, with `low` at least 0, on the generator's device."""
    return _fill(torch.empty(shape, dtype=torch.int64, device=generator.device), low, high, generator)


def reals(
    low: float, high: float, shape: tuple[int, ...], dtype: torch.dtype, generator: Generator
) -> Tensor:
    """Uniform between `low` and `high`, on the generator's device."""
    return _fill(torch.empty(shape, dtype=dtype, device=generator.device), low, high, generator)


def words(shape: tuple[int, ...], generator: Generator) -> Tensor:
    """int64 with all 64 bits random."""
    table = torch.empty(shape, dtype=torch.int64, device=generator.device)
    return table.random_(-(2**63), None, generator=generator)


def _fill(table: Tensor, low: float, high: float, generator: Generator) -> Tensor:
    if table.is_cpu and table.numel() >= _LEAST_FOR_KERNEL and table.itemsize >= 4:
        seed = int(words((), generator))
        run("breeding", "fill", table.device, table, seed, float(low), float(high - low))
        return table
    if table.is_floating_point():
        return table.uniform_(low, high, generator=generator)
    return table.random_(int(low), int(high), generator=generator)
