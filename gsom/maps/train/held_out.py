"""Sets rows aside, so that a map can be measured on rows that it has not learnt from."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from gsom.devices import reseed
from gsom.maps.rows import Batch, Rows

LEAST_ROWS = 200  # a smaller table is too small to tell
_SHARE, _LEAST_HELD, _MOST_HELD = 1 / 8, 40, 1024
_MOST_COPIED = 2**21  # cells; steps on a copy of the kept rows are quicker than with weights of 0


class Split(NamedTuple):
    """All rows; those that training sees until its last steps; and the rest, if there are any."""

    whole: Rows
    kept: Rows
    held: Rows | None = None


def same_rows(rows: Rows) -> Generator:
    """Draws that do not follow the seed, so that all maps of one table are judged on the same rows."""
    return reseed(Generator(rows.device), rows.group.rank)


def hold_out(rows: Rows, online: bool = False) -> Split:
    """Take one row from each equal share of the table's weight.

    A row that outweighs such a share stands for so many repeats that fresh data would hold it too, so it
    stays in both parts. `online` training reads the table and its weights directly, so it gets no view.
    """
    weight, group = None if rows.weight is None else rows.weight.cpu(), rows.group
    usable = sum(group.all_gather_json(len(rows) if weight is None else int(weight.count_nonzero())))
    if usable < LEAST_ROWS:
        return Split(rows, rows)
    mass = len(rows) if weight is None else float(weight.sum())
    count = math.floor(min(max(_SHARE * usable, _LEAST_HELD), _MOST_HELD) * (mass / rows.mass))
    unit, generator = mass / max(count, 1), same_rows(rows)
    spins = torch.rand(count, dtype=torch.float64, device=generator.device, generator=generator).cpu()
    spins = spins.add_(torch.arange(count)).mul_(unit * (1 - 2**-40))
    index = spins.long() if weight is None else torch.searchsorted(weight.cumsum(0), spins, right=True)
    held = Rows(rows.table[index.to(rows.table.device)], None, rows.metric, rows.missing, group)
    large = math.prod(rows.table.shape) > _MOST_COPIED
    if large and weight is None and group.alone and not online:
        return Split(rows, _Without(rows, index.unique()), held)
    weight = torch.ones(len(rows), dtype=torch.float64) if weight is None else weight.clone()
    weight[index[weight[index] <= unit]] = 0
    if large or not group.alone:
        return Split(rows, Rows(rows.table, weight, rows.metric, rows.missing, group), held)
    index = weight.nonzero()[:, 0]
    table = rows.table[index.to(rows.table.device)]
    kept = Rows(table, None if rows.weight is None else weight[index], rows.metric, rows.missing)
    kept.total = rows.total
    return Split(rows, kept, held)


class _Without(Rows):
    """Unweighted rows, less those at a few sorted places. It needs no weight for each row."""

    def __init__(self, rows: Rows, places: Tensor) -> None:
        super().__init__(rows.table, None, rows.metric, rows.missing)
        self.mass, self._places = len(rows) - len(places), places
        self._kept_before = (places - torch.arange(len(places))).to(rows.table.device)

    def batches(self, result_width: int = 0) -> Iterator[Batch]:
        start = 0
        for batch in super().batches(result_width):
            yield batch._replace(weight=self._mask(start, start := start + len(batch.values)))

    def _rows_at(self, spins: Tensor) -> Tensor:
        index = spins.mul_(self.mass / len(spins) * (1 - 2**-50)).long()
        return index.add_(torch.searchsorted(self._kept_before, index, right=True))

    @cached_property
    def _whole(self) -> Batch:
        return self.batch_of(self.table, self._mask(0, len(self)))

    def _mask(self, start: int, stop: int) -> Tensor:
        inside = self._places[(self._places >= start) & (self._places < stop)] - start
        return torch.ones(stop - start, dtype=torch.float64).index_fill_(0, inside, 0).to(self.device)
