"""The small jobs on which the compiled stream loops are held against their definition."""

from typing import Any

import numpy as np

from gsom.kernels.checking import Check
from gsom.kernels.stream import CENTRE, FuzzyLayer, FuzzyRule, Layer, Limits


def _rows(missing: bool) -> np.ndarray:
    random = np.random.default_rng(0)
    rows = random.normal(size=(21, 5)) + 6 * random.integers(3, size=(21, 1))
    rows[3::4, 1] = np.nan if missing else 0
    return rows


def _moments(count: int, room: int = 0) -> np.ndarray:
    moments = np.zeros((count + room, 3, 5))
    moments[:count] = np.random.default_rng(1).uniform(1, 3, (count, 3, 5))
    moments[:count, CENTRE] = _rows(False)[-count:]
    return moments


def _learn_rows() -> tuple[Any, ...]:
    moments = _moments(5, room=25)
    centres, starts = moments[[0, 2], CENTRE], np.array([0, 2, 4, 5])
    layer = Layer(moments, starts, centres, np.array([5.0, 7.0]), np.zeros(16), np.zeros(3))
    return _rows(True)[:16], layer, 3, 4, Limits(3.0, 0.03, 24.0)


def _learn_fuzzily(possibilistic: bool) -> tuple[Any, ...]:
    layer = FuzzyLayer(_moments(2, room=2), np.zeros(4), np.array([2, 2]), np.zeros(16), np.zeros(1))
    return _rows(True)[:16], layer, FuzzyRule(1.7, possibilistic, 0.99, 3.0, 1.0, 50.0, swap=True)


def _ward() -> tuple[Any, ...]:
    mass, centres, scatter = _moments(13).transpose(1, 0, 2)
    return centres, mass.mean(1), scatter.sum(1), np.arange(13) % 2


CHECKS = {
    "learn_rows": Check(_learn_rows),
    "learn_fuzzily": Check(_learn_fuzzily, lambda _, __, rule: (rule.possibilistic,), ((False,), (True,))),
    "nearest": Check(lambda: (_rows(False), _rows(False)[:5] + 0.5)),
    "pool": Check(lambda: (_moments(13), np.arange(13) % 4 - 1, 4)),
    "ward": Check(_ward),
}
