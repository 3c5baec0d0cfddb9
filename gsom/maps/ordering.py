"""Gets a map to the point where full-grid epochs begin: coarse to fine, on samples."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.devices import spawn
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, Ruler, Wanted, search
from gsom.maps import batch, start
from gsom.maps.population import fittest_map
from gsom.maps.recipe import Recipe, coarser_grids, falling, sample_size
from gsom.maps.rows import Rows
from gsom.maps.survey import gaps_to_neighbours

_GLIMPSE = 512  # rows that set the ruler and the starting weights
_CONTEST_NEURONS = 256  # a population competes on the finest grid of at most this size


def starting_maps(rows: Rows, grid: Grid, recipe: Recipe, generator: Generator) -> tuple[Tensor, Ruler, bool]:
    """`(maps, neurons, features)` embedded weights, a ruler for the data, and whether they are in order.

    Batch training settles on one map here. Row-by-row training keeps its whole population.
    """
    space, host_generator = rows.space, spawn(generator, CPU)
    given = None if isinstance(recipe.init, str) else recipe.init
    glimpse = rows.draw(max(_GLIMPSE, grid.size * (recipe.init == "sample")), generator)
    points = glimpse.values if glimpse.weight is None else glimpse.values[glimpse.weight > 0]
    points = torch.cat(rows.team.collect(points.cpu().double()))
    host_ruler = Ruler.around(points, space.metric, space.stretch.cpu())
    if recipe.coarse_to_fine:
        host_ruler = replace(
            host_ruler, islands=batch.find_islands(points[:: -(-len(points) // _GLIMPSE)], host_ruler)
        )
    ruler = host_ruler.to(rows.device)

    def population_on(first: Grid) -> Tensor:
        kind = recipe.init if isinstance(recipe.init, str) else "pca"
        kinds = [kind] + [kind.replace("pca", "sample")] * (recipe.population - 1)
        maps = [start.starting_weights(each, points, host_ruler, first, host_generator) for each in kinds]
        return space.constrain(rows.team.copy_from(0, torch.stack(maps).to(rows.device)))

    if given is not None and len(given) == grid.size:
        copies = recipe.population if recipe.algorithm == "online" else 1
        return given.repeat(copies, 1, 1), ruler, _in_order(Codebook(given, grid, ruler))
    if recipe.coarse_to_fine:
        grids = coarser_grids(grid) or [grid]
        maps = _coarse_to_fine(population_on(grids[0]), [*grids, grid], rows, ruler, recipe, generator)
    else:
        maps = population_on(grid)
        if recipe.algorithm == "batch" and recipe.population > 1 and recipe.epochs != 0:
            sigmas = falling(*recipe.sigma_range(grid, ordered=False), 6)
            maps = fittest_map(maps, grid, rows, ruler, recipe, sigmas, generator)
    if given is not None:
        maps = torch.stack([start.place_centres(weights, given, ruler) for weights in maps])
    return maps, ruler, recipe.coarse_to_fine


def _coarse_to_fine(
    maps: Tensor, grids: list[Grid], rows: Rows, ruler: Ruler, recipe: Recipe, generator: Generator
) -> Tensor:
    """While the neighbourhood is wide a map is smooth, so a small grid and a sample are enough."""
    sigmas = recipe.coarse_sigmas()
    for level, (grid, finer) in enumerate(zip(grids, grids[1:])):  # noqa: B905, RUF007
        unordered = level == 0 and (recipe.init in ("sample", "random") or grid.toroidal)
        schedule = [sigmas[0]] * 4 * unordered + sigmas
        if len(maps) > 1:
            decide = finer.size > _CONTEST_NEURONS or finer is grids[-1]
            maps = fittest_map(maps, grid, rows, ruler, recipe, schedule, generator, decide)
        else:
            weights, sample = maps[0], rows.draw(sample_size(grid), generator)
            for sigma in schedule:
                match = search(sample.values, Codebook(weights, grid, ruler), Wanted.WINNER, sample.gaps)
                sums = rows.team.sum(batch.winners_sums(sample, weights, match))
                weights = rows.space.constrain(
                    batch.update(weights, sums, ruler, grid, recipe.neighborhood, sigma)
                )
            maps = weights[None]
        maps = rows.space.constrain(start.resize(maps, grid, finer))
    return maps


def _in_order(codebook: Codebook) -> bool:
    """Whether adjacent neurons are much nearer to each other than neurons at large."""
    weights = codebook.weights
    at_large = codebook.ruler.length(weights - weights.mean(0)).mean() * 2**0.5
    return bool(gaps_to_neighbours(codebook).nanmean() < 0.75 * at_large)
