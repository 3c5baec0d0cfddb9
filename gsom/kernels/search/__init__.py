"""The search for each row's best matching unit (BMU), and its sums.

Every back end gives the neurons that float64 brute force gives, ties going to the lowest number. The
compiled ones screen all neurons in 16 bits, which bounds each distance from below, and then measure in
float64 only the few whose bound does not rule them out.

Rows are contiguous `(rows, features)` float32 or float64. `missing` says whether a row may be partly NaN.
"""

from torch import Tensor

from gsom.grid import Grid
from gsom.kernels import backends
from gsom.kernels.search import torch_backend
from gsom.kernels.search.contract import METRICS, Codebook, Match, PackedMetric, Query, worth_skipping
from gsom.kernels.search.torch_backend import distances

__all__ = [
    "METRICS",
    "Codebook",
    "Match",
    "PackedMetric",
    "Query",
    "distances",
    "search",
    "sum_pulls",
    "tally",
]


def search(rows: Tensor, codebook: Codebook, query: Query, missing: bool) -> Match:
    """Each row's nearest neurons, in memory that does not grow with rows x neurons."""
    if codebook.kept is not None:
        if "kept" not in codebook.packed:
            codebook.packed["kept"] = Codebook(
                codebook.weights[codebook.kept], Grid(1, len(codebook.kept)), codebook.metric
            )
        neuron, distance = search(rows, codebook.packed["kept"], query, missing)
        return Match(codebook.kept[neuron].where(neuron >= 0, -1), distance)
    if missing and codebook.metric.name == "cosine":
        # Each neuron's length then depends on the row, which the screens cannot bound.
        return torch_backend.search(rows, codebook, query, missing)
    skips = worth_skipping(rows, codebook.grid)
    return backends.run("search", "search", rows.device, rows, codebook, query, missing, skips)


def sum_pulls(
    rows: Tensor, weights: Tensor, neuron: Tensor, strength: Tensor | None, missing: bool
) -> Tensor:
    """Add up how rows pull on neurons; the same input always gives the same bits.

    Row i pulls on `neuron[i, s]` (none if -1) with `strength[i, s]` (1 if None). The result is float64: for
    each neuron Σ strength·(row - weight), one column a feature, followed by the mass Σ |strength|. The mass
    is one column, or with `missing` one for each feature, counting the rows that have it.
    """
    neuron = neuron.contiguous()
    strength = None if strength is None else strength.contiguous()
    return backends.run("search", "sum_pulls", rows.device, rows, weights, neuron, strength, missing)


def tally(match: Match, weight: Tensor | None, grid: Grid, chord: bool) -> tuple[Tensor, Tensor]:
    """Add up a match of two or three columns; the same input always gives the same bits.

    The first result holds four float64 sums over the rows that have a BMU, by `weight` (1 if None): of 1, the
    distance, its square, and 1 if the second BMU is not adjacent. A `chord` distance counts as 1 - cos. The
    second is each neuron's int64 count of rows of positive weight.
    """
    neuron, distance = match.neuron.contiguous(), match.distance.contiguous()
    weight = None if weight is None else weight.contiguous()
    return backends.run("search", "tally", neuron.device, neuron, distance, weight, grid, chord)
