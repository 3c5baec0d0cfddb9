"""Categories, ties and gaps are notation: they make no clusters, and hide none."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom.kernels.search import search
from gsom.maps.cluster import graph
from gsom.maps.cluster.tree import arrange


def categories(rows, levels):
    random = np.random.default_rng(0)
    columns = [random.choice(list("abcdefghijkl"[:count]), rows) for count in levels]
    return pd.DataFrame(np.column_stack(columns)).add_prefix("category ")


def test_unrelated_categories_are_one_cluster():
    assert not gsom.SOM().fit(categories(2000, [2, 3, 4, 3, 2])).clusters().any()


def test_unrelated_categories_do_not_part_blobs():
    X, y = make_blobs(1200, 5, centers=4, random_state=1)
    table = categories(1200, [2, 3, 12]).join(pd.DataFrame(X).add_prefix("x"))
    assert adjusted_rand_score(y, gsom.SOM().fit(table).predict_cluster(table)) > 0.99


def test_categories_that_go_together_are_clusters_though_most_rows_tie():
    table, y = categories(600, [3] * 6), np.arange(600) % 3
    table = table.mask(
        np.random.default_rng(1).random(table.shape) < 0.8, pd.Series(list("abc") * 200), axis=0
    )
    assert adjusted_rand_score(y, gsom.SOM().fit(table).predict_cluster(table)) > 0.9


def test_a_gap_wider_than_the_rest_of_the_table_is_a_border():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[:, 0] = 10 * (np.arange(600) < 200)
    assert np.bincount(gsom.SOM().fit(X).predict_cluster(X)).tolist() == [400, 200]


def test_a_few_missing_values_do_not_make_the_evidence_depend_on_the_seed():
    X = make_blobs(600, 4, centers=3, random_state=0)[0]
    X[::20, 1] = np.nan
    one, other = (gsom.SOM(random_state=seed).fit(X).cluster_tree() for seed in range(2))
    assert one.evidence[3] == pytest.approx(other.evidence[3])


@pytest.mark.parametrize("whole", [False, True])
def test_skewed_weights_invent_no_clusters(whole):
    random = np.random.default_rng(0)
    X, weight = random.normal(size=(2000, 8)), random.lognormal(9, 2, 2000)
    X, weight = ((1.5 * X).round(), weight.round()) if whole else (X, weight)
    assert not gsom.SOM().fit(X, sample_weight=weight).clusters().any()


def test_a_repeated_row_is_a_cluster_only_if_it_is_common_or_lies_apart():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 8))
    assert not gsom.SOM().fit(X.repeat(random.geometric(0.3, 1500), 0)).clusters().any()
    for count, place in ((12, 10.0), (100, -1.5)):
        table = np.vstack([X, np.full((count, 8), place)])
        assert np.bincount(gsom.SOM().fit(table).predict_cluster(table)) == pytest.approx([1500, count], 0.05)


def test_three_different_rows_are_three_clusters_however_rare():
    X, counts = np.array([[0.0, 0], [1, 5], [7, 2]]), [1000, 10, 3]
    for som in (gsom.SOM((6, 6)).fit(X.repeat(counts, 0)), gsom.SOM((6, 6)).fit(X, sample_weight=counts)):
        assert som.predict_cluster(X).tolist() == [0, 1, 2]


def test_dead_neurons_are_no_cluster():
    joins, borders = np.array([[0, 1], [1, 2]]), np.array([5.0, -1])
    assert arrange(joins, borders, np.array([9.0, 9, 0]), 0).cut(2).tolist() == [0, 1, 1]


def test_float32_rows_need_no_second_search_kernel(monkeypatch):
    X, y = make_blobs(300, 60, centers=3, random_state=0)
    X[::9, 0] = np.nan
    som, seen = gsom.SOM().fit(X.astype(np.float32)), set()
    monkeypatch.setattr(graph, "search", lambda rows, *rest: seen.add(rows.dtype) or search(rows, *rest))
    assert adjusted_rand_score(y, som.clusters()[som.labels_]) == 1
    assert seen == {torch.float32}
