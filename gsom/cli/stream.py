"""`gsom stream`."""

import csv
import re
import secrets
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from gsom.cli import options
from gsom.cli.messages import say, say_facts, say_notes
from gsom.cli.train import _names, _tensorboard_line
from gsom.errors import InputError, SettingError, require_choice

if TYPE_CHECKING:
    from gsom.estimators.evolving import EvolvingFuzzyKohonen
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
) -> None:
    """Cluster rows as they arrive.

    Writes each row's cluster, typicality and drift signal. A bad line is reported and skipped.
    """
    from gsom.io.columns import Choices, listed
    from gsom.workflows.stream import TableStream

    run = Path("runs", f"stream-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    state_file = state or run / "state.gsom"
    _require_places(data, out, state)
    given = {"n_clusters": clusters, "max_clusters": max_clusters, "detail": detail}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if half_life is not None:
        settings["half_life"] = half_life or None
    if scale is not None:
        require_choice("--scale", scale, ("auto", "standard", "none"))
        settings["scale"] = None if scale == "none" else scale
    model = _model(state_file, settings)

    table = options.open_data(data, separator, decimal, header, skip, encoding, as_stream=True)
    if (columns or ignore) and hasattr(model, "n_clusters_"):
        table.notes.append("--columns and --ignore are not used: a resumed model keeps its columns")
    choices = Choices(id_, features=_names(columns, table), ignore=_names(ignore, table))
    session = TableStream(model, table, choices, state_file, save_every)
    facts = {"Features": f"{len(session.rows.names):,}: {listed(session.rows.names)}"}
    if left_out := session.rows.left_out:
        facts["Left out"] = listed(list(left_out))
    if before := session.rows_seen:
        facts["Resumed"] = f"{state_file}, after {before:,} rows"
    say_facts(facts, error=True)
    say_notes(table, error=True)

    state_file.parent.mkdir(parents=True, exist_ok=True)
    log_dir = (log_dir or run) if log else None
    with _stop_requests() as signals:
        skipped = _follow(session, out, log_dir, signals)
    if session.rows_seen == before and not signals:
        raise InputError(f"{table.path} has no row that can be used")
    facts = {
        "Learned": f"{session.rows_seen - before:,} rows" + f"; lines skipped: {skipped:,}" * bool(skipped)
    }
    if session.rows_seen:
        facts |= {"Clusters": str(session.model.n_clusters_), "Saved": str(state_file)}
        if (session.model.scale_ != 1).any():
            facts["Scale"] = "standard: each column is measured in its own deviation"
        for rule in session.model.rules().split("\n"):
            say(rule, error=True)
    say_facts(facts | ({"Curves": _tensorboard_line(log_dir)} if log_dir else {}), error=True)
    if signals:
        raise Exit(128 + signals[0])


def _require_places(data: Path, out: Path, state: Path | None) -> None:
    from gsom.io.atomic import require_writable

    source = Path("/dev/stdin") if str(data) == "-" else data
    if str(out) != "-":
        if out.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
            raise SettingError(f"--out {out}: a stream is written as .csv or .tsv")
        if state is not None and out.resolve() == state.resolve():
            raise SettingError(f"--out and --state are both {out}")
        options.require_output(out, *[path for path in (source, state) if path and path.is_file()])
    if state is not None:
        require_writable(state)


def _model(state: Path, settings: dict[str, Any]) -> "EvolvingFuzzyKohonen":
    from gsom.estimators.evolving import EvolvingFuzzyKohonen

    model = (
        options.open_model(state, "cpu")
        if state.exists()
        else EvolvingFuzzyKohonen(scale="auto", device="cpu")
    )
    if not isinstance(model, EvolvingFuzzyKohonen):
        raise SettingError(f"--state {state} holds a {type(model).__name__}, not the state of a stream")
    model.set_params(**settings).checked_settings()
    return model


def _follow(session: "TableStream", out: Path, log_dir: Path | None, signals: list[int]) -> int:
    """Runs to the end of the input or the first signal, and saves whatever happens. Counts the bad lines."""
    from gsom.callbacks import listening
    from gsom.io.row_stream import LineTable
    from gsom.views.tensorboard import TensorBoard

    first = session.rows.id_name or ("line" if isinstance(session.table, LineTable) else "row")
    skipped = 0
    with ExitStack() as stack:
        write = stack.enter_context(_answers(out, first, append=session.rows_seen > 0))
        shown = session.model.get_params() | {"init": None}
        tell = stack.enter_context(listening([TensorBoard(log_dir)], None, shown)) if log_dir else None
        stack.callback(session.keep_up, tell, last=True)
        for batch in session.batches():
            if signals:  # Ctrl-C also ends the program that feeds the pipe, perhaps in mid-line
                break
            for complaint in batch.complaints:
                say(f"skipped: {complaint}", error=True)
            skipped += len(batch.complaints)
            if len(batch.features):
                write(batch.names, *(field.tolist() for field in session.follow(batch.features)))
            session.keep_up(tell)
    return skipped


@contextmanager
def _answers(out: Path, first: str, *, append: bool) -> Iterator[Callable[..., None]]:
    """A resumed stream adds to its file of answers, and does not replace it."""
    from gsom.io.table_output import _FORMULA, _SIGNED_NUMBER

    runs = re.compile(f"(?!{_SIGNED_NUMBER}$){_FORMULA}").match
    append = append and str(out) != "-" and out.is_file() and out.stat().st_size > 0
    with ExitStack() as stack:
        file = sys.stdout
        if str(out) != "-":
            file = stack.enter_context(out.open("a" if append else "w", encoding="utf-8", newline=""))
        writer = csv.writer(
            file, delimiter="\t" if out.suffix.lower() == ".tsv" else ",", lineterminator="\n"
        )

        def text(name: object) -> object:
            return f"'{name}" if isinstance(name, str) and runs(name) else name

        def write(names: Iterable[object], *readings: list[float]) -> None:
            writer.writerows(
                (text(name), cluster, *(("", "") if cluster < 0 else (f"{typicality:.4f}", f"{drift:.4f}")))
                for name, cluster, typicality, drift in zip(names, *readings, strict=True)
            )
            file.flush()

        if not append:
            writer.writerow((text(first), "cluster", "typicality", "drift"))
        yield write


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
