"""A model on a table that is still arriving: what `gsom stream` does.

Answers reach the disk before the state that has learned their rows, and the state says how long their file
was. A later run cuts the file back to that, so that each row is answered once, wherever this one stops.
"""

import copy
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gsom.callbacks import Listener, listening
from gsom.errors import InputError, SettingError, require_count
from gsom.estimators.anomaly import SOMAnomalyDetector
from gsom.estimators.evolving import EvolvingFuzzyKohonen
from gsom.features.encoder import plain_encoder
from gsom.features.windows import LONGEST_WINDOW, window_names, windows
from gsom.io.answer_file import AnswerFile
from gsom.io.bookmarks import Bookmark
from gsom.io.columns import Choices
from gsom.io.formulas import as_text
from gsom.io.row_stream import Batch, LineTable, batches, starts_with
from gsom.io.table import Table
from gsom.workflows.stream_answers import Curves, answer_names, as_cells, follow
from gsom.workflows.stream_columns import choose_columns, match_columns
from gsom.workflows.stream_state import Follower, Progress, Reading, open_state, save_state


def model_for(state: Path, anomaly: bool, settings: dict[str, Any]) -> tuple[Follower, Progress | None]:
    """The model in `state`, or a new one, with `settings` changed. A saved detector stays a detector."""
    model: Follower = SOMAnomalyDetector() if anomaly else EvolvingFuzzyKohonen()
    model, progress = open_state(state) if state.exists() else (model, None)
    detects = isinstance(model, SOMAnomalyDetector)
    if anomaly and not detects:
        raise SettingError(f"{state} holds clusters, so it cannot go on with `anomaly`")
    if detects and settings.keys() - {"false_alarm_rate", "scale"}:
        raise SettingError("the settings of clusters have no use with `anomaly`")
    if not detects and "false_alarm_rate" in settings:
        raise SettingError("`false_alarm_rate` needs `anomaly`")
    if detects and "scale" in settings:
        settings = settings | {"scale": "standard" if settings["scale"] == "auto" else settings["scale"]}
        if state.exists() and settings["scale"] != model.scale:
            raise SettingError(f"the detector in {state} keeps the scale that it started with")
    model.set_params(**settings, device="cpu")
    if isinstance(model, EvolvingFuzzyKohonen):
        model.checked_settings()
    return model, progress


class _Moment(NamedTuple):
    """A model, and the input and output that go with it. It is replaced whole, so no error can part them."""

    model: Follower
    progress: Progress
    reading: Reading
    written: int


class TableStream:
    """Feeds `table` to a model from `model_for`, and keeps that saved in `state`.

    A `window` or `time` of None is the saved one, or the default. With `resume`, a file goes on from where
    the state stopped in it.
    """

    def __init__(
        self, model: Follower, progress: Progress | None, state: Path, table: Table, choices: Choices, *,
        window: int | None = None, time: str | None = None, resume: bool = False,
    ) -> None:  # fmt: skip
        self.table, self.state, self.resume = table, state, resume
        self.resumed = progress is not None or hasattr(model, "n_features_in_")
        if window is not None:
            require_count("window", window, 1, LONGEST_WINDOW)
        if self.resumed:
            saved = progress.window if progress else 1
            if window not in (None, saved):
                raise SettingError(f"{state} has windows of {saved}, not of {window}")
            channels = progress.channels if progress and saved > 1 else None
            time = progress.time if progress and time is None else time
            self.columns = match_columns(table, model, channels, choices.id, time)
        else:
            self.columns = choose_columns(table, choices, time)
        seen = getattr(model, "n_rows_seen_", 0) if self.resumed else 0
        progress = progress or Progress(self.columns.channels, window or 1, answered=seen)
        progress = replace(progress, time=self.columns.time or progress.time)

        # Columns are matched here, once, so the batches can be bare arrays.
        names = tuple(window_names(self.columns.channels, progress.window))
        self._encoder = (
            model.encoder_ if hasattr(model, "n_features_in_") else plain_encoder(len(names), names)
        )
        model = copy.copy(model)
        if hasattr(model, "n_features_in_"):
            model.encoder_ = plain_encoder(model.n_features_in_, None)
        self.is_file = getattr(table, "is_file", True)
        self._name = str(table.path.resolve()) if self.is_file else "-"
        self.start = self._start(progress)
        self._now = self._saved = _Moment(model, progress, self.start, 0)
        self.held, self.skipped, self.alarms = progress.answered, 0, 0

    @property
    def answered(self) -> int:
        """The rows that the state holds, from all runs."""
        return self._now.progress.answered

    @property
    def model(self) -> Follower:
        named = copy.copy(self._now.model)
        if hasattr(named, "n_features_in_"):
            named.encoder_ = self._encoder
        return named

    def run(
        self, out: Path, listeners: list[Listener], save_every: float, say: Callable[[str], None],
        stopped: Callable[[], bool],
    ) -> None:  # fmt: skip
        """Go on to the end of the input, or until `stopped`, and save whatever happens."""
        own = answer_names(self._now.model)
        carried = [self.table.names[place] for place in self.columns.wanted.carried]
        carried = [f"input_{name}" if name in own else name for name in carried]
        header = [*(carried or ["line" if isinstance(self.table, LineTable) else "row"]), *own]
        with ExitStack() as stack:
            file = stack.enter_context(closing(AnswerFile(out, header)))
            if self.resumed:
                self._take_up(file, own, say)
            shown = self._now.model.get_params() | {"init": None}
            curves = Curves(stack.enter_context(listening(listeners, None, shown))) if listeners else None
            try:
                self._follow(file, curves, save_every, say, stopped)
            except BaseException:
                with suppress(OSError):  # the first error is the one to tell
                    self._close(file)
                raise
            self._close(file)

    def _follow(
        self, file: AnswerFile, curves: Curves | None, save_every: float, say: Callable[[str], None],
        stopped: Callable[[], bool],
    ) -> None:  # fmt: skip
        next_save = 0.0
        for batch in batches(self.table, self.columns.wanted, self.start.bookmark):
            if stopped():  # Ctrl-C also ends the program that feeds the pipe, perhaps in mid-line
                break
            for complaint in batch.complaints:
                say(f"skipped: {complaint}")
            self.skipped += len(batch.complaints)
            self._answer(batch, file, curves)
            if self.answered > self._saved.progress.answered and time.monotonic() >= next_save:
                self._save(file, closed=False)
                next_save = time.monotonic() + save_every
            if curves:
                curves.keep_up(self._now.model, self.answered, idle=not len(batch.features))
        else:
            self._now = self._now._replace(reading=self._now.reading._replace(ended=True))
        if curves:
            curves.keep_up(self._now.model, self.answered, last=True)

    def _answer(self, batch: Batch, file: AnswerFile, curves: Curves | None) -> None:
        model, progress, (_, opening, _), _ = self._now
        if count := len(rows := batch.features):
            opening, recent = opening if opening.lines else batch.bookmark, progress.recent
            if progress.window > 1:
                rows = windows(batch.features, progress.window, before=recent)
                recent = np.concatenate((recent.reshape(-1, batch.features.shape[1]), batch.features))
                recent = recent[1 - progress.window :]
            answers = follow(model := copy.copy(model), rows, count - len(rows))
            file.write(zip(*map(as_text, batch.carried), *map(as_cells, answers.values()), strict=True))
            progress = replace(progress, recent=recent, answered=progress.answered + count)
            self.alarms += int(answers["alarm"].sum()) if "alarm" in answers else 0
            if curves:
                curves.add(answers)
        self._now = _Moment(model, progress, Reading(batch.bookmark, opening, False), file.size)

    def _start(self, progress: Progress) -> Reading:
        """Where to start in the table."""
        afresh = Reading(Bookmark(), Bookmark(), False)
        same_name = progress.inputs.get(self._name)
        if not (self.is_file and progress.answered):
            return afresh
        if not self.resume:
            if same_name and not same_name.ended and self._has_read(same_name):
                stop = f"{self.state} stopped after line {same_name.bookmark.lines:,} of {self.table.path}"
                raise InputError(f"{stop}; pass `resume` to go on from there")
            return afresh
        if not progress.inputs:
            if "table" not in self.columns.metadata:
                return afresh
            raise InputError(
                f"{self.state} does not say how far it has read; give it only the rest, without `resume`"
            )
        for reading in dict.fromkeys((same_name, [*progress.inputs.values()][-1])):  # it may have been moved
            if reading and self._has_read(reading):
                return reading
        if (
            same_name
            and same_name.opening.lines
            and (not same_name.ended or starts_with(self.table, self.columns.wanted, same_name.opening))
        ):
            changed = (
                f"{self.table.path} has changed in the {same_name.bookmark.lines:,} lines that were read"
            )
            raise InputError(f"{changed}; leave out `resume` to learn all of it as new rows")
        return afresh

    def _has_read(self, reading: Reading) -> bool:
        return reading.opening.lines > 0 and starts_with(self.table, self.columns.wanted, reading.bookmark)

    def _take_up(self, file: AnswerFile, own: list[str], say: Callable[[str], None]) -> None:
        progress = self._now.progress
        if cut := file.reopen(progress.output if self.resume or not progress.closed else None, own):
            say(f"Removed from {file.path}: {cut:,} answers that the state did not hold")
        if str(file.path) != "-":
            # The state must know the file before the first answer goes into it.
            file.write([])
            self._now = self._now._replace(written=file.size)
            self._save(file, closed=False)

    def _save(self, file: AnswerFile, *, closed: bool) -> None:
        _, progress, reading, _ = now = self._now
        progress = replace(
            progress.having_read(self._name, reading), output=file.secured() or progress.output
        )
        closed = closed if file.size else progress.closed
        save_state(self.state, self.model, replace(progress, closed=closed), self.columns.metadata)
        self._saved = now

    def _close(self, file: AnswerFile) -> None:
        """Keep all that was answered; or, if the disk is too full for the state, all that was saved."""
        if not self.answered or not (file.size or self.answered > self.held):
            return
        try:
            file.cut_to(self._now.written)
            self._save(file, closed=True)
        except OSError:
            if self._saved.written:
                file.cut_to(self._saved.written)
            raise
