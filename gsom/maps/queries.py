"""What a fitted map says about rows. Every answer comes from one exact search, in the map's metric."""

import torch
from torch import Tensor

from gsom.distributed import ALONE, ProcessGroup
from gsom.errors import InputError, SettingError, require_count
from gsom.features.values import Names, scan
from gsom.grid import Grid
from gsom.kernels import search as kernel
from gsom.kernels.search import Codebook, Match, Query
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows, near
from gsom.maps.statistics import measure_map

RANKED_ROWS = 2000  # ranking takes time and memory quadratic in the rows


def rows_for(
    fitted: FittedMap, table: Tensor, device: torch.device, names: Names = None,
    weight: Tensor | None = None, group: ProcessGroup = ALONE,
) -> Rows:  # fmt: skip
    """`table`, checked and ready to compare with `fitted` on `device`."""
    table = near(table, device)
    missing = any(group.all_gather_json(scan(table, names)))
    return Rows(table, weight, fitted.on(device)[1], missing, group)


def bmus(fitted: FittedMap, rows: Rows) -> Tensor:
    """`(rows,)` best matching units; -1 for a row with nothing to compare."""
    codebook, _ = fitted.on(rows.device)
    return rows.gather(
        lambda batch: [kernel.search(batch.values, codebook, Query.BMU, batch.missing).neuron[:, 0]]
    )[0]


def two_bmus(fitted: FittedMap, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's BMU, the distance to it, and its second BMU."""
    codebook, metric = fitted.on(rows.device)
    neuron, distance = Match(
        *rows.gather(lambda batch: kernel.search(batch.values, codebook, Query.TWO_BMUS, batch.missing))
    )
    nearest = metric.report(distance[:, 0]).where(neuron[:, 0] >= 0, torch.nan)
    return neuron[:, 0].contiguous(), nearest, neuron[:, 1].contiguous()


def recognized(fitted: FittedMap, rows: Rows) -> Tensor:
    """Whether each row lies within its BMU's activation threshold."""
    if fitted.thresholds is None:
        raise SettingError("activation thresholds are set by a fit with drop_dead=True")
    neuron, distance, _ = two_bmus(fitted, rows)
    limit = fitted.thresholds.to(neuron.device)[neuron]
    return distance <= limit * (1 + 1e-9) + 1e-12  # devices round differently


def distances(fitted: FittedMap, rows: Rows) -> Tensor:
    """`(rows, neurons)` distances, float64 unless the rows are float32. A dropped neuron is at infinity."""
    dtype = torch.float32 if rows.table.dtype == torch.float32 else torch.float64
    codebook, metric = fitted.on(rows.device)
    found = rows.gather(
        lambda batch: [metric.report(kernel.distances(batch.values, codebook, batch.missing, dtype))],
        codebook.grid.size,
    )[0]
    if fitted.thresholds is not None:
        found[:, fitted.thresholds.isnan().to(found.device)] = torch.inf
    return found


def quality(fitted: FittedMap, rows: Rows) -> dict[str, float]:
    """The quantization error, the topographic error and the count of dead neurons, from one pass."""
    found = measure_map(rows.batches(), *fitted.on(rows.device))
    if not found.wins.any():
        raise InputError("X has no row to compare: every row is empty")
    return {name: value for name, value in found.figures().items() if "/" not in name}


def trustworthiness(fitted: FittedMap, rows: Rows, neighbors: int) -> float:
    """How far rows that are near on the grid are near in the data (Venna and Kaski), from 0 to 1."""
    in_data, on_grid = _row_distances(fitted, rows, neighbors)
    return _rank_agreement(on_grid, in_data, neighbors)


def continuity(fitted: FittedMap, rows: Rows, neighbors: int) -> float:
    """How far rows that are near in the data are near on the grid (Venna and Kaski), from 0 to 1."""
    return _rank_agreement(*_row_distances(fitted, rows, neighbors), neighbors)


def _row_distances(fitted: FittedMap, rows: Rows, neighbors: int) -> tuple[Tensor, Tensor]:
    """Between the rows of a fixed sample: their distances, and those of their BMUs on the grid."""
    require_count("n_neighbors", neighbors)
    codebook, _ = fitted.on(rows.device)
    sample = rows.draw(RANKED_ROWS, torch.Generator().manual_seed(0))
    bmu = kernel.search(sample.values, codebook, Query.BMU, sample.missing).neuron[:, 0]
    values, bmu = sample.values[bmu >= 0], bmu[bmu >= 0]
    if 2 * neighbors >= len(bmu):
        raise InputError(f"n_neighbors={neighbors} needs more than {2 * neighbors} rows, not {len(bmu)}")
    filled = torch.where(values.isnan(), codebook.weights[bmu], values)
    others = Codebook(filled, Grid(1, len(bmu)), codebook.metric)
    in_data = kernel.distances(values, others, sample.missing)
    on_grid = fitted.grid.squared_distance(bmu[:, None], bmu)
    return in_data.fill_diagonal_(torch.inf), on_grid.fill_diagonal_(torch.inf)


def _rank_agreement(choosing: Tensor, ranking: Tensor, k: int) -> float:
    """1 less the excess rank, by `ranking`, of each row's k nearest by `choosing`.

    Many rows share a neuron, so it is the mean over all the ways to break ties.
    """
    count, edge = len(choosing), choosing.kthvalue(k, 1, keepdim=True).values
    inside, tied = (choosing < edge).double(), (choosing == edge).double()
    chance = inside + tied * (k - inside.sum(1, keepdim=True)) / tied.sum(1, keepdim=True)
    ordered = ranking.sort(1).values
    before, last = (torch.searchsorted(ordered, ranking, right=right) for right in (False, True))
    low, high = (before - k).clamp_min_(0), (last - k).clamp_min_(0)
    excess = (high * (high + 1) - low * (low + 1)).double() / (2 * (last - before))
    return 1 - float((chance * excess).sum()) * 2 / (count * k * (2 * count - 3 * k - 1))
