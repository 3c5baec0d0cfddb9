"""Membership functions, and the population of candidates from which the evolving layer picks one."""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# Each is a function of z = (distance² / width)^(1 / (fuzzifier − 1)): 1 at the centre and ½ at z = 1.
_SHAPES = {
    "cauchy": lambda z: 1 / (1 + z),
    "gaussian": lambda z: torch.exp2(-z),
    "triangular": lambda z: (1 - z.sqrt() / 2).clamp(min=0),
}
KINDS = tuple(_SHAPES)
FUZZIFIERS = (1.04, 1.07, 1.1, 1.14, 1.18, 1.23, 1.3, 1.4, 1.5, 1.65, 1.8, 2.0, 2.4)
STRETCHES = (0.35, 0.45, 0.55, 0.63, 0.7, 0.77, 0.84, 0.9, 0.95, 1.0, 1.1, 1.3, 1.6, 2.0, 2.6)
BINS = 128
_OUTLIER_DEVIATIONS = 2.4  # about one row in a hundred lies beyond, in a Gaussian cluster


class MembershipFunction(NamedTuple):
    """Typicality as a function of r = distance² / width. It falls to ½ at r = `stretch`.

    The Cauchy kind with a stretch of 1 is the paper's equation 9.
    """

    kind: str
    fuzzifier: float
    stretch: float = 1.0

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> MembershipFunction:
        function = cls(**tree)
        if not (function.kind in KINDS and 1 < function.fuzzifier <= 100 and 0 < function.stretch < np.inf):
            raise ValueError("its membership function is impossible")
        return function

    def __call__(self, ratios: Tensor) -> Tensor:
        return _SHAPES[self.kind]((ratios / self.stretch) ** (1 / (self.fuzzifier - 1)))

    def of_distances(self, distances: Tensor, widths: Tensor) -> Tensor:
        """`(rows, clusters)` typicality. A row on a centre has 1, even if the cluster has no width."""
        return self(torch.where(distances == 0, 0, distances / widths))


def outlier_ratio(histogram: np.ndarray) -> float:
    """The r = distance² / width past which a row is an outlier to its cluster."""
    if histogram.sum() < 8:
        return 10.0
    middle, deviation = _cube_root_spread(histogram)
    return max(1.2, (middle + _OUTLIER_DEVIATIONS * deviation) ** 3)


def dimensions(histogram: np.ndarray, features: int) -> float:
    """In how many directions the clusters spread: the more there are, the less r varies."""
    if histogram.sum() < 20:
        return features
    middle, deviation = _cube_root_spread(histogram)
    return min(features, max(1.0, 2 / 9 * (middle / deviation) ** 2 + 0.5))


def _cube_root_spread(histogram: np.ndarray) -> tuple[float, float]:
    """The cube root of a chi-square is near normal. Only inner rows are read, so outliers do not count."""
    passed = histogram.cumsum()
    low, high = passed.searchsorted((0.16 * passed[-1], 0.6 * passed[-1])).tolist()
    low, high = ((place / (BINS - place)) ** (1 / 3) for place in (low + 0.25, high + 0.75))
    deviation = (high - low) / 1.25  # those quantiles lie at −1 and +0.25 deviations
    return low + deviation, deviation


def fittest(histogram: np.ndarray, kind: str | None, fuzzifier: float | None) -> MembershipFunction:
    """The candidate with the best Brier score on the counted rows. None leaves that gene free.

    A candidate is read as a forecast: "this share of a cluster's rows lies farther out than r". Unlike the
    partition coefficient, that score does not favour the crispest candidate.
    """
    candidates, forecasts, norms = _population(kind, fuzzifier)
    if not histogram.any():
        return MembershipFunction(kind or "cauchy", fuzzifier or 2.0)
    passed = histogram.cumsum()
    return candidates[(norms - 2 * (forecasts @ (1 - passed[:-1] / passed[-1]))).argmin()]


@cache
def _population(
    kind: str | None, fuzzifier: float | None
) -> tuple[list[MembershipFunction], np.ndarray, np.ndarray]:
    """The candidates, their `(candidates, BINS − 1)` values at the bin edges, and the squared norms."""
    kinds, fuzzifiers = (kind,) if kind else KINDS, (fuzzifier,) if fuzzifier else FUZZIFIERS
    edges = np.arange(1, BINS) / np.arange(BINS - 1, 0, -1)
    stretched = edges / np.array(STRETCHES)[:, None]
    with np.errstate(over="ignore"):
        z = torch.from_numpy(stretched ** (1 / (np.array(fuzzifiers)[:, None, None] - 1)))
    forecasts = torch.stack([_SHAPES[name](z) for name in kinds]).flatten(0, 2).numpy()
    forecasts[forecasts < 1e-30] = 0  # subnormal numbers are slow
    candidates = [MembershipFunction(*genes) for genes in product(kinds, fuzzifiers, STRETCHES)]
    return candidates, forecasts, np.square(forecasts).sum(1)
