"""The generation loop."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gsom.errors import SettingError, require_count
from gsom.ga.breeder import Breeder
from gsom.ga.population import Population
from gsom.ga.resuming import State, checkpoint_state
from gsom.ga.scoring import Scorer
from gsom.ga.stopping import Stopping
from gsom.ga.survival import Survival, migrate
from gsom.ga.tracker import Tracker

_MIGRATION_INTERVAL, _MIGRANT_SHARE = 10, 0.05  # on Rastrigin and on traps, 10 did better than 20 or 50


@dataclass(frozen=True)
class Islands:
    """A search's population as `count` equal parts, which breed apart."""

    count: int
    interval: int
    migrants: int

    @classmethod
    def of(cls, population: int, count: int, interval: int | None, migrants: int | None) -> Islands:
        if count == 1 and (interval, migrants) != (None, None):
            raise SettingError("migration_interval and migrants have no effect without islands")
        size, left = divmod(population, count)
        if left or size < 2:
            raise SettingError(
                f"population={population} cannot be shared equally among {count} islands of 2 or more"
            )
        interval = _MIGRATION_INTERVAL if interval is None else interval
        migrants = max(1, int(_MIGRANT_SHARE * size)) * (count > 1) if migrants is None else migrants
        require_count("migration_interval", interval)
        require_count("migrants", migrants, 0, size - 1)
        return cls(count, interval, migrants)


@dataclass
class Search:
    """A run in progress. To breeding and survival each island is a search; scoring sees them together."""

    score: Scorer
    breed: Breeder
    survive: Survival
    islands: Islands
    tracker: Tracker
    seed: int

    def begin(self, pool: Tensor) -> None:
        """Score a first generation, `(searches, population, length)`."""
        self._scored = self.score(self.breed.repaired(pool))
        self.population = self.survive.settle(self._scored.split(len(pool) * self.islands.count)).split(
            len(pool)
        )
        self.tracker.add(self.population)

    def restore(self, state: State) -> None:
        """Go on from an earlier `state`."""
        whole = Population(state["chromosomes"], state["fitness"], state.get("population_excess"))
        leading = len(self.score.searches)
        self.population = self._scored = whole.map(lambda part: part.view(-1, *part.shape[leading:]))
        self.tracker.restore(state, len(self.population.pool))

    def run(self, stopping: Stopping) -> str:
        """Breed until a rule says to stop, and give its name."""
        tracker, islands, shape = self.tracker, self.islands, self.population.pool.shape
        count = shape[0] * islands.count
        parents = self.population.split(count)
        streams = self.breed.streams(self.seed, parents.pool)
        while not (reason := stopping.reason(tracker)):
            if tracker.generations % stopping.check_every == 0:
                tracker.report(self._checkpoint, last=False)
            streams.generation = tracker.generations - 1
            children = self.breed(parents.pool, self.survive.standing(parents), streams)
            children = self.survive.admit(parents, children, streams)
            self._scored = self.score(children if islands.count == 1 else children.view(shape))
            parents = self.survive(parents, self._scored.split(count))
            if islands.migrants and tracker.generations % islands.interval == 0:
                parents = migrate(parents, self.survive, islands.count, islands.migrants)
            self.population = parents.split(shape[0])
            tracker.add(self.population)
        tracker.report(self._checkpoint, last=True)
        return reason

    def state(self) -> State:
        """All that it takes to go on, shaped like the searches."""
        searches = self.score.searches
        last = self.population.map(lambda part: part.view(*searches, *part.shape[1:]))
        state = {
            "chromosomes": last.pool,
            "fitness": last.scores,
            "seed": torch.tensor(self.seed, device="cpu"),
        }
        if last.excess is not None:
            state["population_excess"] = last.excess
        return self.tracker.state(searches) | state

    def _checkpoint(self) -> dict[str, Any]:
        return checkpoint_state(self.state(), self._scored)
