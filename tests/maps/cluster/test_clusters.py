import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import gsom


def blobs(count, features, rows, seed):
    """Unit spread, on a lattice of step 10."""
    random = np.random.default_rng(seed)
    places = random.choice(4 ** min(features, 3), count, replace=False)
    centres = np.zeros((count, features))
    centres[:, :3] = 10 * np.stack(np.unravel_index(places, (4,) * min(features, 3)), 1)
    return make_blobs(rows, centers=centres, random_state=seed)


@pytest.mark.parametrize(
    ("count", "features", "rows", "settings"),
    [
        (2, 2, 120, {}),
        (5, 2, 1500, {}),
        (7, 3, 400, {}),
        (12, 8, 6000, {}),
        (4, 100, 800, {}),
        (4, 3, 600, {"shape": (30, 30)}),
        (3, 3, 500, {"shape": (1, 30)}),
        (5, 4, 1000, {"shape": (12, 12), "genetic": False}),
        (5, 4, 2000, {"shape": (14, 14), "topology": "hexagonal", "toroidal": True}),
    ],
)
def test_separate_groups_are_counted_and_found(count, features, rows, settings):
    X, y = blobs(count, features, rows, seed=count)
    som = gsom.SOM(**settings).fit(X)
    assert som.clusters().max() + 1 == count
    assert adjusted_rand_score(y, som.predict_cluster(X)) > 0.95


def linked_rings():
    random = np.random.default_rng(0)
    angle, ring = np.linspace(0, 2 * np.pi, 1000), np.arange(1000) % 2
    X = np.stack([np.cos(angle) + ring, np.sin(angle) * (1 - ring), np.sin(angle) * ring], 1)
    return X + random.normal(0, 0.05, X.shape), ring


@pytest.mark.parametrize("shapes", [linked_rings(), make_moons(1000, noise=0.05, random_state=0)])
def test_clusters_need_not_be_round(shapes):
    X, y = shapes
    assert adjusted_rand_score(y, gsom.SOM().fit(X).predict_cluster(X, 2)) > 0.9


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_any_count_gives_that_many_clusters_largest_first(topology):
    X = np.random.default_rng(0).normal(size=(600, 5))
    som = gsom.SOM((6, 9), topology=topology).fit(X)
    for count in (1, 2, 3, 7, 20, 54):
        cluster = som.clusters(count)
        assert len(set(cluster)) == count
        assert (np.diff(np.bincount(som.predict_cluster(X, count), minlength=count)) <= 0).all()
    for count in (0, 55, 2.5):
        with pytest.raises(gsom.GsomError, match="from 1 to 54"):
            som.clusters(count)


def test_a_torus_joins_a_cluster_across_its_edge():
    weights = np.array([0, 0.1, 9, 9.1, 9.2, 9.3, 0.2, 0.3])[:, None]
    cluster = gsom.SOM.from_weights(weights, (1, 8), toroidal=True).clusters(2)
    np.testing.assert_array_equal(cluster == cluster[0], weights[:, 0] < 1)


def test_profiles_are_the_clusters_own_means_in_the_users_units():
    X = load_iris().data * [1, 1000, 1, 0.001] + [0, 1e6, 0, 0]
    som = gsom.SOM(scale="standard").fit(X)
    cluster, profiles = som.predict_cluster(X, 3), som.cluster_profiles(3)
    means = np.array([X[cluster == number].mean(0) for number in range(3)])
    np.testing.assert_array_equal(profiles["rows"], np.bincount(cluster))
    np.testing.assert_allclose(profiles["mean"], means, rtol=1e-6)
    np.testing.assert_allclose(profiles["contrast"], (means - X.mean(0)) / X.std(0), rtol=0.15)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [np.ones((1, 2)), np.ones((40, 2))])
def test_rows_that_are_all_alike_make_one_cluster_and_an_empty_row_has_none(X):
    som = gsom.SOM((3, 3)).fit(X)
    assert som.predict_cluster([[1, 1], [np.nan, np.nan]]).tolist() == [0, -1]
    assert not som.clusters().any()


def test_clusters_follow_a_refit():
    som = gsom.SOM((8, 8))
    assert [som.fit(blobs(count, 3, 600, 0)[0]).clusters().max() + 1 for count in (2, 4)] == [2, 4]
