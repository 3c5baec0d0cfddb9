"""What the two fuzzy estimators share: all that follows from centres, widths and a membership function."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor

from gsom.devices import resolve_device
from gsom.errors import InputError, SettingError, require_number
from gsom.estimators.base import Estimator
from gsom.estimators.inputs import as_table, like_input
from gsom.features.values import scan
from gsom.fuzzy import c_means
from gsom.fuzzy.membership import MembershipFunction
from gsom.kernels.fuzzy.torch_backend import chunk_rows, memberships

LARGEST_VALUE = 1e100  # squares, and their sums, must stay inside float64


class FuzzyEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator, ABC):
    """A subclass gives `cluster_centers_`, `widths_` and `_function`. Results are float64, on X's device."""

    def predict(self, X: Any) -> Any:
        """`(rows,)`: the cluster with the highest membership, or -1 for a row that is all missing."""
        return self._map(X, self._nearest)

    def predict_proba(self, X: Any) -> Any:
        """`(rows, clusters)` memberships, which sum to 1 in each row."""
        return self._map(X, lambda distances: memberships(distances, self._function.fuzzifier))

    def typicality(self, X: Any) -> Any:
        """`(rows, clusters)`: 1 on a centre, falling towards 0. An outlier is typical of no cluster."""
        return self._map(X, lambda d: self._function.of_distances(d, d.new_tensor(self.widths_)))

    def transform(self, X: Any) -> Any:
        """`(rows, clusters)` distances to the centres."""
        return self._map(X, torch.sqrt)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared distance to the nearest centre. It can compare fuzzifiers."""
        return -float(torch.as_tensor(self._map(X, lambda distances: distances.amin(1))).nanmean())

    def validity(self, X: Any) -> c_means.Validity:
        """The objective, partition coefficients and Xie-Beni index of these centres on `X`."""
        table, centres, missing = self._against_centres(X)
        rows = self._in_own_units(table.to(centres.device))
        weight = self._usable(rows, None) if missing else None
        return c_means.solve(rows, weight, centres, self._function.fuzzifier, steps=0).validity

    @property
    @abstractmethod
    def _function(self) -> MembershipFunction: ...

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _nearest(self, distances: Tensor) -> Tensor:
        least, nearest = distances.min(1)
        return nearest.masked_fill(least.isnan(), -1)

    def _in_own_units(self, rows: Tensor) -> Tensor:
        return rows

    def _map(self, X: Any, finish: Callable[[Tensor], Tensor]) -> Any:
        table, centres, _ = self._against_centres(X)
        step, result = chunk_rows(centres), None
        for start in range(0, len(table), step):
            rows = self._in_own_units(table[start : start + step].to(centres.device))
            part = finish(c_means.squared_distances(rows, centres))
            if result is None:
                result = part.new_empty(len(table), *part.shape[1:], device=table.device)
            result[start : start + step] = part
        assert result is not None
        return like_input(result, X)

    def _against_centres(self, X: Any) -> tuple[Tensor, Tensor, bool]:
        check_is_fitted(self)
        table = as_table(self, X, reset=False)
        centres = torch.tensor(self.cluster_centers_, device=resolve_device(self.device, X))
        return table, self._in_own_units(centres), self._scan(table)

    def _scan(self, table: Tensor) -> bool:
        """Whether there are missing values. Values that would overflow are refused."""
        names = getattr(self, "feature_names_in_", None)
        missing = scan(table, names)
        if table.dtype == torch.float64 and (missing or max(map(abs, table.aminmax())) > LARGEST_VALUE):
            for number, chunk in enumerate(table.split(step := max(1, 2**18 // table.shape[1]))):
                for row, column in (chunk.abs() > LARGEST_VALUE).nonzero()[:1].tolist():
                    name = column if names is None else repr(str(names[column]))
                    place = f"row {number * step + row}, column {name}"
                    raise InputError(f"X has a value past the limit of {LARGEST_VALUE:g} in {place}")
        return missing

    @staticmethod
    def _usable(rows: Tensor, weight: Tensor | None) -> Tensor:
        """The weights, with 0 for the rows that are all missing."""
        usable = ~rows.isnan().all(1) * (1.0 if weight is None else weight)
        if not usable.any():
            raise InputError("X has no values: every row that counts is all missing")
        return usable.double()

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
        names = getattr(self, "feature_names_in_", None)
        if names is not None and list(getattr(init, "columns", names)) != list(names):
            raise SettingError("init must have the columns of X, in the same order")
        try:
            centres = check_array(init, dtype=np.float64, order="C", copy=True)
        except (ValueError, TypeError):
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
            f"{message} at fuzzifier {self._function.fuzzifier:g}; {advice}", ConvergenceWarning, stacklevel=3
        )
