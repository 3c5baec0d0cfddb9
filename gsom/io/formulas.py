"""Keeps a spreadsheet from running text as a formula, by an apostrophe in front: in Python and in SQL."""

import re
from collections.abc import Iterable

# A spreadsheet runs a cell that starts so, unless it is a plain number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?"
_runs_as_formula = re.compile(f"(?!{_SIGNED_NUMBER}$){_FORMULA}").match


def as_text(cells: Iterable[object]) -> list[object]:
    return [f"'{cell}" if isinstance(cell, str) and _runs_as_formula(cell) else cell for cell in cells]


def as_text_in_sql(text: str) -> str:
    """The SQL expression that does so to the expression `text`."""
    runs = f"regexp_matches({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_SIGNED_NUMBER}')"
    return f"if({runs}, '''' || {text}, {text})"
