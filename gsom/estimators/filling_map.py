"""How a trained map fills gaps."""

from typing import Any

import torch
from torch import Tensor

from gsom.estimators.inputs import like_input, scan
from gsom.estimators.trained_map import TrainedMap
from gsom.grid import Grid
from gsom.kernels.search import Codebook, Wanted, distances, search
from gsom.maps.rows import Batch

_MOST_NEURONS = 1024
_SOFTNESS = 1.5  # on eleven real sets the best lay between 0.5 and 3


class FillingMap(TrainedMap):
    """The winner alone would be a guess at one row; the mean of all likely neurons errs less."""

    def impute(self, X: Any) -> Any:
        """A copy of X with gaps filled from the neurons near each row; an empty row takes the mean."""
        table = self._table(X)
        scan(table, getattr(self, "feature_names_in_", None))
        filled = table.clone() if table.is_floating_point() else table.double()
        if (holed := filled.isnan().any(1)).any():
            rows = filled[holed]
            guesses = self._rows(rows).gather(self._expected, _MOST_NEURONS + table.shape[1])[0]
            filled[holed] = torch.where(rows.isnan(), guesses.to(rows), rows)
        if hasattr(X, "iloc"):
            return type(X)(filled.numpy(), index=X.index, columns=X.columns)
        return like_input(filled, X)

    def _expected(self, batch: Batch) -> list[Tensor]:
        """`(rows, features)` mean of the neurons, each as likely as its hits and its nearness make it."""
        fitted, device = self._map, batch.values.device
        codebook, space = fitted.on(device)
        hits = (fitted.hits if fitted.hits.any() else fitted.hits + 1).to(device)
        # On a large map every few neurons stand for the rest, and the winner is added to them.
        alive = hits.nonzero()[:, 0]
        stride = -(-len(alive) // _MOST_NEURONS)
        some = alive[::stride]
        winner, nearest = search(batch.values, codebook, Wanted.WINNER, True)
        among = Codebook(codebook.weights[some], Grid(1, len(some)), codebook.ruler)
        excess = distances(batch.values, among, True).square_().sub_(nearest.square()).clamp_min_(0)
        likely = excess.div_(-self._width(batch, nearest)).nan_to_num_().exp_().mul_(stride * hits[some])
        own = (hits[winner] * ~torch.isin(winner, some)).add_(1e-100)  # never all zero

        def blend(values: Tensor) -> Tensor:
            origin = values[some[0]]  # so that a constant comes back exactly
            pulls = likely @ (values[some] - origin) + own * (values[winner[:, 0]] - origin)
            return origin + pulls / (likely.sum(1, keepdim=True) + own)

        if space.on_sphere:
            # Neurons hold a direction only, so the row's own cells give the size.
            direction, known = blend(codebook.weights), batch.given - space.centre
            size = codebook.ruler.length(known) / codebook.ruler.length(direction.where(~known.isnan(), 0))
            found = space.centre + size[:, None] * direction
        else:
            found = blend(fitted.means.to(device))
        return [found.where((winner >= 0) & found.isfinite(), hits @ fitted.means.to(device) / hits.sum())]

    def _width(self, batch: Batch, nearest: Tensor) -> Tensor:
        """How much squared distances vary by chance: their size over the root of the features compared."""
        space = self._map.on(nearest.device)[1]
        error = self.history_[-1]["quantization_error"] if self.history_ else 0.0
        noise = nearest.square() + (2 * error if space.metric == "cosine" else error**2)
        return _SOFTNESS * noise / (~batch.values.isnan() & (space.feature_weights > 0)).sum(1, True).sqrt()
