"""Data on which one rule for weighing borders decides the answer."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom.maps.cluster import borders


def agreement(X, y, shape=None):
    return adjusted_rand_score(y, gsom.SOM(shape).fit(X).predict_cluster(X))


def test_an_empty_valley_parts_the_arms_of_a_spiral_that_have_no_neck():
    along, arm = np.tile(np.linspace(0.25, 1, 100) ** 0.7, 3), np.arange(3).repeat(100)
    angle = 8 * along + 2 * np.pi / 3 * arm
    X = along[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    noise = np.random.default_rng(0).normal(0, 0.003, (5, *X.shape))
    assert np.mean([agreement(X + each, arm) for each in noise]) > 0.7


def test_a_valley_beside_two_clusters_shows_against_the_nearer_one():
    blob = np.repeat([0, 1, 2], [400, 150, 150])
    for seed in range(4):  # with seed 2, no valley shows against the two together
        X = np.random.default_rng(seed).normal(size=(700, 2)) * np.array([0.4, 1, 1])[blob, None]
        X[:, 0] += np.array([-3.2, 0, 4.4])[blob]
        assert agreement(X, blob) > 0.8


def test_a_sure_neck_parts_moons_of_too_few_rows_to_show_a_valley():
    angle, moon = np.tile(np.linspace(0, np.pi, 50), 2), np.arange(2).repeat(50)
    X = np.column_stack([np.cos(angle) + moon, np.where(moon, 0.3 - np.sin(angle), np.sin(angle))])
    noise = np.random.default_rng(0).uniform(-0.14, 0.14, (30, *X.shape))
    assert sum(agreement(X + each, moon) > 0.9 for each in noise) >= 22


def test_chance_gaps_among_a_few_rows_on_a_line_are_seldom_necks():
    lines = np.random.default_rng(0).random((100, 30, 1)) * [1, 1]
    assert sum(gsom.SOM().fit(X).clusters().any() for X in lines) < 38


def test_hundreds_of_small_groups_are_not_mixed_to_make_fewer_patches():
    random, group = np.random.default_rng(0), np.arange(520).repeat(12)
    X = random.uniform(-20, 20, (520, 20))[group] + random.normal(size=(len(group), 20))
    assert agreement(X, group, (50, 50)) > 0.9


def test_no_time_goes_on_valleys_between_sides_whose_links_mostly_go_out(monkeypatch):
    weighed, line = [], borders.along_a_line
    monkeypatch.setattr(borders, "along_a_line", lambda *sides: weighed.append(sides) or line(*sides))
    assert not gsom.SOM().fit(np.random.default_rng(0).normal(size=(1500, 48))).clusters().any()
    assert len(weighed) < 50  # of about 500 joins


@pytest.mark.parametrize(("rows", "features"), [(9000, 3), (5000, 4), (8000, 6)])
def test_a_large_uniform_cloud_of_a_few_dimensions_is_one_cluster(rows, features):
    som = gsom.SOM().fit(np.random.default_rng(0).random((rows, features)))
    assert som.clusters().max() == 0
