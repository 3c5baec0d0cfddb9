import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import gsom
from gsom import FuzzyCMeans
from gsom.errors import InputError, SettingError
from gsom.fuzzy import c_means
from gsom.fuzzy.membership import MembershipFunction

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
IRIS, SPECIES = load_iris(return_X_y=True)
CENTRES = [
    (5.003966, 3.414089, 1.482816, 0.253546),
    (5.888932, 2.761069, 4.363952, 1.397315),
    (6.775011, 3.052382, 5.646782, 2.053547),
]


def test_iris_gives_the_known_values(device):
    model = FuzzyCMeans(3).fit(torch.tensor(IRIS, device=device))
    np.testing.assert_allclose(model.cluster_centers_, CENTRES, atol=5e-6)
    figures = (
        model.objective_,
        model.partition_coefficient_,
        model.modified_partition_coefficient_,
        model.xie_beni_,
    )
    assert figures == pytest.approx((60.505711, 0.783397, 0.675096, 0.136908), abs=2e-6)
    assert model.validity(IRIS) == pytest.approx(figures)
    assert model.fuzzifier_ == 2
    assert model.labels_.device.type == device.type
    assert contingency_matrix(SPECIES, model.labels_.cpu()).max(0).sum() == 134


def test_it_agrees_with_scikit_fuzzy():
    peer = pytest.importorskip("skfuzzy")
    model = FuzzyCMeans(4, fuzzifier=1.6, tol=1e-10, max_iter=2000).fit(IRIS)
    start = np.eye(4)[model.labels_].T
    centres, memberships, *_ = peer.cmeans(IRIS.T, 4, 1.6, 1e-11, 2000, init=start)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-7)
    np.testing.assert_allclose(model.predict_proba(IRIS), memberships.T, atol=1e-7)


def test_equation_9_gives_the_worked_step(device):
    rows = torch.tensor([[0.0], [1], [3]], dtype=torch.float64, device=device)
    one = rows.new_ones(1, 1)
    assert MembershipFunction("cauchy", 2)((rows[:, 0] - 1) ** 2).tolist() == pytest.approx([0.5, 1, 0.2])
    step = c_means.solve(rows, None, one, 2, steps=1, widths=one[0])
    assert (step.centres.item(), step.widths.item()) == pytest.approx((0.868217, 0.300463), abs=1e-6)


def test_possibilistic_centres_ignore_an_outlier_but_may_merge(device):
    random = np.random.default_rng(0)
    rows = np.vstack((random.normal(size=(200, 3)), random.normal(12, size=(200, 3)), [[60, -60, 0]] * 2))
    plain, robust = (FuzzyCMeans(2, possibilistic=p, device=device).fit(rows) for p in (False, True))
    errors = [np.abs(model.cluster_centers_[1] - rows[200:400].mean(0)).max() for model in (plain, robust)]
    assert robust.typicality(rows[-1:]).max() < 0.01
    assert robust.widths_.max() < plain.widths_.min() / 2
    assert errors[1] < 0.3
    with pytest.warns(ConvergenceWarning, match="2 of 3 centres have collapsed"):
        FuzzyCMeans(3, possibilistic=True, device=device).fit(IRIS)


def test_digits_collapse_only_when_forced():
    rows, digits = load_digits(return_X_y=True)
    model = FuzzyCMeans(10).fit(rows)
    assert not model.collapsed_
    assert adjusted_rand_score(digits, model.labels_) > 0.6
    with pytest.warns(ConvergenceWarning, match="10 of 10 centres have collapsed .* at fuzzifier 2"):
        assert FuzzyCMeans(10, fuzzifier=2).fit(rows).collapsed_


def test_a_fuzzifier_near_1_is_k_means_and_a_row_on_a_centre_is_all_its_own(device):
    model = FuzzyCMeans(3, fuzzifier=1 + 1e-9, init=IRIS[[0, 50, 100]], device=device).fit(IRIS)
    np.testing.assert_allclose(model.cluster_centers_, [IRIS[model.labels_ == j].mean(0) for j in range(3)])
    model = FuzzyCMeans(3, device=device).fit(IRIS)
    np.testing.assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))


@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_make_no_difference(device, factor, shift):
    model = FuzzyCMeans(3, device=device).fit(IRIS * factor + shift)
    np.testing.assert_allclose((model.cluster_centers_ - shift) / factor, CENTRES, atol=1e-5)


def test_missing_values_do_not_pull_towards_zero(device):
    rows = IRIS + 1000
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = rows[7] = np.nan
    model = FuzzyCMeans(3, device=device).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_ - 1000, CENTRES, atol=0.15)
    assert model.labels_[7] == -1


def test_many_rows_in_chunks_equal_weights(device):
    many = FuzzyCMeans(3, device=device).fit(np.tile(IRIS, (700, 1)))
    few = FuzzyCMeans(3, device=device).fit(IRIS, sample_weight=700)
    np.testing.assert_allclose(many.cluster_centers_, few.cluster_centers_, atol=1e-5)
    assert many.objective_ == pytest.approx(few.objective_)
    np.testing.assert_array_equal(many.labels_, np.tile(few.labels_, 700))


def test_it_saves_logs_and_says_when_it_ran_out_of_passes(tmp_path):
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = FuzzyCMeans(3, max_iter=2, log_dir=tmp_path / "log").fit(frame)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(gsom.load(tmp_path / "model").typicality(frame), model.typicality(frame))
    assert b"objective" in next((tmp_path / "log").iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("settings", "rows", "error", "message"),
    [
        ({"fuzzifier": 1}, IRIS, SettingError, "fuzzifier"),
        ({"init": IRIS[:2]}, IRIS, SettingError, "init has 2 centres"),
        ({"init": IRIS[[0, 0, 1]]}, IRIS, SettingError, "must differ"),
        ({}, IRIS[:2, :3], InputError, "too few rows"),
        ({}, IRIS * [1, np.inf, 1, 1], InputError, "row 0, column 1"),
        ({}, IRIS * [1, 1, 1e200, 1], InputError, "row 0, column 2"),
        ({}, IRIS * [1, np.nan, 1, 1], InputError, "no values in column 1"),
    ],
)
def test_a_refused_fit_changes_nothing(settings, rows, error, message):
    model = FuzzyCMeans(3).fit(IRIS)
    with pytest.raises(error, match=message):
        model.set_params(**settings).fit(rows)
    np.testing.assert_array_equal(model.predict(IRIS), model.labels_)
