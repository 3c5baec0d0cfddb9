"""Crossing parents: two `(..., genes)` tensors in, two children of the same shape out."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_count, require_number
from gsom.ga import draws
from gsom.ga.encodings.integers import are_permutations
from gsom.ga.population import take
from gsom.kernels import breeding
from gsom.kernels.genes import exchange_stretch

Children = tuple[Tensor, Tensor]

SBX_ETA = 15.0
# Measured on rotated ellipsoids and Rosenbrock's valley: with a mean of 0.65 the population shrinks too soon.
DIFFERENTIAL_SCALE = (0.5, 1.0)


def cross_at(first: Tensor, second: Tensor, cut: int | Tensor) -> Children:
    """Exchange everything after a given cut.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        cut: How many genes come before it: one number, or `(...)`, one for each pair.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> cross_at(torch.tensor([1, 2, 3]), torch.tensor([7, 8, 9]), 1)
        (tensor([1, 8, 9]), tensor([7, 2, 3]))
    """
    _require_alike(first, second)
    start = torch.as_tensor(cut, device=first.device)
    return exchange_stretch(first, second, start, torch.full_like(start, first.shape[-1]))


def one_point(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Exchange the tails after one of the `genes - 1` cuts. One gene has no cut, so it is copied.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> one_point(torch.tensor([1, 2]), torch.tensor([8, 9]), generator=torch.Generator())
        (tensor([1, 9]), tensor([8, 2]))
    """
    return multi_point(first, second, points=1, generator=generator)


def multi_point(first: Tensor, second: Tensor, *, points: int = 2, generator: Generator) -> Children:
    """Change sides at several different cuts.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        points: How many cuts; all of them, if there are fewer.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> multi_point(torch.tensor([1, 2, 3]), torch.tensor([7, 8, 9]), generator=torch.Generator())
        (tensor([1, 8, 3]), tensor([7, 2, 9]))
    """
    require_count("points", points)
    _require_alike(first, second)
    cuts = draws.cuts((1, first.shape[:-1].numel()), first.shape[-1], points, generator)
    return _cross_pairs(breeding.cross_at_cuts, first, second, cuts)


def uniform(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Exchange each gene with probability one half.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> child, sibling = uniform(torch.zeros(4), torch.ones(4), generator=torch.Generator())
        >>> child + sibling
        tensor([1., 1., 1., 1.])
    """
    _require_alike(first, second)
    masks = draws.masks((1, first.shape[:-1].numel()), first.shape[-1], generator)
    return _cross_pairs(breeding.cross_by_mask, first, second, masks)


def blend(first: Tensor, second: Tensor, *, alpha: float = 0.5, generator: Generator) -> Children:
    """Blend reals (BLX-α): each gene falls anywhere between its parents', or a little beyond.

    The second child mirrors the first, so a pair keeps its mean. Clamp the children if there are bounds.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        alpha: How far beyond, as a share of the distance between the parents' genes.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> child, sibling = blend(torch.zeros(3), torch.ones(3), generator=torch.Generator())
        >>> child + sibling
        tensor([1., 1., 1.])
    """
    _require_reals("blend", first, second)
    require_number("alpha", alpha)
    return spread(first, second, draws.reals(first.shape, -alpha, 1 + alpha, first.dtype, generator))


def stretch_crossover(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Exchange one random stretch of at least one gene (O1 of Mahdi, Shyshatskyi et al., 2022).

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> stretch_crossover(torch.tensor([1]), torch.tensor([9]), generator=torch.Generator())
        (tensor([9]), tensor([1]))
    """
    ends = torch.randint(first.shape[-1], (2, *first.shape[:-1]), device=first.device, generator=generator)
    start, last = ends.aminmax(dim=0)
    return exchange_stretch(first, second, start, last + 1)


def simulated_binary(
    first: Tensor, second: Tensor, *, eta: float = SBX_ETA, generator: Generator
) -> Children:
    """Cross reals by simulated binary crossover (SBX; Deb and Agrawal, 1995).

    Half the genes are copied. The others land near one parent's or the other's, so that a pair keeps its
    mean. Clamp the children if there are bounds.

    Args:
        first: One parent of each pair, `(..., genes)`.
        second: The other, of the same shape and dtype.
        eta: The distribution index: the higher, the nearer to the parents.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> child, sibling = simulated_binary(torch.zeros(3), torch.ones(3), generator=torch.Generator())
        >>> child + sibling
        tensor([1., 1., 1.])
    """
    _require_reals("simulated_binary", first, second)
    require_number("eta", eta)
    return spread(first, second, draws.spreads(first.shape, eta, first.dtype, generator))


def order_crossover(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Cross permutations (OX): keep a stretch in its place, and put the other genes in the mate's order.

    Args:
        first: One parent of each pair, `(..., genes)` int64, with each of 0 to `genes - 1` once.
        second: The other, of the same shape and dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Two children, each `(..., genes)`.

    Examples:
        >>> child, _ = order_crossover(torch.arange(5), torch.arange(5).flip(0), generator=torch.Generator())
        >>> child.sort().values
        tensor([0, 1, 2, 3, 4])
    """
    _require_alike(first, second)
    # On a GPU the look at the values would make the host wait.
    if first.dtype != torch.int64 or (first.is_cpu and not are_permutations(torch.stack([first, second]))):
        raise InputError(f"order_crossover needs int64 permutations of 0 to {first.shape[-1] - 1}")
    stretches = draws.stretches((1, first.shape[:-1].numel()), first.shape[-1], 1, generator)
    return _cross_pairs(breeding.cross_in_order, first, second, stretches)


def differential(
    population: Tensor,
    guides: Tensor,
    *,
    scale: tuple[float, float] = DIFFERENTIAL_SCALE,
    rate: float = 1.0,
    generator: Generator,
) -> Tensor:
    """Breed one child of each chromosome by differential evolution (DE/current-to-pbest/1/bin).

    The child of x is `x + F * (guide - x) + F * (a - b)`, where a and b are two others at random. Such steps
    follow the shape of the population, and so a valley in any direction. Clamp the children if there are
    bounds, and let each replace its own parent if it is no worse.

    Args:
        population: `(..., population, genes)` floats.
        guides: For each of them a good chromosome, such as the winner of a tournament.
        scale: The two ends between which each child draws its F.
        rate: The chance that a gene takes the step (CR). At least one does.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        `(..., population, genes)` children.

    Examples:
        >>> differential(torch.zeros(2, 1), torch.ones(2, 1), scale=(0.5, 0.5), generator=torch.Generator())
        tensor([[0.5000],
                [0.5000]])
    """
    _require_reals("differential", population, guides)
    if population.ndim < 2:
        raise InputError(
            f"population must have shape (..., population, genes), not {tuple(population.shape)}"
        )
    for end in scale:
        require_number("scale", end)
    require_number("rate", rate, 0, 1)
    pool = population.reshape(-1, *population.shape[-2:])
    others = draws.two_different(pool.shape[:2], pool.shape[1], generator)
    scales = draws.scales(pool.shape[:2], min(scale), max(scale), pool.dtype, generator)
    children = donors(pool, guides.reshape(pool.shape), others, scales)
    donated = draws.donated(pool.shape[:2], pool.shape[2], rate, generator)
    return children.where(donated, pool).view(population.shape)


def spread(first: Tensor, second: Tensor, shares: Tensor) -> Children:
    """Each parent moves by `shares` of the way to the other."""
    shift = (second - first).mul_(shares)
    return first + shift, second - shift


def donors(pool: Tensor, guides: Tensor, others: Tensor, scales: Tensor) -> Tensor:
    """Each chromosome, moved towards its guide and by the difference of its two `others`."""
    one, other = take(pool, others.flatten(1)).unflatten(1, (-1, 2)).unbind(2)
    return pool.addcmul((guides - pool).add_(one).sub_(other), scales)


def _cross_pairs(cross: Callable[..., Tensor], first: Tensor, second: Tensor, table: Tensor) -> Children:
    if first.numel() == 0:
        return first.clone(), second.clone()
    pool = torch.stack([first, second]).detach().contiguous().view(1, -1, first.shape[-1])
    parents = torch.arange(pool.shape[1], device=pool.device).unsqueeze(0)
    child, sibling = cross(pool, parents, table).view(2, *first.shape)
    return child, sibling


def _require_reals(name: str, first: Tensor, second: Tensor) -> None:
    _require_alike(first, second)
    if not first.is_floating_point():
        raise InputError(f"{name} needs floating-point genes, not {first.dtype}")


def _require_alike(first: Tensor, second: Tensor) -> None:
    if first.ndim == 0 or first.shape != second.shape or first.dtype != second.dtype:
        found = " and ".join(f"{parent.dtype} {tuple(parent.shape)}" for parent in (first, second))
        raise InputError(f"parents must share one dtype and one shape (..., genes), not {found}")
