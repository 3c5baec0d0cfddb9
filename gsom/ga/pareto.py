"""Several objectives: fronts, crowding and hypervolume. Fitness is `(..., population, objectives)`."""

import math
from functools import cache

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.errors import InputError
from gsom.ga.encodings.base import as_tensor
from gsom.ga.population import Population, best_first, take, unsorted, worst_of
from gsom.ga.selection import comparable
from gsom.kernels import breeding
from gsom.types import Values

_DIRECTIONS = 4096
_RESOLUTION = 2.0**-15  # of the spread of the better chromosomes in an objective


def pareto_ranks(fitness: Values) -> Tensor:
    """Sort chromosomes into fronts (non-dominated sorting), in memory that grows with their number.

    One chromosome dominates another if it is nowhere worse and somewhere better.

    Args:
        fitness: `(..., population, objectives)`. Higher is better, and a NaN is worst in every objective.

    Returns:
        `(..., population)`: 0 for those that none dominates, 1 for those that only these do, and so on.

    Examples:
        >>> pareto_ranks([[3, 1], [1, 3], [2, 0], [0, 0]])
        tensor([0, 0, 1, 2])
    """
    checked = _checked(fitness)
    scores = checked.view(-1, *checked.shape[-2:])
    order = best_first(*scores.unbind(2))
    return unsorted(breeding.pareto_ranks(take(scores, order).mT.contiguous()), order).view(
        checked.shape[:-1]
    )


def crowding_distance(fitness: Values, ranks: Tensor | None = None) -> Tensor:
    """Measure how much room each chromosome has in its front, as NSGA-II does (Deb et al., 2002).

    Args:
        fitness: `(..., population, objectives)`.
        ranks: `(..., population)`, from `pareto_ranks`. None: they are worked out.

    Returns:
        `(..., population)` float64: over the objectives, the sum of the distances between its two
        neighbours as shares of the front's range. The ends of a front have inf.

    Examples:
        >>> crowding_distance([[0, 4], [1, 3], [2, 2], [4, 0]]).tolist()
        [inf, 1.0, 1.5, inf]
    """
    scores = _checked(fitness)
    return _crowding(scores.mT, pareto_ranks(scores) if ranks is None else ranks)


def hypervolume(fitness: Values, reference: Values) -> Tensor:
    """Measure the volume that chromosomes dominate. It grows as a front advances and as it fills in.

    It is exact for two and three objectives. For more it is estimated, to about 1%, along fixed directions.

    Args:
        fitness: `(..., population, objectives)`. Higher is better.
        reference: `(..., objectives)`: the corner of poor values from which the volume is measured.

    Returns:
        `(...)` float64.

    Examples:
        >>> float(hypervolume([[3, 1], [1, 3]], reference=[0, 0]))
        5.0
    """
    scores, corner = _checked(fitness), as_tensor(reference, "reference")
    if corner.shape[-1:] != scores.shape[-1:]:
        raise InputError(f"reference must have shape (..., {scores.shape[-1]}), not {tuple(corner.shape)}")
    gains = (scores.double() - corner.to(scores.device).unsqueeze(-2)).nan_to_num_(0).clamp_min_(0)
    flat = gains.view(-1, *gains.shape[-2:])
    volume = _estimated_volume(flat) if flat.shape[2] > 3 else _exact_volume(flat)
    return volume.view(gains.shape[:-2])


def comparable_rows(fitness: Tensor) -> Tensor:
    """As `comparable`, but a NaN in one objective makes a chromosome the worst in all."""
    if fitness.is_floating_point():
        fitness = fitness.masked_fill(fitness.isnan().any(-1, keepdim=True), -math.inf)
    return comparable(fitness)


def fronts(population: Population) -> tuple[Tensor, Tensor, Tensor]:
    """An order of the population and, in that order, the scores by objective and each chromosome's front.

    Only those of least excess are sorted into fronts; the others share the next. A chromosome with the very
    scores of an earlier one adds nothing to a front, so its rank is past all of them.
    """
    keys = list(population.scores.unbind(2))
    order = best_first(*keys) if population.excess is None else best_first(-population.excess, *keys)
    judged = columns = take(population.scores, order).mT.contiguous()
    repeats = (columns[:, :, 1:] == columns[:, :, :-1]).all(1)
    if population.excess is not None:
        excess = population.excess.gather(1, order)
        judged = columns.where((excess == excess[:, :1]).unsqueeze(1), worst_of(columns))
        repeats &= excess[:, 1:] == excess[:, :-1]
    ranks = breeding.pareto_ranks(judged)
    ranks[:, 1:].masked_fill_(repeats, ranks.shape[1])
    return order, columns, ranks


def crowded_order(population: Population) -> Tensor:
    """`(searches, population)`: best first by excess, then by front, then by crowding distance."""
    order, columns, ranks = fronts(Population(population.pool, _rounded(population), population.excess))
    keys = [-ranks, _crowding(columns, ranks)]
    if population.excess is not None:
        keys.insert(0, -population.excess.gather(1, order).masked_fill_(ranks == ranks.shape[1], math.inf))
    return order.gather(1, best_first(*keys))


def _rounded(population: Population) -> Tensor:
    """The scores, without differences that are too small to be a trade-off.

    Where an objective is flat, as at a bound, its rounding errors would keep chromosomes in the front that
    are far worse in all the others. They are also far from the rest, so crowding would let them take over.
    """
    scores = judged = population.scores
    if not scores.is_floating_point():
        return scores
    if population.excess is not None:
        judged = scores.where((population.excess == 0).unsqueeze(2), -math.inf)
    # Between two high quantiles, which penalties and other wild values do not reach.
    better = judged.topk(math.ceil(0.4 * scores.shape[1]), dim=1).values
    unit = (better[:, better.shape[1] // 4, None] - better[:, -1:]).log2_().floor_().exp2_().mul_(_RESOLUTION)
    rounded = (scores / unit).round_().mul_(unit)
    return rounded.where(rounded.isfinite(), scores)


def _crowding(columns: Tensor, ranks: Tensor) -> Tensor:
    """`columns` is `(..., objectives, population)`, and no rank is above `population`."""
    ranks = ranks.unsqueeze(-2).expand_as(columns)
    order = best_first(ranks, columns)
    values, ranks = columns.gather(-1, order).double(), ranks.gather(-1, order)
    slots = values.new_zeros((*values.shape[:-1], values.shape[-1] + 1))
    highest, lowest = (
        slots.scatter_reduce(-1, ranks, values, end, include_self=False) for end in ("amax", "amin")
    )
    steps = (
        (values[..., :-1] - values[..., 1:]) / (highest - lowest).gather(-1, ranks[..., 1:])
    ).nan_to_num_(0)
    steps = torch.nn.functional.pad(steps.masked_fill_(ranks.diff() != 0, math.inf), (1, 1), value=math.inf)
    return unsorted(steps[..., :-1] + steps[..., 1:], order).sum(-2)


def _exact_volume(gains: Tensor) -> Tensor:
    """The area under a staircase; in three dimensions, that of each slab between two heights."""
    gains = take(gains, gains[:, :, 0].argsort(dim=1, descending=True))
    widths, lengths = _drops(gains[:, :, 0]), gains[:, :, 1]
    if gains.shape[2] == 2:
        return (widths * lengths.cummax(1).values).sum(1)
    heights = gains[:, :, 2].sort(dim=1, descending=True).values
    size, areas = chunk_rows(heights.numel(), cuda=gains.is_cuda, cached=True), torch.empty_like(heights)
    for level, area in zip(heights.split(size, 1), areas.split(size, 1), strict=True):
        reaching = lengths.unsqueeze(1) * (gains[:, None, :, 2] >= level.unsqueeze(2))
        area.copy_((reaching.cummax(2).values @ widths.unsqueeze(2)).squeeze(2))
    return (areas * _drops(heights)).sum(1)


def _drops(falling: Tensor) -> Tensor:
    return falling - torch.nn.functional.pad(falling[:, 1:], (0, 1))


def _estimated_volume(gains: Tensor) -> Tensor:
    """In polar coordinates (Deng and Zhang, 2019): the mean of a power of how far each ray gets."""
    searches, _, objectives = gains.shape
    box = gains.amax(1, keepdim=True)
    shares, total = (gains / box).nan_to_num_(0).unsqueeze(1), gains.new_zeros(searches)
    size = chunk_rows(gains.numel(), cuda=gains.is_cuda, cached=True)
    for rays in _directions(objectives, gains.device).split(size):
        total += (shares / rays.unsqueeze(1)).amin(3).amax(2).pow(objectives).sum(1)
    return total / _DIRECTIONS * box.prod(2)[:, 0]


@cache
def _directions(objectives: int, device: torch.device) -> Tensor:
    """Evenly spread points on the far faces of the unit cube, each of which stands for an equal volume."""
    with torch.device("cpu"):
        points = torch.quasirandom.SobolEngine(objectives, True, 0).draw(_DIRECTIONS, dtype=torch.float64)
    return (points / points.amax(1, keepdim=True)).to(device)


def _checked(fitness: Values) -> Tensor:
    scores = as_tensor(fitness, "fitness")
    if scores.ndim < 2 or scores.shape[-1] < 2 or scores.numel() == 0:
        shape = tuple(scores.shape)
        raise InputError(f"fitness must have shape (..., population, 2 or more objectives), not {shape}")
    return comparable_rows(scores)
