"""The definition of the fuzzy kernels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.chunks import chunk_rows

Distances = Callable[[Tensor, Tensor], Tensor]


class Sums(NamedTuple):
    """What one pass learns, with a = weight · membership^fuzzifier. Sums of chunks add up."""

    pull: Tensor  # (clusters, features): Σ a·(row − centre)
    mass: Tensor  # (clusters, features): Σ a over the rows that have the feature
    error: Tensor  # (clusters,): Σ a·distance²
    totals: Tensor  # (clusters,): Σ a
    crispness: Tensor  # (): Σ weight·membership²


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    """`(rows, clusters)`. A row is measured on the values it has, scaled up; with none, it is NaN."""
    rows = rows.double()
    scale = rows.shape[1] / (~rows.isnan()).sum(1, keepdim=True).double()
    return torch.stack([(rows - centre).square_().nansum(1) for centre in centres], 1) * scale


def memberships(distances: Tensor, fuzzifier: float) -> Tensor:
    """Fuzzy c-means memberships from squared distances. Ratios to the nearest centre cannot overflow."""
    nearest = distances.amin(1, keepdim=True)
    closeness = torch.where(distances == nearest, 1, nearest / distances) ** (1 / (fuzzifier - 1))
    return closeness / closeness.sum(1, keepdim=True)


def sum_chunks(
    rows: Tensor,
    weight: Tensor | None,
    centres: Tensor,
    fuzzifier: float,
    measure: Distances,
    grade: Callable[[Tensor], Tensor],
) -> Sums:
    """The sums for any membership function `grade` of the squared distances that `measure` gives."""
    origin = centres.sort(0).values[len(centres) // 2]
    step = chunk_rows(max(centres.shape), cuda=centres.is_cuda, cached=True)
    sums: list[Tensor] = []
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        distances = measure(chunk, centres)
        membership = grade(distances).nan_to_num_()
        share = 1 if weight is None else weight[start : start + step, None]
        grip = share * membership**fuzzifier
        shifted = chunk.double() - origin
        parts = (
            grip.T @ shifted.nan_to_num(),
            grip.T @ (~shifted.isnan()).double(),
            (grip * distances).nansum(0),
            grip.sum(0),
            (share * membership.square()).sum(),
        )
        sums = [total + part for total, part in zip(sums, parts, strict=True)] if sums else list(parts)
    return Sums(sums[0] - sums[1] * (centres - origin), *sums[1:])


def c_means_sums(
    rows: Tensor,
    weight: Tensor | None,
    centres: Tensor,
    fuzzifier: float,
    measure: Distances = squared_distances,
) -> Sums:
    return sum_chunks(rows, weight, centres, fuzzifier, measure, lambda d: memberships(d, fuzzifier))
