"""Small, awkward inputs on which each variant of the fuzzy kernels must agree with the definition."""

import numpy as np
import torch
from torch import Tensor

from gsom.kernels.checking import Check


def _variant(rows: Tensor, *_: object) -> tuple:
    return (torch.float32 if rows.dtype == torch.float32 else torch.float64,)


def _sums_example(dtype: torch.dtype) -> tuple:
    """Sizes that fill no tile, values far from zero, a row on a centre and a row that counts for nothing."""
    random = np.random.default_rng(0)
    rows, weight = torch.from_numpy(random.normal(100, 1, (131, 5))).to(dtype), random.random(131)
    centres = torch.from_numpy(random.normal(100, 1, (17, 5)))
    centres[3], weight[1] = rows[0], 0
    return rows, torch.from_numpy(weight), centres, 1.7


def _distances_example(dtype: torch.dtype) -> tuple:
    rows, _, centres, _ = _sums_example(dtype)
    rows[1::3, 2], rows[5] = torch.nan, torch.nan
    return rows, centres


_USUAL = [(torch.float32,), (torch.float64,)]
CHECKS = {
    "squared_distances": Check(_distances_example, _variant, _USUAL),
    "c_means_sums": Check(_sums_example, _variant, _USUAL, tolerance=1e-7),
}
