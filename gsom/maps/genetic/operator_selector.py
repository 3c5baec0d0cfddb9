"""Picks the approach for offspring: always one (G1), in turn or at random (G2), or by roulette (G3)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.distributed import ALONE, ProcessGroup
from gsom.maps.genetic.settings import ROULETTE_FACTOR, ROULETTE_LIMITS, Genetics


@dataclass(frozen=True)
class OperatorSelector:
    """A roulette wheel for each map. An approach is known by its place in `genetics.approaches`.

    The two tensors are the whole state, so `OperatorSelector(genetics, slots, tally)` resumes a run.

    Attributes:
        slots: `(maps, approaches)` float64 widths. Only the roulette changes them.
        tally: `(maps, 2, approaches)` int64 counts of tries and of successes so far.
    """

    genetics: Genetics
    slots: Tensor
    tally: Tensor

    @classmethod
    def start(cls, genetics: Genetics, device: torch.device, maps: int = 1) -> OperatorSelector:
        """Equal slots, or a single one if the strategy names an approach."""
        names, strategy = genetics.approaches, genetics.strategy
        widths = [float(strategy == name or strategy not in names) for name in names]
        slots = torch.tensor([widths] * maps, dtype=torch.float64, device=device)
        return cls(genetics, slots, torch.zeros(maps, 2, len(names), dtype=torch.int64, device=device))

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """`(maps, count)` approaches. Turns go on from the number of outcomes rewarded so far."""
        (maps, choices), device = self.slots.shape, self.slots.device
        if self.genetics.strategy == "in_turn":
            return (self.tally[:, 0].sum(1, keepdim=True) + torch.arange(count, device=device)) % choices
        edges = self.slots.cumsum(1)
        spins = torch.rand(maps, count, dtype=torch.float64, device=device, generator=generator)
        return torch.searchsorted(edges / edges[:, -1:], spins, right=True)

    def reward(self, approaches: Tensor, succeeded: Tensor, group: ProcessGroup = ALONE) -> None:
        """Learn from a batch of outcomes, both `(maps, ...)`, or any shape for one map. -1 is no try.

        A batch moves a slot by one step at most, and by how its success rate compares with the whole
        batch's: a full step up at twice that rate, a full step down with no success.
        """
        maps, choices = self.slots.shape
        tried = approaches.reshape(maps, 1, -1) == torch.arange(choices, device=approaches.device)[:, None]
        counts = group.all_reduce(torch.stack([tried, tried & succeeded.reshape(maps, 1, -1)], 1).sum(3))
        self.tally.add_(counts)
        if self.genetics.strategy == "roulette":
            tries, successes = (counts.double() / counts.sum(2, keepdim=True)).unbind(1)
            steps = (successes / tries - 1).nan_to_num_(0).clamp_(max=1)  # NaN: not tried, or none succeeded
            self.slots.mul_(ROULETTE_FACTOR**steps).clamp_(*ROULETTE_LIMITS)


def named_wheel(
    genetics: Genetics, slots: list[float], tries: list[float], successes: list[float]
) -> dict[str, float]:
    """Each approach's share of one map's wheel, and its success rate so far."""
    scalars = {}
    for place, name in enumerate(genetics.approaches):
        scalars[f"genetic/share/{name}"] = slots[place] / sum(slots)
        scalars[f"genetic/success/{name}"] = successes[place] / max(tries[place], 1)
    return scalars
