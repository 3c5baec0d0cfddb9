"""Gets a map to the point where full-grid epochs begin: coarse to fine, on samples."""

from functools import partial
from itertools import pairwise

import torch
from torch import Generator, Tensor

from gsom.chunks import chunk_rows
from gsom.devices import spawn
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, PackedMetric, Query, search
from gsom.maps.rows import Rows
from gsom.maps.statistics import neighbour_distances
from gsom.maps.train import batch, start
from gsom.maps.train.config import TrainConfig, coarser_grids, contest_for, sample_size
from gsom.maps.train.held_out import same_rows
from gsom.maps.train.population import fittest_layout

_LEAST_GLIMPSE, _USUAL_GLIMPSE = 512, 1024  # the rows that set the start


def starting_maps(
    rows: Rows, grid: Grid, config: TrainConfig, generator: Generator
) -> tuple[Tensor, PackedMetric, bool]:
    """`(maps, neurons, features)` embedded weights, the packed metric, and whether they are in order.

    Batch training settles on one map here. Row-by-row training keeps its whole population.
    """
    metric, host_generator = rows.metric, spawn(generator, CPU)
    given, kind = (None, config.init) if isinstance(config.init, str) else (config.init, "pca")
    grids = [*coarser_grids(grid), grid]
    competes = config.algorithm == "batch" and config.population > 1 and config.epochs != 0
    contest = contest_for(grid)
    count = min(max(contest.rows, _USUAL_GLIMPSE), chunk_rows(rows.table.shape[1]))
    count = count if config.coarse_to_fine or competes else grid.size * (kind == "sample")
    points, weight = _glimpse(rows, max(count, _LEAST_GLIMPSE), same_rows(rows) if competes else generator)
    host_metric = PackedMetric.around(points, metric.name, metric.stretch.cpu())
    if config.coarse_to_fine:
        few = points[:: -(-len(points) // _LEAST_GLIMPSE)]
        host_metric = host_metric.with_groups(batch.find_distant_groups(few, host_metric))
    packed_metric, copies = (
        host_metric.to(rows.device),
        config.population if config.algorithm == "online" else 1,
    )
    if given is not None and len(given) == grid.size:
        return given.repeat(copies, 1, 1), packed_metric, _in_order(Codebook(given, grid, packed_metric))

    points, stretch = torch.where(points.isnan(), host_metric.centre, points), host_metric.stretch
    if config.coarse_to_fine or competes:
        make = partial(
            fittest_layout,
            weight=weight,
            stretch=stretch,
            grid=grids[0],
            contest=contest,
            config=config,
            generator=host_generator,
        )
        with torch.inference_mode():
            layout = start.across_distant_groups(make, points, host_metric)
        maps = layout[None].clone()
    else:
        grids, kinds = [grid], [kind] + [kind.replace("pca", "sample")] * (copies - 1)
        maps = torch.stack(
            [start.starting_weights(each, points, stretch, grid, host_generator) for each in kinds]
        )
    maps = metric.constrain(rows.group.broadcast(0, maps.to(rows.device)))
    for coarser, finer in pairwise(grids):
        maps = metric.constrain(start.resize(maps, coarser, finer))
        if finer is not grid:
            maps = _refined(Codebook(maps[0], finer, packed_metric), rows, config, generator)[None]
    if given is not None:
        maps = torch.stack([start.place_centres(weights, given, packed_metric) for weights in maps])
    return maps, packed_metric, config.coarse_to_fine


def _glimpse(rows: Rows, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """A sample from all ranks, on the host, with a value in every column; and its rows' weights."""
    sample, group = rows.draw(count, generator), rows.group
    points = sample.values.cpu().double()
    weight = torch.ones(len(points), dtype=torch.float64) if sample.weight is None else sample.weight.cpu()
    points, weight = (torch.cat(group.all_gather_ragged(each[weight > 0])) for each in (points, weight))
    if rows.missing and (unseen := points.isnan().all(0)).any():
        sums = torch.zeros(2, len(unseen), dtype=torch.float64, device=rows.device)
        for part in rows.batches():
            values = part.values.double() if part.weight is None else part.values[part.weight > 0].double()
            sums += torch.stack([values.nansum(0), (values == values).sum(0)])
        points = torch.where(unseen, torch.div(*group.all_reduce(sums)).cpu(), points)
    return points, weight


def _refined(codebook: Codebook, rows: Rows, config: TrainConfig, generator: Generator) -> Tensor:
    """While the neighbourhood is wide a map is smooth, so a small grid and a sample are enough."""
    grid, sample = codebook.grid, rows.draw(sample_size(codebook.grid), generator)
    for step, sigma in enumerate(config.coarse_sigmas()):
        match = search(sample.values, codebook, Query.BMU, sample.missing)
        sample = batch.without_leverage(sample, match) if config.finish and not step else sample
        sums = rows.group.all_reduce(batch.bmu_sums(sample, codebook.weights, match))
        weights = batch.update(codebook.weights, sums, codebook.metric, grid, config.neighborhood, sigma)
        codebook = codebook.holding(rows.metric.constrain(weights))
    return codebook.weights


def _in_order(codebook: Codebook) -> bool:
    """Whether adjacent neurons are much nearer to each other than neurons at large."""
    weights = codebook.weights
    at_large = codebook.metric.length(weights - weights.mean(0)).mean() * 2**0.5
    return bool(neighbour_distances(codebook).nanmean() < 0.75 * at_large)
