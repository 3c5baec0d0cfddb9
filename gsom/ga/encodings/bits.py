"""Chromosomes of bits."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, require_count, require_flag
from gsom.ga import draws
from gsom.ga.encodings.base import Encoding, as_values, within
from gsom.ga.encodings.reals import Reals
from gsom.types import Values


class Bits(Encoding):
    """Bits, held as `torch.bool`: one byte each.

    Args:
        genes: How many bits a chromosome has.

    Examples:
        >>> Bits(3).encode([1, 0, 1])
        tensor([ True, False,  True])
    """

    dtype = torch.bool

    def __init__(self, genes: int) -> None:
        require_count("genes", genes)
        self.genes = int(genes)

    def sample(self, shape: tuple[int, ...], *, generator: Generator) -> Tensor:
        count = math.prod(shape) * self.length
        # Each random word fills eight words, with one of its bits in each byte.
        shifts = torch.arange(8, device=generator.device).unsqueeze(1)
        spread = (draws.words((math.ceil(count / 64),), generator) >> shifts).bitwise_and_(0x0101010101010101)
        return spread.view(-1).view(torch.bool)[:count].view(*shape, self.length)

    def encode(self, values: Values) -> Tensor:
        bits = as_values(values, self.genes)
        if bits.dtype != torch.bool and ((bits != 0) & (bits != 1)).any():
            raise InputError("values for Bits must all be 0 or 1")
        return bits.bool()

    def diversity(self, chromosomes: Tensor) -> Tensor:
        ones = chromosomes.mean(-2, dtype=torch.float32)
        return 2 * (ones * (1 - ones)).sqrt().mean(-1)


class BinaryReals(Bits):
    """Floats within bounds that are bred as bits, the most significant first.

    Args:
        genes: How many values a chromosome stands for.
        low: The lowest value: one number, or `(genes,)`.
        high: The highest value: one number, or `(genes,)`.
        bits: Bits for each value, up to 52.
        gray: Gray code, in which neighbouring values differ in one bit; or else plain binary.
        dtype: That of the values: `torch.float32` or `torch.float64`.

    Examples:
        >>> BinaryReals(1, 0, 7, bits=3).decode(torch.tensor([True, True, False]))
        tensor([4.])
    """

    def __init__(
        self,
        genes: int,
        low: Values,
        high: Values,
        *,
        bits: int = 16,
        gray: bool = True,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        require_count("bits", bits, 1, 52)
        require_flag("gray", gray)
        self._reals = Reals(genes, low, high, dtype=dtype)
        self.genes, self.length, self.bits, self.gray = int(genes), int(genes * bits), int(bits), bool(gray)

    def __repr__(self) -> str:
        return f"Binary{repr(self._reals)[:-1]}, bits={self.bits}, gray={self.gray})"

    def encode(self, values: Values) -> Tensor:
        reals = within(values, self._reals.low, self._reals.high).double()
        _, lowest, highest = self._reals.limits.on(reals.device).double()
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
        _, lowest, highest = self._reals.limits.on(digits.device).double()
        values = torch.lerp(lowest, highest, level.double() / (2**self.bits - 1))
        return self._reals.repair(values.to(self._reals.dtype))
