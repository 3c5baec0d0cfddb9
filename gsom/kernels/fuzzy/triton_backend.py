"""Exact distances on CUDA, with no rows x clusters x features table."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gsom.kernels.fuzzy import torch_backend

BLOCK_ROWS, BLOCK_CENTRES = 128, 16


@triton.jit(do_not_specialize=["n_rows", "n_centres", "n_features"])
def distance_kernel(  # type: ignore[no-untyped-def]
    rows, centres, out, n_rows, n_centres, n_features, ROWS: tl.constexpr, CENTRES: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    centre = tl.program_id(1).to(tl.int64) * CENTRES + tl.arange(0, CENTRES)
    total = tl.zeros((ROWS, CENTRES), tl.float64)
    present = tl.zeros((ROWS,), tl.float64)
    feature = 0
    while feature < n_features:
        value = tl.load(rows + row * n_features + feature, row < n_rows, 0).to(tl.float64)
        place = tl.load(centres + centre * n_features + feature, centre < n_centres, 0)
        known = value == value
        difference = tl.where(known[:, None], value[:, None] - place[None, :], 0)
        total += difference * difference
        present += known.to(tl.float64)
        feature += 1
    total *= (n_features / tl.where(present > 0, present, float("nan")))[:, None]
    inside = (row < n_rows)[:, None] & (centre < n_centres)[None, :]
    tl.store(out + row[:, None] * n_centres + centre[None, :], total, inside)


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    rows = rows if rows.dtype == torch.float32 else rows.double()
    out = centres.new_empty(len(rows), len(centres))
    grid = (triton.cdiv(len(rows), BLOCK_ROWS), triton.cdiv(len(centres), BLOCK_CENTRES))
    with torch.cuda.device_of(rows):
        distance_kernel[grid](
            rows.contiguous(), centres.contiguous(), out, *out.shape, rows.shape[1],
            BLOCK_ROWS, BLOCK_CENTRES, enable_fp_fusion=True,
        )  # fmt: skip
    return out


def c_means_sums(
    rows: Tensor, weight: Tensor | None, centres: Tensor, fuzzifier: float
) -> torch_backend.Sums:
    return torch_backend.c_means_sums(rows, weight, centres, fuzzifier, squared_distances)
