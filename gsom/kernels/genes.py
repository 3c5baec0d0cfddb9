"""The paper's three operators on 64-bit genes, with every random choice passed in.

`gsom.ga` draws the choices; the compiled row loops are tested against these definitions.
"""

import torch
from torch import Tensor

MANTISSA_BITS = 52


def exchange_stretch(first: Tensor, second: Tensor, start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """O1: parents `(..., genes)` swap genes `start <= g < stop`, each `(...)`, giving two children."""
    gene = torch.arange(first.shape[-1], device=first.device)
    inside = (gene >= start.unsqueeze(-1)) & (gene < stop.unsqueeze(-1))
    return torch.where(inside, second, first), torch.where(inside, first, second)


def swap_bits(chromosomes: Tensor, gene: Tensor, bit: Tensor, other_bit: Tensor) -> Tensor:
    """O2: in each float64 chromosome `(..., genes)`, swap two mantissa bits of one gene."""
    word = chromosomes.view(torch.int64).gather(-1, gene.unsqueeze(-1)).squeeze(-1)
    differ = ((word >> bit) ^ (word >> other_bit)) & 1
    return _toggle(chromosomes, gene, (differ << bit) | (differ << other_bit))


def flip_bit(chromosomes: Tensor, gene: Tensor, bit: Tensor) -> Tensor:
    """O3: in each float64 chromosome `(..., genes)`, flip one mantissa bit of one gene."""
    return _toggle(chromosomes, gene, 1 << bit)


def _toggle(chromosomes: Tensor, gene: Tensor, mask: Tensor) -> Tensor:
    words, place = chromosomes.view(torch.int64), gene.unsqueeze(-1)
    return words.scatter(-1, place, words.gather(-1, place) ^ mask.unsqueeze(-1)).view(torch.float64)
