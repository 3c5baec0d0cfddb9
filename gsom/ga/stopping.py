"""When a run ends."""

import math
import time
from dataclasses import dataclass, field

from gsom.errors import SettingError, require_count, require_number
from gsom.ga.tracker import Tracker

_GENERATIONS = 400
# A target with no other rule may be out of reach. The run gives up after this many generations with no gain.
STALL = 10_000


@dataclass
class Stopping:
    """The rules of `evolve`, which describes them. The clock starts when this is made."""

    generations: int | None
    population: int
    target: float | None
    patience: int | None
    tolerance: float
    max_evaluations: int | None
    max_seconds: float | None
    check_every: int
    _began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        self._endless = (self.generations, self.patience, self.max_evaluations, self.max_seconds) == (
            None,
        ) * 4
        if self._endless and self.target is None:
            self.generations, self._endless = _GENERATIONS, False
        if self.generations is not None:
            require_count("generations", self.generations)
        require_count("check_every", self.check_every)
        require_number("tolerance", self.tolerance)
        if self.target is not None:
            require_number("target", self.target, -math.inf)
        if self.patience is not None:
            require_count("patience", self.patience)
        elif self.tolerance:
            raise SettingError("tolerance has no effect without patience")
        limits = [] if self.generations is None else [self.generations]
        if self.max_evaluations is not None:
            require_count("max_evaluations", self.max_evaluations, self.population)
            limits.append(self.max_evaluations // self.population)
        if self.max_seconds is not None:
            require_number("max_seconds", self.max_seconds, exclusive=True)
        self.last_generation = min(limits, default=None)

    def reason(self, tracker: Tracker) -> str | None:
        """Why to stop now, if at all. Only `target` and `patience` read from the device."""
        done = tracker.generations
        spent = self.last_generation is not None and done >= self.last_generation
        if spent or done % self.check_every == 0:
            if self.target is not None and tracker.has_reached(self.target, self.check_every):
                return "target"
            if (
                self.patience
                and done > self.patience
                and not tracker.has_gained(self.patience, self.tolerance)
            ):
                return "patience"
        if spent:
            return "generations" if done >= (self.generations or math.inf) else "max_evaluations"
        if self._endless and done > STALL and done % 100 == 0 and not tracker.has_gained(STALL, 0):
            return "stalled"
        if self.max_seconds is not None and time.perf_counter() - self._began >= self.max_seconds:
            return "max_seconds"
        return None
