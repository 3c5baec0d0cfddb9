"""What a fitted map says about rows. Every answer comes from one exact search, in the map's metric."""

import torch
from torch import Tensor

from gsom.distributed import ALONE, ProcessGroup
from gsom.errors import InputError, SettingError
from gsom.features.values import Names, scan
from gsom.kernels import search as kernel
from gsom.kernels.search import Match, Query
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Rows, near
from gsom.maps.statistics import measure_map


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
