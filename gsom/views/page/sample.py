"""A sample of a large table that keeps its rare groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    """Row numbers in rising order, and how many rows each stands for; None if all were kept."""

    rows: np.ndarray
    weight: np.ndarray | None


def sample_rows(count: int, most: int, *families: Sequence[np.ndarray]) -> Sample:
    """At most `most` of `count` rows, by priority sampling (Duffield, Lund and Thorup, 2007).

    Each family is a list of groupings, and each of those is `(count,)` group numbers from -1. The sample is
    shared equally among the families, then among their groupings, and then among their groups. A group that
    is well below its share is kept whole.
    """
    if count <= most:
        return Sample(np.arange(count), None)
    chance = np.full(count, most / count)
    for family in families:
        for group in family:
            sizes = np.bincount(group + 1)
            share = most / (len(families) * len(family) * np.count_nonzero(sizes))
            np.maximum(chance, (share / np.maximum(sizes, 1))[group + 1], out=chance)
    priority = np.random.default_rng(0).random(count) / chance
    order = np.argpartition(priority, most)
    rows = np.sort(order[:most])
    return Sample(rows, 1 / np.minimum(chance[rows] * priority[order[most]], 1))
