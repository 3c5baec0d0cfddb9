"""How unusual a row is for a map of normal rows, and which features make it so."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.grid import CPU, Grid
from gsom.kernels.search import Codebook, Query, distances, search
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch

_LANDMARKS = 1024
# The best of those tried on network traffic; on five other sets they move the AUC by under 0.01.
_NEARBY, _REMOTENESS = 0.05, 0.25
_FEWEST_ROWS = 2


@dataclass(frozen=True)
class AnomalyScore:
    """A row's distance to its winner, joined with how remote that winner is from the bulk of the rows.

    A few odd training rows get a neuron of their own, which by distance alone would make their like normal.
    For the same reason, a neuron of a single row wins none here.

    Attributes:
        remoteness: `(neurons,)` mean distance to the nearest twentieth of the rows, scaled down.
        unit: `(neurons,)` what each neuron's distances are divided by; 0 for one that takes no part.
    """

    fitted: FittedMap
    remoteness: Tensor
    unit: Tensor
    _ready: dict[torch.device, Codebook] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, fitted: FittedMap, per_neuron: bool) -> "AnomalyScore":
        """With `per_neuron`, a distance counts in units of the winner's activation threshold instead."""
        if not per_neuron:
            weights = fitted.on(CPU)[0].weights
            remoteness = torch.cat([apart.mean(1) for apart, _ in _nearest_landmarks(fitted, weights)])
            return cls(fitted, _REMOTENESS * remoteness, _well_founded(fitted.hits).double())
        assert fitted.thresholds is not None
        reach = fitted.thresholds.nan_to_num()
        reach = (2 * reach).sqrt() if fitted.metric.name == "cosine" else reach
        # A neuron that sits on its only row has a threshold of 0, which any fresh row would pass by far.
        typical = float(fitted.hits @ reach / fitted.hits.sum()) or 1.0
        return cls(
            fitted, torch.zeros_like(reach), reach.clamp_min(typical / 2) / typical * (fitted.hits > 0)
        )

    def _codebook(self, device: torch.device) -> Codebook:
        if device not in self._ready:
            kept = self.unit.nonzero()[:, 0].to(device)
            self._ready[device] = replace(self.fitted.on(device)[0], kept=kept, packed={})
        return self._ready[device]

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_ready": {}}  # a pickle must open without a GPU

    def measure(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`(rows,)` anomaly score, infinite with nothing to compare, and how many features were compared."""
        device = batch.values.device
        codebook = self._codebook(device)
        neuron, distance = (part[:, 0] for part in search(batch.values, codebook, Query.BMU, batch.missing))
        found = torch.hypot(distance, self.remoteness.to(device)[neuron]) / self.unit.to(device)[neuron]
        counted = codebook.metric.stretch > 0
        compared = (
            (counted & ~batch.values.isnan()).sum(1) if batch.missing else counted.sum().expand(len(found))
        )
        return found, compared

    def shares(self, batch: Batch) -> Tensor:
        """`(rows, features)` part that each feature plays; 0 for a missing value."""
        device = batch.values.device
        codebook = self._codebook(device)
        neuron = search(batch.values, codebook, Query.BMU, batch.missing).neuron[:, 0]
        offsets = (batch.values - codebook.weights[neuron]).abs_()
        if self.remoteness.any():
            bmus, place = neuron.cpu().unique(return_inverse=True)
            weights = self.fitted.on(CPU)[0].weights
            nearby = torch.cat([landmarks for _, landmarks in _nearest_landmarks(self.fitted, weights[bmus])])
            away = weights[bmus] - torch.nn.functional.embedding_bag(nearby, weights, mode="mean")
            offsets = offsets.hypot(_REMOTENESS * away[place].to(device))
        return (offsets * codebook.metric.stretch).nan_to_num_()


def _well_founded(hits: Tensor) -> Tensor:
    """The neurons of enough rows or, if those would hold less than half of all rows, the heavier half."""
    ordered = hits[hits > 0].sort().values
    middle = ordered[torch.searchsorted(ordered.cumsum(0), ordered.sum() / 2)]
    return hits >= middle.clamp_max(_FEWEST_ROWS * ordered[0].clamp_max(1))


def _nearest_landmarks(fitted: FittedMap, points: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Chunk by chunk, the distances and numbers of the neurons that hold the rows nearest to `points`."""
    codebook, _ = fitted.on(CPU)
    shares = (torch.arange(_LANDMARKS) + 0.5) / _LANDMARKS
    landmarks = torch.searchsorted(fitted.hits.cumsum(0) / fitted.hits.sum(), shares.double())
    different, place = landmarks.unique(return_inverse=True)
    among = Codebook(codebook.weights[different], Grid(1, len(different)), codebook.metric)
    for part in points.split(chunk_rows(_LANDMARKS)):
        apart, which = distances(part, among, False)[:, place].topk(int(_NEARBY * _LANDMARKS), largest=False)
        yield apart, landmarks[which]
