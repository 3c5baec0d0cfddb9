"""Lines for the terminal. Users' text is shown, never obeyed: no markup, and no control characters."""

import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gsom.io.columns import Rows
    from gsom.io.table import Table

# The layers below name an option as Python would, in backticks: `skip=3`.
_OPTIONS = "anomaly|categories|decimal|encoding|false_alarm_rate|header|ignore|label|per_neuron|probabilities"
_OPTION = re.compile(rf"`({_OPTIONS}|resume|separator|sheet|skip|task|weight)(?:='?([^`']*)'?)?`")
_KINDS = {"number": "numbers", "category": "categories", "date": "dates", "time": "times", "vector": "lists"}


def with_flags(line: str) -> str:
    """The line with each option spelt as the command line's flag."""

    def flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2]
        return {None: f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}.get(
            value, f"--{name} {value}"
        )

    return _OPTION.sub(flag, line)


def say(line: str = "", *, error: bool = False) -> None:
    shown = "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in with_flags(line))
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


def say_facts(facts: Mapping[str, str], *, error: bool = False) -> None:
    for name, fact in facts.items():
        say(f"{name + ':':<10} {fact}", error=error)


def say_table(table: Table, rows: Rows, *, error: bool = False) -> None:
    """What was read, which columns are used, and which are not."""
    from gsom.features.columns import listed
    from gsom.features.encoder import reasons

    count, header = table.row_count or len(rows.features), "" if table.named else ", no header"
    facts = {"Read": f"{table.path}: {count:,} rows, {len(table.names):,} columns{header}"}
    facts["Features"] = f"{len(rows.names):,}: {listed(rows.names)}"
    if (shape := rows.encoder.shape) is not None:
        facts["Features"] = f"{len(rows.names):,} cells of {' x '.join(map(str, shape))}"
    kinds: dict[str, list[str]] = {}
    for code in rows.encoder.columns:
        kinds.setdefault(code.kind, []).append(code.name)
    if set(kinds) != {"number"}:
        facts["Features"] = f"{len(rows.names):,}: " + "; ".join(
            f"{listed(names)} ({_KINDS[kind]})" for kind, names in kinds.items()
        )
    if rows.id_name is not None:
        facts["ID"] = repr(rows.id_name)
    if rows.left_out:
        facts["Left out"] = reasons(rows.left_out)
    say_facts(facts, error=error)
    say_notes(table, error=error)


def say_notes(table: Table, *, error: bool = False) -> None:
    for note in dict.fromkeys(table.notes):
        say_facts({"Note": note}, error=error)
    table.notes.clear()


def tensorboard_line(log_dir: Path) -> str:
    """A line to paste, which also works when gsom runs from an environment that is not activated."""
    ours = shutil.which("tensorboard", path=sysconfig.get_path("scripts"))
    program = ours if ours and ours != shutil.which("tensorboard") else "tensorboard"
    return shlex.join([program, "--logdir", "runs" if log_dir.parts[:1] == ("runs",) else str(log_dir)])
