"""What every estimator shares: saving, loading, listeners, and fits that change nothing when they fail."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import gsom
from gsom.atomic import PathLike
from gsom.callbacks import Listener
from gsom.devices import ignoring_default_device, moved, shield_methods
from gsom.errors import ModelFileError
from gsom.features.encoder import Encoder, plain_encoder
from gsom.grid import CPU
from gsom.io.model_file import read_model, write_model
from gsom.io.summaries import summary_name
from gsom.maps.cluster.clustering import cuts_given_out
from gsom.maps.genetic.settings import Genetics
from gsom.views.facts import setting_facts, summary

# These say how one machine runs a model. A file must not pick the device or the folder that others write to.
_LOCAL_SETTINGS = ("device", "distributed", "log_dir", "verbose")


class Estimator(BaseEstimator):
    """A scikit-learn estimator that saves and loads whole.

    A subclass gives its fitted state in `_state` and takes it back, checked, in `_restore`.
    `metadata_` is a free dict of plain values that travels with the model.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        shield_methods(cls)

    def __getstate__(self) -> dict[str, Any]:
        return moved(super().__getstate__(), CPU)  # a pickle must open without a GPU

    @property
    def encoder_(self) -> Encoder:
        """The columns in use, and the features that each becomes."""
        if (encoder := getattr(self, "_encoder", None)) is not None:
            return encoder
        names = getattr(self, "feature_names_in_", None)
        return plain_encoder(self.n_features_in_, None if names is None else tuple(map(str, names)))

    @encoder_.setter
    def encoder_(self, encoder: Encoder) -> None:
        self.n_features_in_ = len(encoder.names)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("_encoder", None)
        if encoder.named:
            self.feature_names_in_ = np.array(encoder.names, object)
        if not encoder.is_plain:
            self._encoder = encoder

    @ignoring_default_device
    def save(self, path: PathLike) -> None:
        """Write the model file. An existing file is replaced only once the new one is complete.

        Args:
            path: The file to write.
        """
        check_is_fitted(self)
        tree = self.to_tree()
        write_model(path, {**tree, "summary": self._summaries(tree)})

    def _summaries(self, tree: dict[str, Any]) -> dict[str, dict[str, str]]:
        """What `gsom info` would say of the loaded `tree`, for each set of clusters that it holds."""
        som = getattr(self, "som_", self)
        cuts = cuts_given_out(som.map_) if hasattr(som, "map_") else [(0, 0.0)]
        as_loaded = {"Model": tree["kind"]} | setting_facts(from_tree({**tree, "state": None}))
        return {
            summary_name(count, least): summary(self, count or None, least or None) | as_loaded
            for count, least in sorted(cuts)
        }

    def _state(self) -> dict[str, Any]:
        raise TypeError(f"{type(self).__name__} cannot be saved")

    def _restore(self, state: dict[str, Any]) -> None:
        """Tensors arrive as NumPy arrays. Raise ValueError if the parts do not fit together."""
        raise TypeError(f"{type(self).__name__} cannot be loaded")

    def to_tree(self) -> dict[str, Any]:
        """Give all that `save` writes.

        Returns:
            A tree of dicts, lists, plain values and arrays.
        """
        return {
            "kind": next(kind.__name__ for kind in type(self).__mro__ if kind.__name__ in gsom.__all__),
            "settings": saved_settings(self.get_params(deep=False)),
            "features": getattr(self, "n_features_in_", None),
            "feature_names": getattr(self, "feature_names_in_", None),
            "encoder": self._encoder.to_tree() if hasattr(self, "_encoder") else None,
            "metadata": getattr(self, "metadata_", {}),
            "state": self._state() if hasattr(self, "n_features_in_") else None,
        }

    def _listeners(self) -> list[Listener]:
        """The listeners that `log_dir` and `verbose` ask for."""
        listeners: list[Listener] = []
        if getattr(self, "log_dir", None) is not None:
            from gsom.views.tensorboard import TensorBoard

            listeners.append(TensorBoard(self.log_dir))
        if getattr(self, "verbose", False):
            from gsom.views.progress import ProgressBar

            listeners.append(ProgressBar())
        return listeners

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the attributes back if the block fails, so that a refused fit loses nothing."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise


@ignoring_default_device
def load(path: PathLike) -> Any:
    """Open a model that `save` wrote, on any device. No code in the file is run.

    Args:
        path: The model file.

    Returns:
        The fitted estimator, of the class that was saved.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gsom.SOM((1, 2)).fit([[0.0], [1.0]]).save(pathlib.Path(folder, "map.gsom"))
        ...     gsom.load(pathlib.Path(folder, "map.gsom")).shape_
        (1, 2)
    """
    tree = read_model(path)
    try:
        model = from_tree(tree)
        check_is_fitted(model)
        return model
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, ArithmeticError) as error:
        raise ModelFileError(f"{path} is not a usable gsom model: {error}") from error


def from_tree(tree: dict[str, Any]) -> Any:
    """The inverse of `Estimator.to_tree`."""
    kind = getattr(gsom, tree["kind"]) if tree["kind"] in gsom.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise ValueError(f"it holds a {tree['kind']!r}, which this gsom does not know")
    settings = {name: _rich(value) for name, value in tree["settings"].items() if name not in _LOCAL_SETTINGS}
    estimator = kind(**settings)
    if tree["state"] is not None:
        estimator.n_features_in_ = int(tree["features"])
        if tree.get("encoder") is not None:
            estimator.encoder_ = Encoder.from_tree(tree["encoder"])
            if estimator.n_features_in_ != tree["features"]:
                raise ValueError(f"its encoder does not have {tree['features']} columns")
        if tree["feature_names"] is not None:
            estimator.feature_names_in_ = np.array(tree["feature_names"], object).reshape(tree["features"])
        estimator.metadata_ = dict(tree["metadata"])
        estimator._restore(tree["state"])
    return estimator


def saved_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that a model file holds, as plain values."""
    return {name: _plain(settings[name]) for name in settings if name not in _LOCAL_SETTINGS}


def _plain(setting: Any) -> Any:
    if isinstance(setting, Genetics):
        return {"Genetics": dataclasses.asdict(setting)}
    if isinstance(setting, Estimator):
        return {"Estimator": setting.to_tree()}
    if isinstance(setting, np.random.RandomState):
        return None
    if hasattr(setting, "to_dict") and getattr(setting, "ndim", None) == 1:
        return setting.to_dict()  # a Series, whose index names the columns
    return np.asarray(setting) if hasattr(setting, "to_numpy") else setting


def _rich(setting: Any) -> Any:
    match setting:
        case {"Genetics": dict(fields)}:
            return Genetics(**fields)
        case {"Estimator": dict(tree)}:
            return from_tree(tree)
    return setting
