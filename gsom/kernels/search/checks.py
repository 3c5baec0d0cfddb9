"""Small, awkward inputs on which each variant of the search must agree with the definition."""

import numpy as np
import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.checking import Check
from gsom.kernels.search.contract import Codebook, PackedMetric, Query, width_class


def _search_variant(rows: Tensor, codebook: Codebook, query: Query, missing: bool, skips: bool) -> tuple:
    name = codebook.metric.name
    width = width_class(rows.shape[1] * (1 + missing))
    return rows.dtype, "euclidean" if name == "cosine" else name, missing, width, skips


def _search_example(dtype: torch.dtype, metric: str, missing: bool, width: int, skips: bool) -> tuple:
    """Sizes that fill no tile, twin neurons, a distant group, an ignored feature and rows far from all."""
    random, features = np.random.default_rng(0), (width - 3) // (1 + missing)
    grid = Grid(55, 57) if skips else Grid(11, 13)
    weights = random.normal(size=(grid.size, features))
    if skips:  # in order, or every patch would be near every row
        weights[:, 2:4] += 9 * np.stack(np.divmod(np.arange(grid.size), grid.cols), 1)
    weights[5], weights[-20:, 0] = weights[70], -9999
    count = 37 + 256 * skips  # rows far from all spoil the skipping of their blocks
    rows = weights[random.integers(grid.size, size=count)] + random.normal(size=(count, features))
    rows[:2], rows[2, 0], rows[3, 2] = weights[[70, -1]], -9999, 1e4
    if missing:
        rows[random.random(rows.shape) < 0.2], rows[4] = np.nan, np.nan
    stretch = torch.from_numpy(random.uniform(0.5, 2, features) * (np.arange(features) != 1))
    codebook = (
        torch.from_numpy(weights),
        grid,
        PackedMetric.around(torch.from_numpy(weights), metric, stretch),
    )
    return torch.from_numpy(rows).to(dtype), Codebook(*codebook), Query.RIVALS, missing, skips


def _sums_variant(rows: Tensor, weights: Tensor, neuron: Tensor, strength: object, missing: bool) -> tuple:
    return rows.dtype, missing


def _sums_example(dtype: torch.dtype, missing: bool) -> tuple:
    """Pulls of both signs, a neuron with none, and one cell that dwarfs the rest."""
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(45, 19)), random.normal(size=(7, 19))
    neuron, strength = random.integers(-1, 5, (45, 3)), random.normal(size=(45, 3))
    rows[random.random(rows.shape) < 0.2 * missing] = np.nan
    rows[0, 0], neuron[0] = 1e20, (5, -1, -1)
    return torch.from_numpy(rows).to(dtype), *map(torch.from_numpy, (weights, neuron, strength)), missing


def _tally_example() -> tuple:
    """Two blocks of rows, some with no BMU, no second BMU or no weight."""
    random = np.random.default_rng(0)
    neuron, distance = random.integers(-1, 20, (300, 3)), random.random((300, 3))
    neuron[neuron[:, 0] < 0] = -1
    distance[neuron < 0] = np.inf
    weight = random.normal(1, 1, 300).clip(0)
    return *map(torch.from_numpy, (neuron, distance, weight)), Grid(4, 5), True


CHECKS = {
    "tally": Check(_tally_example, size=lambda neuron, *_: len(neuron)),
    "search": Check(
        _search_example,
        _search_variant,
        usual=[
            (torch.float32, "euclidean", False, 16, False),
            (torch.float32, "euclidean", False, 16, True),
            (torch.float32, "euclidean", True, 128, False),
            (torch.float64, "euclidean", False, 256, False),
            (torch.float64, "manhattan", True, 16, False),
        ],
        size=lambda rows, codebook, *_: len(rows) * codebook.grid.size,
    ),
    "sum_pulls": Check(
        _sums_example,
        _sums_variant,
        [(torch.float32, False), (torch.float64, True)],
        size=lambda rows, weights, neuron, *_: neuron.numel() * rows.shape[1],
    ),
}
