import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import gsom


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_filling_beats_column_means_and_keeps_the_known_cells(name, device):
    X = getattr(datasets, f"load_{name}")().data
    gap = np.random.default_rng(0).random(X.shape) < 0.1
    holed = np.where(gap, np.nan, X)
    filled = gsom.SOM(scale="standard", device=device).fit(holed).impute(holed)
    ours, plain = (np.square((fill - X) / X.std(0))[gap].mean() for fill in (filled, np.nanmean(holed, 0)))
    assert ours < 0.75 * plain
    np.testing.assert_array_equal(filled[~gap], X[~gap])


def test_a_large_map_fills_as_finely_as_its_neurons_lie():
    along = np.linspace(0, 6, 3000)
    curve = np.stack([along, np.sin(40 * along)], 1)
    filled = gsom.SOM.from_weights(curve, (1, 3000)).impute(curve * [1, np.nan])
    np.testing.assert_allclose(filled, curve, atol=1e-6)


def test_a_clear_row_is_filled_from_its_winner_and_a_doubtful_one_from_both():
    som = gsom.SOM.from_weights([[0, 10], [4, 30]], (1, 2))
    rows = [[0, np.nan], [3.9, np.nan], [2, np.nan], [np.nan, np.nan]]
    np.testing.assert_allclose(som.impute(rows), [[0, 10], [3.9, 30], [2, 20], [2, 20]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_missing_values_do_not_pull_a_feature_towards_zero(metric):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(1000, 1, (400, 3)), columns=list("abc"), index=range(5, 405))
    holed = table.mask(random.random(table.shape) < [0, 0, 0.6])
    filled = gsom.SOM(metric=metric).fit(holed).impute(holed)
    pd.testing.assert_frame_equal(filled, table, rtol=0, atol=6)


@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_column_of_three_values_is_filled_with_their_like(scale):
    table = np.c_[np.random.default_rng(0).normal(size=(20_000, 2)), np.full(20_000, np.nan)]
    table[[5, 7000, 15_000], 2] = 999, 1000, 1002
    filled = gsom.SOM((8, 8), scale=scale).fit(table).impute(table[:500])
    assert abs(filled[:, 2] - 1000).max() < 5
