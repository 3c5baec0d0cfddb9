"""The random choices of the operators, as tables on the generator's device.

Each function takes a leading `shape` first, so that `RandomStreams` draws for many generations at once.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Tensor

from gsom.kernels import breeding

Shape = tuple[int, ...]
Sigma = float | tuple[float, float]

# Measured: torch's CPU generator takes 5 ns a number and the kernel 2 ns, but 30 µs to call.
_LEAST_FOR_KERNEL = 10_000


def generations_at_once(cells: float, device: torch.device) -> int:
    """How many generations' worth of `cells` to handle in one call. On the CPU they should fit the cache."""
    return min(max(int((2**22 if device.type == "cuda" else 2**16) / cells), 1), 32)


class RandomStreams:
    """The random numbers of a run. A generation's depend only on the seed and on its number.

    That is all that resuming needs. Tables are drawn `block` generations ahead, which spares a small
    generation most of its calls into torch.
    """

    def __init__(self, seed: int, block: int, device: torch.device) -> None:
        self.generation = 0
        self._seed, self._block, self._generator = seed, block, Generator(device)
        self._tables: dict[object, tuple[int, tuple[Tensor, ...]]] = {}

    def generator(self, purpose: str) -> Generator:
        """A stream for one `purpose` in this generation."""
        return self._seeded(purpose, self.generation)

    def deal(self, draw: Callable[..., Tensor], shape: Shape, *arguments: Any, blocks: int = 1) -> Tensor:
        """This generation's table from `draw`, whose arguments must be the same throughout the run.

        A small table that takes many calls to draw is best drawn for several `blocks` at once.
        """
        block, place = divmod(self.generation, self._block * blocks)
        if draw not in self._tables or self._tables[draw][0] != block:
            tables = draw((self._block * blocks, *shape), *arguments, self._seeded(draw.__name__, block))
            self._tables[draw] = block, tables.unbind()
        return self._tables[draw][1][place]

    def _seeded(self, purpose: str, number: int) -> Generator:
        digest = hashlib.blake2b(f"{self._seed} {purpose} {number}".encode(), digest_size=8).digest()
        return self._generator.manual_seed(int.from_bytes(digest))


def integers(shape: Shape, low: int, high: int, generator: Generator) -> Tensor:
    """int64 in `[low, high)`, with `low` at least 0."""
    return _uniform(shape, low, high, torch.int64, generator)


def reals(shape: Shape, low: float, high: float, dtype: torch.dtype, generator: Generator) -> Tensor:
    """Uniform between `low` and `high`."""
    return _uniform(shape, low, high, dtype, generator)


def words(shape: Shape, generator: Generator) -> Tensor:
    """int64 with all 64 bits random."""
    table = torch.empty(shape, dtype=torch.int64, device=generator.device)
    return table.random_(-(2**63), None, generator=generator)


def masks(shape: Shape, genes: int, generator: Generator) -> Tensor:
    """`(*shape, n)` int32 words with a random bit for each of `genes`."""
    return words((*shape, math.ceil(genes / (2 * breeding.WORD_BITS))), generator).view(torch.int32)


def cuts(shape: Shape, genes: int, points: int, generator: Generator) -> Tensor:
    """`(*shape, points)` different rising cuts, or all if there are fewer. One gene's is past its end."""
    places = max(1, genes - 1)
    # Floyd's sampling: every set of cuts is equally likely.
    first, *later = range(places - min(points, places) + 1, places + 1)
    chosen = integers((*shape, 1), 1, first + 1, generator)
    for highest in later:
        cut = integers((*shape, 1), 1, highest + 1, generator)
        chosen = torch.cat([chosen, cut.masked_fill_((chosen == cut).any(-1, keepdim=True), highest)], -1)
    return chosen.sort(-1).values if later else chosen


def chances(shape: Shape, probability: float, generator: Generator) -> Tensor:
    """True with this `probability`."""
    return reals(shape, 0, 1, torch.float32, generator) < probability


def two_different(shape: Shape, count: int, generator: Generator) -> Tensor:
    """`(*shape, 2)` different numbers below `count`, or two zeros if there is only one."""
    first = integers(shape, 0, count, generator)
    return torch.stack([first, (first + integers(shape, 1, max(count, 2), generator)) % count], -1)


def stretches(shape: Shape, genes: int, rate: float, generator: Generator) -> Tensor:
    """`(*shape, 2)`: the start and stop of at least one gene with probability `rate`, and else of all."""
    start, stop = two_different(shape, genes + 1, generator).aminmax(dim=-1)
    partly = chances(shape, rate, generator)
    return torch.stack([start * partly, stop.where(partly, genes)], -1)


def moves(shape: Shape, genes: int, shares: tuple[float, float, float], generator: Generator) -> Tensor:
    """`(*shape, 4)` for `breeding.rearrange`: inversions, shifts and swaps in these `shares`; else none."""
    start, last = two_different(shape, genes, generator).aminmax(dim=-1)
    kind, size, side = reals((3, *shape), 0, 1, torch.float64, generator)
    length = (last - start + 1) * (kind < sum(shares) * (genes > 1))
    # The piece that is shifted is mostly short, and goes either way.
    piece = (length**size).long().minimum(length - 1)
    head = torch.where(side < 0.5, piece, length - piece)
    ends = torch.stack([head, length - head], -1).masked_fill_((kind >= shares[0] + shares[1])[..., None], 1)
    ends *= ((kind >= shares[0]) & (length > 0))[..., None]
    return torch.cat([torch.stack([start, start + length], -1), ends], -1)


def spreads(shape: Shape, eta: float, dtype: torch.dtype, generator: Generator) -> Tensor:
    """Simulated binary crossover: how far a gene goes towards the mate's. Half stay, and a quarter swap."""
    share, choice = reals((2, *shape), 0, 1, dtype, generator)
    # Far cheaper than torch.where: 1 for the genes that swap, -1 for those that do not, and 0 if they stay.
    crossed = choice.add(0.5).floor_()
    side = choice.sub_(0.75).sign_()
    outwards = share.sub_(0.5).sign()
    factor = share.abs_().mul_(2).clamp_min_(1e-7).log_().mul_(outwards).div_(eta + 1).exp_()
    return factor.mul_(side).add_(1).mul_(crossed).div_(2)


def scales(shape: Shape, low: float, high: float, dtype: torch.dtype, generator: Generator) -> Tensor:
    """Differential evolution's F, `(*shape, 1)`: one for each child."""
    return reals((*shape, 1), low, high, dtype, generator)


def donated(shape: Shape, genes: int, rate: float, generator: Generator) -> Tensor:
    """`(*shape, genes)`: True with probability `rate`, and for at least one gene."""
    return chances((*shape, genes), rate, generator).scatter_(
        -1, integers((*shape, 1), 0, genes, generator), True
    )


def strides(shape: Shape, generator: Generator) -> Tensor:
    """float64 between -1 and 1: the direction of a whole-number step, and its size on a log scale."""
    return reals(shape, -1, 1, torch.float64, generator)


def most_sites(length: int, rate: float) -> int:
    """How many of `length` places can mutate. More would with a chance below 1e-11."""
    return min(length + 1, math.ceil(length * rate + 7 * math.sqrt(length * rate) + 12))


def sites(shape: Shape, length: int, rate: float, generator: Generator) -> Tensor:
    """`(*shape, most_sites)` rising places, counted from 1, that mutate; those past `length` are void.

    Geometric gaps hit each place independently, at a cost that follows the number of hits.
    """
    shares = reals((*shape, most_sites(length, rate)), 0, 1, torch.float64, generator)
    intervals = shares.log_().div_(math.log1p(-min(rate, math.nextafter(1, 0)))).ceil_()
    return intervals.clamp_(1, length + 1).long().cumsum_(-1)


def steps(shape: Shape, sigma: Sigma, dtype: torch.dtype, generator: Generator) -> Tensor:
    """Normal steps. Given a pair for `sigma`, each draws its own between the two, log-uniformly."""
    normal = torch.randn(shape, dtype=dtype, device=generator.device, generator=generator)
    if isinstance(sigma, tuple):
        return normal.mul_(reals(shape, math.log(sigma[0]), math.log(sigma[1]), dtype, generator).exp_())
    return normal.mul_(sigma)


def _uniform(shape: Shape, low: float, high: float, dtype: torch.dtype, generator: Generator) -> Tensor:
    table = torch.empty(shape, dtype=dtype, device=generator.device)
    if table.is_cpu and table.numel() >= _LEAST_FOR_KERNEL and table.itemsize >= 4:
        breeding.fill(table, int(words((), generator)), float(low), float(high - low))
        return table
    if table.is_floating_point():
        return table.uniform_(low, high, generator=generator)
    return table.random_(int(low), int(high), generator=generator)
