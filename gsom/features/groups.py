"""The groups that a column puts rows in: its levels, periods of time, or ranges of a number."""

import re
from itertools import pairwise

import numpy as np

from gsom.errors import SettingError
from gsom.features.columns import Column
from gsom.features.dates import as_moments

_MOST_PERIODS = 60
_MOST_VALUES = 12  # a measured number with more is cut into tenths


def groups_of(column: Column) -> tuple[np.ndarray, list[str]]:
    """Each row's group, and the groups' names in order. Rows with a missing value are the last group."""
    if column.kind == "vector":
        raise SettingError(f"{column.name!r} holds lists of numbers, which make no groups")
    known = ~column.missing()
    places, names = _levels(column.take(known)) if column.has_levels else _values(column.take(known))
    group = np.full(len(column), len(names))
    group[known] = places
    return group, [*names, "(missing)"]


def _levels(column: Column) -> tuple[np.ndarray, list[str]]:
    def natural(level: int) -> str:
        """So that "day 2" comes before "day 10"."""
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), column.levels[level].casefold())

    order = sorted(range(len(column.levels)), key=natural)
    return np.argsort(order)[column.values], column.levels[order].tolist()


def _values(column: Column) -> tuple[np.ndarray, list[str]]:
    if column.kind == "date":
        for unit in "DMY":
            periods, places = np.unique(as_moments(column.values).astype(f"M8[{unit}]"), return_inverse=True)
            if len(periods) <= _MOST_PERIODS:
                break
        return places, list(map(str, periods))
    if column.kind == "time":
        hours, places = np.unique(column.values // 1, return_inverse=True)
        return places, [f"{hour:02.0f}:00" for hour in hours]
    values, places = np.unique(column.values, return_inverse=True)
    if len(values) <= _MOST_VALUES or not (values % 1).any():  # whole numbers name years or samples
        return places, [f"{value:.15g}" for value in values]
    edges = np.unique(np.quantile(column.values, np.linspace(0, 1, 11)))
    names = [f"{column.show(low)} to {column.show(high)}" for low, high in pairwise(edges)]
    return np.searchsorted(edges[1:-1], column.values), names
