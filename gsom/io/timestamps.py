"""Which column of a stream says when each row was taken. It is carried through, and never learned."""

import re
from collections.abc import Iterable

import numpy as np

from gsom.features.columns import Column
from gsom.io.table import Table

_TIME_NAME = re.compile(
    r"(?i)(.*[ _.-])?(time ?stamp|date|datetime|time|ts|epoch|unixtime|t|seconds|elapsed)"
    r"([ _.-]?[(\[]?(s|sec|ms|us|ns|utc|unix)[)\]]?)?|(?-i:.*[a-z](Time|Timestamp|Date))"
)
_PLAIN_NAME = re.compile(r"(?i)time ?stamp|date|datetime|time|ts|epoch|unixtime")
_UNIX_SECONDS = 6e8, 4e9  # 1989 to 2096
_FEWEST_ROWS = 8  # a few durations may be in order by chance


def time_column(table: Table, among: Iterable[int]) -> int | None:
    """The first of those columns that holds dates or times of day, or numbers that tell the time."""
    return (
        None if table.is_array else next((place for place in among if _tells_time(table.heads[place])), None)
    )


def _tells_time(head: Column) -> bool:
    if head.kind != "number":
        return head.kind in ("date", "time") or bool(_PLAIN_NAME.fullmatch(head.name))
    values = head.values[np.isfinite(head.values)]
    if not len(values):
        return False
    steps, named = np.diff(values), _TIME_NAME.fullmatch(head.name)
    in_order = (
        len(values) >= _FEWEST_ROWS and steps.any() and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95
    )
    in_seconds = values / 1000.0 ** (np.log10(max(values.max(), 1e8) / 1e8) // 3)
    unix = _UNIX_SECONDS[0] < in_seconds.min() and in_seconds.max() < _UNIX_SECONDS[1]
    if len(values) < _FEWEST_ROWS and _PLAIN_NAME.fullmatch(head.name):
        return bool((steps >= 0).all() or unix)
    return bool(named and (in_order or unix)) or bool(in_order and unix)
