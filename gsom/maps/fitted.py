"""A trained map at rest: everything that the model file holds, on the CPU and in the input's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError, require_choice
from gsom.grid import Grid
from gsom.kernels.search import METRICS, Codebook
from gsom.maps.space import Space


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
    space: Space
    weights: Tensor
    hits: Tensor
    means: Tensor
    thresholds: Tensor | None = None
    rows_seen: int = 0
    _ready: dict[torch.device, tuple[Codebook, Space]] = field(default_factory=dict, init=False, repr=False)

    def on(self, device: torch.device) -> tuple[Codebook, Space]:
        """The map ready to search on `device`, prepared once."""
        if device not in self._ready:
            codebook = self.space.codebook(self.space.embed_weights(self.weights), self.grid)
            kept = None if self.thresholds is None else (self.thresholds >= 0).nonzero()[:, 0].to(device)
            moved = Codebook(codebook.weights.to(device), self.grid, codebook.ruler.to(device), kept)
            self._ready[device] = moved, self.space.to(device)
        return self._ready[device]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}}  # a pickle must open without a GPU

    def to_tree(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "_ready"}
        return {**own, "grid": vars(self.grid), "space": vars(self.space)}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "FittedMap":
        """Checks every part, since the kernels trust the shapes that they are given."""
        grid, space, features = Grid(**tree["grid"]), tree["space"], np.shape(tree["weights"])[-1]
        require_choice("metric", space["metric"], METRICS)
        vectors = {name: _checked(space, name, features) for name in ("centre", "spread", "feature_weights")}
        if not ((vectors["spread"] > 0).all() and (vectors["feature_weights"] >= 0).all()):
            raise InputError("its scaling is not positive")
        fitted = cls(
            grid,
            Space(space["metric"], unit_rows=bool(space["unit_rows"]), **vectors),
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
