"""How the classifier and the regressor answer: a mean of the labels that a row's nearest neurons hold."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gsom.errors import InputError, require_count, require_number
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import checked
from gsom.maps.rows import Batch
from gsom.maps.tasks.nearest import nearest_neurons

_TINY = 1e-30


@dataclass(frozen=True)
class Readout:
    """Tables have one more line than there are neurons. It is the answer for all rows together, which is
    what a row with nothing to compare, whose neurons are -1, picks out.

    Attributes:
        map: The map whose neurons are searched.
        values: `(neurons + 1, outputs)` share of each class, or mean of each value, among a neuron's rows.
        mass: `(neurons + 1, 1)` weight of those rows; a column for each output, if their labels differ.
        neighbours: How many of a row's nearest neurons are blended.
        smoothing: How slowly their say falls off, from the nearest to the last.
        reach: The most that the last one's squared distance counts as exceeding the nearest one's. It keeps
            the neurons of the bulk from outvoting that of a small group far away.
        prior: The weight of rows that the overall answer counts as.
    """

    map: FittedMap
    values: Tensor
    mass: Tensor
    neighbours: int = 1
    smoothing: float = 0.0
    reach: float = 0.0
    prior: float = 0.0

    def __call__(self, neuron: Tensor, distance: Tensor) -> Tensor:
        """`(rows, outputs)` answers, from `(rows, neighbours)` neurons and distances, nearest first."""
        values, mass = self.values.to(neuron.device), self.mass.to(neuron.device)
        if self.neighbours == 1:
            own, weight = values[neuron[:, 0]], mass[neuron[:, 0]]
            return own + (values[-1] - own) * (self.prior / (weight + self.prior))
        weight = self.say(neuron, distance)[:, :, None] * mass[neuron]
        return ((weight * values[neuron]).sum(1) + self.prior * values[-1]) / (weight.sum(1) + self.prior)

    def say(self, neuron: Tensor, distance: Tensor) -> Tensor:
        """`(rows, neighbours)` weights that fall from 1 for the nearest neuron to 0 for the last."""
        squared = torch.where(neuron >= 0, distance, 0.0) ** 2
        excess = torch.where(squared > squared[:, :1], squared - squared[:, :1], 0.0)  # both may be infinite
        curve = torch.exp(-excess / (self.smoothing * excess[:, -1:].clamp(max=self.reach)).clamp_min(_TINY))
        # Clamped, since ONNX's optimizer drops the addition of so small a number.
        return (curve - curve[:, -1:]).clamp_min(_TINY) / (1 - curve[:, -1:]).clamp_min(_TINY)

    def match(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`(rows, neighbours)` nearest neurons and their distances."""
        return nearest_neurons(
            batch.values, self.map.on(batch.values.device)[0], self.neighbours, batch.missing
        )

    @property
    def width(self) -> int:
        """The values that answering holds for each row, to size a chunk by."""
        return self.neighbours * (self.values.shape[1] + 4)

    def to_tree(self) -> dict[str, Any]:
        return {
            **{name: value for name, value in vars(self).items() if name != "map"},
            "weights": self.map.weights,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any], fitted: FittedMap) -> Readout:
        """`fitted` is the map that the estimator holds. Ours may differ from it in its weights."""
        lines, outputs = fitted.grid.size + 1, tree["values"].shape[1]
        mass = checked(tree, "mass", lines, 1 if tree["mass"].shape[1] == 1 else outputs)
        if not (mass > 0).all():
            raise InputError("a neuron of it holds no label")
        require_count("its count of neighbours", tree["neighbours"], 1, fitted.grid.size)
        for name in ("smoothing", "reach", "prior"):
            require_number(f"its {name}", tree[name])
        return cls(
            replace(fitted, weights=checked(tree, "weights", *fitted.weights.shape)),
            checked(tree, "values", lines, outputs),
            mass,
            **{name: tree[name] for name in ("neighbours", "smoothing", "reach", "prior")},
        )
