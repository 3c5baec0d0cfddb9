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
from gsom.maps.wild_values import quantiles

NEARBY = 0.05  # the share of the rows that a neuron is set beside when its remoteness is explained
_LANDMARKS = 1024
# A group of under this share of the training rows is too small to vouch for itself.
_SMALL_GROUP = (0.02, 0.03)
# Remoteness past this many times the distances' upper quartile counts by its logarithm. At 0.5 an odd
# class hides among the training rows. Far past 2, small harmless groups take all the alarms.
_KNEE = 1.6
_FEWEST_ROWS = 2
_WORST = 1e30  # finite, so that ranking metrics take the score of an empty row


@dataclass(frozen=True)
class AnomalyScore:
    """A row's distance to its BMU, joined with how remote that BMU is from the other rows.

    A few odd training rows get a neuron of their own, which by distance alone would make their like normal.
    For the same reason, a neuron of a single row wins none here.

    Attributes:
        map: The map whose neurons are searched.
        remoteness: `(neurons,)` how far each neuron lies from the other rows, in the units of a distance.
        unit: `(neurons,)` what each neuron's distances are divided by; 0 for one that is not searched.
        limits: `(features + 1,)` alarm limit for each count of features that a row can be compared on.
        nearby: The share of the rows that `shares` sets a neuron beside.
    """

    map: FittedMap
    remoteness: Tensor
    unit: Tensor
    limits: Tensor = field(default_factory=lambda: torch.empty(0))
    nearby: float = NEARBY
    _ready: dict[torch.device, Codebook] = field(default_factory=dict, init=False, repr=False)

    neighbours = 1  # how many of a row's nearest neurons `__call__` takes

    def __call__(self, neuron: Tensor, distance: Tensor, compared: Tensor) -> Tensor:
        """`(rows,)` scores as users get them: 0 is the most normal, and below -1 is an alarm.

        `neuron` and `distance` are `(rows, 1)`, and `compared` is `(rows,)` as from `compared_features`.
        """
        limit = self.limits.to(distance.device)[compared]
        return -(self.unusualness(neuron[:, 0], distance[:, 0]) / limit).clamp_max(_WORST)

    def unusualness(self, bmu: Tensor, distance: Tensor) -> Tensor:
        """`(rows,)` anomaly scores before the limit; infinite for a row with nothing to compare."""
        remoteness, unit = self.remoteness.to(bmu.device)[bmu], self.unit.to(bmu.device)[bmu]
        return (distance * distance + remoteness * remoteness).sqrt() / unit

    @classmethod
    def of(cls, fitted: FittedMap, sample: Batch) -> AnomalyScore:
        """The score for a map, given a `sample` of the rows that it was trained on."""
        scorer = cls(fitted, torch.zeros_like(fitted.hits), _well_founded(fitted.hits).double())
        bmu, distance = (part[:, 0].cpu() for part in scorer.match(sample))
        weight = torch.ones_like(distance) if sample.weight is None else sample.weight.cpu()
        bmu, distance, weight = (part[bmu >= 0] for part in (bmu, distance, weight))
        squares, mass = (torch.bincount(bmu, w, fitted.grid.size) for w in (weight * distance**2, weight))
        first, last = (round(share * _LANDMARKS) for share in _SMALL_GROUP)
        reach = torch.cat([apart[:, first:].mean(1) for apart, _ in _nearest_landmarks(fitted, last)])
        # A neuron's own rows already lie some way from it, which their distance tells.
        remoteness = (reach.square() - (squares / mass).nan_to_num_()).clamp_min_(0).sqrt_()
        knee = _KNEE * float(quantiles(distance[:, None], weight[:, None], torch.tensor([0.75])))
        return replace(scorer, remoteness=knee * torch.asinh(remoteness / knee)) if knee else scorer

    @classmethod
    def per_neuron(cls, fitted: FittedMap) -> AnomalyScore:
        """The score in which a distance counts in units of the BMU's activation threshold."""
        assert fitted.thresholds is not None
        reach = fitted.thresholds.nan_to_num()
        reach = (2 * reach).sqrt() if fitted.metric.name == "cosine" else reach
        # A neuron that sits on its only row has a threshold of 0, which any fresh row would pass by far.
        # One that holds a few scattered rows has a huge one, which would make all around it normal.
        typical = float(fitted.hits @ reach / fitted.hits.sum()) or 1.0
        return cls(
            fitted,
            torch.zeros_like(reach),
            reach.clamp(typical / 2, 4 * typical) / typical * (fitted.hits > 0),
        )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_ready": {}}  # a pickle must open without a GPU

    def codebook(self, device: torch.device) -> Codebook:
        """The neurons that are searched, prepared once."""
        if device not in self._ready:
            whole = self.map.on(device)[0]
            kept = self.unit.nonzero()[:, 0].to(device)
            self._ready[device] = whole if self.unit.all() else replace(whole, kept=kept, packed={})
        return self._ready[device]

    def match(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`(rows, 1)` BMUs and distances."""
        return search(batch.values, self.codebook(batch.values.device), Query.BMU, batch.missing)

    def compared_features(self, batch: Batch) -> Tensor:
        """`(rows,)` count of the features that have both a value and a weight."""
        counted = self.codebook(batch.values.device).metric.stretch > 0
        if batch.missing:
            return (counted & ~batch.values.isnan()).sum(1)
        return counted.sum().expand(len(batch.values))

    def shares(self, batch: Batch) -> Tensor:
        """`(rows, features)` part that each feature plays; 0 for a missing value."""
        device = batch.values.device
        codebook, bmu = self.codebook(device), self.match(batch)[0][:, 0]
        offsets = (batch.values - codebook.weights[bmu]).abs_()
        if self.remoteness.any():
            bmus, place = bmu.cpu().unique(return_inverse=True)
            weights = self.map.on(CPU)[0].weights
            found = _nearest_landmarks(self.map, int(self.nearby * _LANDMARKS), bmus)
            apart, nearby = map(torch.cat, zip(*found, strict=True))
            away = weights[bmus] - torch.nn.functional.embedding_bag(nearby, weights, mode="mean")
            away *= (self.remoteness[bmus] / apart.mean(1)).nan_to_num_(0, 0)[:, None]
            offsets = offsets.hypot(away[place].to(device))
        return (offsets * codebook.metric.stretch).nan_to_num_()


def _well_founded(hits: Tensor) -> Tensor:
    """The neurons of enough rows or, if those would hold less than half of all rows, the heavier half."""
    ordered = hits[hits > 0].sort().values
    middle = ordered[torch.searchsorted(ordered.cumsum(0), ordered.sum() / 2)]
    return hits >= middle.clamp_max(_FEWEST_ROWS * ordered[0].clamp_max(1))


def _nearest_landmarks(
    fitted: FittedMap, count: int, neurons: Tensor | slice = slice(None)
) -> Iterator[tuple[Tensor, Tensor]]:
    """Chunk by chunk, the distances and numbers of the `count` landmarks nearest to some neurons.

    Landmarks are neurons, some of them many times, that each stand for an equal share of the rows.
    """
    codebook, _ = fitted.on(CPU)
    shares = (torch.arange(_LANDMARKS, dtype=torch.float64) + 0.5) / _LANDMARKS
    landmarks = torch.searchsorted(fitted.hits.cumsum(0) / fitted.hits.sum(), shares)
    different, place = landmarks.unique(return_inverse=True)
    among = Codebook(codebook.weights[different], Grid(1, len(different)), codebook.metric)
    for part in codebook.weights[neurons].split(chunk_rows(_LANDMARKS)):
        nearest, which = distances(part, among, False)[:, place].topk(count, largest=False)
        yield nearest, landmarks[which]
