"""The genetic step inside the Triton row loop. `breeding.breed` is its definition."""

import triton
import triton.language as tl

from gsom.kernels.genes import MANTISSA_BITS
from gsom.kernels.online import contract as c
from gsom.kernels.online.triton_vectors import FEATURE_TILE, cost_of, to_unit_length

# A Triton kernel reads no global that is not a constexpr.
SPIN, OPERATOR, MATE, CUT, OTHER_CUT = map(tl.constexpr, (c.SPIN, c.OPERATOR, c.MATE, c.CUT, c.OTHER_CUT))
MUTATION, GENE, BIT, OTHER_BIT = map(tl.constexpr, (c.MUTATION, c.GENE, c.BIT, c.OTHER_BIT))
SECOND_CHILD, PURPOSES, BITS = map(tl.constexpr, (c.SECOND_CHILD, c.PURPOSES, MANTISSA_BITS))
SAME_RING_MATE, FITTEST_MATE, BIT_FLIP = map(tl.constexpr, (c.SAME_RING_MATE, c.FITTEST_MATE, c.BIT_FLIP))
HASH_MASK, HASH_FACTOR = map(tl.constexpr, (c.HASH_MASK, c.HASH_FACTOR))


@triton.jit
def breed(
    genes: tl.tensor, won: tl.tensor, near: tl.tensor, rings: tl.tensor,
    row: tl.tensor, is_partial: tl.tensor, stretch: tl.tensor,
    features: tl.tensor, neurons: tl.tensor, width: tl.tensor, seed: tl.tensor, number: tl.tensor,
    slots: tl.tensor, tally: tl.tensor, approaches: tl.tensor, rules: tl.tensor, choices: tl.tensor,
    in_turn: tl.tensor, crossovers: tl.tensor, first_mutation: tl.tensor, mutations: tl.tensor,
    reals: tl.tensor, lists: tl.tensor, REDUCTION: tl.constexpr, UNIT_LENGTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """`reals` is scratch for sort keys, parents' costs and two child maps; `lists` for three neuron lists."""
    stride = neurons.to(tl.int64)
    keys, costs, first = reals, reals + stride, reals + 2 * stride
    second = first + features * stride
    members, order, mate_places = lists, lists + stride, lists + 2 * stride
    key = _mix(seed ^ _mix(number & HASH_MASK))
    chosen = _choose(slots, tally, choices, in_turn, _mix(key ^ SPIN))
    approach = tl.load(approaches + chosen)
    # Triton's interpreter cannot combine a scalar truth value with a vector of them.
    each = tl.zeros([BLOCK], tl.int32)
    approach, crossovers, mutations = approach + each, crossovers + each, mutations + each

    # List those who may be a mate: the pool for A3, else the whole neighbourhood.
    count, pooled = tl.zeros([], tl.int32), tl.zeros([], tl.int32)
    for start in range(0, neurons, BLOCK):
        n = start + tl.arange(0, BLOCK)
        offset = n // width * (2 * width - 1) + n % width
        is_near = tl.load(near + offset, n < neurons, 0.0) > 0
        in_pool = is_near & (tl.load(won + n, n < neurons, 1) == 0)
        listed = in_pool | (is_near & (approach != FITTEST_MATE))
        cost = cost_of(genes + n, in_pool, stride, row, is_partial, stretch, features, REDUCTION)
        ring = tl.load(rings + offset, listed & (approach == SAME_RING_MATE), 0.0)
        at = count + tl.cumsum(listed.to(tl.int32), 0) - 1
        tl.store(members + at, n, listed)
        tl.store(costs + at, cost, listed)
        tl.store(keys + at, tl.where(approach == FITTEST_MATE, cost, ring), listed)
        count += tl.sum(listed.to(tl.int32), 0)
        pooled += tl.sum(in_pool.to(tl.int32), 0)
    tl.debug_barrier()

    if pooled > 0:
        mutated = tl.maximum((tl.load(rules) * count.to(tl.float64) + 0.5).to(tl.int32), 1)
        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            n = tl.load(members + at, at < count, 0)
            below, others, place = _rank(keys, at, count)
            pick = below + _draw(key, n, MATE, others)
            mate_place = tl.where(approach == FITTEST_MATE, place + 1, pick + (pick >= place).to(tl.int32))
            drew_crossover = (_draw(key, n, OPERATOR, 1 + mutations) == 0) & (others > 0)
            crossing = tl.where(approach == FITTEST_MATE, place < count - mutated, drew_crossover)
            tl.store(order + place, n, at < count)
            tl.store(mate_places + at, tl.where(crossing & (crossovers > 0), mate_place, -1), at < count)
        tl.debug_barrier()

        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            n = tl.load(members + at, at < count, 0)
            in_pool = tl.load(won + n, at < count, 1) == 0
            mate_place = tl.load(mate_places + at, in_pool, -1)
            mate = tl.load(order + mate_place, mate_place >= 0, -1)
            for child in range(2):
                columns = first + child * features * stride + at
                _bear(
                    genes, columns, in_pool, n, mate, child, key, stride, features, first_mutation, mutations
                )
                if UNIT_LENGTH:
                    to_unit_length(columns, in_pool, stride, stretch, features)
        tl.debug_barrier()

        lead = tl.zeros([], tl.int32)
        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            n = tl.load(members + at, at < count, 0)
            in_pool = tl.load(won + n, at < count, 1) == 0
            cost = tl.load(costs + at, in_pool, 0.0)
            one = cost_of(first + at, in_pool, stride, row, is_partial, stretch, features, REDUCTION)
            two = cost_of(second + at, in_pool, stride, row, is_partial, stretch, features, REDUCTION)
            ahead = (one < cost).to(tl.int32) + (two < cost).to(tl.int32)
            behind = (one > cost).to(tl.int32) + (two > cost).to(tl.int32)
            lead += tl.sum(tl.where(in_pool, ahead - behind, 0), 0)
            fitter = at + tl.where(two < one, features * stride, 0)
            _copy(first + fitter, genes + n, in_pool & (ahead > 0), stride, features)
        _reward(slots + chosen, tally + chosen, choices, rules, lead > 0)
    tl.debug_barrier()


@triton.jit
def _choose(
    slots: tl.tensor, tally: tl.tensor, choices: tl.tensor, in_turn: tl.tensor, spin: tl.tensor
) -> tl.tensor:
    total, turn = tl.zeros([], tl.float64), tl.zeros([], tl.int64)
    for place in range(choices):
        total += tl.load(slots + place)
        turn += tl.load(tally + place)
    edge, chosen = tl.zeros([], tl.float64), tl.zeros([], tl.int64)
    for place in range(choices):
        edge += tl.load(slots + place)
        chosen += (edge * 4294967296.0 <= spin.to(tl.float64) * total).to(tl.int64)
    return tl.where(in_turn != 0, turn % choices, chosen)


@triton.jit
def _rank(keys: tl.tensor, at: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """How many keys are lower, how many others are equal, and the place in a stable sort."""
    own = tl.load(keys + at, at < count, 0.0)
    below, equal, earlier = tl.zeros_like(at), tl.zeros_like(at), tl.zeros_like(at)
    for other in tl.range(0, count, loop_unroll_factor=8):
        key = tl.load(keys + other)
        below += (key < own).to(tl.int32)
        equal += (key == own).to(tl.int32)
        earlier += ((key == own) & (at > other)).to(tl.int32)
    return below, equal - 1, below + earlier


@triton.jit
def _bear(
    genes: tl.tensor, columns: tl.tensor, mask: tl.tensor, n: tl.tensor, mate: tl.tensor, child: tl.tensor,
    key: tl.tensor, stride: tl.tensor, features: tl.tensor, first_mutation: tl.tensor, mutations: tl.tensor,
) -> None:  # fmt: skip
    """Write child 0 or 1 of neurons `n` to `columns`. Those whose mate is -1 are mutated."""
    later = child * SECOND_CHILD
    cut, other_cut = _draw(key, n, CUT, features), _draw(key, n, OTHER_CUT, features)
    low, high = tl.minimum(cut, other_cut)[None, :], tl.maximum(cut, other_cut)[None, :]
    gene, bit = _draw(key, n, GENE + later, features), _draw(key, n, BIT + later, BITS).to(tl.int64)
    other_bit = (bit + 1 + _draw(key, n, OTHER_BIT + later, BITS - 1)) % BITS
    word = tl.load(genes + gene * stride + n, mask, 0.0).to(tl.int64, bitcast=True)
    differ = ((word >> bit) ^ (word >> other_bit)) & 1
    flips = first_mutation + _draw(key, n, MUTATION, mutations) == BIT_FLIP
    toggle = tl.where(flips, tl.full(n.shape, 1, tl.int64) << bit, (differ << bit) | (differ << other_bit))
    mutant = (word ^ tl.where((mate < 0) & (mutations > 0), toggle, 0)).to(tl.float64, bitcast=True)

    partner = tl.where(mate < 0, n, mate)
    for start in range(0, features, FEATURE_TILE):
        f = start + tl.arange(0, FEATURE_TILE)[:, None]
        inside = (f < features) & mask[None, :]
        giver = tl.where(((f >= low) & (f <= high)).to(tl.int32) != child, partner[None, :], n[None, :])
        value = tl.load(genes + f * stride + giver, inside, 0.0)
        value = tl.where((mate < 0)[None, :] & (f == gene[None, :]), mutant[None, :], value)
        tl.store(columns[None, :] + f * stride, value, inside)


@triton.jit
def _copy(
    source: tl.tensor, target: tl.tensor, mask: tl.tensor, stride: tl.tensor, features: tl.tensor
) -> None:
    for start in range(0, features, FEATURE_TILE):
        f = start + tl.arange(0, FEATURE_TILE)[:, None]
        inside = (f < features) & mask[None, :]
        tl.store(target[None, :] + f * stride, tl.load(source[None, :] + f * stride, inside), inside)


@triton.jit
def _reward(
    slot: tl.tensor, tries: tl.tensor, choices: tl.tensor, rules: tl.tensor, succeeded: tl.tensor
) -> None:
    width, factor = tl.load(slot), tl.load(rules + 1)
    tried, successes = tl.load(tries) + 1, tl.load(tries + choices) + succeeded.to(tl.int64)
    width = tl.where(succeeded, width * factor, width / factor)
    tl.debug_barrier()
    tl.store(slot, tl.minimum(tl.maximum(width, tl.load(rules + 2)), tl.load(rules + 3)))
    tl.store(tries, tried)
    tl.store(tries + choices, successes)


@triton.jit
def _draw(key: tl.tensor, neuron: tl.tensor, purpose: tl.tensor, below: tl.tensor) -> tl.tensor:
    return (_mix(key ^ (neuron * PURPOSES + purpose)) * below >> 32).to(tl.int32)


@triton.jit
def _mix(word: tl.tensor) -> tl.tensor:
    word = ((word >> 16) ^ word) * HASH_FACTOR & HASH_MASK
    word = ((word >> 16) ^ word) * HASH_FACTOR & HASH_MASK
    return (word >> 16) ^ word
