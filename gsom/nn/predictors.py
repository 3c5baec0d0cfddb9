"""The classifier, the regressor and the detector as modules, to export. They do not learn."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gsom.devices import moved
from gsom.errors import InputError
from gsom.grid import CPU
from gsom.maps.tasks.anomaly_score import AnomalyScore
from gsom.maps.tasks.readout import Readout
from gsom.nn import portable


class Classified(NamedTuple):
    """`(...)` classes, or places in `classes_` if they are not numbers, and `(..., classes)` shares."""

    prediction: Tensor
    probabilities: Tensor


class Scored(NamedTuple):
    """`(...)` values of `score_samples`, and whether each is an alarm."""

    score: Tensor
    alarm: Tensor


class _Predictor(nn.Module):
    """Finds the nearest neurons of `(..., features)` rows, for a readout to answer from."""

    def __init__(self, readout: Readout | AnomalyScore, searched: Tensor | None) -> None:
        super().__init__()
        codebook, self.metric = readout.map.on(CPU)
        self.numbers = torch.arange(codebook.grid.size, device=CPU) if searched is None else searched
        self.codes, self.count = codebook.weights[self.numbers], readout.neighbours
        self.eval()

    def _nearest(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.codes.shape[1]
        if x.shape[-1:] != (features,):
            raise InputError(f"the module takes a tensor of shape (..., {features}), not {tuple(x.shape)}")
        values = portable.embedded(x.reshape(-1, features), self.metric)
        place, distance = portable.nearest(values, self.codes, self.metric, self.count)
        return values, self.numbers[place].where(place >= 0, -1), distance

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move, but not a cast."""
        device = fn(self.codes.new_empty(0)).device
        vars(self).update({name: moved(part, device) for name, part in vars(self).items() if name[0] != "_"})
        return self


class ClassifierModule(_Predictor):
    """What `SOMClassifier.to_module` gives."""

    def __init__(self, readout: Readout, classes: np.ndarray) -> None:
        super().__init__(readout, readout.map.on(CPU)[0].kept if readout.neighbours == 1 else None)
        self.readout = readout
        self.classes = torch.tensor(
            classes if classes.dtype.kind in "biuf" else range(len(classes)), device=CPU
        )

    def forward(self, x: Tensor) -> Classified:
        shares = self.readout(*self._nearest(x)[1:])
        prediction = self.classes[shares.argmax(1)].reshape(x.shape[:-1])
        return portable.as_exported(
            Classified(prediction, _like(shares, x).reshape(*x.shape[:-1], len(self.classes)))
        )


class RegressorModule(_Predictor):
    """What `SOMRegressor.to_module` gives."""

    def __init__(self, readout: Readout, outputs: tuple[int, ...]) -> None:
        super().__init__(readout, readout.map.on(CPU)[0].kept if readout.neighbours == 1 else None)
        self.readout, self.outputs = readout, outputs

    def forward(self, x: Tensor) -> Tensor:
        return _like(self.readout(*self._nearest(x)[1:]), x).reshape((*x.shape[:-1], *self.outputs))


class DetectorModule(_Predictor):
    """What `SOMAnomalyDetector.to_module` gives."""

    def __init__(self, readout: AnomalyScore, offset: float) -> None:
        super().__init__(readout, readout.codebook(CPU).kept)
        self.readout, self.offset = readout, offset

    def forward(self, x: Tensor) -> Scored:
        values, neuron, distance = self._nearest(x)
        compared = (~values.isnan() & (self.metric.stretch > 0)).long().sum(1)
        score = self.readout(neuron, distance, compared).reshape(x.shape[:-1])
        return portable.as_exported(Scored(_like(score, x), score < self.offset))


def _like(result: Tensor, x: Tensor) -> Tensor:
    return result.to(torch.promote_types(x.dtype, torch.float32))
