"""The map of a detector that follows a stream."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.distributed import ALONE
from gsom.features.encoder import Encoder
from gsom.grid import CPU
from gsom.kernels.search import Query, search
from gsom.maps.column_scaling import scaled_by_column
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.revival import Revival
from gsom.maps.rows import Batch, Rows
from gsom.maps.train.incremental import state_of
from gsom.maps.train.settings import MapSettings, train_config
from gsom.maps.train.stream_step import learn_batch, revive_stale

MEMORY = 2**15  # rows, unless the settings say: long enough that a slow cycle is all remembered


def batch_for(fitted: FittedMap, rows: Tensor) -> Batch:
    return Batch(fitted.metric.embed(rows), None, rows, math.isnan(rows.sum()))


def remoteness_of(fitted: FittedMap) -> Tensor:
    """`(neurons,)` root mean square distance to the neurons of all rows.

    A stream's faults may be many, so it is not enough to look past the nearest few rows, as `fit` does.
    """
    codebook, share = fitted.on(CPU)[0], fitted.hits / fitted.hits.sum()
    squared = codebook.metric.length(codebook.weights - (share[:, None] * codebook.weights).sum(0)).square_()
    return squared.add_((share * squared).sum()).sqrt_()


def taught(
    fitted: FittedMap,
    rows: Tensor,
    bmus: Tensor,
    settings: MapSettings,
    generator: Generator,
    *,
    revive: bool,
) -> FittedMap:
    """The map after a block of `rows`. Its weights keep up with drift, while its hits remember far longer."""
    grid, metric, known = fitted.grid, fitted.metric, fitted.on(CPU)[0]
    config, state = train_config(settings, grid, metric), state_of(fitted, known.weights, settings.memory)
    hits = fitted.hits * math.exp(-len(rows) / (settings.memory or MEMORY))
    hits += torch.bincount(bmus, minlength=grid.size)
    batch, codebook = batch_for(fitted, rows), known.holding(state.weights)
    match = search(batch.values, known, Query.RIVALS, batch.missing)
    if revive and config.genetics is not None and grid.size > 1:
        selector = OperatorSelector.start(config.genetics, CPU)
        revival = Revival(metric, ALONE, selector, config.topology_weight, generator)
        revive_stale(state._replace(mass=hits), batch, match, codebook, revival)
    learn_batch(state, batch, match, codebook, metric, config, settings.memory)
    weights, seen = metric.restore(state.weights), fitted.rows_seen + len(rows)
    recent = torch.cat([state.trend, state.scatter[:, None], state.mass[:, None]], 1)
    return FittedMap(grid, metric, weights, hits, weights, rows_seen=seen, recent=recent)


def rescaled(
    fitted: FittedMap, recent: Tensor, scale: str, encoder: Encoder | None, generator: Generator
) -> FittedMap:
    """The map with the scaling of the `recent` rows. A feature that stood still there keeps its spread."""
    old = fitted.metric
    rows = Rows(recent, None, replace(old, tails=None), math.isnan(recent.sum()))
    new = scaled_by_column(scale, rows, generator, encoder).metric
    varies = recent.nan_to_num(math.inf).amin(0) < recent.nan_to_num(-math.inf).amax(0)
    centre, spread = new.centre.where(varies, old.centre), new.spread.where(varies, old.spread)
    return replace(fitted, metric=replace(new, centre=centre, spread=spread))
