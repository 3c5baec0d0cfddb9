"""Turns what an epoch found into a record for the listeners and a line of the history."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gsom.kernels.search import Codebook
from gsom.maps.space import Space
from gsom.maps.survey import Survey, name_figures, u_matrix
from gsom.maps.wheel import Wheel
from gsom.records import MapPicture, Record


class Journal:
    """With nobody to `tell`, figures stay on the device until the history is read, so training never waits."""

    def __init__(self, space: Space, tell: Callable[[Record], None] | None, first_epoch: int = 1) -> None:
        self._space, self._tell, self._first_epoch = space, tell, first_epoch
        self._entries: list[Callable[[], dict[str, float]]] = []

    def write(
        self, codebook: Codebook, found: Survey, schedule: dict[str, float], revived: Tensor,
        wheel: Wheel | None, last: bool = False,
    ) -> None:  # fmt: skip
        summary = torch.cat([found.summary(), revived.sum(0, keepdim=True)])
        known = {**schedule, "schedule/rows": found.rows, "grid/neurons": codebook.grid.size}
        spun = wheel and replace(wheel, slots=wheel.slots.clone(), tally=wheel.tally.clone())

        def scalars() -> dict[str, float]:
            *figures, moved = summary.tolist()
            genetic = {} if spun is None else {"genetic/revived": int(moved), **spun.scalars()}
            return {**name_figures(figures), **known, **genetic}

        def picture() -> MapPicture:
            return MapPicture(codebook.grid, u_matrix(codebook, self._space), found.wins)

        self._entries.append(scalars)
        if self._tell is not None:
            self._tell(Record(self._first_epoch + len(self._entries) - 1, scalars(), picture, last))

    def history(self) -> list[dict[str, float]]:
        return [{"epoch": epoch, **entry()} for epoch, entry in enumerate(self._entries, self._first_epoch)]
