"""The figures of a run. They are worked out for many generations at once, so a generation pays nothing."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from gsom.callbacks import Record
from gsom.ga.draws import generations_at_once
from gsom.ga.encodings import Encoding, diversity
from gsom.ga.pareto import hypervolume
from gsom.ga.population import Leaders, Population, best_among

# Each has a value for every objective. "excess" and "hypervolume" have one for each search.
FIGURES = ("best", "generation_best", "mean")
_REFERENCE_MARGIN = 0.1  # of an objective's range; without it the ends of a front would count for nothing


class Series:
    """A figure for each generation, `(generations, searches, columns)`, in one tensor that doubles."""

    def __init__(self, rows: Tensor) -> None:
        self._table, self._count = rows.clone(), len(rows)

    @property
    def rows(self) -> Tensor:
        return self._table[: self._count]

    def extend(self, rows: Tensor) -> None:
        start, self._count = self._count, self._count + len(rows)
        if self._count > len(self._table) or rows.dtype != self._table.dtype:
            self._table = torch.cat([self._table[:start], rows, rows.new_empty((start, *rows.shape[1:]))])
        else:
            self._table[start : self._count] = rows


class Volumes:
    """Measures the hypervolume of the feasible chromosomes of each search.

    A `reference`, `(searches, objectives)`, that is NaN is set just below the worst of the first generation
    that has a feasible chromosome.
    """

    def __init__(self, reference: Tensor) -> None:
        self.reference = reference

    def __call__(self, population: Population) -> Tensor:
        scores = population.scores.double()
        lowest = scores.nan_to_num(math.inf, math.inf, math.inf).amin(1)
        span = scores.nan_to_num(-math.inf, -math.inf, -math.inf).amax(1) - lowest
        corner = lowest - (_REFERENCE_MARGIN * span).masked_fill_(span == 0, 1)
        corner = corner.where(span >= 0, math.nan)
        if population.excess is not None:
            feasible = (population.excess == 0).unsqueeze(2)
            scores, corner = scores.where(feasible, -math.inf), corner.where(feasible.any(1), math.nan)
        self.reference = corner.where(self.reference.isnan(), self.reference)
        return hypervolume(scores, self.reference).unsqueeze(1)


class Tracker:
    """Keeps the best so far and the history of each search, and tells the listeners."""

    def __init__(
        self, encoding: Encoding, tell: Callable[[Record], None] | None, volumes: Volumes | None
    ) -> None:
        self.generations = 0
        self._encoding, self._tell, self._volumes = encoding, tell, volumes
        self._history: dict[str, Series] = {}
        self._champion: Tensor | None = None
        self._pending: list[tuple[Tensor, Leaders, Tensor | None]] = []
        self._most_pending = 1
        self._diversities: list[Tensor] = []

    def restore(self, state: Mapping[str, Tensor], searches: int) -> None:
        """Go on from an earlier run's `state`."""
        self.generations = len(state["best"])
        figures = {name: state[name] for name in (*FIGURES, "excess") if name in state}
        if self._volumes:
            unknown = state["mean"].new_full((self.generations, searches), math.nan)
            figures["hypervolume"] = unknown
            # Volumes that were measured from another corner cannot be compared with those to come.
            given, saved = self._volumes.reference, state.get("reference")
            if saved is not None and (given.isnan().all() or saved.view_as(given).equal(given)):
                self._volumes.reference, figures["hypervolume"] = saved.view_as(given), state["hypervolume"]
        self._history = {
            name: Series(rows.reshape(self.generations, searches, -1)) for name, rows in figures.items()
        }
        self._champion = state["champion"].reshape(searches, -1, self._encoding.length)

    def add(self, population: Population) -> None:
        """Note a generation."""
        if len(self._pending) >= self._most_pending:
            self._fold()
        self.generations += 1
        volume = self._volumes(population) if self._volumes else None
        self._pending.append((population.scores, population.leaders, volume))
        if self._tell:
            self._diversities.append(diversity(population.pool, self._encoding).mean())

    def has_reached(self, target: float, since: int) -> bool:
        """Whether every search has a feasible chromosome this fit, given that some had none `since` ago."""
        if since == 1 and self._pending and not (self._pending[-1][1].scores >= target).any():
            return False
        history = self._rows()
        reached = history["best"][-1] >= target
        return bool((reached & (history["excess"][-1] == 0) if "excess" in history else reached).all())

    def has_gained(self, generations: int, tolerance: float) -> bool:
        """Whether the last `generations` raised a search's fitness or hypervolume, or cut its excess."""
        history = self._rows()
        if "hypervolume" in history:
            volumes = history["hypervolume"].nan_to_num(0)
            gain = volumes[-generations:].amax(0) - volumes[:-generations].amax(0)
        else:
            gain = history["best"][-1] - history["best"][-1 - generations]
        gained = gain > tolerance
        if "excess" in history:
            gained |= history["excess"][-1] < history["excess"][-1 - generations]
        return bool(gained.any())

    def state(self, searches: tuple[int, ...]) -> dict[str, Tensor]:
        """The history, `(generations, *searches)`, and the "champion", `(*searches, length)`.

        Several objectives come after `searches`.
        """
        history = self._rows()
        assert self._champion is not None
        state = {
            name: rows.squeeze(2).unflatten(1, (*searches, 1)).squeeze(1 + len(searches))
            for name, rows in history.items()
        }
        champion = self._champion.squeeze(1)
        state["champion"] = champion.reshape(*searches, *champion.shape[1:])
        if self._volumes:
            state["reference"] = self._volumes.reference.reshape(*searches, -1)
        return state

    def report(self, state: Callable[[], dict[str, Any]], *, last: bool) -> None:
        """Tell the listeners of the generations since the last report, averaged over the searches."""
        if not (self._tell and self._diversities):
            return
        count, history = len(self._diversities), self._rows()
        names: list[str] = []
        columns = []
        for name in ("hypervolume", "best", "excess", "mean"):
            if name in history:
                columns.append(history[name][-count:].mean(1, dtype=torch.float64))
                width = history[name].shape[2]
                names += [name] if width == 1 else [f"{name}/{objective}" for objective in range(width)]
        rows = torch.cat([*columns, torch.stack(self._diversities).unsqueeze(1)], dim=1).tolist()
        self._diversities = []
        for step, row in enumerate(rows, self.generations - count + 1):
            scalars, newest = dict(zip([*names, "diversity"], row, strict=True)), step == self.generations
            self._tell(Record(step, scalars, last=last and newest, state=state if newest else None))

    def _rows(self) -> dict[str, Tensor]:
        self._fold()
        return {name: series.rows for name, series in self._history.items()}

    def _fold(self) -> None:
        if not self._pending:
            return
        all_scores, leaders, volumes = zip(*self._pending, strict=True)
        self._pending = []
        tops, champions, excess = (
            None if part[0] is None else torch.stack(part) for part in zip(*leaders, strict=True)
        )
        assert tops is not None and champions is not None
        self._most_pending = generations_at_once(all_scores[0].numel() + champions[0].numel(), tops.device)
        scores = torch.stack(all_scores).double().nan_to_num_(math.nan, math.nan, math.nan)
        figures = {"generation_best": tops, "mean": scores.nanmean(2).view_as(tops)}
        if self._volumes:
            figures["hypervolume"] = torch.stack(volumes)
        count = len(tops)
        if self._champion is not None:
            tops = torch.cat([self._history["best"].rows[-1:], tops])
            champions = torch.cat([self._champion[None], champions])
            excess = None if excess is None else torch.cat([self._history["excess"].rows[-1:], excess])
        # The earliest of equals stays champion, however the generations are grouped.
        if excess is None:
            figures["best"], when = tops.cummax(0).values[-count:], tops.argmax(0, keepdim=True)
        else:
            least = figures["excess"] = excess.cummin(0).values[-count:]
            turn = torch.arange(len(tops), device=tops.device).view(-1, 1, 1)
            eligible = (excess == least.unsqueeze(1)) & (turn <= turn[-count:].unsqueeze(1))
            whens = best_among(tops, eligible, 1)[:, 0]
            figures["best"], when = tops.gather(0, whens), whens[-1:]
        self._champion = champions.take_along_dim(when.unsqueeze(3), dim=0)[0]
        for name, rows in figures.items():
            if name in self._history:
                self._history[name].extend(rows)
            else:
                self._history[name] = Series(rows)
