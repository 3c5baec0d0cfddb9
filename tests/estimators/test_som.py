import pickle
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import torch
from reference import awkward_tables, blobs
from sklearn.datasets import load_iris

import gsom
from gsom import SOM, GsomError

X = blobs(3000, 5)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_every_answer_is_that_of_brute_force_on_the_final_weights(metric, device):
    som = SOM((7, 11), metric=metric, device=device).fit(X)
    table = reference.distances(X, som.weights_, metric)
    error, topographic, dead = reference.figures(X, som.weights_, 11, metric)
    np.testing.assert_array_equal(som.predict(X), table.argmin(1))
    np.testing.assert_array_equal(som.labels_, table.argmin(1))
    np.testing.assert_array_equal(som.hits_, np.bincount(table.argmin(1), minlength=77))
    np.testing.assert_allclose(som.transform(X), table, rtol=1e-6, atol=1e-12)
    expected = {"quantization_error": error, "topographic_error": topographic, "dead_neurons": dead}
    assert som.quality(X) == pytest.approx(expected)
    assert {name: som.history_[-1][name] for name in expected} == pytest.approx(expected)
    assert dead == 0
    assert topographic < 0.1


def test_one_batch_epoch_is_kohonens_weighted_mean(device):
    start, weight = X[:12].copy(), np.random.default_rng(1).random(len(X))
    som = SOM((3, 4), init=start, epochs=1, sigma=(1.2, 1.2), genetic=False, device=device)
    place = np.stack(np.divmod(np.arange(12), 4), 1)
    bmu = reference.distances(X, start).argmin(1)
    pull = np.exp(-np.square(place[:, None] - place[bmu]).sum(2) / (2 * 1.2**2)) * weight
    np.testing.assert_allclose(som.fit(X, sample_weight=weight).weights_, pull @ X / pull.sum(1)[:, None])


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "hexagonal"},
        {"topology": "hexagonal", "toroidal": True},
        {"toroidal": True},
        {"shape": (1, 64)},
        *({"neighborhood": name} for name in ("bubble", "triangle", "mexican_hat")),
        *({"init": name} for name in ("sample", "random")),
        {"init": X[:3]},
        {"algorithm": "online", "epochs": 3},
        {"epochs": 5},
        {"sigma": 4},
        {"population": 4},
    ],
    ids=lambda settings: str(settings)[:45],
)
def test_each_option_gives_a_good_map(settings, device):
    som = SOM(**{"shape": (8, 8), "device": device, **settings}).fit(X)
    sampled = reference.distances(X, X[:64]).min(1).mean()
    assert som.quantization_error(X) < 0.98 * sampled
    assert som.topographic_error(X) < (0.45 if "shape" in settings else 0.15)
    assert som.dead_neurons(X) == 0


@pytest.mark.parametrize("name", ["float32 near 1e6", "float64 near 1e9", "scale 1e-12", "scale 1e15"])
def test_offsets_and_scales_give_as_good_a_map(name, device):
    table, plain = awkward_tables(3000, 4)[name], np.random.default_rng(0).normal(size=(3000, 4))
    ours, usual = (SOM((8, 8), device=device).fit(rows).quality(rows) for rows in (table, plain))
    spread = table.astype(float).std(0).mean()
    assert ours["quantization_error"] / spread == pytest.approx(usual["quantization_error"], rel=0.03)
    assert ours["topographic_error"] < usual["topographic_error"] + 0.04


@pytest.mark.parametrize("apart", [1e4, 1e9])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.99, 0.01], [0.1, 0.2, 0.3, 0.4]], ids=str)
def test_far_apart_groups_give_as_good_a_map_as_near_ones(shares, apart, device):
    rng = np.random.default_rng(0)
    rows, centres = rng.normal(size=(4000, 4)), np.eye(4)[rng.choice(len(shares), 4000, p=shares)]
    tables = rows + apart * centres, rows + 8 * centres
    found, near = (SOM((16, 16), device=device).fit(table).quality(table) for table in tables)
    assert found["quantization_error"] < 1.05 * near["quantization_error"]
    assert found["topographic_error"] < near["topographic_error"] + 0.04
    assert found["dead_neurons"] == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.uint16, bool])
def test_any_dtype_gives_the_map_of_its_values(dtype):
    table = np.random.default_rng(0).integers(2 if dtype is bool else 256, size=(2500, 14)).astype(dtype)
    np.testing.assert_allclose(SOM((5, 5)).fit(table).weights_, SOM((5, 5)).fit(table.astype(float)).weights_)


def test_one_seed_gives_one_map_and_no_global_state_is_touched(device):
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    first, again, other = (
        SOM((12, 12), random_state=seed, device=device).fit(X).weights_ for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1] == np.random.get_state()[1]).all()
    assert states[2] == random.getstate()


def test_a_weight_is_a_number_of_repeats():
    rows, repeats = X[:300], np.random.default_rng(0).integers(4, size=300)
    weighted = SOM((4, 4), scale="standard").fit(rows, sample_weight=repeats)
    repeated = SOM((4, 4), scale="standard").fit(rows.repeat(repeats, 0))
    np.testing.assert_allclose(weighted.weights_, repeated.weights_)
    np.testing.assert_allclose(weighted.hits_, repeated.hits_)


@pytest.mark.parametrize("missing", [False, True])
def test_rows_of_no_weight_teach_nothing(missing, device):
    table, weight = np.concatenate([X, X + 1000]), np.repeat([2.5, 0], len(X))
    table[::9, 1] = np.nan if missing else table[::9, 1]
    som = SOM((12, 12), device=device).fit(table, sample_weight=weight)
    assert som.weights_.max() < 30
    np.testing.assert_allclose(som.hits_, 2.5 * np.bincount(som.labels_[: len(X)], minlength=144))
    assert som.hits_.all()


def test_missing_values_are_left_out_and_pull_nothing_towards_zero(device):
    table = X + 100
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, table)
    holed[0] = np.nan
    som = SOM((8, 8), device=device).fit(holed)
    assert som.predict(holed[:1]) == -1
    some = ~np.isnan(holed).all(1)
    np.testing.assert_array_equal(som.labels_[some], reference.distances(holed[some], som.weights_).argmin(1))
    np.testing.assert_allclose(np.average(som.weights_, 0, som.hits_), table.mean(0), atol=0.3)
    filled, missing = som.impute(holed), np.isnan(holed)
    np.testing.assert_array_equal(filled[~missing], table[~missing])
    assert abs(filled - table)[missing].mean() < 0.5 * abs(table.mean(0) - table)[missing].mean()


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_scaling_is_stored_and_weights_keep_the_inputs_units(scale):
    table = X * [1, 1e3, 1e-3, 1, 50] + 7
    som = SOM((6, 6), scale=scale, feature_weights=[1, 4, 1, 0, 1]).fit(table)
    spread = (
        table.std(0) if scale == "standard" else np.diff(np.percentile(table, [25, 75], axis=0), axis=0)[0]
    )
    np.testing.assert_allclose(som.spread_, spread, rtol=5e-3)
    stretch = [1, 2, 1, 0, 1] / som.spread_
    expected = reference.distances(table * stretch, som.weights_ * stretch)
    np.testing.assert_allclose(som.transform(table), expected, rtol=1e-6)


def test_a_refused_batch_changes_nothing():
    frame = pd.DataFrame(X, columns=list("abcde"))
    som = SOM((5, 5)).fit(frame)
    before, bad = pickle.dumps(som.weights_), frame.copy()
    bad.loc[17, "c"] = -np.inf
    for call in (som.fit, som.partial_fit, som.predict, som.quantization_error):
        with pytest.raises(GsomError, match="row 17, column 'c'"):
            call(bad)
    with pytest.raises(ValueError, match="same order"):
        som.predict(frame.iloc[:, ::-1])
    assert pickle.dumps(som.weights_) == before


def test_tensors_stay_on_their_device(device):
    rows = torch.tensor(X, device=device)
    som = SOM((4, 4)).fit(rows)
    assert {som.predict(rows).device, som.transform(rows).device, som.labels_.device} == {rows.device}


def test_an_absent_device_is_a_clear_error():
    with pytest.raises(GsomError, match="'cuda:63' is absent"):
        SOM(device="cuda:63").fit(X)


def test_the_u_matrix_wraps_on_a_torus():
    weights = np.array([[0.0], [1], [3], [7]])
    np.testing.assert_allclose(SOM.from_weights(weights, (1, 4)).u_matrix(), [[1, 1.5, 3, 4]])
    np.testing.assert_allclose(
        SOM.from_weights(weights, (1, 4), toroidal=True).u_matrix(), [[4, 1.5, 3, 5.5]]
    )


def test_a_map_opens_whole_on_the_cpu(device, tmp_path):
    som = SOM((6, 4), topology="hexagonal", scale="robust", device=device).fit(X)
    som.save(tmp_path / "m.gsom")
    loaded = gsom.load(tmp_path / "m.gsom").set_params(device="cpu")
    np.testing.assert_array_equal(loaded.predict(X), som.predict(X))
    assert loaded.history_ == som.history_
    np.testing.assert_array_equal(
        loaded.partial_fit(X).weights_, som.set_params(device="cpu").partial_fit(X).weights_
    )


def test_a_file_of_format_version_1_opens():
    som, iris = gsom.load(Path(__file__).with_name("version_1.gsom")), load_iris(as_frame=True).data
    assert (som.shape_, som.topology, list(som.feature_names_in_)) == ((3, 4), "hexagonal", list(iris))
    spread = iris.std(ddof=0).to_numpy()
    table = reference.distances(iris / spread, som.weights_ / spread)
    np.testing.assert_array_equal(som.predict(iris), table.argmin(1))
    np.testing.assert_array_equal(som.hits_, np.bincount(table.argmin(1)))
    assert som.history_[-1]["quantization_error"] == pytest.approx(table.min(1).mean())


def test_three_repeated_rows_get_a_neuron_each():
    rows = np.random.default_rng(1).normal(size=(3, 4))
    assert len(set(SOM().fit(np.repeat(rows, [1000, 10, 5], 0)).predict(rows))) == 3


def test_a_small_fit_uses_no_threads():
    before, seen = torch.get_num_threads(), []

    class Counting(gsom.Listener):
        def record(self, record):
            seen.append(torch.get_num_threads())

    torch.set_num_threads(2)
    try:
        SOM((3, 3)).fit(np.eye(20), listeners=[Counting()])
        assert (set(seen), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)
