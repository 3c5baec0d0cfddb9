"""When a run ends."""

import math
import time
from dataclasses import dataclass, field

from gsom.errors import SettingError, require_count, require_number
from gsom.ga.tracker import Tracker


@dataclass
class Stopping:
    """The rules of `evolve`, which describes them. The clock starts when this is made."""

    generations: int
    population: int
    target: float | None
    patience: int | None
    tolerance: float
    max_evaluations: int | None
    max_seconds: float | None
    check_every: int
    _began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        require_count("generations", self.generations)
        require_count("check_every", self.check_every)
        require_number("tolerance", self.tolerance)
        if self.target is not None:
            require_number("target", self.target, -math.inf)
        if self.patience is not None:
            require_count("patience", self.patience)
        elif self.tolerance:
            raise SettingError("tolerance has no effect without patience")
        if self.max_evaluations is not None:
            require_count("max_evaluations", self.max_evaluations, self.population)
        if self.max_seconds is not None:
            require_number("max_seconds", self.max_seconds, exclusive=True)

    @property
    def last_generation(self) -> int:
        if self.max_evaluations is None:
            return self.generations
        return min(self.generations, self.max_evaluations // self.population)

    def reason(self, tracker: Tracker) -> str | None:
        """Why to stop now, if at all. Only `target` and `patience` read from the device."""
        spent = tracker.generations >= self.last_generation
        if spent or tracker.generations % self.check_every == 0:
            if self.target is not None and (tracker.best() >= self.target).all():
                return "target"
            if self.patience is not None and tracker.generations > self.patience:
                gain = tracker.best() - tracker.best(self.patience)
                if not (gain > self.tolerance).any():
                    return "patience"
        if spent:
            return "generations" if tracker.generations >= self.generations else "max_evaluations"
        if self.max_seconds is not None and time.perf_counter() - self._began >= self.max_seconds:
            return "max_seconds"
        return None
