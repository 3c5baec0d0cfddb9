import numpy as np
import pytest
from reference import blobs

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
