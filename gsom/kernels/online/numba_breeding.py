"""The genetic step inside the Numba row loop. `breeding.breed` is its definition."""

import numpy as np
from numpy import ndarray as Array

from gsom.kernels.genes import MANTISSA_BITS
from gsom.kernels.online import contract as c
from gsom.kernels.online.numba_vectors import compiled, cost_of, to_unit_length


@compiled
def breed(
    genes: Array,
    won: Array,
    near: Array,
    rings: Array,
    row: Array,
    partial: int,
    number: int,
    metric: tuple,
    breeding: tuple,
) -> None:
    seed, slots, tally, approaches, rules, in_turn = breeding[:6]
    height, width = near.shape
    pooled = 0
    for line in range(height):
        for col in range(width):
            pooled += (near[line, col] > 0) & (won[line * width + col] == 0)
    if pooled == 0:
        return
    key = _mix(seed ^ _mix(number & c.HASH_MASK))
    chosen = tally[0].sum() % len(slots) if in_turn else _spin(slots, _mix(key ^ c.SPIN))
    approach = approaches[chosen]

    cost = np.empty(len(won))
    cost_of(genes, row, partial, metric, cost)
    order, keys, count = np.empty(len(won), np.int64), np.empty(len(won)), 0
    for line in range(height):
        for col in range(width):
            n = line * width + col
            if near[line, col] > 0 and not (approach == c.FITTEST_MATE and won[n]):
                order[count], keys[count] = n, cost[n] if approach == c.FITTEST_MATE else 0.0
                if approach == c.SAME_RING_MATE:
                    keys[count] = rings[line, col]
                count += 1
    order, keys = order[:count], keys[:count]
    if approach != c.ANY_MATE:
        order, keys = _sorted(order, keys)

    members, children = np.empty(pooled, np.int64), np.empty((len(genes), 2 * pooled))
    _bear(genes, won, order, keys, approach, key, breeding, members, children)
    child_cost = np.empty(2 * pooled)
    if metric[2]:
        to_unit_length(children, np.zeros(len(genes)), metric[0], child_cost)
    cost_of(children, row, partial, metric, child_cost)

    lead = 0
    for member in range(pooled):
        n, first, second = members[member], child_cost[2 * member], child_cost[2 * member + 1]
        lead += (first < cost[n]) + (second < cost[n]) - (first > cost[n]) - (second > cost[n])
        if min(first, second) < cost[n]:
            for f in range(len(genes)):
                genes[f, n] = children[f, 2 * member + (second < first)]
    tally[0, chosen] += 1
    tally[1, chosen] += lead > 0
    changed = slots[chosen] * rules[1] if lead > 0 else slots[chosen] / rules[1]
    slots[chosen] = min(max(changed, rules[2]), rules[3])


@compiled
def _bear(
    genes: Array,
    won: Array,
    order: Array,
    keys: Array,
    approach: int,
    key: int,
    breeding: tuple,
    members: Array,
    children: Array,
) -> None:
    """Fill `members` with the pool, and `children` with two columns for each. `order` is sorted by `keys`."""
    rules, _, crossovers, first_mutation, mutations = breeding[4:]
    features, count, words = len(genes), len(order), children.view(np.int64)
    mutated = max(int(rules[0] * count + 0.5), 1)
    member = below = above = 0
    for place in range(count):
        if place == above:
            below = place
            while above < count and keys[above] == keys[below]:
                above += 1
        n = order[place]
        if won[n]:
            continue
        if approach == c.FITTEST_MATE:
            crossing, mate = place < count - mutated, place + 1
        else:
            crossing = above - below > 1 and _draw(key, n, c.OPERATOR, 1 + mutations) == 0
            mate = below + _draw(key, n, c.MATE, above - below - 1)
            mate += mate >= place
        crossing = crossing and crossovers > 0

        cut, other_cut = _draw(key, n, c.CUT, features), _draw(key, n, c.OTHER_CUT, features)
        start, stop, mate = min(cut, other_cut), max(cut, other_cut) + 1, order[mate] if crossing else n
        for f in range(features):
            inside = start <= f < stop
            children[f, 2 * member] = genes[f, mate if inside else n]
            children[f, 2 * member + 1] = genes[f, n if inside else mate]
        if mutations > 0 and not crossing:
            flips = first_mutation + _draw(key, n, c.MUTATION, mutations) == c.BIT_FLIP
            for child in range(2):
                later = child * c.SECOND_CHILD
                gene, bit = (
                    _draw(key, n, c.GENE + later, features),
                    _draw(key, n, c.BIT + later, MANTISSA_BITS),
                )
                other = (bit + 1 + _draw(key, n, c.OTHER_BIT + later, MANTISSA_BITS - 1)) % MANTISSA_BITS
                word = words[gene, 2 * member + child]
                differ = ((word >> bit) ^ (word >> other)) & 1
                words[gene, 2 * member + child] ^= 1 << bit if flips else (differ << bit) | (differ << other)
        members[member] = n
        member += 1


@compiled
def _sorted(order: Array, keys: Array) -> tuple[Array, Array]:
    ranks = np.argsort(keys, kind="mergesort")
    return order[ranks], keys[ranks]


@compiled
def _spin(slots: Array, spin: int) -> int:
    mark, chosen, edge = spin * slots.sum(), 0, slots[0]
    while edge * 2**32 <= mark:
        chosen += 1
        edge += slots[chosen]
    return chosen


@compiled
def _draw(key: int, neuron: int, purpose: int, below: int) -> int:
    return _mix(key ^ (neuron * c.PURPOSES + purpose)) * below >> 32


@compiled
def _mix(word: int) -> int:
    for _ in range(2):
        word = ((word >> 16) ^ word) * c.HASH_FACTOR & c.HASH_MASK
    return (word >> 16) ^ word
