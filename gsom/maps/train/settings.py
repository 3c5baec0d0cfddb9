"""The settings that every estimator built on a map takes, and their checks."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from gsom.devices import DeviceLike, Seed, resolve_device
from gsom.distributed import ALONE, ProcessGroup
from gsom.errors import SettingError, require_choice, require_count, require_flag, require_number
from gsom.features.values import Names
from gsom.grid import MAX_NEURONS, Grid
from gsom.kernels.placement import choose_device
from gsom.maps.genetic.settings import Genetics
from gsom.maps.metric import Metric
from gsom.maps.scaling import SCALES
from gsom.maps.train.config import ALGORITHMS, POPULATION, SCHEDULES, TrainConfig
from gsom.maps.train.neighborhoods import WIDTHS
from gsom.maps.train.start import STARTS
from gsom.types import Values

MAX_SIDE = 8192
MAX_WEIGHTS = 2**29  # 4 GiB of float64
_LARGEST_CHOSEN_SIDE = 100
_FIRST_SIDE_TO_GROW = 4

Span = float | tuple[float | None, float | None] | None


@dataclass(eq=False, repr=False, kw_only=True)
class MapSettings:
    """The settings of a map, as the user gave them. Every estimator that trains a map shares this text.

    Args:
        shape: `(rows, cols)` of the grid. None is a square of about 5·√rows neurons, at most 100 x 100.
        topology: "rectangular" or "hexagonal".
        toroidal: Whether opposite edges of the grid are joined.
        metric: "euclidean", "cosine" (1 - cos), "manhattan" or "chebyshev".
        neighborhood: "gaussian", "bubble", "triangle" or "mexican_hat".
        init: "pca", "sample" or "random"; or `(centres, features)` weights, for all neurons or for some.
        algorithm: "batch", or "online" to learn one row at a time.
        epochs: Passes over all rows. None is the default schedule, which works on samples.
        sigma: The neighbourhood's width in grid steps: its start, or `(start, end)`.
        learning_rate: For online training: its start, or `(start, end)`.
        schedule: For online training: "tuned", or "published" for that of Mahdi, Shyshatskyi et al. (2022).
        genetic: Whether maps compete for the layout, and neurons that are dead, or that a rare group needs,
            breed; or a `Genetics` that says how.
        finish: Whether training ends with steps that fit the rows more closely. None follows `genetic`.
        topology_weight: Higher gives a lower topographic error and a higher quantization error.
        population: How many maps from different starts compete. None is 8 where that is cheap, which is
            in genetic batch training with no starting `sigma`, and otherwise 1.
        target_error: Stop at this quantization error. With a budget, grow the grid until it is reached. Under
            the published schedule it is that method's error, half the mean squared distance.
        max_neurons: The budget for growth, in neurons.
        max_bytes: The budget for growth, in bytes of weights.
        drop_dead: Mask the neurons that win no row, and give each of the others an activation threshold.
        memory: The rows that `partial_fit` remembers. None is 30 for each neuron, and fewer under drift.
        scale: None, "standard", "robust" (median and quartile range) or "unit" (rows of length 1).
            "auto" is None for numbers alone, and "standard" beside other kinds of column.
        feature_weights: How many times each column counts: one number for each, or a dict by name.
        device: "auto", "cpu", "cuda" or "cuda:N". "auto" takes the device that is faster for the job.
        distributed: Whether to train with the other ranks of a `torch.distributed` job, each on its own rows.
        random_state: The seed. One seed gives one map on one kind of device. None takes fresh entropy.
        log_dir: A folder for TensorBoard's logs. None writes nothing.
        verbose: Whether to show a progress bar.
    """

    shape: tuple[int, int] | None = field(default=None, kw_only=False)
    topology: str = "rectangular"
    toroidal: bool = False
    metric: str = "euclidean"
    neighborhood: str = "gaussian"
    init: str | Values = "pca"
    algorithm: str = "batch"
    epochs: int | None = None
    sigma: Span = None
    learning_rate: Span = None
    schedule: str = "tuned"
    genetic: bool | Genetics = True
    finish: bool | None = None
    topology_weight: float = 1.0
    population: int | None = None
    target_error: float | None = None
    max_neurons: int | None = None
    max_bytes: int | None = None
    drop_dead: bool = False
    memory: int | None = None
    scale: str | None = "auto"
    feature_weights: Mapping[str, float] | Values | None = None
    device: DeviceLike = "auto"
    distributed: bool = False
    random_state: Seed = 0
    log_dir: str | os.PathLike[str] | None = None
    verbose: bool = False


class MapOptions(TypedDict, total=False):
    """The settings but `shape` and `epochs`, so that type checkers know what `**settings` may hold."""

    topology: str
    toroidal: bool
    metric: str
    neighborhood: str
    init: str | Values
    algorithm: str
    sigma: Span
    learning_rate: Span
    schedule: str
    genetic: bool | Genetics
    finish: bool | None
    topology_weight: float
    population: int | None
    target_error: float | None
    max_neurons: int | None
    max_bytes: int | None
    drop_dead: bool
    memory: int | None
    scale: str | None
    feature_weights: Mapping[str, float] | Values | None
    device: DeviceLike
    distributed: bool
    random_state: Seed
    log_dir: str | os.PathLike[str] | None
    verbose: bool


def settings_of(settings: MapSettings) -> dict[str, Any]:
    """A map's settings by name, without those that a subclass adds."""
    return {setting.name: getattr(settings, setting.name) for setting in fields(MapSettings)}


def process_group(settings: MapSettings, data: object) -> ProcessGroup:
    if not settings.distributed:
        return ALONE
    if settings.algorithm == "online":
        raise SettingError("algorithm='online' takes one row at a time, so it cannot be distributed")
    return ProcessGroup.join(resolve_device(settings.device, data, own_gpu=True))


def training_device(settings: MapSettings, table: Tensor) -> torch.device:
    """Where to train on `table`. Ranks may hold shards of any size, yet must take the same kind of device."""
    if settings.distributed:
        return resolve_device(settings.device, table)
    neurons = grid_for(settings, max(len(table), 1), table.shape[1]).size
    if settings.target_error is not None:
        neurons = neuron_budget(settings, table.shape[1]) or neurons
    population = 1 if settings.population is None else settings.population
    require_count("population", population)
    online_maps = population if settings.algorithm == "online" else 0
    return choose_device(settings.device, table, neurons, online_maps=online_maps)


def grid_for(settings: MapSettings, rows: int, features: int) -> Grid:
    """The grid asked for, or a square of about 5·√rows neurons."""
    require_flag("toroidal", settings.toroidal)
    shape, budget = settings.shape, neuron_budget(settings, features)
    if shape is None:
        side = min(round(math.sqrt(5 * math.sqrt(rows))), math.ceil(math.sqrt(rows)), _LARGEST_CHOSEN_SIDE)
        side = side if budget is None else min(side, math.isqrt(budget))
        side = side if budget is None or settings.target_error is None else min(side, _FIRST_SIDE_TO_GROW)
        paired = settings.toroidal and settings.topology == "hexagonal"
        shape = (max(side - side % 2, 2) if paired else side, side)
    if np.shape(shape) != (2,):
        raise SettingError(f"shape must be (rows, cols) or None, not {shape!r}")
    for side in shape:
        require_count("each side of shape", side, 1, MAX_SIDE)
    grid = Grid(int(shape[0]), int(shape[1]), settings.topology, bool(settings.toroidal))
    if grid.size * features > MAX_WEIGHTS:
        raise SettingError(
            f"{grid.size:,} neurons of {features:,} features pass the limit of {MAX_WEIGHTS:,} weights"
        )
    if budget is not None and grid.size > budget:
        raise SettingError(
            f"a {grid.rows} x {grid.cols} map is already past the budget of {budget:,} neurons"
        )
    return grid


def neuron_budget(settings: MapSettings, features: int) -> int | None:
    """The most neurons that `max_neurons` and `max_bytes` allow; None if neither is set."""
    limits = []
    for name, cost in (("max_neurons", 1), ("max_bytes", 8 * features)):
        if getattr(settings, name) is not None:
            require_count(name, getattr(settings, name), cost)
            limits.append(getattr(settings, name) // cost)
    return min(*limits, MAX_NEURONS, MAX_WEIGHTS // features) if limits else None


def unscaled_metric(settings: MapSettings, features: int, columns: Names = None) -> Metric:
    require_choice("scale", settings.scale, SCALES)
    ones = torch.ones(features, dtype=torch.float64)
    return Metric(
        settings.metric,
        0 * ones,
        ones,
        _feature_weights(settings, features, columns),
        settings.scale == "unit",
    )


def _feature_weights(settings: MapSettings, features: int, columns: Names) -> Tensor:
    given: Any = np.ones(features) if settings.feature_weights is None else settings.feature_weights
    if hasattr(given, "keys"):
        names = [] if columns is None else list(columns)
        if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
            raise SettingError(f"feature_weights names {unknown[0]!r}, which is not a column of X")
        given = [given.get(name, 1) for name in names]
    weights = as_numbers("feature_weights", given)
    if weights.shape != (features,) or not ((weights >= 0).all() and weights.any()):
        raise SettingError(f"feature_weights must be {features} numbers, none negative and not all zero")
    return weights


def train_config(settings: MapSettings, grid: Grid, metric: Metric) -> TrainConfig:
    require_choice("neighborhood", settings.neighborhood, WIDTHS)
    require_choice("algorithm", settings.algorithm, ALGORITHMS)
    require_choice("schedule", settings.schedule, SCHEDULES)
    require_number("topology_weight", settings.topology_weight, 0, 100)
    require_count(
        "population",
        1 if settings.population is None else settings.population,
        1,
        max(min(MAX_WEIGHTS // grid.size // len(metric.centre), 4096), 1),
    )
    require_flag("drop_dead", settings.drop_dead)
    if settings.epochs is not None:
        require_count("epochs", settings.epochs, 0, 10**6)
    if settings.memory is not None:
        require_count("memory", settings.memory)
    if settings.target_error is not None:
        require_number("target_error", settings.target_error)
    genetics = _genetics(settings)
    paper = settings.schedule == "published" or (genetics is not None and genetics.fitness == "nearness")
    if settings.algorithm != "online" and (paper or settings.learning_rate is not None):
        raise SettingError(
            "learning_rate, schedule='published' and fitness='nearness' need algorithm='online'"
        )
    if settings.schedule == "published" and settings.neighborhood != "gaussian":
        raise SettingError("schedule='published' has its own cut-off Gaussian; leave neighborhood as it is")
    if settings.finish is not None:
        require_flag("finish", settings.finish)
    config = TrainConfig(
        neighborhood=settings.neighborhood,
        init=_start(settings, grid, metric),
        algorithm=settings.algorithm,
        epochs=settings.epochs,
        sigma=_span("sigma", settings.sigma, math.inf),
        rate=_span("learning_rate", settings.learning_rate, 1),
        schedule=settings.schedule,
        genetics=genetics,
        finish=genetics is not None and not paper if settings.finish is None else bool(settings.finish),
        topology_weight=float(settings.topology_weight),
        target_error=settings.target_error,
        drop_dead=bool(settings.drop_dead),
    )
    cheap = config.coarse_to_fine and genetics is not None
    return replace(config, population=settings.population or (POPULATION if cheap else 1))


def _genetics(settings: MapSettings) -> Genetics | None:
    if isinstance(settings.genetic, Genetics):
        return settings.genetic
    if not isinstance(settings.genetic, bool | np.bool_):
        raise SettingError(f"genetic must be True, False or a gsom.Genetics, not {settings.genetic!r}")
    return Genetics() if settings.genetic else None


def _start(settings: MapSettings, grid: Grid, metric: Metric) -> str | Tensor:
    """A kind of start; or weights for all neurons, or for some, which then go where they fit best."""
    if isinstance(settings.init, str):
        require_choice("init", settings.init, STARTS)
        return settings.init
    given, features = as_numbers("init", settings.init), len(metric.centre)
    given = given.flatten(0, 1) if given.shape[:-1] == grid.shape else given
    if given.ndim != 2 or given.shape[1] != features or not 0 < len(given) <= grid.size:
        raise SettingError(
            f"init must hold 1 to {grid.size} centres of {features} features, not {tuple(given.shape)}"
        )
    return metric.embed_weights(given.to(metric.centre.device))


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


def _span(name: str, value: Span, most: float) -> tuple[float | None, float | None]:
    """A number is the value at the start; a pair gives the end as well."""
    pair = tuple(value) if isinstance(value, tuple | list) else (value, None)
    for end in pair:
        if end is not None:
            require_number(name, end, 1e-6, most)
    if len(pair) != 2 or (pair[0] or math.inf) < (pair[1] or 0):
        raise SettingError(f"{name} must be a number or a falling (start, end) pair, not {value!r}")
    return pair[0] and float(pair[0]), pair[1] and float(pair[1])
