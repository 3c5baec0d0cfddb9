"""`gsom info`."""

from gsom.cli import options
from gsom.cli.messages import say_facts


def info(
    model_file: options.Model, clusters: options.Clusters = None, min_size: options.MinSize = None
) -> None:
    """Describe a model and its clusters."""
    from gsom.io.summaries import saved_summary

    if (found := saved_summary(model_file, clusters, min_size)) is None:
        from gsom.views.facts import summary

        found = summary(options.open_model(model_file, "auto"), clusters, min_size)
    say_facts(found)
