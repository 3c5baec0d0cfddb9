"""The definitions. Every tensor is contiguous."""

import torch
from torch import Tensor

WORD_BITS = 32
# SplitMix64 (Steele, Lea and Flood, 2014), as signed integers: its stride and its two multipliers.
STRIDE, FIRST_MIX, SECOND_MIX = (
    word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    """Fill `table` with `low + span * u`, where u in [0, 1) is the top 53 bits of SplitMix64 from `seed`."""

    def shifted(word: Tensor, bits: int) -> Tensor:
        return (word >> bits) & (2 ** (64 - bits) - 1)

    word = torch.arange(1, table.numel() + 1, device=table.device) * STRIDE + seed
    word = (word ^ shifted(word, 30)) * FIRST_MIX
    word = (word ^ shifted(word, 27)) * SECOND_MIX
    table.view(-1).copy_(low + span * 2.0**-53 * shifted(word ^ shifted(word, 31), 11).double())


def count(bits: Tensor) -> Tensor:
    """How many of the bool `bits`, `(..., genes)`, are set."""
    return bits.sum(-1)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    """Scores `(searches, population)`, free of NaN, and contestants `(searches, count, size)` give the
    winner of each tournament, `(searches, count)`. A tie goes to the earlier contestant."""
    best = scores.gather(1, contestants.flatten(1)).view_as(contestants).argmax(2, keepdim=True)
    return contestants.gather(2, best).squeeze(2)


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor, count: int) -> Tensor:
    """The first `count` children, `(searches, count, genes)`, of a pool `(searches, population, genes)`.

    `parents` is `(searches, 2 * pairs)`: number j mates with number `pairs + j`, and their children take
    the same places. They change sides at each of their rising `cuts`, `(searches, pairs, points)`.
    """
    gene = torch.arange(pool.shape[2], device=pool.device)
    swap = torch.zeros((), dtype=torch.bool, device=pool.device)
    for cut in cuts.split(1, dim=2):
        swap = swap ^ (gene >= cut)
    return _exchange(pool, parents, swap, count)


def cross_by_mask(pool: Tensor, parents: Tensor, words: Tensor, count: int) -> Tensor:
    """As `cross_at_cuts`, swapping gene g if bit g of the int32 `words`, `(searches, pairs, n)`, is set."""
    place = torch.arange(WORD_BITS, dtype=torch.int32, device=pool.device)
    swap = ((words.unsqueeze(3) >> place) & 1).bool().flatten(2)[..., : pool.shape[2]]
    return _exchange(pool, parents, swap, count)


def flip(bits: Tensor, sites: Tensor) -> None:
    """Flip uint8 `bits` in place at the rising flat `sites`, counted from 1. Those past the end are void."""
    hit = bits.new_zeros(bits.numel() + 1)
    bits ^= hit.index_fill_(0, sites.clamp_max(len(hit)) - 1, 1)[:-1].view_as(bits)


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    """Move `values`, `(..., genes)`, in place at `sites` (as in `flip`), each by its step.

    `limits` is `(3, genes)`: the unit of a step, and the lowest and highest value, for each gene.
    """
    padded = torch.nn.functional.pad(values.view(-1), (0, 1))
    places = sites.clamp_max(len(padded)) - 1
    unit, low, high = limits[:, places % limits.shape[1]]
    padded[places] = (padded[places] + steps * unit).clamp(low, high)
    values.copy_(padded[:-1].view_as(values))


def _exchange(pool: Tensor, parents: Tensor, swap: Tensor, count: int) -> Tensor:
    first, second = pool.gather(1, parents.unsqueeze(2).expand(-1, -1, pool.shape[2])).chunk(2, dim=1)
    children = torch.cat([torch.where(swap, second, first), torch.where(swap, first, second)], dim=1)
    return children[:, :count].contiguous()
