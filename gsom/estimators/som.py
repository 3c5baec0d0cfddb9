"""The self-organizing map."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from gsom.devices import make_generator, reseed, resolve_device
from gsom.errors import InputError, SettingError
from gsom.estimators.clustered_map import ClusteredMap
from gsom.estimators.inputs import as_sample_weight, as_table, like_input, scan
from gsom.estimators.map_settings import as_numbers
from gsom.estimators.resuming import resuming
from gsom.grid import CPU
from gsom.maps import drift
from gsom.maps.conclusion import at_rest
from gsom.maps.fitted import FittedMap
from gsom.maps.genetics import Genetics
from gsom.maps.growth import grow
from gsom.maps.journal import Journal
from gsom.maps.rows import Rows, distinct, near
from gsom.maps.scaling import centre_and_spread
from gsom.maps.training import Training
from gsom.records import Listener, listening
from gsom.team import Team

# Up to this size repeats are merged and rows sorted, so a weight of k equals k repeats, in any order.
_MERGED_ROWS, _MERGED_CELLS = 2048, 2**18
_EXPECTED_STREAM = 400  # rows that `partial_fit` chooses the shape for, however small the first batch


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusteredMap):
    """A genetic self-organizing map, on NumPy arrays, tensors and DataFrames. NaN is a gap.

    By default it trains coarse to fine, revives its dead neurons genetically, and ends with a gradient
    finish on error and topology. docs/som.md describes every setting.

    Attributes:
        weights_: `(rows * cols, features)` in the input's units; neuron = row * cols + col.
        labels_: The winner of each row of the last `fit` or `partial_fit`. It is not saved.
        history_: One dict of figures for each epoch. The last is the final map's, on all rows.

    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> som = SOM(shape=(5, 5)).fit(X)
    >>> som.weights_.shape, som.predict(X).shape, som.dead_neurons(X)
    ((25, 4), (150,), 0)
    """

    @classmethod
    def published(
        cls,
        shape: tuple[int, int] | None = (10, 10),
        epochs: int | None = 10,
        strategy: str = "roulette",
        **settings: Any,
    ) -> Self:
        """The method of Mahdi, Shyshatskyi et al. (2022). `settings` override any part of it."""
        paper = {
            "algorithm": "online",
            "schedule": "published",
            "scale": "unit",
            "init": "sample",
            "drop_dead": True,
        }
        return cls(shape, epochs=epochs, **{**paper, "genetic": Genetics.published(strategy), **settings})

    @classmethod
    def from_weights(cls, weights: Any, shape: tuple[int, int] | None = None, **settings: Any) -> Self:
        """A ready map from `(neurons, features)` weights and their `shape`, or `(rows, cols, features)`."""
        given = as_numbers("weights", weights)
        som = cls(shape or (tuple(given.shape[:2]) if given.ndim == 3 else None), **settings)  # type: ignore[arg-type]
        if som.shape is None or given.ndim not in (2, 3) or not given.numel():
            raise SettingError("weights must be (rows, cols, features), or (neurons, features) with a shape")
        features = given.shape[-1]
        grid, space = som._grid(1, features), som._unscaled_space(features)
        if given.shape[:-1] not in (grid.shape, (grid.size,)):
            raise SettingError(
                f"weights of shape {tuple(given.shape)} do not fit a {grid.rows} x {grid.cols} map"
            )
        if som.scale in ("standard", "robust"):
            raise SettingError(f"scale={som.scale!r} is learnt from data, which from_weights does not see")
        given = given.view(grid.size, features)
        som._map = FittedMap(grid, space, given, given.new_zeros(grid.size), given, rows_seen=grid.size)
        som.n_features_in_, som.history_, som.metadata_ = features, [], {}
        return som

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()
    ) -> Self:
        """Train on `(rows, features)`. `listeners` get a record after each epoch. `y` is ignored."""
        with self._all_or_nothing():
            with self._team(X).together():
                table = self._training_table(X)
                weight = as_sample_weight(sample_weight, len(table))
            self.labels_ = like_input(self._fit(table, weight, listeners), X)
            self.metadata_: dict[str, Any] = {}
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, listeners: Iterable[Listener] = ()
    ) -> Self:
        """Learn from one more batch of any size, forgetting over about `memory` rows.

        Neurons keep their meaning once the map has seen as many rows as it has neurons.
        """
        with self._all_or_nothing():
            if self.distributed:
                raise SettingError("partial_fit follows one stream, so it cannot go with distributed=True")
            first = not hasattr(self, "_map")
            table = as_table(self, X, reset=first)
            weight = as_sample_weight(sample_weight, len(table))
            if first:
                labels, self.metadata_ = self._fit(table, weight, listeners, least_rows=_EXPECTED_STREAM), {}
            else:
                labels = self._follow(table, weight, listeners)
            self.labels_ = like_input(labels, X)
        return self

    def _fit(
        self, table: Tensor, weight: Tensor | None, listeners: Iterable[Listener], least_rows: int = 1
    ) -> Tensor:
        """Train, and give each row's winner."""
        team, features = self._team(table), table.shape[1]
        merged = team.alone and len(table) <= min(_MERGED_ROWS, _MERGED_CELLS // features)
        rows, followers = self._shard(table, weight, team, merged), list(listeners)
        grid, budget = self._grid(max(rows.total, least_rows), features), self._budget(features)
        followers = [*self._listeners(), *followers] if team.rank == 0 else followers
        seed = make_generator(self.random_state, CPU).initial_seed()
        with resuming(followers, self._saved_settings(), rows, seed) as saved:
            generator = reseed(torch.Generator(rows.device), saved.seed, team.rank)
            centre, spread = centre_and_spread(self.scale, rows, generator)
            rows = rows.seen_in(replace(rows.space, centre=centre, spread=spread))
            recipe = self._recipe(grid, rows.space)
            budget = None if recipe.target_error is None else budget
            with listening(
                followers, None if budget else recipe.epoch_count(grid), self.get_params()
            ) as tell:
                journal = Journal(rows.space, tell if followers else None, saved.seed, saved.history)
                journal.stage = saved.stage
                if budget:
                    trained = grow(rows, grid, recipe, budget, generator, journal, saved.training)
                else:
                    trained = Training.begin(rows, grid, recipe, generator, saved.training).run(journal)
            self._map = replace(at_rest(trained, rows), rows_seen=len(table) if merged else rows.total)
        self.history_, target = journal.history(), recipe.target_error
        if target is not None and (error := float(trained.survey.mean_distance)) > target:
            spent = f"the budget of {budget:,} neurons" if budget else "training"
            message = f"{spent} ended before the target error {target:g}: the error is {error:g}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self._winners(table) if merged else trained.labels[: len(table)]

    def _shard(self, table: Tensor, weight: Tensor | None, team: Team, merged: bool) -> Rows:
        """The rows to train on, checked and not yet scaled."""
        device, names = resolve_device(self.device, table), getattr(self, "feature_names_in_", None)
        with team.together():
            space = self._unscaled_space(table.shape[1]).to(device)
            placed = table if merged else near(table, device)
            gaps = scan(placed, names)
        if merged:
            placed, weight = distinct(table, weight)
            placed = placed.to(device)
        found = team.poll([gaps, table.shape[1], None if names is None else list(names)])
        for rank, (_, count, its_names) in enumerate(found):
            if count != found[0][1] or (its_names and found[0][2] and its_names != found[0][2]):
                raise InputError(f"the {count} columns of rank {rank} are not the {found[0][1]} of rank 0")
        rows = Rows(placed, weight, space, any(gaps for gaps, *_ in found), team)
        self._require_values(rows)
        return rows

    def _follow(self, table: Tensor, weight: Tensor | None, listeners: Iterable[Listener]) -> Tensor:
        fitted, rows = self._map, self._rows(table, weight)
        if drift.outgrown(fitted, len(table)):
            shape, self.shape = self.shape, fitted.grid.shape
            self._fit(*drift.with_remembered_rows(fitted, table, weight), listeners)
            self.shape, self._map = shape, replace(self._map, rows_seen=fitted.rows_seen + len(table))
            return self._winners(table)
        generator = make_generator(self.random_state, rows.device)
        generator.manual_seed((generator.initial_seed() + fitted.rows_seen) % 2**63)
        followers = [*self._listeners(), *listeners]
        with listening(followers, 1, self.get_params()) as tell:
            journal = Journal(rows.space, tell if followers else None, 0, self.history_[1 - drift.HISTORY :])
            recipe = self._recipe(fitted.grid, rows.space)
            self._map, labels = drift.follow(fitted, rows, recipe, self.memory, generator, journal)
        self.history_ = journal.history()
        return labels

    def _require_values(self, rows: Rows) -> None:
        """A feature with no value at all would get a weight out of thin air."""
        if not rows.total:
            raise InputError("X has no rows, on any rank")
        if not rows.gaps:
            return
        seen = torch.zeros(rows.table.shape[1], dtype=torch.bool, device=rows.device)
        for batch in rows.batches():
            seen |= (~batch.given.isnan()).any(0)
            if seen.all():
                break
        if (seen := rows.team.max(seen.int())).all():
            return
        column = int(seen.argmin())
        name = repr(str(self.feature_names_in_[column])) if hasattr(self, "feature_names_in_") else column
        raise InputError(f"column {name} of X has no value at all, only gaps")

    @property
    def _n_features_out(self) -> int:
        return self._map.grid.size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """`(rows, neurons)` distances, in float64 unless X is float32. A dropped neuron is at infinity."""
        return like_input(self._distances(self._table(X)), X)
