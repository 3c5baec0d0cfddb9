"""Lines for the terminal. Users' text is shown, never obeyed: no markup, and no control characters."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gsom.io.columns import Rows
    from gsom.io.tables import Table


def say(line: str = "", *, error: bool = False) -> None:
    shown = "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in line)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


def say_facts(facts: Mapping[str, str], *, error: bool = False) -> None:
    for name, fact in facts.items():
        say(f"{name + ':':<10} {fact}", error=error)


def say_table(table: "Table", rows: "Rows", *, error: bool = False) -> None:
    """What was read, which columns are used, and which are not."""
    from gsom.io.columns import listed

    count, header = table.row_count or len(rows.features), "" if table.named else ", no header"
    facts = {"Read": f"{table.path}: {count:,} rows, {len(table.names):,} columns{header}"}
    facts["Features"] = f"{len(rows.names):,}: {listed(rows.names)}"
    if rows.id_name is not None:
        facts["ID"] = repr(rows.id_name)
    reasons: dict[str, list[str]] = {}
    for name, reason in rows.left_out.items():
        reasons.setdefault(reason, []).append(name)
    if reasons:
        facts["Left out"] = "; ".join(f"{listed(names)} ({reason})" for reason, names in reasons.items())
    say_facts(facts, error=error)
    say_notes(table, error=error)


def say_notes(table: "Table", *, error: bool = False) -> None:
    for note in dict.fromkeys(table.notes):
        say_facts({"Note": note}, error=error)
    table.notes.clear()
