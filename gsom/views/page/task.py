"""What a classifier, a regressor or a detector makes of the table: its fields, figures and section."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from gsom.features.columns import Column, coded_column, place_of, text_column
from gsom.views.colours import COUNT_RAMP, FAULT_RAMP
from gsom.views.facts import recorded
from gsom.views.layers import as_array
from gsom.views.page import markup
from gsom.views.page.fields import Field, observed_field
from gsom.views.page.placed import Placed
from gsom.views.page.quality import Headline
from gsom.views.wording import counted, figure_text, percent_text

_GROUP = "The model's answers"
_MOST_CLASSES, _MOST_CAUSES = 30, 10


@dataclass
class Task:
    """`truth` names the column that `fields` stand in for. A sample keeps the small groups of `groupings`."""

    fields: list[Field] = field(default_factory=list)
    headlines: list[Headline] = field(default_factory=list)
    section: str = ""
    truth: str | None = None
    groupings: list[np.ndarray] = field(default_factory=list)


def task_of(placed: Placed, clusters: np.ndarray, seen: str, with_rows: bool) -> Task:
    """`clusters` are `(neurons,)` numbers. `seen` says whether the model was trained on these rows."""
    if is_classifier(placed.model):
        return _classifier(placed, seen, with_rows)
    if is_regressor(placed.model):
        return _regressor(placed, seen)
    return _detector(placed, clusters, seen, with_rows) if is_outlier_detector(placed.model) else Task()


def _truth_candidates(placed: Placed) -> list[Column]:
    """The column that the model was trained to predict or, if it does not know that, the one asked for."""
    name, names = recorded(placed.model, "label"), list(placed.others)
    if name is not None and (place := place_of(names, name)) is not None:
        return [placed.others[names[place]]]
    return [placed.others[placed.label]] if placed.label and placed.label in placed.others else []


def _classifier(placed: Placed, seen: str, with_rows: bool) -> Task:
    classes, answered = placed.model.classes_, placed.bmus >= 0
    names = [str(name).removesuffix(".0") if classes.dtype.kind == "f" else str(name) for name in classes]
    guess = np.where(answered, np.searchsorted(classes, as_array(placed.model.predict(placed.X))), -1)
    predicted = Column("prediction", "category", guess, np.array(names, object))
    task = Task([observed_field(placed, "prediction", predicted, _GROUP, "Prediction")], groupings=[guess])
    task.fields[0].extra["searched"] = True
    for column in _truth_candidates(placed) or placed.others.values():
        if column.kind == "vector":
            continue
        text = column.as_text()
        levels = {name: place for place, name in enumerate(dict.fromkeys([*names, *text.levels]))}
        truth = np.array([*(levels[level] for level in text.levels), -1])[text.values]
        known = (truth >= 0) & answered
        # Unless the model names it, a column is the truth only if its values are the model's classes.
        named = column.name == recorded(placed.model, "label")
        least = 0 if named else 0.5 if column.name == placed.label else 1
        guessable = column.name == placed.label or named or (classes.dtype.kind in "OU" and len(names) > 2)
        if guessable and known.any() and np.mean(truth[known] < len(names)) >= least:
            break
    else:
        lead = "The table has no column of the model's classes, so its predictions cannot be checked."
        task.section = markup.section("Classifier", lead, "", "task")
        return task

    levels_array = np.array(list(levels), object)
    predicted = Column("prediction", "category", guess, levels_array)  # so both get the same colours
    task.fields[0].column, task.truth = predicted, column.name
    actual = observed_field(
        placed, "truth", Column(column.name, "category", truth, levels_array), "Other columns"
    )
    actual.extra |= {"compared": True, "searched": True}
    wrong = Column("wrong", "number", np.where(known, guess != truth, np.nan))
    task.fields += [_rate_field(placed, "error", wrong, "Errors", "that the model gets wrong"), actual]
    task.groupings += [truth, (wrong.values == 1).astype(int)]

    truth, guess = truth[known], guess[known]
    sizes, called = (np.bincount(part, minlength=len(levels)) for part in (truth, guess))
    right = np.bincount(truth[truth == guess], minlength=len(levels))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    shown = shown[(sizes + called)[shown] > 0]
    with np.errstate(invalid="ignore"):
        figures = np.stack([right / called, right / sizes, 2 * right / (sizes + called)], 1)
    lines = [(levels_array[n], f"{sizes[n]:,}", *map(percent_text, figures[n])) for n in shown]
    accuracy = percent_text(right.sum() / len(truth))
    lead = (
        f"Accuracy {accuracy} on {counted(len(truth), 'row')} with a known {column.name!r}. Always answering "
        f"the commonest class gives {percent_text(sizes.max() / len(truth))}. {seen}"
    )
    lead += f" The tables show the {len(shown)} largest classes." * bool(np.count_nonzero(sizes) > len(shown))
    body = (
        f'{_show_button("error", "Show where it errs", "Errors", with_rows)}<div class="pair">'
        f"{_confusion(truth, guess, shown, levels_array, with_rows)}"
        f"{markup.table('classes', ('Class', 'Rows', 'Precision', 'Recall', 'F1'), lines)}</div>"
    )
    task.headlines = [(accuracy, "Accuracy", "this table")]
    task.section = markup.section("Classifier", lead, body, "task")
    return task


def _confusion(
    truth: np.ndarray, guess: np.ndarray, shown: np.ndarray, names: np.ndarray, with_rows: bool
) -> str:
    head = "".join(f'<th scope="col">{escape(names[n])}</th>' for n in shown)
    lines = ""
    for actual in shown:
        counts, cells = np.bincount(guess[truth == actual], minlength=len(names)), ""
        for called in shown:
            text, share = f"{counts[called]:,}" * bool(counts[called]), counts[called] / (counts.sum() or 1)
            title = f"{names[actual]}, predicted as {names[called]}"
            button = (
                f"<button {markup.picks(title, truth=int(actual), prediction=int(called))}>{text}</button>"
            )
            tint = f"rgba({'59,91,219' if actual == called else '209,85,63'},{0.5 * share**0.5:.2f})"
            content = button if with_rows and text else f"<span>{text}</span>"
            cells += f'<td style="background:{tint}">{content}</td>'
        lines += f'<tr><th scope="row">{escape(names[actual])}</th>{cells}</tr>'
    corner = "<th>True ↓ Predicted →</th>"
    return f'<div class="wide"><table id="confusion"><tr>{corner}{head}</tr>{lines}</table></div>'


def _regressor(placed: Placed, seen: str) -> Task:
    guess = as_array(placed.model.predict(placed.X)).reshape(len(placed.bmus), -1)[:, 0]
    guess = np.where(placed.bmus >= 0, guess, np.nan)
    task = Task(
        [observed_field(placed, "predicted", Column("prediction", "number", guess), _GROUP, "Prediction")]
    )
    name = recorded(placed.model, "label")
    for column in _truth_candidates(placed):
        is_target = name is None or place_of([column.name], name) is not None
        if is_target and column.kind == "number" and np.isfinite(miss := np.abs(guess - column.values)).any():
            errors = observed_field(
                placed, "error", Column("error", "number", miss), _GROUP, "Absolute error"
            )
            errors.ramp, known = FAULT_RAMP, column.values[np.isfinite(miss)]
            ours, plain = figure_text(np.nanmean(miss)), figure_text(np.abs(known - known.mean()).mean())
            lead = f"Mean absolute error {ours} for {column.name!r}. Always the mean gives {plain}. {seen}"
            button = _show_button("error", "Show where it errs", "", False)
            task.fields.append(errors)
            task.headlines = [(ours, "Mean absolute error", "this table")]
            task.section = markup.section("Regressor", lead, button, "task")
    return task


def _detector(placed: Placed, clusters: np.ndarray, seen: str, with_rows: bool) -> Task:
    model, answered = placed.model, placed.bmus >= 0
    score = -as_array(model.decision_function(placed.X))
    alarm = score > 0
    explained = np.flatnonzero(alarm & answered)
    causes = model.explain(placed.some(explained)) if len(explained) else []
    why, places = text_column("", ["; ".join(map(str, own)) for own in causes]), np.full(len(alarm), -1)
    places[explained] = why.values
    flags = Column("anomaly", "number", alarm.astype(np.float64))
    scores = Column("anomaly_score", "number", np.where(answered, score, np.nan))
    behind = coded_column("anomaly_features", places, list(why.levels), "text")
    fields = [
        _rate_field(placed, "alarm", flags, "Alarms", "that are alarms"),
        observed_field(placed, "score", scores, _GROUP, "Anomaly score"),
        Field("why", "Unusual in", _GROUP, column=behind, kind="id", extra={"searched": True}),
    ]
    fields[1].ramp = COUNT_RAMP

    share = percent_text(alarm.mean())
    lead = (
        f"{counted(int(alarm.sum()), 'alarm')} in {counted(len(alarm), 'row')}: {share}. "
        f"Normal rows alone would give about {percent_text(model.false_alarm_rate)}. {seen}"
    )
    alarms, sizes = (
        np.bincount(clusters[placed.bmus[rows]], minlength=clusters.max() + 1)
        for rows in (explained, answered)
    )
    worst = [n for n in np.argsort(-alarms, kind="stable")[:_MOST_CAUSES] if alarms[n]]
    where = [(str(n), f"{alarms[n]:,}", percent_text(alarms[n] / sizes[n])) for n in worst]
    first = Counter(str(own[0]) for own in causes if own).most_common(_MOST_CAUSES)
    lines = [(name, f"{count:,}", percent_text(count / len(causes))) for name, count in first]
    body = (
        f'{_show_button("alarm", "Show the alarms", "Alarms", with_rows)}<div class="pair">'
        f"{markup.table('causes', ('Most unusual column', 'Alarms', 'Of all alarms'), lines)}"
        f"{markup.table('places', (f'Cluster, of {len(sizes)}', 'Alarms', 'Of its rows'), where)}</div>"
    )
    section = markup.section("Anomalies", lead, body * bool(causes), "task")
    return Task(fields, [(share, "Alarms", "this table")], section, groupings=[alarm.astype(int)])


def _rate_field(placed: Placed, key: str, flags: Column, title: str, which: str) -> Field:
    found = observed_field(placed, key, flags, _GROUP, title)
    assert found.cells is not None
    found.kind, found.ramp, found.limits = "share", FAULT_RAMP, (0, float(np.nanmax(found.cells)) or 1)
    found.caption = f"The share of each neuron's rows {which}. Grey has no rows."
    return found


def _show_button(key: str, text: str, title: str, selects: bool) -> str:
    picks = markup.picks(title, **{key: 1}) * selects
    return f'<button class="button" data-colour="{key}" {picks}>{text}</button>'
