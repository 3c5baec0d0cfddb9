"""What the back ends of the BMU search take and give."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsom.devices import column_medians, moved
from gsom.errors import require_choice
from gsom.grid import Grid

METRICS = ("euclidean", "cosine", "manhattan", "chebyshev")
# The compiled kernels branch on these. Between unit vectors, cosine ranks as the Euclidean distance does.
SQUARES, ABSOLUTES, LARGEST = range(3)
REDUCTIONS = {"euclidean": SQUARES, "cosine": SQUARES, "manhattan": ABSOLUTES, "chebyshev": LARGEST}
# By the neurons wanted: among how many of a patch's nearest the last one is sure to be.
RANKS = (0, 1, 2, 10)
# On the CPU and on a GPU. On a smaller map the bounds cost more than they save.
_LEAST_NEURONS_TO_SKIP = {False: 3000, True: 8192}
_LEAST_WORK_TO_SKIP = 2**35  # on a GPU; about a millisecond, which pays for the launches
_MOST_PAIRS_TO_SKIP = 2**38  # the lists of tiles then take 256 MiB
# On the CPU, a distance is added up in this many interleaved sums, whose halves are then added until one is
# left. With the order fixed, the compiled search and the definition give the same bits.
PARTIAL_SUMS = 8


def width_class(span: int) -> int:
    """16, 32, 64, 128, or 256 for all wider: rows of `span` values in one class share compiled code."""
    return min(max(16, 1 << (span - 1).bit_length()), 256)


def worth_skipping(rows: Tensor, grid: Grid) -> bool:
    """Whether a search should pass over the patches of the grid that lie too far from a row."""
    large = grid.size >= _LEAST_NEURONS_TO_SKIP[rows.is_cuda]
    if not (large and rows.is_cuda):
        return large
    pairs = len(rows) * grid.size
    # A block of rows skips only what all of them can, so they must be many. Tiles are 8 x 8 neurons.
    suits_tiles = len(rows) >= grid.size and min(grid.shape) >= 16
    return suits_tiles and _LEAST_WORK_TO_SKIP / (rows.shape[1] + 20) <= pairs <= _MOST_PAIRS_TO_SKIP


class Query(IntEnum):
    """Which neurons to find for each row. The value is the number of columns in the `Match`."""

    BMU = 1
    TWO_BMUS = 2  # the BMU, then the nearest of the others
    RIVALS = 3  # the BMU, the nearest of its neighbours, then the nearest of the rest


class Match(NamedTuple):
    """`(rows, query)` int64 neurons and float64 distances; -1 and infinity where there is none."""

    neuron: Tensor
    distance: Tensor


class PackedMetric(NamedTuple):
    """A `Metric` as the kernels take it: `name` on the differences, each times its feature's `stretch`.

    Under "cosine", rows and weights have unit length and the distance is the chord between them.
    `centre` and `gain` change no result: they bring values near 0 and 1, where few bits screen well.
    """

    name: str
    stretch: Tensor  # (features,) float64, already multiplied by gain
    centre: Tensor  # (features,) float64
    gain: float
    distant_groups: Tensor | None = None  # (groups, features): a point in each, if the data lies far apart
    unit_length: bool = False  # whether row-by-row training scales weights to length 1 after each step

    @property
    def reduction(self) -> int:
        if self.name not in REDUCTIONS:  # or the kernels would take it for the last one
            require_choice("metric", self.name, METRICS)
        return REDUCTIONS[self.name]

    @classmethod
    def around(cls, points: Tensor, name: str, stretch: Tensor) -> PackedMetric:
        """One suited to data like `points`, `(count, features)`, which may have missing values."""
        points = points[:: max(1, len(points) // 64)].double()
        centre = column_medians(points).nan_to_num()
        reach = ((points - centre) * stretch).abs().nan_to_num().amax(1)
        size = float(reach.median()) or float(reach.max()) or float((centre * stretch).abs().max()) or 1.0
        gain = 2.0 ** -int(torch.tensor(size, dtype=torch.float64).frexp().exponent.clamp(-900, 900) - 1)
        return cls(name, stretch * gain, centre, gain)

    @property
    def order(self) -> float:
        """The p of the p-norm."""
        return {SQUARES: 2, ABSOLUTES: 1, LARGEST: math.inf}[self.reduction]

    def length(self, offsets: Tensor) -> Tensor:
        """The distance that `(..., features)` differences amount to. NaN counts as 0."""
        return torch.linalg.vector_norm((offsets * self.stretch).nan_to_num_(), self.order, -1) / self.gain

    def between(self, points: Tensor, rows: Tensor, origin: Tensor) -> Tensor:
        """`(groups, points, rows)` distances in groups, each near its `origin`. Rows may hold NaN."""
        if self.order != 2:
            return torch.stack([self.length(rows - point[:, None]) for point in points.unbind(1)], 1)
        w, x = (points - origin).mul_(self.stretch), (rows - origin).mul_(self.stretch)
        squared = w.square() @ (x == x).mT.double()
        squared.baddbmm_(w, x.nan_to_num_().mT, alpha=-2).add_(x.square_().sum(2)[:, None])
        return squared.clamp_min_(0).sqrt_().div_(self.gain)

    def with_groups(self, distant_groups: Tensor | None) -> PackedMetric:
        return self._replace(distant_groups=distant_groups)

    def to(self, device: torch.device) -> PackedMetric:
        return moved(self, device)


@dataclass(frozen=True)
class Codebook:
    """Contiguous `(neurons, features)` float64 weights to search. Make a new one when they change.

    If `kept` lists some neurons, the search for the BMU and the second BMU passes over the rest.
    """

    weights: Tensor
    grid: Grid
    metric: PackedMetric
    kept: Tensor | None = None
    packed: dict[Any, Any] = field(default_factory=dict, repr=False)  # a back end's own layout, made once

    def holding(self, weights: Tensor) -> Codebook:
        return Codebook(weights, self.grid, self.metric)
