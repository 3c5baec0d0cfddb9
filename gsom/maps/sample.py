"""The training rows that a map keeps in memory, so that it can find its clusters when asked.

They are never saved or pickled.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.maps.rows import Rows

_ROWS, _LEAST_ROWS, _CELLS = 20_000, 2_000, 2**23
_ROWS_A_NEURON = 8  # enough to show that a rare group stands apart
_GOLDEN = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """Rows as they were given, on the CPU.

    Attributes:
        rows: `(count, features)`.
        weight: `(count,)` float64 sample weights.
        mass: `(count,)` float64 weight of all the training rows that each stands for.
    """

    rows: Tensor
    weight: Tensor
    mass: Tensor

    def followed_by(self, new: Sample, kept_share: float, seed: int) -> Sample:
        """The sample of a stream after one more batch, which leaves `kept_share` of these rows."""
        generator = torch.Generator().manual_seed(seed)
        spins = torch.rand(len(self.mass) + len(new.mass), generator=generator, device=generator.device)
        spins[: len(self.mass)] /= max(kept_share, 1e-30)
        share = min(1.0, _budget(new.rows.shape[1]) / (kept_share * len(self.mass) + len(new.mass)))
        rows, weight, mass = (torch.cat(parts)[spins < share] for parts in zip(self, new, strict=True))
        return Sample(rows, weight, mass / share)


def draw_sample(rows: Rows, bmus: Tensor, hits: Tensor) -> Sample:
    """All rows of a small table. Of a large one, an even sample, with a few rows of even the rarest BMU.

    Every rank gets the same sample. It depends on no seed, but through the rare BMUs.
    """
    budget, table = _budget(rows.table.shape[1]), rows.table
    if rows.total <= budget:
        chance = torch.ones(len(table), dtype=torch.float64, device=table.device)
        picked, weight = table.clone(), chance if rows.weight is None else rows.weight.clone()
    else:
        least = min(_ROWS_A_NEURON, 2 * budget / len(hits))
        rate = (least / hits).clamp_min_(budget / rows.mass).to(table.device)
        index = _pick(bmus, rate, rows.weight)
        weight = rate.new_ones(len(index)) if rows.weight is None else rows.weight[index]
        picked, chance = table[index], (rate[bmus[index]] * weight).clamp_max_(1)
    parts = picked, weight, weight / chance
    if not rows.group.alone:
        return Sample(*(torch.cat(rows.group.all_gather_ragged(part.double())).cpu() for part in parts))
    return Sample(*(part.cpu() for part in parts))


def _pick(bmus: Tensor, rate: Tensor, weight: Tensor | None) -> Tensor:
    """The rows that are drawn, each with the chance of its weight times its BMU's rate."""
    step, found = chunk_rows(1, cuda=rate.is_cuda, cached=True), list[int]()
    rate = torch.cat([rate, rate.new_zeros(1)])  # for a row with no BMU
    for start in range(0, len(bmus), step):
        chance = rate[bmus[start : start + step]]
        if weight is not None:
            chance *= weight[start : start + step]
        spins = _spins(min(step, 1 << len(bmus).bit_length()), rate.device)
        # As a list: small tensors kept between the chunks' large ones would fragment the heap.
        found += ((spins[: len(chance)] < chance).nonzero()[:, 0] + start).tolist()
    return torch.from_numpy(np.array(found, np.int64)).to(rate.device)


@lru_cache(maxsize=2)
def _spins(count: int, device: torch.device) -> Tensor:
    """Numbers that fill 0 to 1 evenly along any stretch of rows."""
    return torch.arange(1, count + 1, dtype=torch.float64, device=device).mul_(_GOLDEN).frac_()


def _budget(features: int) -> int:
    return max(min(_ROWS, _CELLS // features), _LEAST_ROWS)
