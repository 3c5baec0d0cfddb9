"""Chromosomes of whole numbers: free ones, and permutations."""

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, SettingError, require_count
from gsom.ga import draws
from gsom.ga.encodings.base import Encoding, Limits, as_bounds, as_values, within
from gsom.types import Values

_LARGEST = 2**52  # bounds and ranges pass through float64


class Integers(Encoding):
    """Whole numbers from `low` to `high`, both included, held as `torch.int64`.

    They may be amounts or the numbers of choices: a mutation takes small steps most often, and reaches
    every value.

    Args:
        genes: How many values a chromosome has.
        low: The lowest value: one number, or `(genes,)`.
        high: The highest value: one number, or `(genes,)`.

    Examples:
        >>> from gsom.ga import evolve
        >>> evolve(lambda x: -(x - 3).abs().sum(-1), Integers(4, low=0, high=5), target=0).best
        tensor([3, 3, 3, 3])
    """

    dtype = torch.int64
    crossover, mutation = "uniform", "step"
    tournament_size = 4

    def __init__(self, genes: int, low: Values, high: Values) -> None:
        require_count("genes", genes)
        self.genes = int(genes)
        self.low, self.high = as_bounds(low, high, self.genes)
        bounds = torch.stack([self.low, self.high])
        if ((bounds.frac() != 0) | (bounds.abs() >= _LARGEST)).any():
            raise SettingError("low and high must be whole numbers between -2^52 and 2^52")
        self.limits = Limits(*bounds.long())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.genes}, low={self.low.min():.0f}, high={self.high.max():.0f})"

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        shares = draws.reals((*shape, self.genes), 0, 1, torch.float64, generator)
        span, lowest, _ = self.limits.on(shares.device)
        return self.limits.clamp(shares.mul_(span + 1).long().add_(lowest))

    def encode(self, values: Values) -> Tensor:
        numbers = within(as_values(values, self.genes).double(), self.low, self.high)
        if (numbers.frac() != 0).any():
            raise InputError("values for Integers must be whole numbers")
        return numbers.long()

    def repair(self, chromosomes: Tensor) -> Tensor:
        return self.limits.clamp(chromosomes)


class Permutations(Encoding):
    """Orders of the numbers from 0 to `genes - 1`, such as tours or schedules, held as `torch.int64`.

    Args:
        genes: How many things there are to put in order.

    Examples:
        >>> from gsom.ga import evolve
        >>> evolve(lambda order: (order.diff() == -1).sum(-1), Permutations(6), target=5).best
        tensor([5, 4, 3, 2, 1, 0])
    """

    dtype = torch.int64
    crossover, mutation = "order", "rearrange"
    # Measured on tours of 50 and 200 cities: a good order is built one move at a time, which asks for many
    # small generations of the best parents. Crossing every pair on top of that made tours longer.
    population, tournament_size, crossover_rate, survival = 80, 32, 0.3, "plus"

    def __init__(self, genes: int) -> None:
        require_count("genes", genes, 2)
        self.genes = int(genes)

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        return draws.words((*shape, self.genes), generator).argsort(-1)

    def encode(self, values: Values) -> Tensor:
        orders = as_values(values, self.genes)
        if not are_permutations(orders):
            raise InputError(f"values for Permutations must hold each of 0 to {self.genes - 1} once")
        return orders.long()

    def repair(self, chromosomes: Tensor) -> Tensor:
        return chromosomes.argsort(dim=-1, stable=True).argsort(-1)

    def diversity(self, chromosomes: Tensor) -> Tensor:
        # By the pairs of neighbours that two chromosomes share: a turned or reversed tour is the same tour.
        following = chromosomes.scatter(-1, chromosomes, chromosomes.roll(-1, -1))
        other = following.roll(chromosomes.shape[-2] // 2, -2)
        gene = torch.arange(self.genes, device=chromosomes.device)
        return ((following != other) & (other.gather(-1, following) != gene)).float().mean((-2, -1))


def are_permutations(orders: Tensor) -> bool:
    return bool((orders.sort(-1).values == torch.arange(orders.shape[-1], device=orders.device)).all())
