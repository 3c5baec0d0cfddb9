"""Gives a neuron to each distinct group that is too rare for samples to show.

The last pass sees every row, and keeps those that it fits worst. Each is a parent, and its child is its blend
with the nearest of the others. A child is fit if rows crowd around it and leave a gap between it and the map.
That holds in a group, but not among lone outliers or at the thin edge of a large cluster.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gsom.grid import CPU
from gsom.kernels.search import Codebook, Match, PackedMetric
from gsom.maps.rows import Batch, Rows

LEAST_GROUP = 10  # rows of the mean weight
FAR = 1.25  # a row is badly fitted from this many times the mean distance
# Of the rows that a child wins in the ball that reaches the map, CROWDED must lie in its core. The core has
# at most CORE_RADIUS of the ball's radius, and at most CORE_VOLUME of its volume.
CROWDED, CORE_RADIUS, CORE_VOLUME = 0.75, 0.8, 0.2
MOST_LOSS = 0.002  # how far giving up a neuron for a group may raise the quantization error
_MOST_ROWS, _MOST_PARENTS = 2048, 256


class _Worst(NamedTuple):
    distance: Tensor
    weight: Tensor
    bmu: Tensor
    values: Tensor

    def at(self, index: Tensor) -> _Worst:
        return _Worst(*(each.index_select(0, index) for each in self))

    def first(self, count: int) -> _Worst:
        return self.at(self.distance.topk(min(count, len(self.distance))).indices)


class RareGroups:
    """Call it with each batch of a pass and its two BMUs, and then `breed`."""

    def __init__(self, rows: Rows, neurons: int) -> None:
        self._rows, self._count = rows, min(rows.total // 100 + 8 * LEAST_GROUP, _MOST_ROWS)
        self._worst: _Worst | None = None
        self._use = torch.zeros(neurons + 1, dtype=torch.float64, device=rows.device)

    def __call__(self, batch: Batch, match: Match) -> None:
        bmu, (distance, second) = match.neuron[:, 0], match.distance.nan_to_num(0, 0).unbind(1)
        weight = torch.ones_like(distance) if batch.weight is None else batch.weight
        # Unlike `index_add_`, this adds in a fixed order on CUDA.
        self._use.index_put_((bmu,), (second - distance).mul_(weight), accumulate=True)
        worst = _Worst(distance * (weight > 0), weight, bmu, batch.values).first(self._count)
        if self._worst is not None:
            worst = _Worst(*map(torch.cat, zip(self._worst, worst, strict=True))).first(self._count)
        self._worst = worst

    @torch.inference_mode()
    def breed(self, codebook: Codebook, hits: Tensor, mean_distance: float) -> Tensor:
        """Move a neuron onto each group, in place, and give the `(neurons,)` mask of those moved, on the CPU.

        It is the least useful of the group's BMU and that one's neighbours, so the map stays in order.
        """
        assert self._worst is not None
        rows, group, weights = self._rows, self._rows.group, codebook.weights
        own = torch.column_stack(list(self._worst)).cpu()  # one copy from the device
        far = torch.cat(group.all_gather_ragged(own[own[:, 0] > FAR * mean_distance]))
        worst = _Worst(far[:, 0], far[:, 1], far[:, 2].long(), far[:, 3:]).first(self._count)
        use, least = group.all_reduce(self._use)[:-1].cpu(), LEAST_GROUP * rows.mass / rows.total
        moved = torch.zeros(len(weights), dtype=torch.bool)
        if worst.weight.sum() < least:
            return moved
        if rows.missing:
            known = weights[worst.bmu.to(weights.device)].cpu()
            worst = worst._replace(values=torch.where(worst.values.isnan(), known, worst.values))
        hits, children = hits.cpu(), {}
        for child, members, gain in _fit_children(worst, least, codebook.metric.to(CPU)):
            leaving = torch.bincount(members.bmu, members.weight, len(use))
            loss = (use * (1 - leaving / hits).nan_to_num_()).masked_fill_(moved, torch.inf)
            near = torch.cat([home := leaving.argmax()[None], codebook.grid.neighbours()[home[0]]])
            neuron = int(near[loss[near].masked_fill_(near < 0, torch.inf).argmin()])
            if len(weights) > 1 and loss[neuron] - gain < MOST_LOSS * mean_distance * rows.mass:
                children[neuron], moved[neuron] = child, True
        if children:
            born = torch.stack([*children.values()]).to(weights.device)
            weights[torch.tensor([*children]).to(weights.device)] = rows.metric.constrain(born)
        weights.copy_(group.broadcast(0, weights))  # ranks on unlike processors may round differently
        return group.broadcast(0, moved.int()).bool()


def _fit_children(
    worst: _Worst, least: float, metric: PackedMetric
) -> Iterator[tuple[Tensor, _Worst, Tensor]]:
    """One child for each group, best first, with the rows that it wins and the error that it removes."""
    placed = (worst.values - metric.centre).mul_(metric.stretch / metric.gain)
    parents = placed[:: -(-len(placed) // _MOST_PARENTS)]
    mates = (
        torch.cdist(parents, placed, metric.order).topk(min(LEAST_GROUP, len(placed)), largest=False).indices
    )
    share = worst.weight[mates]
    share *= share.cumsum(1) - share < least
    blend = placed.new_zeros(len(parents), len(placed)).scatter_(1, mates, share / share.sum(1, keepdim=True))
    apart, reach = torch.cdist(blend @ placed, placed, metric.order), (blend @ worst.distance)[:, None]
    radius = min(CORE_RADIUS, CORE_VOLUME ** (1 / int(metric.stretch.count_nonzero())))
    ball = (apart < reach.minimum(worst.distance)) * worst.weight
    core = ball * (apart < radius * reach)
    fit = core.sum(1) >= (CROWDED * ball.sum(1)).clamp_min_(least * (1 - 1e-9))
    gain = ((worst.distance - apart) * core).sum(1) * fit
    while gain.max() > 0:
        best = int(gain.argmax())
        members = worst.at(ball[best].nonzero()[:, 0])
        yield core[best] @ worst.values / core[best].sum(), members, gain[best].clone()
        gain[core @ ball[best] > 0] = 0
