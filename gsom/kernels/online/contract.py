"""What the three row loops are handed, and the codes they share.

Every back end has two functions:

- `train(population, rows, tables, metric, breeding)` changes `population` and the operator selector in place.
- `costs(genes, rows, metric)` gives the `(maps, rows, neurons)` distances, left squared if Euclidean.

They agree to the last bit, and have to: swapping a low mantissa bit with a high one turns a rounding
difference into another map. So sums run over features in order, no product is fused with a sum, and a random
draw is a hash of (seed, row number, neuron, purpose), which also takes no memory. The one exception
is `numba_products`, which never breeds.
"""

from typing import NamedTuple

from torch import Tensor

ANY_MATE, SAME_RING_MATE, FITTEST_MATE = range(3)
BIT_SWAP, BIT_FLIP = range(2)

# The purposes of a draw. The second child's GENE, BIT and OTHER_BIT come SECOND_CHILD later.
SPIN, OPERATOR, MATE, CUT, OTHER_CUT, MUTATION, GENE, BIT, OTHER_BIT = range(9)
SECOND_CHILD = 3
PURPOSES = 16
HASH_MASK = 2**32 - 1
HASH_FACTOR = 0x45D9F3B  # 27 bits, so its product with a 32-bit word fits a signed 64-bit one


def is_wide(features: int, neurons: int) -> bool:
    """Whether the CPU trains such a map by matrix products, which were faster from these sizes on."""
    return features >= 36 and features * neurons >= 14_000


class Population(NamedTuple):
    """The maps, and what they remember from one chunk of an epoch to the next."""

    genes: Tensor  # (maps, features, neurons) float64: neurons last, so that loops over them vectorise
    won: Tensor  # (maps, neurons) int8: the paper's V⁺
    last: Tensor  # (maps, 2) int64: the BMU and the stage of the latest row; -1 before the first
    box: Tensor  # (maps, 2, features) float64: a negative strength pushes no gene beyond these bounds


class Rows(NamedTuple):
    values: Tensor  # (rows, features) float64; NaN is a missing value
    partial: Tensor  # (rows,) int8: has missing values, so unit length is taken over its other features only
    rates: Tensor  # (rows,) float64; 0 skips the row
    stages: Tensor  # (rows,) int64: which table of strengths applies
    first_number: int  # how many rows of this epoch came before


class Tables(NamedTuple):
    """By a neuron's offset from the BMU, which lies in the middle of the last two axes.

    A hexagonal grid has two parities, for BMUs in even and in odd grid rows; a rectangular one has one.
    """

    squared_distances: Tensor  # (parities, 2 * grid rows - 1, 2 * grid columns - 1) float64
    strengths: Tensor  # (stages, *that shape); where it is positive is the paper's V*


class Breeding(NamedTuple):
    seeds: Tensor  # (maps,) int64 below 2**32
    slots: Tensor  # (maps, approaches) float64
    tally: Tensor  # (maps, 2, approaches) int64 tries and successes
    approaches: Tensor  # (approaches,) int64 codes
    rules: Tensor  # (4,) float64: A3's mutated share; the selector's factor, least slot and largest slot
    in_turn: int
    crossovers: int  # 1 if crossover is allowed, else 0
    first_mutation: int  # the allowed mutations are `mutations` codes from this one on
    mutations: int
