"""Gets a map to the point where full-grid epochs begin: coarse to fine, on samples."""

import torch
from torch import Generator, Tensor

from gsom.devices import spawn
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, PackedMetric, Query, search
from gsom.maps.rows import Rows
from gsom.maps.statistics import neighbour_distances
from gsom.maps.train import batch, start
from gsom.maps.train.config import TrainConfig, coarser_grids, falling, sample_size
from gsom.maps.train.population import fittest_map

_GLIMPSE = 512  # rows that set the packed metric and the starting weights
_CONTEST_NEURONS = 256  # a population competes on the finest grid of at most this size


def starting_maps(
    rows: Rows, grid: Grid, config: TrainConfig, generator: Generator
) -> tuple[Tensor, PackedMetric, bool]:
    """`(maps, neurons, features)` embedded weights, the packed metric, and whether they are in order.

    Batch training settles on one map here. Row-by-row training keeps its whole population.
    """
    metric, host_generator = rows.metric, spawn(generator, CPU)
    given = None if isinstance(config.init, str) else config.init
    glimpse = rows.draw(max(_GLIMPSE, grid.size * (config.init == "sample")), generator)
    points = glimpse.values if glimpse.weight is None else glimpse.values[glimpse.weight > 0]
    points = torch.cat(rows.group.all_gather_ragged(points.cpu().double()))
    host_metric = PackedMetric.around(points, metric.name, metric.stretch.cpu())
    if config.coarse_to_fine:
        host_metric = host_metric.with_groups(
            batch.find_distant_groups(points[:: -(-len(points) // _GLIMPSE)], host_metric)
        )
    packed_metric = host_metric.to(rows.device)

    def population_on(first: Grid) -> Tensor:
        kind = config.init if isinstance(config.init, str) else "pca"
        kinds = [kind] + [kind.replace("pca", "sample")] * (config.population - 1)
        maps = [start.starting_weights(each, points, host_metric, first, host_generator) for each in kinds]
        return metric.constrain(rows.group.broadcast(0, torch.stack(maps).to(rows.device)))

    if given is not None and len(given) == grid.size:
        copies = config.population if config.algorithm == "online" else 1
        return given.repeat(copies, 1, 1), packed_metric, _in_order(Codebook(given, grid, packed_metric))
    if config.coarse_to_fine:
        grids = coarser_grids(grid) or [grid]
        maps = _coarse_to_fine(
            population_on(grids[0]), [*grids, grid], rows, packed_metric, config, generator
        )
    else:
        maps = population_on(grid)
        if config.algorithm == "batch" and config.population > 1 and config.epochs != 0:
            sigmas = falling(*config.sigma_range(grid, ordered=False), 6)
            maps = fittest_map(maps, grid, rows, packed_metric, config, sigmas, generator)
    if given is not None:
        maps = torch.stack([start.place_centres(weights, given, packed_metric) for weights in maps])
    return maps, packed_metric, config.coarse_to_fine


def _coarse_to_fine(
    maps: Tensor,
    grids: list[Grid],
    rows: Rows,
    packed_metric: PackedMetric,
    config: TrainConfig,
    generator: Generator,
) -> Tensor:
    """While the neighbourhood is wide a map is smooth, so a small grid and a sample are enough."""
    sigmas = config.coarse_sigmas()
    for level, (grid, finer) in enumerate(zip(grids, grids[1:])):  # noqa: B905, RUF007
        unordered = level == 0 and (config.init in ("sample", "random") or grid.toroidal)
        schedule = [sigmas[0]] * 4 * unordered + sigmas
        if len(maps) > 1:
            decide = finer.size > _CONTEST_NEURONS or finer is grids[-1]
            maps = fittest_map(maps, grid, rows, packed_metric, config, schedule, generator, decide)
        else:
            weights, sample = maps[0], rows.draw(sample_size(grid), generator)
            for sigma in schedule:
                match = search(
                    sample.values, Codebook(weights, grid, packed_metric), Query.BMU, sample.missing
                )
                sums = rows.group.all_reduce(batch.bmu_sums(sample, weights, match))
                weights = rows.metric.constrain(
                    batch.update(weights, sums, packed_metric, grid, config.neighborhood, sigma)
                )
            maps = weights[None]
        maps = rows.metric.constrain(start.resize(maps, grid, finer))
    return maps


def _in_order(codebook: Codebook) -> bool:
    """Whether adjacent neurons are much nearer to each other than neurons at large."""
    weights = codebook.weights
    at_large = codebook.metric.length(weights - weights.mean(0)).mean() * 2**0.5
    return bool(neighbour_distances(codebook).nanmean() < 0.75 * at_large)
