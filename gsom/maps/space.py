"""How a map compares rows: the metric, the stored scaling and the feature weights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import Codebook, Ruler


@dataclass(frozen=True)
class Space:
    """Scaling is part of the distance, so rows and weights stay in the input's units and no copy is made.

    The one exception is unit length: then kernels see `(x - centre) / length`.

    Attributes:
        centre, spread: `(features,)` float64; a scaled value is `(x - centre) / spread`.
        feature_weights: `(features,)` float64; how many times each feature counts.
        unit_rows: Whether rows are scaled to length 1. The cosine metric does so too.
    """

    metric: str
    centre: Tensor
    spread: Tensor
    feature_weights: Tensor
    unit_rows: bool = False

    @property
    def on_sphere(self) -> bool:
        return self.unit_rows or self.metric == "cosine"

    @property
    def stretch(self) -> Tensor:
        """`(features,)` factors on the differences."""
        squared = self.metric in ("euclidean", "cosine")
        return (self.feature_weights.sqrt() if squared else self.feature_weights) / self.spread

    def to(self, device: torch.device) -> "Space":
        tensors = (tensor.to(device) for tensor in (self.centre, self.spread, self.feature_weights))
        return Space(self.metric, next(tensors), next(tensors), next(tensors), self.unit_rows)

    def embed(self, rows: Tensor) -> Tensor:
        """Rows of any real dtype as the kernels take them. On the sphere, a row of no length becomes NaN."""
        if self.on_sphere:
            return self._unit(rows - self.centre).contiguous()
        return as_floats(rows)

    def embed_weights(self, weights: Tensor) -> Tensor:
        return self.constrain(weights - self.centre) if self.on_sphere else weights.contiguous()

    def constrain(self, weights: Tensor) -> Tensor:
        """Embedded weights `(..., features)` as the metric needs them: of unit length under cosine."""
        if self.metric != "cosine":
            return weights
        unit = self._unit(weights)
        # A neuron whose rows cancel out has no direction; any will do.
        return torch.where(unit.isnan(), self._unit(self.spread), unit)

    def restore(self, weights: Tensor) -> Tensor:
        """Embedded weights in the input's units."""
        return weights + self.centre if self.on_sphere else weights

    def report(self, distance: Tensor) -> Tensor:
        """The kernels' distance as users know it: the chord becomes 1 - cos."""
        return distance.square() / 2 if self.metric == "cosine" else distance

    def codebook(self, embedded: Tensor, grid: Grid) -> Codebook:
        return Codebook(embedded, grid, Ruler.around(embedded, self.metric, self.stretch))

    def _unit(self, points: Tensor) -> Tensor:
        """Length 1; less for a row with gaps, as if they held their share of it."""
        stretch = self.stretch
        squares = (points * stretch).square().masked_fill_(stretch == 0, math.nan)
        return points / (squares.nanmean(-1, keepdim=True) * stretch.count_nonzero()).sqrt_()


def as_floats(rows: Tensor) -> Tensor:
    """Contiguous rows in the narrower of float32 and float64 that holds their dtype exactly."""
    narrow = rows.dtype == torch.float32 or rows.itemsize <= 2
    return rows.to(torch.float32 if narrow else torch.float64).contiguous()
