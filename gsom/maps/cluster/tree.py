"""The tree of a map's neurons, the evidence for each count of clusters, and the count that it chooses."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_NEXT_BEST = 3
_COUNTS_PAST_CHOSEN = 10


@dataclass(frozen=True, eq=False)
class ClusterTree:
    """How a map's neurons join into ever fewer clusters. `SOM.cluster_tree` gives it.

    The evidence at a join is in standard errors beyond what one blob shows by chance. Above 0 it speaks for
    a border. The evidence for a count is the sum over the joins that it undoes, and the most wins.

    Args:
        joins: `(neurons - 1, 2)`, in order: a neuron of each of two groups that become one.
        borders: `(neurons - 1,)` evidence for a border at each join.
        mass: `(neurons,)` weight of each neuron's rows.
        n_clusters: The chosen count. It is 1 if the rows show no more structure than a single blob.
        most: The most clusters that are all as large as the `min_size` that was asked for.

    Examples:
        >>> import gsom
        >>> from sklearn.datasets import make_blobs
        >>> tree = gsom.SOM().fit(make_blobs(600, 5, centers=4, random_state=0)[0]).cluster_tree()
        >>> tree.n_clusters, max(tree.evidence, key=tree.evidence.get)
        (4, 4)
    """

    joins: np.ndarray
    borders: np.ndarray
    mass: np.ndarray
    n_clusters: int
    most: int

    @property
    def evidence(self) -> dict[int, float]:
        """The evidence for each count from 1 to a few past the chosen one. One cluster has 0."""
        last = min(self.n_clusters + _COUNTS_PAST_CHOSEN, self.most)
        return dict(enumerate([0.0, *self.borders[::-1][: last - 1].cumsum().tolist()], 1))

    @property
    def next_best(self) -> tuple[int, ...]:
        """The three other counts with the most evidence, the best first."""
        evidence = self.evidence
        del evidence[self.n_clusters]
        return tuple(sorted(evidence, key=lambda count: -evidence[count])[:_NEXT_BEST])

    def summary(self, ask: str = "n_clusters=5") -> str:
        """Say in words what was found.

        Args:
            ask: How the reader asks for five segments.

        Returns:
            Two sentences.
        """
        if self.n_clusters == 1:
            return (
                "One cluster: the rows show no more structure than a single blob or a uniform cloud. "
                f"To cut them into segments anyway, give a count, as in {ask}."
            )
        evidence = self.evidence
        others = ", ".join(f"{count} ({evidence[count]:.1f})" for count in self.next_best)
        return (
            f"{self.n_clusters} clusters, with evidence {evidence[self.n_clusters]:.1f}, where one cluster "
            f"has 0. Next best: {others}."
        )

    def cut(self, count: int) -> np.ndarray:
        """Undo the last joins.

        Args:
            count: How many branches to leave.

        Returns:
            `(neurons,)` branch numbers; 0 has the most rows.
        """
        size = len(self.mass)
        first, second = self.joins[: size - count].T.astype(np.int32)
        joined = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
        return by_size(connected_components(joined, directed=False)[1], self.mass)

    def linkage(self, count: int) -> np.ndarray:
        """The top of the tree, as `scipy.cluster.hierarchy` takes it.

        Args:
            count: How many leaves. They are the branches of `cut(count)`.

        Returns:
            `(count - 1, 4)`: two nodes, the rank of their join, and the leaves under it.
        """
        children = children_of(self.cut(count)[self.joins[len(self.mass) - count :]])
        leaves = [1] * count
        for one, other in children:
            leaves.append(leaves[one] + leaves[other])
        return np.column_stack([children, np.arange(1.0, count), leaves[count:]])


def arrange(joins: np.ndarray, borders: np.ndarray, mass: np.ndarray, min_size: float) -> ClusterTree:
    """Keep the borders whose evidence adds up to the most, and move their joins to the end.

    A side that is lighter than `min_size` joins first, to the neuron that its join names.
    """
    children, weight = children_of(joins), mass.tolist()
    for one, other in children.tolist():
        weight.append(weight[one] + weight[other])
    lighter = np.array(weight)[children].min(1)
    large = lighter >= min_size
    real = large & (lighter > 0)  # dead neurons are no cluster, even above a border
    stage = large * (1 + real * supported(children, borders * real))
    order = stage.argsort(kind="stable")
    return ClusterTree(joins[order], borders[order], mass, 1 + int((stage == 2).sum()), 1 + int(large.sum()))


def supported(children: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """`(joins,)` mask of the top of a tree whose evidence adds up to the most."""
    size, pairs = len(children) + 1, children.tolist()
    support = [0.0] * size
    for (one, other), own in zip(pairs, evidence.tolist(), strict=True):
        support.append(max(0.0, support[one] + support[other] + own))
    for node in range(2 * size - 2, size - 1, -1):
        if not support[node]:
            one, other = pairs[node - size]
            support[one] = support[other] = 0.0
    return np.array(support[size:]) > 0


def children_of(joins: np.ndarray) -> np.ndarray:
    """`(joins, 2)` nodes, where leaves come first and each join makes the next node."""
    size = len(joins) + 1
    parent, children = list(range(2 * size - 1)), joins.tolist()
    for node, pair in enumerate(children, size):
        for side, top in enumerate(pair):
            while parent[top] != top:
                parent[top] = parent[parent[top]]
                top = parent[top]
            pair[side], parent[top] = top, node
    return np.array(children, np.int64).reshape(-1, 2)


def by_size(cluster: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from the heaviest."""
    return np.argsort(np.argsort(-np.bincount(cluster, mass), kind="stable"))[cluster]
