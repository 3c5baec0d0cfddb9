"""A batched genetic algorithm: `evolve`, and the stateless operators for a loop of your own.

Chromosomes are `(..., population, genes)`. Leading dimensions are independent searches.
"""

from gsom.ga.crossover import (
    blend,
    cross_at,
    differential,
    multi_point,
    one_point,
    order_crossover,
    simulated_binary,
    stretch_crossover,
    uniform,
)
from gsom.ga.driver import evolve
from gsom.ga.encodings import BinaryReals, Bits, Encoding, Integers, Permutations, Reals, diversity
from gsom.ga.mutation import bit_flip, gaussian, inversion, mantissa_flip, mantissa_swap, shift, step, swap
from gsom.ga.pareto import crowding_distance, hypervolume, pareto_ranks
from gsom.ga.result import Result
from gsom.ga.scoring import count_ones
from gsom.ga.selection import (
    rank,
    roulette,
    roulette_probabilities,
    spin_wheel,
    stochastic_universal,
    tournament,
)

__all__ = [
    "BinaryReals",
    "Bits",
    "Encoding",
    "Integers",
    "Permutations",
    "Reals",
    "Result",
    "bit_flip",
    "blend",
    "count_ones",
    "cross_at",
    "crowding_distance",
    "differential",
    "diversity",
    "evolve",
    "gaussian",
    "hypervolume",
    "inversion",
    "mantissa_flip",
    "mantissa_swap",
    "multi_point",
    "one_point",
    "order_crossover",
    "pareto_ranks",
    "rank",
    "roulette",
    "roulette_probabilities",
    "shift",
    "simulated_binary",
    "spin_wheel",
    "step",
    "stochastic_universal",
    "stretch_crossover",
    "swap",
    "tournament",
    "uniform",
]
