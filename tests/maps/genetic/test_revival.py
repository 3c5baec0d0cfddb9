from itertools import combinations

import numpy as np
import pytest
import reference
import torch
from reference import blobs
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gsom import SOM, Genetics
from gsom.devices import make_generator
from gsom.grid import Grid
from gsom.kernels.search import Codebook, PackedMetric
from gsom.maps.genetic.offspring import EvaluationSample, children
from gsom.maps.genetic.settings import APPROACHES, OPERATORS
from gsom.maps.train import fine_tuning

RINGS = make_circles(3000, noise=0.02, factor=0.4, random_state=0)[0]


def figures(rows, side, **settings):
    return reference.figures(rows, SOM((side, side), **settings).fit(rows).weights_, side)


def test_on_unseen_rows_the_default_fits_more_closely_than_a_plain_map_and_stays_in_order(device):
    seen, unseen = np.split(np.random.default_rng(0).permutation(load_digits().data), [1300])
    ours, plain = (SOM(genetic=on, device=device).fit(seen) for on in (True, False))
    assert ours.quantization_error(unseen) < 0.95 * plain.quantization_error(unseen)
    assert ours.topographic_error(unseen) < 0.12
    assert ours.trustworthiness(unseen) > plain.trustworthiness(unseen) - 0.015
    assert ours.dead_neurons(seen) == 0 < plain.dead_neurons(seen)


def test_a_map_with_more_neurons_than_rows_stays_in_order_and_uses_its_grid(device):
    rows = load_digits().data[:600]
    som = SOM((30, 30), device=device).fit(rows)
    assert som.topographic_error(rows) < 0.05
    assert som.hits_.reshape(6, 5, 6, 5).any((1, 3)).all()


@pytest.mark.parametrize("name", ["TENSION", "SHARING", "PENALTY"])
def test_each_part_of_the_finish_keeps_unseen_rows_in_order(name, monkeypatch):
    seen, unseen = np.split(blobs(9000, 10), [3000])
    usual = SOM().fit(seen).topographic_error(unseen)
    monkeypatch.setattr(fine_tuning, name, 0.0)
    assert SOM().fit(seen).topographic_error(unseen) > 1.1 * usual


def test_revival_alone_leaves_none_dead_and_lowers_the_error(device):
    plain, revived = (figures(RINGS, 14, genetic=on, finish=False, device=device) for on in (False, True))
    assert plain[2] > 10
    assert revived[2] == 0
    assert revived[0] < 0.99 * plain[0]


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


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_operator_changes_the_children_in_its_own_way(operator, device):
    weights = torch.tensor([[1.1] * 6, [2.3] * 6], dtype=torch.float64, device=device)
    metric = PackedMetric("euclidean", torch.ones_like(weights[0]), torch.zeros_like(weights[0]), 1.0)
    pool, mates = (
        torch.zeros(1, dtype=torch.int64, device=device),
        torch.ones(1, 128, dtype=torch.int64, device=device),
    )
    sample, genetics = (
        EvaluationSample(None, mates, *[None] * 4),
        Genetics((operator,), ("any_mate",), brood=64),
    )
    young = children(
        pool, sample, 0 * mates[:, :64], weights[:, 0], Codebook(weights, Grid(1, 2), metric), genetics,
        make_generator(0, device),
    )[0]  # fmt: skip
    changed = (young != 2.3).sum(1)
    if operator == "crossover":
        assert young.unique().tolist() == [1.1, 2.3]
    else:
        assert changed.max() == 1
        assert ((young >= 2) & (young < 4)).all()


def test_the_roulette_favours_the_approach_that_succeeds():
    last = SOM((14, 14), finish=False, genetic=Genetics(approaches=APPROACHES)).fit(RINGS).history_[-1]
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


def test_seeds_agree_on_a_small_map():
    rows = np.random.default_rng(0).normal(size=(3000, 12)) / np.arange(1, 13) ** 0.7
    labels = [SOM((3, 4), random_state=seed).fit(rows).labels_ for seed in range(4)]
    assert np.mean([adjusted_rand_score(*pair) for pair in combinations(labels, 2)]) > 0.85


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


def test_the_published_method_takes_rows_as_they_lie_and_reaches_any_rate_decay():
    rows, start, decay = blobs(30, 3), blobs(4, 3, seed=1), 0.25
    settings = {
        "init": start,
        "genetic": False,
        "drop_dead": False,
        "learning_rate": (0.5, 0.5 * np.exp(-2 * decay)),
    }
    weights, place = start.copy(), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for epoch in range(3):
        variance = 8 ** (1 - epoch / 2)
        for row in rows / np.linalg.norm(rows, axis=1, keepdims=True):
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            squared = np.square(place - place[np.linalg.norm(weights - row, axis=1).argmin()]).sum(1)[:, None]
            weights += (
                0.5
                * np.exp(-decay * epoch - squared / (2 * variance))
                * (squared < variance)
                * (row - weights)
            )
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    np.testing.assert_allclose(SOM.published((2, 2), 3, **settings).fit(rows).weights_, weights)


def test_the_published_method_stops_on_its_own_error():
    rows = blobs(300, 4)
    errors = [line["training/half_mean_square"] for line in SOM.published((6, 6)).fit(rows).history_]
    assert len(SOM.published((6, 6), target_error=1.001 * errors[5]).fit(rows).history_) == 6
