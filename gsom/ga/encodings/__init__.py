"""What a chromosome is made of, how it is bred by default, and what the fitness function sees of it."""

from gsom.ga.encodings.base import Encoding, diversity
from gsom.ga.encodings.bits import BinaryReals, Bits
from gsom.ga.encodings.integers import Integers, Permutations
from gsom.ga.encodings.reals import Reals

__all__ = ["BinaryReals", "Bits", "Encoding", "Integers", "Permutations", "Reals", "diversity"]
