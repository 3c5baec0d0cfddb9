"""What the classifier, the regressor and the detector share: a fitted map in `som_`."""

from collections.abc import Iterable
from typing import Any

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.errors import InputError
from gsom.estimators.base import from_tree
from gsom.estimators.inputs import as_table
from gsom.estimators.map_settings import MapSettings
from gsom.estimators.som import SOM
from gsom.records import Listener


class MapHolder(MapSettings):
    """An estimator that takes every setting of `SOM`, and answers from the map that it trains with them."""

    som_: SOM
    metadata_: dict[str, Any]

    def _train(
        self, table: Tensor, weight: Tensor | None, listeners: Iterable[Listener] = (), **changes: Any
    ) -> tuple[SOM, Tensor]:
        """A map of `table` that knows our column names, and the winner of each row."""
        som = SOM(**{**self._map_settings(), **changes})
        som.n_features_in_, som.metadata_ = self.n_features_in_, {}
        if hasattr(self, "feature_names_in_"):
            som.feature_names_in_ = self.feature_names_in_
        return som, som._fit(table, weight, listeners)

    def _table(self, X: Any) -> Tensor:
        check_is_fitted(self)
        self.som_.device = self.device  # which may have been set since the fit
        return as_table(self, X, reset=False)

    def _winners(self, X: Any) -> Tensor:
        table = self._table(X)
        return self.som_._winners(table)

    def _state(self) -> dict[str, Any]:
        return {"som": self.som_._to_tree()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.som_ = from_tree(state["som"])
        if not isinstance(self.som_, SOM) or self.som_.n_features_in_ != self.n_features_in_:
            raise InputError(f"it holds no map of {self.n_features_in_} features")


def stored(state: dict[str, Any], name: str, *shape: int) -> Tensor:
    """A float64 part of a model file, checked. A side of -1 may be of any length."""
    tensor = torch.tensor(state[name], dtype=torch.float64)
    fits = tensor.ndim == len(shape) and all(n in (-1, m) for n, m in zip(shape, tensor.shape, strict=True))
    if not (fits and tensor.numel() and tensor.isfinite().all()):
        raise InputError(f"its {name} must be finite and fit its map")
    return tensor
