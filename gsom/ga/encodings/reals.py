"""Chromosomes of floats."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import SettingError, require_choice, require_count
from gsom.ga import draws
from gsom.ga.encodings.base import Encoding, Limits, as_bounds, within
from gsom.types import Values


class Reals(Encoding):
    """Floats within bounds, which hold after every operator.

    Args:
        genes: How many values a chromosome has.
        low: The lowest value: one number, or `(genes,)`.
        high: The highest value: one number, or `(genes,)`.
        dtype: `torch.float32` or `torch.float64`.

    Examples:
        >>> Reals(2, low=0, high=[1, 10]).repair(torch.tensor([5.0, 5.0]))
        tensor([1., 5.])
    """

    crossover, mutation = "blend", "gaussian"
    # Measured on five test functions: under a tournament of two, blended reals hardly settle.
    tournament_size = 6

    def __init__(self, genes: int, low: Values, high: Values, *, dtype: torch.dtype = torch.float32) -> None:
        require_count("genes", genes)
        require_choice("dtype", dtype, (torch.float32, torch.float64))
        self.genes, self.dtype = int(genes), dtype
        self.low, self.high = as_bounds(low, high, self.genes)
        # Rounded inwards: the float32 nearest to 0.1 lies above it, and would break that bound.
        lowest, highest = self.low.to(dtype), self.high.to(dtype)
        lowest = torch.where(lowest < self.low, lowest.nextafter(lowest.new_tensor(math.inf)), lowest)
        highest = torch.where(highest > self.high, highest.nextafter(lowest.new_tensor(-math.inf)), highest)
        if (lowest > highest).any():
            raise SettingError(f"no {dtype} lies between low and high; pass dtype=torch.float64")
        if not (highest - lowest).isfinite().all():
            raise SettingError(f"low and high are too far apart for {dtype}")
        self.limits = Limits(lowest, highest)

    def __repr__(self) -> str:
        bounds = f"low={self.low.min():g}, high={self.high.max():g}"
        return f"{type(self).__name__}({self.genes}, {bounds}, dtype={self.dtype})"

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        shares = draws.reals((*shape, self.genes), 0, 1, self.dtype, generator)
        span, lowest, _ = self.limits.on(shares.device)
        return self.limits.clamp(shares.mul_(span).add_(lowest))

    def encode(self, values: Values) -> Tensor:
        return self.limits.clamp(within(values, self.low, self.high).to(self.dtype, copy=True))

    def repair(self, chromosomes: Tensor) -> Tensor:
        return self.limits.clamp(chromosomes)

    def diversity(self, chromosomes: Tensor) -> Tensor:
        span, lowest, _ = self.limits.on(chromosomes.device)
        return math.sqrt(12) * ((chromosomes - lowest) / span).nan_to_num_(0).std(-2, correction=0).mean(-1)
