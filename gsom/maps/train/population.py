"""A population of small maps from different starts competes, on held-out rows, to set the layout.

Training only ever improves a map locally, so which group lies beside which is settled by its start. The
contest runs on the host, on a sample in its principal components, with all maps as one tensor.
"""

from functools import lru_cache

import torch
from torch import Generator, Tensor

from gsom.chunks import chunk_rows
from gsom.grid import Grid
from gsom.maps.train import start
from gsom.maps.train.config import TrainConfig, layout_sigmas
from gsom.maps.train.held_out import LEAST_ROWS

COMPONENTS = 24
JUDGING_SHARE = 1 / 3
PAIRED_ROWS, NEIGHBOURS = 384, 6
CONTINUITY = 20.0  # what a loss of continuity costs, beside the same share of quantization error


def fittest_layout(
    points: Tensor, weight: Tensor, stretch: Tensor, grid: Grid, config: TrainConfig, generator: Generator
) -> Tensor:
    """The best map's `(neurons, features)` weights, from `(rows, features)` points with no missing value."""
    order = torch.randperm(len(points), generator=Generator().manual_seed(0))
    points, weight = points[order], (weight[order] / weight.mean()).float()
    mean = points.mean(0)
    scores = start.principal_scores((points - mean).mul_(stretch), COMPONENTS, generator).float()
    judges = int(JUDGING_SHARE * len(points)) if len(points) >= LEAST_ROWS and config.population > 1 else 0
    kind, sigmas = config.init if isinstance(config.init, str) else "pca", layout_sigmas(grid)
    maps = start.varied_starts(kind, scores[judges:], grid, config.population, generator)
    kernels = (
        _squared_distances(grid).div(-2 * torch.tensor(sigmas).view(-1, 1, 1).square()).clamp_(-30).exp_()
    )
    parts = maps.split(chunk_rows(len(points) * grid.size))
    maps = torch.cat([_anneal(part, scores[judges:], weight[judges:], kernels) for part in parts])
    if len(maps) > 1:
        judged = slice(judges or None)
        costs = [
            _cost(part, scores[judged], weight[judged], grid, config.topology_weight)
            for part in maps.split(len(parts[0]))
        ]
        maps = maps[torch.cat(costs).argmin()][None]
    pull = (kernels[-1][:, _bmus(maps, scores)[0]] * weight).double()
    return (pull @ (points - mean)).div_(pull.sum(1, keepdim=True)).add_(mean)


def _anneal(maps: Tensor, rows: Tensor, weight: Tensor, kernels: Tensor) -> Tensor:
    """Kohonen's batch update of `(maps, neurons, features)`, once for each neighbourhood of `kernels`."""
    count, neurons, features = maps.shape
    terms = torch.nn.functional.pad(rows, (0, 1), value=1).mul_(weight[:, None]).repeat(count, 1)
    first = torch.arange(count)[:, None] * neurons
    for kernel in kernels:
        bmu = _bmus(maps, rows).add_(first).flatten()
        sums = kernel @ terms.new_zeros(count * neurons, features + 1).index_add_(0, bmu, terms).view(
            count, neurons, -1
        )
        maps = sums[..., :features] / sums[..., features:]
    return maps


def _bmus(maps: Tensor, rows: Tensor) -> Tensor:
    """`(maps, rows)`. NumPy's argmin is several times as fast as torch's on the CPU."""
    scores = torch.baddbmm(maps.square().sum(2)[:, None], rows.expand(len(maps), -1, -1), maps.mT, alpha=-2)
    return torch.from_numpy(scores.numpy().argmin(2))


def _cost(maps: Tensor, rows: Tensor, weight: Tensor, grid: Grid, topology_weight: float) -> Tensor:
    """`(maps,)` log QE, plus how far apart near rows fall, as the share of rows that lie between them."""
    bmu = _bmus(maps, rows)
    error = (rows - maps.take_along_dim(bmu[..., None], 1)).norm(dim=2) @ weight
    paired, squared = rows[:PAIRED_ROWS], _squared_distances(grid)
    near = torch.cdist(paired, paired).topk(min(NEIGHBOURS + 1, len(paired)), largest=False).indices
    hits = torch.zeros(maps.shape[:2]).scatter_add_(1, bmu, (weight / weight.sum()).expand(bmu.shape))
    between = (hits @ _nearer(grid)).gather(
        1, (bmu[:, : len(paired), None] * len(squared) + bmu[:, near]).flatten(1)
    )
    return error.log() + CONTINUITY * topology_weight * between.mean(1)


@lru_cache(maxsize=8)
def _squared_distances(grid: Grid) -> Tensor:
    neurons = torch.arange(grid.size)
    return grid.squared_distance(neurons[:, None], neurons).float()


@lru_cache(maxsize=8)
def _nearer(grid: Grid) -> Tensor:
    """`[c, a * neurons + b]`: whether c is nearer to a than b is; a half if they tie."""
    squared = _squared_distances(grid)
    return (squared - squared[..., None]).sign_().add_(1).div_(2).flatten(1)
