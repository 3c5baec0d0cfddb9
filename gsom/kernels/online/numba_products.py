"""The plain Euclidean row loop for many features, with the work moved into two matrix products a block.

When a neuron w moves a share a of the way to a row x, its squared distance to any other row y becomes

    (1 − a)·(‖w − y‖² − a·‖w − x‖²) + a·‖x − y‖²

So the BMUs of a block of rows follow, in order, from distances taken before it, and the weights need
moving only once. The result is the row loop's, up to float32 rounding of each step.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy import float32, uint64
from numpy import ndarray as Array

from gsom.kernels.online.numba_vectors import compiled, lowest

# Squared distances below this share of a row's squared length keep under three digits in a float32 product.
BLUR = 1e-4
UNDERFLOW = 1e-30  # beside one wild neuron, all other distances may vanish


def one_blas_thread() -> AbstractContextManager:
    """Products this small gained nothing from threads, whose spinning halved the speed of torch's own."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  # loads the BLAS that Numba calls, so that it is found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def train_by_products(state: tuple, rows: tuple, strengths: Array, reached: Array, stretch: Array) -> int:
    """Learn from rows without missing values until products are too inexact, and say how many that was."""
    genes, won, last, _ = state
    values, _, rates, stages, _ = rows
    centre = np.median(values[:9], 0)  # any typical row will do, and an outlier will not
    unit = np.maximum(genes.max(1) - centre, centre - genes.min(1))
    unit = np.maximum(unit, np.abs(values[:9] - centre).max(0))
    importance = (unit * stretch) ** 2
    if not 0 < importance.max() < np.inf:
        return 0
    # A feature that is constant so far gets the unit that makes it count as much as the widest one.
    widest, flat = np.sqrt(importance.max()), unit == 0
    unit[flat] = widest / np.where(stretch[flat] == 0, widest, np.abs(stretch[flat]))
    importance = ((unit * stretch / widest) ** 2).astype(np.float32)

    before = _narrowed(genes.T, centre, unit).T
    narrow, done = before.copy(), 0
    remote = float(np.median(importance @ before**2)) / BLUR
    size = 32 if len(genes) < 256 else 64  # longer blocks make better products, and more distances to update
    while done < len(values):
        span = slice(done, done + size)
        block = _narrowed(values[span], centre, unit)
        if not _train_block(
            narrow, won, last, block, rates[span], stages[span], strengths, reached, importance, remote
        ):
            break
        done += len(block)
    genes += (narrow - before) * unit[:, None]  # only the change, so weights keep their float64 digits
    return done


def _narrowed(points: Array, centre: Array, unit: Array) -> Array:
    # Clipped, a wild row cannot overflow. It is far from every neuron, and so left to the exact loop.
    return np.clip((points - centre) / unit, -1e12, 1e12).astype(np.float32)


@compiled
def _train_block(
    genes: Array,
    won: Array,
    last: Array,
    values: Array,
    rates: Array,
    stages: Array,
    strengths: Array,
    reached: Array,
    importance: Array,
    remote: float,
) -> bool:
    """False, with nothing changed, if rounding hides which of several neurons is nearest to a row."""
    (features, neurons), count, parities = genes.shape, len(values), strengths.shape[1]
    height, width = (strengths.shape[2] + 1) // 2, (strengths.shape[3] + 1) // 2
    one, two = float32(1), float32(2)

    scaled, keep = np.empty((count, features), np.float32), np.zeros(neurons, np.float32)
    for k in range(count):
        for f in range(features):
            scaled[k, f] = values[k, f] * importance[f]
    for f in range(features):
        factor = importance[f]
        for n in range(neurons):
            keep[n] += genes[f, n] * genes[f, n] * factor
    cost, between = np.dot(scaled, genes), np.dot(scaled, values.T)
    for k in range(count):
        own = between[k, k]
        for n in range(neurons):
            cost[k, n] = own - two * cost[k, n] + keep[n]
        blurred, least, limit = 0, cost[k, lowest(cost[k].view(np.int32))], float32(BLUR * own + UNDERFLOW)
        for n in range(neurons):
            blurred += cost[k, n] < limit
        # A neuron or two may sit on a repeated row. Far from the others, they may stand for a whole group.
        if blurred > (0 if own > remote else 2) or least > 1 / BLUR:
            return False

    steps = np.zeros((count, neurons), np.float32)
    for k in range(count):
        if rates[k] == 0:
            continue
        bmu, stage, rate = lowest(cost[k].view(np.int32)), stages[k], rates[k]
        won[bmu], last[0], last[1] = 1, bmu, stage
        parity, top, left = (
            bmu // width % parities,
            height - 1 - bmu // width,
            width - 1 - bmu % width,
        )
        start, stop = neurons, 0
        for line in range(height):
            if reached[stage, parity, top + line]:
                start, stop = min(start, line * width), (line + 1) * width
                for col in range(uint64(width)):
                    strength = strengths[stage, parity, top + line, uint64(left) + col]
                    steps[k, uint64(line * width) + col] = rate * strength
        for n in range(uint64(start), uint64(stop)):
            keep[n] = cost[k, n]  # a copy, as rows of one array may overlap for all the compiler knows
        for later in range(k + 1, count):
            apart = between[k, k] - two * between[k, later] + between[later, later]
            for n in range(uint64(start), uint64(stop)):
                step = steps[k, n]
                cost[later, n] = (one - step) * (cost[later, n] - step * keep[n]) + step * apart

    # Each row's share in the final weights is its step, thinned by all later steps.
    for n in range(neurons):
        keep[n] = 1
    for k in range(count - 1, -1, -1):
        for n in range(neurons):
            share = steps[k, n] * keep[n]
            steps[k, n], keep[n] = share, keep[n] - share
    pull = np.dot(values.T, steps)
    for f in range(features):
        for n in range(neurons):
            genes[f, n] = keep[n] * genes[f, n] + pull[f, n]
    return True
