"""From a table and settings to a fitted map. Estimators call this, and it needs no scikit-learn."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gsom.callbacks import Listener, listening
from gsom.devices import make_generator, reseed
from gsom.distributed import ProcessGroup
from gsom.errors import InputError
from gsom.features.encoder import Encoder
from gsom.features.values import Names, column_name, scan
from gsom.grid import CPU
from gsom.kernels.placement import choose_device, threads_for
from gsom.maps import queries
from gsom.maps.column_scaling import scaled_by_column
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows, distinct, is_small, near
from gsom.maps.train import incremental
from gsom.maps.train.growth import grow
from gsom.maps.train.held_out import Split, hold_out
from gsom.maps.train.history import History, Line, Saved, validation_of
from gsom.maps.train.last_pass import to_fitted_map
from gsom.maps.train.loop import Training
from gsom.maps.train.settings import (
    MapSettings,
    grid_for,
    neuron_budget,
    process_group,
    settings_of,
    train_config,
    training_device,
    unscaled_metric,
)

# Takes the rows and a seed, and yields where to start. The block that it guards is the whole fit.
Resume = Callable[[Rows, int], AbstractContextManager[Saved]]

_EXPECTED_STREAM = 400  # rows that a stream's shape is chosen for, however small its first batch
_ROOM_FOR_REPEATS = 16  # on a grid for fewer rows, smoothing merges a few distinct rows, however common


@dataclass(frozen=True)
class Fit:
    """What training gives.

    Attributes:
        labels: `(rows,)` BMUs of the rows given.
        device: Where it trained.
        shortfall: Why the target error was missed, if it was.
    """

    map: FittedMap
    history: list[Line]
    labels: Tensor
    device: torch.device
    shortfall: str | None = None

    @property
    def validation(self) -> dict[str, float] | None:
        """The errors on rows that the map had not learnt from; None if there were no such rows."""
        return validation_of(self.history)


def fit_map(
    table: Tensor, weight: Tensor | None, settings: MapSettings, names: Names = None,
    listeners: Sequence[Listener] = (), resume: Resume | None = None, least_rows: int = 1,
    validation: Tensor | None = None, encoder: Encoder | None = None,
) -> Fit:  # fmt: skip
    """Train on `(rows, features)`. A shape that is left to us suits at least `least_rows` rows.

    `validation` holds other rows to measure the map on after each epoch. They never change it.
    """
    group, features = process_group(settings, table), table.shape[1]
    merged = group.alone and is_small(table) and settings.schedule != "published"  # merging reorders
    rows = _shard(table, weight, settings, names, group, merged)
    grid = grid_for(settings, max(rows.total, least_rows, int(min(rows.mass, _ROOM_FOR_REPEATS))), features)
    budget = None if settings.target_error is None else neuron_budget(settings, features)
    seed = make_generator(settings.random_state, CPU).initial_seed()
    online_maps = settings.algorithm == "online" and (settings.population or 1) > 1  # a thread takes each
    with (
        nullcontext() if online_maps else threads_for(table, budget or grid.size),
        resume(rows, seed) if resume else nullcontext(Saved(group.all_gather_json(seed)[0])) as saved,
    ):
        generator = reseed(torch.Generator(rows.device), saved.seed, group.rank)
        rows = scaled_by_column(settings.scale, rows, generator, encoder)
        config = train_config(settings, grid, rows.metric)
        unseen = None if validation is None else _validation_rows(validation, rows, names)
        split = hold_out(rows, config.algorithm == "online") if config.holds_out else Split(rows, rows)
        with listening(
            listeners, None if budget else config.epoch_count(grid), settings_of(settings)
        ) as tell:
            history = History(
                rows.metric,
                tell if listeners else None,
                saved.seed,
                saved.history,
                unseen or split.held,
                unseen is None,
            )
            history.stage = saved.stage
            if budget:
                trained = grow(split, grid, config, budget, generator, history, saved.training)
            else:
                trained = Training.begin(split, grid, config, generator, saved.training).run(history)
        fitted = replace(to_fitted_map(trained, rows), rows_seen=len(table) if merged else rows.total)
    shortfall, target = None, config.target_error
    if target is not None and (error := float(config.error(trained.stats))) > target:
        spent = f"the budget of {budget:,} neurons" if budget else "training"
        shortfall = f"{spent} ended before the target error {target:g}: the error is {error:g}"
    labels = _bmus(fitted, table, rows.device) if merged else trained.labels[: len(table)]
    return Fit(fitted, history.lines(), labels, rows.device, shortfall)


def update_map(
    fitted: FittedMap | None, lines: list[Line], table: Tensor, weight: Tensor | None,
    settings: MapSettings, names: Names = None, listeners: Sequence[Listener] = (),
    resume: Resume | None = None, encoder: Encoder | None = None,
) -> Fit:  # fmt: skip
    """Learn from one more batch. `fitted` and `lines` are the map and its history so far, if there is one."""
    if fitted is None:
        return fit_map(table, weight, settings, names, listeners, resume, _EXPECTED_STREAM, encoder=encoder)
    device = choose_device(settings.device, table, fitted.grid.size)
    rows = queries.rows_for(fitted, table, device, names, weight)
    if incremental.outgrown(fitted, len(table)):
        same_shape = replace(MapSettings(**settings_of(settings)), shape=fitted.grid.shape)
        remembered = incremental.with_remembered_rows(fitted, table, weight)
        again = fit_map(*remembered, same_shape, names, listeners, resume, encoder=encoder)
        renewed = replace(again.map, rows_seen=fitted.rows_seen + len(table))
        return replace(again, map=renewed, labels=_bmus(renewed, table, rows.device))
    generator = make_generator(settings.random_state, rows.device)
    generator.manual_seed((generator.initial_seed() + fitted.rows_seen) % 2**63)
    with listening(listeners, 1, settings_of(settings)) as tell:
        history = History(
            rows.metric, tell if listeners else None, 0, lines[1 - incremental.HISTORY :], rows, True
        )
        config = train_config(settings, fitted.grid, rows.metric)
        fitted, labels = incremental.follow(fitted, rows, config, settings.memory, generator, history)
    return Fit(fitted, history.lines(), labels, rows.device)


def _validation_rows(table: Tensor, training: Rows, names: Names) -> Rows:
    """This rank's share of the user's validation rows, checked."""
    group = training.group
    with group.together():
        table = near(table, training.device)
        try:
            missing = scan(table, names)
        except InputError as error:
            raise InputError(f"validation_data: {error}") from None
    rows = Rows(table, None, training.metric, any(group.all_gather_json(missing)), group)
    compared = any(
        bool((~batch.values.isnan() & (rows.metric.stretch > 0)).any()) for batch in rows.batches()
    )
    if not any(group.all_gather_json(compared)):
        raise InputError("validation_data has no row to compare: every row is empty")
    return rows


def _bmus(fitted: FittedMap, table: Tensor, device: torch.device) -> Tensor:
    return queries.bmus(fitted, queries.rows_for(fitted, table, device))


def _shard(
    table: Tensor, weight: Tensor | None, settings: MapSettings, names: Names, group: ProcessGroup,
    merged: bool,
) -> Rows:  # fmt: skip
    """This rank's rows, checked and not yet scaled."""
    device = training_device(settings, table)
    with group.together():
        metric = unscaled_metric(settings, table.shape[1], names).to(device)
        placed = table if merged else near(table, device)
        missing = scan(placed, names)
    if merged:
        placed, weight = distinct(table, weight)
        placed = placed.to(device)
    found = group.all_gather_json([missing, table.shape[1], None if names is None else list(names)])
    for rank, (_, count, its_names) in enumerate(found):
        if count != found[0][1] or (its_names and found[0][2] and its_names != found[0][2]):
            raise InputError(f"the {count} columns of rank {rank} are not the {found[0][1]} of rank 0")
    rows = Rows(placed, weight, metric, any(missing for missing, *_ in found), group)
    _require_values(rows, names)
    return rows


def _require_values(rows: Rows, names: Names) -> None:
    """A feature with no value at all would get a weight out of thin air."""
    if not rows.total:
        raise InputError("X has no rows, on any rank")
    if not rows.missing:
        return
    seen = torch.zeros(rows.table.shape[1], dtype=torch.bool, device=rows.device)
    for batch in rows.batches():
        seen |= (~batch.given.isnan()).any(0)
        if seen.all():
            break
    if not (seen := rows.group.all_reduce_max(seen.int())).all():
        raise InputError(f"column {column_name(int(seen.argmin()), names)} of X has no value at all")
