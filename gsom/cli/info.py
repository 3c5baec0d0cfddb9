"""`gsom info`."""

from gsom.cli import options
from gsom.cli.messages import say_facts


def info(
    model_file: options.Model, clusters: options.Clusters = None, min_size: options.MinSize = None
) -> None:
    """Describe a model and its clusters."""
    model = options.open_model(model_file, "auto")

    from gsom.views import facts

    found = facts.facts(model) | facts.setting_facts(model) | facts.training_facts(model)
    found |= facts.count_facts(model, "--clusters 5", min_size)
    say_facts(found | facts.cluster_facts(model, clusters, min_size))
