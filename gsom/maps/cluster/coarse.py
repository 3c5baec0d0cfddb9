"""Spreads rounded and categorical features over the ranges that their values stand for.

The gaps between one column's values are notation. Once they are filled, rows part only where several
columns go together.
"""

from typing import NamedTuple

import numpy as np

_ROWS = 4096
_LEVELS_OF_A_SCALE = 5  # a feature with so many values is a rounded measurement


class Coarse(NamedTuple):
    """The features that have few values.

    Attributes:
        steps: `(features,)` gaps between neighbouring values; 0 for a feature that stays as it is.
        lows: `(features,)` least values.
        categories: The runs of features that are the one-hot code of one column.
        everywhere: Whether every feature that varies is spread.
    """

    steps: np.ndarray
    lows: np.ndarray
    categories: list[slice]
    everywhere: bool

    def spread(self, at: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        """`(points, features)` places, each drawn evenly from the cell whose mean is its value."""
        spread = at + (random.random_sample(at.shape) - 0.5) * self.steps
        for run in self.categories:
            level = ((at[:, run] - self.lows[run]) / self.steps[run]).argmax(1)
            spread[:, run] = self.lows[run] + self.steps[run] * _in_simplex(
                level, run.stop - run.start, random
            )
        return spread


def coarse_features(at: np.ndarray) -> Coarse | None:
    """Of `(points, features)` places with missing values; None if no feature is coarse.

    A column with few values keeps a gap that is longer than rows lie apart in all the other columns.
    """
    at = at[:: 1 + len(at) // _ROWS]
    ordered = np.sort(at, 0)
    rises, lows = np.diff(ordered, axis=0), ordered[0]
    levels = (rises > 0).sum(0) + 1
    repeats = (levels > 1) & ((rises == 0).sum(0) >= levels)
    if not repeats.any():
        return None
    steps = np.where(repeats, np.where(rises > 0, rises, np.inf).min(0), 0)
    known = (~np.isnan(at)).sum(0).clip(1)
    apart = 2 * np.nansum(np.square(at - np.nansum(at, 0) / known), 0) / known
    gap, others = np.square(steps), apart.sum() - apart
    runs = _one_hot_runs(at - lows, repeats & (levels == 2))
    for run in runs:
        gap[run], others[run] = 2 * np.median(gap[run]), apart.sum() - apart[run].sum()
    steps *= (levels >= _LEVELS_OF_A_SCALE) | (gap < others)
    return Coarse(steps, lows, [run for run in runs if steps[run.start]], bool(steps[levels > 1].all()))


def _one_hot_runs(above: np.ndarray, binary: np.ndarray) -> list[slice]:
    """The runs of binary features of which each row has exactly one set, unless it has no values there."""
    runs, start = [], 0
    while start < len(binary):
        stop, count = start, np.zeros(len(above))
        while stop < len(binary) and binary[stop] and not (count > 1).any() and (count == 0).any():
            stop, count = stop + 1, count + np.sign(above[:, stop])
        if stop > start + 1 and not ((count > 1) | (count == 0)).any():
            runs.append(slice(start, stop))
            start = stop
        else:
            start += 1
    return runs


def _in_simplex(level: np.ndarray, levels: int, random: np.random.RandomState) -> np.ndarray:
    """`(points, levels)` places that fill a simplex, each level the corner whose mean is its one-hot code."""
    shares, point = random.dirichlet(np.ones(levels), len(level)), np.arange(len(level))
    top = shares.argmax(1)
    shares[point, level], shares[point, top] = shares[point, top], shares[point, level]
    stretch = (levels - 1) / (1 / np.arange(2, levels + 1)).sum()
    return 1 / levels + (shares - 1 / levels) * stretch
