"""Maps that predict a class or a value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import make_generator
from gsom.distributed import ProcessGroup
from gsom.errors import InputError, require_flag, require_number
from gsom.estimators.inputs import as_sample_weight, like_input
from gsom.estimators.labels import among_all_classes, as_classes, as_values, labels_and_mask, on_host
from gsom.estimators.map_holder import MapHolder, stored
from gsom.grid import CPU
from gsom.maps.tasks.outputs import Labels
from gsom.maps.tasks.readout import Readout
from gsom.maps.tasks.supervised import fit_readout, without_wild_values
from gsom.maps.train.settings import grid_for, process_group
from gsom.types import Array, Data, Values

MAX_ANSWERS = 2**27  # neurons x classes: 1 GiB of float64


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedMap(MapHolder):
    """A map that is trained without the labels, and whose neurons then hold those of their rows."""

    scale: str | None = "standard"
    smoothing: float | None = None

    def _learn(
        self, table: Tensor, weight: Tensor | None, given: Tensor, known: Tensor, classes: int,
        sharpen: bool, group: ProcessGroup, listeners: list[Listener],
    ) -> None:  # fmt: skip
        """`given` and `classes` are as in `Labels`, and `known` is the mask of the labels that are there."""
        mass = known.double() if weight is None else known * weight.cpu()[:, None]
        if not group.all_reduce(mass.sum(0)).all():
            raise InputError("y has no label at all: every one is missing or NaN, or has no weight")
        fit = self._train(table, weight, listeners)
        self._adopt(fit)
        generator = make_generator(self.random_state, CPU)
        labels = Labels(self._rows(fit.map, table, weight, group), given, mass, classes)
        labels = labels if classes else without_wild_values(labels, generator)
        smoothing = None if self.smoothing is None else float(self.smoothing)
        self.readout_ = fit_readout(fit.map, fit.labels, labels, smoothing, sharpen, generator)
        self._by_neuron: Tensor | None = None
        self.metadata_ = {}

    def _require_smoothing(self) -> None:
        if self.smoothing is not None:
            require_number("smoothing", self.smoothing, 0, 1000)

    def _answers(self, table: Tensor, finish: Callable[[Tensor], Tensor] = lambda answers: answers) -> Tensor:
        readout = self.readout_
        rows = self._rows(readout.map, table)
        return rows.gather(lambda batch: [finish(readout(*readout.match(batch)))], readout.width)[0]

    def _neuron_answers(self) -> Tensor:
        """`(neurons, outputs)` answers for a row that lies on each neuron of `som_`."""
        return self._answers(self.som_.map_.weights).cpu() if self._by_neuron is None else self._by_neuron

    def _score(
        self, metric: Callable[..., float], X: Data[Array], y: Values, sample_weight: Values | None
    ) -> float:
        found = np.asarray(on_host(self.predict(X)))  # type: ignore[attr-defined]
        labels, known = labels_and_mask(y, len(found), self)
        whole, weight = known.reshape(len(found), -1).all(1), as_sample_weight(sample_weight, len(found))
        truth = (
            labels[whole] if labels.dtype != object else np.array(labels[whole].tolist(), found.dtype.type)
        )
        return metric(
            truth, found[whole], sample_weight=None if weight is None else weight.cpu().numpy()[whole]
        )

    def _state(self) -> dict[str, Any]:
        return {
            **super()._state(),
            "readout": self.readout_.to_tree(),
            "version_1": self._by_neuron is not None,
        }

    def _restore_readout(self, state: dict[str, Any], table: str) -> None:
        """A version 1 file holds one `table` of answers, which the BMU alone gave."""
        fitted = self.som_.map_
        if "readout" in state:
            self.readout_ = Readout.from_tree(state["readout"], fitted)
        else:
            values = stored(state, table, fitted.grid.size + 1, *np.shape(state[table])[1:2])
            if "sharpened" in state:
                fitted = replace(fitted, weights=stored(state, "sharpened", *fitted.weights.shape))
            self.readout_ = Readout(fitted, values.view(len(values), -1), values.new_ones(len(values), 1))
        self._by_neuron = self.readout_.values[:-1] if state.get("version_1", True) else None


@dataclass(eq=False, repr=False, kw_only=True)
class SOMClassifier(ClassifierMixin, SupervisedMap):
    """A map whose neurons hold classes. A row's nearest neurons vote. It scales by default.

    Args:
        {settings}
        smoothing: How much say the 16 nearest neurons have beside the BMU: 0 is none, and 1 is a broad blend.
            None chooses what predicts best for rows left out.
        sharpen: Classify with a copy of the neurons that learning vector quantization (LVQ) has moved to part
            the classes. `som_` stays as it is.

    Attributes:
        som_: The map.
        classes_: The classes, sorted.
        readout_: The neurons that are searched, the tables that turn a row's nearest into probabilities, and
            the `smoothing` in use.
        device_: Where it trained.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> SOMClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
        True
    """

    sharpen: bool = True

    def fit(
        self, X: Data[Array], y: Values | None = None, sample_weight: Values | None = None, *,
        listeners: Iterable[Listener] = (),
    ) -> Self:  # fmt: skip
        """Train the map on all rows, and teach it the classes. A fit that fails changes nothing.

        Args:
            X: `(rows, features)` rows, or batches of `(rows, classes)` pairs.
            y: `(rows,)` classes. A row whose class is None, NaN or masked is unlabelled.
            sample_weight: `(rows,)` weights. A weight of k counts as k repeats.
            listeners: Each gets a record after every epoch.

        Returns:
            This estimator, fitted.
        """
        with self._fitting(listeners) as followers:
            group = process_group(self, X)
            with group.together():
                self._require_smoothing()
                require_flag("sharpen", self.sharpen)
                table, y = self._training_pair(X, y)
                self.classes_, codes = as_classes(*labels_and_mask(y, len(table), self))
                weight = as_sample_weight(sample_weight, len(table))
            if not group.alone:
                self.classes_, codes = among_all_classes(self.classes_, codes, group)
            rows, classes = max(sum(group.all_gather_json(len(table))), 1), len(self.classes_)
            if grid_for(self, rows, table.shape[1]).size * classes > MAX_ANSWERS:
                raise InputError(f"y has {classes:,} classes: times the neurons, past {MAX_ANSWERS:,}")
            known = codes[:, None] >= 0
            self._learn(
                table, weight, codes.clamp_min(0), known, classes, bool(self.sharpen), group, followers
            )
        return self

    @property
    def neuron_labels_(self) -> np.ndarray:
        """`(neurons,)` class of a row that lies on each neuron of `som_`."""
        return self.classes_[self._neuron_answers().argmax(1).numpy()]

    def predict(self, X: Data[Array]) -> Array | np.ndarray:
        """Find the likeliest class of each row.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` classes; the commonest for a row with nothing to compare. Texts come in a NumPy array.
        """
        places = self._answers(self._table(X), lambda shares: shares.argmax(1))
        labels = self.classes_[places.numpy(force=True)]
        return like_input(torch.from_numpy(labels), X) if labels.dtype.kind in "biuf" else labels

    def predict_proba(self, X: Data[Array]) -> Array:
        """Estimate how likely each class is.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows, classes)` probabilities, in the order of `classes_`.
        """
        return like_input(self._answers(self._table(X)), X)

    def to_module(self) -> torch.nn.Module:
        """Make a `torch.nn.Module` of the model, with its scaling inside, for `torch.export` or ONNX.

        Returns:
            A module that takes `(..., features)` numbers, and gives `prediction` and `probabilities`.
            Classes that are not numbers come as their places in `classes_`.
        """
        from gsom.nn.predictors import ClassifierModule

        check_is_fitted(self)
        return ClassifierModule(self.readout_, self.classes_)

    def score(self, X: Data[Array], y: Values, sample_weight: Values | None = None) -> float:
        """Measure the accuracy.

        Args:
            X: `(rows, features)` rows.
            y: `(rows,)` true classes. Unlabelled rows are left out.
            sample_weight: `(rows,)` weights.

        Returns:
            The share of rows that are classified right.
        """
        from sklearn.metrics import accuracy_score

        return self._score(accuracy_score, X, y, sample_weight)

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "classes": self.classes_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._restore_readout(state, "shares")
        self.classes_ = np.ravel(state["classes"])
        if len(self.classes_) != self.readout_.values.shape[1]:
            raise InputError("its classes do not fit its map")


@dataclass(eq=False, repr=False, kw_only=True)
class SOMRegressor(MultiOutputMixin, RegressorMixin, SupervisedMap):
    """A map whose neurons hold values. A row gets a mean over its nearest neurons. It scales by default.

    Args:
        {settings}
        smoothing: How much say the 16 nearest neurons have beside the BMU: 0 is none, and 1 is a broad blend.
            None chooses what predicts best for rows left out.

    Attributes:
        som_: The map.
        readout_: The neurons that are searched, the tables that turn a row's nearest into values, and the
            `smoothing` in use.
        device_: Where it trained.

    Examples:
        >>> X = np.linspace(0, 6, 500)[:, None]
        >>> SOMRegressor().fit(X, np.sin(X[:, 0])).predict([[1.57]]).round(1)
        array([1.])
    """

    def fit(
        self, X: Data[Array], y: Values | None = None, sample_weight: Values | None = None, *,
        listeners: Iterable[Listener] = (),
    ) -> Self:  # fmt: skip
        """Train the map on all rows, and teach it the values. A fit that fails changes nothing.

        Args:
            X: `(rows, features)` rows, or batches of `(rows, values)` pairs.
            y: `(rows,)` or `(rows, outputs)` values. One that is None, NaN or masked is left out.
            sample_weight: `(rows,)` weights. A weight of k counts as k repeats.
            listeners: Each gets a record after every epoch.

        Returns:
            This estimator, fitted.
        """
        with self._fitting(listeners) as followers:
            group = process_group(self, X)
            with group.together():
                self._require_smoothing()
                table, y = self._training_pair(X, y)
                labels, mask = labels_and_mask(y, len(table), self)
                values, known = as_values(labels, mask), torch.from_numpy(mask)
                weight = as_sample_weight(sample_weight, len(table))
            if len({tuple(shape) for shape in group.all_gather_json(values.shape[1:])}) > 1:
                raise InputError("y must have the same number of outputs on every rank")
            self._flat = values.ndim == 1
            values, known = (values[:, None], known[:, None]) if self._flat else (values, known)
            self._learn(table, weight, values, known, 0, False, group, followers)
        return self

    @property
    def neuron_values_(self) -> np.ndarray:
        """`(neurons,)` or `(neurons, outputs)` values, as `y` was, of a row that lies on each neuron."""
        return self._shaped(self._neuron_answers()).numpy().copy()

    def predict(self, X: Data[Array]) -> Array:
        """Estimate the value of each row.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` or `(rows, outputs)` values; the overall mean for a row with nothing to compare.
        """
        return like_input(self._shaped(self._answers(self._table(X))), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's check wants R² above 0.5 where nine features of ten are noise; a map gets about 0.5.
        tags.regressor_tags.poor_score = True
        return tags

    def to_module(self) -> torch.nn.Module:
        """Make a `torch.nn.Module` of the model, with its scaling inside, for `torch.export` or ONNX.

        Returns:
            A module that takes `(..., features)` numbers, and gives what `predict` does.
        """
        from gsom.nn.predictors import RegressorModule

        check_is_fitted(self)
        return RegressorModule(self.readout_, self.neuron_values_.shape[1:])

    def score(self, X: Data[Array], y: Values, sample_weight: Values | None = None) -> float:
        """Measure R².

        Args:
            X: `(rows, features)` rows.
            y: `(rows,)` or `(rows, outputs)` true values. Rows that lack one are left out.
            sample_weight: `(rows,)` weights.

        Returns:
            The share of the variance that the predictions explain.
        """
        from sklearn.metrics import r2_score

        return self._score(r2_score, X, y, sample_weight)

    def _shaped(self, answers: Tensor) -> Tensor:
        return answers[:, 0] if self._flat else answers

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "flat": self._flat}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._restore_readout(state, "values")
        self._flat = bool(state["flat"]) if "flat" in state else np.ndim(state["values"]) == 1
