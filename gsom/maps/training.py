"""The training loop: match, update, revive, descend, and tell the listeners."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from gsom.errors import InputError
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, Match, Ruler, Wanted, search, sum_pulls
from gsom.maps import batch
from gsom.maps.finish import Finish
from gsom.maps.fitted import FittedMap
from gsom.maps.journal import Journal
from gsom.maps.ordering import starting_maps
from gsom.maps.recipe import Epoch, Recipe, sample_size, witness_size
from gsom.maps.revival import Revival
from gsom.maps.row_by_row import RowByRow
from gsom.maps.rows import Batch, Rows, first_of_each
from gsom.maps.space import as_floats
from gsom.maps.survey import Survey, survey
from gsom.maps.wheel import Wheel

_SEARCHES_FOR_RARE_ROWS = 4


@dataclass(frozen=True)
class Trained:
    """A map, with what the last pass over all rows found.

    Attributes:
        labels: `(rows,)` winners.
        sums: For each neuron, Σ (row - weight) in the input's units, then the mass, as `sum_pulls` gives them.
    """

    codebook: Codebook
    survey: Survey
    labels: Tensor
    sums: Tensor
    thresholds: Tensor | None = None


def train(rows: Rows, grid: Grid, recipe: Recipe, generator: Generator, journal: Journal) -> Trained:
    maps, ruler, ordered = starting_maps(rows, grid, recipe, generator)
    return Training(rows, grid, recipe, maps, ruler, generator, ordered).run(
        recipe.plan(grid, ordered), journal
    )


def last_pass(rows: Rows, codebook: Codebook) -> Trained:
    weights, labels, done = rows.space.restore(codebook.weights), [], []

    def keep(part: Batch, match: Match) -> None:
        labels.append(match.neuron[:, 0].to(rows.table.device, copy=True))
        given = part._replace(values=as_floats(part.given)) if rows.space.on_sphere else part
        sums = batch.winners_sums(given, weights, match)
        done[:] = [sums.add_(done[0]) if done else sums]

    found = survey(rows.batches(), codebook, rows.space, keep)
    return Trained(codebook, found, labels[0] if len(labels) == 1 else torch.cat(labels), done[0])


def at_rest(trained: Trained, rows: Rows) -> FittedMap:
    weights, wins = rows.space.restore(trained.codebook.weights), trained.survey.wins.cpu()
    if not wins.any():
        raise InputError(
            "X has no row to learn from: every row is empty, or has no length to take a direction from"
        )
    features = weights.shape[1]
    means = (trained.sums[:, :features] / trained.sums[:, features:]).nan_to_num_(0, 0, 0).add_(weights)
    hits = wins.double()
    if rows.weight is not None:
        hits = torch.bincount(trained.labels.cpu() + 1, rows.weight.cpu(), len(wins) + 1)[1:]
    grid, space = trained.codebook.grid, rows.space.to(CPU)
    return FittedMap(grid, space, weights.cpu(), hits, means.cpu(), trained.thresholds)


def _without_dead(rows: Rows, trained: Trained) -> Trained:
    """Mask the neurons that win nothing, and give each of the others the distance to its farthest row."""
    alive = trained.survey.wins > 0
    if not alive.any():
        return trained
    codebook = replace(trained.codebook, kept=alive.nonzero()[:, 0], packed={})
    farthest = torch.zeros_like(alive, dtype=torch.float64)

    def stretch(part: Batch, match: Match) -> None:
        distance = match.distance[:, 0].nan_to_num(0, 0) * (1 if part.weight is None else part.weight > 0)
        farthest.scatter_reduce_(0, match.neuron[:, 0].clamp_min(0), distance, "amax")

    found = survey(rows.batches(), codebook, rows.space, stretch)
    thresholds = rows.space.report(farthest).where(alive, torch.nan).cpu()
    return replace(trained, codebook=codebook, survey=found, thresholds=thresholds)


class Training:
    """One run on one grid. The weights are one tensor that every step changes in place."""

    def __init__(
        self,
        rows: Rows,
        grid: Grid,
        recipe: Recipe,
        maps: Tensor,
        ruler: Ruler,
        generator: Generator,
        ordered: bool,
    ) -> None:
        self.rows, self.grid, self.recipe, self.ruler, self.generator = rows, grid, recipe, ruler, generator
        self.weights, self.ordered = maps[0].clone(), ordered
        self.wheel = (
            None
            if recipe.genetics is None
            else Wheel.start(recipe.genetics, rows.device, len(maps) if recipe.published else 1)
        )
        self.row_by_row = (
            RowByRow(rows, grid, recipe, maps, self.wheel if recipe.published else None, generator)
            if recipe.algorithm == "online"
            else None
        )
        self.revival = None
        if self.wheel is not None and not recipe.published and grid.size > 1:
            self.revival = Revival(rows.space, self.wheel, recipe.topology_weight, generator)
        self.finish = (
            Finish(self.codebook(), rows.space, recipe.topology_weight, rows.gaps) if recipe.finish else None
        )
        self._sums: Tensor | None = None

    def codebook(self) -> Codebook:
        return Codebook(self.weights, self.grid, self.ruler)

    def run(self, plan: list[Epoch], journal: Journal) -> Trained:
        if not plan:
            return last_pass(self.rows, self.codebook())
        target = self.recipe.target_error
        found = None if self.row_by_row else self._look(plan[0])
        for number, epoch in enumerate(plan):
            revived = torch.zeros(self.grid.size, dtype=torch.bool, device=self.rows.device)
            schedule = {}
            if epoch.sigma is not None:
                schedule = self._kohonen_epoch(number, plan)
                found = self._look(Epoch(None, epoch.steps, sample_size(self.grid))) if epoch.steps else None
            if epoch.steps:
                assert found is not None
                schedule |= self._finish_epoch(epoch.steps, plan[-1].steps.stop, found, revived)
            last = number + 1 == len(plan)
            if not last:
                found = self._look(plan[number + 1])
            if last or (target is not None and found is not None and found.mean_distance <= target):
                trained = self._conclude(revived)
                found = trained.survey
                if last or found.mean_distance <= target:
                    journal.write(trained.codebook, found, schedule, revived, self.wheel, last=True)
                    return trained
                found = self._look(plan[number + 1])
            assert found is not None
            journal.write(self.codebook(), found, schedule, revived, self.wheel)
        raise AssertionError("the last epoch returns")

    def _look(self, epoch: Epoch) -> Survey:
        """Match the rows that `epoch` starts from, adding up their sums if it needs them."""
        self._sums = None

        def add_sums(part: Batch, match: Match) -> None:
            sums = batch.winners_sums(part, self.weights, match)
            self._sums = sums if self._sums is None else sums.add_(self._sums)

        batches = self.rows.batches() if epoch.rows is None else [self.rows.draw(epoch.rows, self.generator)]
        needs_sums = epoch.sigma is not None and self.row_by_row is None
        return survey(batches, self.codebook(), self.rows.space, add_sums if needs_sums else None)

    def _kohonen_epoch(self, number: int, plan: list[Epoch]) -> dict[str, float]:
        if self.row_by_row is not None:
            weights, schedule = self.row_by_row.epoch(
                number, sum(epoch.sigma is not None for epoch in plan), self.ordered
            )
        else:
            sigma = plan[number].sigma
            assert self._sums is not None and sigma is not None
            weights = batch.update(
                self.weights, self._sums, self.ruler.centre, self.grid, self.recipe.neighborhood, sigma
            )
            schedule = {"schedule/sigma": sigma}
        self.weights.copy_(self.rows.space.constrain(weights))
        return schedule

    def _finish_epoch(self, steps: range, total: int, found: Survey, revived: Tensor) -> dict[str, float]:
        assert self.finish is not None
        if self.revival is not None and steps.start >= REVIVE_FROM * total:
            revived |= self.revival.strengthen(self.codebook(), *(found.only or self._matched_sample()))
        size = min(self.recipe.finish_batch(self.grid, len(self.rows)), len(self.rows))
        self.finish.prepare(found, size)
        for progress in (
            torch.arange(steps.start, steps.stop, dtype=torch.float64, device=self.rows.device) / total
        ):
            self.finish.descend(self.rows.draw(size, self.generator), progress)
        return {"schedule/finish_progress": steps.stop / total}

    def _conclude(self, revived: Tensor) -> Trained:
        """Leave no neuron dead, and measure the map on all rows."""
        if self.revival is None:
            trained = last_pass(self.rows, self.codebook())
            return _without_dead(self.rows, trained) if self.recipe.drop_dead else trained
        if self.finish is None:
            for _ in range(3):
                revived |= self.revival.strengthen(self.codebook(), *self._matched_sample())
        # A neuron that wins a row of the sample is alive, so one pass over all rows is nearly always enough.
        sample, match = self._matched_sample()
        for _ in range(_SEARCHES_FOR_RARE_ROWS):
            revived |= self.revival.leave_none_dead(self.codebook(), sample, match)
            trained = last_pass(self.rows, self.codebook())
            if (
                len(sample.values) >= len(self.rows)
                or trained.survey.wins.all()
                or not trained.survey.totals[1]
            ):
                break
            sample = self._with_worst_rows(sample)
            match = search(sample.values, self.codebook(), Wanted.RUNNER_UP, sample.gaps)
        return _without_dead(self.rows, trained) if self.recipe.drop_dead else trained

    def _with_worst_rows(self, sample: Batch) -> Batch:
        """The sample ran out of different rows, so add those of the whole table that are fitted worst."""
        found, codebook = sample.given[:0], self.codebook()
        for part in self.rows.batches():
            given = part.given if part.weight is None else part.given[part.weight > 0]
            found = torch.cat([found, given])
            found = self.rows.batch_of(found[first_of_each(found)[0]], None)
            distance = search(found.values, codebook, Wanted.WINNER, found.gaps).distance[:, 0]
            found = found.given[
                distance.nan_to_num_(0, 0).argsort(descending=True, stable=True)[: 2 * self.grid.size]
            ]
        return self.rows.batch_of(torch.cat([sample.given, found]), None)

    def _matched_sample(self) -> tuple[Batch, Match]:
        sample = self.rows.draw(witness_size(self.grid), self.generator)
        return sample, search(sample.values, self.codebook(), Wanted.RUNNER_UP, sample.gaps)


REVIVE_FROM = 0.0
