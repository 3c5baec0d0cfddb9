"""What the evolving layer keeps of rows that it has forgotten: where they lay, and the retired clusters."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gsom.fuzzy.micro_clusters import cheapest, mass_of, separations, squared_distances, subtrees, ward
from gsom.kernels.stream import CENTRE, MASS, nearest, pool

CENSUS_SIZE, MOST_RETIRED = 128, 256
_SAME_PLACE = 1.0  # a cluster this near a retired one, in their summed deviations, has returned


class History(NamedTuple):
    census: np.ndarray  # (places, 3, features): moments of all rows so far. They never fade
    retired: np.ndarray  # (retired, 3, features): the last moments of each, oldest first
    retired_ids: np.ndarray  # (retired,)

    @classmethod
    def of(cls, census: np.ndarray) -> History:
        return cls(census, census[:0], np.zeros(0, np.int64))

    def counting(self, moments: np.ndarray, rows: np.ndarray, centres: np.ndarray) -> History:
        """With so many more `rows` at each micro-cluster. `centres` only divide up the work of merging."""
        census = np.concatenate((self.census, _places(moments, rows)))
        if len(census) > 2 * (size := CENSUS_SIZE + len(centres)):
            forest = ward(census, nearest(census[:, CENTRE], centres))
            costs = np.where(forest.into == np.arange(len(census)), np.inf, forest.cost)
            groups, firsts = subtrees(forest.into, cheapest(costs, len(census) - size))
            census = pool(census, groups, len(firsts))
        return self._replace(census=census)

    def shares(
        self, moments: np.ndarray, rows: np.ndarray, centres: np.ndarray, widths: np.ndarray, limit: float
    ) -> np.ndarray:
        """`(clusters,)`: the share of all rows, `rows` more at each micro-cluster, that lie in each.

        Rows past `limit` widths are in none if a retired cluster is nearer, or if they lie far beyond.
        """
        census = np.concatenate((self.census, _places(moments, rows)))
        distances = squared_distances(census[:, CENTRE], centres)
        owners, least, mass = distances.argmin(1), distances.min(1), mass_of(census)
        reach = (limit * widths + 1e-24 * np.square(centres).sum(1))[owners]
        inside = least <= 3 * reach
        if len(self.retired):
            to_retired = squared_distances(census[:, CENTRE], self.retired[:, CENTRE]).min(1)
            inside &= (least <= reach) | (least <= to_retired)
        return np.bincount(owners, mass * inside, len(centres)) / mass.sum()

    def retiring(self, clusters: np.ndarray, ids: np.ndarray) -> History:
        return self._replace(
            retired=np.concatenate((self.retired, clusters))[-MOST_RETIRED:],
            retired_ids=np.concatenate((self.retired_ids, ids))[-MOST_RETIRED:],
        )

    def returning(self, clusters: np.ndarray) -> tuple[History, np.ndarray]:
        """The retired ID that each new cluster gets back, or -1; and the history without those."""
        ids = np.full(len(clusters), -1)
        if not (len(clusters) and len(self.retired)):
            return self, ids
        closeness = np.maximum(_SAME_PLACE - separations(clusters, self.retired), 0)
        new, old = linear_sum_assignment(closeness, maximize=True)
        new, old = (side[closeness[new, old] > 0] for side in (new, old))
        ids[new] = self.retired_ids[old]
        return History(self.census, *(np.delete(part, old, 0) for part in self[1:])), ids


def _places(moments: np.ndarray, rows: np.ndarray) -> np.ndarray:
    places = moments[rows > 1e-9] * np.array([0, 1, 0])[:, None]
    places[:, MASS] = rows[rows > 1e-9, None]
    return places
