"""Maps that predict a class or a value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d
from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import make_generator
from gsom.distributed import ProcessGroup
from gsom.errors import InputError, require_flag
from gsom.estimators.inputs import as_sample_weight, like_input
from gsom.estimators.map_holder import MapHolder, stored
from gsom.grid import CPU
from gsom.maps.tasks import outputs
from gsom.maps.tasks.lvq import sharpen
from gsom.maps.train.settings import grid_for, process_group

MAX_ANSWERS = 2**27  # neurons x classes: 1 GiB of float64


@dataclass(eq=False, repr=False, kw_only=True)
class SOMClassifier(ClassifierMixin, MapHolder):
    """A map whose neurons hold classes. A row takes the class of its winner.

    Args:
        {settings}
        sharpen: Classify with a copy of the neurons that is moved to part the classes. `som_` stays as it is.

    Attributes:
        som_: The map.
        classes_: The classes, sorted.
        neuron_labels_: `(neurons,)` class of each neuron.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SOMClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    sharpen: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()) -> Self:
        """Train on `(rows, features)` and `(rows,)` classes. `listeners` get a record after each epoch."""
        with self._all_or_nothing():
            group = process_group(self, X)
            with group.together():
                require_flag("sharpen", self.sharpen)
                table = self._training_table(X)
                self.classes_, codes = _classes(_targets(self, y, len(table)))
                weight = as_sample_weight(sample_weight, len(table))
            if not group.alone:
                self.classes_, codes = _among_all_classes(self.classes_, codes, group)
            shape = (
                grid_for(self, max(sum(group.all_gather_json(len(table))), 1), table.shape[1]).size,
                len(self.classes_),
            )
            if shape[0] * shape[1] > MAX_ANSWERS:
                raise InputError(f"y has {shape[1]:,} classes: times the neurons, past {MAX_ANSWERS:,}")

            def count_votes(bmus: Tensor) -> Tensor:
                return group.all_reduce(
                    outputs.class_votes(bmus, codes, weight, self.som_.grid_.size, shape[1])
                )

            fit = self._train(table, weight, listeners)
            self._adopt(fit)
            self._sharpened, votes = fit.map, count_votes(fit.labels)
            if self.sharpen:
                rows, generator = (
                    self._rows(fit.map, table, weight, group),
                    make_generator(self.random_state, CPU),
                )
                self._sharpened = replace(fit.map, weights=sharpen(fit.map, rows, codes, votes, generator))
                votes = count_votes(self._bmus(self._sharpened, table)[: len(table)])
            self._shares, self.metadata_ = outputs.class_shares(self._sharpened, votes), {}
        return self

    @property
    def neuron_labels_(self) -> np.ndarray:
        return self.classes_[self._shares[:-1].argmax(1).numpy()]

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row; the commonest class for a row with nothing to compare."""
        table = self._table(X)
        bmus = self._bmus(self._sharpened, table)
        labels = self.classes_[self._shares.argmax(1).numpy()][bmus.numpy(force=True)]
        return like_input(torch.from_numpy(labels), X) if labels.dtype.kind in "biuf" else labels

    def predict_proba(self, X: Any) -> Any:
        """`(rows, classes)` probabilities, in the order of `classes_`."""
        table = self._table(X)
        bmus = self._bmus(self._sharpened, table)
        return like_input(self._shares.to(bmus.device)[bmus], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows classified right."""
        from sklearn.metrics import accuracy_score

        return accuracy_score(_on_host(y), _on_host(self.predict(X)), sample_weight=_on_host(sample_weight))

    def _state(self) -> dict[str, Any]:
        own = {"classes": self.classes_, "shares": self._shares, "sharpened": self._sharpened.weights}
        return {**super()._state(), **own}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.classes_ = np.ravel(state["classes"])
        self._shares = stored(state, "shares", self.som_.grid_.size + 1, len(self.classes_))
        self._sharpened = replace(
            self.som_.map_, weights=stored(state, "sharpened", *self.som_.map_.weights.shape)
        )


class SOMRegressor(MultiOutputMixin, RegressorMixin, MapHolder):
    """A map whose neurons hold values. A row takes the value of its winner.

    Args:
        {settings}

    Attributes:
        som_: The map.
        neuron_values_: `(neurons,)` or `(neurons, outputs)`, as `y` was.

    >>> X = np.linspace(0, 6, 500)[:, None]
    >>> SOMRegressor().fit(X, np.sin(X[:, 0])).predict([[1.57]]).round(1)
    array([1.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()) -> Self:
        """Train on `(rows, features)` and `(rows,)` or `(rows, outputs)` values."""
        with self._all_or_nothing():
            group = process_group(self, X)
            with group.together():
                table = self._training_table(X)
                checks = {"ensure_2d": False, "ensure_min_samples": 0, "dtype": float, "input_name": "y"}
                targets = torch.tensor(check_array(_targets(self, y, len(table)), **checks).copy())
                weight = as_sample_weight(sample_weight, len(table))
            if len({tuple(shape) for shape in group.all_gather_json(targets.shape[1:])}) > 1:
                raise InputError("y must have the same number of outputs on every rank")
            fit = self._train(table, weight, listeners)
            self._adopt(fit)
            columns = targets if targets.ndim == 2 else targets[:, None]
            values = outputs.mean_values(fit.map, fit.labels, columns, weight, group)
            self._values, self.metadata_ = values.view(-1, *targets.shape[1:]), {}
        return self

    @property
    def neuron_values_(self) -> np.ndarray:
        return self._values[:-1].numpy().copy()

    def predict(self, X: Any) -> Any:
        """The value of each row; the overall mean for a row with nothing to compare."""
        table = self._table(X)
        bmus = self._bmus(self.som_.map_, table)
        return like_input(self._values.to(bmus.device)[bmus], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance that the predictions explain."""
        from sklearn.metrics import r2_score

        return r2_score(_on_host(y), _on_host(self.predict(X)), sample_weight=_on_host(sample_weight))

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "values": self._values}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._values = stored(state, "values", self.som_.grid_.size + 1, *np.shape(state["values"])[1:2])


def _on_host(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


def _targets(estimator: MapHolder, y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    targets = np.asarray(_on_host(y))
    if targets.shape[:1] != (rows,):
        raise InputError(f"y has shape {targets.shape}, but X has {rows} rows")
    return targets


def _classes(y: np.ndarray) -> tuple[np.ndarray, Tensor]:
    """The sorted classes, and each row's place among them."""
    if not len(y):
        return y.ravel(), torch.empty(0, dtype=torch.int64)
    y = column_or_1d(y, warn=True)
    try:
        classes, codes = np.unique(y, return_inverse=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    except TypeError:
        raise InputError("y has a missing label, or mixes text with other values") from None
    return classes, torch.from_numpy(codes)


def _among_all_classes(own: np.ndarray, codes: Tensor, group: ProcessGroup) -> tuple[np.ndarray, Tensor]:
    """The sorted classes of all ranks, and the place among them of each of this rank's rows."""
    names = [name for shard in group.all_gather_json(own.tolist()) for name in shard]
    classes, _ = _classes(np.array(names, object if any(isinstance(name, str) for name in names) else None))
    return classes, torch.from_numpy(np.searchsorted(classes, own))[codes]
