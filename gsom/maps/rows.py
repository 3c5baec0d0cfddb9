"""The rows that a map learns from: all of them in chunks, or a sample drawn from the whole table."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.distributed import ALONE, ProcessGroup
from gsom.features.sparse import SparseRows
from gsom.maps.metric import Metric
from gsom.memory import fits, free_bytes, on_disk, room_like, uploads

_CELLS_BESIDE_A_ROW = 24  # its match, and what the figures make of it
_ALWAYS_IN_MEMORY = 2**27  # bytes of results
_SPARSE_SAMPLE_BYTES = 2**27  # once it is dense
_MERGED_ROWS, _MERGED_CELLS = 2048, 2**18


class Batch(NamedTuple):
    """Rows on the device: embedded `values`, their `weight` (None: all 1), and the same rows as given."""

    values: Tensor
    weight: Tensor | None
    given: Tensor
    missing: bool


class Rows:
    """A `(rows, features)` table of any real dtype, anywhere, served on the device of `metric`.

    In a process group it is this rank's shard. `total` and `mass` are the rows and the weight of all shards.
    """

    def __init__(
        self, table: Tensor, weight: Tensor | None, metric: Metric, missing: bool, group: ProcessGroup = ALONE
    ) -> None:
        count = table.shape[0]  # a tensor's `len` is slow enough to show in a small query
        own = count, count if weight is None else float(weight.sum())
        self.total, self.mass = map(sum, zip(*group.all_gather_json(own), strict=True))
        self._share = own[1] / self.mass if self.mass else 0.0
        if not count:
            # An empty shard takes part in every step, with one row that counts for nothing.
            table, weight = torch.full((1, table.shape[1]), torch.nan), torch.zeros(1, dtype=torch.float64)
        self.table, self.metric, self.missing, self.group = table, metric, missing, group
        self.device, self.weight = metric.centre.device, None if weight is None else weight.to(table.device)

    def __len__(self) -> int:
        return self.table.shape[0]

    def seen_in(self, metric: Metric) -> Rows:
        rows = copy.copy(self)
        rows.metric = metric
        vars(rows).pop("_whole", None)
        return rows

    def batches(self, result_width: int = 0) -> Iterator[Batch]:
        """Every row once, in order, in chunks that leave room for `result_width` more values a row."""
        (count, features), cuda = self.table.shape, self.metric.centre.is_cuda
        step = chunk_rows(features + _CELLS_BESIDE_A_ROW + result_width, cuda=cuda)
        if count <= step:
            return iter([self.batch_of(self.table, self.weight)])
        parts: Iterable[Tensor] = self.table.split(step)
        weights = repeat(None) if self.weight is None else self.weight.split(step)
        if cuda and _is_dense_on_host(self.table):
            parts = uploads(list(parts), self.device)
        return map(self.batch_of, parts, weights, strict=False)

    def gather(self, work: Callable[[Batch], Sequence[Tensor]], result_width: int = 0) -> Sequence[Tensor]:
        """The row-by-row results of `work` on every batch, joined on the table's device."""
        wholes, start = None, 0
        for batch in self.batches(result_width):
            parts, stop = work(batch), start + batch.values.shape[0]
            if stop - start == len(self):
                return parts
            wholes = wholes or [self.room_for(part.shape[1:], part.dtype) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[start:stop] = part
            start = stop
        return wholes or []

    def room_for(self, row_shape: Sequence[int], dtype: torch.dtype, share: float = 0.25) -> Tensor:
        """A result for each row. On the host it goes to disk if it needs more than `share` of free memory."""
        shape = (len(self), *row_shape)
        size = math.prod(shape) * dtype.itemsize
        if (
            not self.table.is_cuda
            and size > _ALWAYS_IN_MEMORY
            and size > share * free_bytes(self.table.device)
        ):
            return on_disk(shape, dtype)
        return self.table.new_empty(shape, dtype=dtype)

    def draw(self, count: int, generator: torch.Generator, *, on_each_rank: bool = False) -> Batch:
        """`count` rows, one from each equal share of the table's weight; or all, if there are no more.

        Each rank draws its share, or all `count` if `on_each_rank`, and weights even that out.
        """
        if isinstance(self.table, SparseRows) and self._share:
            own = max(_SPARSE_SAMPLE_BYTES // (self.table.shape[1] * self.table.itemsize), count // 3, 1)
            if own < min(count, len(self)):  # fewer rows, which weigh as much
                weight = torch.full((own,), self.mass_of(count) * self._share / own, dtype=torch.float64)
                return self.batch_of(self._sample(own, generator), weight)
        if count >= self.total or not self._share:
            return self._whole
        if self.group.alone:
            return self.batch_of(self._sample(count, generator), None)
        own = count if on_each_rank else math.ceil(count * self._share)
        if own >= len(self):
            weight = torch.ones(len(self), dtype=torch.float64) if self.weight is None else self.weight
            return self.batch_of(self.table, weight * (count / self.mass))
        weight = torch.full((own,), count * self._share / own, dtype=torch.float64)
        return self.batch_of(self._sample(own, generator), weight)

    def mass_of(self, count: int) -> float:
        """The weight of what `draw(count)` gives, over the whole process group."""
        return self.mass if count >= self.total else count

    def batch_of(self, given: Tensor, weight: Tensor | None) -> Batch:
        given = (given.dense() if isinstance(given, SparseRows) else given).to(self.device)
        return Batch(
            self.metric.embed(given),
            weight if weight is None else weight.to(self.device),
            given,
            self.missing,
        )

    def _sample(self, count: int, generator: torch.Generator) -> Tensor:
        spins = torch.rand(count, dtype=torch.float64, device=generator.device, generator=generator)
        index = self._rows_at(spins.add_(_counting(count, generator.device)).to(self.table.device))
        if isinstance(self.table, SparseRows):
            return self.table[index]
        return torch.index_select(self.table, 0, index, out=room_like(self.table, count))

    def _rows_at(self, spins: Tensor) -> Tensor:
        """The rows at these places, on a wheel as long as their number."""
        if self.weight is None:
            return spins.mul_(len(self) / len(spins) * (1 - 2**-50)).long()
        return torch.searchsorted(self._edges, spins.mul_((1 - 2**-50) / len(spins)), right=True)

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
    if isinstance(table, SparseRows):
        return table
    return table.to(device) if fits(table, device) else table


def _is_dense_on_host(table: Tensor) -> bool:
    return isinstance(table, Tensor) and not table.is_cuda


def is_small(table: Tensor) -> bool:
    """Whether to train on the `distinct` rows, so that a weight of k equals k repeats, in any order."""
    return len(table) <= min(_MERGED_ROWS, _MERGED_CELLS // table.shape[1])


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
    """Where each different row first stands, and which of those each row is, by a 64-bit hash."""
    parts = table.split(chunk_rows(table.shape[1], cuda=table.is_cuda, cached=True))
    keys, group = torch.cat([_hashes(part) for part in parts]).unique(return_inverse=True)
    place = torch.arange(len(table), device=table.device)
    return torch.full_like(keys, len(table)).scatter_reduce_(0, group, place, "amin"), group


def _hashes(rows: Tensor) -> Tensor:
    words = (rows.double() + 0.0).nan_to_num_(torch.inf).view(torch.int64)  # one zero, one NaN
    words = words + torch.arange(rows.shape[1], device=rows.device) * 0x1E3779B97F4A7C15
    for shift in (32, 29):
        words = (words ^ (words >> shift) & (2 ** (64 - shift) - 1)) * 0x3F58476D1CE4E5B9
    return (words ^ (words >> 32)).sum(1)


@lru_cache(maxsize=8)
def _counting(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, dtype=torch.float64, device=device)
