"""A batched genetic algorithm: `evolve`, and the stateless operators for a loop of your own.

Chromosomes are `(..., population, genes)`. Leading dimensions are independent searches.
"""

from gsom.ga.crossover import blend, cross_at, multi_point, one_point, stretch_crossover, uniform
from gsom.ga.encodings import BinaryReals, Bits, Encoding, Reals
from gsom.ga.loop import evolve
from gsom.ga.mutation import bit_flip, gaussian, mantissa_flip, mantissa_swap
from gsom.ga.result import Result
from gsom.ga.selection import (
    rank,
    roulette,
    roulette_probabilities,
    spin_wheel,
    stochastic_universal,
    tournament,
)
from gsom.ga.tracker import diversity

__all__ = [
    "BinaryReals",
    "Bits",
    "Encoding",
    "Reals",
    "Result",
    "bit_flip",
    "blend",
    "cross_at",
    "diversity",
    "evolve",
    "gaussian",
    "mantissa_flip",
    "mantissa_swap",
    "multi_point",
    "one_point",
    "rank",
    "roulette",
    "roulette_probabilities",
    "spin_wheel",
    "stochastic_universal",
    "stretch_crossover",
    "tournament",
    "uniform",
]
