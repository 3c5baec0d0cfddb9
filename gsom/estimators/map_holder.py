"""What the classifier, the regressor and the detector share: a fitted map in `som_`."""

from typing import Any, Self

import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.estimators.base import from_tree
from gsom.estimators.map_estimator import MapEstimator
from gsom.estimators.som import SOM
from gsom.maps.fitted import FittedMap
from gsom.maps.train.driver import Fit
from gsom.maps.train.settings import settings_of


class MapHolder(MapEstimator):
    """An estimator that takes every setting of `SOM`, and answers from the map that it trains with them."""

    som_: SOM
    metadata_: dict[str, Any]

    @property
    def validation_(self) -> dict[str, float] | None:
        """The map's errors on rows that it had not learnt from, as in `SOM`."""
        return self.som_.validation_

    def _adopt(self, fit: Fit, **changes: Any) -> None:
        """Keep the map that `_train` gave with these `changes`, as a `SOM` that knows our column names."""
        self.som_ = SOM(**{**settings_of(self), **changes}).adopt(fit.map, fit.history)
        self.som_.encoder_, self.som_.device_ = self.encoder_, fit.device

    def _hold(self, fitted: FittedMap) -> None:
        """Keep a later state of the map in a new `SOM`, so that copies of this estimator keep theirs."""
        self.som_ = _twin(self.som_)
        self.som_.map_ = fitted

    def __copy__(self) -> Self:
        return _twin(self)

    def _state(self) -> dict[str, Any]:
        return {"som": self.som_.to_tree()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.som_ = from_tree(state["som"])
        if not isinstance(self.som_, SOM) or self.som_.encoder_.width != self.encoder_.width:
            raise InputError(f"it holds no map of {self.encoder_.width} features")


def _twin[Model](model: Model) -> Model:
    """A shallow copy. `copy.copy` would go by the pickled state, for which a map first finds its clusters."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    return twin


def stored(state: dict[str, Any], name: str, *shape: int) -> Tensor:
    """A float64 part of a model file, checked. A side of -1 may be of any length."""
    tensor = torch.tensor(state[name], dtype=torch.float64)
    fits = tensor.ndim == len(shape) and all(n in (-1, m) for n, m in zip(shape, tensor.shape, strict=True))
    if not (fits and tensor.numel() and tensor.isfinite().all()):
        raise InputError(f"its {name} must be finite and fit its map")
    return tensor
