"""A population of whole maps, trained as one tensor, that competes to be the start of a fit."""

import torch
from torch import Generator, Tensor

from gsom import ga
from gsom.chunks import chunk_rows
from gsom.grid import Grid
from gsom.kernels.search import Codebook, PackedMetric, distances, sum_pulls
from gsom.maps.rows import Batch, Rows
from gsom.maps.statistics import not_adjacent
from gsom.maps.train import batch
from gsom.maps.train.config import TrainConfig, sample_size

GENERATIONS = 3


def fittest_map(
    maps: Tensor, grid: Grid, rows: Rows, packed_metric: PackedMetric, config: TrainConfig,
    sigmas: list[float], generator: Generator, decide: bool = True,
) -> Tensor:  # fmt: skip
    """Evolve `(maps, neurons, features)`, and give the best as a population of one; or all, unless `decide`.

    Every generation trains each map through `sigmas`. Fitness is the inverse of QE·(1 + topology_weight·TE).
    """
    sample = rows.draw(sample_size(grid), generator)
    survivors, fitness = maps[:0], maps.new_empty(0)
    for generation in range(GENERATIONS):
        young = rows.group.broadcast(0, _offspring(survivors, fitness, generator)) if generation else maps
        for sigma in sigmas:
            bmu, _, _ = _match(sample, rows.metric.constrain(young), grid, packed_metric)
            sums = rows.group.all_reduce(_sums(young, bmu, sample))
            young = batch.update(young, sums, packed_metric, grid, config.neighborhood, sigma)
        young = rows.metric.constrain(young)
        bmu, second_bmu, distance = _match(sample, young, grid, packed_metric)
        weight = distance.new_ones(len(distance)) if sample.weight is None else sample.weight
        terms = torch.stack([distance, not_adjacent(grid, bmu, second_bmu)])
        error, topographic = rows.group.all_reduce(weight @ terms) / rows.mass_of(sample_size(grid))
        scores = torch.cat([fitness, 1 / (error * (1 + config.topology_weight * topographic))])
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


def _match(
    sample: Batch, maps: Tensor, grid: Grid, packed_metric: PackedMetric
) -> tuple[Tensor, Tensor, Tensor]:
    """`(rows, maps)` winners, runners-up and distances; -1, -1 and 0 where there is none."""
    everyone = Codebook(maps.flatten(0, 1), Grid(len(maps), grid.size), packed_metric)
    found = []
    for part in sample.values.split(chunk_rows(everyone.grid.size, cuda=maps.is_cuda)):
        table = (
            distances(part, everyone, sample.missing).view(len(part), *maps.shape[:2]).nan_to_num_(torch.inf)
        )
        distance, bmu = table.min(2)
        second, second_bmu = table.scatter_(2, bmu[..., None], torch.inf).min(2)
        found.append(
            (bmu.where(distance < torch.inf, -1), second_bmu.where(second < torch.inf, -1), distance)
        )
    bmu, second_bmu, distance = map(torch.cat, zip(*found, strict=True))
    return bmu, second_bmu, distance.nan_to_num_(0, 0)


def _sums(maps: Tensor, bmu: Tensor, sample: Batch) -> Tensor:
    neuron = (bmu + maps.shape[1] * torch.arange(len(maps), device=maps.device)).where(bmu >= 0, -1)
    weight = None if sample.weight is None else sample.weight[:, None].expand(neuron.shape)
    sums = sum_pulls(sample.values, maps.flatten(0, 1), neuron, weight, sample.missing)
    return sums.view(*maps.shape[:2], -1)
