"""A trained map: everything that the model file holds, on the CPU and in the input's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.grid import Grid
from gsom.kernels.search import Codebook
from gsom.maps.metric import Metric


@dataclass(frozen=True)
class FittedMap:
    """All tensors are float64.

    Attributes:
        weights: `(neurons, features)`.
        hits: `(neurons,)` weight of the training rows that each neuron won.
        means: `(neurons, features)` mean of those rows; the neuron's weights where there were none.
        thresholds: `(neurons,)` distance to each neuron's farthest row, NaN for a dropped neuron; or None.
        rows_seen: How many rows it has learnt from.
    """

    grid: Grid
    metric: Metric
    weights: Tensor
    hits: Tensor
    means: Tensor
    thresholds: Tensor | None = None
    rows_seen: int = 0
    _ready: dict[torch.device, tuple[Codebook, Metric]] = field(default_factory=dict, init=False, repr=False)

    def on(self, device: torch.device) -> tuple[Codebook, Metric]:
        """The map ready to search on `device`, prepared once."""
        if device not in self._ready:
            codebook = self.metric.codebook(self.metric.embed_weights(self.weights), self.grid)
            kept = None if self.thresholds is None else (self.thresholds >= 0).nonzero()[:, 0].to(device)
            moved = Codebook(codebook.weights.to(device), self.grid, codebook.metric.to(device), kept)
            self._ready[device] = moved, self.metric.to(device)
        return self._ready[device]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}}  # a pickle must open without a GPU

    def to_tree(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "_ready"}
        metric = dict(vars(own.pop("metric")))
        return {**own, "grid": vars(self.grid), "space": {"metric": metric.pop("name"), **metric}}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "FittedMap":
        """Checks every part, since the kernels trust the shapes that they are given."""
        grid, metric, features = Grid(**tree["grid"]), tree["space"], np.shape(tree["weights"])[-1]
        vectors = {name: _checked(metric, name, features) for name in ("centre", "spread", "feature_weights")}
        if not ((vectors["spread"] > 0).all() and (vectors["feature_weights"] >= 0).all()):
            raise InputError("its scaling is not positive")
        fitted = cls(
            grid,
            Metric(metric["metric"], unit_rows=bool(metric["unit_rows"]), **vectors),
            _checked(tree, "weights", grid.size, features),
            _checked(tree, "hits", grid.size),
            _checked(tree, "means", grid.size, features),
            rows_seen=int(tree["rows_seen"]),
        )
        if tree["thresholds"] is None:
            return fitted
        thresholds = torch.tensor(tree["thresholds"], dtype=torch.float64).view(grid.size)
        if not (thresholds >= 0).any():
            raise InputError("all its neurons are dropped")
        return replace(fitted, thresholds=thresholds)


def _checked(tree: dict[str, Any], name: str, *shape: int) -> Tensor:
    tensor = torch.tensor(tree[name], dtype=torch.float64)
    if tensor.shape != shape or not tensor.isfinite().all():
        raise InputError(f"its {name} must be finite and of shape {shape}, not {tuple(tensor.shape)}")
    return tensor
