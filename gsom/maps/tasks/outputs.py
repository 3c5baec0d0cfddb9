"""What each neuron answers, learnt from the labels of the rows that it won."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError
from gsom.grid import CPU
from gsom.kernels.search import Query, search
from gsom.maps.fitted import FittedMap
from gsom.maps.rows import Batch, Rows
from gsom.maps.tasks.nearest import nearest_neurons
from gsom.maps.tasks.readout import Readout

_LINKS = 6  # near neurons that a label can pass to
_PRIOR = 0.25  # in rows: it keeps a probability off 0 and 1, and is too light to outvote a row


@dataclass(frozen=True)
class Labels:
    """The labels of this rank's `rows`. All tensors are on the CPU.

    Attributes:
        given: `(rows,)` class numbers, or `(rows, outputs)` values.
        weight: `(rows, 1)` weight of each row's label, 0 where it has none; or a column for each output.
        classes: How many classes there are; 0 for values.
    """

    rows: Rows
    given: Tensor
    weight: Tensor
    classes: int = 0

    @property
    def outputs(self) -> int:
        return self.classes or self.given.shape[1]

    def counted(self) -> Tensor:
        """The numbers of the rows that have a label."""
        return self.weight.any(1).nonzero()[:, 0]

    def without(self, index: Tensor) -> Labels:
        return replace(self, weight=self.weight.index_fill(0, index, 0))

    def batch(self, index: Tensor) -> Batch:
        """Some rows. An empty shard has one row that counts for nothing."""
        if not len(index):
            return self.rows.batch_of(self.rows.table[:1], torch.zeros(1, dtype=torch.float64))
        return self.rows.batch_of(self.rows.table[index], self.weight[index].amax(1))

    def targets(self, index: Tensor) -> Tensor:
        """`(rows, outputs)` right answers for some rows."""
        if not self.classes:
            return self.given[index]
        return torch.nn.functional.one_hot(self.given[index], self.classes).double()

    def by_neuron(self, bmus: Tensor, neurons: int) -> tuple[Tensor, Tensor]:
        """Over all ranks, the `(neurons, outputs)` sums of the labels that neurons won, and their mass."""
        line, lines = bmus[: len(self.given)].cpu() + 1, neurons + 1
        mass = self.weight.new_zeros(lines, self.weight.shape[1]).index_add_(0, line, self.weight)
        sums = self.weight.new_zeros(lines, self.outputs)
        if self.classes:
            sums.view(-1).index_add_(0, line * self.classes + self.given, self.weight[:, 0])
        else:
            sums.index_add_(0, line, self.given * self.weight)
        return self.rows.group.all_reduce(sums[1:]), self.rows.group.all_reduce(mass[1:])


def bmu_readout(fitted: FittedMap, sums: Tensor, mass: Tensor, classes: bool) -> Readout:
    """The readout in which the BMU alone answers. A neuron without labels holds those of its `stand_ins`."""
    if not mass.any(0).all():
        raise InputError("y has no label for any row of X that has a value")
    one_row = float(mass[mass > 0].min().clamp_max(1))
    sources = torch.stack([stand_ins(fitted, taught) for taught in (mass > 0).T], 1)
    values = (sums / mass).gather(0, sources.expand_as(sums))
    # What a neuron has only heard counts for less than a row, and for nothing if it has no rows at all.
    heard = torch.where(fitted.hits > 0, 0.5, 1e-6).double()[:, None] * one_row
    return Readout(
        fitted,
        torch.cat([values, sums.sum(0, True) / mass.sum(0, True)]),
        torch.cat([mass.where(mass > 0, heard), mass.sum(0, True)]),
        prior=_PRIOR * one_row * classes,
    )


def stand_ins(fitted: FittedMap, taught: Tensor) -> Tensor:
    """`(neurons,)`: each neuron itself if it is `taught`, and else the taught one that is nearest.

    Among neurons that won rows, nearness is along short links between them, so that a few labels spread
    through the unlabelled rows of their own cloud before they cross to another.
    """
    source = torch.arange(len(taught))
    if taught.all():
        return source
    codebook = fitted.on(CPU)[0]
    only_taught = replace(codebook, kept=source[taught], packed={})
    source[~taught] = search(codebook.weights[~taught], only_taught, Query.BMU, False).neuron[:, 0]
    if (~taught & (fitted.hits > 0)).any():
        from scipy.sparse import csr_matrix
        from scipy.sparse.csgraph import dijkstra

        count = min(_LINKS + 1, len(taught))
        other, apart = (part.numpy() for part in nearest_neurons(codebook.weights, codebook, count, False))
        cost = np.square(apart) + np.finfo(float).tiny  # a cost of 0 would be no link
        links = csr_matrix(
            (cost.ravel(), other.ravel(), np.arange(0, other.size + 1, count)), (len(other),) * 2
        )
        alive = np.flatnonzero((fitted.hits > 0) | taught)
        starts = np.flatnonzero(taught.numpy()[alive])
        reached = dijkstra(links[alive][:, alive], False, starts, True, min_only=True)[2]
        source.numpy()[alive[reached >= 0]] = alive[reached[reached >= 0]]
    return source
