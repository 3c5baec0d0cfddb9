"""The neighbourhood functions, and how to apply one to per-neuron sums with no neurons x neurons table."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from gsom.grid import Grid

# The sigma at which each is about as wide as a Gaussian of sigma 1. Default schedules are stretched by it.
WIDTHS = {"gaussian": 1.0, "bubble": 2.0, "triangle": 2.6, "mexican_hat": 2.8}
# In sigmas. A longer tail lets a far-off group of rows drag on every neuron.
_REACHES = {"gaussian": 4.0, "mexican_hat": 3.0}
_LONG_SIDE, _BLOCK = 256, 64  # a longer side is smoothed in blocks, with no side x side table


def strength(name: str, squared_distance: Tensor, sigma: float) -> Tensor:
    """How strongly a BMU's row pulls on a neuron at this squared grid distance; 1 for the BMU."""
    ratio = squared_distance / max(sigma * sigma, 1e-300)
    if name == "bubble":
        return (ratio <= 1).to(ratio.dtype)
    if name == "triangle":
        return (1 - ratio.sqrt()).clamp_min(0)
    if name == "mexican_hat":
        return torch.where(ratio <= _REACHES[name] ** 2, (1 - ratio) * torch.exp(-ratio), 0)
    return torch.where(ratio <= _REACHES[name] ** 2, torch.exp(-ratio / 2), 0)


def smooth(sums: Tensor, grid: Grid, name: str, sigma: float, sign: int = 1) -> Tensor:
    """Σ_q h(p, q)·sums[q] for `(..., neurons, columns)`. h is the positive part of `sign` x the strength."""
    planes = sums.reshape(-1, grid.rows, grid.cols, sums.shape[-1])
    total = None
    for across, along in _factors(grid, name, sigma, sign, sums.device):
        term = _apply(across, _apply(along, planes, grid.toroidal).flatten(2), grid.toroidal)
        total = term if total is None else total.add_(term)
    assert total is not None
    return total.reshape(sums.shape)


def _apply(table: Tensor, values: Tensor, wraps: bool) -> Tensor:
    """The product along the last axis but one. A long side's table is a band, which serves every block."""
    side, (block, width) = values.shape[-2], table.shape
    if side <= _LONG_SIDE:
        return table @ values
    place = torch.arange(-((width - block) // 2), side + width, device=values.device)
    padded = values.index_select(-2, place % side)
    if not wraps:
        padded.masked_fill_(((place < 0) | (place >= side))[:, None], 0)
    blocks = [table @ padded.narrow(-2, first, width) for first in range(0, side, block)]
    return torch.cat(blocks, -2).narrow(-2, 0, side)


@lru_cache(maxsize=64)
def _factors(
    grid: Grid, name: str, sigma: float, sign: int, device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    """h as a sum of products of a table across the rows and a table along them.

    A Gaussian is one such product for each sideways shift between rows. The others take one for each number
    of rows apart as well.
    """

    def pull(squared: Tensor) -> Tensor:
        return (sign * strength(name, squared, sigma)).clamp_min(0)

    reach = sigma * _REACHES.get(name, 1)
    (row, other_row, rows_in), (col, other_col, cols_in) = (
        _band(side, reach, grid.toroidal) for side in grid.shape
    )
    down = grid.squared_distance_across((row - other_row).double())
    shifts = (row % 2 - other_row % 2) * (0.5 * grid.hexagonal)
    factors = []
    for shift in shifts.unique().tolist():
        sideways, shifted = (
            grid.squared_distance_along((col - other_col).double() + shift),
            (shifts == shift) & rows_in,
        )
        if name == "gaussian":
            factors.append((pull(down) * shifted, pull(sideways) * cols_in))
            continue
        for apart in down[shifted].unique().tolist():
            if math.sqrt(apart) <= reach:
                factors.append((((down == apart) & shifted).double(), pull(sideways + apart) * cols_in))
    return [(across.to(device), along.to(device)) for across, along in factors]


def _band(side: int, reach: float, wraps: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The places of a table's outputs and of its inputs, and which pairs count: on a torus, each once."""
    if side <= _LONG_SIDE:
        return torch.arange(side)[:, None], torch.arange(side), torch.tensor(True)
    margin = min(math.ceil(1.2 * reach) + 1, side // 2 if wraps else side)  # hexagonal rows lie closer than 1
    own, other = torch.arange(_BLOCK)[:, None], torch.arange(-margin, _BLOCK + margin)
    return own, other, ((own - other).abs() <= margin) & (not wraps or 2 * (own - other) != side)
