"""The settings that every estimator built on a map takes, and their checks."""

import math
import os
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.devices import DeviceLike, Seed, resolve_device
from gsom.errors import SettingError, require_choice, require_count, require_number
from gsom.estimators.base import Estimator
from gsom.estimators.inputs import as_table
from gsom.grid import MAX_NEURONS, Grid
from gsom.kernels.search import METRICS
from gsom.maps.genetics import Genetics
from gsom.maps.neighborhoods import WIDTHS
from gsom.maps.recipe import ALGORITHMS, SCHEDULES, Recipe
from gsom.maps.scaling import SCALES
from gsom.maps.space import Space
from gsom.maps.start import STARTS
from gsom.team import ALONE, Team

MAX_SIDE = 8192
MAX_WEIGHTS = 2**29  # 4 GiB of float64
_LARGEST_CHOSEN_SIDE = 100
_FIRST_SIDE_TO_GROW = 4

Span = float | tuple[float | None, float | None] | None


@dataclass(eq=False, repr=False, kw_only=True)
class MapSettings(Estimator):
    """The settings of a map. docs/som.md describes each."""

    shape: tuple[int, int] | None = field(default=None, kw_only=False)
    topology: str = "rectangular"
    toroidal: bool = False
    metric: str = "euclidean"
    neighborhood: str = "gaussian"
    init: Any = "pca"
    algorithm: str = "batch"
    epochs: int | None = None
    sigma: Span = None
    learning_rate: Span = None
    schedule: str = "tuned"
    genetic: bool | Genetics = True
    finish: bool | None = None
    topology_weight: float = 1.0
    population: int = 1
    target_error: float | None = None
    max_neurons: int | None = None
    max_bytes: int | None = None
    drop_dead: bool = False
    memory: int | None = None
    scale: str | None = None
    feature_weights: Any = None
    device: DeviceLike = "auto"
    distributed: bool = False
    random_state: Seed = 0
    log_dir: str | os.PathLike[str] | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _map_settings(self) -> dict[str, Any]:
        """The settings to build a `SOM` from."""
        return {setting.name: getattr(self, setting.name) for setting in fields(MapSettings)}

    def _team(self, data: Any) -> Team:
        if not self.distributed:
            return ALONE
        if self.algorithm == "online":
            raise SettingError("algorithm='online' takes one row at a time, so it cannot be distributed")
        return Team.join(resolve_device(self.device, data, own_gpu=True))

    def _training_table(self, X: Any) -> Tensor:
        """A rank's shard may be empty."""
        return as_table(self, X, reset=True, least_rows=0 if self.distributed else 1)

    def _grid(self, rows: int, features: int) -> Grid:
        """The grid asked for, or a square of about 5·√rows neurons."""
        require_flag("toroidal", self.toroidal)
        shape, budget = self.shape, self._budget(features)
        if shape is None:
            side = min(round(math.sqrt(5 * math.sqrt(rows))), math.isqrt(rows), _LARGEST_CHOSEN_SIDE)
            side = side if budget is None else min(side, math.isqrt(budget))
            side = side if budget is None or self.target_error is None else min(side, _FIRST_SIDE_TO_GROW)
            paired = self.toroidal and self.topology == "hexagonal"
            shape = (max(side - side % 2, 2) if paired else side, side)
        if np.shape(shape) != (2,):
            raise SettingError(f"shape must be (rows, cols) or None, not {shape!r}")
        for side in shape:
            require_count("each side of shape", side, 1, MAX_SIDE)
        grid = Grid(int(shape[0]), int(shape[1]), self.topology, bool(self.toroidal))
        if grid.size * features > MAX_WEIGHTS:
            raise SettingError(
                f"{grid.size:,} neurons of {features:,} features pass the limit of {MAX_WEIGHTS:,} weights"
            )
        if budget is not None and grid.size > budget:
            raise SettingError(
                f"a {grid.rows} x {grid.cols} map is already past the budget of {budget:,} neurons"
            )
        return grid

    def _budget(self, features: int) -> int | None:
        """The most neurons that `max_neurons` and `max_bytes` allow; None if neither is set."""
        limits = []
        for name, cost in (("max_neurons", 1), ("max_bytes", 8 * features)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), cost)
                limits.append(getattr(self, name) // cost)
        return min(*limits, MAX_NEURONS, MAX_WEIGHTS // features) if limits else None

    def _unscaled_space(self, features: int) -> Space:
        require_choice("metric", self.metric, METRICS)
        require_choice("scale", self.scale, SCALES)
        ones = torch.ones(features, dtype=torch.float64)
        return Space(self.metric, 0 * ones, ones, self._feature_weights(features), self.scale == "unit")

    def _feature_weights(self, features: int) -> Tensor:
        given: Any = np.ones(features) if self.feature_weights is None else self.feature_weights
        if hasattr(given, "keys"):
            names = list(getattr(self, "feature_names_in_", []))
            if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
                raise SettingError(f"feature_weights names {unknown[0]!r}, which is not a column of X")
            given = [given.get(name, 1) for name in names]
        weights = as_numbers("feature_weights", given)
        if weights.shape != (features,) or not ((weights >= 0).all() and weights.any()):
            raise SettingError(f"feature_weights must be {features} numbers, none negative and not all zero")
        return weights

    def _recipe(self, grid: Grid, space: Space) -> Recipe:
        require_choice("neighborhood", self.neighborhood, WIDTHS)
        require_choice("algorithm", self.algorithm, ALGORITHMS)
        require_choice("schedule", self.schedule, SCHEDULES)
        require_number("topology_weight", self.topology_weight, 0, 100)
        require_count(
            "population", self.population, 1, max(min(MAX_WEIGHTS // grid.size // len(space.centre), 4096), 1)
        )
        require_flag("drop_dead", self.drop_dead)
        if self.epochs is not None:
            require_count("epochs", self.epochs, 0, 10**6)
        if self.memory is not None:
            require_count("memory", self.memory)
        if self.target_error is not None:
            require_number("target_error", self.target_error)
        genetics = self._genetics()
        paper = self.schedule == "published" or (genetics is not None and genetics.fitness == "nearness")
        if self.algorithm != "online" and (paper or self.learning_rate is not None):
            raise SettingError(
                "learning_rate, schedule='published' and fitness='nearness' need algorithm='online'"
            )
        if self.schedule == "published" and self.neighborhood != "gaussian":
            raise SettingError(
                "schedule='published' has its own cut-off Gaussian; leave neighborhood as it is"
            )
        if self.finish is not None:
            require_flag("finish", self.finish)
        return Recipe(
            neighborhood=self.neighborhood,
            init=self._start(grid, space),
            algorithm=self.algorithm,
            epochs=self.epochs,
            sigma=_span("sigma", self.sigma, math.inf),
            rate=_span("learning_rate", self.learning_rate, 1),
            schedule=self.schedule,
            genetics=genetics,
            finish=genetics is not None and not paper if self.finish is None else bool(self.finish),
            topology_weight=float(self.topology_weight),
            population=self.population,
            target_error=self.target_error,
            drop_dead=bool(self.drop_dead),
        )

    def _genetics(self) -> Genetics | None:
        if isinstance(self.genetic, Genetics):
            return self.genetic
        if not isinstance(self.genetic, bool | np.bool_):
            raise SettingError(f"genetic must be True, False or a gsom.Genetics, not {self.genetic!r}")
        return Genetics() if self.genetic else None

    def _start(self, grid: Grid, space: Space) -> str | Tensor:
        """A kind of start; or weights for all neurons, or for some, which then go where they fit best."""
        if isinstance(self.init, str):
            require_choice("init", self.init, STARTS)
            return self.init
        given, features = as_numbers("init", self.init), len(space.centre)
        given = given.flatten(0, 1) if given.shape[:-1] == grid.shape else given
        if given.ndim != 2 or given.shape[1] != features or not 0 < len(given) <= grid.size:
            raise SettingError(
                f"init must hold 1 to {grid.size} centres of {features} features, not {tuple(given.shape)}"
            )
        return space.embed_weights(given.to(space.centre.device))


def as_numbers(name: str, value: Any) -> Tensor:
    """A finite float64 copy on the CPU."""
    try:
        array = np.array(
            value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value,
            np.float64,
            order="C",
        )
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must be an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise SettingError(f"{name} must hold no NaN or infinity")
    return torch.from_numpy(array)


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise SettingError(f"{name} must be True or False, not {value!r}")


def _span(name: str, value: Span, most: float) -> tuple[float | None, float | None]:
    """A number is the value at the start; a pair gives the end as well."""
    pair = tuple(value) if isinstance(value, tuple | list) else (value, None)
    for end in pair:
        if end is not None:
            require_number(name, end, 1e-6, most)
    if len(pair) != 2 or (pair[0] or math.inf) < (pair[1] or 0):
        raise SettingError(f"{name} must be a number or a falling (start, end) pair, not {value!r}")
    return pair[0] and float(pair[0]), pair[1] and float(pair[1])
