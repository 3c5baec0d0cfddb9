"""What a chromosome is made of, and how it becomes the values that the fitness function sees."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from gsom.errors import InputError, SettingError, require_choice, require_count
from gsom.ga import draws


class Encoding(ABC):
    """Chromosomes are `(..., length)`; the values that they stand for are `(..., genes)`."""

    genes: int
    length: int

    @abstractmethod
    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        """Uniformly random chromosomes, `(*shape, length)`, on the generator's device."""

    @abstractmethod
    def encode(self, values: Any) -> Tensor:
        """The chromosomes for `values`. Values that the encoding cannot hold are refused."""

    def decode(self, chromosomes: Tensor) -> Tensor:
        """The values of `chromosomes`."""
        return chromosomes

    def _as_values(self, values: Any) -> Tensor:
        tensor = values.detach() if isinstance(values, Tensor) else _from_array_like(values, "values")
        if tensor.shape[-1:] != (self.genes,):
            raise InputError(f"values must have shape (..., {self.genes}), not {tuple(tensor.shape)}")
        return tensor


class Bits(Encoding):
    """`genes` bits, held as `torch.bool`: one byte each."""

    def __init__(self, genes: int) -> None:
        require_count("genes", genes)
        self.genes = self.length = int(genes)

    def __repr__(self) -> str:
        return f"Bits({self.genes})"

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        count = math.prod(shape) * self.length
        # Each random word fills eight words, with one of its bits in each byte.
        shifts = torch.arange(8, device=generator.device).unsqueeze(1)
        spread = (draws.words((math.ceil(count / 64),), generator) >> shifts).bitwise_and_(0x0101010101010101)
        return spread.view(-1).view(torch.bool)[:count].view(*shape, self.length)

    def encode(self, values: Any) -> Tensor:
        bits = self._as_values(values)
        if bits.dtype != torch.bool and ((bits != 0) & (bits != 1)).any():
            raise InputError("values for Bits must all be 0 or 1")
        return bits.bool()


class Reals(Encoding):
    """`genes` floats within `[low, high]`. A bound is one number, or one for each gene."""

    def __init__(self, genes: int, low: Any, high: Any, *, dtype: torch.dtype = torch.float32) -> None:
        require_count("genes", genes)
        require_choice("dtype", dtype, (torch.float32, torch.float64))
        self.genes = self.length = int(genes)
        self.dtype = dtype
        self.low, self.high = _bound(low, "low", self.genes), _bound(high, "high", self.genes)
        if (self.low > self.high).any():
            raise SettingError(f"low is above high for gene {int((self.low > self.high).nonzero()[0])}")
        # Rounded inwards: the float32 nearest to 0.1 lies above it, and would break that bound.
        lowest, highest = self.low.to(dtype), self.high.to(dtype)
        lowest = torch.where(lowest < self.low, lowest.nextafter(lowest.new_tensor(math.inf)), lowest)
        highest = torch.where(highest > self.high, highest.nextafter(lowest.new_tensor(-math.inf)), highest)
        if (lowest > highest).any():
            raise SettingError(f"no {dtype} lies between low and high; pass dtype=torch.float64")
        limits = torch.stack([highest - lowest, lowest, highest])
        if not limits.isfinite().all():
            raise SettingError(f"low and high are too far apart for {dtype}")
        self._limits = {limits.device: limits}

    def __repr__(self) -> str:
        return f"Reals({self.genes}, {_bounds_text(self)})"

    def limits(self, device: torch.device) -> Tensor:
        """`(3, genes)`: each gene's range, lowest and highest value. Copied to a device only once."""
        if device not in self._limits:
            self._limits[device] = self._limits[torch.device("cpu")].to(device)
        return self._limits[device]

    def clamp(self, values: Tensor) -> Tensor:
        """Pull `values` inside the bounds, in place."""
        _, lowest, highest = self.limits(values.device)
        return values.clamp_(lowest, highest)

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        shares = draws.reals((*shape, self.genes), 0, 1, self.dtype, generator)
        span, lowest, _ = self.limits(shares.device)
        return self.clamp(shares.mul_(span).add_(lowest))

    def encode(self, values: Any) -> Tensor:
        return self.clamp(self._inside(values).to(self.dtype, copy=True))

    def _inside(self, values: Any) -> Tensor:
        """`values`, refused if they pass a bound by more than their own rounding."""
        reals = self._as_values(values)
        reals = reals if reals.is_floating_point() else reals.double()
        outside = ~((reals >= self.low.to(reals)) & (reals <= self.high.to(reals)))
        if outside.any():
            place = outside.nonzero()[0].tolist()
            bounds = f"[{self.low[place[-1]]:g}, {self.high[place[-1]]:g}]"
            raise InputError(f"the value {reals[tuple(place)]:g} at {place} is outside the bounds {bounds}")
        return reals


class BinaryReals(Encoding):
    """`genes` floats within `[low, high]`, each coded in `bits` bits, most significant first.

    In Gray code, neighbouring values differ in one bit; `gray=False` gives plain binary.

    >>> BinaryReals(1, 0, 7, bits=3).decode(torch.tensor([True, True, False]))
    tensor([4.])
    """

    def __init__(
        self,
        genes: int,
        low: Any,
        high: Any,
        *,
        bits: int = 16,
        gray: bool = True,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        require_count("bits", bits, 1, 52)
        self._reals = Reals(genes, low, high, dtype=dtype)
        self.genes, self.length, self.bits, self.gray = int(genes), int(genes * bits), int(bits), gray

    def __repr__(self) -> str:
        return f"BinaryReals({self.genes}, {_bounds_text(self._reals)}, bits={self.bits}, gray={self.gray})"

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        return Bits(self.length).sample(shape, generator=generator)

    def encode(self, values: Any) -> Tensor:
        reals = self._reals._inside(values).double()
        _, lowest, highest = self._reals.limits(reals.device).double()
        shares = ((reals - lowest) / (highest - lowest)).nan_to_num_(0).clamp_(0, 1)
        level = (shares * (2**self.bits - 1)).round_().long()
        code = level ^ (level >> 1) if self.gray else level
        return torch.stack([((code >> bit) & 1).bool() for bit in reversed(range(self.bits))], -1).flatten(-2)

    def decode(self, chromosomes: Tensor) -> Tensor:
        if chromosomes.dtype != torch.bool or chromosomes.shape[-1:] != (self.length,):
            raise InputError(f"chromosomes must be torch.bool of shape (..., {self.length})")
        digits = chromosomes.view(torch.uint8).unflatten(-1, (self.genes, self.bits))
        places = torch.arange(7, -1, -1, dtype=torch.uint8, device=digits.device)
        level = digits.new_zeros(digits.shape[:-1], dtype=torch.int64)
        for byte in digits.split(8, dim=-1):  # byte by byte, so that no bit is widened
            level <<= byte.shape[-1]
            level |= (byte << places[-byte.shape[-1] :]).sum(-1, dtype=torch.uint8)
        for power in range((self.bits - 1).bit_length() if self.gray else 0):
            level ^= level >> 2**power
        _, lowest, highest = self._reals.limits(digits.device).double()
        values = torch.lerp(lowest, highest, level.double() / (2**self.bits - 1))
        return self._reals.clamp(values.to(self._reals.dtype))


def _from_array_like(values: Any, name: str) -> Tensor:
    try:
        array = np.array(values, order="C")
        return torch.from_numpy(array if array.dtype == np.float32 else array.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _bound(bound: Any, name: str, genes: int) -> Tensor:
    values = (bound.detach().cpu() if isinstance(bound, Tensor) else _from_array_like(bound, name)).double()
    if values.shape not in ((), (1,), (genes,)) or not values.isfinite().all():
        raise SettingError(f"{name} must be one finite number, or one for each of the {genes} genes")
    return values.expand(genes).clone()


def _bounds_text(reals: Reals) -> str:
    return f"low={reals.low.min():g}, high={reals.high.max():g}, dtype={reals.dtype}"
