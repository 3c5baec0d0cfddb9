"""A map of normal rows that flags the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import OutlierMixin
from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import make_generator, resolve_device
from gsom.errors import InputError, SettingError, require_count, require_flag, require_number
from gsom.estimators.inputs import as_sample_weight, as_table, like_input
from gsom.estimators.map_holder import MapHolder, stored
from gsom.grid import CPU
from gsom.maps.rows import Batch
from gsom.maps.tasks.anomaly_score import AnomalyScore
from gsom.maps.tasks.detector import fit_detector
from gsom.maps.train.driver import Fit
from gsom.views.layers import feature_names

_WORST = 1e30  # finite, so that ranking metrics take the score of an empty row


@dataclass(eq=False, repr=False, kw_only=True)
class SOMAnomalyDetector(OutlierMixin, MapHolder):
    """Learns normal rows, and flags the others. It scales by default.

    Args:
        {settings}
        false_alarm_rate: The share of fresh normal rows to flag.
        per_neuron: Measure each distance against its winner's own activation threshold, as the paper does.

    Attributes:
        som_: The map, trained on all but the rows held out.
        offset_: -1, the score below which a row is an alarm.

    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(500, 3))
    >>> detector = SOMAnomalyDetector().fit(normal)
    >>> detector.predict([[0, 0, 0], [0, 9, 0]]), detector.explain([[0, 9, 0]], top=1)
    (array([ 1, -1]), [['feature 1']])
    """

    false_alarm_rate: float = 0.01
    per_neuron: bool = False
    scale: str | None = "standard"

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()
    ) -> Self:
        """Train on `(rows, features)` normal rows. `listeners` follow the map kept. `y` is ignored."""
        with self._all_or_nothing():
            if self.distributed:
                raise SettingError("the detector calibrates in one process, so it cannot be distributed")
            require_number("false_alarm_rate", self.false_alarm_rate, 0, 1, exclusive=True)
            require_flag("per_neuron", self.per_neuron)
            table = as_table(self, X, reset=True)
            self._fit(table, as_sample_weight(sample_weight, len(table)), listeners)
            self.offset_, self.metadata_ = -1.0, {}
        return self

    def _fit(self, table: Tensor, given: Tensor | None, listeners: Iterable[Listener]) -> None:
        per_neuron, followers = bool(self.per_neuron), [*listeners]
        generator = make_generator(self.random_state, CPU)
        changes: dict[str, Any] = {"random_state": generator.initial_seed() % 2**63}
        changes |= {"drop_dead": True} if per_neuron else {}

        def train(rows: Tensor, weight: Tensor, followed: bool) -> Fit:
            return self._train(rows, weight, followers if followed else None, **changes)

        device, watched = resolve_device(self.device, table), bool(followers or self._listeners())
        fit, self._scorer, self._limits = fit_detector(
            table,
            given,
            self._names,
            device,
            train,
            float(self.false_alarm_rate),
            per_neuron,
            generator,
            watched,
        )
        self._adopt(fit, **changes)

    def score_samples(self, X: Any) -> Any:
        """Minus each row's anomaly score over its limit: 0 is the most normal, and below -1 is an alarm."""

        def score(batch: Batch) -> list[Tensor]:
            found, compared = self._scorer.measure(batch)
            return [found.div_(self._limits.to(found.device)[compared]).clamp_max_(_WORST).neg_()]

        table = self._table(X)
        return like_input(self._rows(self.som_.map_, table).gather(score)[0], X)

    def decision_function(self, X: Any) -> Any:
        """The score less `offset_`: negative for an alarm."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """-1 for an alarm, 1 for a normal row. A row with nothing to compare is an alarm."""
        return 2 * (self.decision_function(X) >= 0) - 1

    def explain(self, X: Any, top: int = 3) -> list[list[str]]:
        """For each row, up to `top` features that make it unusual, strongest first."""
        require_count("top", top)
        table, count = self._table(X), min(top, self.n_features_in_)

        def strongest(batch: Batch) -> list[Tensor]:
            share, feature = self._scorer.shares(batch).topk(count)
            return [feature.masked_fill_(share == 0, -1)]

        names = feature_names(self)
        found = self._rows(self.som_.map_, table).gather(strongest, table.shape[1])[0]
        return [[names[feature] for feature in row if feature >= 0] for row in found.tolist()]

    def _state(self) -> dict[str, Any]:
        own = {"remoteness": self._scorer.remoteness, "unit": self._scorer.unit, "limits": self._limits}
        return {**super()._state(), **own, "offset": self.offset_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        require_number("false_alarm_rate", self.false_alarm_rate, 0, 1, exclusive=True)
        fitted, self.offset_ = self.som_.map_, float(state["offset"])
        self._scorer = AnomalyScore(
            fitted, *(stored(state, n, fitted.grid.size) for n in ("remoteness", "unit"))
        )
        self._limits = stored(state, "limits", int(fitted.metric.feature_weights.count_nonzero()) + 1)
        if not ((self._limits > 0).all() and (self._scorer.unit >= 0).all() and self._scorer.unit.any()):
            raise InputError("its alarm limits are not positive")
