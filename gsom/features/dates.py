"""The text of a cell as a date, in days since 1970, or as a time of day, in hours."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np

from gsom.features.cells import MISSING_AMONG_NUMBERS

ORDERS = ("dmy", "mdy")

_MOMENT = re.compile(
    r"(?P<day>.*?)(?:(?:^|,? |T)(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)"
    r" ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?"
)
_IN_DIGITS = re.compile(r"\d\d?([-/.])\d\d?\1(?:\d\d){1,2}")
_ISO = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?\n)*+")
_UNAMBIGUOUS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%b %Y", "%B %Y")
_MONTH = re.compile(r"(?:19|20)\d\d-\d\d")
_EPOCH = date(1970, 1, 1).toordinal()
_LONGEST_DATE = 50


def parse_dates(cells: Sequence[str], order: str = "mdy") -> tuple[np.ndarray, np.ndarray]:
    """`(cells,)` days, and a mask of the cells that hold other text. A time with a zone becomes UTC.

    `order` settles dates such as 01/02/2024. Those with points, as in 01.02.2024, start with the day.
    """
    if _ISO.fullmatch("\n".join(cells) + "\n"):
        with suppress(ValueError):
            return as_days(np.array(cells, "M8[us]")), np.zeros(len(cells), bool)
    return _parsed(cells, order)


def parse_times(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """`(cells,)` hours since midnight, and a mask of the cells that hold other text."""
    days, unread = _parsed(cells, None)
    return days % 1 * 24, unread


def day_orders(cells: Sequence[str]) -> list[str]:
    """The orders that read the most cells. Both are given only if they read some cell differently."""
    days = sorted({found[0] for cell in cells if (found := _IN_DIGITS.match(cell))})
    first, second = (np.array([_day(day, order) for day in days]) for order in ORDERS)
    if np.array_equal(first, second, equal_nan=True):
        return []
    unread = [np.isnan(first).sum(), np.isnan(second).sum()]
    return [order for order, count in zip(ORDERS, unread, strict=True) if count == min(unread)]


def as_days(moments: np.ndarray) -> np.ndarray:
    """NumPy's dates as days since 1970, with NaN for NaT."""
    return (moments.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def as_moments(days: np.ndarray | float) -> np.ndarray:
    """Days since 1970 as NumPy's dates, to the second."""
    return np.round(np.asarray(days) * 86400).astype("m8[s]") + np.datetime64(0, "s")


def _parsed(cells: Sequence[str], order: str | None) -> tuple[np.ndarray, np.ndarray]:
    days = np.fromiter((_moment(cell, order) for cell in cells), np.float64, len(cells))
    unread = np.isnan(days)
    unread[unread] = [
        cells[place].lower() not in MISSING_AMONG_NUMBERS for place in unread.nonzero()[0].tolist()
    ]
    return days, unread


def _moment(cell: str, order: str | None) -> float:
    """NaN unless it is a date or, with no `order`, a time alone."""
    if len(cell) > _LONGEST_DATE or not (found := _MOMENT.fullmatch(cell)):
        return math.nan
    day, clock, zone = found.groups()
    if order is None:
        return _clock(clock, zone) if clock and not day else math.nan
    return _day(day, order) + (_clock(clock, zone) if clock else 0)


@lru_cache(maxsize=2**16)
def _day(text: str, order: str) -> float:
    forms: Sequence[str] = _UNAMBIGUOUS
    if found := _IN_DIGITS.fullmatch(text):
        start = "%d %m" if order == "dmy" or found[1] == "." else "%m %d"
        forms = [f"{start} %Y"] if found[1] == "." and len(text) < 8 else [f"{start} %Y", f"{start} %y"]
    elif _MONTH.fullmatch(text):
        forms = ["%Y %m"]
    if sum(map(str.isdecimal, text)) >= 3:
        words = re.sub(r"[-/., ]+", " ", text)
        for form in forms:
            with suppress(ValueError):
                return datetime.strptime(words, form).toordinal() - _EPOCH
    return math.nan


@lru_cache(maxsize=2**17)
def _clock(text: str, zone: str | None) -> float:
    """The share of a day."""
    half = text[-2:].lower()
    hours, minutes, seconds = (*map(float, text.rstrip("AaPpMm ").split(":")), 0)[:3]
    if hours > (12 if half in ("am", "pm") else 23) or minutes > 59 or seconds >= 61:
        return math.nan
    if half in ("am", "pm"):
        hours = hours % 12 + 12 * (half == "pm")
    if zone:
        hours, minutes = hours - int(zone[:3]), minutes - int(zone[0] + (zone[3:].lstrip(":") or "0"))
    return (hours * 3600 + minutes * 60 + seconds) / 86400
