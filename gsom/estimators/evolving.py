"""The evolving neuro-fuzzy Kohonen network."""

from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from gsom.atomic import PathLike
from gsom.callbacks import Record, listening
from gsom.devices import DeviceLike
from gsom.errors import InputError, SettingError, require_choice, require_count, require_flag, require_number
from gsom.estimators.fuzzy_base import FuzzyEstimator
from gsom.estimators.inputs import as_table, like_input, needs_no_check
from gsom.fuzzy.membership import KINDS
from gsom.fuzzy.partition import Partition
from gsom.fuzzy.rows import LARGEST_VALUE, has_missing_values, with_values
from gsom.fuzzy.rules import rules
from gsom.fuzzy.snapshot import Snapshot
from gsom.fuzzy.state import Settings
from gsom.fuzzy.stream import Clusters, Readings
from gsom.types import Array, Data, Values

MAX_CLUSTERS = 1024
STREAM_HALF_LIFE = 20_000
_DETAIL = 0.02


class EvolvingFuzzyKohonen(FuzzyEstimator):
    """Fuzzy clusters of a stream, in one pass and fixed memory. NaN is a missing value.

    By default rows are summed up crisply in micro-clusters, which are grouped into clusters from time to
    time; the answers are fuzzy. `published` gives the layer that also learns fuzzily.

    Args:
        n_clusters: None lets clusters be added, split, merged and retired. A number fixes how many.
        max_clusters: The budget, when `n_clusters` is None.
        detail: The required quality. A cluster with no separation in it is still split if it is not round
            and the split removes this share of the stream's scatter. 1 splits only what is separated.
        half_life: Rows after which a row counts half; a cluster that moves forgets faster, and one that is
            silent for twice as long retires, a light one sooner. None never forgets. "auto" is 20,000 for
            a stream, and None for the table given to `fit`.
        membership: "cauchy", "gaussian", "triangular", or "auto" to learn which.
        fuzzifier: β > 1, or "auto" to learn it.
        init: `(centres, features)` that are known already. They get the first IDs.
        scale: "standard" measures each feature in its own deviations, and None leaves it as it is. "auto"
            scales only while one feature is ten times as wide as the usual one inside clusters.
        algorithm: "micro_clusters", or "published" for the method that `published` describes.
        possibilistic: For "published": move centres by possibilistic memberships, not those of c-means.
        device: Where `predict` and its like compute. Learning goes row by row, on the CPU.
        log_dir: A folder for TensorBoard. None writes nothing.
        verbose: Show progress.

    Attributes:
        labels_: `(rows,)` clusters of the rows given to `fit`. It is not saved.

    Examples:
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(900, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
        >>> EvolvingFuzzyKohonen().partial_fit(X[:500]).partial_fit(X[500:]).n_clusters_
        3
    """

    _snapshot: Snapshot

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_clusters: int = 64,
        detail: float = _DETAIL,
        half_life: float | str | None = "auto",
        membership: str = "auto",
        fuzzifier: float | str = "auto",
        init: Values | None = None,
        scale: str | None = "auto",
        algorithm: str = "micro_clusters",
        possibilistic: bool = False,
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
        self.algorithm = algorithm
        self.possibilistic = possibilistic
        self.device = device
        self.log_dir = log_dir
        self.verbose = verbose

    @classmethod
    def published(
        cls,
        n_clusters: int | None = None,
        fuzzifier: float | str = "auto",
        *,
        possibilistic: bool = False,
        max_clusters: int = 64,
        half_life: float | None = None,
        membership: str = "auto",
        init: Values | None = None,
        scale: str | None = None,
        device: DeviceLike = "auto",
        log_dir: PathLike | None = None,
        verbose: bool = False,
    ) -> Self:
        """An unfitted layer that follows the method of Mahdi, Shyshatskyi et al. (2022).

        Each row moves every centre, and its width, by the row's membership to the power of the fuzzifier.

        Args:
            n_clusters: None adds a cluster where rows lie far from all, and merges those that overlap.
            fuzzifier: β > 1, or "auto" to learn it.
            possibilistic: Take the memberships from the paper's equation 9, in which nothing keeps centres
                apart. Otherwise they are those of fuzzy c-means.
            max_clusters: The budget, when `n_clusters` is None.
            half_life: Rows after which a row counts half. None never forgets.
            membership: The kind of function that gives `typicality`, or "auto" to learn which.
            init: `(centres, features)` that are known already. Each counts as one row.
            scale: None, "standard" or "auto", as for the class.
            device: Where `predict` and its like compute.
            log_dir: A folder for TensorBoard. None writes nothing.
            verbose: Show progress.

        Returns:
            The estimator.

        Examples:
            >>> layer = EvolvingFuzzyKohonen.published(1, 2.0, possibilistic=True).fit([[0.0], [1.0]])
            >>> print(layer.masses_, layer.cluster_centers_, layer.widths_)
            [1.25] [[0.2]] [0.96]
        """
        return cls(
            n_clusters,
            max_clusters=max_clusters,
            half_life=half_life,
            membership=membership,
            fuzzifier=fuzzifier,
            init=init,
            scale=scale,
            algorithm="published",
            possibilistic=possibilistic,
            device=device,
            log_dir=log_dir,
            verbose=verbose,
        )

    def fit(self, X: Data[Array], y: object = None) -> Self:
        """Start afresh, learn the rows of a table in order, and set `labels_`.

        Args:
            X: `(rows, features)`.
            y: Ignored.

        Returns:
            The fitted estimator.
        """
        with self._all_or_nothing():
            self.__dict__.pop("_snapshot", None)
            table = as_table(self, X, reset=True)  # once: an iterator cannot be read again
            self._learn(*self._checked_rows(table), None, whole=True)
            if not self.__sklearn_is_fitted__():
                raise InputError("X has no values: every row is all missing")
            self.labels_: Any = like_input(self._partition_for(table).nearest(table), X)
        return self

    def partial_fit(self, X: Data[Array], y: object = None) -> Self:
        """Learn the next rows of the stream. A refused batch changes nothing.

        Args:
            X: `(rows, features)`.
            y: Ignored.

        Returns:
            The estimator.
        """
        with self._all_or_nothing():
            self._learn(*self._batch(X), None)
        return self

    def follow(self, X: Data[Array]) -> Readings:
        """Learn the next rows of the stream, and answer for each as the layer stood just before it.

        Args:
            X: `(rows, features)`.

        Returns:
            Each row's `cluster`, `typicality` and `drift`; -1, NaN and NaN for a row that is all missing.
        """
        parts: list[Readings] = []
        with self._all_or_nothing():
            rows, usable = self._batch(X)
            self._learn(rows, usable, parts)
        return Readings._make(
            like_input(torch.from_numpy(field), X) for field in Readings.joined(parts, usable)
        )

    def rules(self, conditions: int = 6) -> str:
        """Describe each cluster in a line: "IF length is about 4.9 ± 0.3 AND ... THEN cluster 0 (...)".

        Args:
            conditions: The most columns in a line. They are those that best tell the cluster from the rest.

        Returns:
            The lines. Each ends in the cluster's share of all the rows so far.
        """
        require_count("conditions", conditions)
        _, means, deviations, _, masses, shares, *_ = self._clusters
        names = (
            [f"x{column}" for column in range(self.n_features_in_)] if self._names is None else self._names
        )
        return "\n".join(rules(self.cluster_ids_, means, deviations, masses, shares, list(names), conditions))

    def scalars(self) -> dict[str, float]:
        """Give the figures that go to TensorBoard.

        Returns:
            The number of clusters, the drift signal, the fuzzifier, and estimates of validity.
        """
        return self._fitted.scalars()

    @property
    def cluster_ids_(self) -> np.ndarray:
        """`(clusters,)` rising IDs, as `predict` gives them. All other results are in this order."""
        return self._fitted.state.ids.copy()

    @property
    def n_clusters_(self) -> int:
        """How many clusters there are now."""
        return len(self._fitted.state.ids)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """`(clusters, features)` centres, in the input's units."""
        return self._clusters.centres.copy()

    @property
    def deviations_(self) -> np.ndarray:
        """`(clusters, features)` standard deviations, in the input's units."""
        return self._clusters.deviations.copy()

    @property
    def widths_(self) -> np.ndarray:
        """`(clusters,)` mean squared distances to the centre."""
        return self._clusters.widths.copy()

    @property
    def masses_(self) -> np.ndarray:
        """`(clusters,)` rows held, after forgetting."""
        return self._clusters.masses.copy()

    @property
    def shares_(self) -> np.ndarray:
        """`(clusters,)` shares of all the rows so far. Noise and retired clusters hold the rest."""
        return self._clusters.shares.copy()

    @property
    def scale_(self) -> np.ndarray:
        """`(features,)`: what each feature is divided by before distances are taken."""
        return self._fitted.state.units.copy()

    @property
    def membership_(self) -> str:
        """The kind of membership function in use."""
        return self._fitted.state.function.kind

    @property
    def fuzzifier_(self) -> float:
        """The fuzzifier in use."""
        return self._fitted.state.function.fuzzifier

    @property
    def drift_(self) -> float:
        """The share of recent rows that fit no cluster: about 0.01 on a steady stream."""
        return self._fitted.state.drift

    @property
    def device_(self) -> torch.device:
        """Where it learned: always the CPU, since each row waits for the last."""
        check_is_fitted(self)
        return torch.device("cpu")

    @property
    def n_rows_seen_(self) -> int:
        """Rows learned so far."""
        return self._fitted.state.rows

    def checked_settings(self, *, whole: bool = False) -> Settings:
        """Refuse an impossible setting.

        Args:
            whole: Whether the rows are a whole table, and not part of a stream.

        Returns:
            The settings as the layer takes them.
        """
        if self.n_clusters is not None:
            require_count("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        require_count("max_clusters", self.max_clusters, 1, MAX_CLUSTERS)
        require_number("detail", self.detail, 1e-6, 1)
        half_life: Any = self.half_life
        if isinstance(half_life, str) and half_life == "auto":
            half_life = None if whole else STREAM_HALF_LIFE
        elif half_life is not None:
            require_number("half_life", half_life, 50, 1e15)
        require_choice("membership", self.membership, ("auto", *KINDS))
        require_choice("scale", self.scale, (None, "standard", "auto"))
        require_choice("algorithm", self.algorithm, ("micro_clusters", "published"))
        require_flag("possibilistic", self.possibilistic)
        published = self.algorithm == "published"
        if self.possibilistic and not published:
            raise SettingError("possibilistic needs algorithm='published'")
        if published and self.detail != _DETAIL:
            raise SettingError("detail needs algorithm='micro_clusters': the published method never splits")
        return Settings(
            self.n_clusters,
            self.n_clusters or self.max_clusters,
            self.detail,
            half_life,
            None if self.membership == "auto" else self.membership,
            self._given_fuzzifier(),
            self.scale,
            published,
            bool(self.possibilistic),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_snapshot" in vars(self)

    @property
    def _fitted(self) -> Snapshot:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._snapshot

    @property
    def _clusters(self) -> Clusters:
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

    def _learn(
        self, rows: np.ndarray, usable: np.ndarray, readings: list[Readings] | None, *, whole: bool = False
    ) -> None:
        settings, started = self.checked_settings(whole=whole), self.__sklearn_is_fitted__()
        if started and settings.published != self._snapshot.settings.published:
            raise SettingError("algorithm cannot change in the middle of a stream; call fit to start afresh")
        if not started and not usable.any():
            return
        snapshot = (
            self._snapshot
            if started
            else Snapshot.starting(rows[usable.argmax()], self._given_centres(), settings)
        )
        with ExitStack() as stack:
            tell = None

            def log(snapshot: Snapshot) -> None:
                nonlocal tell  # most batches end before the next point is due, and then open no log
                shown = self.get_params(deep=False) | {"init": None}
                tell = tell or stack.enter_context(listening(self._listeners(), None, shown))
                tell(Record(snapshot.state.rows, snapshot.scalars()))

            logged = self.log_dir is not None or self.verbose
            snapshot = snapshot.after(rows, usable, settings, readings, log if logged else None)
        self._snapshot = snapshot.without_order() if whole and self.half_life == "auto" else snapshot
        self.__dict__.pop("labels_", None)

    def _batch(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and which are not all missing."""
        started = self.__sklearn_is_fitted__()
        # The full check costs as much as learning 500 rows, so a batch that is plainly sound goes past it.
        if (
            started
            and needs_no_check(self, X)
            and X.dtype.char in "fd"
            and -LARGEST_VALUE <= float(X.min()) <= float(X.max()) <= LARGEST_VALUE
        ):
            return X, np.ones(len(X), bool)
        return self._checked_rows(as_table(self, X, reset=not started))

    def _checked_rows(self, table: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        table = table.cpu()
        missing = has_missing_values(table, self._names)
        usable = with_values(table).numpy() if missing else np.ones(len(table), bool)
        return (table.float() if table.dtype == torch.bfloat16 else table).numpy(), usable

    def _state(self) -> dict[str, Any]:
        return self._snapshot.state.to_tree()

    def _restore(self, state: dict[str, Any]) -> None:
        self._snapshot = Snapshot.from_tree(state, self.n_features_in_, self.checked_settings())
