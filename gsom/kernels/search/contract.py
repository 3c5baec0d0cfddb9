"""What the back ends of the winner search take and give."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsom.grid import Grid

METRICS = ("euclidean", "cosine", "manhattan", "chebyshev")
# The compiled kernels branch on these. Between unit vectors, cosine ranks as the Euclidean distance does.
SQUARES, ABSOLUTES, LARGEST = range(3)
REDUCTIONS = {"euclidean": SQUARES, "cosine": SQUARES, "manhattan": ABSOLUTES, "chebyshev": LARGEST}


class Wanted(IntEnum):
    """Which neurons to find for each row. The value is the number of columns in the `Match`."""

    WINNER = 1
    RUNNER_UP = 2  # the winner, then the nearest of the others
    RIVALS = 3  # the winner, the nearest of its neighbours, then the nearest of the rest


class Match(NamedTuple):
    """`(rows, wanted)` int64 neurons and float64 distances; -1 and infinity where there is none."""

    neuron: Tensor
    distance: Tensor


@dataclass(frozen=True)
class Ruler:
    """How distance is measured: `metric` on the differences, each times its feature's `stretch`.

    Under "cosine", rows and weights have unit length and the distance is the chord between them.
    `centre` and `gain` change no result: they bring values near 0 and 1, where few bits screen well.
    """

    metric: str
    stretch: Tensor  # (features,) float64, already multiplied by gain
    centre: Tensor  # (features,) float64
    gain: float

    @classmethod
    def around(cls, points: Tensor, metric: str, stretch: Tensor) -> "Ruler":
        """A ruler suited to data like `points`, `(count, features)`, which may have gaps."""
        points = points[:: max(1, len(points) // 64)].double()
        centre = points.nanmedian(0).values.nan_to_num()
        reach = ((points - centre) * stretch).abs().nan_to_num().amax(1)
        size = float(reach.median()) or float(reach.max()) or float((centre * stretch).abs().max()) or 1.0
        gain = 2.0 ** -int(torch.tensor(size, dtype=torch.float64).frexp().exponent.clamp(-900, 900) - 1)
        return cls(metric, stretch * gain, centre, gain)

    def to(self, device: torch.device) -> "Ruler":
        return Ruler(self.metric, self.stretch.to(device), self.centre.to(device), self.gain)


@dataclass(frozen=True)
class Codebook:
    """Contiguous `(neurons, features)` float64 weights to search. Make a new one when they change."""

    weights: Tensor
    grid: Grid
    ruler: Ruler
    packed: dict[Any, Any] = field(default_factory=dict, repr=False)  # a back end's own layout, made once
