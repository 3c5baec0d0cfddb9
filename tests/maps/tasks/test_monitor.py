import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import gsom

STEADY = np.random.default_rng(0).normal(size=(30_000, 4))
TIME = np.linspace(0, 1, len(STEADY))[:, None]


@pytest.mark.parametrize("fitted", [False, True])
def test_answers_depend_neither_on_the_cuts_nor_on_saving(fitted, tmp_path):
    random = np.random.default_rng(1)
    rows = np.where(random.random((2500, 4)) < 0.02, np.nan, STEADY[:2500] + 60 * TIME[:2500])
    rows[:, 3] = np.exp(3 * rows[:, 3])
    start = gsom.SOMAnomalyDetector((5, 5), memory=4000)
    start = start.fit(rows[:60]) if fitted else start
    whole, detector, parts = copy.copy(start).follow(rows, top=2), start, []
    for part in np.split(rows, np.unique([1, 2, 99, 100, 101, *random.integers(1, len(rows), 12)])):
        parts.append(detector.follow(part, top=2))
        detector.save(tmp_path / "stream.gsom")
        detector = gsom.load(tmp_path / "stream.gsom")
    np.testing.assert_array_equal(np.concatenate([part.score for part in parts]), whole.score)
    assert [names for part in parts for names in part.columns] == whole.columns
    assert [bool(names) for names in whole.columns] == whole.alarm.tolist()
    assert detector.n_rows_seen_ == len(rows)


@pytest.mark.parametrize("rate", [0.01, 0.05])
@pytest.mark.parametrize(
    "stream",
    [STEADY, STEADY + 5 * TIME, STEADY * (1 + TIME), np.exp(STEADY)],
    ids=["steady", "drifting", "widening", "skewed"],
)
def test_false_alarms_keep_to_the_rate_asked(stream, rate):
    assert gsom.SOMAnomalyDetector(false_alarm_rate=rate).follow(stream).alarm.mean() == pytest.approx(
        rate, rel=1 / 3
    )


def test_a_fault_that_recurs_stays_an_alarm_and_is_named():
    rows, fault = STEADY.copy(), (np.arange(len(STEADY)) % 16 == 0) & (TIME[:, 0] > 0.1)
    rows[fault, 2] = 9 + 0.1 * rows[fault, 2]
    found = gsom.SOMAnomalyDetector().follow(pd.DataFrame(rows, columns=list("abcd")), top=1)
    assert found.alarm[fault].all() and found.alarm[~fault].mean() < 0.02
    assert {found.columns[row][0] for row in np.flatnonzero(fault)} == {"c"}


def test_a_fault_that_was_there_from_the_start_still_ranks_low():
    rows, fault = STEADY[:8000].copy(), np.arange(8000) % 16 == 0
    rows[fault] = 5 + 0.1 * rows[fault]
    assert roc_auc_score(~fault, gsom.SOMAnomalyDetector().follow(rows).score) > 0.97


def test_a_lasting_change_raises_alarms_and_then_becomes_normal():
    alarm = gsom.SOMAnomalyDetector().follow(STEADY + 20 * (TIME > 0.3)).alarm
    assert alarm[9001:9400].all() and alarm[20_000:].mean() < 0.02


def test_scaling_is_learnt_again_for_a_column_that_was_still_at_first():
    rows = STEADY[:9000] * [1, 1, 1, 1e4]
    rows[:200, 3], rows[8500, 0] = 0, 12
    assert gsom.SOMAnomalyDetector().follow(rows).alarm[8500]


def test_a_fitted_detector_goes_on_from_its_own_scores_and_then_answers_from_the_stream():
    detector = gsom.SOMAnomalyDetector((5, 5)).fit(STEADY[:300])
    before = detector.score_samples(STEADY[300:400])
    np.testing.assert_allclose(detector.follow(STEADY[300:400]).score, before)
    assert detector.partial_fit(STEADY + 10).predict([[10] * 4, [-10] * 4]).tolist() == [1, -1]
    assert abs(np.average(detector.som_.weights_, 0, detector.som_.hits_) - 10).max() < 1


def test_the_warm_up_raises_no_alarm_and_a_refused_call_changes_nothing():
    detector = gsom.SOMAnomalyDetector()
    assert not detector.follow(STEADY[:99] * 1e6).score.any()
    with pytest.raises(NotFittedError, match="99 rows"):
        detector.predict(STEADY[:1])
    with pytest.raises(gsom.GsomError, match="row 1, column 0"):
        detector.follow([[0] * 4, [np.inf] * 4])
    assert detector.n_rows_seen_ == 99
    with pytest.raises(gsom.GsomError, match="per_neuron"):
        gsom.SOMAnomalyDetector(per_neuron=True).follow(STEADY)


def test_the_state_does_not_grow_and_listeners_hear_of_each_block(tmp_path):
    class Steps(gsom.Listener):
        def record(self, record):
            steps.append(record.step)

    detector, steps, sizes = gsom.SOMAnomalyDetector(), [], []
    for _ in range(2):
        detector.partial_fit(np.tile(STEADY, (2, 1)), listeners=[Steps()]).save(tmp_path / "stream.gsom")
        sizes.append((tmp_path / "stream.gsom").stat().st_size)
    assert max(sizes) < 300_000
    assert np.diff(steps).max() <= 2048 and steps[-1] > 120_000 - 2048
