"""The paper's genetic step in plain torch: the definition after a row, and the step after an epoch."""

from collections.abc import Callable

import torch
from torch import Tensor

from gsom.kernels.genes import MANTISSA_BITS, exchange_stretch, flip_bit, swap_bits
from gsom.kernels.online import contract as c
from gsom.kernels.online.contract import Breeding, Population

Draw = Callable[[int, int | Tensor], Tensor]


def breed(
    population: Population,
    near: Tensor,
    rings: Tensor,
    breeding: Breeding,
    number: int,
    cost: Callable[[Tensor], Tensor],
    finish: Callable[[Tensor], Tensor],
) -> None:
    """Give each neuron of the pool two children, keep the best of the three, and reward the selector.

    Args:
        near: `(maps, neurons)` the BMU's neighbourhood V*. Those of it that have not won are the pool.
        rings: `(maps, neurons)` squared grid distances to the BMU.
        number: The row's number in the epoch, which picks the draws.
        cost: `(maps, features, k)` genes to `(maps, k)` costs; the lower, the fitter.
        finish: Scales children to unit length, if that is asked for.
    """
    genes, pool = population.genes, near & (population.won == 0)
    most = int(pool.sum(1).max())
    if most == 0:
        return
    key = _mix(breeding.seeds ^ _mix(number & c.HASH_MASK)).unsqueeze(1)
    chosen = _choose(breeding, _mix(key ^ c.SPIN))
    approach = breeding.approaches[chosen]

    # Only the pool is scored. A map with a smaller pool is padded with other neurons, which stay as they are.
    members = (~pool).to(torch.int8).argsort(dim=1, stable=True)[:, :most]
    in_pool, parents = pool.gather(1, members), _columns(genes, members)
    parent_cost = cost(parents)

    def draw(purpose: int, below: int | Tensor) -> Tensor:
        return _mix(key ^ (members * c.PURPOSES + purpose)) * below >> 32

    by_fitness = approach == c.FITTEST_MATE
    keys = torch.where(by_fitness, rings.scatter(1, members, parent_cost), rings * (approach != c.ANY_MATE))
    keys = torch.where(torch.where(by_fitness, pool, near), keys, torch.inf)
    mates, crossing = _mates(keys, members, by_fitness, breeding, draw)

    best, best_cost, lead = parents, parent_cost, torch.zeros_like(members)
    for child in _children(parents.mT, _columns(genes, mates).mT, crossing, breeding, draw):
        child = finish(child.mT)
        child_cost = cost(child)
        lead += (child_cost < parent_cost).long() - (child_cost > parent_cost).long()
        best = torch.where((in_pool & (child_cost < best_cost)).unsqueeze(1), child, best)
        best_cost = best_cost.minimum(child_cost)
    genes.scatter_(2, members.unsqueeze(1).expand_as(best), best)
    _reward(breeding, chosen, pool.any(1, keepdim=True), (lead * in_pool).sum(1, keepdim=True) > 0)


def _mix[Word: (Tensor, int)](word: Word) -> Word:
    """Scrambles 32 bits."""
    for _ in range(2):
        word = ((word >> 16) ^ word) * c.HASH_FACTOR & c.HASH_MASK
    return (word >> 16) ^ word


def _columns(genes: Tensor, neurons: Tensor) -> Tensor:
    return genes.take_along_dim(neurons.unsqueeze(1), 2)


def _choose(breeding: Breeding, spin: Tensor) -> Tensor:
    """`(maps, 1)` places in the selector."""
    if breeding.in_turn:
        return breeding.tally[:, 0].sum(1, keepdim=True) % len(breeding.approaches)
    edges = breeding.slots.cumsum(1)
    return (edges * 2**32 <= spin * edges[:, -1:]).sum(1, keepdim=True)


def _mates(
    keys: Tensor, members: Tensor, by_fitness: Tensor, breeding: Breeding, draw: Draw
) -> tuple[Tensor, Tensor]:
    """Each member's mate, and whether they cross. Those who cannot be a mate have an infinite key.

    With candidates sorted by key, A3 takes the next in line, and A1 and A2 any other of the same key.
    """
    ranked, order = keys.sort(dim=1, stable=True)
    own, place = keys.gather(1, members), order.argsort(1).gather(1, members)
    below = torch.searchsorted(ranked, own)
    others = torch.searchsorted(ranked, own, right=True) - below - 1
    pick = below + draw(c.MATE, others)
    mate_place = torch.where(by_fitness, place + 1, pick + (pick >= place))

    count = keys.isfinite().sum(1, keepdim=True)
    mutated = (breeding.rules[:1] * count + 0.5).long().clamp(min=1)  # the very last has no mate
    drew_crossover = draw(c.OPERATOR, 1 + breeding.mutations) == 0
    crossing = torch.where(by_fitness, place < count - mutated, drew_crossover & (others > 0))
    return order.gather(1, mate_place.clamp(max=keys.shape[1] - 1)), crossing & (breeding.crossovers > 0)


def _children(
    parents: Tensor, mates: Tensor, crossing: Tensor, breeding: Breeding, draw: Draw
) -> list[Tensor]:
    """The two child maps, each `(maps, members, features)` like the parents."""
    features = parents.shape[2]
    cut, other_cut = draw(c.CUT, features), draw(c.OTHER_CUT, features)
    crossed = exchange_stretch(parents, mates, cut.minimum(other_cut), cut.maximum(other_cut) + 1)
    flips = (breeding.first_mutation + draw(c.MUTATION, breeding.mutations) == c.BIT_FLIP).unsqueeze(2)
    children = []
    for child, later in zip(crossed, (0, c.SECOND_CHILD), strict=True):
        gene, bit = draw(c.GENE + later, features), draw(c.BIT + later, MANTISSA_BITS)
        other_bit = (bit + 1 + draw(c.OTHER_BIT + later, MANTISSA_BITS - 1)) % MANTISSA_BITS
        mutated = torch.where(flips, flip_bit(parents, gene, bit), swap_bits(parents, gene, bit, other_bit))
        children.append(torch.where(crossing.unsqueeze(2), child, mutated if breeding.mutations else parents))
    return children


def _reward(breeding: Breeding, chosen: Tensor, tried: Tensor, succeeded: Tensor) -> None:
    """G3 for one step a map; all three are `(maps, 1)`."""
    used = tried & (chosen == torch.arange(len(breeding.approaches), device=chosen.device))
    breeding.tally.add_(torch.stack([used, used & succeeded], 1))
    slots, (_, factor, least, largest) = breeding.slots, breeding.rules
    changed = torch.where(succeeded, slots * factor, slots / factor).clamp(least, largest)
    slots.copy_(torch.where(used, changed, slots))
