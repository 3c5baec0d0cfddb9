"""What every estimator that trains a map shares: its settings, and the calls to the driver."""

import inspect
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import resolve_device
from gsom.distributed import ALONE, ProcessGroup
from gsom.errors import SettingError
from gsom.estimators.base import Estimator, saved_settings
from gsom.estimators.inputs import as_table
from gsom.features.encoder import Encoder, Policy
from gsom.features.sparse import SparseRows
from gsom.features.values import Names
from gsom.io.resuming import resuming
from gsom.kernels.placement import choose_device
from gsom.maps import queries
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows
from gsom.maps.train.driver import Fit, fit_map
from gsom.maps.train.settings import MapSettings, process_group, settings_of

_SPARSE_WEIGHTS = 3 * 2**20  # training holds about 15 copies, in float64


class MapEstimator(MapSettings, Estimator):
    """An estimator with the settings of a map. In a subclass's docstring, `{settings}` stands for them."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and MapSettings.__doc__:
            shared = textwrap.dedent(inspect.cleandoc(MapSettings.__doc__).partition("Args:\n")[2])
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{settings}", shared.replace("\n", "\n    "))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def column_policy(self) -> Policy:
        """Which columns it can use. A detector looks for what its rows lack, and a rank sees only some."""
        open_ended = is_outlier_detector(self) or bool(self.distributed)
        return Policy(open_ended=open_ended, segments=get_tags(self).estimator_type is None)

    @property
    def scale_(self) -> str | None:
        """The scaling in use: `scale`, with "auto" settled."""
        if self.scale != "auto":
            return self.scale
        return "standard" if hasattr(self, "_encoder") and self.encoder_.is_mixed else None

    @property
    def _names(self) -> Names:
        """The features' names, for messages."""
        if hasattr(self, "_encoder"):
            return self.encoder_.feature_names
        return getattr(self, "feature_names_in_", None)

    def _training_table(self, X: object) -> Tensor:
        """A rank's shard may be empty."""
        return as_table(self, X, reset=True, least_rows=0 if self.distributed else 1)

    def _training_pair(self, X: object, y: Any) -> tuple[Tensor, Any]:
        """The table and its labels. With no `y`, those are the second half of each `(x, y)` batch."""
        labels: list[Any] = []
        table = as_table(self, X, reset=True, least_rows=0 if self.distributed else 1, labels=labels)
        if y is None and labels:
            y = np.ma.concatenate(
                [part.numpy(force=True) if isinstance(part, Tensor) else part for part in labels]
            )
        return table, y

    def _table(self, X: object) -> Tensor:
        if not hasattr(self, "n_features_in_"):  # the full check is a fifth of a small query
            check_is_fitted(self)
        return as_table(self, X, reset=False)

    def _rows(
        self, fitted: FittedMap, table: Tensor, weight: Tensor | None = None, group: ProcessGroup = ALONE
    ) -> Rows:
        if group.alone:
            device = choose_device(self.device, table, fitted.grid.size)
        else:
            device = resolve_device(self.device, table)
        return queries.rows_for(fitted, table, device, self._names, weight, group)

    @contextmanager
    def _fitting(self, listeners: Iterable[Listener], *, partial: bool = False) -> Iterator[list[Listener]]:
        """Guards a whole fit, which changes nothing if it fails, and then shows listeners the model."""
        given = list(listeners)
        with self._all_or_nothing():
            yield given
        own = [] if partial or process_group(self, None).rank else self._listeners()
        for listener in (*own, *given):
            listener.fitted(self, partial=partial)

    @property
    def _column_encoder(self) -> Encoder | None:
        """None where the features are the columns as they came."""
        return getattr(self, "_encoder", None)

    def _feature_settings(self, table: Tensor, **changes: Any) -> MapSettings:
        """Our settings as the driver takes them: by feature, not by column, and with `scale` settled."""
        encoder = self._column_encoder
        settings = MapSettings(**{**settings_of(self), "scale": self.scale_, **changes})
        if encoder is not None and settings.feature_weights is not None:
            settings.feature_weights = encoder.feature_weights(settings.feature_weights)
        if encoder is not None and encoder.kept is not None and np.shape(settings.init)[1:] == encoder.shape:
            settings.init = np.asarray(settings.init)[:, encoder.kept]
        if isinstance(table, SparseRows):
            _suit_sparse_rows(settings, table.shape[1])
        return settings

    def _train(
        self, table: Tensor, weight: Tensor | None, listeners: Iterable[Listener] | None,
        driver: Callable[..., Fit] = fit_map, **changes: Any,
    ) -> Fit:  # fmt: skip
        """Run the driver on our settings, with `changes`. If `listeners` is None, even ours do not follow."""
        settings = self._feature_settings(table, **changes)
        own = self._listeners() if listeners is not None and process_group(self, table).rank == 0 else []
        followers = [*own, *(listeners or ())]
        resume = partial(resuming, followers, saved_settings(settings_of(settings)))
        fit = driver(table, weight, settings, self._names, followers, resume, encoder=self._column_encoder)
        self.device_ = fit.device
        if fit.shortfall is not None:
            warnings.warn(fit.shortfall, ConvergenceWarning, stacklevel=3)
        return fit


def _suit_sparse_rows(settings: MapSettings, features: int) -> None:
    """Weights are dense however sparse the rows, so a shape that is left to us is kept small."""
    if settings.algorithm == "online":
        raise SettingError("algorithm='online' cannot take this many sparse rows; use 'batch', or dense rows")
    if all(
        given is None
        for given in (settings.shape, settings.max_neurons, settings.max_bytes, settings.target_error)
    ):
        settings.max_neurons = _SPARSE_WEIGHTS // features
