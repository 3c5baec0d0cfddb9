"""The leaves of the rows' tree, and the tree itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gsom.maps.cluster.graph import Graph, between_groups, coarsen
from gsom.maps.cluster.points import Points, group_means
from gsom.maps.cluster.valleys import Side


class Patches:
    """A few hundred small groups of points, which are the leaves of the tree."""

    def __init__(self, points: Points, graph: Graph) -> None:
        self.patch = coarsen(graph.links)
        self.members, self.mass = np.bincount(self.patch), np.bincount(self.patch, points.say)
        self.links = between_groups(graph.links, self.patch, len(self.mass)).toarray()
        self.volume = self.links.sum(1)
        self.link_count = np.bincount(self.patch, graph.degree)
        self.centres = group_means(points.at, points.say, self.patch)
        self._points = np.split(self.patch.argsort(kind="stable"), self.members.cumsum()[:-1])
        self._columns = points.at, points.say, np.log(graph.radius)

    def side(self, some: Sequence[int] | np.ndarray) -> Side:
        index = np.concatenate([self._points[patch] for patch in some])
        at, mass, sparsity = (column[index] for column in self._columns)
        return Side(at, mass, sparsity, self.centres[some])


class PatchTree(NamedTuple):
    """The `(joins, 2)` children of each join, numbered on from the patches, and its `(joins,)` evidence."""

    children: np.ndarray
    evidence: np.ndarray

    def leaves(self) -> list[list[int]]:
        """The patches under each node."""
        under = [[patch] for patch in range(len(self.children) + 1)]
        for one, other in self.children.tolist():
            under.append(under[one] + under[other])
        return under
