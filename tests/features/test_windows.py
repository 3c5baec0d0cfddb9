from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

from gsom.errors import InputError, SettingError
from gsom.features.windows import window_names, windows


@pytest.mark.parametrize("length", [1, 2, 7])
@pytest.mark.parametrize("shape", [(30,), (30, 3)])
def test_rows_are_runs_of_readings_however_the_series_is_cut(shape, length):
    series = np.random.default_rng(0).normal(size=shape)
    expected = [series[start : start + length].ravel() for start in range(31 - length)]
    np.testing.assert_array_equal(windows(series, length), expected)
    cuts = [0, 1, 1, 3, 4, 20, 30]
    parts = [windows(series[a:b], length, before=series[:a]) for a, b in pairwise(cuts)]
    np.testing.assert_array_equal(np.vstack(parts), expected)


def test_every_spelling_of_a_missing_value_is_nan():
    nullable = pd.DataFrame({"a": pd.array([1, None, 3], "Int64")})
    for series in (np.ma.masked_equal([1, 2, 3], 2), [1, None, 3], nullable, nullable.a):
        np.testing.assert_array_equal(windows(series, 2), [[1, np.nan], [np.nan, 3]])


def test_a_tensor_gives_a_tensor_and_an_array_is_not_tied_to_the_series(device):
    rows = windows(torch.arange(4.0, device=device), 3)
    assert (rows.device.type, rows.tolist()) == (torch.device(device).type, [[0, 1, 2], [1, 2, 3]])
    rows = windows(series := np.arange(4.0), 3)
    series[:] = 0
    assert rows[1].tolist() == [1, 2, 3]


def test_names_follow_the_columns():
    assert window_names(["a", "b"], 2) == ["a[-1]", "b[-1]", "a", "b"]


def test_refusals_name_the_cause():
    timed = pd.DataFrame({"time": pd.date_range("2024", periods=3), "flow": [1.0, 2, 3]})
    for series in (timed, timed.time, ["a", "b"]):
        with pytest.raises(InputError, match="only numbers"):
            windows(series, 2)
    with pytest.raises(InputError, match="channels"):
        windows(np.zeros((3, 2)), 2, before=np.zeros(3))
    with pytest.raises(SettingError, match="length"):
        windows([1, 2], 0)
