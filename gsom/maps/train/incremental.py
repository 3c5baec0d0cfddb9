"""Following a stream: each batch moves a neuron by its share of all that the neuron remembers."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.kernels.search import Codebook, Query, search, sum_pulls
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.rows import Batch, Rows
from gsom.maps.train import batch
from gsom.maps.train.config import TrainConfig
from gsom.maps.train.fine_tuning import Pulls
from gsom.maps.train.history import History
from gsom.maps.train.last_pass import last_pass, to_fitted_map
from gsom.maps.train.neighborhoods import smooth

HISTORY = 1000  # lines kept, so that memory does not grow with the stream
MEMORY_A_NEURON = 30
STALE = 0.1  # a neuron whose remembered rows fall below this share of the mean may be revived
ROWS_A_STEP = 2


def outgrown(fitted: FittedMap, new_rows: int) -> bool:
    """Whether a map that has seen fewer rows than it has neurons should start again: at each doubling."""
    seen = fitted.rows_seen
    return seen < fitted.grid.size and (seen + new_rows).bit_length() > seen.bit_length()


def with_remembered_rows(fitted: FittedMap, table: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """The batch, after each neuron's mean row with the weight of the rows behind it."""
    won = fitted.hits > 0
    weight = torch.ones(len(table), dtype=torch.float64) if weight is None else weight.cpu()
    return torch.cat([fitted.means[won], table.cpu().double()]), torch.cat([fitted.hits[won], weight])


def follow(
    fitted: FittedMap,
    rows: Rows,
    config: TrainConfig,
    memory: int | None,
    generator: Generator,
    history: History,
) -> tuple[FittedMap, Tensor]:
    """The map after `rows`, and their winners on it."""
    grid, device = fitted.grid, rows.device
    memory = memory or MEMORY_A_NEURON * grid.size
    known = fitted.on(device)[0]
    weights = known.weights.clone()
    # Weights are counted in rows, so that `memory` means the same under any sample weights.
    remembered = min(fitted.rows_seen, memory)
    hits = fitted.hits.to(device) if fitted.hits.any() else weights.new_ones(grid.size)
    inertia = hits * (remembered / hits.sum())
    selector = (
        None
        if config.genetics is None or config.published
        else OperatorSelector.start(config.genetics, device)
    )
    revived = torch.zeros(grid.size, dtype=torch.bool, device=device)
    size = min(max(ROWS_A_STEP * grid.size, 256), len(rows))
    for _ in range(round(len(rows) / size)):
        part = rows.draw(size, generator)
        part = part if part.weight is None else part._replace(weight=part.weight / part.weight.mean())
        inertia *= math.exp(-size / memory)
        stale = inertia < STALE * inertia.mean()
        if selector is not None and grid.size > 1 and stale.any():
            codebook = known.holding(weights)
            match = search(part.values, codebook, Query.TWO_BMUS, part.missing)
            revival = Revival(rows, selector, config.topology_weight, generator)
            moved = revival.strengthen(codebook, part, match, spared=~stale)
            inertia = torch.where(moved, 2 * STALE * inertia.mean(), inertia)  # time to prove itself
            revived |= moved
        inertia += _step(known.holding(weights), part, rows, inertia, config)
    trained = last_pass(rows, known.holding(weights))
    history.write(trained.codebook, trained.stats, {}, revived, selector)
    new = to_fitted_map(trained, rows)
    old_hits = fitted.hits.masked_fill(revived.cpu(), 0) * math.exp(-len(rows) / memory)
    hits = (inertia * (old_hits.sum() + new.hits.sum()) / inertia.sum()).cpu()
    share = (new.hits / (old_hits + new.hits)).nan_to_num_(1)[:, None]
    means = fitted.means.lerp(new.means, share)
    return replace(new, hits=hits, means=means, rows_seen=fitted.rows_seen + len(rows)), trained.labels


def _step(codebook: Codebook, part: Batch, rows: Rows, inertia: Tensor, config: TrainConfig) -> Tensor:
    """Move the weights in place, by the rule that the fit ended with. Gives each neuron's new rows."""
    weights, grid, features = codebook.weights, codebook.grid, part.values.shape[1]
    match = search(part.values, codebook, Query.RIVALS if config.finish else Query.BMU, part.missing)
    sums = batch.bmu_sums(part, weights, match)
    won = sums[:, features:].amax(1)
    if config.finish:
        typical = match.distance[:, 0].nan_to_num(torch.nan, torch.nan).nanmean()
        strength = Pulls(config.topology_weight, weights.device).strengths(
            match.distance, typical, part.weight
        )
        strength = strength * match.distance[:, :2].nan_to_num(0, 0).mean(1, keepdim=True)
        sums = sum_pulls(part.values, weights, match.neuron, strength, part.missing)
        moved = weights + (sums[:, :features] / (sums[:, features:] + inertia[:, None])).nan_to_num_()
    else:
        sigma = config.sigma_range(grid, ordered=True)[1]
        target = batch.update(weights, sums, codebook.metric, grid, config.neighborhood, sigma)
        old, new = smooth(torch.stack([inertia, won], 1), grid, config.neighborhood, sigma).split(1, 1)
        moved = weights.lerp(target, (new / (old + new)).nan_to_num_())
    weights.copy_(rows.metric.constrain(moved))
    return won
