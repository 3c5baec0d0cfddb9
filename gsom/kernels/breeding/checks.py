"""Small, awkward inputs on which each breeding kernel must agree with its definition."""

import numpy as np
import torch
from torch import Tensor

from gsom.kernels.breeding.torch_backend import SHORT_ROW, WORD_BITS
from gsom.kernels.checking import Check

_SEARCHES, _POPULATION, _PAIRS = 2, 7, 4


def _numbers(shape: tuple[int, ...], high: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.from_numpy(np.random.default_rng(shape).integers(high, size=shape)).to(dtype)


def _parents() -> Tensor:
    return _numbers((_SEARCHES, 2 * _PAIRS), _POPULATION)


def _dtype_of(first: Tensor, *_: object) -> tuple:
    return (first.dtype,)


def _tile_of(pool: Tensor) -> int:
    """On CUDA each width of tile is a kernel of its own."""
    return min(1 << (pool.shape[2] - 1).bit_length(), 2048) if pool.is_cuda else 0


def _cuts_variant(pool: Tensor, parents: Tensor, cuts: Tensor) -> tuple:
    return pool.dtype, cuts.shape[2], pool.shape[2] * pool.itemsize <= SHORT_ROW, _tile_of(pool)


def _cuts_example(dtype: torch.dtype, points: int, short: bool, tile: int) -> tuple:
    genes = tile - tile // 4 if tile else 13 if short else 131
    cuts = _numbers((_SEARCHES, _PAIRS, points), genes + 1).sort().values
    return _numbers((_SEARCHES, _POPULATION, genes), 200, dtype), _parents(), cuts


def _mask_example(dtype: torch.dtype, tile: int) -> tuple:
    genes = tile - tile // 4 if tile else 70
    masks = _numbers((_SEARCHES, _PAIRS, -(-genes // (2 * WORD_BITS))), 2**63).view(torch.int32)
    return _numbers((_SEARCHES, _POPULATION, genes), 200, dtype), _parents(), masks


def _order_example() -> tuple:
    pool = _numbers((_SEARCHES, _POPULATION, 9), 1000).argsort(stable=True)
    return pool, _parents(), _numbers((_SEARCHES, _PAIRS, 2), 10).sort().values


def _nudge_example(dtype: torch.dtype) -> tuple:
    limits = torch.tensor([[2, 1, 1], [-9, -1, -9], [9, 9, 0.5]], dtype=dtype)
    steps = torch.tensor([1, -3, 4, 5, 6], dtype=dtype)
    return torch.zeros((2, 3), dtype=dtype), torch.tensor([1, 2, 6, 7, 20]), steps, limits


def _rearrange_example(dtype: torch.dtype) -> tuple:
    moves = torch.tensor([[0, 9, 0, 0], [3, 3, 0, 0], [1, 8, 1, 1], [2, 9, 2, 5], [0, 2, 1, 1]])
    return _numbers((5, 9), 200, dtype), moves


def _ranks_example(dtype: torch.dtype) -> tuple:
    rows = [sorted(_numbers((40, 4), high).tolist(), reverse=True) for high in (2, 5)]
    return (torch.tensor(rows, dtype=dtype).mT.contiguous(),)


_BITS, _REALS = (torch.uint8,), (torch.float32,)
CHECKS = {
    "fill": Check(lambda dtype: (torch.zeros(37, dtype=dtype), -5, 2.0, 100.0), _dtype_of, [_REALS]),
    "count": Check(lambda: (_numbers((2, 3, 70), 2, torch.bool),)),
    "winners": Check(lambda dtype: (_numbers((2, 7), 4, dtype), _numbers((2, 8, 3), 7)), _dtype_of, [_REALS]),
    "cross_at_cuts": Check(_cuts_example, _cuts_variant, [(torch.uint8, 1, False, 0)]),
    "cross_by_mask": Check(_mask_example, lambda pool, *_: (pool.dtype, _tile_of(pool)), [(torch.uint8, 0)]),
    "cross_in_order": Check(_order_example),
    "flip": Check(lambda: (_numbers((2, 3), 2, torch.uint8), torch.tensor([1, 2, 6, 7, 20]))),
    "nudge": Check(_nudge_example, _dtype_of, [_REALS]),
    "rearrange": Check(_rearrange_example, _dtype_of, [(torch.int64,)]),
    "copies": Check(lambda dtype: (_numbers((2, 30, 3), 3, dtype),), _dtype_of, [_BITS]),
    "pareto_ranks": Check(_ranks_example, _dtype_of, [_REALS]),
}
