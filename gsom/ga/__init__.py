"""A batched genetic algorithm."""

from gsom.ga.crossover import stretch_crossover
from gsom.ga.mutation import mantissa_flip, mantissa_swap
from gsom.ga.selection import roulette, roulette_probabilities

__all__ = ["mantissa_flip", "mantissa_swap", "roulette", "roulette_probabilities", "stretch_crossover"]
