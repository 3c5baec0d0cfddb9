import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness

import gsom
from gsom.errors import SettingError

DIGITS = load_digits().data


@pytest.fixture(scope="module")
def som():
    return gsom.SOM(random_state=0).fit(DIGITS[:1200])


def test_along_a_line_of_neurons_the_place_is_the_linear_interpolation():
    knots = np.array([0.0, 1, 5, 6]) + 1e9
    line = gsom.SOM.from_weights(np.c_[knots, np.zeros(4)], shape=(1, 4))
    values = np.array([-3, 0, 0.25, 2, 4.5, 5.75, 9]) + 1e9
    expected = np.c_[np.interp(values, knots, range(4)), np.zeros(7)]
    np.testing.assert_allclose(line.embed(np.c_[values, np.ones(7)]), expected, atol=1e-6)
    np.testing.assert_allclose(line.embed(np.c_[values, np.full(7, np.nan)]), expected, atol=1e-6)


def test_a_missing_value_is_left_out_of_the_projection():
    line = gsom.SOM.from_weights(np.array([[0.0, 0], [1, 5]]), shape=(1, 2))
    np.testing.assert_allclose(line.embed([[0.25, np.nan], [np.nan, np.nan]]), [[0.25, 0], [np.nan] * 2])


def test_on_a_torus_a_row_leans_over_the_edge():
    angles = np.arange(6) * np.pi / 3
    ring = gsom.SOM.from_weights(np.c_[np.cos(angles), np.sin(angles)], shape=(1, 6), toroidal=True)
    between = 0.75 * ring.weights_[[0, 5]] + 0.25 * ring.weights_[[5, 0]]
    np.testing.assert_allclose(ring.embed(between), [[-0.25, 0], [5.25, 0]], atol=1e-9)


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
@pytest.mark.parametrize(("toroidal", "metric"), [(False, "cosine"), (True, "manhattan")])
def test_each_row_lies_in_the_cell_of_its_bmu(topology, toroidal, metric):
    rng = np.random.default_rng(0)
    settings = {"topology": topology, "toroidal": toroidal, "metric": metric}
    som, X = gsom.SOM.from_weights(rng.normal(size=(6, 9, 5)), **settings), rng.normal(size=(3000, 5))
    positions = som.grid_.positions().numpy()
    np.testing.assert_array_equal(cdist(som.embed(X), positions).argmin(1), som.predict(X))
    np.testing.assert_allclose(som.embed(som.weights_), positions, atol=1e-9)


@pytest.mark.parametrize("layout", ["grid", "free"])
def test_a_place_depends_on_the_model_alone(som, layout):
    whole = som.embed(np.tile(DIGITS, (12, 1)), layout)[-len(DIGITS) :]  # in several chunks
    np.testing.assert_allclose(som.embed(DIGITS[5:6], layout), whole[5:6], atol=1e-9)
    again = pickle.loads(pickle.dumps(som)).embed(torch.tensor(DIGITS), layout)
    np.testing.assert_allclose(again.numpy(), whole, atol=1e-6)


@pytest.mark.parametrize("layout", ["grid", "free"])
def test_unseen_rows_keep_their_neighbours_better_than_on_their_bmus(som, layout):
    X = DIGITS[1200:]
    plain = trustworthiness(X, som.grid_.positions().numpy()[som.predict(X)])
    assert trustworthiness(X, som.embed(X, layout)) > max(plain, 0.96)


def test_the_free_layout_opens_spaces_also_around_a_small_group():
    X, y = make_blobs([900, 900, 900, 25], centers=12 * np.eye(4, 6), random_state=0)
    places = gsom.SOM((12, 12), random_state=0).fit(X).embed(X, "free")
    for group in range(4):
        own = places[y == group]
        assert np.median(cdist(own, places[y != group]).min(1)) > 1.5
        # A cloud, not a string. The small group's few neurons may well lie in a line.
        assert group == 3 or np.divide(*np.linalg.svd(own - own.mean(0), compute_uv=False)) < 3


@pytest.mark.parametrize(
    "weights", [np.zeros((1, 1, 2)), np.zeros((3, 3, 2)), np.arange(10.0).reshape(1, 5, 2)]
)
def test_tiny_and_constant_maps_give_finite_places(weights):
    som = gsom.SOM.from_weights(weights)
    assert np.isfinite([som.embed(np.eye(2), layout) for layout in ("grid", "free")]).all()


def test_an_unknown_layout_is_refused(som):
    with pytest.raises(SettingError, match="layout"):
        som.embed(DIGITS, "umap")
