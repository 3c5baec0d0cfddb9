"""The definition of the search and its sums, in plain float64 torch."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.grid import Grid
from gsom.kernels.search.contract import LARGEST, PARTIAL_SUMS, SQUARES, Codebook, Match, PackedMetric, Query

# The expansion |x|² + |w|² - 2x·w is trusted only where the result keeps this share of its terms.
_CANCELLATION = 1e-6


def distances(rows: Tensor, codebook: Codebook, missing: bool, dtype: torch.dtype = torch.float64) -> Tensor:
    """`(rows, neurons)` distances; NaN for a row with nothing to compare."""
    weights, packed_metric = codebook.weights, codebook.metric
    table = rows.new_empty((len(rows), len(weights)), dtype=dtype)
    step = _rows_at_once(rows, max(weights.shape))
    for part, out in zip(rows.split(step), table.split(step), strict=True):
        part = part.double()
        if packed_metric.reduction == SQUARES:
            found, doubtful = _by_product(part, weights, packed_metric, missing)
        else:
            found, doubtful = _by_cdist(part, weights, packed_metric)
        for pairs in doubtful.nonzero().split(_rows_at_once(rows, rows.shape[1])):
            row, neuron = pairs.unbind(1)
            found[row, neuron] = _directly(part[row], weights[neuron], packed_metric, missing)
        found[(part.isnan() | (packed_metric.stretch == 0)).all(1)] = math.nan
        out.copy_(found.div_(packed_metric.gain))
    return table


def search(rows: Tensor, codebook: Codebook, query: Query, missing: bool, skips: bool = False) -> Match:
    """Skipping changes no answer, so the definition has none."""
    neuron = rows.new_empty((len(rows), query), dtype=torch.int64)
    distance = rows.new_empty((len(rows), query), dtype=torch.float64)
    step = _rows_at_once(rows, codebook.grid.size)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        table = distances(part, codebook, missing).nan_to_num_(math.inf, math.inf)
        nearest = partial(_nearest, part, codebook, missing)
        found = [nearest(table)]
        bmu = found[0].neuron
        table.scatter_(1, bmu, math.inf)
        if query == Query.RIVALS:
            around = codebook.grid.neighbours(rows.device)[bmu[:, 0]]
            around = torch.where(around < 0, bmu, around)
            only_around = torch.full_like(table, math.inf).scatter_(1, around, table.gather(1, around))
            found.append(nearest(only_around))
            table.scatter_(1, around, math.inf)
        if query != Query.BMU:
            found.append(nearest(table))
        neuron[start : start + step] = torch.cat([each.neuron for each in found], 1)
        distance[start : start + step] = torch.cat([each.distance for each in found], 1)
    return Match(neuron.masked_fill_(distance.isinf(), -1), distance)


def _nearest(rows: Tensor, codebook: Codebook, missing: bool, table: Tensor) -> Match:
    """Each row's least entry of `table`. The CPU measures it again, with any that comes close."""
    least, packed_metric = table.min(1, keepdim=True), codebook.metric
    if rows.is_cuda or (missing and packed_metric.name == "cosine"):
        return Match(least.indices, least.values)
    close = table <= (least.values * (1 + _CANCELLATION)).nan_to_num_(posinf=-1)
    measured = torch.full_like(table, math.inf)
    for pairs in close.nonzero().split(_rows_at_once(rows, rows.shape[1])):
        row, neuron = pairs.unbind(1)
        measured[row, neuron] = _in_fixed_order(rows[row] - codebook.weights[neuron], packed_metric)
    distance, neuron = measured.min(1, keepdim=True)
    if packed_metric.reduction == SQUARES:
        distance = torch.from_numpy(np.sqrt(distance.numpy()))  # torch's root is not always the nearest float
    return Match(neuron, distance / packed_metric.gain)


def _in_fixed_order(offsets: Tensor, packed_metric: PackedMetric) -> Tensor:
    """The distances of `(pairs, features)` differences, squared under SQUARES: see PARTIAL_SUMS."""
    terms = (offsets * packed_metric.stretch).abs_().nan_to_num_(posinf=math.inf)
    if packed_metric.reduction == LARGEST:
        return terms.amax(1)
    if packed_metric.reduction == SQUARES:
        terms = terms * terms
    terms = torch.nn.functional.pad(terms, (0, -terms.shape[1] % PARTIAL_SUMS))
    sums = terms.unflatten(1, (-1, PARTIAL_SUMS)).cumsum(1)[:, -1]
    while half := sums.shape[1] // 2:
        sums = sums[:, :half] + sums[:, half:]
    return sums[:, 0]


def sum_pulls(
    rows: Tensor, weights: Tensor, neuron: Tensor, strength: Tensor | None, missing: bool
) -> Tensor:
    features = rows.shape[1]
    sums = weights.new_zeros(len(weights), 2 * features if missing else features + 1)
    for pairs in (neuron >= 0).nonzero().split(_rows_at_once(rows, features)):
        row, slot = pairs.unbind(1)
        target = neuron[row, slot]
        force = weights.new_ones(len(row), 1) if strength is None else strength[row, slot, None]
        offset = rows[row] - weights[target]
        mass = force.abs() * ~offset.isnan() if missing else force.abs()
        terms = torch.cat([force * offset.nan_to_num(), mass], 1)
        # On each device, the one of the two that adds in a fixed order.
        if rows.is_cuda:
            sums.index_put_((target,), terms, accumulate=True)
        else:
            sums.index_add_(0, target, terms)
    return sums


def tally(
    neuron: Tensor, distance: Tensor, weight: Tensor | None, grid: Grid, chord: bool
) -> tuple[Tensor, Tensor]:
    bmu, length = neuron[:, 0], distance[:, 0]
    second_bmu = torch.where(distance[:, -1] < distance[:, 1], neuron[:, -1], neuron[:, 1])
    counted = bmu >= 0 if weight is None else (bmu >= 0) & (weight > 0)
    wins = bmu.new_zeros(grid.size + 1).scatter_add_(0, bmu + 1, counted.long())
    length = (length.square() / 2 if chord else length).where(counted, 0)
    terms = torch.stack(
        [counted, length, length.square(), (second_bmu >= 0) > grid.adjacent(bmu, second_bmu)]
    )
    terms = terms if weight is None else terms * weight
    # On the CPU the sums run in the order of the rows, as the kernel's do, and so have the same bits.
    return terms.sum(1) if terms.is_cuda or not len(bmu) else terms.cumsum(1)[:, -1].clone(), wins[1:]


def _rows_at_once(like: Tensor, width: int) -> int:
    return chunk_rows(width, cuda=like.is_cuda, cached=True)


def _directly(rows: Tensor, weights: Tensor, packed_metric: PackedMetric, missing: bool) -> Tensor:
    """The distance of each row to the weight beside it."""
    if missing and packed_metric.name == "cosine":
        x, w = (rows * packed_metric.stretch).nan_to_num_(), weights * packed_metric.stretch * ~rows.isnan()
        chord = (_unit(x) - _unit(w)).norm(dim=1)
        return chord.where(w.any(1), math.sqrt(2)) * packed_metric.gain
    return packed_metric.length(rows - weights) * packed_metric.gain


def _unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, eps=1e-300)


def _by_product(
    rows: Tensor, weights: Tensor, packed_metric: PackedMetric, missing: bool
) -> tuple[Tensor, Tensor]:
    """Euclidean distances through one matrix product, and the places where cancellation may spoil them."""
    present = (~rows.isnan()).double()
    if missing and packed_metric.name == "cosine":
        x, w = (rows * packed_metric.stretch).nan_to_num_(), weights * packed_metric.stretch
        squared = 2 - 2 * (_unit(x) @ w.T) / (present @ w.square().T).sqrt_().clamp_min_(1e-300)
        return squared.clamp_min(0).sqrt_() * packed_metric.gain, squared < _CANCELLATION
    x, w = (
        ((rows - packed_metric.centre) * packed_metric.stretch).nan_to_num_(),
        (weights - packed_metric.centre) * packed_metric.stretch,
    )
    terms = x.square().sum(1, keepdim=True) + (present @ w.square().T if missing else w.square().sum(1))
    squared = torch.addmm(terms, x, w.T, alpha=-2)
    # Those next to the least are measured too, so that ties fall as they do in brute force.
    doubtful = squared <= terms.mul_(_CANCELLATION).add_(squared.amin(1, keepdim=True).clamp_min_(0))
    return squared.sqrt_(), doubtful


def _by_cdist(rows: Tensor, weights: Tensor, packed_metric: PackedMetric) -> tuple[Tensor, Tensor]:
    """Manhattan or Chebyshev distances. cdist knows no missing values, so rows with one are doubtful."""
    x, w = (
        (rows - packed_metric.centre) * packed_metric.stretch,
        (weights - packed_metric.centre) * packed_metric.stretch,
    )
    found = torch.cdist(x, w, packed_metric.order)
    return found, ~(found > found.amin(1, keepdim=True) + _CANCELLATION * x.abs().sum(1, keepdim=True))
