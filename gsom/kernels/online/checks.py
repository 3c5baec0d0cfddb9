"""Small, awkward inputs on which each variant of the row loop must agree with the definition."""

import numpy as np
import torch
from torch import Tensor

from gsom.kernels.checking import Check
from gsom.kernels.online import contract as c
from gsom.kernels.online.contract import Breeding, Population, Rows, Tables
from gsom.kernels.search.contract import PackedMetric

_MAPS, _ROWS = 2, 12


def _train_variant(
    population: Population, rows: Rows, tables: Tables, metric: PackedMetric, breeding: Breeding | None
) -> tuple:
    plain = breeding is None and metric.name == "euclidean" and not metric.unit_length
    wide = plain and not population.genes.is_cuda and c.is_wide(*population.genes.shape[1:])
    return metric.name, metric.unit_length, breeding is not None, wide


def _train_example(metric: str, unit_length: bool, breeds: bool, wide: bool) -> tuple:
    """Two stages, a skipped row and, unless the map is `wide`, missing values and a push away."""
    random, (height, width, features) = np.random.default_rng(0), (19, 21, 37) if wide else (5, 7, 11)
    genes = torch.from_numpy(random.normal(size=(_MAPS, features, height * width)))
    won, last = torch.zeros(_MAPS, height * width, dtype=torch.int8), torch.full((_MAPS, 2), -1)
    values = torch.from_numpy(random.normal(size=(_ROWS, features)))
    if wide:
        # Each step is then rounded to float32. This far out, the check's relative tolerance allows for that.
        genes, values = genes + 1e4, values + 1e4
    else:
        values[1::3, 2] = torch.nan
    partial = (values.isnan().any(1) & unit_length).to(torch.int8)
    rates = torch.from_numpy(random.uniform(0.1, 0.9, _ROWS) * (np.arange(_ROWS) != 2))
    down, along = (torch.arange(1 - side, side, dtype=torch.float64) for side in (height, width))
    squared = (down[:, None] ** 2 + along**2)[None]
    strengths = torch.stack(
        [(1 - squared / 9).clamp_min(0), (1 - squared / 3).clamp_min(0 if wide else -0.01)]
    )
    return (
        Population(genes, won, last, torch.stack(genes.aminmax(dim=2), 1)),
        Rows(values, partial, rates, torch.arange(_ROWS) * 2 // _ROWS, 5),
        Tables(squared, strengths),
        PackedMetric(
            metric, torch.from_numpy(random.uniform(0.5, 2, features)), 0 * values[0], 1.0, None, unit_length
        ),
        _breeding() if breeds else None,
    )


def _breeding() -> Breeding:
    approaches = torch.tensor([c.ANY_MATE, c.SAME_RING_MATE, c.FITTEST_MATE])
    slots, tally = torch.ones(_MAPS, 3, dtype=torch.float64), torch.zeros(_MAPS, 2, 3, dtype=torch.int64)
    rules = torch.tensor([0.25, 1.1, 0.1, 10], dtype=torch.float64)
    return Breeding(torch.tensor([7, c.HASH_MASK]), slots, tally, approaches, rules, 0, 1, c.BIT_SWAP, 2)


def _costs_variant(genes: Tensor, rows: Rows, metric: PackedMetric) -> tuple:
    return (metric.name,)


def _costs_example(metric: str) -> tuple:
    population, rows, _, packed, _ = _train_example(metric, True, False, False)
    return population.genes, rows, packed


CHECKS = {
    "train": Check(
        _train_example, _train_variant, [("euclidean", False, False, False), ("euclidean", True, True, False)]
    ),
    "costs": Check(_costs_example, _costs_variant, [("euclidean",)]),
}
