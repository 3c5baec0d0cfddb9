"""How a genetic fit ends: dead neurons breed, one pass measures all rows, and rare groups get neurons."""

import torch
from torch import Generator, Tensor

from gsom.grid import Grid
from gsom.kernels.search import Codebook, Match, Query, search
from gsom.maps.genetic.rare_groups import RareGroups
from gsom.maps.genetic.revival import Revival, rematch
from gsom.maps.rows import Batch, Rows, first_of_each
from gsom.maps.train.config import sample_size
from gsom.maps.train.last_pass import Trained, last_pass

# With fewer distinct rows for each neuron, a map can keep them all alive only by tearing.
ROWS_TO_KEEP_ALIVE = 5
_SAMPLE_A_NEURON = 16
_MOST_MATCHES_KEPT = 2**19  # rows; 16 MiB spare most of a second pass


def genetic_ending(
    rows: Rows, codebook: Codebook, revival: Revival, revived: Tensor, generator: Generator
) -> Trained:
    """Changes `codebook.weights` in place, and marks in `revived` the neurons that moved."""
    grid, weights = codebook.grid, codebook.weights
    sample, known = _sample_of_distinct(rows, grid, generator), None
    if sample is not None:
        # A neuron that wins a row of the sample is alive, so this needs no pass over all rows.
        match = search(sample.values, codebook, Query.TWO_BMUS, sample.missing)
        moved, match = revival.leave_none_dead(codebook, sample, match)
        revived |= moved
        known = match if sample.given is rows.table else None
    rare, matches = RareGroups(rows, grid.size), []

    def visit(batch: Batch, found: Match) -> None:
        rare(batch, found)
        if len(rows) <= _MOST_MATCHES_KEPT:
            matches.append(found)

    trained = last_pass(rows, codebook.holding(weights), known, visit)
    error = trained.stats.mean_distance
    moved = rare.breed(
        codebook, trained.hits, float((2 * error).sqrt() if rows.metric.name == "cosine" else error)
    )
    if not moved.any():
        return trained
    moved = moved.to(weights.device)
    if sample is not None:
        match = rematch(codebook, sample, match, moved)
        moved = moved | revival.leave_none_dead(codebook, sample, match, spared=moved)[0]
    revived |= moved
    mended = [rematch(codebook, *pair, moved) for pair in zip(rows.batches(), matches, strict=False)]
    known = Match(*map(torch.cat, zip(*mended, strict=True))) if mended else None
    return last_pass(rows, codebook.holding(weights), known)


def _sample_of_distinct(rows: Rows, grid: Grid, generator: Generator) -> Batch | None:
    """A sample with `ROWS_TO_KEEP_ALIVE` distinct rows for each neuron; None if the table has not so many."""
    count, least = sample_size(grid, _SAMPLE_A_NEURON), ROWS_TO_KEEP_ALIVE * grid.size
    if rows.total < least:
        return None

    def enough(distinct: Tensor) -> bool:
        return sum(rows.group.all_gather_json(len(distinct))) >= least

    sample = rows.draw(rows.total if rows.total < 2 * count else count, generator, on_each_rank=True)
    found = _distinct(sample.given[:0], sample, least)
    if enough(found):
        return sample
    # Nearly all rows are the same few, so the others must be looked for.
    for batch in rows.batches():
        found = found if len(found) >= count else _distinct(found, batch, count)
    if not enough(found):
        return None
    return rows.batch_of(found, None) if len(found) else sample


def _distinct(found: Tensor, batch: Batch, count: int) -> Tensor:
    """`found` and the batch's rows of positive weight, each once. It may stop when there are `count`."""
    step = count + count // 4
    for first in range(0, len(batch.given), step):
        part = batch.given[first : first + step]
        part = part if batch.weight is None else part[batch.weight[first : first + step] > 0]
        found = torch.cat([found, part]) if len(found) else part
        if len(found := found[first_of_each(found)[0]]) >= count:
            break
    return found
