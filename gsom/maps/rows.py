"""The rows that a map learns from: all of them in chunks, or a sample drawn from the whole table."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.maps.space import Space

_CPU_CELLS, _GPU_CELLS = 2**21, 2**26
_CELLS_BESIDE_A_ROW = 24  # its match, and what the figures make of it
_SHARE_OF_FREE_MEMORY = 0.4


class Batch(NamedTuple):
    """Rows on the device: embedded `values`, their `weight` (None: all 1), and the same rows as given."""

    values: Tensor
    weight: Tensor | None
    given: Tensor
    gaps: bool


class Rows:
    """A `(rows, features)` table of any real dtype, anywhere, served on the device of `space`."""

    def __init__(self, table: Tensor, weight: Tensor | None, space: Space, gaps: bool) -> None:
        self.table, self.space, self.gaps, self.device = table, space, gaps, space.centre.device
        self.weight = None if weight is None else weight.to(table.device)

    def __len__(self) -> int:
        return len(self.table)

    def batches(self, result_width: int = 0) -> Iterator[Batch]:
        """Every row once, in order, in chunks that leave room for `result_width` more values a row."""
        cells = _GPU_CELLS if self.device.type == "cuda" else _CPU_CELLS
        step = max(cells // (self.table.shape[1] + _CELLS_BESIDE_A_ROW + result_width), 64)
        for start in range(0, len(self), step):
            weight = None if self.weight is None else self.weight[start : start + step]
            yield self.batch_of(self.table[start : start + step], weight)

    def gather(self, work: Callable[[Batch], Sequence[Tensor]], result_width: int = 0) -> Sequence[Tensor]:
        """The row-by-row results of `work` on every batch, joined on the table's device."""
        wholes, start = None, 0
        for batch in self.batches(result_width):
            parts, stop = work(batch), start + len(batch.values)
            if stop - start == len(self):
                return parts
            wholes = wholes or [self.table.new_empty((len(self), *p.shape[1:]), dtype=p.dtype) for p in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[start:stop] = part
            start = stop
        return wholes or []

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        """`count` rows, one from each equal share of the table's weight; or all, if there are no more."""
        if count >= len(self):
            return self._whole
        spins = torch.rand(count, dtype=torch.float64, device=generator.device, generator=generator)
        spins = spins.add_(_counting(count, generator.device)).to(self.table.device)
        if self.weight is None:
            index = spins.mul_(len(self) / count * (1 - 2**-50)).long()
        else:
            index = torch.searchsorted(self._edges, spins.mul_((1 - 2**-50) / count), right=True)
        return self.batch_of(self.table.index_select(0, index), None)

    def batch_of(self, given: Tensor, weight: Tensor | None) -> Batch:
        given = given.to(self.device)
        return Batch(
            self.space.embed(given), weight if weight is None else weight.to(self.device), given, self.gaps
        )

    @cached_property
    def _whole(self) -> Batch:
        return self.batch_of(self.table, self.weight)

    @cached_property
    def _edges(self) -> Tensor:
        assert self.weight is not None
        edges = self.weight.cpu().cumsum(0)  # on CUDA the order of a running sum varies
        return (edges / edges[-1]).to(self.table.device)


def near(table: Tensor, device: torch.device) -> Tensor:
    """The table on `device` if it fits there with room to spare; else it is copied a chunk at a time."""
    if device.type == "cuda" and not table.is_cuda:
        fits = table.nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
        return table.to(device) if fits else table
    return table.to(device)


def distinct(table: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Each different row of positive weight once, with its total weight, in an order set by content alone."""
    table, weight = (
        table.cpu(),
        torch.ones(len(table), dtype=torch.float64) if weight is None else weight.cpu(),
    )
    table, weight = table[weight > 0], weight[weight > 0]
    first, group = first_of_each(table)
    total = torch.bincount(group, weight)
    return table[first], None if bool((total == 1).all()) else total


def first_of_each(table: Tensor) -> tuple[Tensor, Tensor]:
    """Where each different row first stands, and for each row which of those it is. Rows go by a 64-bit hash."""
    words = (table.double() + 0.0).nan_to_num_(torch.inf).view(torch.int64)  # one zero, one NaN
    words = words + torch.arange(table.shape[1], device=table.device) * 0x1E3779B97F4A7C15
    for shift in (32, 29):
        words = (words ^ (words >> shift) & (2 ** (64 - shift) - 1)) * 0x3F58476D1CE4E5B9
    keys, group = (words ^ (words >> 32)).sum(1).unique(return_inverse=True)
    place = torch.arange(len(table), device=table.device)
    return torch.full_like(keys, len(table)).scatter_reduce_(0, group, place, "amin"), group


@lru_cache(maxsize=8)
def _counting(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, dtype=torch.float64, device=device)
