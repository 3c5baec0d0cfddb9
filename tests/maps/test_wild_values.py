import numpy as np
import pytest
from sklearn import datasets

import gsom

RANDOM = np.random.default_rng(0)
CLEAN = RANDOM.normal(size=(1500, 1)) + 0.3 * RANDOM.normal(size=(1500, 3))
SKEWED = np.exp(3 * CLEAN)


def spoilt(table, value):
    table = table.copy()
    table[[3, 400, 900], 0] = value
    table[20, 2] = -value
    return table


@pytest.mark.parametrize("value", [9999, 1e20])
@pytest.mark.parametrize("scale", [None, "standard", "robust"])
def test_wild_cells_change_nothing_for_the_other_rows(scale, value, device):
    table = spoilt(CLEAN, value)
    wild = (table != CLEAN).any(1)
    som, without = (gsom.SOM((8, 8), scale=scale, device=device).fit(X) for X in (table, table[~wild]))
    np.testing.assert_allclose(som.spread_, without.spread_, rtol=0.01)
    assert som.quantization_error(CLEAN) == pytest.approx(without.quantization_error(CLEAN), rel=0.04)
    assert abs(som.cluster_profiles()["mean"]).max() < 4
    assert abs(som.impute(CLEAN * [np.nan, 1, 1]) - CLEAN)[:, 0].mean() < 0.35
    np.testing.assert_array_equal(som.labels_, som.predict(table))


def test_wild_cells_are_found_in_a_short_table_and_among_missing_values():
    table = CLEAN[:40].copy()
    table[:3, 0], table[3::4, 0] = 9999, np.nan
    assert gsom.SOM(scale="standard").fit(table).spread_[0] == pytest.approx(np.nanstd(table[3:, 0]))


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits", "a rare flag", "two groups"])
def test_clean_columns_keep_their_mean_and_standard_deviation(name):
    made = {
        "a rare flag": np.c_[CLEAN, np.arange(1500) < 8],
        "two groups": CLEAN + 100 * (np.arange(1500) < 200)[:, None],
    }
    X = made[name] if name in made else getattr(datasets, f"load_{name}")().data
    som = gsom.SOM((2, 2), scale="standard").fit(X)
    np.testing.assert_allclose(som.center_, X.mean(0), atol=1e-12)
    np.testing.assert_allclose(som.spread_, np.where(X.std(0) > 0, X.std(0), 1))
    assert som.hits_.sum() == len(X)


@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_rare_group_far_away_is_learnt(scale):
    table = CLEAN + 80 * (np.arange(1500) < 30)[:, None]
    assert gsom.SOM((8, 8), scale=scale).fit(table).match(table[:30]).distance.max() < 6


@pytest.mark.parametrize(
    "settings",
    [{}, {"scale": "robust"}, {"algorithm": "online", "epochs": 3}],
    ids=["standard", "robust", "online"],
)
def test_heavy_skew_leaves_the_bulk_its_share_of_the_neurons(settings, tmp_path):
    som = gsom.SOM((8, 8), **{"scale": "standard", **settings}).fit(spoilt(SKEWED, 1e40))
    low = CLEAN.mean(1) < 0
    assert len(set(som.predict(SKEWED[low]))) > 20
    assert (som.weights_ > 0).all() and (som.weights_ < SKEWED.max(0)).all()
    som.save(tmp_path / "map.gsom")
    np.testing.assert_array_equal(gsom.load(tmp_path / "map.gsom").transform(SKEWED), som.transform(SKEWED))
    filled = som.impute(SKEWED * [np.nan, 1, 1])
    assert np.median(abs(np.log(filled / SKEWED)[:, 0])) < 1


def test_a_neurons_mean_is_that_of_its_rows_also_in_a_heavy_tail():
    som = gsom.SOM((3, 3), scale="standard").fit(SKEWED)
    np.testing.assert_allclose(som.map_.means, [SKEWED[som.labels_ == bmu].mean(0) for bmu in range(9)])


def test_wild_cells_do_not_blind_the_detector():
    detector = gsom.SOMAnomalyDetector((6, 6), false_alarm_rate=0.002).fit(spoilt(CLEAN, 9999))
    assert (detector.predict(CLEAN[:100] + np.array([5, 0, 0])) == -1).all()
    assert (detector.predict(spoilt(CLEAN, 9999)[[3, 20]]) == -1).all()
