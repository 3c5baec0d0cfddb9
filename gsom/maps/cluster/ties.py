"""What repeated and weighted rows count for as evidence.

A heavy row is still one observation. Taken at its weight, each would pass for a dense cluster.
"""

import numpy as np
import torch
from torch import Tensor

from gsom.kernels.search import Query
from gsom.maps.cluster.graph import nearest

FEW_ROWS = 32  # so few different rows are blocks, and not a lattice
_REPEATED = 3  # times the usual row
_BLOCK, _MOST_POINTS = 16, 20_000  # a block has more points than a point has neighbours
_APART = 2  # times a long distance to the nearest row


def occurrences(weight: Tensor) -> Tensor:
    """How often each row was seen. Weights are counts only if they are whole, and start from 1 or are few."""
    counts = not weight.frac().any() and (len(weight) <= FEW_ROWS or bool((weight == 1).any()))
    return weight if counts else weight.sign()


def copies_of(at: np.ndarray, ties: np.ndarray, spread: bool, dtype: torch.dtype) -> np.ndarray:
    """How many points each of the different `(rows, features)` becomes, given how often it was seen.

    Rows that tie only by notation each get a place of their own once they are `spread`. Otherwise a repeated
    row becomes a block if it is far more common than nearly all others, or lies apart from them.
    """
    if len(at) <= FEW_ROWS:
        return np.where(ties >= _REPEATED, _BLOCK, 1)
    usual, total = np.median(ties), ties.sum()
    if spread:
        return (ties / max(min(usual, total / 256), total / _MOST_POINTS, 1)).round().clip(1).astype(np.int64)
    block = ties >= _BLOCK * np.quantile(ties, 0.99, method="lower")
    if (repeated := ties >= _REPEATED * usual).any():
        at = np.nan_to_num(at)
        gap, gaps = (
            nearest(some, at, dtype, Query.TWO_BMUS)[1][:, 1]
            for some in (at[repeated], at[:: 1 + len(at) // 256])
        )
        block[repeated] |= gap > _APART * np.quantile(gaps, 0.95)
    return np.where(block, _BLOCK, 1)


def say_of(mass: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`(points,)` masses, 1 on average, with those of heavy rows held to twice the median."""
    say = np.where(weight > np.median(weight), mass.clip(max=2 * np.median(mass)), mass)
    return say / say.mean()
