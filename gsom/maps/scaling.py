"""Finds each feature's centre and spread. Missing values are left out, and weights count as repeats."""

from dataclasses import replace

import torch
from torch import Tensor

from gsom.devices import column_medians
from gsom.distributed import ProcessGroup
from gsom.features.values import scan
from gsom.maps.metric import Metric
from gsom.maps.rows import Batch, Rows
from gsom.maps.wild_values import Fences, counted_values, find_extremes, quantiles, without_wild_rows

SCALES = (None, "auto", "standard", "robust", "unit")
_QUANTILE_CELLS = 2**22
_SUMMARY_LEVELS = 512  # quantiles that stand for a shard


def scaled(scale: str | None, rows: Rows, generator: torch.Generator, plain: Tensor | None = None) -> Rows:
    """Unscaled `rows` as training should see them: scaled, and with no weight on rows with a wild cell.

    `plain` is a `(features,)` mask of those in which neither wild cells nor heavy tails are looked for.
    """
    learnt = scale in ("standard", "robust")
    if rows.metric.on_sphere and not learnt:
        return rows  # no value can carry a direction far
    tails, fences = find_extremes(rows, learnt, plain)
    rows = rows.seen_in(replace(rows.metric, tails=tails))
    if learnt:
        centre, spread = _centre_and_spread(scale, rows, generator, fences)
        rows = rows.seen_in(replace(rows.metric, centre=centre, spread=spread))
    return rows if fences is None else without_wild_rows(rows, fences)


def weights_without_wild_rows(
    table: Tensor, weight: Tensor | None, learnt: bool, plain: Tensor | None = None
) -> Tensor | None:
    """The weights that `scaled` would leave the rows of a `table` with, if their scale is `learnt` or not."""
    rows = Rows(table, weight, Metric.unscaled(table.shape[1]).to(table.device), scan(table))
    tails, fences = find_extremes(rows, learnt, plain)
    if fences is None:
        return weight
    return without_wild_rows(rows.seen_in(replace(rows.metric, tails=tails)), fences).weight


def _centre_and_spread(
    scale: str | None, rows: Rows, generator: torch.Generator, fences: Fences | None
) -> tuple[Tensor, Tensor]:
    """Two `(features,)` float64 tensors. A feature that never varies gets spread 1."""
    centre, spread = _moments(rows, fences)
    if scale == "robust":
        sample = rows.draw(max(_QUANTILE_CELLS // len(centre), 4096), generator)
        sample = sample._replace(given=rows.metric.compress(sample.given.double()))
        low, centre, high = _quartiles(sample, rows.group).to(rows.device)
        # A feature that is mostly one value has no quartile range.
        spread = torch.where(high > low, high - low, spread)
    return centre.nan_to_num(), torch.where(spread > 0, spread, 1)


def _moments(rows: Rows, fences: Fences | None) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation in one pass, around a value of the feature so that nothing cancels."""
    origin = torch.full_like(rows.metric.centre, torch.nan)
    mass, first, second = (torch.zeros_like(origin) for _ in range(3))
    # The plain metric spares `batches` an embedding that is not used.
    for batch, values in counted_values(rows.seen_in(replace(rows.metric, tails=None))):
        values = rows.metric.compress(values)
        if fences is not None:
            inside = values[:, fences.columns].masked_fill_(fences.far(values), torch.nan)
            values = values.index_copy(1, fences.columns, inside)
        if origin.isnan().any():
            known = column_medians(values[:256])
            known = column_medians(values) if known.isnan().any() else known
            origin = torch.where(origin.isnan(), known, origin)
        offsets = values - origin
        weight = offsets.new_ones(len(offsets)) if batch.weight is None else batch.weight
        holed = batch.missing or fences is not None
        mass += weight @ (~offsets.isnan()).double() if holed else weight.sum()
        first += weight @ (offsets.nan_to_num_() if holed or batch.weight is not None else offsets)
        second += weight @ offsets.square_()
    mean = first / mass
    return _pooled(
        *rows.group.all_gather(torch.stack([mass, origin + mean, second / mass - mean.square()])).unbind(1)
    )


def _pooled(mass: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of all ranks' rows, from `(ranks, features)` figures."""
    share, origin = mass / mass.sum(0), column_medians(mean)
    shift = (share * (mean - origin)).nansum(0)
    variance = (share * (variance + (mean - origin - shift).square())).nansum(0)
    return origin + shift, variance.clamp_min(0).sqrt()


def _quartiles(sample: Batch, group: ProcessGroup) -> Tensor:
    values = sample.given.double().cpu()
    mass = (~values.isnan()).double() * (1 if sample.weight is None else sample.weight.cpu()[:, None])
    if not group.alone:
        summary = quantiles(values, mass, (torch.arange(_SUMMARY_LEVELS) + 0.5) / _SUMMARY_LEVELS)
        mass = group.all_gather(mass.sum(0)).repeat_interleave(_SUMMARY_LEVELS, 0)
        values = group.all_gather(summary).flatten(0, 1)
    return quantiles(values, mass, torch.tensor([0.25, 0.5, 0.75]))
