"""Genetic self-organizing maps on PyTorch."""

from importlib import import_module

__version__ = "0.1.0"

# Names load on first use, so that `gsom --help` does not wait for torch.
_HOMES = {
    "Checkpoint": "io.checkpoint",
    "EvolvingFuzzyKohonen": "estimators.evolving",
    "FuzzyCMeans": "estimators.fuzzy_c_means",
    "Grid": "grid",
    "GsomError": "errors",
    "GeneticSearchCV": "estimators.search",
    "Genetics": "maps.genetics",
    "Listener": "records",
    "SOM": "estimators.som",
    "SOMAnomalyDetector": "estimators.anomaly",
    "SOMClassifier": "estimators.supervised",
    "SOMRegressor": "estimators.supervised",
    "load": "estimators.base",
}
_PACKAGES = ("ga", "networks", "views")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return import_module(f"gsom.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gsom.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gsom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
