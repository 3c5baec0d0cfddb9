"""`gsom stream`."""

import secrets
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from gsom.cli import options
from gsom.cli.messages import say, say_facts, say_notes, tensorboard_line
from gsom.errors import InputError, SettingError, require_choice, require_number

if TYPE_CHECKING:
    from gsom.workflows.stream import TableStream

_GRACE = 3.0  # seconds in which a repeated signal, as launchers send, does not interrupt


def stream(
    data: Annotated[Path, Argument(metavar="DATA", help="A table or a pipe; - is standard input.")],
    out: Annotated[Path, Option(metavar="TABLE", help="A .csv or .tsv file; - prints CSV.")] = Path("-"),
    state: Annotated[
        Path | None,
        Option(
            metavar="MODEL", help="The model to go on from, if it exists, and to save. [default: under runs/]"
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Skip the part of DATA that the state has read.")
    ] = False,
    anomaly: Annotated[bool, Option("--anomaly", help="Write scores and alarms, not clusters.")] = False,
    false_alarm_rate: Annotated[
        float | None, Option(metavar="SHARE", help="With --anomaly: normal rows to flag. [default: 0.01]")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="Judge each row with the N - 1 before it. [default: 1]")
    ] = None,
    time_: Annotated[
        str | None,
        Option(
            "--time", metavar="COLUMN", help="A timestamp to carry through; '' for none. [default: found]"
        ),
    ] = None,
    save_every: Annotated[float, Option(metavar="SECONDS", min=0, help="How often to save it.")] = 10,
    id_: options.Id = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use only these as features.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    clusters: options.Clusters = None,
    max_clusters: Annotated[int | None, Option(metavar="N", help="The budget. [default: 64]")] = None,
    detail: Annotated[
        float | None, Option(metavar="SHARE", help="Lower: finer clusters. [default: 0.02]")
    ] = None,
    half_life: Annotated[
        int | None, Option(metavar="ROWS", help="How soon to forget; 0 for never. [default: 20000]")
    ] = None,
    scale: Annotated[
        str | None,
        Option(metavar="NAME", help="standard, none, or auto: standard if units differ. [default: auto]"),
    ] = None,
    log_dir: Annotated[
        Path | None, Option(metavar="FOLDER", help="For TensorBoard. [default: under runs/]")
    ] = None,
    log: Annotated[bool, Option(help="Log the run for TensorBoard.")] = True,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Cluster rows as they arrive, or raise alarms.

    Writes each row's cluster, typicality and drift signal; with --anomaly, its score and alarm. A bad line is
    reported and skipped.
    """
    from gsom.io.columns import Choices
    from gsom.views.tensorboard import TensorBoard
    from gsom.workflows.stream import TableStream, model_for

    run = Path("runs", f"stream-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    state_file = state or run / "state.gsom"
    if resume and state is None:
        raise SettingError("--resume needs --state, the file that says where the stream stopped")
    _require_places(data, out, state)
    if false_alarm_rate is not None:
        require_number("--false-alarm-rate", false_alarm_rate, 0, 1, exclusive=True)
    given = {
        "n_clusters": clusters,
        "max_clusters": max_clusters,
        "detail": detail,
        "false_alarm_rate": false_alarm_rate,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if half_life is not None:
        settings["half_life"] = half_life or None
    if scale is not None:
        require_choice("--scale", scale, ("auto", "standard", "none"))
        settings["scale"] = None if scale == "none" else scale
    model, progress = model_for(state_file, anomaly, settings)

    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet, as_stream=True)
    choices = Choices(
        id_, features=options.column_names(columns, table), ignore=options.column_names(ignore, table)
    )
    session = TableStream(
        model, progress, state_file, table, choices, window=window, time=time_, resume=resume
    )
    if (columns or ignore) and session.resumed and not resume:
        table.notes.append("--columns and --ignore are not used: a resumed model keeps its columns")
    _say_start(session)

    state_file.parent.mkdir(parents=True, exist_ok=True)
    log_dir = (log_dir or run) if log else None
    with _stop_requests() as signals:
        listeners = [TensorBoard(log_dir)] if log_dir else []
        session.run(out, [*listeners], save_every, partial(say, error=True), lambda: bool(signals))
    if session.answered == session.held and not (signals or session.start.bookmark.lines):
        raise InputError(f"{table.path} has no row that can be used")
    _say_end(session, log_dir)
    if signals:
        raise Exit(128 + signals[0])


def _say_start(session: TableStream) -> None:
    from gsom.io.columns import listed

    columns = session.columns
    facts = {"Features": f"{len(columns.channels):,}: {listed(columns.channels)}"}
    if columns.time:
        facts["Time"] = repr(columns.time)
    if columns.left_out:
        facts["Left out"] = listed(columns.left_out)
    if session.resumed:
        facts["Resumed"] = f"{session.state}, after {session.held:,} rows"
        if lines := session.start.bookmark.lines:
            facts["Resumed"] += f"; the first {lines:,} lines of {session.table.path} are done"
        elif not session.is_file:
            facts["Resumed"] += "; a pipe cannot be rewound, so every row that comes is new"
        elif session.resume:
            facts["Resumed"] += f"; {session.table.path} is new to it"
    say_facts(facts, error=True)
    say_notes(session.table, error=True)


def _say_end(session: TableStream, log_dir: Path | None) -> None:
    from gsom.estimators.evolving import EvolvingFuzzyKohonen

    say_notes(session.table, error=True)
    skipped, model = session.skipped, session.model
    facts = {
        "Learned": f"{session.answered - session.held:,} rows"
        + f"; lines skipped: {skipped:,}" * bool(skipped)
    }
    if not isinstance(model, EvolvingFuzzyKohonen):
        facts["Alarms"] = f"{session.alarms:,}"
    elif model.__sklearn_is_fitted__():
        facts["Clusters"] = str(model.n_clusters_)
        if (model.scale_ != 1).any():
            facts["Scale"] = "standard: each column is measured in its own deviation"
        for rule in model.rules().split("\n"):
            say(rule, error=True)
    if session.answered:
        facts["Saved"] = f"{session.state}, which holds {session.answered:,} rows"
    say_facts(facts | ({"Curves": tensorboard_line(log_dir)} if log_dir else {}), error=True)


def _require_places(data: Path, out: Path, state: Path | None) -> None:
    from gsom.atomic import require_writable

    source = Path("/dev/stdin") if str(data) == "-" else data
    if str(out) != "-":
        if out.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
            raise SettingError(f"--out {out}: a stream is written as .csv or .tsv")
        if state is not None and out.resolve() == state.resolve():
            raise SettingError(f"--out and --state are both {out}")
        options.require_output(out, *[path for path in (source, state) if path and path.is_file()])
    if state is not None:
        require_writable(state)


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C, SIGTERM or a hang-up is noted, so that the batch in hand is finished and the state saved."""
    signals: list[int] = []
    times: list[float] = []

    def note(number: int, frame: object) -> None:
        signals.append(number)
        times.append(time.monotonic())
        if times[-1] - times[0] > _GRACE:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, note))
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
            stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, note))
        yield signals
