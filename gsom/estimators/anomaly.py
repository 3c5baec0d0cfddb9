"""A map of normal rows that flags the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.callbacks import Listener, listening
from gsom.devices import make_generator
from gsom.errors import InputError, SettingError, require_choice, require_count, require_flag, require_number
from gsom.estimators.inputs import as_sample_weight, as_table, like_input
from gsom.estimators.map_holder import MapHolder, stored
from gsom.features.values import scan
from gsom.grid import CPU
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch
from gsom.maps.scaling import SCALES, weights_without_wild_rows
from gsom.maps.tasks.anomaly_score import NEARBY, AnomalyScore
from gsom.maps.tasks.detector import fit_detector
from gsom.maps.tasks.monitor import WARM_UP, Job, Monitor
from gsom.maps.train.driver import Fit
from gsom.maps.train.settings import grid_for, settings_of, train_config
from gsom.types import Array, Data, Values

_EXPECTED_STREAM = 400  # rows that a stream's shape is chosen for: a 10 x 10 map


class Alarms[Array: (np.ndarray, Tensor) = np.ndarray](NamedTuple):
    """What `SOMAnomalyDetector.follow` says of each row, before it learns it.

    Attributes:
        score: `(rows,)` scores. Higher is more normal, 0 is the highest, and below -1 is an alarm.
        alarm: `(rows,)` booleans.
        columns: With `top`, the columns behind each alarm, strongest first, and an empty list for each other
            row. Without, None.
    """

    score: Array
    alarm: Array
    columns: list[list[str]] | None


@dataclass(eq=False, repr=False, kw_only=True)
class SOMAnomalyDetector(OutlierMixin, MapHolder):
    """Learns normal rows, from a table or a stream, and flags the others. It scales by default.

    Args:
        {settings}
        false_alarm_rate: The share of fresh normal rows to flag.
        per_neuron: Measure each distance against its BMU's activation threshold, as Mahdi, Shyshatskyi
            et al. (2022) do.

    Attributes:
        som_: The map, trained on all but the rows held out.
        offset_: -1, the score below which a row is an alarm.
        readout_: The neurons that are searched, and the tables that turn a row's BMU into its score.
        device_: Where it trained.

    Examples:
        >>> import numpy as np
        >>> normal = np.random.default_rng(0).normal(size=(500, 3))
        >>> detector = SOMAnomalyDetector().fit(normal)
        >>> detector.predict([[0, 0, 0], [0, 9, 0]]), detector.explain([[0, 9, 0]], top=1)
        (array([ 1, -1]), [['feature 1']])
        >>> detector.follow([[0, 0, 0], [0, 9, 0]]).alarm
        array([False,  True])
    """

    false_alarm_rate: float = 0.01
    per_neuron: bool = False
    scale: str | None = "standard"

    # A table

    def fit(
        self, X: Data[Array], y: object = None, sample_weight: Values | None = None, *,
        listeners: Iterable[Listener] = (),
    ) -> Self:  # fmt: skip
        """Train the map, and set the alarm limit on rows held out. A fit that fails changes nothing.

        Args:
            X: `(rows, features)` normal rows.
            y: Ignored.
            sample_weight: `(rows,)` weights. Whole numbers count as repeats.
            listeners: Each gets a record after every epoch of the map that is kept.

        Returns:
            This estimator, fitted.
        """
        with self._fitting(listeners) as followers:
            self._require_settings()
            table = self._training_table(X)
            weight, per_neuron = as_sample_weight(sample_weight, len(table)), bool(self.per_neuron)
            # Held out, a row with a wild cell would set the limit.
            scan(table, self._names)
            plain, learnt = torch.tensor(self.encoder_.own_scale), self.scale_ in ("standard", "robust")
            weight = weights_without_wild_rows(table, weight, learnt, plain)
            generator = make_generator(self.random_state, CPU)
            changes: dict[str, Any] = {"random_state": generator.initial_seed() % 2**63}
            changes |= {"drop_dead": True} if per_neuron else {}

            def train(rows: Tensor, weight: Tensor, followed: bool) -> Fit:
                return self._train(rows, weight, followers if followed else None, **changes)

            rate, watched = float(self.false_alarm_rate), bool(followers or self._listeners())
            fit, self.readout_ = fit_detector(
                table, weight, self._names, train, rate, per_neuron, generator, watched
            )
            self._adopt(fit, **changes)
            self._monitor: Monitor | None = None
            self.offset_, self.metadata_ = -1.0, {}
        return self

    def _require_settings(self) -> None:
        if self.distributed:
            raise SettingError("the detector calibrates in one process, so it cannot be distributed")
        require_number("false_alarm_rate", self.false_alarm_rate, 0, 1, exclusive=True)
        require_flag("per_neuron", self.per_neuron)

    # A stream

    def follow(self, X: Data[Array], *, top: int = 0, listeners: Iterable[Listener] = ()) -> Alarms[Array]:
        """Score each row of a stream, and then learn it. A call that fails changes nothing.

        The answers do not depend on how the stream is cut into calls. A detector that is not fitted starts
        its map on the first 100 rows, which score 0. The limit then follows the stream's latest rows.

        Args:
            X: `(rows, features)` next rows, in order.
            top: How many columns to name for each alarm.
            listeners: Each gets a record whenever a block of rows has been learnt.

        Returns:
            Each row's score, whether it is an alarm, and the columns behind it.
        """
        with self._all_or_nothing():
            require_count("top", top, 0)
            monitor, table = self._monitor_and_table(X)
            scan(table, self._names)
            followers = [*self._listeners(), *listeners]
            with listening(followers, None, settings_of(self) if followers else {}) as tell:
                encoder, top = getattr(self, "_encoder", None), min(top, self.n_features_in_)
                job = Job(self, encoder, self._start, self._causes, top, tell if followers else None)
                self._monitor, (score, causes) = monitor.advance(table, job)
            if (scorer := self._monitor.scorer) is not None and scorer is not monitor.scorer:
                self.readout_ = scorer
                self._hold(scorer.map)
        return Alarms(like_input(score, X), like_input(score < -1, X), self._named(causes) if top else None)

    def partial_fit(self, X: Data[Array], y: object = None, *, listeners: Iterable[Listener] = ()) -> Self:
        """Learn the next rows of a stream as `follow` does, without giving their scores.

        Args:
            X: `(rows, features)` next rows, in order.
            y: Ignored.
            listeners: Each gets a record whenever a block of rows has been learnt.

        Returns:
            This estimator.
        """
        self.follow(X, listeners=listeners)
        return self

    @property
    def n_rows_seen_(self) -> int:
        """How many rows `follow` and `partial_fit` have been given since the start or the last `fit`."""
        return 0 if self._monitor is None else self._monitor.rows_seen

    def _monitor_and_table(self, X: object) -> tuple[Monitor, Tensor]:
        monitor = getattr(self, "_monitor", None)
        if monitor is not None and monitor.limit.rate == self.false_alarm_rate:
            return monitor, self._table(X)
        self._require_settings()
        if monitor is not None:
            return monitor.at_rate(float(self.false_alarm_rate)), self._table(X)
        if self.per_neuron or self.drop_dead:
            raise SettingError(
                "per_neuron and drop_dead need the thresholds of a fit, so they cannot follow a stream"
            )
        if self.algorithm != "batch":
            raise SettingError("follow learns a block of rows at a time, so it needs algorithm='batch'")
        if (scorer := getattr(self, "readout_", None)) is None:
            table = as_table(self, X, reset=True)
            # A bad setting is refused now, and not when the warm-up ends.
            metric = Metric.unscaled(table.shape[1], self.metric)
            require_choice("scale", self.scale, SCALES)
            train_config(self, grid_for(self, _EXPECTED_STREAM, table.shape[1]), metric)
            self.offset_, self.metadata_ = -1.0, getattr(self, "metadata_", {})
        else:
            table = self._table(X)
        seed = make_generator(self.random_state, CPU).initial_seed() % 2**63
        return Monitor.begin(scorer, table.shape[1], float(self.false_alarm_rate), seed), table

    def _start(self, rows: Tensor, seed: int) -> FittedMap:
        changes: dict[str, Any] = {
            "shape": grid_for(self, _EXPECTED_STREAM, rows.shape[1]).shape,
            "random_state": seed,
        }
        self._adopt(fit := self._train(rows, None, None, device="cpu", **changes), **changes)
        return fit.map

    # Scores

    def score_samples(self, X: Data[Array]) -> Array:
        """Score each row: minus its anomaly score over the limit.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` scores. 0 is the most normal, and below -1 is an alarm.
        """
        table, scorer = self._table(X), self._ready()
        found = self._rows(scorer.map, table).gather(
            lambda batch: [scorer(*scorer.match(batch), scorer.compared_features(batch))]
        )
        return like_input(found[0], X)

    def decision_function(self, X: Data[Array]) -> Array:
        """Score each row so that the limit is at 0.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` scores less `offset_`: negative for an alarm.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Data[Array]) -> Array:
        """Flag the unusual rows. A row with nothing to compare is an alarm.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` verdicts: -1 for an alarm, and 1 for a normal row.
        """
        return 2 * (self.decision_function(X) >= 0) - 1

    def explain(self, X: Data[Array], top: int = 3) -> list[list[str]]:
        """Name the columns that make each row unusual.

        Args:
            X: `(rows, features)` rows.
            top: The most columns to name for a row.

        Returns:
            For each row, its columns' names, strongest first.
        """
        require_count("top", top)
        table, scorer, count = self._table(X), self._ready(), min(top, self.n_features_in_)
        rows = self._rows(scorer.map, table)
        return self._named(rows.gather(lambda batch: [self._causes(scorer, batch, count)], table.shape[1])[0])

    def _causes(self, scorer: AnomalyScore, batch: Batch, count: int) -> Tensor:
        shares, encoder = scorer.shares(batch), self.encoder_
        if encoder.width > len(encoder.names):
            owner = torch.tensor(encoder.owner, device=shares.device)
            shares = torch.segment_reduce(shares.T.square(), "sum", lengths=owner.bincount()).T
        share, column = shares.topk(count)
        return column.masked_fill_(share == 0, -1)

    def _named(self, causes: Tensor) -> list[list[str]]:
        names = self.encoder_.names
        return [[names[column] for column in row if column >= 0] for row in causes.tolist()]

    def to_module(self) -> torch.nn.Module:
        """Make a `torch.nn.Module` of the model, with its scaling inside, for `torch.export` or ONNX.

        Returns:
            A module that takes `(..., features)` numbers, and gives each row's `score` and `alarm`.
        """
        from gsom.nn.predictors import DetectorModule

        check_is_fitted(self)
        return DetectorModule(self._ready(), self.offset_)

    def _ready(self) -> AnomalyScore:
        if not hasattr(self, "readout_"):
            raise NotFittedError(
                f"the detector has seen {self.n_rows_seen_} rows, and starts its map on {WARM_UP}"
            )
        return self.readout_

    # The model file

    def _state(self) -> dict[str, Any]:
        state = {"offset": self.offset_, "stream": self._monitor and self._monitor.to_tree()}
        if not hasattr(self, "readout_"):
            return state
        own = {name: getattr(self.readout_, name) for name in ("remoteness", "unit", "limits", "nearby")}
        return {**super()._state(), **own, **state}

    def _restore(self, state: dict[str, Any]) -> None:
        require_number("false_alarm_rate", self.false_alarm_rate, 0, 1, exclusive=True)
        self.offset_, stream, scorer = float(state["offset"]), state.get("stream"), None
        if stream is None or "som" in state:
            super()._restore(state)
            fitted, nearby = self.som_.map_, state.get("nearby", NEARBY)
            require_number("its share of nearby rows", nearby, NEARBY, 1)
            remoteness, unit = (stored(state, name, fitted.grid.size) for name in ("remoteness", "unit"))
            limits = stored(state, "limits", int(fitted.metric.feature_weights.count_nonzero()) + 1)
            if not ((limits > 0).all() and (unit >= 0).all() and torch.any(unit)):
                raise InputError("its alarm limits are not positive")
            scorer = self.readout_ = AnomalyScore(fitted, remoteness, unit, limits, nearby)
        self._monitor = stream and Monitor.from_tree(stream, scorer, self.encoder_.width)
