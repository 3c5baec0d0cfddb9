"""Short hashes of a few training rows, which tell how much of a table a map has seen.

There are so few, of so few bits, that no row can be read back from them.
"""

import math

import numpy as np

from gsom.chunks import chunk_rows
from gsom.maps.sample import Sample

_ROWS, _BITS = 256, 20
_MOST_COMPARED = 2**18  # rows; with more, most hashes would match by chance
_FEWEST_EXPECTED = 5


def fingerprint(sample: Sample) -> np.ndarray:
    """The sorted hashes of up to 256 rows, spread evenly over the training rows that `sample` stands for."""
    stands_for = (sample.mass / sample.weight).nan_to_num().numpy().cumsum()
    steps = (np.arange(_ROWS) + 0.5) / _ROWS * stands_for[-1]
    return np.sort(_hashes(sample.rows[np.unique(np.searchsorted(stands_for, steps))].numpy()))


def share_seen(known: np.ndarray, rows_seen: int, features: np.ndarray) -> float | None:
    """About what share of `(rows, features)` are training rows; None if they are too few to tell."""
    step = math.ceil(len(features) / _MOST_COMPARED)
    features, size = features[::step], chunk_rows(features.shape[1])
    hashes = np.unique(
        np.concatenate([_hashes(features[at : at + size]) for at in range(0, len(features), size)])
    )
    chance = len(hashes) / 2**_BITS
    matches = np.isin(known, hashes).sum()
    if matches == len(known):
        return min(rows_seen / len(features), 1)
    expected = len(known) * min(len(features) / max(rows_seen, 1), 1)  # if all of them were seen
    by_chance, noise = len(known) * chance, 3 * math.sqrt(len(known) * chance)
    if expected < max(_FEWEST_EXPECTED, 2 * noise):
        return None
    if matches <= by_chance + noise:
        return 0.0
    return min(float((matches - by_chance) / (1 - chance) * rows_seen / len(known) / len(features)), 1)


def _hashes(rows: np.ndarray) -> np.ndarray:
    """Rounded to float32 first, so that it does not matter how the rows were read."""
    with np.errstate(over="ignore"):
        values = np.nan_to_num(rows.astype(np.float32) + np.float32(0), nan=np.inf)  # one zero, one NaN
    words = values.view(np.uint32) + np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for _ in range(2):
        words = (words ^ (words >> 31)) * 0xBF58476D1CE4E5B9
    return (words.sum(1) >> (64 - _BITS)).astype(np.int32)
