"""The evolving neuro-fuzzy Kohonen network."""

from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from gsom.callbacks import Record, listening
from gsom.chunks import chunk_rows
from gsom.devices import DeviceLike
from gsom.errors import InputError, SettingError, require_choice, require_count, require_number
from gsom.estimators.fuzzy_base import FuzzyEstimator
from gsom.estimators.inputs import as_table, like_input, needs_no_check
from gsom.fuzzy import stream
from gsom.fuzzy.membership import KINDS, MembershipFunction
from gsom.fuzzy.partition import Partition
from gsom.fuzzy.rows import LARGEST_VALUE, has_missing_values, with_values
from gsom.fuzzy.rules import rules
from gsom.fuzzy.state import Settings, State
from gsom.fuzzy.stream import Readings
from gsom.io.atomic import PathLike

MAX_CLUSTERS = 1024


class _Snapshot:
    """A state that no longer changes, and its clusters, worked out when first asked for."""

    def __init__(self, state: State, settings: Settings) -> None:
        self.state, self.settings, self.reported = state, settings, False

    @cached_property
    def clusters(self) -> stream.Clusters:
        return stream.clusters_of(self.state, self.settings)

    def scalars(self) -> dict[str, float]:
        validity = self.clusters.validity
        scalars = {
            "clusters": len(self.state.ids),
            "drift": stream.drift_of(self.state),
            "validity/partition_coefficient": validity.partition_coefficient,
            "validity/xie_beni": validity.xie_beni,
            "membership/fuzzifier": self.state.function.fuzzifier,
        }
        return {name: value for name, value in scalars.items() if np.isfinite(value)}


class EvolvingFuzzyKohonen(FuzzyEstimator):
    """Fuzzy clusters of a stream, in one pass and fixed memory. NaN is a missing value.

    Args:
        n_clusters: None lets clusters be added, split, merged and retired. A number fixes how many.
        max_clusters: The budget, when `n_clusters` is None.
        detail: The required quality. A cluster with no gap in it is still split if it is not round and the
            split removes this share of the stream's scatter. 1 splits only at missing values.
        half_life: Rows after which a row counts half; a cluster that moves forgets faster, and one that is
            silent for twice as long retires, a light one sooner. None never forgets.
        membership: "cauchy", "gaussian", "triangular", or "auto" to learn which.
        fuzzifier: β > 1, or "auto" to learn it.
        init: `(centres, features)` that are known already. They get the first IDs.
        scale: "standard" measures each feature in its own deviations, for columns in unlike units.
            "auto" does so only while one feature is ten times as wide as the usual one inside clusters.
        device: Where `predict` and its like compute. Learning goes row by row, on the CPU.

    Attributes:
        cluster_ids_: `(n_clusters_,)`, rising and never reused. `predict` gives these; they also name the
            columns of `predict_proba` and the rows of the arrays below.
        cluster_centers_, deviations_: `(n_clusters_, features)`, in the input's units.
        widths_, masses_: `(n_clusters_,)` mean squared distances, and rows after forgetting.
        scale_: `(features,)`: what each feature is divided by before distances are taken.
        membership_, fuzzifier_: The membership function in use.
        drift_: The share of recent rows that fit no cluster: about 0.01 on a steady stream.
        n_rows_seen_: Rows learned so far.

    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(900, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> EvolvingFuzzyKohonen().partial_fit(X[:500]).partial_fit(X[500:]).n_clusters_
    3
    """

    _snapshot: _Snapshot

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_clusters: int = 64,
        detail: float = 0.02,
        half_life: float | None = 20_000,
        membership: str = "auto",
        fuzzifier: float | str = "auto",
        init: Any = None,
        scale: str | None = None,
        device: DeviceLike = "auto",
        log_dir: PathLike | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.detail = detail
        self.half_life = half_life
        self.membership = membership
        self.fuzzifier = fuzzifier
        self.init = init
        self.scale = scale
        self.device = device
        self.log_dir = log_dir
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh, learn the rows of `X` in order, and set `labels_`."""
        with self._all_or_nothing():
            self.__dict__.pop("_snapshot", None)
            if not self._learn(X, None).any():
                raise InputError("X has no values: every row is all missing")
            self.labels_ = self.predict(X)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn the next `(rows, features)` of the stream. A refused batch changes nothing."""
        with self._all_or_nothing():
            self._learn(X, None)
        return self

    def follow(self, X: Any) -> Readings:
        """`partial_fit`, and each row's cluster, typicality and drift signal from just before it was learned.

        A row that is all missing gets -1, NaN and NaN.
        """
        parts: list[Readings] = []
        with self._all_or_nothing():
            usable = self._learn(X, parts)
        readings = Readings(np.full(len(usable), -1), *np.full((2, len(usable)), np.nan))
        for whole, *pieces in zip(readings, *parts, strict=True) if parts else ():
            whole[usable] = np.concatenate(pieces)
        return Readings(*(like_input(torch.from_numpy(field), X) for field in readings))

    def rules(self, conditions: int = 6) -> str:
        """A line for each cluster, "IF length is about 4.9 ± 0.3 AND ...", on its most telling columns."""
        require_count("conditions", conditions)
        centres, deviations, _, masses, *_ = self._clusters
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])
        return "\n".join(rules(self.cluster_ids_, centres, deviations, masses, list(names), conditions))

    def scalars(self) -> dict[str, float]:
        """The figures that go to TensorBoard. Validity is estimated from the micro-clusters."""
        return self._fitted.scalars()

    cluster_centers_ = property(lambda self: self._clusters.centres.copy())
    deviations_ = property(lambda self: self._clusters.deviations.copy())
    widths_ = property(lambda self: self._clusters.widths.copy())
    masses_ = property(lambda self: self._clusters.masses.copy())
    scale_ = property(lambda self: self._fitted.state.units.copy())
    cluster_ids_ = property(lambda self: self._fitted.state.ids.copy())
    n_clusters_ = property(lambda self: len(self._fitted.state.ids))
    n_rows_seen_ = property(lambda self: self._fitted.state.rows)
    membership_ = property(lambda self: self._function.kind)
    fuzzifier_ = property(lambda self: self._function.fuzzifier)
    drift_ = property(lambda self: stream.drift_of(self._fitted.state))

    def __sklearn_is_fitted__(self) -> bool:
        return "_snapshot" in vars(self)

    @property
    def _fitted(self) -> _Snapshot:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._snapshot

    @property
    def _function(self) -> MembershipFunction:
        return self._fitted.state.function

    @property
    def _clusters(self) -> stream.Clusters:
        snapshot = self._fitted
        if snapshot.clusters.collapsed and not snapshot.reported:
            snapshot.reported = True
            self._report_collapse(snapshot.clusters.collapsed, self.n_clusters_)
        return snapshot.clusters

    def _partition(self, device: torch.device) -> Partition:
        state, clusters = self._fitted.state, self._clusters
        parts = (clusters.centres, clusters.widths, state.ids, state.units)
        centres, widths, ids, units = (torch.tensor(part, device=device) for part in parts)
        return Partition(centres, widths, ids, state.function, units if (state.units != 1).any() else None)

    def checked_settings(self) -> Settings:
        """The settings as the layer takes them. An impossible one is refused."""
        if self.n_clusters is not None:
            require_count("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        require_count("max_clusters", self.max_clusters, 1, MAX_CLUSTERS)
        require_number("detail", self.detail, 1e-6, 1)
        if self.half_life is not None:
            require_number("half_life", self.half_life, 50, 1e15)
        require_choice("membership", self.membership, ("auto", *KINDS))
        require_choice("scale", self.scale, (None, "standard", "auto"))
        kind = None if self.membership == "auto" else self.membership
        budget, fuzzifier = self.n_clusters or self.max_clusters, self._given_fuzzifier()
        return Settings(self.n_clusters, budget, self.detail, self.half_life, kind, fuzzifier, self.scale)

    def _learn(self, X: Any, readings: list[Readings] | None) -> np.ndarray:
        """Returns which rows had anything to learn."""
        settings, started = self.checked_settings(), self.__sklearn_is_fitted__()
        rows, usable = self._batch(X, started)
        if not started and not usable.any():
            return usable
        state = self._snapshot.state if started else self._first_state(rows[usable.argmax()], settings)
        with ExitStack() as stack:
            tell = None

            def log(state: State) -> None:
                nonlocal tell  # most batches end before a reclustering, and then open no log
                shown = self.get_params(deep=False) | {"init": None}
                tell = tell or stack.enter_context(listening(self._listeners(), None, shown))
                tell(Record(state.rows, _Snapshot(state, settings).scalars()))

            step, query = chunk_rows(rows.shape[1], cached=True), self.log_dir is not None or self.verbose
            for start in range(0, len(rows), step):
                chunk, keep = rows[start : start + step], usable[start : start + step]
                chunk = np.require(chunk if keep.all() else chunk[keep], np.float64, ["C", "W"])
                state = stream.learn(state, chunk, settings, readings, log if query else None)
        self._snapshot = _Snapshot(state, settings)
        self.__dict__.pop("labels_", None)
        return usable

    def _batch(self, X: Any, started: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and which are not all missing."""
        # The full check costs as much as learning 500 rows, so a batch that is plainly sound goes past it.
        if (
            started
            and needs_no_check(self, X)
            and X.dtype.char in "fd"
            and -LARGEST_VALUE <= float(X.min()) <= float(X.max()) <= LARGEST_VALUE
        ):
            return X, np.ones(len(X), bool)
        table = as_table(self, X, reset=not started).cpu()
        missing = has_missing_values(table, self._names)
        usable = with_values(table).numpy() if missing else np.ones(len(table), bool)
        return (table.float() if table.dtype == torch.bfloat16 else table).numpy(), usable

    def _first_state(self, first_row: np.ndarray, settings: Settings) -> State:
        known = self._given_centres()
        if len(known) > settings.budget:
            raise SettingError(
                f"init has {len(known)} centres, but only {settings.budget} clusters are allowed"
            )
        return State.starting(first_row.astype(np.float64), known, settings)

    def _state(self) -> dict[str, Any]:
        return self._snapshot.state.to_tree()

    def _restore(self, state: dict[str, Any]) -> None:
        self._snapshot = _Snapshot(State.from_tree(state, self.n_features_in_), self.checked_settings())
