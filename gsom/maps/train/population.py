"""A population of small maps from different starts competes, on held-out rows, to set the layout.

Training only ever improves a map locally, so which group lies beside which is settled by its start. The
contest runs on the host, on a sample in its principal components, with all maps as one tensor. The layout of
a large map is settled on a far smaller grid, and only the winner is enlarged.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import embedding, pad

from gsom.chunks import chunk_rows
from gsom.grid import Grid
from gsom.maps.train import start
from gsom.maps.train.config import Contest, TrainConfig, falling
from gsom.maps.train.held_out import LEAST_ROWS

COMPONENTS = 24
JUDGING_SHARE = 1 / 3
PAIRED_ROWS, NEIGHBOURS = 384, 6
WINNER_SIGMA, WINNER_STEPS = (2.0, 0.5), 8  # on the next grid, with the whole sample
CONTINUITY = 20.0  # what a loss of continuity costs, beside the same share of quantization error


def fittest_layout(
    points: Tensor, weight: Tensor, stretch: Tensor, grid: Grid, contest: Contest, config: TrainConfig,
    generator: Generator,
) -> Tensor:  # fmt: skip
    """The best map's `(neurons, features)` weights, from `(rows, features)` points with no missing value."""
    order, mean = _shuffle(len(points)), points.mean(0)
    centred, weight = points.index_select(0, order).sub_(mean), (weight[order] / weight.mean()).float()
    scores = start.principal_scores((centred * stretch).float(), COMPONENTS, generator)
    count = len(points)
    judges = int(JUDGING_SHARE * count) if count >= LEAST_ROWS and config.population > 1 else 0
    learning, judging = slice(judges, judges + contest.rows), slice(judges or count)
    kind = config.init if isinstance(config.init, str) else "pca"
    maps = start.varied_starts(kind, scores[learning], contest.grid, config.population, generator)
    kernels, step = _kernels(contest.grid, contest.sigmas), chunk_rows(count * contest.grid.size)
    maps = torch.cat(
        [_anneal(part, scores[learning], weight[learning], kernels) for part in maps.split(step)]
    )
    if len(maps) > 1:
        judged = scores[judging], weight[judging], contest.grid, config.topology_weight
        maps = maps[torch.cat([_cost(part, *judged) for part in maps.split(step)]).argmin()][None]
    if grid != contest.grid:
        kernels = _kernels(grid, tuple(falling(*WINNER_SIGMA, WINNER_STEPS)))
        maps = _anneal(start.resize(maps.double(), contest.grid, grid).float(), scores, weight, kernels[:-1])
    sums = centred.new_zeros(grid.size, len(mean) + 1).index_add_(
        0, _bmus(maps, scores)[0], _terms(centred, weight)
    )
    sums = kernels[-1].double() @ sums
    return (sums[:, :-1] / sums[:, -1:]).add_(mean)


def _anneal(maps: Tensor, rows: Tensor, weight: Tensor, kernels: Tensor) -> Tensor:
    """Kohonen's batch update of `(maps, neurons, features)`, once for each neighbourhood of `kernels`."""
    count, neurons, features = maps.shape
    terms, first = _terms(rows, weight).repeat(count, 1), _firsts(maps)
    for kernel in kernels:
        bmu = _bmus(maps, rows).add_(first).flatten()
        sums = kernel @ terms.new_zeros(count * neurons, features + 1).index_add_(0, bmu, terms).view(
            count, neurons, -1
        )
        maps = sums[..., :features] / sums[..., features:]
    return maps


def _firsts(maps: Tensor) -> Tensor:
    """`(maps, 1)` places of each map's first neuron, when all are in one list."""
    return torch.arange(len(maps))[:, None] * maps.shape[1]


def _terms(rows: Tensor, weight: Tensor) -> Tensor:
    return pad(rows, (0, 1), value=1).mul_(weight[:, None])


def _bmus(maps: Tensor, rows: Tensor) -> Tensor:
    """`(maps, rows)`. NumPy's argmin is several times as fast as torch's on the CPU."""
    neurons = maps.flatten(0, 1)
    scores = torch.addmm(neurons.square().sum(1), rows, neurons.T, alpha=-2)
    return torch.from_numpy(scores.numpy().reshape(-1, *maps.shape[:2]).argmin(2).T.copy())


def _cost(maps: Tensor, rows: Tensor, weight: Tensor, grid: Grid, topology_weight: float) -> Tensor:
    """`(maps,)` log QE, plus how far apart near rows fall, as the share of rows that lie between them."""
    bmu = _bmus(maps, rows)
    error = embedding(bmu + _firsts(maps), maps.flatten(0, 1)).sub_(rows).norm(dim=2) @ weight
    paired, squared = rows[:PAIRED_ROWS], _squared_distances(grid)
    apart, count = torch.addmm(paired.square().sum(1), paired, paired.T, alpha=-2).numpy(), NEIGHBOURS + 1
    near = torch.from_numpy(np.sort(apart.argpartition(min(count, len(paired)) - 1)[:, :count]))
    hits = torch.zeros(maps.shape[:2]).scatter_add_(1, bmu, (weight / weight.sum()).expand(bmu.shape))
    between = (hits @ _nearer(grid)).gather(
        1, (bmu[:, : len(paired), None] * len(squared) + bmu[:, near]).flatten(1)
    )
    return error.log() + CONTINUITY * topology_weight * between.mean(1)


@lru_cache(maxsize=8)
def _shuffle(count: int) -> Tensor:
    return torch.randperm(count, generator=Generator().manual_seed(0))


@lru_cache(maxsize=8)
def _kernels(grid: Grid, sigmas: tuple[float, ...]) -> Tensor:
    """`(sigmas, neurons, neurons)` Gaussian neighbourhoods, nowhere quite 0."""
    return _squared_distances(grid).div(-2 * torch.tensor(sigmas).view(-1, 1, 1).square()).clamp_(-30).exp_()


@lru_cache(maxsize=8)
def _squared_distances(grid: Grid) -> Tensor:
    neurons = torch.arange(grid.size)
    return grid.squared_distance(neurons[:, None], neurons).float()


@lru_cache(maxsize=8)
def _nearer(grid: Grid) -> Tensor:
    """`[c, a * neurons + b]`: whether c is nearer to a than b is; a half if they tie."""
    squared = _squared_distances(grid)
    return (squared - squared[..., None]).sign_().add_(1).div_(2).flatten(1)
