"""The text of a cell as a number. Files, DataFrames and streams all read their cells here."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

MISSING_WORDS = ("", "?", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null")
MISSING_AMONG_NUMBERS = (*MISSING_WORDS, "none")  # among words, "None" is one more word
FLAGS = {"false": 0.0, "true": 1.0}

_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr\.?|zł"
_SPACES = " \xa0\u202f\u2009"
_AMOUNT = re.compile(
    rf"\s*(?P<open>\()?(?P<sign>[-+−])?(?:(?P<before>{_CURRENCY})\s*(?P<late>[-−(])?)?"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’{_SPACES}]*[\d.,])?(?:[eE][-+]?\d+)?)"
    rf"\s*(?P<after>%|{_CURRENCY})?(?P<close>[)-])?\s*"
)
_GROUPED = r"(?:[1-9]\d{{0,2}}(?:(?:{0}\d{{3}})+|(?:{0}\d\d)+{0}\d{{3}})|\d*)(?:{1}\d*)?(?:[eE][-+]?\d+)?"
_DIGITS = {
    ".": re.compile(_GROUPED.format(r"[,'’\s]", r"\.")),
    ",": re.compile(_GROUPED.format(r"[.'’\s]", ",")),
}
_PLAIN = {
    ".": str.maketrans("．", ".", f",'’{_SPACES}"),
    ",": str.maketrans(",", ".", f".'’{_SPACES}"),
}
_SHAPE = str.maketrans("12345678．", "99999999.")
_WORDS = {"inf": math.inf, "infinity": math.inf, "+inf": math.inf, "-inf": -math.inf, "-infinity": -math.inf}
_LONGEST_NUMBER = 400


class _Form(NamedTuple):
    """How a number is written. `marks` are the decimal marks under which it can be read."""

    digits: slice
    divisor: int
    unit: str
    marks: str


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    """Whether a person would call it a number: 1,5 or $1,200 or 15%."""
    return _form(cell.translate(_SHAPE)) is not None or cell.strip().lower() in _WORDS


def unit_of(cell: str) -> str:
    """The currency or per cent sign beside a number, or ""."""
    return form.unit if (form := _form(cell.translate(_SHAPE))) else ""


def shapes_of(cells: Iterable[str]) -> set[str]:
    """The few different ways in which many numbers are written, each as a number itself."""
    return set("\n".join(cells).translate(_SHAPE).split("\n"))


def parse_number(cell: str, decimal: str = ".") -> float:
    """NaN for a missing value, and a ValueError for other text. 15% is 0.15, and ($5) is -5."""
    form = _form(cell.translate(_SHAPE))
    if form is not None and decimal in form.marks:
        return float(cell[form.digits].translate(_PLAIN[decimal])) / form.divisor
    if (word := cell.strip().lower()) in MISSING_AMONG_NUMBERS:
        return math.nan
    if word in _WORDS:
        return _WORDS[word]
    raise ValueError(f"{cell!r} is not a number")


def parse_numbers(cells: Sequence[str], decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """The `(cells,)` numbers, and a mask of the cells that hold other text, whose number is NaN."""
    unread = np.zeros(len(cells), bool)
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells)), unread
    numbers = [math.nan] * len(cells)
    for place, cell in enumerate(cells):
        try:
            numbers[place] = parse_number(cell, decimal)
        except ValueError:
            unread[place] = True
    return np.array(numbers, np.float64), unread


def cell_parser(sample: Sequence[str], decimal: str | None) -> Callable[[str], float]:
    """`parse_number` for the later cells of a column that starts with `sample`, where True is 1."""
    if is_true_or_false(sample):
        return lambda cell: FLAGS[word] if (word := cell.strip().lower()) in FLAGS else parse_number(cell)
    if mark := decimal_mark(sample) or decimal:
        return partial(parse_number, decimal=mark)
    return _unless_ambiguous


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells show to be the decimal one. None if all of them could have either."""
    marks = [form.marks for cell in cells if (form := _form(cell.translate(_SHAPE)))]
    points, commas = marks.count("."), marks.count(",")
    return None if not points + commas else "," if commas > points else "."


def is_ambiguous(cell: str) -> bool:
    """Whether it could be 1,250 as a thousand and more, or as one and a quarter."""
    form = _form(cell.translate(_SHAPE))
    return form is not None and len(form.marks) == 2 and "," in cell and form.unit not in ("$", "£", "¥")


def is_true_or_false(cells: Iterable[str]) -> bool:
    known = {cell.strip().lower() for cell in cells}.difference(MISSING_WORDS)
    return bool(known) and known <= FLAGS.keys()


def mostly_numbers(cells: Iterable[str]) -> bool:
    known = [cell for cell in cells if cell.strip().lower() not in MISSING_AMONG_NUMBERS]
    return bool(known) and 2 * sum(map(looks_numeric, known)) >= len(known)


def starts_with_units(columns: Sequence[Sequence[str]]) -> bool:
    """Whether the first of some rows, given column by column, holds units such as `kg`, and no data.

    One word alone, in a row that is otherwise filled in, is more likely a mistake.
    """
    filled = [column for column in columns if len(column) > 1 and not is_missing(column[0])]
    if any(looks_numeric(column[0]) or column[0] in column[1:] for column in filled):
        return False
    units = [column[0] for column in filled if column[0].lower() != "none" and mostly_numbers(column[1:])]
    if len(units) != 1:
        return bool(units)
    return len(filled) == 1 < len(columns) or units[0][0] + units[0][-1] in ("()", "[]")


def _unless_ambiguous(cell: str) -> float:
    if is_ambiguous(cell):
        raise ValueError(f"{cell!r} could have either decimal mark")
    return parse_number(cell)


@lru_cache(maxsize=2**14)
def _form(shape: str) -> _Form | None:
    if len(shape) > _LONGEST_NUMBER or not (found := _AMOUNT.fullmatch(shape)):
        return None
    bracketed = "(" in (found["open"], found["late"])
    signs = [found[name] for name in ("open", "sign", "late") if found[name]] + ["-"] * (
        found["close"] == "-"
    )
    if bracketed != (found["close"] == ")") or len(signs) > 1 or (found["before"] and found["after"]):
        return None
    marks = "".join(mark for mark, digits in _DIGITS.items() if digits.fullmatch(found["digits"]))
    unit = found["before"] or found["after"] or ""
    divisor = (100 if unit == "%" else 1) * (-1 if signs and signs != ["+"] else 1)
    return _Form(slice(*found.span("digits")), divisor, unit, marks) if marks else None
