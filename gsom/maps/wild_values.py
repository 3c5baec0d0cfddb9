"""Finds wild cells and heavy tails, so that neither decides how the other rows are mapped.

Both are judged by how far a column's values lie from its median. Values equal to the median are left out,
so that a rare flag is neither wild nor heavy.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.features.values import as_floats
from gsom.maps.metric import Tails
from gsom.maps.rows import Batch, Rows

_GLIMPSE, _SAMPLE = 128, 2048  # rows that clear most columns, and rows that judge the rest
_REACH = 12  # times the distance within which 95% of the values lie: 24 deviations of a normal column
_FEW = 3  # this many cells can be wild however short the table is
_ENOUGH = 20  # values off the median, to judge a column that is mostly one value
# How much further out the tail begins each time that it is halved: 1.2 for a normal column, 1.4 for an
# exponential one, and 1.6, 2.0 and 2.4 for log-normal ones with a sigma of 1, 1.5 and 2.
_HEAVY, _HALVINGS, _MORE_HALVINGS = 1.6, 5, 7
_LONG = 27  # and how much over all the halvings: 13, 32 and 85 for those log-normal columns
_GROUP = 5  # different far values this close in number are a rare group, which a map should learn
_MOST_WILD_ROWS = 0.25


class Fences(NamedTuple):
    """A value of one of the `columns` is far if it lies over `reach` from `middle`, after compression."""

    columns: Tensor
    middle: Tensor
    reach: Tensor

    def far(self, compressed: Tensor) -> Tensor:
        """`(rows, columns)` mask, for `(rows, features)` values."""
        return (compressed[:, self.columns] - self.middle).abs_() > self.reach


def find_extremes(
    rows: Rows, scaled: bool, plain: Tensor | None = None
) -> tuple[Tails | None, Fences | None]:
    """The heavy tails, if the rows are to be `scaled`, and the fences of the columns with far values.

    Unscaled, a value must be far also for the widest column, and a heavy tail stays as it is.
    The features of the mask `plain` are passed over.
    """
    generator = torch.Generator(rows.device).manual_seed(0)  # so that a clean fit draws as if we had not
    values, _ = _sample(rows, _GLIMPSE, generator)
    middle = values.nanmedian(0).values
    offsets = (values - middle).abs_()
    usual = offsets.masked_fill_(offsets == 0, math.nan).nanmedian(0).values
    stretch = rows.metric.stretch.cpu()
    least = 0 * stretch if scaled else (usual * stretch).nan_to_num().max() / stretch
    ends = _ends(rows)
    suspect = (ends - middle).abs().amax(0) > _REACH * usual.maximum(least)
    columns = (suspect if plain is None else suspect & ~plain.cpu()).nonzero()[:, 0]
    if not len(columns):
        return None, None

    values, mass = _sample(rows, _SAMPLE, generator, columns)
    tails, ends = _heavy_tails(values, mass) if scaled else None, ends[:, columns]
    if tails is not None:
        values, ends = tails.through(torch.asinh, values), tails.through(torch.asinh, ends)
    middle, reach = _middle_and_reach(values, mass)
    reach = reach.maximum(_REACH * least[columns])
    fenced = (ends - middle).abs().amax(0) > reach
    fences = Fences(*(part[fenced].to(rows.device) for part in (columns, middle, reach)))
    tails = tails and Tails(*(part.to(rows.device) for part in (columns[tails.columns], *tails[1:])))
    return tails, fences if fenced.any() else None


def without_wild_rows(rows: Rows, fences: Fences) -> Rows:
    """`rows`, with no weight on those that hold a far value that is no part of a rare group."""
    found, start = [], 0
    for batch in rows.batches():
        values = rows.metric.compress(as_floats(batch.given))
        row, place = fences.far(values).nonzero().unbind(1)
        found.append(
            torch.stack([(row + start).double(), place, values[row, fences.columns[place]]], 1).cpu()
        )
        start += len(values)
    own = torch.cat(found)
    everyone = torch.cat(rows.group.all_gather_ragged(own))
    weight = torch.ones(len(rows), dtype=torch.float64) if rows.weight is None else rows.weight.cpu().clone()
    for place in own[:, 1].unique().tolist():
        row, _, value = own[own[:, 1] == place].unbind(1)
        others = everyone[everyone[:, 1] == place, 2].unique()
        close = float(fences.reach[int(place)]) / 4
        company = torch.searchsorted(others, value + close, right=True) - torch.searchsorted(
            others, value - close
        )
        weight[row[company < _GROUP].long()] = 0
    kept = Rows(rows.table, weight, rows.metric, rows.missing, rows.group)
    kept.total = rows.total
    return kept if (1 - _MOST_WILD_ROWS) * rows.mass <= kept.mass < rows.mass else rows


def quantiles(values: Tensor, mass: Tensor, levels: Tensor) -> Tensor:
    """`(levels, columns)`: the first values at which a column's running mass reaches each level.

    `values` and `mass` are `(rows, columns)`, on the CPU. `levels` is `(levels,)` or `(columns, levels)`.
    """
    order = torch.from_numpy(
        values.nan_to_num(math.inf).T.contiguous().numpy().argsort()
    )  # far quicker than torch
    running = mass.T.gather(1, order).cumsum(1)
    return values.gather(0, order.gather(1, torch.searchsorted(running, running[:, -1:] * levels)).T)


def counted_values(rows: Rows) -> Iterator[tuple[Batch, Tensor]]:
    """Each batch, and its values as floats, with NaN in the rows that have no weight."""
    for batch in rows.batches():
        values = as_floats(batch.given)
        if batch.weight is not None and not batch.weight.all():
            values = values.where(batch.weight[:, None] > 0, math.nan)
        yield batch, values


def _sample(
    rows: Rows, count: int, generator: torch.Generator, columns: Tensor | slice = slice(None)
) -> tuple[Tensor, Tensor]:
    """The same rows on every rank's CPU, and the mass of each cell, counted in rows."""
    drawn = rows.draw(count, generator)
    values = drawn.given.cpu()[:, columns].double()
    weight = values.new_ones(len(values)) if drawn.weight is None else drawn.weight.cpu()
    values, weight = (torch.cat(rows.group.all_gather_ragged(part[weight > 0])) for part in (values, weight))
    return values, ~values.isnan() * (weight / weight.min().clamp_max(1))[:, None]


def _ends(rows: Rows) -> Tensor:
    """`(2, features)` least and greatest values, on the CPU."""
    ends = torch.full((2, rows.table.shape[1]), -math.inf, dtype=torch.float64, device=rows.device)
    for batch, values in counted_values(rows):
        whole = not batch.missing and batch.weight is None
        low = _down_columns(torch.amin, values if whole else values.nan_to_num(math.inf))
        high = _down_columns(torch.amax, values if whole else values.nan_to_num(-math.inf))
        ends = ends.maximum(torch.stack([-low, high]))
    low, high = rows.group.all_reduce_max(ends).cpu()
    return torch.stack([-low, high])


def _down_columns(reduce: Callable[[Tensor, int], Tensor], values: Tensor) -> Tensor:
    """`reduce(values, 0)`. Narrow rows are first laid side by side, which fills the processor's vectors."""
    abreast = 1024 // values.shape[1] // 32 * 32
    if 1 < abreast < len(values):
        body, rest = values.tensor_split([len(values) // abreast * abreast])
        values = torch.cat([reduce(body.view(len(body) // abreast, -1), 0).view(abreast, -1), rest])
    return reduce(values, 0)


def _offsets(values: Tensor, mass: Tensor, middle: Tensor) -> tuple[Tensor, Tensor]:
    offsets = (values - middle).abs_()
    return offsets, mass * (offsets > 0)


def _median(values: Tensor, mass: Tensor) -> Tensor:
    return quantiles(values, mass, torch.tensor([0.5]))[0]


def _stretching(offsets: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """How much further out the tail begins when it is halved: the median step, and all steps together."""
    ladder = quantiles(offsets, mass, 1 - 0.5 ** torch.arange(1, _HALVINGS + 2))
    return (ladder[1:] / ladder[:-1]).median(0).values, ladder[-1] / ladder[0]


def _heavy_tails(values: Tensor, mass: Tensor) -> Tails | None:
    """A tail is heavy if it keeps stretching. A group or a few cells far out stretch it only once."""
    offsets, counted = _offsets(values, mass, _median(values, mass))
    step, length = _stretching(offsets, counted)
    heavy = (step > _HEAVY) & (length > _LONG)
    heavy &= counted.sum(0) >= 2 ** (_HALVINGS + 1)
    if not heavy.any():
        return None
    # The curve is straight where the values are densest: the shortest span that holds a quarter of them.
    values, mass = values[:, heavy], mass[:, heavy]
    marks = quantiles(values, mass, torch.arange(1, 32) / 32)
    start = (marks[8:] - marks[:-8]).argmin(0, keepdim=True)
    origin = marks.gather(0, start + 4)[0]
    knee = quantiles(*_offsets(values, mass, origin), torch.tensor([0.25]))[0]
    return Tails(heavy.nonzero()[:, 0], origin, knee)


def _middle_and_reach(values: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    middle = _median(values, mass)
    offsets, counted = _offsets(values, mass, middle)
    count = counted.sum(0)
    beyond = ((_FEW + 0.5) / count).clamp(0.05, 0.3)
    # A long tail would get that far by itself, so the fence lies where some more halvings would take it.
    factor = (_stretching(offsets, counted)[0] ** _MORE_HALVINGS).clamp_min(_REACH)
    reach = factor * quantiles(offsets, counted, 1 - beyond[:, None])[0]
    return middle, reach.where(count >= (mass.sum(0) / 2).clamp(2 * _FEW, _ENOUGH), math.inf)
