"""A population of whole maps, trained as one tensor, that competes to be the start of a fit."""

import torch
from torch import Generator, Tensor

from gsom import ga
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Ruler, distances, sum_pulls
from gsom.maps import batch
from gsom.maps.recipe import Recipe, sample_size
from gsom.maps.rows import Batch, Rows
from gsom.maps.survey import broken

GENERATIONS = 3
_CELLS = 2**22


def fittest_map(
    maps: Tensor, grid: Grid, rows: Rows, ruler: Ruler, recipe: Recipe, sigmas: list[float],
    generator: Generator, decide: bool = True,
) -> Tensor:  # fmt: skip
    """Evolve `(maps, neurons, features)`, and give the best as a population of one; or all, unless `decide`.

    Every generation trains each map through `sigmas`. Fitness is the inverse of QE·(1 + topology_weight·TE).
    """
    sample = rows.draw(sample_size(grid), generator)
    survivors, fitness = maps[:0], maps.new_empty(0)
    for generation in range(GENERATIONS):
        young = rows.team.copy_from(0, _offspring(survivors, fitness, generator)) if generation else maps
        for sigma in sigmas:
            winner, _, _ = _match(sample, rows.space.constrain(young), grid, ruler)
            sums = rows.team.sum(_sums(young, winner, sample))
            young = batch.update(young, sums, ruler, grid, recipe.neighborhood, sigma)
        young = rows.space.constrain(young)
        winner, runner_up, distance = _match(sample, young, grid, ruler)
        weight = distance.new_ones(len(distance)) if sample.weight is None else sample.weight
        terms = torch.stack([distance, broken(grid, winner, runner_up)])
        error, torn = rows.team.sum(weight @ terms) / rows.mass_of(sample_size(grid))
        scores = torch.cat([fitness, 1 / (error * (1 + recipe.topology_weight * torn))])
        order = scores.argsort(descending=True, stable=True)[: len(maps)]
        survivors, fitness = torch.cat([survivors, young])[order], scores[order]
    return survivors[:1] if decide else survivors


def _offspring(maps: Tensor, fitness: Tensor, generator: Generator) -> Tensor:
    """Parents exchange a stretch of neurons, and some neurons then take the weights of another."""
    count, neurons, features = maps.shape
    first, second = maps[ga.rank(fitness, 2 * count, generator=generator)].flatten(1).chunk(2)
    young = ga.stretch_crossover(first, second, generator=generator)[0].view(maps.shape)
    donor = torch.randint(4 * neurons, (count, neurons, 1), device=maps.device, generator=generator)
    return torch.where(donor < neurons, young.gather(1, (donor % neurons).expand(-1, -1, features)), young)


def _match(sample: Batch, maps: Tensor, grid: Grid, ruler: Ruler) -> tuple[Tensor, Tensor, Tensor]:
    """`(rows, maps)` winners, runners-up and distances; -1, -1 and 0 where there is none."""
    everyone = Codebook(maps.flatten(0, 1), Grid(len(maps), grid.size), ruler)
    found = []
    for part in sample.values.split(max(_CELLS // everyone.grid.size, 1)):
        table = distances(part, everyone, sample.gaps).view(len(part), *maps.shape[:2]).nan_to_num_(torch.inf)
        distance, winner = table.min(2)
        second, runner_up = table.scatter_(2, winner[..., None], torch.inf).min(2)
        found.append(
            (winner.where(distance < torch.inf, -1), runner_up.where(second < torch.inf, -1), distance)
        )
    winner, runner_up, distance = map(torch.cat, zip(*found, strict=True))
    return winner, runner_up, distance.nan_to_num_(0, 0)


def _sums(maps: Tensor, winner: Tensor, sample: Batch) -> Tensor:
    neuron = (winner + maps.shape[1] * torch.arange(len(maps), device=maps.device)).where(winner >= 0, -1)
    weight = None if sample.weight is None else sample.weight[:, None].expand(neuron.shape)
    sums = sum_pulls(sample.values, maps.flatten(0, 1), neuron, weight, sample.gaps)
    return sums.view(*maps.shape[:2], -1)
