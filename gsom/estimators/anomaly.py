"""A map of normal rows that flags the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from sklearn.base import OutlierMixin

from gsom.errors import require_number
from gsom.estimators.inputs import as_sample_weight, as_table, like_input
from gsom.estimators.map_holder import MapHolder
from gsom.kernels.search import Wanted
from gsom.records import Listener


@dataclass(eq=False, repr=False, kw_only=True)
class SOMAnomalyDetector(OutlierMixin, MapHolder):
    """Flags rows that lie far from a map of normal rows."""

    false_alarm_rate: float = 0.01
    per_neuron: bool = False
    scale: str | None = "standard"

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()
    ) -> Self:
        with self._all_or_nothing():
            require_number("false_alarm_rate", self.false_alarm_rate, 0, 1, exclusive=True)
            table = as_table(self, X, reset=True)
            weight = as_sample_weight(sample_weight, len(table))
            held = torch.arange(len(table)) % 4 == 3
            self.som_, _ = self._train(table[~held], None if weight is None else weight[~held], listeners)
            self.offset_ = float(self._scores(table[held]).quantile(self.false_alarm_rate))
            self.metadata_: dict[str, Any] = {}
        return self

    def _scores(self, table: torch.Tensor) -> torch.Tensor:
        distance = self.som_._search(table, Wanted.WINNER).distance[:, 0]
        return -(distance / (~table.isnan()).double().mean(1).sqrt()).clamp_max(1e30)

    def score_samples(self, X: Any) -> Any:
        return like_input(self._scores(self._table(X)), X)

    def decision_function(self, X: Any) -> Any:
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        return 2 * (self.decision_function(X) >= 0) - 1

    def explain(self, X: Any, top: int = 3) -> list[list[str]]:
        table, fitted = self._table(X), self.som_._map
        away = ((table - fitted.weights[self._winners(X)]) * fitted.space.stretch).abs().nan_to_num()
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(table.shape[1])])
        return [[names[n] for n in row] for row in away.argsort(1, descending=True)[:, :top].tolist()]

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "offset": self.offset_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.offset_ = float(state["offset"])
