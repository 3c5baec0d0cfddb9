"""Categories, ties and gaps are notation: they make no clusters, and hide none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gsom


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
