import numpy as np
import pytest
import reference
from reference import blobs
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning

from gsom import SOM, Genetics
from gsom.maps.genetic.settings import APPROACHES

RINGS = make_circles(3000, noise=0.02, factor=0.4, random_state=0)[0]


def figures(rows, side, **settings):
    return reference.figures(rows, SOM((side, side), **settings).fit(rows).weights_, side)


def test_the_default_beats_a_plain_map_on_error_topology_and_dead_neurons(device):
    digits = load_digits().data
    ours, plain = figures(digits, 14, device=device), figures(digits, 14, genetic=False, device=device)
    assert ours[0] < 0.93 * plain[0]
    assert ours[1] <= plain[1]
    assert ours[2] == 0 < plain[2]


def test_revival_alone_lowers_the_error(device):
    plain, revived = (figures(RINGS, 14, genetic=on, finish=False, device=device) for on in (False, True))
    assert plain[2] > 10
    assert revived[2] == 0
    assert revived[0] < 0.97 * plain[0]


def test_smooth_data_is_fitted_more_closely_and_stays_in_order():
    cube = np.random.default_rng(0).random((12_000, 3))
    ours, plain = figures(cube, 20), figures(cube, 20, genetic=False)
    assert ours[0] < 0.92 * plain[0]
    assert ours[1] < 0.12


def test_topology_weight_trades_error_against_topology():
    loose, usual, firm = (figures(blobs(6000, 4), 14, topology_weight=weight) for weight in (0, 1, 5))
    assert loose[0] < usual[0] < firm[0]
    assert loose[1] > usual[1] > firm[1]


@pytest.mark.parametrize("seed", range(6))
def test_no_neuron_is_dead_with_five_distinct_rows_for_each(seed, device):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 12, 2).tolist())
    neurons = shape[0] * shape[1]
    different = rng.standard_t(5, (5 * neurons + seed % 3, rng.integers(1, 6)))
    # Nearly all rows are the same few, so that a sample misses most of the others.
    rows = rng.permutation(np.concatenate([different, different[rng.integers(min(3, neurons), size=20_000)]]))
    som = SOM(shape, random_state=seed, device=device).fit(rows)
    assert len(np.unique(reference.distances(different, som.weights_).argmin(1))) == neurons


def test_fewer_distinct_rows_than_neurons_are_fitted_closely():
    rows = blobs(7, 3).repeat(500, 0)
    assert SOM((5, 5)).fit(rows).quality(rows)["quantization_error"] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("strategy", ["in_turn", "random", *APPROACHES])
def test_every_strategy_revives(strategy):
    last = SOM((12, 12), genetic=Genetics(strategy=strategy), finish=False).fit(RINGS).history_[-1]
    assert last["dead_neurons"] == 0 < last["genetic/revived"]
    assert last.get(f"genetic/share/{strategy}", 1) == 1


def test_the_roulette_favours_the_approach_that_succeeds():
    last = SOM((14, 14), finish=False).fit(RINGS).history_[-1]
    best = [max(APPROACHES, key=lambda name: last[f"genetic/{what}/{name}"]) for what in ("share", "success")]
    assert best == ["row_mate", "row_mate"]


def test_a_population_untangles_a_ring_more_often_than_one_start():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 2000)
    circle = np.stack([np.cos(angle), np.sin(angle), np.cos(3 * angle)], 1)
    settings = {"toroidal": True, "init": "random", "genetic": False}
    one, many = (
        np.mean(
            [
                SOM((1, 30), population=size, random_state=seed, **settings).fit(circle).u_matrix().sum()
                for seed in range(6)
            ]
        )
        for size in (1, 16)
    )
    assert many < one


def test_the_grid_grows_only_if_tuning_misses_the_target(device):
    rows = blobs(3000, 3)
    reached = SOM((5, 5), device=device).fit(rows).quantization_error(rows)
    assert SOM((5, 5), target_error=1.05 * reached, max_neurons=900, device=device).fit(rows).shape_ == (5, 5)
    grown = SOM((5, 5), target_error=0.6 * reached, max_neurons=900, device=device).fit(rows)
    sizes = [line["grid/neurons"] for line in grown.history_]
    assert grown.quantization_error(rows) <= 0.6 * reached
    assert sizes == sorted(sizes)
    assert 25 == sizes[0] < sizes[-1] == len(grown.weights_) < 400


def test_a_budget_that_ends_before_the_target_is_reported():
    with pytest.warns(ConvergenceWarning, match="budget of 50 neurons ended before the target"):
        som = SOM(target_error=0.01, max_bytes=50 * 3 * 8).fit(blobs(1000, 3))
    assert 40 <= len(som.weights_) <= 50


def test_the_published_method_keeps_unit_weights_and_drops_dead_neurons(device):
    rows = blobs(300, 4)
    som = SOM.published((6, 6), epochs=4, device=device).fit(rows)
    np.testing.assert_allclose(np.linalg.norm(som.weights_, axis=1), 1)
    np.testing.assert_array_equal(np.unique(som.predict(rows)), np.flatnonzero(som.active_))
    assert som.recognizes(rows).all()
    assert not som.recognizes(-rows).all()
