"""What a stream says of each row, in its file of answers and in TensorBoard."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from gsom.callbacks import Record
from gsom.estimators.anomaly import SOMAnomalyDetector
from gsom.estimators.evolving import EvolvingFuzzyKohonen
from gsom.workflows.stream_state import Follower

Answers = dict[str, np.ndarray]
_LOG_ROWS, _LOG_SECONDS = 200, 1.0
_BLANK = {"cluster": -1, "typicality": np.nan, "drift": np.nan, "score": np.nan, "alarm": 0}


def answer_names(model: Follower) -> list[str]:
    return ["score", "alarm"] if isinstance(model, SOMAnomalyDetector) else ["cluster", "typicality", "drift"]


def follow(model: Follower, rows: np.ndarray, waiting: int) -> Answers:
    """The answers for `rows`, after blank ones for the `waiting` readings that have no window yet."""
    found = model.follow(rows) if len(rows) else None
    return {
        name: np.append(np.full(waiting, _BLANK[name]), getattr(found, name, np.zeros(0, np.int64)))
        for name in answer_names(model)
    }


def as_cells(column: np.ndarray) -> Sequence[object]:
    if column.dtype.kind != "f":
        return column.tolist()
    return [f"{value:.4f}" if value == value else "" for value in (column + 0.0).tolist()]


class Curves:
    """Sums up the answers since the last point. Points thin out as the stream grows."""

    def __init__(self, tell: Callable[[Record], None]) -> None:
        self._tell, self._time = tell, time.monotonic()
        self._figures: dict[str, float] = {}
        self._rows = 0

    def add(self, answers: Answers) -> None:
        figures = self._figures
        if "score" in answers:
            self._rows += len(scores := answers["score"])
            figures["alarms/count"] = figures.get("alarms/count", 0) + int(answers["alarm"].sum())
            figures["alarms/share"] = figures["alarms/count"] / self._rows
            figures["score/lowest"] = np.fmin.reduce(scores, initial=figures.get("score/lowest", np.nan))
            figures["score/latest"] = scores[-1]
        else:
            self._rows += len(answers["cluster"])
            figures |= {"state": answers["cluster"][-1], "typicality": answers["typicality"][-1]}

    def keep_up(self, model: Follower, step: int, *, idle: bool = False, last: bool = False) -> None:
        now, pressing = time.monotonic(), idle and self._figures.get("alarms/count")
        due = self._rows >= max(_LOG_ROWS, step // 200) or now - self._time >= _LOG_SECONDS
        if self._rows and (last or due or pressing):
            if isinstance(model, EvolvingFuzzyKohonen) and model.__sklearn_is_fitted__():
                self._figures |= model.scalars()
            figures = {name: float(value) for name, value in self._figures.items() if np.isfinite(value)}
            self._tell(Record(step, figures, last=last))
            self._figures, self._rows, self._time = {}, 0, now
