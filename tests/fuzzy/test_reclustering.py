"""Each rule of reclustering, on a stream that goes wrong without it."""

import numpy as np
from streams import blobs

from gsom import EvolvingFuzzyKohonen


def noise(rows, features=2, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def learned(rows, **settings):
    return EvolvingFuzzyKohonen(**settings).partial_fit(rows)


def lattice(seed, apart):
    """49 blobs in a square."""
    return (
        noise(6000, seed=seed) + apart * np.c_[divmod(np.random.default_rng(seed).integers(49, size=6000), 7)]
    )


def test_a_few_rows_show_no_separation_by_chance():
    for seed in (1, 2, 3):
        flat = noise(3000, seed=seed) @ noise(2, 20, seed + 1)
        assert set(EvolvingFuzzyKohonen(detail=1).follow(flat).cluster) == {0}


def test_many_close_clusters_are_found_and_not_swallowed():
    assert [learned(lattice(*case)).n_clusters_ for case in ((0, 5.5), (1, 5.5), (2, 5))] == [49] * 3
    assert learned(blobs(50, 2, 6000, apart=5)[0]).n_clusters_ >= 49


def test_a_lattice_too_fine_to_show_its_step_is_no_separation():
    apart = 40 * np.random.default_rng(9).integers(2, size=(6000, 1))
    assert {learned((apart + 5 * noise(6000, seed=seed)).round()).n_clusters_ for seed in range(8)} == {2}


def test_correlated_features_do_not_shatter_a_long_stream():
    sheet = np.tanh(noise(3000, 3) @ noise(3, 30, 1) / 2)
    rows = sheet[np.random.default_rng(0).integers(3000, size=60_000)] + 0.05 * noise(60_000, 30)
    assert learned(rows).n_clusters_ < 20


def test_a_tight_cluster_stays_out_of_a_loose_neighbour():
    tight = np.random.default_rng(0).integers(2, size=(4000, 1))
    assert (
        learned(noise(4000, seed=1) * np.where(tight, 0.2, 1) + tight * [1.5, 0], detail=1).n_clusters_ == 2
    )


def test_thin_noise_is_no_cluster_and_does_not_keep_calling_for_reclustering():
    rows = noise(6000) + 12 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]] * 1500)
    rows[:5000:11] = np.random.default_rng(0).uniform(-60, 60, (455, 2))
    assert len(set(EvolvingFuzzyKohonen().follow(rows).cluster)) <= 5


def test_a_wide_cluster_is_not_noise_if_it_is_old():
    tight = np.r_[np.zeros(3000), np.random.default_rng(0).random(6000) > 0.1][:, None]
    model = learned(noise(9000, seed=1) * np.where(tight, 0.2, 3) + tight * [7, 0])
    assert model.predict([[0, 0]])[0] == 0
    assert model.shares_[0] > 0.3


def test_a_wide_cluster_is_not_noise_if_it_is_busy():
    wide = np.random.default_rng(0).integers(np.repeat([1, 2], 2000))[:, None]
    assert learned(noise(4000) * np.where(wide, 1, 0.1) + wide * [3, 0]).n_clusters_ == 2


def test_a_micro_cluster_borrows_the_values_that_it_has_never_seen():
    rows = noise(3000, 6) + 100 + 10 * np.eye(6)[np.arange(3000) % 4] + 6 * (np.arange(3000) % 4)[:, None]
    rows[np.random.default_rng(0).random(rows.shape) < 0.3] = np.nan
    assert learned(rows).n_clusters_ == 4


def test_drift_brings_the_next_reclustering_forward():
    moving = noise(8000, seed=1) + np.arange(8000)[:, None] * [0.008, 0]
    assert set(EvolvingFuzzyKohonen().follow(moving).cluster) == {0}


def test_a_jump_is_not_drift_to_be_forgotten():
    rows = noise(5000, seed=1) + [[0, 0], [30, 0]] * 2500
    rows[3000:, 1] += 6
    assert learned(rows, n_clusters=2).masses_.sum() > 4500


def test_sorted_rows_are_not_drift_to_be_forgotten():
    rows = noise(6000, 3) * [1, 2, 2] + (np.arange(6000) // 750)[:, None] * [1.5, 0, 0]
    assert learned(rows, n_clusters=6).masses_.sum() > 3000


def test_a_fixed_count_keeps_its_centres_unless_others_are_clearly_better():
    model = EvolvingFuzzyKohonen(5, half_life=100)
    centres = [model.partial_fit(batch).cluster_centers_ for batch in np.split(noise(6000, seed=1), 30)][2:]
    assert np.abs(np.diff(centres, axis=0)).mean() < 0.42


def test_new_and_light_clusters_do_not_bend_the_membership_function():
    rows = blobs(20, 5, 2400, seed=1)[0]
    assert 0.19 < (learned(rows).typicality(rows).max(1) < 0.25).mean() < 0.31
