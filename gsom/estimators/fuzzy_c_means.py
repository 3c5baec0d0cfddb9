"""Batch fuzzy c-means."""

import warnings
from typing import Any, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from gsom.atomic import PathLike
from gsom.callbacks import listening
from gsom.devices import DeviceLike, Seed, make_generator
from gsom.errors import SettingError, require_count, require_flag, require_number
from gsom.estimators.fuzzy_base import FuzzyEstimator
from gsom.estimators.inputs import as_sample_weight, as_table, like_input
from gsom.fuzzy import c_means
from gsom.fuzzy.membership import MembershipFunction
from gsom.fuzzy.partition import Partition
from gsom.fuzzy.rows import training_weight
from gsom.kernels.placement import choose_device
from gsom.memory import fits
from gsom.types import Array, Data, Values

MAX_CLUSTERS = 4096
_FIGURES = ("objective_", "partition_coefficient_", "modified_partition_coefficient_", "xie_beni_")


class FuzzyCMeans(FuzzyEstimator):
    """Fuzzy c-means: every row belongs to every cluster, by a share. NaN is a missing value.

    Args:
        n_clusters: How many clusters.
        fuzzifier: β > 1; the nearer 1, the crisper. "auto" is 2, or less if 2 would merge centres.
        max_iter: The most passes over the rows.
        tol: Stop when no centre moves by this share of the clusters' radius. 0 runs all of `max_iter`.
        possibilistic: Go on from the c-means result with possibilistic c-means, in which outliers have
            little pull but nothing keeps centres apart.
        init: `(n_clusters, features)` starting centres. None takes them from a Ward tree over a sample.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where the job is large enough to gain.
        random_state: Draws that sample.
        log_dir: A folder for TensorBoard, which gets a point for each pass. None writes nothing.
        verbose: Show a progress bar.

    Attributes:
        cluster_centers_: `(n_clusters, features)`.
        widths_: `(n_clusters,)` mean squared distances, weighted by membership.
        labels_: `(rows,)` clusters of the training rows. It is not saved.
        device_: Where it was fitted. A loaded model has the CPU.
        n_iter_: The passes made.
        fuzzifier_: The fuzzifier in use.
        collapsed_: Whether any centres have merged.
        objective_: Σ u^β·d² over the training rows, which the next three also describe.
        partition_coefficient_: The mean of Σ u², from 1 / clusters (no structure) to 1 (crisp).
        modified_partition_coefficient_: The same, from 0 to 1.
        xie_beni_: The Xie-Beni index: lower is better.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> round(FuzzyCMeans(3).fit(load_iris().data).partition_coefficient_, 4)
        0.7834
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        fuzzifier: float | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        possibilistic: bool = False,
        init: Values | None = None,
        device: DeviceLike = "auto",
        random_state: Seed = 0,
        log_dir: PathLike | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzzifier = fuzzifier
        self.max_iter = max_iter
        self.tol = tol
        self.possibilistic = possibilistic
        self.init = init
        self.device = device
        self.random_state = random_state
        self.log_dir = log_dir
        self.verbose = verbose

    def fit(self, X: Data[Array], y: object = None, sample_weight: Values | None = None) -> Self:
        """Cluster the rows. A collapse of centres, or running out of passes, gives a warning.

        Args:
            X: `(rows, features)`. A table too large for the GPU goes there a chunk at a time.
            y: Ignored.
            sample_weight: `(rows,)` weights, none negative. None counts each row once.

        Returns:
            The fitted estimator.
        """
        require_count("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        require_count("max_iter", self.max_iter)
        require_number("tol", self.tol)
        require_flag("possibilistic", self.possibilistic)
        fuzzifier, generator = self._given_fuzzifier(), make_generator(self.random_state, torch.device("cpu"))
        with self._all_or_nothing():
            table = as_table(self, X, reset=True)
            self.device_ = device = choose_device(self.device, table, self.n_clusters)
            rows = table.to(device) if fits(table, device) else table
            weight = as_sample_weight(sample_weight, len(rows))
            weight = None if weight is None else weight.to(rows.device)
            weight = training_weight(rows, weight, self._names, self.n_clusters)
            centres = torch.from_numpy(self._given_centres())
            if self.init is None:
                centres = c_means.seeds(rows, weight, self.n_clusters, generator)
            elif len(centres) != self.n_clusters:
                raise SettingError(f"init has {len(centres)} centres, but n_clusters is {self.n_clusters}")
            passes = self.max_iter * (1 + bool(self.possibilistic))
            with listening(self._listeners(), passes, self.get_params(deep=False) | {"init": None}) as tell:
                solution, self.fuzzifier_, self.n_iter_ = c_means.fit(
                    rows,
                    weight,
                    centres.to(device),
                    fuzzifier,
                    generator,
                    steps=self.max_iter,
                    tolerance=self.tol,
                    possibilistic=bool(self.possibilistic),
                    tell=tell,
                )
            self.cluster_centers_ = solution.centres.numpy(force=True)
            self.widths_ = solution.widths.numpy(force=True)
            self.__dict__.update(zip(_FIGURES, solution.validity, strict=True))
            self.labels_: Any = like_input(self._partition(device).nearest(rows), X)
            collapsed = c_means.collapsed(solution)
            self.collapsed_ = collapsed > 0
        if collapsed and self.possibilistic:
            self._report_collapse(collapsed, self.n_clusters, "possibilistic centres do not repel each other")
        elif collapsed:
            self._report_collapse(collapsed, self.n_clusters)
        elif self.tol and not solution.converged:
            message = f"the centres were still moving after max_iter={self.max_iter} passes; raise it, or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _partition(self, device: torch.device) -> Partition:
        centres, widths = (
            torch.tensor(part, device=device) for part in (self.cluster_centers_, self.widths_)
        )
        ids = torch.arange(len(centres), device=device)
        return Partition(centres, widths, ids, MembershipFunction("cauchy", self.fuzzifier_))

    def _state(self) -> dict[str, Any]:
        names = ("cluster_centers_", "widths_", "fuzzifier_", "n_iter_", "collapsed_", *_FIGURES)
        return {name: getattr(self, name) for name in names}

    def _restore(self, state: dict[str, Any]) -> None:
        self.cluster_centers_ = state["cluster_centers_"].astype(np.float64).reshape(-1, self.n_features_in_)
        self.widths_ = state["widths_"].astype(np.float64).reshape(len(self.cluster_centers_))
        self.fuzzifier_, self.n_iter_ = float(state["fuzzifier_"]), int(state["n_iter_"])
        self.collapsed_, self.device_ = bool(state["collapsed_"]), torch.device("cpu")
        self.__dict__.update({name: float(state[name]) for name in _FIGURES})
        if not (np.isfinite(self.cluster_centers_).all() and self.widths_.min() >= 0 and self.fuzzifier_ > 1):
            raise ValueError("its centres, widths or fuzzifier are impossible")
