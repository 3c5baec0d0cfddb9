"""Lengths and distances inside the Numba row loop. `genes` is `(features, neurons)`."""

import numpy as np
from numba import uint64
from numpy import ndarray as Array

from gsom.kernels.numba_tools import jit
from gsom.kernels.search import contract as c

# Ranges are unsigned where speed counts: the test for a negative index would stop vectorisation.
compiled = jit(nogil=True, error_model="numpy")


@compiled
def cost_of(genes: Array, row: Array, partial: int, metric: tuple, cost: Array) -> None:
    stretch, reduction, _ = metric
    features, neurons = genes.shape
    if partial:
        genes = genes.copy()
        to_unit_length(genes, row, stretch, cost)
    for n in range(neurons):
        cost[n] = 0
    for first in range(0, features, 4):  # four at a time saves loads and stores of the running cost
        f0, x0, m0 = _feature(row, stretch, first)
        f1, x1, m1 = _feature(row, stretch, first + 1)
        f2, x2, m2 = _feature(row, stretch, first + 2)
        f3, x3, m3 = _feature(row, stretch, first + 3)
        for n in range(neurons):
            g0, g1 = (x0 - genes[f0, n]) * m0, (x1 - genes[f1, n]) * m1
            g2, g3 = (x2 - genes[f2, n]) * m2, (x3 - genes[f3, n]) * m3
            if reduction == c.SQUARES:
                cost[n] = cost[n] + g0 * g0 + g1 * g1 + g2 * g2 + g3 * g3
            elif reduction == c.ABSOLUTES:
                cost[n] = cost[n] + abs(g0) + abs(g1) + abs(g2) + abs(g3)
            else:
                cost[n] = max(cost[n], abs(g0), abs(g1), abs(g2), abs(g3))


@compiled
def _feature(row: Array, stretch: Array, feature: int) -> tuple[np.uint64, float, float]:
    """Index, value and multiplier; a missing value, or a feature past the end, counts for nothing."""
    if feature >= len(row) or np.isnan(row[feature]):
        return uint64(0), 0.0, 0.0
    return uint64(feature), row[feature], stretch[feature]


@compiled
def inverse_length(genes: Array, row: Array, stretch: Array, band: tuple, factors: Array) -> None:
    """Over the features that `row` has; 1 for a length of 0."""
    for n in range(band[0], band[1]):
        factors[n] = 0
    for feature in range(len(row)):
        f, _, multiplier = _feature(row, stretch, feature)
        for n in range(band[0], band[1]):
            part = genes[f, n] * multiplier
            factors[n] += part * part
    for n in range(band[0], band[1]):
        factors[n] = 1 / np.sqrt(factors[n]) if factors[n] > 0 else 1.0


@compiled
def rescale(genes: Array, factors: Array, band: tuple) -> None:
    for f in range(len(genes)):
        for n in range(band[0], band[1]):
            genes[f, n] *= factors[n]


@compiled
def to_unit_length(genes: Array, row: Array, stretch: Array, scratch: Array) -> None:
    band = uint64(0), uint64(genes.shape[1])
    inverse_length(genes, row, stretch, band, scratch)
    rescale(genes, scratch, band)


@compiled
def lowest(words: Array) -> int:
    """Takes costs viewed as integers: they sort the same, not being negative, and that vectorises."""
    least = words[0]
    for n in range(len(words)):
        least = min(least, words[n])
    bmu = 0
    while words[uint64(bmu)] != least:
        bmu += 1
    return bmu
