"""How a trained map fills gaps."""

from typing import Any

import torch
from torch import Tensor

from gsom.estimators.inputs import like_input, scan
from gsom.estimators.trained_map import TrainedMap
from gsom.kernels.search import distances
from gsom.maps.rows import Batch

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
            guesses = self._rows(rows).gather(self._expected, sum(self._map.weights.shape))[0]
            filled[holed] = torch.where(rows.isnan(), guesses.to(rows), rows)
        if hasattr(X, "iloc"):
            return type(X)(filled.numpy(), index=X.index, columns=X.columns)
        return like_input(filled, X)

    def _expected(self, batch: Batch) -> list[Tensor]:
        """`(rows, features)` mean of the neurons, each as likely as its hits and its nearness make it."""
        fitted, device = self._map, batch.values.device
        codebook, space = fitted.on(device)
        hits = fitted.hits if fitted.hits.any() else fitted.hits + 1
        squared = (
            distances(batch.values, codebook, True).square_().masked_fill_(hits.to(device) == 0, torch.inf)
        )
        nearest = squared.amin(1, keepdim=True)
        error = self.history_[-1]["quantization_error"] if self.history_ else 0.0
        noise = nearest + (2 * error if space.metric == "cosine" else error**2)
        # Squared distances vary by about their size over the root of the number of features compared.
        width = (
            _SOFTNESS
            * noise
            / (~batch.values.isnan() & (space.feature_weights > 0)).sum(1, keepdim=True).sqrt()
        )
        likely = squared.sub_(nearest).div_(-width).nan_to_num_().exp_().mul_(hits.to(device))
        likely /= likely.sum(1, keepdim=True)
        origin = fitted.means[hits.argmax()].to(device)
        mean = origin + likely @ (fitted.means.to(device) - origin)
        if not space.on_sphere:
            return [mean]
        # Neurons hold a direction only, so the row's own cells give the size.
        direction, known = likely @ codebook.weights, batch.given - space.centre
        size = codebook.ruler.length(known) / codebook.ruler.length(direction.where(~known.isnan(), 0))
        return [torch.where(size.isfinite()[:, None], space.centre + size[:, None] * direction, mean)]
