"""Following a stream: each batch moves a neuron by its share of all that the neuron remembers."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.kernels.search import Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.rows import Rows
from gsom.maps.train import row_by_row
from gsom.maps.train.config import TrainConfig
from gsom.maps.train.history import History
from gsom.maps.train.last_pass import last_pass, to_fitted_map
from gsom.maps.train.stream_step import MEMORY_A_NEURON, StreamState, learn_batch, revive_stale

HISTORY = 1000  # lines kept, so that memory does not grow with the stream
ROWS_A_STEP = 2  # for each neuron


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
    """The map after `rows`, and their BMUs on it."""
    grid, device, known = fitted.grid, rows.device, fitted.on(rows.device)[0]
    state, selector, revival = state_of(fitted, known.weights, memory), None, None
    if config.genetics is not None:
        selector = OperatorSelector.start(config.genetics, device)
    if selector is not None and not config.published and grid.size > 1:
        revival = Revival(rows.metric, rows.group, selector, config.topology_weight, generator)
    revived = torch.zeros(grid.size, dtype=torch.bool, device=device)
    if config.algorithm == "online":
        weights, schedule = row_by_row.follow(state.weights, rows, grid, config, memory, selector, generator)
        state.weights.copy_(weights)
    size = min(max(ROWS_A_STEP * grid.size, 256), len(rows))
    for _ in range(round(len(rows) / size)):
        part, codebook = rows.draw(size, generator), known.holding(state.weights)
        # Weights are counted in rows, so that `memory` means the same under any sample weights.
        part = part if part.weight is None else part._replace(weight=part.weight / part.weight.mean())
        match = search(part.values, codebook, Query.RIVALS, part.missing)
        if revival is not None:
            revived |= revive_stale(state, part, match, codebook, revival)
        learn_batch(state, part, match, codebook, rows.metric, config, memory)
    if config.algorithm == "batch":
        schedule = {"schedule/memory": float(state.mass.sum())}
    trained = last_pass(rows, known.holding(state.weights))
    history.write(trained.codebook, trained.stats, schedule, revived, selector, before=known)
    new = to_fitted_map(trained, rows)
    fading = math.exp(-len(rows) / (memory or MEMORY_A_NEURON * grid.size))
    old_hits = fitted.hits.masked_fill(revived.cpu(), 0) * fading
    hits = (state.mass * (old_hits.sum() + new.hits.sum()) / state.mass.sum()).cpu()
    share = (new.hits / (old_hits + new.hits)).nan_to_num_(1)[:, None]
    recent = torch.cat([state.trend, state.scatter[:, None], state.mass[:, None]], 1).cpu()
    seen, means = fitted.rows_seen + len(rows), fitted.means.lerp(new.means, share)
    sample = fitted.remembered().followed_by(new.remembered(), fading, fitted.rows_seen)
    return replace(new, hits=hits, means=means, recent=recent, rows_seen=seen, sample=sample), trained.labels


def state_of(fitted: FittedMap, weights: Tensor, memory: int | None) -> StreamState:
    """A copy of the state that the last batch left, or one for a map that has only been fitted."""
    if fitted.recent is None:
        return StreamState.start(weights.clone(), fitted.hits.to(weights.device), fitted.rows_seen, memory)
    recent = fitted.recent.to(weights.device)
    return StreamState(weights.clone(), recent[:, -1].clone(), recent[:, :-2].clone(), recent[:, -2].clone())
