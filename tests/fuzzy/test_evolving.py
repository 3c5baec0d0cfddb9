import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from streams import blobs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gsom
from gsom import EvolvingFuzzyKohonen, FuzzyCMeans
from gsom.errors import InputError, ModelFileError, SettingError
from gsom.io.model_file import read_model, write_model

PUBLISHED = {"algorithm": "published"}


def noise(rows, features=2, seed=1):
    return np.random.default_rng(seed).normal(size=(rows, features))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [FuzzyCMeans, EvolvingFuzzyKohonen, EvolvingFuzzyKohonen.published])
def test_the_scikit_learn_contract(kind):
    check_estimator(kind())
    rows, _ = blobs(rows=600)
    grid = {f"{type(kind()).__name__.lower()}__n_clusters": [2, 4]}
    search = GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=2).fit(rows[300:])
    assert list(search.best_params_.values()) == [4]


@pytest.mark.parametrize("features", [2, 10, 50])
@pytest.mark.parametrize("clusters", [1, 3, 20])
def test_it_finds_blobs_that_arrive_late(clusters, features):
    rows, labels = blobs(clusters, features, 6000, seed=clusters)
    model = EvolvingFuzzyKohonen().fit(rows)
    assert model.n_clusters_ == clusters
    assert adjusted_rand_score(labels, model.labels_) > 0.99


def test_a_short_stream_finds_its_last_cluster():
    rows = noise(150, 5) + 12 * np.eye(5)[[0, 1] * 65 + [2] * 20]
    assert EvolvingFuzzyKohonen().fit(rows).n_clusters_ == 3


def test_a_wide_cluster_among_tight_ones_is_not_noise():
    labels = np.random.default_rng(0).integers(np.repeat([4, 8], 2000))
    rows = noise(4000, 30) * np.where(labels == 7, 1, 0.2)[:, None] + 7 * np.eye(30)[labels]
    assert adjusted_rand_score(labels, EvolvingFuzzyKohonen().fit(rows).labels_) > 0.99


def test_heavy_tails_do_not_hide_late_clusters():
    random = np.random.default_rng(0)
    labels = random.integers(np.repeat([10, 20], 6000))
    rows = noise(12_000, 50) / np.sqrt(random.chisquare(5, (12_000, 1)) / 3) + 8 * np.eye(50)[labels]
    assert adjusted_rand_score(labels, EvolvingFuzzyKohonen().fit(rows).labels_) > 0.95


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_clusters": 3},
        {"scale": "standard"},
        {"half_life": 200},
        PUBLISHED,
        PUBLISHED | {"n_clusters": 3},
    ],
)
def test_cuts_reads_and_reloads_make_no_difference(settings, tmp_path):
    rows, _ = blobs(features=3)
    rows[np.random.default_rng(0).random(rows.shape) < 0.05] = rows[[0, 77]] = np.nan
    whole, cut = EvolvingFuzzyKohonen(**settings), EvolvingFuzzyKohonen(**settings)
    expected, parts = whole.follow(rows), []
    for number, batch in enumerate(np.split(rows, [*range(1, 70), 500, 1511, 1512, 1600, 2999])):
        parts.append(cut.follow(batch))
        if number % 8 == 7:
            cut.predict(rows[:5])
            cut.save(tmp_path / "model")
            cut = gsom.load(tmp_path / "model")
    np.testing.assert_array_equal(np.hstack(parts)[::2], expected[::2])
    np.testing.assert_allclose(np.hstack(parts)[1], expected.typicality, rtol=1e-12)
    np.testing.assert_array_equal(cut.predict_proba(rows), whole.predict_proba(rows))
    assert expected.cluster[0] == whole.predict(rows)[77] == -1


@pytest.mark.parametrize("rows", [blobs()[0], load_digits().data], ids=["blobs", "digits"])
def test_units_make_no_difference(rows):
    labels = EvolvingFuzzyKohonen().fit(rows).labels_
    for changed in (rows * 1e-3, rows * 1e3):
        np.testing.assert_array_equal(EvolvingFuzzyKohonen().fit(changed).labels_, labels)


@pytest.mark.parametrize("scale", ["standard", "auto"])
def test_scaling_evens_out_unlike_columns(scale):
    rows, labels = blobs(6, 4)
    units = np.array([1e6, 1, 1e-6, 1])
    model = EvolvingFuzzyKohonen(scale=scale).fit(rows * units)
    assert adjusted_rand_score(labels, model.labels_) > 0.99
    np.testing.assert_allclose(model.deviations_ / units, 1, atol=0.2)


def test_auto_scale_leaves_round_clusters_alone():
    rows = noise(2000, 3) + np.array([[0, 0, 0], [99, 0, 0]] * 1000)
    assert EvolvingFuzzyKohonen(scale="auto").fit(rows).scale_.tolist() == [1, 1, 1]


@pytest.mark.parametrize("fuzzifier", [2, 1.3])
def test_one_pass_nearly_reaches_the_batch_objective(fuzzifier):
    iris = np.random.default_rng(0).permutation(load_iris().data)
    for rows, count in ((iris, 3), (blobs(12, 5, apart=8)[0], 12)):
        batch = FuzzyCMeans(count, fuzzifier=fuzzifier).fit(rows)
        model = EvolvingFuzzyKohonen(count, fuzzifier=fuzzifier).fit(rows)
        assert model.cluster_ids_.tolist() == list(range(count))
        assert model.validity(rows).objective < 1.02 * batch.objective_


def test_digits_collapse_only_when_forced():
    rows, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, EvolvingFuzzyKohonen(10).fit(rows).labels_) > 0.5
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        EvolvingFuzzyKohonen(10, fuzzifier=2).fit(rows)


def test_it_learns_the_kind_the_fuzzifier_and_the_widths():
    random = np.random.default_rng(0)
    normal = noise(20_000)
    disc = normal / np.linalg.norm(normal, axis=1, keepdims=True) * np.sqrt(random.random((20_000, 1)))
    heavy = noise(20_000, 8) * np.exp(0.25 * noise(20_000, 1, seed=2))
    for rows, kind, fuzzifier in ((normal, "gaussian", 2), (disc, "triangular", 1.5), (heavy, "cauchy", 1.4)):
        model = EvolvingFuzzyKohonen().fit(rows)
        assert (model.membership_, model.fuzzifier_) == (kind, pytest.approx(fuzzifier, abs=0.11))
        assert model.widths_ == pytest.approx([rows.var(0).sum()], rel=0.05)
        assert (model.typicality(rows) < 0.25).mean() == pytest.approx(0.25, abs=0.04)
    assert EvolvingFuzzyKohonen().fit(noise(3000, 50)).fuzzifier_ < 1.2
    fixed = EvolvingFuzzyKohonen(membership="triangular", fuzzifier=3).fit(normal)
    assert (fixed.membership_, fixed.fuzzifier_) == ("triangular", 3)


def test_a_state_that_returns_gets_its_id_back_and_no_other_does(tmp_path):
    model, rows = EvolvingFuzzyKohonen(half_life=300), noise(2000)
    first, second = model.partial_fit(rows + [[0, 0], [20, 0]] * 1000).predict([[0, 0], [20, 0]])
    assert model.partial_fit(rows).cluster_ids_.tolist() == [first]
    model.save(tmp_path / "model")
    model = gsom.load(tmp_path / "model").partial_fit(rows + [[0, 0], [14, 0]] * 1000)
    assert model.predict([[14, 0]])[0] not in (first, second)
    assert model.partial_fit(rows + [[0, 0], [20, 0]] * 1000).predict([[20, 0]])[0] == second


def test_a_sensor_that_cycles_through_its_states_keeps_their_ids():
    states = np.tile([0, 1, 2, 1], 6).repeat(1500)
    answers = EvolvingFuzzyKohonen(half_life=200).follow(noise(len(states), 1) + 15 * states[:, None])
    assert answers.cluster[300::1500].tolist() == states[::1500].tolist()
    assert adjusted_rand_score(states, answers.cluster) > 0.9


def test_fit_forgets_nothing_of_a_sorted_table_unless_told_to():
    rows = noise(150_000, 3) + 20 * np.eye(3).repeat(50_000, 0)
    model = EvolvingFuzzyKohonen().fit(rows)
    np.testing.assert_allclose(model.masses_, [50_000] * 3, rtol=1e-3)
    assert model.partial_fit(rows[-20_000:]).n_clusters_ == 3
    assert EvolvingFuzzyKohonen(half_life=5000).fit(rows).n_clusters_ == 1


@pytest.mark.parametrize(("features", "deviation"), [(1, 0.2), (1, 4), (2, 0.7), (3, 0.4), (3, 2)])
@pytest.mark.parametrize("step", [1, 0.1])
def test_rounded_readings_give_the_clusters_of_unrounded_ones(features, deviation, step):
    labels = np.random.default_rng(0).integers(2, size=5000)
    rows = (20.3 + 40 * labels[:, None] + deviation * noise(5000, features)).round() * step
    assert adjusted_rand_score(labels, EvolvingFuzzyKohonen().fit(rows).labels_) == 1


def test_one_rounded_state_is_one_cluster_but_three_settings_are_three():
    assert EvolvingFuzzyKohonen().fit((0.25 * noise(3000)).round()).n_clusters_ == 1
    settings = np.random.default_rng(0).integers(3, size=(3000, 1))
    assert EvolvingFuzzyKohonen().fit(np.hstack((50 * settings, noise(3000, 1)))).n_clusters_ == 3


def test_a_share_is_of_all_rows_however_much_has_been_forgotten():
    states = np.repeat([0, 1, 2, 1], [6000, 23_000, 900, 100])
    model = EvolvingFuzzyKohonen(half_life=1000).partial_fit(noise(30_000) + 20 * states[:, None])
    assert model.shares_ == pytest.approx([0.77, 0.03], abs=0.002)  # the first state has retired
    assert model.rules().endswith("(3.0% of rows)")


def test_a_recurring_wild_value_does_not_set_the_scale():
    labels = np.arange(6000) % 2
    rows = noise(6000, 3) * [1, 1, 1000] + 12 * labels[:, None] * [1, 1, 0]
    dirty = rows.copy()
    dirty[7::101, 0] = 9999
    np.testing.assert_allclose(EvolvingFuzzyKohonen().fit(dirty).scale_, rows.std(0), rtol=0.15)


def test_clusters_merge_as_they_meet_and_split_as_they_part():
    model, sides = EvolvingFuzzyKohonen(half_life=300), np.array([[1, 0], [-1, 0]] * 2000)
    distance = np.linspace(8, -4, 4000).clip(0)[:, None]
    assert model.partial_fit(noise(1000) + 8 * sides[:1000]).n_clusters_ == 2
    assert model.partial_fit(noise(4000) + distance * sides).n_clusters_ == 1
    assert model.partial_fit(noise(4000) + distance[::-1] * sides).n_clusters_ == 2


def test_it_keeps_to_its_budget_and_its_memory():
    rows, _ = blobs(12, rows=40_000)
    model, sizes = EvolvingFuzzyKohonen(max_clusters=5), []
    for batch in np.split(rows, 40):
        assert model.partial_fit(batch).n_clusters_ <= 5
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 1.5 * sizes[0]


@pytest.mark.parametrize("features", [2, 10])
@pytest.mark.parametrize("reach", [100, 1e9])
def test_outliers_do_not_last(features, reach):
    rows, labels = blobs(features=features, rows=12_000)
    dirty = rows.copy()
    dirty[::100] = np.random.default_rng(0).uniform(-reach, reach, (120, features))
    dirty[3001:3011] = 500
    model = EvolvingFuzzyKohonen().fit(dirty)
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.99
    assert model.typicality(dirty[3001:3002]).max() < 0.001
    np.testing.assert_allclose(model.deviations_, 1, atol=0.25)


@pytest.mark.parametrize("places", [slice(7, None, 2000), slice(5000, 5060)], ids=["glitch", "burst"])
def test_a_repeated_outlier_does_not_last(places):
    rows = noise(40_000)
    rows[places] -= 999
    assert EvolvingFuzzyKohonen().partial_fit(rows).cluster_ids_.tolist() == [0]


def test_forgetting_follows_drift_and_the_signal_shows_a_change():
    moving = noise(10_000) + np.linspace(0, 20, 10_000)[:, None] * [1, 0]
    model = EvolvingFuzzyKohonen().partial_fit(moving)
    assert model.cluster_ids_.tolist() == [0]
    assert model.cluster_centers_[0, 0] == pytest.approx(20, abs=1.5)
    drift = EvolvingFuzzyKohonen().follow(np.vstack((noise(3000), noise(3000) + 9))).drift
    assert max(drift[1000:3000].max(), drift[-500:].max()) < 0.05 < 0.1 < drift[3000:3050].max()


def test_known_centres_keep_their_ids_even_before_their_rows_come():
    rows, labels = blobs(6)
    centres = np.array([rows[labels == label].mean(0) for label in range(6)])
    model = EvolvingFuzzyKohonen(init=centres[[5, 0, 3]] + 0.5).fit(rows)
    assert model.predict(centres[[5, 0, 3]]).tolist() == [0, 1, 2]
    assert adjusted_rand_score(labels, model.labels_) > 0.99


def test_sums_do_not_drift_far_from_the_origin():
    batch = noise(100_000) + 1e9
    model = EvolvingFuzzyKohonen(half_life=None)
    for _ in range(20):
        model.partial_fit(batch)
    assert model.masses_ == pytest.approx([2e6], abs=5)
    np.testing.assert_allclose(model.cluster_centers_[0] - 1e9, (batch - 1e9).mean(0), atol=1e-4)
    np.testing.assert_allclose(model.deviations_[0], (batch - 1e9).std(0), rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_clusters": 3},
        {"scale": "standard"},
        {"half_life": 50},
        PUBLISHED,
        PUBLISHED | {"n_clusters": 3},
    ],
)
@pytest.mark.parametrize("seed", range(8))
def test_awkward_streams_give_sound_answers(settings, seed, tmp_path, recwarn):
    random = np.random.default_rng(seed)
    rows = random.integers(
        1 + seed % 4, size=(int(10 ** (seed / 2)), 1 + seed % 3)
    ) * 10.0 ** random.integers(-9, 9)
    rows[1:][random.random(rows[1:].shape) < 0.3 * (seed % 2)] = np.nan
    EvolvingFuzzyKohonen(**settings).fit(rows).save(tmp_path / "model")
    model = gsom.load(tmp_path / "model")
    assert model.predict_proba(rows[:1]).sum() == pytest.approx(1)
    assert model.predict(rows[:1])[0] in model.cluster_ids_
    assert "nan" not in model.rules()
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_rules_speak_in_the_columns_names():
    rows = noise(4000, 3) * [0.3, 40, 0] + np.array([[4.9, 1000, 7], [4.9, 3000, 7]] * 2000)
    model = EvolvingFuzzyKohonen(2).fit(pd.DataFrame(rows, columns=["length", "<mass>", "legs"]))
    first = "IF length is about 4.9 ± 0.3 AND <mass> is about 1000 ± 40 AND legs is 7 THEN cluster 0 ("
    assert model.rules().startswith(first)
    assert model.rules(1).splitlines()[1] == "IF <mass> is about 3000 ± 40 THEN cluster 1 (50.0% of rows)"


def test_tensors_stay_on_their_device_and_reclusterings_are_logged(device, tmp_path):
    rows = torch.tensor(blobs()[0], dtype=torch.float32, device=device)
    model = EvolvingFuzzyKohonen(log_dir=tmp_path)
    answers = (
        *model.follow(rows[:1000]),
        *model.follow(rows[1000:]),
        model.predict(rows),
        model.typicality(rows),
    )
    assert {answer.device for answer in answers} == {rows.device}
    counts = [event.value for event in EventAccumulator(str(tmp_path)).Reload().Scalars("clusters")]
    assert (counts[2], counts[-1]) == (2, 4)


def test_a_refused_batch_or_setting_changes_nothing():
    rows, _ = blobs()
    model = EvolvingFuzzyKohonen().partial_fit(rows[:1000])
    for value in (np.inf, 1e300):
        with pytest.raises(InputError, match="row 3000, column 1"):
            model.partial_fit(np.vstack((rows, [0, value])))
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(noise(5, 3))
    with pytest.raises(SettingError, match="half_life"):
        model.set_params(half_life=1).fit(rows)
    model.set_params(half_life=20_000).partial_fit(rows[1000:])
    unbroken = EvolvingFuzzyKohonen().partial_fit(rows)
    np.testing.assert_array_equal(model.cluster_centers_, unbroken.cluster_centers_)


@pytest.mark.parametrize("part", ["starts", "moments", "centres", "widths", "histogram"])
def test_a_model_whose_parts_do_not_fit_is_refused(part, tmp_path):
    EvolvingFuzzyKohonen().fit(blobs()[0]).save(path := tmp_path / "model")
    tree = read_model(path)
    layer = tree["state"]["layer"]
    layer[part] = layer[part] * 1000 if part == "starts" else layer[part][:-1]
    write_model(path, tree)
    with pytest.raises(ModelFileError, match="do not fit"):
        gsom.load(path)


@pytest.mark.parametrize("factor", [np.nan, np.inf, -1e6])
@pytest.mark.parametrize("part", ["before", "limit", "allowance", "variance", "units", "due", "ids"])
def test_a_model_with_impossible_numbers_is_refused(part, factor, tmp_path):
    EvolvingFuzzyKohonen().fit(blobs(rows=300)[0]).save(path := tmp_path / "model")
    tree = read_model(path)
    tree["state"][part] = (tree["state"][part] + 1) * factor
    write_model(path, tree)
    with pytest.raises(ModelFileError, match="do not fit"):
        gsom.load(path)
