"""What follows from centres, widths and a membership function: the answers for any rows."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.fuzzy import c_means
from gsom.fuzzy.membership import MembershipFunction
from gsom.fuzzy.rows import usable_weight
from gsom.kernels.fuzzy import memberships, squared_distances


@dataclass(frozen=True)
class Partition:
    """Fuzzy clusters on one device. A table may be anywhere, and its answers come back to it as float64."""

    centres: Tensor  # (clusters, features), in the input's units
    widths: Tensor  # (clusters,), in those of distances
    ids: Tensor  # (clusters,)
    function: MembershipFunction
    units: Tensor | None = None  # (features,): what each is divided by before distances are taken

    def nearest(self, table: Tensor) -> Tensor:
        def finish(distances: Tensor) -> Tensor:
            least, cluster = distances.min(1)
            return self.ids[cluster].masked_fill_(least.isnan(), -1)

        return self._answer(table, finish)

    def memberships(self, table: Tensor) -> Tensor:
        return self._answer(table, lambda distances: memberships(distances, self.function.fuzzifier))

    def typicality(self, table: Tensor) -> Tensor:
        return self._answer(table, lambda distances: self.function.of_distances(distances, self.widths))

    def distances(self, table: Tensor) -> Tensor:
        return self._answer(table, torch.sqrt)

    def mean_squared_distance(self, table: Tensor) -> float:
        return float(self._answer(table, lambda distances: distances.amin(1)).nanmean())

    def validity(self, table: Tensor, missing: bool) -> c_means.Validity:
        weight, centres = usable_weight(table, None) if missing else None, self._scaled(self.centres)
        return c_means.solve(self._scaled(table), weight, centres, self.function.fuzzifier, steps=0).validity

    def _scaled(self, rows: Tensor) -> Tensor:
        return rows if self.units is None else rows / self.units.to(rows.device)

    def _answer(self, table: Tensor, finish: Callable[[Tensor], Tensor]) -> Tensor:
        """`finish` gets the `(rows, clusters)` squared distances of a chunk."""
        centres, whole = self._scaled(self.centres), None
        step = chunk_rows(max(centres.shape), cuda=centres.is_cuda, cached=True)
        for number, rows in enumerate(table.split(step)):
            part = finish(squared_distances(self._scaled(rows.to(centres.device)), centres))
            if whole is None:
                whole = part.new_empty(len(table), *part.shape[1:], device=table.device)
            whole[number * step : (number + 1) * step] = part
        assert whole is not None
        return whole
