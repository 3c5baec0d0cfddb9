"""From the rows of a table to a fitted model that remembers the table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gsom
from gsom.callbacks import Listener
from gsom.errors import InputError, SettingError, require_choice
from gsom.estimators.som import SOM
from gsom.features.columns import listed, place_of
from gsom.features.encoder import Encoded, Policy
from gsom.io.columns import Choices, Rows, is_measured, rows_to_train
from gsom.io.table import Table

_ESTIMATORS = {
    "map": "SOM",
    "classify": "SOMClassifier",
    "regress": "SOMRegressor",
    "anomaly": "SOMAnomalyDetector",
}


@dataclass
class Plan:
    """What to train. `settings` holds only what the user gave; `published` names the paper's strategy.

    `shard` is this process's rank and the number of ranks, which each take an equal stretch of the rows.
    """

    task: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    published: str | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    shard: tuple[int, int] = (0, 1)


def training_rows(table: Table, choices: Choices, plan: Plan) -> Rows:
    """Every rank reads the whole table, so all of them encode it alike."""
    anomaly = plan.task == "anomaly"
    policy = Policy(open_ended=anomaly, segments=not (anomaly or choices.label))
    return rows_to_train(table, choices, policy, read_ids=False)


def choose_task(rows: Rows, asked: str | None) -> str:
    """Text, or a few whole numbers, are classes; other numbers are values to predict."""
    if asked is not None:
        require_choice("`task`", asked, _ESTIMATORS)
        if (asked in ("classify", "regress")) != (rows.labels is not None):
            needs = "needs" if rows.labels is None else "takes no"
            raise SettingError(f"the task {asked!r} {needs} `label`")
        return asked
    if rows.labels is None:
        return "map"
    return "regress" if rows.label_numbers is not None and is_measured(rows.label_numbers) else "classify"


def train(table: Table, rows: Rows, plan: Plan, listeners: Sequence[Listener] = ()) -> Any:
    """Fit the plan's estimator. Unlabelled rows get a line in `table.notes`."""
    task = choose_task(rows, plan.task)
    model = _unfitted(task, plan, rows)
    X, y, weight = rows.features, _targets(table, rows, task), rows.sample_weight

    def keep(used: Any) -> list[Any]:
        return [None if part is None else part[used] for part in (X, y, weight)]

    if rows.labels is not None:
        labelled = np.isfinite(y) if task == "regress" else rows.labels != ""
        if not labelled.any():
            raise InputError(f"{table.path}: the label column {rows.label_name!r} is empty")
        if not labelled.all():
            table.notes.append(f"Rows without a label, which only shape the map: {(~labelled).sum():,}")
            y = np.ma.array(y, mask=~labelled)
    rank, ranks = plan.shard
    X, y, weight = keep(slice(len(X) * rank // ranks, len(X) * (rank + 1) // ranks))
    model.fit(Encoded(X, rows.encoder), y, sample_weight=weight, listeners=listeners)
    if rows.encoder.shape is None:
        model.feature_names_in_ = np.array(rows.names, object)
    source = {
        "columns": table.names if table.row_shape is None else [],
        "named": table.named,
        "id": rows.id_name,
        "label": rows.label_name,
    }
    model.metadata_ = {**getattr(model, "metadata_", {}), "table": source}
    return model


def class_labels(rows: Rows) -> np.ndarray:
    """Whole numbers as integers, so that 2 and 2.0 are one class and 10 sorts after 9; else the text."""
    numbers, texts = rows.label_numbers, np.asarray(rows.labels)
    padded = any(len(text) > 1 and text[0] == "0" and text[1] != "." for text in set(texts))
    if numbers is None or padded or (np.nan_to_num(numbers) % 1).any() or (np.abs(numbers) > 2**53).any():
        return texts
    return np.nan_to_num(numbers).astype(np.int64)


def _targets(table: Table, rows: Rows, task: str) -> Any:
    if task == "regress" and rows.label_numbers is None:
        raise InputError(f"{table.path}: the label column {rows.label_name!r} holds text, so it has classes")
    return class_labels(rows) if task == "classify" else rows.label_numbers


def _unfitted(task: str, plan: Plan, rows: Rows) -> Any:
    names, kinds = rows.names, [code.kind for code in rows.encoder.columns]
    settings = {**plan.settings, "distributed": plan.shard[1] > 1}
    own = {name: settings.pop(name) for name in ("false_alarm_rate", "per_neuron") if name in settings}
    if own and task != "anomaly":
        raise SettingError(f"`{next(iter(own))}` needs `anomaly`")
    if task == "map" and plan.published is None and kinds != ["vector"]:  # an embedding has its own scale
        settings.setdefault("scale", "standard")
    if plan.weights:
        settings["feature_weights"] = np.ones(len(names))
    for name, weight in plan.weights.items():
        if (place := place_of(names, name)) is None:
            raise SettingError(f"`weight` names {name!r}, but the columns in use are {listed(names)}")
        settings["feature_weights"][place] = weight
    if plan.published is not None:
        settings = SOM.published(strategy=plan.published, **settings).get_params(deep=False)
    return getattr(gsom, _ESTIMATORS[task])(**settings, **own)
