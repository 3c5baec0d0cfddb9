"""`gsom info`."""

from gsom.cli import options
from gsom.cli.messages import say_facts


def info(
    model_file: options.Model, clusters: options.Clusters = None, min_size: options.MinSize = None
) -> None:
    """Describe a model and its clusters."""
    from gsom.workflows.summary import saved_summary, summary

    saved = None if clusters or min_size else saved_summary(model_file)
    say_facts(saved or summary(options.open_model(model_file, "auto"), clusters, min_size))
