"""Mutation: chromosomes `(..., genes)` in, mutated copies out."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, SettingError, require_number
from gsom.ga import draws
from gsom.ga.draws import Sigma
from gsom.kernels.backends import run
from gsom.kernels.genes import MANTISSA_BITS, flip_bit, swap_bits


def bit_flip(chromosomes: Tensor, *, rate: float | None = None, generator: Generator) -> Tensor:
    """Flip each bit independently with probability `rate` (None: one bit a chromosome on average)."""
    if chromosomes.dtype != torch.bool:
        raise InputError(f"bit_flip needs torch.bool genes, not {chromosomes.dtype}")
    rate = gene_rate("rate", rate, _genes(chromosomes))
    mutants = _copy(chromosomes)
    if rate > 0:
        sites = draws.sites((), mutants.numel(), rate, generator)
        run("breeding", "flip", mutants.device, mutants.view(torch.uint8), sites)
    return mutants


def gaussian(
    chromosomes: Tensor,
    *,
    sigma: Sigma,
    rate: float | None = None,
    low: float | Tensor = -math.inf,
    high: float | Tensor = math.inf,
    generator: Generator,
) -> Tensor:
    """Add normal noise to each gene with probability `rate`, and stop it at `low` and `high`, `(genes,)`.

    `sigma` is the standard deviation, or a pair between which each step draws its own, log-uniformly.
    """
    if chromosomes.dtype not in (torch.float32, torch.float64):
        raise InputError(f"gaussian needs float32 or float64 genes, not {chromosomes.dtype}")
    require_sigma("sigma", sigma)
    rate = gene_rate("rate", rate, _genes(chromosomes))
    limits = chromosomes.new_ones((3, chromosomes.shape[-1]))
    limits[1], limits[2] = low, high
    mutants = _copy(chromosomes)
    if rate > 0:
        sites = draws.sites((), mutants.numel(), rate, generator)
        steps = draws.steps(sites.shape, sigma, mutants.dtype, generator)
        run("breeding", "nudge", mutants.device, mutants, sites, steps, limits)
    return mutants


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


def gene_rate(name: str, rate: float | None, genes: int) -> float:
    """The checked chance that a gene mutates."""
    if rate is None:
        return 1 / max(genes, 2)  # a lone bit that always flipped could never be selected for
    require_number(name, rate, 0, 1)
    return float(rate)


def require_sigma(name: str, sigma: Sigma) -> None:
    for end in sigma if isinstance(sigma, tuple) else (sigma,):
        require_number(name, end, exclusive=True)
    if isinstance(sigma, tuple) and (len(sigma) != 2 or sigma[0] > sigma[1]):
        raise SettingError(f"{name} must be a number or a rising pair, not {sigma!r}")


def _genes(chromosomes: Tensor) -> int:
    if chromosomes.ndim == 0 or chromosomes.shape[-1] == 0:
        raise InputError(f"chromosomes must have shape (..., genes), not {tuple(chromosomes.shape)}")
    return chromosomes.shape[-1]


def _copy(chromosomes: Tensor) -> Tensor:
    return chromosomes.detach().clone(memory_format=torch.contiguous_format)


def _mantissa_width(chromosomes: Tensor) -> int:
    """A narrower float's mantissa is the top of the float64 one, so one definition serves them all."""
    if not chromosomes.is_floating_point():
        raise InputError(f"mantissa operators need floating-point genes, not {chromosomes.dtype}")
    return round(-math.log2(torch.finfo(chromosomes.dtype).eps))


def _draw(chromosomes: Tensor, low: int, high: int, generator: Generator) -> Tensor:
    return torch.randint(low, high, chromosomes.shape[:-1], device=chromosomes.device, generator=generator)
