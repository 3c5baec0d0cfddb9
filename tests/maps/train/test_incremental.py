import numpy as np
import pytest
from reference import blobs

import gsom
from gsom import SOM

X = blobs(24_000, 4)


@pytest.mark.parametrize("genetic", [True, False])
def test_neurons_keep_their_meaning_on_a_steady_stream(genetic, device):
    som = SOM((10, 10), genetic=genetic, device=device).fit(X[:4000])
    probe, error = X[-4000:], som.quantization_error(X[-4000:])
    for batch in np.split(X[4000:12_000], 16):
        before = som.predict(probe)
        assert np.mean(som.partial_fit(batch).predict(probe) != before) < 0.15
    assert som.quantization_error(probe) < 1.03 * error
    assert [line["epoch"] for line in som.history_] == list(range(1, len(som.history_) + 1))


def test_revival_follows_drift(device):
    moved, found = blobs(20_000, 4, seed=5), {}
    for genetic in (True, False):
        som = SOM((10, 10), genetic=genetic, device=device).fit(X[:4000])
        for batch in np.split(moved, 20):
            som.partial_fit(batch)
        found[genetic] = som.quality(moved)
    assert found[True]["dead_neurons"] <= 3
    assert found[True]["quantization_error"] < found[False]["quantization_error"]
    assert found[True]["quantization_error"] < 1.15 * SOM((10, 10)).fit(moved).quantization_error(moved)


def test_a_stream_of_single_rows_gives_a_usable_map():
    som = SOM((5, 5))
    for row in X[:400]:
        som.partial_fit(row[None])
    assert som.quantization_error(X) < 1.2 * SOM((5, 5)).fit(X[:400]).quantization_error(X)


def test_memory_adapts_to_drift(device):
    found = {}
    for memory in (None, 3000):
        som = SOM((10, 10), memory=memory, device=device).fit(X[:4000])
        for step, batch in enumerate(np.split(X[4000:12_000], 16), 1):
            som.partial_fit(batch + 0.3 * step)
        found[memory] = som.quality(X[-4000:] + 0.3 * step)
    assert found[None]["quantization_error"] < 0.8 * found[3000]["quantization_error"]
    assert found[None]["dead_neurons"] <= 3


def test_a_batch_is_validated_before_it_is_learnt_and_a_saved_stream_goes_on_alike(tmp_path):
    som = SOM((6, 6)).fit(X[:1000])
    before = som.quantization_error(X[1000:1300] + 1)
    assert som.partial_fit(X[1000:1300] + 1).validation_["quantization_error"] == pytest.approx(before)
    som.save(tmp_path / "m.gsom")
    again = gsom.load(tmp_path / "m.gsom").partial_fit(X[1300:1600] + 2)
    np.testing.assert_array_equal(again.weights_, som.partial_fit(X[1300:1600] + 2).weights_)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_an_online_map_goes_on_row_by_row_at_its_learning_rate(rate, device):
    som = SOM((5, 5), algorithm="online", learning_rate=rate, genetic=False, device=device).fit(X[:300])
    row = X[300:301]
    bmu, before = som.predict(row)[0], som.weights_.copy()
    np.testing.assert_allclose(
        som.partial_fit(row).weights_[bmu], before[bmu] + rate * (row[0] - before[bmu])
    )
