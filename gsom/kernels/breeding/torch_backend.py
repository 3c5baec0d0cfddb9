"""The definitions of the functions that the family's `__init__` describes. None waits for the device."""

import torch
from torch import Tensor

from gsom.chunks import chunk_rows

WORD_BITS = 32
SHORT_ROW = 128  # bytes; up to here, the CPU picks each gene in half the time that it copies stretches
# SplitMix64 (Steele, Lea and Flood, 2014), as signed integers: its stride and its two multipliers.
STRIDE, FIRST_MIX, SECOND_MIX = (
    word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def fill(table: Tensor, seed: int, low: float, span: float) -> None:
    words = _splitmix(table.numel(), seed, table.device)
    table.view(-1).copy_(low + span * 2.0**-53 * _shifted(words, 11).double())


def count(bits: Tensor) -> Tensor:
    return bits.sum(-1)


def winners(scores: Tensor, contestants: Tensor) -> Tensor:
    best = scores.gather(1, contestants.flatten(1)).view_as(contestants).argmax(2, keepdim=True)
    return contestants.gather(2, best).squeeze(2)


def cross_at_cuts(pool: Tensor, parents: Tensor, cuts: Tensor) -> Tensor:
    gene = torch.arange(pool.shape[2], device=pool.device)
    swap = torch.zeros((), dtype=torch.bool, device=pool.device)
    for cut in cuts.split(1, dim=2):
        swap = swap ^ (gene >= cut)
    return _exchange(pool, parents, swap)


def cross_by_mask(pool: Tensor, parents: Tensor, words: Tensor) -> Tensor:
    place = torch.arange(WORD_BITS, dtype=torch.int32, device=pool.device)
    swap = ((words.unsqueeze(3) >> place) & 1).bool().flatten(2)[..., : pool.shape[2]]
    return _exchange(pool, parents, swap)


def cross_in_order(pool: Tensor, parents: Tensor, stretches: Tensor) -> Tensor:
    _, population, genes = pool.shape
    own = _chosen(pool, parents[:, :population])
    mate = _chosen(pool, parents.roll(stretches.shape[1], 1)[:, :population])
    start, stop = stretches.repeat(1, 2, 1)[:, :population].split(1, dim=2)
    gene = torch.arange(genes, device=pool.device)
    kept = (gene >= start) & (gene < stop)
    taken = torch.zeros_like(kept).scatter_(2, own, kept).gather(2, mate)
    turn = (~taken).cumsum(2) - 1
    # The mate's genes that the stretch already holds go to a spare place at the end.
    place = torch.where(turn < start, turn, turn + stop - start).masked_fill_(taken, genes)
    return torch.nn.functional.pad(own, (0, 1)).scatter_(2, place, mate)[..., :genes].contiguous()


def flip(bits: Tensor, sites: Tensor) -> None:
    hit = bits.new_zeros(bits.numel() + 1)
    bits ^= hit.index_fill_(0, sites.clamp_max(len(hit)) - 1, 1)[:-1].view_as(bits)


def nudge(values: Tensor, sites: Tensor, steps: Tensor, limits: Tensor) -> None:
    padded = torch.nn.functional.pad(values.view(-1), (0, 1))
    places = sites.clamp_max(len(padded)) - 1
    unit, low, high = limits[:, places % limits.shape[1]]
    padded[places] = (padded[places] + steps * unit).clamp(low, high)
    values.copy_(padded[:-1].view_as(values))


def rearrange(chromosomes: Tensor, moves: Tensor) -> Tensor:
    start, stop, head, tail = moves.split(1, dim=-1)
    gene = torch.arange(chromosomes.shape[-1], device=chromosomes.device)
    shift = torch.where(gene < stop - head, head - tail, start + head - stop)
    source = gene + torch.where(gene < start + tail, stop - tail - start, shift)
    source = torch.where(head == 0, start + stop - 1 - gene, source)
    return chromosomes.gather(-1, torch.where((gene >= start) & (gene < stop), source, gene))


def copies(pool: Tensor) -> Tensor:
    hashes, order = (pool * _splitmix(pool.shape[2], 0, pool.device)).sum(2).sort(dim=1, stable=True)
    repeats = torch.zeros_like(order, dtype=torch.bool)
    return repeats.scatter_(1, order[:, 1:], hashes[:, 1:] == hashes[:, :-1])


def pareto_ranks(scores: Tensor) -> Tensor:
    """A rank is the length of the longest chain of dominators, which is found block by block."""
    searches, _, population = scores.shape
    cells = chunk_rows(searches, cuda=scores.is_cuda)
    size = max(1, min(round(cells ** (1 / 3)), cells // population))
    ranks = torch.zeros((searches, population), dtype=torch.int32, device=scores.device)
    for start in range(0, population, size):
        stop = min(start + size, population)
        beaten = _dominated(scores[:, :, start:stop], scores[:, :, :stop])
        # chain[i, j]: the most steps from j down to i within the block. Squaring doubles the reach.
        chain = torch.where(beaten[:, :, start:], 1, -(2**14)).short()
        chain.diagonal(dim1=1, dim2=2).zero_()
        for _ in range((stop - start - 1).bit_length()):
            chain = (chain.unsqueeze(3) + chain.unsqueeze(1)).amax(2)
        entry = (beaten * (ranks[:, None, :stop] + 1)).amax(2)
        ranks[:, start:stop] = torch.where(chain >= 0, chain + entry.unsqueeze(1), 0).amax(2)
    return ranks.long()


def _dominated(scores: Tensor, rivals: Tensor) -> Tensor:
    """`(searches, count, rivals)`: whether the rival is nowhere worse, and somewhere better."""
    pairs = zip(scores.unsqueeze(3).unbind(1), rivals.unsqueeze(2).unbind(1), strict=True)
    better = worse = torch.zeros((), dtype=torch.bool, device=scores.device)
    for own, rival in pairs:
        better, worse = better | (rival > own), worse | (rival < own)
    return better & ~worse


def _splitmix(count: int, seed: int, device: torch.device) -> Tensor:
    word = torch.arange(1, count + 1, device=device) * STRIDE + seed
    word = (word ^ _shifted(word, 30)) * FIRST_MIX
    word = (word ^ _shifted(word, 27)) * SECOND_MIX
    return word ^ _shifted(word, 31)


def _shifted(word: Tensor, bits: int) -> Tensor:
    return (word >> bits) & (2 ** (64 - bits) - 1)


def _chosen(pool: Tensor, parents: Tensor) -> Tensor:
    return pool.gather(1, parents.unsqueeze(2).expand(-1, -1, pool.shape[2]))


def _exchange(pool: Tensor, parents: Tensor, swap: Tensor) -> Tensor:
    first, second = _chosen(pool, parents).chunk(2, dim=1)
    children = torch.cat([torch.where(swap, second, first), torch.where(swap, first, second)], dim=1)
    return children[:, : pool.shape[1]].contiguous()
