"""Distances to a few centres, and the sums of one fuzzy c-means step. All results are float64.

Rows and their weights may stay on the host while the centres are on a GPU: they go there a chunk at a time.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.kernels import backends
from gsom.kernels.fuzzy import torch_backend
from gsom.kernels.fuzzy.torch_backend import Sums, memberships

__all__ = ["Sums", "c_means_sums", "graded_sums", "memberships", "squared_distances"]


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    """`(rows, clusters)`. A row is measured on the values it has, scaled up; with none, it is NaN."""
    return backends.run("fuzzy", "squared_distances", centres.device, rows.to(centres.device), centres)


def c_means_sums(rows: Tensor, weight: Tensor | None, centres: Tensor, fuzzifier: float) -> Sums:
    """What one pass over `(rows, features)` learns, with the memberships of fuzzy c-means."""
    parts = (
        backends.run("fuzzy", "c_means_sums", centres.device, *chunk, centres, fuzzifier)
        for chunk in _chunks(rows, weight, centres)
    )
    return reduce(_add, parts)


def graded_sums(
    rows: Tensor, weight: Tensor | None, centres: Tensor, fuzzifier: float, grade: Callable[[Tensor], Tensor]
) -> Sums:
    """The same for any membership function `grade` of the `(rows, clusters)` squared distances."""
    parts = (
        torch_backend.sum_chunks(*chunk, centres, fuzzifier, squared_distances, grade)
        for chunk in _chunks(rows, weight, centres)
    )
    return reduce(_add, parts)


def _chunks(rows: Tensor, weight: Tensor | None, centres: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
    """The same chunks wherever the rows lie, so that free memory does not set the order of sums."""
    device, step = centres.device, chunk_rows(max(centres.shape), cuda=True, cached=True)
    if device.type == "cpu":
        yield rows, weight
        return
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        yield rows[part].to(device), None if weight is None else weight[part].to(device)


def _add(first: Sums, second: Sums) -> Sums:
    return Sums(*map(torch.add, first, second, strict=True))
