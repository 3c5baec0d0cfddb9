"""How a map compares rows: the metric, the stored scaling and the feature weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsom.errors import InputError, require_choice
from gsom.features.values import as_floats
from gsom.grid import Grid
from gsom.kernels.search import METRICS, Codebook, PackedMetric

_VECTORS = ("centre", "spread", "feature_weights")


class Tails(NamedTuple):
    """The features with heavy tails, which are compared as `origin + knee * asinh((x - origin) / knee)`.

    That is x itself near `origin`, and its logarithm from a few knees out. Each tensor is `(columns,)`.
    """

    columns: Tensor
    origin: Tensor
    knee: Tensor

    def through(self, curve: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        bent = self.origin + self.knee * curve(
            (points.index_select(-1, self.columns) - self.origin) / self.knee
        )
        return points.index_copy(-1, self.columns, bent.to(points.dtype))


@dataclass(frozen=True)
class Metric:
    """Scaling is part of the distance, so rows and weights stay in the input's units and no copy is made.

    The exceptions are `embed`ded a chunk at a time: heavy tails are compressed, and for unit length the
    kernels see `(x - centre) / length`.

    Attributes:
        name: "euclidean", "cosine", "manhattan" or "chebyshev".
        centre, spread: `(features,)` float64; a scaled value is `(compress(x) - centre) / spread`.
        feature_weights: `(features,)` float64; how many times each feature counts.
        unit_rows: Whether rows are scaled to length 1. The cosine metric does so too.
        tails: The features that are compressed, if any are.
    """

    name: str
    centre: Tensor
    spread: Tensor
    feature_weights: Tensor
    unit_rows: bool = False
    tails: Tails | None = None

    def __post_init__(self) -> None:
        require_choice("metric", self.name, METRICS)

    @classmethod
    def unscaled(cls, features: int, name: str = "euclidean", *, unit_rows: bool = False) -> Metric:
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

    @property
    def keeps_units(self) -> bool:
        """Whether embedded rows and weights are in the input's units."""
        return self.tails is None and not self.on_sphere

    def to(self, device: torch.device) -> Metric:
        if self.centre.device == device:
            return self
        centre, spread, weights = torch.stack([self.centre, self.spread, self.feature_weights]).to(device)
        tails = self.tails and Tails(*(each.to(device) for each in self.tails))
        return Metric(self.name, centre, spread, weights, self.unit_rows, tails)

    def compress(self, points: Tensor) -> Tensor:
        """Floating `(..., features)` points with heavy tails drawn in; themselves if there are none."""
        return points if self.tails is None else self.tails.through(torch.asinh, points)

    def expand(self, points: Tensor) -> Tensor:
        """The inverse of `compress`."""
        return points if self.tails is None else self.tails.through(torch.sinh, points)

    def embed(self, rows: Tensor) -> Tensor:
        """Rows of any real dtype as the kernels take them. On the sphere, a row of no length becomes NaN."""
        rows = self.compress(as_floats(rows))
        return self._unit(rows - self.centre).contiguous() if self.on_sphere else rows

    def embed_weights(self, weights: Tensor) -> Tensor:
        weights = self.compress(weights)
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
        return self.expand(weights + self.centre if self.on_sphere else weights)

    def report(self, distance: Tensor) -> Tensor:
        """The kernels' distance as users know it: the chord becomes 1 - cos."""
        return distance.square() / 2 if self.name == "cosine" else distance

    def codebook(self, embedded: Tensor, grid: Grid) -> Codebook:
        return Codebook(embedded, grid, PackedMetric.around(embedded, self.name, self.stretch))

    def to_tree(self) -> dict[str, Any]:
        vectors = {name: getattr(self, name) for name in _VECTORS}
        tails = self.tails and self.tails._asdict()
        return {"metric": self.name, **vectors, "unit_rows": self.unit_rows, "tails": tails}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], features: int) -> Metric:
        """Checks every part, since the kernels trust the shapes that they are given."""
        centre, spread, weights = (checked(tree, name, features) for name in _VECTORS)
        if not ((spread > 0).all() and (weights >= 0).all()):
            raise InputError("its scaling is not positive")
        tails = None
        if (saved := tree.get("tails")) is not None:
            columns, origin, knee = (checked(saved, name, len(saved["columns"])) for name in Tails._fields)
            if not ((knee > 0) & (columns >= 0) & (columns < features)).all():
                raise InputError("its heavy tails do not fit its features")
            tails = Tails(columns.long(), origin, knee)
        return cls(tree["metric"], centre, spread, weights, bool(tree["unit_rows"]), tails)

    def _unit(self, points: Tensor) -> Tensor:
        """Length 1; less for a row with missing values, as if they held their share of it."""
        stretch = self.stretch
        squares = (points * stretch).square().masked_fill_(stretch == 0, math.nan)
        return points / (squares.nanmean(-1, keepdim=True) * stretch.count_nonzero()).sqrt_()


def checked(tree: dict[str, Any], name: str, *shape: int) -> Tensor:
    """A float64 part of a model file, which must be finite and of this shape."""
    tensor = torch.tensor(tree[name], dtype=torch.float64)
    if tensor.shape != shape or not tensor.isfinite().all():
        raise InputError(f"its {name} must be finite and of shape {shape}, not {tuple(tensor.shape)}")
    return tensor
