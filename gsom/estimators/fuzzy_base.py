"""What the two fuzzy estimators share."""

import warnings
from abc import ABC, abstractmethod

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor

from gsom.errors import SettingError, require_number
from gsom.estimators.base import Estimator
from gsom.estimators.inputs import as_table, like_input
from gsom.features.values import Names
from gsom.fuzzy.c_means import Validity
from gsom.fuzzy.partition import Partition
from gsom.fuzzy.rows import LARGEST_VALUE, has_missing_values
from gsom.kernels.placement import choose_device
from gsom.types import Array, Data


class FuzzyEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator, ABC):
    """A subclass gives `cluster_centers_`, `fuzzifier_` and `_partition`."""

    def predict(self, X: Data[Array]) -> Array:
        """Find the cluster in which each row has the highest membership.

        Args:
            X: `(rows, features)`.

        Returns:
            `(rows,)` clusters, with -1 for a row that is all missing.
        """
        partition, table, _ = self._checked(X)
        return like_input(partition.nearest(table), X)

    def predict_proba(self, X: Data[Array]) -> Array:
        """Share each row among the clusters, as fuzzy c-means does.

        Args:
            X: `(rows, features)`.

        Returns:
            `(rows, clusters)` memberships, which sum to 1 in each row.
        """
        partition, table, _ = self._checked(X)
        return like_input(partition.memberships(table), X)

    def typicality(self, X: Data[Array]) -> Array:
        """Give the possibilistic memberships. An outlier is typical of no cluster.

        Args:
            X: `(rows, features)`.

        Returns:
            `(rows, clusters)`: 1 on a centre, falling towards 0.
        """
        partition, table, _ = self._checked(X)
        return like_input(partition.typicality(table), X)

    def transform(self, X: Data[Array]) -> Array:
        """Measure each row against every centre.

        Args:
            X: `(rows, features)`.

        Returns:
            `(rows, clusters)` distances.
        """
        partition, table, _ = self._checked(X)
        return like_input(partition.distances(table), X)

    def score(self, X: Data[Array], y: object = None) -> float:
        """Give a figure that is higher for a closer fit, and can compare fuzzifiers.

        Args:
            X: `(rows, features)`.
            y: Ignored.

        Returns:
            Minus the mean squared distance to the nearest centre.
        """
        partition, table, _ = self._checked(X)
        return -partition.mean_squared_distance(table)

    def validity(self, X: Data[Array]) -> Validity:
        """Measure how well these centres partition some rows.

        Args:
            X: `(rows, features)`.

        Returns:
            The objective, the partition coefficient, its modified form, and the Xie-Beni index.
        """
        partition, table, missing = self._checked(X)
        return partition.validity(table, missing)

    @abstractmethod
    def _partition(self, device: torch.device) -> Partition: ...

    @property
    def _names(self) -> Names:
        return getattr(self, "feature_names_in_", None)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Data[Array]) -> tuple[Partition, Tensor, bool]:
        """The clusters, the rows, and whether those have missing values."""
        check_is_fitted(self)
        table = as_table(self, X, reset=False)
        return self._partition_for(table), table, has_missing_values(table, self._names)

    def _partition_for(self, table: Tensor) -> Partition:
        return self._partition(choose_device(self.device, table, self._n_features_out))

    def _given_fuzzifier(self) -> float | None:
        if isinstance(self.fuzzifier, str) and self.fuzzifier == "auto":
            return None
        require_number("fuzzifier, unless 'auto',", self.fuzzifier, 1, 100, exclusive=True)
        return float(self.fuzzifier)

    def _given_centres(self) -> np.ndarray:
        """`init` as `(centres, features)`, with no rows if it is None."""
        if self.init is None:
            return np.zeros((0, self.n_features_in_))
        init = self.init.numpy(force=True) if isinstance(self.init, Tensor) else self.init
        names = self._names
        if names is not None and list(getattr(init, "columns", names)) != list(names):
            raise SettingError("init must have the columns of X, in the same order")
        try:
            centres = check_array(init, dtype=np.float64, order="C", copy=True)
        except ValueError, TypeError:
            raise SettingError("init must be a (centres, features) table of finite numbers") from None
        if centres.shape[1] != self.n_features_in_:
            raise SettingError(f"init has {centres.shape[1]} features, but X has {self.n_features_in_}")
        if len(np.unique(centres, axis=0)) < len(centres) or np.abs(centres).max() > LARGEST_VALUE:
            raise SettingError(
                f"the centres of init must differ from each other and lie within ±{LARGEST_VALUE:g}"
            )
        return centres

    def _report_collapse(
        self, count: int, of: int, advice: str = "try a fuzzifier nearer 1, or fewer clusters"
    ) -> None:
        message = f"{count} of {of} centres have collapsed onto each other"
        warnings.warn(
            f"{message} at fuzzifier {self.fuzzifier_:g}; {advice}", ConvergenceWarning, stacklevel=3
        )
