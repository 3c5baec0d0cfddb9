"""A trained map: everything that the model file holds, on the CPU and in the input's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.grid import Grid
from gsom.kernels.search import Codebook
from gsom.maps.metric import Metric, checked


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
        own = {name: value for name, value in vars(self).items() if name not in ("metric", "_ready")}
        return {**own, "grid": vars(self.grid), "space": self.metric.to_tree()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "FittedMap":
        """Checks every part, since the kernels trust the shapes that they are given."""
        grid, features = Grid(**tree["grid"]), np.shape(tree["weights"])[-1]
        fitted = cls(
            grid,
            Metric.from_tree(tree["space"], features),
            checked(tree, "weights", grid.size, features),
            checked(tree, "hits", grid.size),
            checked(tree, "means", grid.size, features),
            rows_seen=int(tree["rows_seen"]),
        )
        if tree["thresholds"] is None:
            return fitted
        thresholds = torch.tensor(tree["thresholds"], dtype=torch.float64).view(grid.size)
        if not (thresholds >= 0).any():
            raise InputError("all its neurons are dropped")
        return replace(fitted, thresholds=thresholds)
