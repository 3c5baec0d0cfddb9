"""Turns what an epoch found into a record for the listeners and a line of the history."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.callbacks import MapPicture, Record
from gsom.kernels.search import Codebook
from gsom.maps.genetic.operator_selector import OperatorSelector, named_wheel
from gsom.maps.metric import Metric
from gsom.maps.rows import Rows
from gsom.maps.statistics import MapStats, measure_map, name_figures, u_matrix

Line = dict[str, float]

_VALIDATED = ("quantization_error", "topographic_error")


def validation_of(history: list[Line]) -> dict[str, float] | None:
    """The last epoch's errors on rows that the map had not learnt from; None if there were no such rows."""
    if not history or f"validation/{_VALIDATED[0]}" not in history[-1]:
        return None
    return {name: history[-1][f"validation/{name}"] for name in _VALIDATED}


def _validation_figures(totals: list[float]) -> Line:
    """From `MapStats.totals`. There are none if no row could be compared."""
    if not totals[0]:
        return {}
    mass, distance, _, not_adjacent = totals
    return {
        "validation/quantization_error": distance / mass,
        "validation/topographic_error": not_adjacent / mass,
    }


@dataclass
class Saved:
    """Where a fit starts: at the beginning, or where its checkpoint left off."""

    seed: int
    history: list[dict[str, float]] = field(default_factory=list)
    stage: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] | None = None


class History:
    """With nobody to `tell`, figures stay on the device until the history is read, so training never waits.

    Each epoch's map is also measured on the `validation` rows, which may be `learnt_at_last`.

    Attributes:
        seed: With the rank and an epoch's number, it gives all the random numbers of that epoch.
        stage: Plain values that a loop of several trainings needs back when it resumes.
    """

    def __init__(
        self,
        metric: Metric,
        tell: Callable[[Record], None] | None,
        seed: int,
        earlier: list[Line] | None = None,
        validation: Rows | None = None,
        learnt_at_last: bool = False,
    ) -> None:
        self.seed, self._validation, self._learnt_at_last = seed, validation, learnt_at_last
        self.stage: dict[str, Any] = {}
        self._metric, self._tell, self._lines = metric, tell, list(earlier or ())
        self._unread: list[tuple[Tensor, Callable[[np.ndarray], Line]]] = []

    @property
    def next_epoch(self) -> int:
        return (int(self._lines[-1]["epoch"]) if self._lines else 0) + len(self._unread) + 1

    def write(
        self, codebook: Codebook, found: MapStats, schedule: Line, revived: Tensor,
        selector: OperatorSelector | None, state: Callable[[], dict[str, Any]] | None = None,
        before: Codebook | None = None,
    ) -> None:  # fmt: skip
        """`state` gives what training needs to go on. An epoch without it is the last.

        `before` is the map as it was before it learnt from the validation rows, if it has done so.
        """
        epoch, parts = self.next_epoch, [found.totals, found.wins, revived]
        known = {**schedule, "schedule/rows": found.rows, "grid/neurons": codebook.grid.size}
        if (rows := self._validation) is not None:
            judged = before if before is not None and self._learnt_at_last else codebook
            parts.append(measure_map(rows.batches(), judged, self._metric, group=rows.group).totals)
        if selector is not None:
            parts += [selector.slots[0], selector.tally[0].flatten()]
        edges = [0, *accumulate(part.shape[0] for part in parts)]

        def line(values: np.ndarray) -> Line:
            totals, wins, moved, *rest = (values[start:stop] for start, stop in pairwise(edges))
            own = {"epoch": epoch, **name_figures(totals, wins)}
            own |= ({} if rows is None else _validation_figures(rest[0].tolist())) | known
            if selector is None:
                return own
            wheel = named_wheel(selector.genetics, rest[-2].tolist(), *rest[-1].reshape(2, -1).tolist())
            return {**own, "genetic/revived": int(moved.sum()), **wheel}

        def picture() -> MapPicture:
            return MapPicture(codebook.grid, u_matrix(codebook, self._metric), found.wins)

        def whole_state() -> dict[str, Any]:
            own = {"seed": self.seed, "stage": self.stage, "history": self.lines()}
            return {**own, "training": state and state()}

        self._unread.append((torch.cat(parts), line))
        if self._tell is not None:
            scalars = {name: value for name, value in self.lines()[-1].items() if name != "epoch"}
            self._tell(Record(epoch, scalars, picture, state is None, state and whole_state))

    def lines(self) -> list[Line]:
        if self._unread:
            parts, readers = zip(*self._unread, strict=True)
            on_host = torch.cat(parts).cpu().split([part.shape[0] for part in parts])
            self._lines += [read(part.numpy()) for read, part in zip(readers, on_host, strict=True)]
            self._unread.clear()
        return self._lines
