"""The figures of a run. They are worked out for many generations at once, so a generation pays nothing."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from gsom.callbacks import Record
from gsom.ga.draws import generations_at_once
from gsom.ga.encodings import Encoding, Reals
from gsom.ga.result import FIGURES

_DIVERSITY_SAMPLE = 256


def diversity(chromosomes: Tensor, encoding: Encoding) -> Tensor:
    """How varied each population `(..., population, length)` is, `(...)`: 0 for clones, about 1 at random.

    It is the mean over genes of their standard deviation, as a share of that of a uniform draw. A
    population of more than 256 is judged by 256 evenly spaced chromosomes.
    """
    sample = chromosomes[..., :: math.ceil(chromosomes.shape[-2] / _DIVERSITY_SAMPLE), :]
    if not isinstance(encoding, Reals):
        ones = sample.mean(-2, dtype=torch.float32)
        return 2 * (ones * (1 - ones)).sqrt().mean(-1)
    span, lowest, _ = encoding.limits(sample.device)
    return math.sqrt(12) * ((sample - lowest) / span).nan_to_num_(0).std(-2, correction=0).mean(-1)


class Tracker:
    """Keeps the best so far and the history of `(searches,)` runs, and tells the listeners."""

    def __init__(self, encoding: Encoding, tell: Callable[[Record], None] | None) -> None:
        self.generations = 0
        self.history: dict[str, list[Tensor]] = {name: [] for name in FIGURES}
        self._encoding, self._tell = encoding, tell
        self._champion: Tensor | None = None
        self._pending: list[tuple[Tensor, Tensor, Tensor]] = []
        self._diversities: list[Tensor] = []

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Go on from an earlier run's `state`."""
        self.generations = len(state["best"])
        self.history = {name: list(state[name].reshape(self.generations, -1)) for name in FIGURES}
        self._champion = state["champion"].reshape(-1, 1, self._encoding.length)

    def add(self, pool: Tensor, scores: Tensor, top: Tensor, elite: Tensor) -> None:
        """Note a generation, with the scores `top` and the chromosomes `elite` of its fittest, best first."""
        if len(self._pending) >= generations_at_once(scores.numel() + elite.numel(), scores.device):
            self._fold()
        self.generations += 1
        self._pending.append((scores, top, elite))
        if self._tell:
            self._diversities.append(diversity(pool, self._encoding).mean())

    def best(self, ago: int = 0) -> Tensor:
        """`(searches,)`: the best fitness so far, as it stood `ago` generations back."""
        self._fold()
        return self.history["best"][-1 - ago]

    def state(self, searches: tuple[int, ...]) -> dict[str, Tensor]:
        """The history, `(generations, *searches)`, and the "champion", `(*searches, length)`."""
        self._fold()
        assert self._champion is not None
        history = {name: torch.stack(rows).view(-1, *searches) for name, rows in self.history.items()}
        return {**history, "champion": self._champion.reshape(*searches, -1)}

    def report(self, *, last: bool) -> None:
        """Tell the listeners of the generations since the last report, averaged over the searches."""
        if not (self._tell and self._diversities):
            return
        self._fold()
        count = len(self._diversities)
        figures = [torch.stack(self.history[name][-count:]).double().mean(1) for name in ("best", "mean")]
        rows = torch.stack([*figures, torch.stack(self._diversities).double()], dim=1).tolist()
        self._diversities = []
        for step, row in enumerate(rows, self.generations - count + 1):
            scalars = dict(zip(("best", "mean", "diversity"), row, strict=True))
            self._tell(Record(step, scalars, last=last and step == self.generations))

    def _fold(self) -> None:
        if not self._pending:
            return
        scores, tops, elites = (torch.stack(column) for column in zip(*self._pending, strict=True))
        self._pending = []
        tops, champions = tops[:, :, 0], elites[:, :, :1]
        if scores.is_floating_point():
            means = scores.double().nan_to_num_(math.nan, math.nan, math.nan).nanmean(2)
        else:
            means = scores.double().mean(2)
        candidates = tops
        if self._champion is not None:
            candidates = torch.cat([self.history["best"][-1][None], tops])
            champions = torch.cat([self._champion[None], champions])
        # The earliest of equals stays champion, however the generations are grouped.
        when = candidates.argmax(0).view(1, -1, 1, 1)
        self._champion = champions.take_along_dim(when, dim=0)[0]
        self.history["best"].extend(candidates.cummax(0).values[-len(tops) :])
        self.history["generation_best"].extend(tops.contiguous())
        self.history["mean"].extend(means)
