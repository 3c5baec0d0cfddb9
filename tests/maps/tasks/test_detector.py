import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

import gsom

UNITS = np.array([1e-4, 1, 1, 1, 1, 1, 1, 1e6])
ROWS = make_blobs(50_000, 8, centers=4, random_state=0)[0] * UNITS
FRESH = ROWS[-10_000:]


def alarms(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.fixture(scope="module")
def detector():
    return gsom.SOMAnomalyDetector(false_alarm_rate=0.05).fit(ROWS[:12_000])


@pytest.mark.parametrize("missing", [0, 0.2, 0.6])
def test_false_alarms_match_the_rate_asked_with_or_without_missing_values(detector, missing):
    holed = np.where(np.random.default_rng(0).random(FRESH.shape) < missing, np.nan, FRESH)
    assert alarms(detector, holed[~np.isnan(holed).all(1)]) == pytest.approx(0.05, rel=1 / 3)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [(40_000, {}), (4000, {"per_neuron": True}), (4000, {"metric": "cosine"})],
    ids=["one part held out", "per neuron", "cosine"],
)
def test_false_alarms_match_on_the_other_paths(rows, settings, device):
    detector = gsom.SOMAnomalyDetector((8, 8), false_alarm_rate=0.1, device=device, **settings)
    assert alarms(detector.fit(ROWS[:rows]), FRESH) == pytest.approx(0.1, rel=0.25)


def test_a_map_that_fits_its_few_rows_too_well_does_not_raise_more_alarms():
    detector = gsom.SOMAnomalyDetector((10, 10), false_alarm_rate=0.1).fit(ROWS[:200])
    naive = np.quantile(detector.som_.match(ROWS[:200]).distance, 0.9)
    assert np.mean(detector.som_.match(FRESH).distance > naive) > 0.2
    assert 0.03 < alarms(detector, FRESH) < 0.2


def test_a_rate_too_rare_for_the_rows_still_moves_the_limit():
    rare, rarer = (gsom.SOMAnomalyDetector(false_alarm_rate=rate).fit(ROWS[:60]) for rate in (1e-2, 1e-5))
    assert alarms(rarer, FRESH) < 0.002
    assert (rarer.score_samples(FRESH) > rare.score_samples(FRESH)).all()


@pytest.mark.parametrize("feature", [0, 7])
def test_a_shift_in_any_unit_is_caught_and_its_feature_named(detector, feature):
    shifted = FRESH[:300].copy()
    shifted[:, feature] += 40 * UNITS[feature]
    scores = detector.score_samples(np.vstack([FRESH[:300], shifted]))
    assert roc_auc_score(np.arange(600) < 300, scores) > 0.99
    assert {names[0] for names in detector.explain(shifted)} == {f"feature {feature}"}


def test_a_few_odd_training_rows_do_not_vouch_for_themselves():
    rows = ROWS[:1000].copy()
    rows[[1, 2, 3], [1, 2, 3]] += 15
    assert gsom.SOMAnomalyDetector().fit_predict(rows)[1:4].tolist() == [-1, -1, -1]


def test_the_run_that_is_followed_is_that_of_the_map_kept():
    class Last(gsom.Listener):
        def record(self, record):
            self.error = record.scalars["quantization_error"]

    followed = gsom.SOMAnomalyDetector().fit(ROWS[:300], listeners=[last := Last()])
    unfollowed = gsom.SOMAnomalyDetector().fit(ROWS[:300])
    assert last.error == unfollowed.som_.history_[-1]["quantization_error"]
    np.testing.assert_array_equal(followed.score_samples(FRESH), unfollowed.score_samples(FRESH))


def test_weights_that_are_not_repeats_hold_whole_rows_out():
    weight = np.random.default_rng(0).uniform(20, 40, 300)
    detector = gsom.SOMAnomalyDetector((10, 10), false_alarm_rate=0.1).fit(ROWS[:300], sample_weight=weight)
    assert 0.03 < alarms(detector, FRESH) < 0.2


def test_explanations_use_column_names_and_never_name_a_gap():
    table = pd.DataFrame(ROWS[:200, 1:4], columns=["a", "b", "c"])
    odd = table[:1].assign(a=np.nan, b=-60.0, c=200.0)
    assert gsom.SOMAnomalyDetector().fit(table).explain(odd) == [["c", "b"]]


def test_an_empty_row_is_an_alarm_and_an_infinity_is_refused(detector):
    empty = np.full((1, 8), np.nan)
    assert detector.predict(empty).tolist() == [-1]
    assert -np.inf < detector.score_samples(empty)[0] < detector.score_samples(FRESH).min()
    with pytest.raises(gsom.GsomError, match="row 0, column 0"):
        detector.predict(np.full((1, 8), np.inf))


def test_rows_that_repeat_are_normal_and_a_constant_that_moves_is_not():
    states = np.array([[0, 0, 5], [1, 0, 5], [0, 1, 5]])
    assert gsom.SOMAnomalyDetector((1, 2)).fit(states.repeat(50, 0)).predict(states).tolist() == [1, 1, 1]
    detector = gsom.SOMAnomalyDetector((2, 2)).fit(states.repeat(50, 0))
    assert detector.predict([*states, [0, 0, 6], [1, 1, 5]]).tolist() == [1, 1, 1, -1, -1]


def test_alarms_are_not_calibrated_on_one_shard_alone():
    with pytest.raises(gsom.GsomError, match="cannot be distributed"):
        gsom.SOMAnomalyDetector(distributed=True).fit(ROWS[:100])


def test_a_category_is_explained_by_its_columns_name():
    random = np.random.default_rng(0)
    shift = random.integers(3, size=300)
    table = pd.DataFrame(
        {"shift": np.array(["early", "late", "night"])[shift], "load": random.normal(size=300)}
    )
    odd = pd.DataFrame({"shift": ["weekend", "late"], "load": [0, 9.0]})
    assert gsom.SOMAnomalyDetector((4, 4)).fit(table).explain(odd, top=1) == [["shift"], ["load"]]


def test_an_odd_class_among_the_training_rows_stays_unusual():
    random = np.random.default_rng(0)
    normal, odd = random.normal(size=(3000, 6)), 2.5 + 0.4 * random.normal(size=(230, 6))
    detector = gsom.SOMAnomalyDetector().fit(np.r_[normal[:1800], odd[:30]])
    assert (
        roc_auc_score(np.arange(1400) < 1200, detector.score_samples(np.r_[normal[1800:], odd[30:]])) > 0.97
    )


def test_the_ends_of_a_thin_cloud_do_not_drown_a_row_that_leaves_it():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2300, 1)) + 0.05 * random.normal(size=(2300, 3))
    assert alarms(gsom.SOMAnomalyDetector().fit(rows[:1900]), rows[1900:] + np.array([1, 0, 0])) > 0.8


def test_a_neuron_of_a_few_scattered_rows_does_not_make_all_around_it_normal():
    random = np.random.default_rng(0)
    scattered = random.normal(30, 8, (60, 4))
    detector = gsom.SOMAnomalyDetector((8, 8), per_neuron=True, scale=None)
    detector.fit(np.concatenate([random.normal(size=(6000, 4)), scattered]))
    odd, normal = random.normal(30, 8, (200, 4)), random.normal(size=(2000, 4))
    assert np.median(detector.score_samples(odd)) < np.quantile(detector.score_samples(normal), 0.01)
