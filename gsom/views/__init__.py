"""TensorBoard, the progress bar, plots and the HTML report."""

from importlib import import_module

# Names load on first use, so that logging a run does not wait for matplotlib.
_HOMES = {
    "ProgressBar": "progress",
    "TensorBoard": "tensorboard",
    "plot_clusters": "plots",
    "plot_component": "plots",
    "plot_components": "plots",
    "plot_history": "plots",
    "plot_hits": "plots",
    "plot_labels": "plots",
    "plot_overview": "plots",
    "plot_u_matrix": "plots",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"gsom.views.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gsom.views' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
