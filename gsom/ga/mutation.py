"""Mutation: chromosomes `(..., genes)` in, mutated copies out."""

import math

import torch
from torch import Generator, Tensor

from gsom.errors import InputError, SettingError, require_number
from gsom.ga import draws
from gsom.ga.draws import Sigma
from gsom.ga.encodings import Integers
from gsom.kernels import breeding
from gsom.kernels.genes import MANTISSA_BITS, flip_bit, swap_bits

# The shares of inversions, shifts and swaps. On tours, shifts lead out of the local optima of inversions;
# swaps are for assignments, where a place matters more than a neighbour.
MOVES = {
    "rearrange": (0.5, 0.35, 0.15),
    "inversion": (1.0, 0.0, 0.0),
    "shift": (0.0, 1.0, 0.0),
    "swap": (0.0, 0.0, 1.0),
}


def bit_flip(chromosomes: Tensor, *, rate: float | None = None, generator: Generator) -> Tensor:
    """Flip bits, each independently.

    Args:
        chromosomes: `(..., genes)` of `torch.bool`.
        rate: The chance that a gene mutates. None: one gene of a chromosome on average.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> bit_flip(torch.tensor([True, False]), rate=1, generator=torch.Generator())
        tensor([False,  True])
    """
    if chromosomes.dtype != torch.bool:
        raise InputError(f"bit_flip needs torch.bool genes, not {chromosomes.dtype}")
    rate = gene_rate("rate", rate, _genes(chromosomes))
    mutants = _copy(chromosomes)
    if rate > 0:
        sites = draws.sites((), mutants.numel(), rate, generator)
        breeding.flip(mutants, sites)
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
    """Add normal noise to genes, each independently.

    Args:
        chromosomes: `(..., genes)` of float32 or float64.
        sigma: The standard deviation, or a pair between which each step draws its own, log-uniformly.
        rate: The chance that a gene mutates. None: one gene of a chromosome on average.
        low: A step stops at this value: one number, or `(genes,)`.
        high: The same from above.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> gaussian(torch.zeros(3), sigma=1e6, rate=1, low=-1, high=1, generator=torch.Generator()).abs()
        tensor([1., 1., 1.])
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
        breeding.nudge(mutants, sites, steps, limits)
    return mutants


def mantissa_swap(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """Swap two mantissa bits in one gene of each chromosome (O2 of Mahdi, Shyshatskyi et al., 2022).

    Args:
        chromosomes: `(..., genes)` of floats. Signs and exponents stay.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> mantissa_swap(torch.tensor([5.3]), generator=torch.Generator()).log2().floor()
        tensor([2.])
    """
    width, gene = _mantissa_width(chromosomes), _draw(chromosomes, 0, chromosomes.shape[-1], generator)
    bit = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS, generator)
    other = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS - 1, generator)
    return swap_bits(chromosomes.double(), gene, bit, other.add_(other >= bit)).to(chromosomes.dtype)


def mantissa_flip(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """Flip one mantissa bit in one gene of each chromosome (O3 of Mahdi, Shyshatskyi et al., 2022).

    Args:
        chromosomes: `(..., genes)` of floats. Signs and exponents stay.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> (mantissa_flip(torch.ones(5), generator=torch.Generator()) != 1).sum()
        tensor(1)
    """
    width, gene = _mantissa_width(chromosomes), _draw(chromosomes, 0, chromosomes.shape[-1], generator)
    bit = _draw(chromosomes, MANTISSA_BITS - width, MANTISSA_BITS, generator)
    return flip_bit(chromosomes.double(), gene, bit).to(chromosomes.dtype)


def step(
    chromosomes: Tensor, encoding: Integers, *, rate: float | None = None, generator: Generator
) -> Tensor:
    """Move whole numbers up or down, each independently.

    A step's size is log-uniform from 1 to the gene's range. One that passes a bound goes on from the other.

    Args:
        chromosomes: `(..., genes)` of int64.
        encoding: The `Integers` whose bounds hold.
        rate: The chance that a gene mutates. None: one gene of a chromosome on average.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> step(torch.tensor([0, 1]), Integers(2, 0, 1), rate=1, generator=torch.Generator())
        tensor([1, 0])
    """
    rate = gene_rate("rate", rate, _genes(chromosomes))
    if chromosomes.dtype != torch.int64 or chromosomes.shape[-1] != encoding.genes:
        raise InputError(f"step needs int64 chromosomes of shape (..., {encoding.genes})")
    mutants = _copy(chromosomes)
    if rate > 0 and mutants.numel():
        sites = draws.sites((), mutants.numel(), rate, generator)
        take_steps(mutants, sites, draws.strides(sites.shape, generator), encoding.limits.on(mutants.device))
    return mutants


def inversion(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """Reverse one stretch of at least two genes in each chromosome: a 2-opt move on a tour.

    Args:
        chromosomes: `(..., genes)` of any dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> inversion(torch.tensor([4, 7]), generator=torch.Generator())
        tensor([7, 4])
    """
    return _move(chromosomes, "inversion", generator)


def shift(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """Move one stretch of each chromosome, most often a short one, to another place: an or-opt move.

    Args:
        chromosomes: `(..., genes)` of any dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> shift(torch.tensor([4, 7]), generator=torch.Generator())
        tensor([7, 4])
    """
    return _move(chromosomes, "shift", generator)


def swap(chromosomes: Tensor, *, generator: Generator) -> Tensor:
    """Exchange two genes in each chromosome.

    Args:
        chromosomes: `(..., genes)` of any dtype.
        generator: The source of random numbers, on the tensors' device.

    Returns:
        Mutated copies, `(..., genes)`.

    Examples:
        >>> (swap(torch.arange(9), generator=torch.Generator()) != torch.arange(9)).sum()
        tensor(2)
    """
    return _move(chromosomes, "swap", generator)


def take_steps(numbers: Tensor, sites: Tensor, strides: Tensor, limits: Tensor) -> None:
    """Move whole `numbers` in place at `sites`, by `draws.strides`. A step past a bound comes round."""
    flat = numbers.view(-1)
    places = sites.clamp_max(len(flat)) - 1
    span, lowest, _ = limits.index_select(1, places % limits.shape[1])
    steps = ((span + 1) ** strides.abs()).copysign_(strides).long()
    above = flat[places] - lowest
    flat.index_add_(0, places, ((above + steps) % (span + 1) - above) * (sites <= len(flat)))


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


def _move(chromosomes: Tensor, name: str, generator: Generator) -> Tensor:
    moves = draws.moves(chromosomes.shape[:-1], _genes(chromosomes), MOVES[name], generator)
    return breeding.rearrange(chromosomes.detach().contiguous(), moves)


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
