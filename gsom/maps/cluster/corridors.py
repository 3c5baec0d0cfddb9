"""Makes every cluster one piece on the grid, while as few rows as possible change cluster.

A flat map cannot always keep a cluster together: of two linked rings, one has to cross the other.
"""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from gsom.grid import Grid

_MOST_CORRIDORS = 12
_ROUTES = 4


def touching_pairs(grid: Grid) -> np.ndarray:
    """`(pairs, 2)` adjacent neurons, each pair once."""
    around = grid.neighbours().numpy()
    neuron, slot = np.nonzero(around > np.arange(grid.size)[:, None])
    return np.stack([neuron, around[neuron, slot]], 1)


def linked_groups(pairs: np.ndarray, size: int) -> np.ndarray:
    """`(size,)` number of the group that `pairs` link each item into."""
    return connected_components(_graph(pairs, np.ones(len(pairs)), size), directed=False)[1]


class Corridors:
    """Mends clusters on one grid, whose neurons have a positive `mass`."""

    def __init__(self, grid: Grid, mass: np.ndarray) -> None:
        self._pairs, self._mass = touching_pairs(grid), mass
        self._steps = np.concatenate([self._pairs, self._pairs[:, ::-1]])
        degree = np.bincount(self._pairs.ravel(), minlength=grid.size)
        self._inland = degree == degree.max()

    def mend(self, wanted: np.ndarray) -> np.ndarray:
        """Each stray piece gets a corridor to its cluster or, if that moves more rows, joins a neighbour."""
        cluster, (piece, stray) = wanted, self._pieces(wanted)
        loss, weight = self._mass[stray].sum(), np.bincount(piece, self._mass * stray)
        for number in np.argsort(-weight, kind="stable")[: min(np.count_nonzero(weight), _MOST_CORRIDORS)]:
            own = wanted[piece == number][0]
            source = np.flatnonzero((piece == number) & stray & (cluster == own))
            for route in self._routes(source, cluster == own, stray) if len(source) else ():
                tried = cluster.copy()
                tried[route] = own
                left = self._pieces(tried)[1]
                lost = self._mass[left | (tried != wanted)].sum()
                if lost < loss and np.bincount(tried, minlength=wanted.max() + 1).all():
                    cluster, stray, loss = tried, left, lost
                    if not stray[source].any() and not (left & (weight[piece] == 0)).any():
                        break
        return self._absorb(cluster, stray)

    def _pieces(self, cluster: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each neuron's connected piece, and whether that is a stray: not the heaviest of its cluster."""
        first, second = self._pairs.T
        piece = linked_groups(self._pairs[cluster[first] == cluster[second]], len(cluster))
        owner = np.zeros(piece.max() + 1, np.int64)
        owner[piece] = cluster
        order = np.argsort(-np.bincount(piece, self._mass), kind="stable")
        main = order[np.unique(owner[order], return_index=True)[1]]
        return piece, piece != main[cluster]

    def _routes(self, source: np.ndarray, own: np.ndarray, stray: np.ndarray) -> list[np.ndarray]:
        """Light paths from `source` to its cluster's main piece. The last keeps to the rim, to cut least."""
        toll, home, routes = self._mass * np.where(own, 1e-9, 1), np.flatnonzero(own & ~stray), []
        for attempt in range(_ROUTES):
            dearer = np.where(self._inland & ~own, 1e3, 1) if attempt == _ROUTES - 1 else 1
            graph = _graph(self._steps, (toll * dearer)[self._steps[:, 1]], len(toll))
            cost, before, _ = dijkstra(graph, indices=source, return_predecessors=True, min_only=True)
            route = [home[cost[home].argmin()]]
            while before[route[-1]] >= 0:
                route.append(before[route[-1]])
            routes.append(np.array(route))
            toll[route] *= 4
        return routes

    def _absorb(self, cluster: np.ndarray, stray: np.ndarray) -> np.ndarray:
        """Stray neurons take the cluster of the nearest neuron on the grid that is not one."""
        if not stray.any():
            return cluster
        graph = _graph(self._steps, np.ones(len(self._steps)), len(cluster))
        settled = np.flatnonzero(~stray)
        return cluster[dijkstra(graph, indices=settled, return_predecessors=True, min_only=True)[2]]


def _graph(steps: np.ndarray, lengths: np.ndarray, size: int) -> csr_array:
    return coo_array((lengths, tuple(steps.T.astype(np.int32))), shape=(size, size)).tocsr()
