"""A trained map, on the CPU and in the input's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.grid import Grid
from gsom.kernels.search import Codebook
from gsom.maps.fingerprint import fingerprint
from gsom.maps.metric import Metric, checked
from gsom.maps.sample import Sample


@dataclass(frozen=True)
class FittedMap:
    """All tensors are float64.

    Attributes:
        weights: `(neurons, features)`.
        hits: `(neurons,)` weight of the training rows that each neuron won.
        means: `(neurons, features)` mean of those rows; the neuron's weights where there were none.
        thresholds: `(neurons,)` distance to each neuron's farthest row, NaN for a dropped neuron; or None.
        rows_seen: How many rows it has learnt from.
        recent: `(neurons, features + 2)` what `partial_fit` remembers of the latest batches; or None.
        sample: Some of its rows, to find clusters from. A loaded map has none.
        derived: What has been worked out from this map, by name. A changed map starts with none.
    """

    grid: Grid
    metric: Metric
    weights: Tensor
    hits: Tensor
    means: Tensor
    thresholds: Tensor | None = None
    rows_seen: int = 0
    recent: Tensor | None = None
    sample: Sample | None = field(default=None, repr=False)
    derived: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _ready: dict[torch.device, tuple[Codebook, Metric]] = field(default_factory=dict, init=False, repr=False)

    def on(self, device: torch.device) -> tuple[Codebook, Metric]:
        """The map ready to search on `device`, prepared once."""
        if device not in self._ready:
            codebook = self.metric.codebook(self.metric.embed_weights(self.weights), self.grid)
            kept = None if self.thresholds is None else (self.thresholds >= 0).nonzero()[:, 0].to(device)
            moved = Codebook(codebook.weights.to(device), self.grid, codebook.metric.to(device), kept)
            self._ready[device] = moved, self.metric.to(device)
        return self._ready[device]

    @property
    def mass(self) -> Tensor:
        """`hits`, or 1 for each neuron of a map that has seen no rows."""
        return self.hits if self.hits.any() else torch.ones_like(self.hits)

    def remembered(self) -> Sample:
        """The sample; or, if there is none, each neuron's mean row, standing for all of its rows."""
        if self.sample is not None:
            return self.sample
        won = self.mass > 0
        return Sample(self.means[won], torch.ones_like(self.mass[won]), self.mass[won])

    def fingerprint(self) -> np.ndarray | None:
        """Short hashes of a few training rows; None for a map that has seen none, or from an old file."""
        if "fingerprint" not in self.derived and self.sample is not None:
            self.derived["fingerprint"] = fingerprint(self.sample)
        return self.derived.get("fingerprint")

    def __getstate__(self) -> dict[str, Any]:
        self.fingerprint()  # while the sample is at hand
        return {**vars(self), "sample": None, "_ready": {}}  # a pickle holds no rows, and needs no GPU

    def to_tree(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name)
            for name in ("weights", "hits", "means", "thresholds", "rows_seen", "recent")
        }
        return {**own, "grid": vars(self.grid), "space": self.metric.to_tree(), "seen": self.fingerprint()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> FittedMap:
        """Checks every part, since the kernels trust the shapes that they are given."""
        grid, features = Grid(**tree["grid"]), np.shape(tree["weights"])[-1]
        fitted = cls(
            grid,
            Metric.from_tree(tree["space"], features),
            checked(tree, "weights", grid.size, features),
            checked(tree, "hits", grid.size),
            checked(tree, "means", grid.size, features),
            rows_seen=int(tree["rows_seen"]),
            recent=None if tree.get("recent") is None else checked(tree, "recent", grid.size, features + 2),
        )
        if tree["thresholds"] is not None:
            thresholds = torch.tensor(tree["thresholds"], dtype=torch.float64).view(grid.size)
            if not (thresholds >= 0).any():
                raise InputError("all its neurons are dropped")
            fitted = replace(fitted, thresholds=thresholds)
        if tree.get("seen") is not None:
            fitted.derived["fingerprint"] = checked(tree, "seen", len(tree["seen"])).int().numpy()
        return fitted
