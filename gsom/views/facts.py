"""What the terminal and the page say about a model, as short facts by name."""

from typing import Any

from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from gsom.features.columns import listed
from gsom.features.encoder import reasons
from gsom.views.wording import counted, figure_text, percent_text, profile_text

_FEWEST_ROWS_TO_HOLD_OUT = 200


def recorded(model: Any, job: str) -> str | None:
    """The name of the "id" or "label" column of the file that the model was trained on."""
    table = getattr(model, "metadata_", {}).get("table")
    name = table.get(job) if isinstance(table, dict) else None
    return name if isinstance(name, str) else None


def facts(model: Any) -> dict[str, str]:
    som, encoder = getattr(model, "som_", model), model.encoder_
    found = {"Model": type(model).__name__}
    if hasattr(som, "grid_"):
        scaling = f"{som.scale_} scaling" if som.scale_ else "no scaling"
        found["Map"] = f"{grid_text(som)}, {som.metric} distance, {scaling}"
    unnamed = "unnamed" if encoder.shape is None else f"cells of {' x '.join(map(str, encoder.shape))} arrays"
    names = listed(encoder.names) if encoder.named else unnamed
    found["Features"] = f"{len(encoder.names):,}: {names}"
    id_, label = recorded(model, "id"), recorded(model, "label")
    if left_out := {name: why for name, why in encoder.left_out.items() if name not in (id_, label)}:
        found["Left out"] = reasons(left_out)
    if id_:
        found["ID"] = repr(id_)
    if is_classifier(model):
        found["Label"] = (
            f"{label or 'y'!r}, {len(model.classes_):,} classes: {listed(model.classes_.tolist())}"
        )
    elif is_regressor(model):
        found["Label"] = f"{label or 'y'!r}, a number to predict"
    elif is_outlier_detector(model):
        found["Alarms"] = f"set to flag {percent_text(model.false_alarm_rate)} of normal rows"
    return found


def summary(model: Any, n_clusters: int | None = None, min_size: float | None = None) -> dict[str, str]:
    """All that `gsom info` says: the features, settings, quality and clusters."""
    found = facts(model) | setting_facts(model) | training_facts(model)
    return found | count_facts(model, "--clusters 5", min_size) | cluster_facts(model, n_clusters, min_size)


def grid_text(som: Any) -> str:
    grid = som.grid_
    return f"{grid.rows} x {grid.cols} {grid.topology}{' torus' * grid.toroidal}"


def setting_facts(model: Any) -> dict[str, str]:
    """The settings that differ from the defaults, as scikit-learn prints them."""
    return {"Settings": " ".join(repr(model).partition("(")[2].removesuffix(")").split()) or "the defaults"}


def training_facts(model: Any) -> dict[str, str]:
    """The figures on held-out rows, and then those on the training rows."""
    som = getattr(model, "som_", model)
    if not hasattr(som, "grid_") or not som.history_:
        return {}

    def errors(figures: dict[str, float]) -> str:
        return (
            f"quantization error {figure_text(figures['quantization_error'])}, "
            f"topographic error {percent_text(figures['topographic_error'])}"
        )

    last = som.history_[-1]
    return {
        "Held out": errors(som.validation_) if som.validation_ else why_none_held_out(som),
        "Training": f"{errors(last)}, {counted(last['dead_neurons'], 'dead neuron')}",
    }


def why_none_held_out(som: Any) -> str:
    if som.map_.rows_seen < _FEWEST_ROWS_TO_HOLD_OUT:
        return "too few rows to tell how the map does on new ones"
    return "no rows were held out, so only the training rows' figures are known"


def count_facts(model: Any, ask: str, min_size: float | None = None) -> dict[str, str]:
    """How many clusters the data shows, and how surely. `ask` is how to ask for five anyway."""
    som = getattr(model, "som_", model)
    return {"Clusters": som.cluster_tree(min_size).summary(ask)} if hasattr(som, "grid_") else {}


def cluster_facts(model: Any, n_clusters: int | None, min_size: float | None = None) -> dict[str, str]:
    """Each cluster's training rows, from the model alone."""
    if not hasattr(som := getattr(model, "som_", model), "grid_"):
        return {}
    profiles, names = som.cluster_profiles(n_clusters, min_size), som.cluster_names(n_clusters, min_size)
    return {
        f"Cluster {cluster}": f"{names[cluster] + '; ' if cluster in names else ''}"
        f"{counted(count, 'training row')}; {profile_text(som.encoder_, profiles, cluster)}"
        for cluster, count in enumerate(profiles["rows"])
    }
