"""An evolving layer on a table that is still arriving: what `gsom stream` does."""

import copy
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from gsom.callbacks import Record
from gsom.estimators.evolving import EvolvingFuzzyKohonen
from gsom.estimators.files import rows_for
from gsom.fuzzy.rows import LARGEST_VALUE
from gsom.fuzzy.stream import Readings
from gsom.io.columns import Choices, rows_to_train
from gsom.io.row_stream import BATCH_ROWS, Batch, LineTable
from gsom.io.tables import Table

_LOG_ROWS, _LOG_SECONDS = 200, 2.0


class TableStream:
    """Feeds `table` to `model`, which may have learned before, and keeps it saved in `state`."""

    def __init__(
        self, model: EvolvingFuzzyKohonen, table: Table, choices: Choices, state: Path, save_every: float
    ) -> None:
        self.table, self.state, self.save_every = table, state, save_every
        self._model = copy.copy(model)
        if self.rows_seen:
            self.rows = rows_for(model, table, choices.id)
        else:
            self.rows = rows_to_train(table, choices)
            source = {"id": self.rows.id_name, "label": None, "named": table.named, "columns": table.names}
            self._model.metadata_ = {"table": source}
        # Columns are matched here, once, so the batches can be bare arrays.
        self._names = self._model.__dict__.pop("feature_names_in_", np.array(self.rows.names, object))
        self._saved = self._logged = (self.rows_seen, time.monotonic())

    @property
    def rows_seen(self) -> int:
        return getattr(self._model, "n_rows_seen_", 0)

    @property
    def model(self) -> EvolvingFuzzyKohonen:
        named = copy.copy(self._model)
        named.feature_names_in_ = self._names
        return named

    def batches(self) -> Iterator[Batch]:
        rows, names = self.rows, self.table.names
        if isinstance(self.table, LineTable):
            id_ = None if rows.id_name is None else names.index(rows.id_name)
            yield from self.table.batches([names.index(name) for name in rows.names], id_, LARGEST_VALUE)
            return
        ids = range(1, len(rows.features) + 1) if rows.ids is None else rows.ids
        for start in range(0, len(ids), BATCH_ROWS):
            yield Batch(rows.features[start : start + BATCH_ROWS], ids[start : start + BATCH_ROWS], [])

    def follow(self, features: np.ndarray) -> Readings:
        return self._model.follow(features)

    def keep_up(self, tell: Callable[[Record], None] | None, *, last: bool = False) -> None:
        """Save, and log, if it is time to and there is anything new."""
        now, seen = time.monotonic(), self.rows_seen
        if seen > self._saved[0] and (last or now - self._saved[1] >= self.save_every):
            self.model.save(self.state)
            self._saved = seen, now
        new = seen - self._logged[0]
        if (
            tell
            and new
            and (last or new >= max(_LOG_ROWS, seen // 200) or now - self._logged[1] >= _LOG_SECONDS)
        ):
            tell(Record(seen, self._model.scalars(), last=last))
            self._logged = seen, now
