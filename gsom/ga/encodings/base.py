"""The contract of an encoding, and the checks that the built-in ones share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Generator, Tensor

from gsom.errors import InputError, SettingError
from gsom.types import Values

Operator = Callable[..., Tensor]
PairOperator = Callable[..., tuple[Tensor, Tensor]]

_DIVERSITY_SAMPLE = 256


class Encoding(ABC):
    """The base of encodings. Chromosomes are `(..., length)`, and the values they stand for `(..., genes)`.

    A subclass sets `genes` and writes `sample`. Unless its chromosomes are bits, it also says how they are
    bred, since no operator suits every kind. The attributes from `population` on are the defaults of the
    settings of `evolve` that have their names.

    Attributes:
        genes: How many values the fitness function sees for each chromosome.
        length: The length of a chromosome; by default `genes`.
        dtype: The dtype of a chromosome; by default that of `sample`.
        population: Chromosomes in a search.
        crossover: An operator's name, or a function or method like `uniform`.
        mutation: An operator's name, or a function or method like `bit_flip`.
        crossover_rate: The chance that a pair is crossed.
        tournament_size: Contestants in a tournament.
        survival: Who makes up the next generation.

    Examples:
        >>> from gsom import ga
        >>> class Teams(ga.Encoding):
        ...     "Three players of ten."
        ...     genes, crossover, mutation = 10, "uniform", "swap"
        ...     def sample(self, shape, *, generator):
        ...         return self.repair(torch.rand(*shape, 10, generator=generator))
        ...     def repair(self, chromosomes):
        ...         return torch.zeros_like(chromosomes).scatter(-1, chromosomes.topk(3).indices, 1)
        >>> ga.evolve(lambda team: team @ torch.arange(10.0), Teams(), generations=20).best_fitness
        tensor(24.)
    """

    genes: int
    population: int = 256
    crossover_rate: float = 1.0
    tournament_size: int = 2
    survival: str = "generational"

    @cached_property
    def length(self) -> int:
        return self.genes

    @cached_property
    def dtype(self) -> torch.dtype:
        with torch.device("cpu"):
            return self.sample((1,), generator=Generator("cpu")).dtype

    @cached_property
    def crossover(self) -> str | PairOperator | None:
        return "uniform" if self.dtype == torch.bool else None

    @cached_property
    def mutation(self) -> str | Operator | None:
        return "bit_flip" if self.dtype == torch.bool else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.genes})"

    @abstractmethod
    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        """Draw chromosomes at random.

        Args:
            shape: The leading shape of the result.
            generator: The source of random numbers.

        Returns:
            `(*shape, length)`, on the generator's device.
        """

    def encode(self, values: Values) -> Tensor:
        """Turn values into chromosomes.

        Args:
            values: `(..., genes)`. Those that the encoding cannot hold are refused.

        Returns:
            `(..., length)`.
        """
        if type(self).decode is not Encoding.decode:
            raise SettingError(f"{type(self).__name__} has its own decode, so it needs its own encode too")
        return as_values(values, self.genes).to(self.dtype)

    def decode(self, chromosomes: Tensor) -> Tensor:
        """Turn chromosomes into the values that the fitness function sees.

        Args:
            chromosomes: `(..., length)`.

        Returns:
            `(..., genes)`.
        """
        return chromosomes

    def repair(self, chromosomes: Tensor) -> Tensor:
        """Make chromosomes valid again after breeding. Valid ones must stay as they are.

        Args:
            chromosomes: `(..., length)`, which may be changed in place.

        Returns:
            Valid chromosomes of the same shape and dtype.
        """
        return chromosomes

    def diversity(self, chromosomes: Tensor) -> Tensor:
        """Measure how varied populations are: the genes' standard deviation over that of random ones.

        Args:
            chromosomes: `(..., population, length)`.

        Returns:
            `(...)`: 0 for clones, and about 1 for a random population.
        """
        device = chromosomes.device
        if device not in self._spreads:
            random = self.sample((_DIVERSITY_SAMPLE,), generator=Generator(device).manual_seed(0))
            self._spreads[device] = random.double().std(0, correction=0)
        shares = chromosomes.double().std(-2, correction=0) / self._spreads[device]
        return shares.nan_to_num_(0, 0).mean(-1)

    @cached_property
    def _spreads(self) -> dict[torch.device, Tensor]:
        return {}


def diversity(chromosomes: Tensor, encoding: Encoding) -> Tensor:
    """Measure how varied populations are, by the encoding's own measure.

    Args:
        chromosomes: `(..., population, length)`. More than 256 are judged by 256 evenly spaced ones.
        encoding: Their encoding.

    Returns:
        `(...)`: 0 for clones, and about 1 for a random population.

    Examples:
        >>> from gsom.ga import Bits
        >>> diversity(torch.tensor([[True, True], [True, False]]), Bits(2))
        tensor(0.5000)
    """
    return encoding.diversity(chromosomes[..., :: math.ceil(chromosomes.shape[-2] / _DIVERSITY_SAMPLE), :])


class Limits:
    """`(3, genes)`: each gene's range, lowest and highest value. They are copied to a device only once."""

    def __init__(self, lowest: Tensor, highest: Tensor) -> None:
        self._table = torch.stack([highest - lowest, lowest, highest])
        self._copies: dict[torch.device, Tensor] = {}

    def on(self, device: torch.device) -> Tensor:
        if device not in self._copies:
            self._copies[device] = self._table.to(device)
        return self._copies[device]

    def clamp(self, values: Tensor) -> Tensor:
        _, lowest, highest = self.on(values.device)
        return values.clamp_(lowest, highest)


def as_values(values: Values, genes: int) -> Tensor:
    tensor = as_tensor(values, "values")
    if tensor.shape[-1:] != (genes,):
        raise InputError(f"values must have shape (..., {genes}), not {tuple(tensor.shape)}")
    return tensor


def as_tensor(values: Values, name: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    try:
        array = np.array(values, order="C")
        return torch.from_numpy(array if array.dtype in (np.float32, np.int64) else array.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def as_bounds(low: Values, high: Values, genes: int) -> tuple[Tensor, Tensor]:
    """Both as `(genes,)` float64 on the CPU."""
    bounds = []
    for name, bound in (("low", low), ("high", high)):
        values = as_tensor(bound, name).cpu().double()
        if values.shape not in ((), (1,), (genes,)) or not values.isfinite().all():
            raise SettingError(f"{name} must be one finite number, or one for each of the {genes} genes")
        bounds.append(values.expand(genes).clone())
    if (crossed := bounds[0] > bounds[1]).any():
        raise SettingError(f"low is above high for gene {int(crossed.nonzero()[0])}")
    return bounds[0], bounds[1]


def within(values: Values, low: Tensor, high: Tensor) -> Tensor:
    """`values` as floats, refused if they pass a bound by more than their own rounding."""
    reals = as_values(values, len(low))
    reals = reals if reals.is_floating_point() else reals.double()
    outside = ~((reals >= low.to(reals)) & (reals <= high.to(reals)))
    if outside.any():
        place = outside.nonzero()[0].tolist()
        bounds = f"[{low[place[-1]]:g}, {high[place[-1]]:g}]"
        raise InputError(f"the value {reals[tuple(place)]:g} at {place} is outside the bounds {bounds}")
    return reals
