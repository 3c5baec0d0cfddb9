"""Mutation: chromosomes `(..., genes)` in, mutated copies out."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError
from gsom.kernels.genes import MANTISSA_BITS, flip_bit, swap_bits


def mantissa_swap(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """The paper's O2: in one random gene of each chromosome, swap two different mantissa bits."""
    width, gene = _mantissa_width(chromosomes), _draw(chromosomes, 0, chromosomes.shape[-1], generator)
    bit = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS, generator)
    other = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS - 1, generator)
    return swap_bits(chromosomes.double(), gene, bit, other.add_(other >= bit)).to(chromosomes.dtype)


def mantissa_flip(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """The paper's O3: in one random gene of each chromosome, flip one mantissa bit."""
    width, gene = _mantissa_width(chromosomes), _draw(chromosomes, 0, chromosomes.shape[-1], generator)
    bit = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS, generator)
    return flip_bit(chromosomes.double(), gene, bit).to(chromosomes.dtype)


def _mantissa_width(chromosomes: Tensor) -> int:
    """A narrower float's mantissa is the top of the float64 one, so one definition serves them all."""
    if not chromosomes.is_floating_point():
        raise InputError(f"mantissa operators need floating-point genes, not {chromosomes.dtype}")
    return round(-math.log2(torch.finfo(chromosomes.dtype).eps))


def _draw(chromosomes: Tensor, low: int, high: int, generator: Generator) -> Tensor:
    return torch.randint(low, high, chromosomes.shape[:-1], device=chromosomes.device, generator=generator)
