"""The clusters of a trained map."""

from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from gsom.errors import require_count
from gsom.estimators.filling_map import FillingMap
from gsom.estimators.inputs import like_input
from gsom.maps.clusters import hierarchy, profiles


class ClusteredMap(FillingMap):
    """Clusters come from what the model holds, so they need no training data."""

    def clusters(self, n_clusters: int | None = None) -> np.ndarray:
        """`(neurons,)` clusters, each connected on the grid; 0 is the largest. None chooses the count."""
        check_is_fitted(self)
        if n_clusters is not None:
            require_count("n_clusters", n_clusters, 1, self.grid_.size)
        known = getattr(self, "_hierarchy", None)
        if known is None or known[0] is not self._map:
            known = self._hierarchy = self._map, hierarchy(self._map)
        return known[1].cut(n_clusters)

    def predict_cluster(self, X: Any, n_clusters: int | None = None) -> Any:
        """The cluster of each row; -1 for a row with nothing to compare."""
        cluster = torch.from_numpy(np.append(self.clusters(n_clusters), -1))
        winners = self._winners(self._table(X))
        return like_input(cluster.to(winners.device)[winners], X)

    def cluster_profiles(self, n_clusters: int | None = None) -> dict[str, np.ndarray]:
        """What the training rows of each cluster are like.

        "rows" is `(clusters,)`, their weight. "mean" and "contrast" are `(clusters, features)`: their mean in
        the input's units, and how many standard deviations that lies from the overall mean.
        """
        cluster = self.clusters(n_clusters)
        return profiles(self._map, cluster)
