"""An evolving layer of either kind, at one moment."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gsom.chunks import chunk_rows
from gsom.errors import SettingError
from gsom.fuzzy import published, stream
from gsom.fuzzy.published import PublishedState
from gsom.fuzzy.state import Settings, State
from gsom.fuzzy.stream import Clusters, Readings


class Snapshot:
    """A state that no longer changes, and its clusters, worked out when first asked for."""

    def __init__(self, state: State | PublishedState, settings: Settings) -> None:
        self.state, self.settings = state, settings
        self.reported = False  # whether the user has been told of a collapse

    @classmethod
    def starting(cls, first_row: np.ndarray, known: np.ndarray, settings: Settings) -> Snapshot:
        if len(known) > settings.budget:
            raise SettingError(
                f"init has {len(known)} centres, but only {settings.budget} clusters are allowed"
            )
        kind = PublishedState if settings.published else State
        return cls(kind.starting(first_row.astype(np.float64), known, settings), settings)

    @classmethod
    def from_tree(cls, tree: dict[str, Any], features: int, settings: Settings) -> Snapshot:
        return cls((PublishedState if settings.published else State).from_tree(tree, features), settings)

    def after(
        self,
        rows: np.ndarray,
        usable: np.ndarray,
        settings: Settings,
        readings: list[Readings] | None,
        log: Callable[[Snapshot], None] | None,
    ) -> Snapshot:
        """The layer after the `usable` rows. `log` is told whenever its clusters are worked out anew."""
        state, step = self.state, chunk_rows(rows.shape[1], cached=True)
        learn: Callable[..., State | PublishedState] = published.learn if settings.published else stream.learn
        tell = None if log is None else lambda moment: log(Snapshot(moment, settings))
        for start in range(0, len(rows), step):
            chunk, keep = rows[start : start + step], usable[start : start + step]
            chunk = np.require(chunk if keep.all() else chunk[keep], np.float64, ["C", "W"])
            state = learn(state, chunk, settings, readings, tell)
        return Snapshot(state, settings)

    def without_order(self) -> Snapshot:
        """After a table, in which a cluster that came first is as alive as one that came last."""
        if isinstance(self.state, PublishedState):
            return self
        return Snapshot(replace(self.state, silence=np.zeros(len(self.state.ids))), self.settings)

    @cached_property
    def clusters(self) -> Clusters:
        if isinstance(self.state, PublishedState):
            return published.clusters_of(self.state)
        return stream.clusters_of(self.state, self.settings)

    def scalars(self) -> dict[str, float]:
        validity = self.clusters.validity
        scalars = {
            "clusters": len(self.state.ids),
            "drift": self.state.drift,
            "validity/partition_coefficient": validity.partition_coefficient,
            "validity/xie_beni": validity.xie_beni,
            "membership/fuzzifier": self.state.function.fuzzifier,
        }
        return {name: value for name, value in scalars.items() if np.isfinite(value)}
