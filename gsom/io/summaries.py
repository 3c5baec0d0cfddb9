"""A model file holds what `gsom info` says of it, so that this can be read without waiting for torch.

Loading passes over the summaries, so a model that is changed and saved again carries no stale one.
"""

from gsom import __version__
from gsom.atomic import PathLike
from gsom.io.model_file import read_model


def summary_name(n_clusters: int | None, min_size: float | None) -> str:
    """Another version may say other things, so it does not find these."""
    return f"{__version__} {n_clusters or 0} {float(min_size or 0)}"


def saved_summary(path: PathLike, n_clusters: int | None, min_size: float | None) -> dict[str, str] | None:
    """None unless this version of gsom left one in the file for these clusters."""
    summaries = read_model(path).get("summary")
    found = summaries.get(summary_name(n_clusters, min_size)) if isinstance(summaries, dict) else None
    return {str(name): str(fact) for name, fact in found.items()} if isinstance(found, dict) else None
