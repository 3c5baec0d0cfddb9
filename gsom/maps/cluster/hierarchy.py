"""The names that the estimator imports."""

from functools import partial
from types import SimpleNamespace

from gsom.maps.cluster.clustering import clusters
from gsom.maps.cluster.profiles import profiles
from gsom.maps.fitted import FittedMap

__all__ = ["hierarchy", "profiles"]


def hierarchy(fitted: FittedMap) -> SimpleNamespace:
    return SimpleNamespace(cut=partial(clusters, fitted))
