"""The loops of one generation. `gsom.ga` draws every random choice and hands it over as a table.

Every tensor is contiguous. A pool is `(searches, population, genes)`.
"""

import torch
from torch import Tensor

from gsom.kernels import backends
from gsom.kernels.breeding.torch_backend import WORD_BITS

__all__ = [
    "WORD_BITS",
    "copies",
    "count",
    "cross_at_cuts",
    "cross_by_mask",
    "cross_in_order",
    "fill",
    "flip",
    "nudge",
    "pareto_ranks",
    "rearrange",
    "winners",
]

# To move or compare genes, the kernels see every dtype as the integer of its width.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    """Fill `table` with `low + span * u`, where u in [0, 1) is the top 53 bits of SplitMix64 from `seed`."""
    backends.run("breeding", "fill", table.device, table, seed, low, span)


def count(bits: Tensor) -> Tensor:
    """How many of the bool `bits`, `(..., genes)`, are set."""
    return backends.run("breeding", "count", bits.device, bits)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    """The winner of each tournament, `(searches, count)`. A tie goes to the earlier contestant.

    `scores`, `(searches, population)`, are free of NaN, and `contestants` are `(searches, count, size)`.
    """
    return backends.run("breeding", "winners", scores.device, scores, contestants)


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor) -> Tensor:
    """As many children as `pool` has chromosomes.

    `parents` is `(searches, 2 * pairs)`: number j mates with number `pairs + j`, and their children take
    the same places. They change sides at each of their rising `cuts`, `(searches, pairs, points)`.
    """
    return _move_genes("cross_at_cuts", pool, parents, cuts)


def cross_by_mask(pool: Tensor, parents: Tensor, masks: Tensor) -> Tensor:
    """As `cross_at_cuts`, swapping gene g if bit g of the int32 `masks`, `(searches, pairs, n)`, is set."""
    return _move_genes("cross_by_mask", pool, parents, masks)


def cross_in_order(pool: Tensor, parents: Tensor, stretches: Tensor) -> Tensor:
    """As `cross_at_cuts`, for int64 permutations and each pair's start and stop, `(searches, pairs, 2)`.

    A child keeps its parent's stretch where it is, and has the other genes in the order of the mate.
    """
    return backends.run("breeding", "cross_in_order", pool.device, pool, parents, stretches)


def flip(bits: Tensor, sites: Tensor) -> None:
    """Flip bool `bits` in place at the rising flat `sites`, counted from 1. Those past the end are void."""
    backends.run("breeding", "flip", bits.device, _as_words(bits), sites)


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    """Move `values`, `(..., genes)`, in place at `sites` (as in `flip`), each by its step.

    `limits` is `(3, genes)`: the unit of a step, and the lowest and highest value, for each gene.
    """
    backends.run("breeding", "nudge", values.device, values, sites, steps, limits)


def rearrange(chromosomes: Tensor, moves: Tensor) -> Tensor:
    """Copies of `chromosomes`, `(..., genes)`, each changed by its move, `(..., 4)`: start, stop, head, tail.

    The first `head` and the last `tail` genes of the stretch change places. If both are 0, it is reversed.
    """
    return _move_genes("rearrange", chromosomes, moves)


def copies(pool: Tensor) -> Tensor:
    """`(searches, population)`: whether a chromosome repeats an earlier one, judged by a 64-bit hash."""
    # A short float64, such as 1.5, has only high bits, of which a product would keep too few.
    words = pool.view(torch.int32) if pool.dtype == torch.float64 else _as_words(pool)
    return backends.run("breeding", "copies", pool.device, words)


def pareto_ranks(scores: Tensor) -> Tensor:
    """Each chromosome's front, `(searches, population)`, counted from 0, in memory that is not its square.

    `scores`, `(searches, objectives, population)`, are free of NaN and in falling lexicographic order, so
    that a chromosome can be dominated only by earlier ones. There are at least two objectives.
    """
    return backends.run("breeding", "pareto_ranks", scores.device, scores)


def _move_genes(function: str, genes: Tensor, *tables: Tensor) -> Tensor:
    words = _as_words(genes)
    moved = backends.run("breeding", function, genes.device, words, *tables)
    return moved if words is genes else moved.view(genes.dtype)


def _as_words(genes: Tensor) -> Tensor:
    return genes if genes.dtype == torch.int64 else genes.view(_INTEGERS[genes.itemsize])
