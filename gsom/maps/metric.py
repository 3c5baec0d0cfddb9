"""How a map compares rows: the metric, the stored scaling and the feature weights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.errors import require_choice
from gsom.features.values import as_floats
from gsom.grid import Grid
from gsom.kernels.search import METRICS, Codebook, PackedMetric


@dataclass(frozen=True)
class Metric:
    """Scaling is part of the distance, so rows and weights stay in the input's units and no copy is made.

    The one exception is unit length: then kernels see `(x - centre) / length`.

    Attributes:
        name: "euclidean", "cosine", "manhattan" or "chebyshev".
        centre, spread: `(features,)` float64; a scaled value is `(x - centre) / spread`.
        feature_weights: `(features,)` float64; how many times each feature counts.
        unit_rows: Whether rows are scaled to length 1. The cosine metric does so too.
    """

    name: str
    centre: Tensor
    spread: Tensor
    feature_weights: Tensor
    unit_rows: bool = False

    def __post_init__(self) -> None:
        require_choice("metric", self.name, METRICS)

    @classmethod
    def unscaled(cls, features: int, name: str = "euclidean", *, unit_rows: bool = False) -> "Metric":
        ones = torch.ones(features, dtype=torch.float64)
        return cls(name, 0 * ones, ones, ones, unit_rows)

    @property
    def on_sphere(self) -> bool:
        return self.unit_rows or self.name == "cosine"

    @property
    def stretch(self) -> Tensor:
        """`(features,)` factors on the differences."""
        squared = self.name in ("euclidean", "cosine")
        return (self.feature_weights.sqrt() if squared else self.feature_weights) / self.spread

    def to(self, device: torch.device) -> "Metric":
        tensors = (tensor.to(device) for tensor in (self.centre, self.spread, self.feature_weights))
        return Metric(self.name, next(tensors), next(tensors), next(tensors), self.unit_rows)

    def embed(self, rows: Tensor) -> Tensor:
        """Rows of any real dtype as the kernels take them. On the sphere, a row of no length becomes NaN."""
        if self.on_sphere:
            return self._unit(rows - self.centre).contiguous()
        return as_floats(rows)

    def embed_weights(self, weights: Tensor) -> Tensor:
        return self.constrain(weights - self.centre) if self.on_sphere else weights.contiguous()

    def constrain(self, weights: Tensor) -> Tensor:
        """Embedded weights `(..., features)` as the metric needs them: of unit length under cosine."""
        if self.name != "cosine":
            return weights
        unit = self._unit(weights)
        # A neuron whose rows cancel out has no direction; any will do.
        return torch.where(unit.isnan(), self._unit(self.spread), unit)

    def restore(self, weights: Tensor) -> Tensor:
        """Embedded weights in the input's units."""
        return weights + self.centre if self.on_sphere else weights

    def report(self, distance: Tensor) -> Tensor:
        """The kernels' distance as users know it: the chord becomes 1 - cos."""
        return distance.square() / 2 if self.name == "cosine" else distance

    def codebook(self, embedded: Tensor, grid: Grid) -> Codebook:
        return Codebook(embedded, grid, PackedMetric.around(embedded, self.name, self.stretch))

    def _unit(self, points: Tensor) -> Tensor:
        """Length 1; less for a row with missing values, as if they held their share of it."""
        stretch = self.stretch
        squares = (points * stretch).square().masked_fill_(stretch == 0, math.nan)
        return points / (squares.nanmean(-1, keepdim=True) * stretch.count_nonzero()).sqrt_()
