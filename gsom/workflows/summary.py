"""What is said of a model as a whole. Its file may hold a copy, which is read without waiting for torch."""

from typing import Any

from gsom import __version__
from gsom.atomic import PathLike
from gsom.io.model_file import read_model, write_model


def summary(model: Any, n_clusters: int | None = None, min_size: int | None = None) -> dict[str, str]:
    """Its features, settings, quality and clusters."""
    from gsom.views import facts

    found = facts.facts(model) | facts.setting_facts(model) | facts.training_facts(model)
    found |= facts.count_facts(model, "--clusters 5", min_size)
    return found | facts.cluster_facts(model, n_clusters, min_size)


def save_with_summary(model: Any, path: PathLike) -> None:
    """Loading passes over the summary, so a model that is changed and saved again carries no stale one."""
    from gsom.estimators.base import from_tree
    from gsom.views.facts import setting_facts

    tree = model.to_tree()
    saved_settings = setting_facts(from_tree({**tree, "state": None}))
    write_model(path, {**tree, "summary": {__version__: summary(model) | saved_settings}})


def saved_summary(path: PathLike) -> dict[str, str] | None:
    """None unless this version of gsom left one in the file."""
    versions = read_model(path).get("summary")
    found = versions.get(__version__) if isinstance(versions, dict) else None
    return {str(name): str(fact) for name, fact in found.items()} if isinstance(found, dict) else None
