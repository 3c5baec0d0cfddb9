"""`gsom info`."""

from gsom.cli import options
from gsom.cli.messages import say_facts


def info(model_file: options.Model, clusters: options.Clusters = None) -> None:
    """Describe a model and its clusters."""
    model = options.open_model(model_file, "auto")

    from gsom.workflows.report import cluster_facts, facts, setting_facts, training_facts

    say_facts(
        {**facts(model), **setting_facts(model), **training_facts(model), **cluster_facts(model, clusters)}
    )
