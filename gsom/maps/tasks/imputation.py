"""Fills missing values. The BMU alone is a guess at one row; the mean of all likely neurons errs less."""

from functools import partial

import torch
from torch import Tensor

from gsom.grid import Grid
from gsom.kernels.search import Codebook, Query, distances, search
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import Metric
from gsom.maps.queries import rows_for
from gsom.maps.rows import Batch

_MOST_NEURONS = 1024
_SOFTNESS = 1.5  # on eleven real sets the best lay between 0.5 and 3


def impute(fitted: FittedMap, table: Tensor, error: float, device: torch.device) -> Tensor:
    """A filled copy of `table`, which holds no infinity. `error` is the map's quantization error."""
    filled = table.clone() if table.is_floating_point() else table.double()
    if (incomplete := filled.isnan().any(1)).any():
        rows, expected = filled[incomplete], partial(_expected, fitted, error)
        guesses = rows_for(fitted, rows, device).gather(expected, _MOST_NEURONS + table.shape[1])[0]
        filled[incomplete] = torch.where(rows.isnan(), guesses.to(rows), rows)
    return filled


def _expected(fitted: FittedMap, error: float, batch: Batch) -> list[Tensor]:
    """`(rows, features)` mean of the neurons, each as likely as its hits and its nearness make it."""
    device = batch.values.device
    codebook, metric = fitted.on(device)
    hits = (fitted.hits if fitted.hits.any() else fitted.hits + 1).to(device)
    # On a large map every few neurons stand for the rest, and the BMU is added to them.
    alive = hits.nonzero()[:, 0]
    stride = -(-len(alive) // _MOST_NEURONS)
    some = alive[::stride]
    bmu, nearest = search(batch.values, codebook, Query.BMU, True)
    among = Codebook(codebook.weights[some], Grid(1, len(some)), codebook.metric)
    excess = distances(batch.values, among, True).square_().sub_(nearest.square()).clamp_min_(0)
    likely = (
        excess.div_(-_width(metric, error, batch, nearest)).nan_to_num_().exp_().mul_(stride * hits[some])
    )
    own = (hits[bmu] * ~torch.isin(bmu, some)).add_(1e-100)  # never all zero

    def blend(values: Tensor) -> Tensor:
        origin = values[some[0]]  # so that a constant comes back exactly
        pulls = likely @ (values[some] - origin) + own * (values[bmu[:, 0]] - origin)
        return origin + pulls / (likely.sum(1, keepdim=True) + own)

    if metric.on_sphere:
        # Neurons hold a direction only, so the row's own cells give the size.
        direction, known = blend(codebook.weights), metric.compress(batch.given) - metric.centre
        size = codebook.metric.length(known) / codebook.metric.length(direction.where(~known.isnan(), 0))
        found = metric.restore(size[:, None] * direction)
    else:
        found = metric.expand(blend(metric.compress(fitted.means.to(device))))
    return [found.where((bmu >= 0) & found.isfinite(), hits @ fitted.means.to(device) / hits.sum())]


def _width(metric: Metric, error: float, batch: Batch, nearest: Tensor) -> Tensor:
    """How much squared distances vary by chance: their size over the root of the features compared."""
    noise = nearest.square() + (2 * error if metric.name == "cosine" else error**2)
    return _SOFTNESS * noise / (~batch.values.isnan() & (metric.feature_weights > 0)).sum(1, True).sqrt()
