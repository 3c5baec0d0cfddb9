"""Crossing parents: two `(..., genes)` tensors in, two children of the same shape out."""

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_count, require_number
from gsom.ga import draws
from gsom.kernels.backends import run
from gsom.kernels.genes import exchange_stretch

Children = tuple[Tensor, Tensor]

# Exchanging genes only moves them, so the kernels see every dtype as the integer of its width.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def cross_at(first: Tensor, second: Tensor, cut: int | Tensor) -> Children:
    """Exchange everything after the first `cut` genes. `cut` is one number, or `(...)`, one for each pair.

    >>> cross_at(torch.tensor([1, 2, 3]), torch.tensor([7, 8, 9]), 1)
    (tensor([1, 8, 9]), tensor([7, 2, 3]))
    """
    _require_alike(first, second)
    start = torch.as_tensor(cut, device=first.device)
    return exchange_stretch(first, second, start, torch.full_like(start, first.shape[-1]))


def one_point(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Exchange the tails after one of the `genes - 1` cuts. One gene has no cut, so it is copied."""
    return multi_point(first, second, points=1, generator=generator)


def multi_point(first: Tensor, second: Tensor, *, points: int = 2, generator: Generator) -> Children:
    """Change sides at `points` different cuts, or at every cut if there are fewer."""
    require_count("points", points)
    _require_alike(first, second)
    cuts = draws.cuts((1, first.shape[:-1].numel()), first.shape[-1], points, generator)
    return _exchange_pairs("cross_at_cuts", first, second, cuts)


def uniform(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """Exchange each gene with probability one half."""
    _require_alike(first, second)
    masks = draws.masks((1, first.shape[:-1].numel()), first.shape[-1], generator)
    return _exchange_pairs("cross_by_mask", first, second, masks)


def blend(first: Tensor, second: Tensor, *, alpha: float = 0.5, generator: Generator) -> Children:
    """BLX-α: each real gene falls anywhere between its parents', or up to `alpha` of their gap beyond.

    The second child mirrors the first, so a pair keeps its mean. Clamp the children if there are bounds.
    """
    _require_alike(first, second)
    require_number("alpha", alpha)
    if not first.is_floating_point():
        raise InputError(f"blend needs floating-point genes, not {first.dtype}")
    shift = draws.reals(first.shape, -alpha, 1 + alpha, first.dtype, generator)
    shift *= second - first
    return first + shift, second - shift


def stretch_crossover(first: Tensor, second: Tensor, *, generator: Generator) -> Children:
    """The paper's O1: each pair exchanges one random stretch of at least one gene."""
    ends = torch.randint(first.shape[-1], (2, *first.shape[:-1]), device=first.device, generator=generator)
    start, last = ends.aminmax(dim=0)
    return exchange_stretch(first, second, start, last + 1)


def exchange(kernel: str, pool: Tensor, parents: Tensor, table: Tensor) -> Tensor:
    """As many children as `pool` has chromosomes, by one of the two crossing kernels."""
    words = pool.view(_INTEGERS[pool.itemsize])
    return run("breeding", kernel, pool.device, words, parents, table, pool.shape[1]).view(pool.dtype)


def _exchange_pairs(kernel: str, first: Tensor, second: Tensor, table: Tensor) -> Children:
    if first.numel() == 0:
        return first.clone(), second.clone()
    pool = torch.stack([first, second]).detach().contiguous().view(1, -1, first.shape[-1])
    parents = torch.arange(pool.shape[1], device=pool.device).unsqueeze(0)
    child, sibling = exchange(kernel, pool, parents, table).view(2, *first.shape)
    return child, sibling


def _require_alike(first: Tensor, second: Tensor) -> None:
    if first.ndim == 0 or first.shape != second.shape or first.dtype != second.dtype:
        found = " and ".join(f"{parent.dtype} {tuple(parent.shape)}" for parent in (first, second))
        raise InputError(f"parents must share one dtype and one shape (..., genes), not {found}")
