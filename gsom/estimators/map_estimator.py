"""What every estimator that trains a map shares: its settings, and the calls to the driver."""

import inspect
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import resolve_device
from gsom.distributed import ALONE, ProcessGroup
from gsom.estimators.base import Estimator, saved_settings
from gsom.estimators.inputs import as_table
from gsom.features.values import Names
from gsom.io.resuming import resuming
from gsom.kernels.placement import choose_device
from gsom.maps import queries
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows
from gsom.maps.train.driver import Fit, fit_map
from gsom.maps.train.settings import MapSettings, process_group, settings_of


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
        return tags

    @property
    def _names(self) -> Names:
        return getattr(self, "feature_names_in_", None)

    def _training_table(self, X: object) -> Tensor:
        """A rank's shard may be empty."""
        return as_table(self, X, reset=True, least_rows=0 if self.distributed else 1)

    def _table(self, X: object) -> Tensor:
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

    def _train(
        self, table: Tensor, weight: Tensor | None, listeners: Iterable[Listener] | None,
        driver: Callable[..., Fit] = fit_map, **changes: Any,
    ) -> Fit:  # fmt: skip
        """Run the driver on our settings, with `changes`. If `listeners` is None, even ours do not follow."""
        settings = MapSettings(**{**settings_of(self), **changes})
        own = self._listeners() if listeners is not None and process_group(self, table).rank == 0 else []
        followers = [*own, *(listeners or ())]
        resume = partial(resuming, followers, saved_settings(settings_of(settings)))
        fit = driver(table, weight, settings, self._names, followers, resume)
        if fit.shortfall is not None:
            warnings.warn(fit.shortfall, ConvergenceWarning, stacklevel=3)
        return fit
