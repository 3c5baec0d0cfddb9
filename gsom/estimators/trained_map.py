"""What a trained map answers: winners, distances and the error figures."""

from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.devices import resolve_device
from gsom.errors import InputError, SettingError, require_choice, require_number
from gsom.estimators.inputs import as_sample_weight, as_table, like_input, scan
from gsom.estimators.map_settings import MapSettings
from gsom.grid import CPU, Grid
from gsom.kernels.search import Match, Wanted, distances, search
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows, near
from gsom.maps.scaling import SCALES
from gsom.maps.survey import survey, u_matrix
from gsom.team import ALONE, Team


class Matches(NamedTuple):
    """Three `(rows,)` arrays. A row with nothing to compare has -1, NaN and -1."""

    neuron: Any
    distance: Any
    runner_up: Any


class TrainedMap(MapSettings):
    """The reading half of `SOM`. All answers come from one exact search, in its metric and scaling."""

    _map: FittedMap
    history_: list[dict[str, float]]

    @property
    def weights_(self) -> np.ndarray:
        return _read_only(self._map.weights)

    @property
    def grid_(self) -> Grid:
        return self._map.grid

    @property
    def shape_(self) -> tuple[int, int]:
        return self._map.grid.shape

    @property
    def hits_(self) -> np.ndarray:
        """`(neurons,)` weight of the training rows that each neuron won."""
        return _read_only(self._map.hits)

    @property
    def center_(self) -> np.ndarray:
        return _read_only(self._map.space.centre)

    @property
    def spread_(self) -> np.ndarray:
        return _read_only(self._map.space.spread)

    @property
    def active_(self) -> np.ndarray:
        """`(neurons,)` mask, False for those that `drop_dead` dropped."""
        thresholds = self._map.thresholds
        return np.ones(self.grid_.size, bool) if thresholds is None else (thresholds >= 0).numpy()

    @property
    def thresholds_(self) -> np.ndarray | None:
        """With `drop_dead`, each neuron's distance to its farthest training row; NaN if it was dropped."""
        return None if self._map.thresholds is None else _read_only(self._map.thresholds)

    def predict(self, X: Any) -> Any:
        """The winner of each row; -1 for a row with nothing to compare."""
        return like_input(self._winners(self._table(X)), X)

    def match(self, X: Any) -> Matches:
        """Each row's winner, the distance to it, and the second nearest neuron."""
        neuron, distance = self._search(self._table(X), Wanted.RUNNER_UP)
        nearest = self._map.space.report(distance[:, 0]).where(neuron[:, 0] >= 0, torch.nan)
        return Matches(*(like_input(part.contiguous(), X) for part in (neuron[:, 0], nearest, neuron[:, 1])))

    def recognizes(self, X: Any) -> Any:
        """Whether each row lies within its winner's activation threshold."""
        neuron, distance, _ = map(torch.as_tensor, self.match(X))
        if self._map.thresholds is None:
            raise SettingError("activation thresholds are set by a fit with drop_dead=True")
        limit = self._map.thresholds.to(neuron.device)[neuron]
        return like_input(distance <= limit * (1 + 1e-9) + 1e-12, X)  # devices round differently

    def quality(self, X: Any, sample_weight: Any = None) -> dict[str, float]:
        """`quantization_error`, `topographic_error` and `dead_neurons`, from one pass."""
        table = self._table(X)
        rows = self._rows(table, as_sample_weight(sample_weight, len(table)))
        found = survey(rows.batches(), *self._map.on(rows.device))
        if not found.wins.any():
            raise InputError("X has no row to compare: every row is empty")
        return {name: value for name, value in found.figures().items() if "/" not in name}

    def quantization_error(self, X: Any, sample_weight: Any = None) -> float:
        """The mean distance to the winner."""
        return self.quality(X, sample_weight)["quantization_error"]

    def topographic_error(self, X: Any, sample_weight: Any = None) -> float:
        """The share of rows whose two nearest neurons are not adjacent."""
        return self.quality(X, sample_weight)["topographic_error"]

    def dead_neurons(self, X: Any, sample_weight: Any = None) -> int:
        """How many neurons win no row."""
        return int(self.quality(X, sample_weight)["dead_neurons"])

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the quantization error, so that higher is better."""
        return -self.quantization_error(X, sample_weight)

    def u_matrix(self) -> np.ndarray:
        """`(rows, cols)` mean distance from each neuron to those adjacent."""
        check_is_fitted(self)
        return u_matrix(*self._map.on(CPU)).view(self.shape_).numpy()

    def _table(self, X: Any) -> Tensor:
        check_is_fitted(self)
        return as_table(self, X, reset=False)

    def _rows(self, table: Tensor, weight: Tensor | None = None, team: Team = ALONE) -> Rows:
        device = resolve_device(self.device, table)
        table = near(table, device)
        gaps = any(team.poll(scan(table, getattr(self, "feature_names_in_", None))))
        return Rows(table, weight, self._map.on(device)[1], gaps, team)

    def _search(self, table: Tensor, wanted: Wanted) -> Match:
        rows = self._rows(table)
        codebook, _ = self._map.on(rows.device)
        return Match(*rows.gather(lambda batch: search(batch.values, codebook, wanted, batch.gaps)))

    def _winners(self, table: Tensor) -> Tensor:
        rows = self._rows(table)
        codebook, _ = self._map.on(rows.device)
        return rows.gather(
            lambda batch: [search(batch.values, codebook, Wanted.WINNER, batch.gaps).neuron[:, 0]]
        )[0]

    def _distances(self, table: Tensor) -> Tensor:
        rows, dtype = self._rows(table), torch.float32 if table.dtype == torch.float32 else torch.float64
        codebook, space = self._map.on(rows.device)
        found = rows.gather(
            lambda batch: [space.report(distances(batch.values, codebook, batch.gaps, dtype))],
            codebook.grid.size,
        )[0]
        if codebook.kept is not None:
            found[:, torch.from_numpy(~self.active_).to(found.device)] = torch.inf
        return found

    def _state(self) -> dict[str, Any]:
        return {"map": self._map.to_tree(), "history": self.history_}

    def _restore(self, state: dict[str, Any]) -> None:
        require_choice("scale", self.scale, SCALES)
        self._map, self.history_ = (
            FittedMap.from_tree(state["map"]),
            [dict(line) for line in state["history"]],
        )
        for line in self.history_:
            for name in ("epoch", "quantization_error", "topographic_error", "dead_neurons"):
                require_number(f"{name} in its history", line[name])
        if self._map.weights.shape[1] != self.n_features_in_:
            raise InputError(f"its weights do not have {self.n_features_in_} features")


def _read_only(tensor: Tensor) -> np.ndarray:
    """The search keeps its own packed copy, which an edit in place would leave behind."""
    array = tensor.numpy()
    array.flags.writeable = False
    return array
