"""`gsom train`."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say, say_facts, say_notes, say_table, tensorboard_line
from gsom.errors import GsomError, SettingError, require_choice

if TYPE_CHECKING:
    from gsom.callbacks import Listener
    from gsom.io.columns import Choices
    from gsom.io.table import Table
    from gsom.workflows.describe import Request
    from gsom.workflows.train import Plan


def _choice(names: str, about: str) -> Any:
    return Option(metavar="NAME", help=f"{about}: {names}.")


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    shape: Annotated[str | None, Option(metavar="30x30", help="Rows x columns. [default: chosen]")] = None,
    id_: options.Id = None,
    clusters: options.Clusters = None,
    min_size: options.MinSize = None,
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="Leave it out, and give its rate in each cluster.")
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="Learn to predict this column.")] = None,
    task: Annotated[str | None, _choice("classify or regress", "Overrides how --label is read")] = None,
    anomaly: Annotated[bool, Option("--anomaly", help="Learn these rows as normal, to flag others.")] = False,
    false_alarm_rate: Annotated[float | None, Option(metavar="SHARE", help="[default: 0.01]")] = None,
    per_neuron: Annotated[bool, Option("--per-neuron", help="An alarm threshold for each neuron.")] = False,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use only these as features.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    categories: Annotated[
        list[str] | None, Option(metavar="A,B", help="Take these as categories, not as numbers.")
    ] = None,
    weight: Annotated[list[str] | None, Option(metavar="COLUMN=W", help="How much a column counts.")] = None,
    sample_weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    scale: Annotated[str | None, _choice("standard (default), robust, unit, none", "Scaling")] = None,
    topology: Annotated[str | None, _choice("rectangular (default), hexagonal", "The grid")] = None,
    toroidal: Annotated[bool, Option("--toroidal", help="Join opposite edges.")] = False,
    metric: Annotated[
        str | None, _choice("euclidean (default), cosine, manhattan, chebyshev", "Distance")
    ] = None,
    neighborhood: Annotated[
        str | None, _choice("gaussian (default), bubble, triangle, mexican_hat", "Pull")
    ] = None,
    init: Annotated[str | None, _choice("pca (default), sample, random", "Starting weights")] = None,
    algorithm: Annotated[str | None, _choice("batch (default), online", "Training")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over all rows. [default: tuned]")] = None,
    sigma: Annotated[float | None, Option(metavar="X", help="The neighbourhood's starting width.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="For online training.")] = None,
    genetic: Annotated[bool, Option(help="Revive dead neurons by breeding.")] = True,
    finish: Annotated[bool | None, Option(help="Polish the map at the end.")] = None,
    topology_weight: Annotated[
        float | None, Option(metavar="X", help="Higher: more order, looser fit.")
    ] = None,
    population: Annotated[int | None, Option(metavar="N", help="How many maps compete.")] = None,
    target_error: Annotated[
        float | None, Option(metavar="X", help="Grow the map until it fits so well.")
    ] = None,
    max_neurons: Annotated[int | None, Option(metavar="N", help="The limit of that growth.")] = None,
    published: Annotated[bool, Option("--published", help="The paper's method, to the letter.")] = False,
    strategy: Annotated[
        str | None, _choice("roulette (default), in_turn, random, or an approach", "For --published")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="One seed gives one map.")] = 0,
    device: options.Device = "auto",
    log_dir: Annotated[
        Path | None, Option(metavar="FOLDER", help="For TensorBoard. [default: under runs/]")
    ] = None,
    log: Annotated[bool, Option(help="Log the run for TensorBoard.")] = True,
    resume: Annotated[
        bool, Option("--resume", help="Go on from MODEL.checkpoint, if a run left it.")
    ] = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Train a map on a table.

    A COLUMN is a name, or a number from 1. Numbers, categories, dates and lists are features.
    Identifiers, counters, constants and free text are left out.

    With --clusters, --min-size or --outcome it ends by describing the clusters, and keeps their names.
    """
    rank, ranks = _shard()
    if rank == 0:
        options.require_output(out, data)
    if strategy is not None and not published:
        raise SettingError("--strategy needs --published")
    if published and not genetic:
        raise SettingError("--published is a genetic method, so it cannot go with --no-genetic")
    if anomaly and task not in (None, "anomaly"):
        raise SettingError(f"--anomaly cannot go with --task {task}")
    given: dict[str, Any] = {
        "shape": None if shape is None else _shape(shape),
        "topology": topology,
        "toroidal": toroidal or None,
        "metric": metric,
        "neighborhood": neighborhood,
        "init": init,
        "algorithm": algorithm,
        "epochs": epochs,
        "sigma": sigma,
        "learning_rate": learning_rate,
        "genetic": None if genetic else False,
        "finish": finish,
        "topology_weight": topology_weight,
        "population": population,
        "target_error": target_error,
        "max_neurons": max_neurons,
        "false_alarm_rate": false_alarm_rate,
        "per_neuron": per_neuron or None,
        "random_state": seed,
        "device": device,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    if scale is not None:
        require_choice("--scale", scale, ("standard", "robust", "unit", "none"))
        settings["scale"] = None if scale == "none" else scale
    table = options.open_data(data, separator, decimal, header, skip, encoding, sheet)

    from gsom.io.checkpoint import Checkpoint
    from gsom.io.columns import Choices, find
    from gsom.workflows import train
    from gsom.workflows.describe import Request, require_outcome

    only, without, levelled = (options.column_names(lists, table) for lists in (columns, ignore, categories))
    segments = None
    if clusters or min_size or outcome:
        outcome, repeats = (name and table.names[find(table, name)] for name in (outcome, sample_weight))
        segments = Request(
            clusters, min_size, outcome=outcome or None, weight=repeats or None, keep_names=True
        )
        if outcome:
            require_outcome(table, outcome)
            without.append(outcome)
    choices = Choices(id_, label, sample_weight, only, without, task == "classify", levelled)
    paper = (strategy or "roulette") if published else None
    plan = train.Plan(
        "anomaly" if anomaly else task, settings, paper, dict(map(_weight, weight or ())), (rank, ranks)
    )
    run_name = f"{out.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    checkpoint = Checkpoint(f"{out}.checkpoint", resume=resume, keep=True, note=run_name)
    if saved := checkpoint.read():
        checkpoint.note = run_name = Path(str(saved["note"])).name  # the curves go on in the same run
    if resume and rank == 0:
        say_facts(
            {"Resume": f"from {checkpoint.path}" if saved else f"no {checkpoint.path}; starting afresh"}
        )
    listeners = [] if out.exists() and not out.is_file() else [checkpoint]
    if rank > 0:
        train.train(table, train.training_rows(table, choices, plan), plan, listeners)
        return
    log_dir = (log_dir or Path("runs", run_name)) if log else None
    train_and_save(table, choices, plan, out, log_dir, listeners, segments)
    checkpoint.path.unlink(missing_ok=True)


def train_and_save(
    table: Table, choices: Choices, plan: Plan, out: Path, log_dir: Path | None,
    listeners: Sequence[Listener] = (), segments: Request | None = None,
) -> Any:  # fmt: skip
    from gsom.views.facts import count_facts, facts, training_facts
    from gsom.views.progress import ProgressBar
    from gsom.views.tensorboard import TensorBoard
    from gsom.workflows import train
    from gsom.workflows.describe import describe_table

    rows = train.training_rows(table, choices, plan)
    say_table(table, rows)
    began = time.perf_counter()
    # A point is logged before its checkpoint is written, so a kill between the two loses none.
    logs = [] if log_dir is None else [TensorBoard(log_dir)]
    model = train.train(table, rows, plan, [*logs, *listeners, ProgressBar()])
    seconds = time.perf_counter() - began
    try:
        described = [] if segments is None else ["", *describe_table(model, table, segments)]
    except GsomError as error:
        raise SettingError(f"{error}. The map is saved in {out}, for gsom describe") from error
    finally:
        model.save(out)
    say_notes(table)
    said = ("Model", "Features", "Left out", "ID")
    summary = {name: fact for name, fact in facts(model).items() if name not in said}
    if rows.label_numbers is not None and plan.task is None:
        other = "regress" if hasattr(model, "classes_") else "classify"
        summary["Label"] += f" (or pass --task {other})"
    summary |= training_facts(model)
    if segments is None or segments.n_clusters is None:
        summary |= count_facts(model, "--clusters 5", segments.min_size if segments else None)
    if segments is not None and (cut := _cut_flags(segments)):
        summary["Names"] = f"kept in the model; pass {cut} to predict, explore or report"
    summary["Saved"] = f"{out}, after {seconds:.1f} s of training"
    if log_dir is not None:
        summary["Curves"] = tensorboard_line(log_dir)
    say_facts(summary)
    for line in described:
        say(line)
    return model


def _cut_flags(segments: Request) -> str:
    asked = {"--clusters": segments.n_clusters, "--min-size": segments.min_size}
    return " ".join(f"{flag} {number}" for flag, number in asked.items() if number)


def _shard() -> tuple[int, int]:
    """This process's rank and the number of ranks, as `torchrun` gives them."""
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def _shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", text)):
        raise SettingError(f"--shape must be rows x columns, such as 30x30, not {text!r}")
    return int(match[1]), int(match[2])


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        raise SettingError(f"--weight must be COLUMN=NUMBER, not {text!r}") from None
