"""Turns what an epoch found into a record for the listeners and a line of the history."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gsom.kernels.search import Codebook
from gsom.maps.space import Space
from gsom.maps.survey import Survey, name_figures, u_matrix
from gsom.maps.wheel import Wheel
from gsom.records import MapPicture, Record

Line = dict[str, float]


class Journal:
    """With nobody to `tell`, figures stay on the device until the history is read, so training never waits.

    Attributes:
        seed: With the rank and an epoch's number, it gives all the random numbers of that epoch.
        stage: Plain values that a loop of several trainings needs back when it resumes.
    """

    def __init__(
        self,
        space: Space,
        tell: Callable[[Record], None] | None,
        seed: int,
        earlier: list[Line] | None = None,
    ) -> None:
        self.seed = seed
        self.stage: dict[str, Any] = {}
        self._space, self._tell, self._lines = space, tell, list(earlier or ())
        self._unread: list[Callable[[], Line]] = []

    @property
    def next_epoch(self) -> int:
        return (int(self._lines[-1]["epoch"]) if self._lines else 0) + len(self._unread) + 1

    def write(
        self, codebook: Codebook, found: Survey, schedule: Line, revived: Tensor, wheel: Wheel | None,
        state: Callable[[], dict[str, Any]] | None = None,
    ) -> None:  # fmt: skip
        """`state` gives what training needs to go on. An epoch without it is the last."""
        epoch, summary = self.next_epoch, torch.cat([found.summary(), revived.sum(0, keepdim=True)])
        known = {**schedule, "schedule/rows": found.rows, "grid/neurons": codebook.grid.size}
        spun = wheel and replace(wheel, slots=wheel.slots.clone(), tally=wheel.tally.clone())

        def line() -> Line:
            *figures, moved = summary.tolist()
            genetic = {} if spun is None else {"genetic/revived": int(moved), **spun.scalars()}
            return {"epoch": epoch, **name_figures(figures), **known, **genetic}

        def picture() -> MapPicture:
            return MapPicture(codebook.grid, u_matrix(codebook, self._space), found.wins)

        def whole_state() -> dict[str, Any]:
            own = {"seed": self.seed, "stage": self.stage, "history": self.history()}
            return {**own, "training": state and state()}

        self._unread.append(line)
        if self._tell is not None:
            scalars = {name: value for name, value in self.history()[-1].items() if name != "epoch"}
            self._tell(Record(epoch, scalars, picture, state is None, state and whole_state))

    def history(self) -> list[Line]:
        self._lines += [line() for line in self._unread]
        self._unread.clear()
        return self._lines
