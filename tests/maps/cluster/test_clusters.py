import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom.grid import CPU
from gsom.maps.queries import rows_for
from gsom.maps.train.last_pass import last_pass, to_fitted_map


def blobs(count, features, rows, seed):
    """Unit spread, on a lattice of step 10."""
    random = np.random.default_rng(seed)
    places = random.choice(5 ** min(features, 3), count, replace=False)
    centres = np.zeros((count, features))
    centres[:, :3] = 10 * np.stack(np.unravel_index(places, (5,) * min(features, 3)), 1)
    return make_blobs(rows, centers=centres, random_state=seed)


def sizes(X, *arguments, **settings):
    return np.bincount(gsom.SOM(**settings).fit(X).predict_cluster(X, *arguments)).tolist()


@pytest.mark.parametrize(
    ("count", "features", "rows", "settings"),
    [
        (2, 2, 120, {}),
        (7, 3, 400, {}),
        (100, 8, 6000, {}),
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
    np.testing.assert_array_equal(som.clusters(count), som.clusters())


def test_clusters_of_fewer_rows_than_a_row_has_neighbours_are_found():
    X, y = make_blobs(500, 10, centers=50, center_box=(-20, 20), random_state=2)
    assert adjusted_rand_score(y, gsom.SOM((16, 16)).fit(X).predict_cluster(X)) > 0.95


def linked_rings():
    random = np.random.default_rng(0)
    angle, ring = np.linspace(0, 2 * np.pi, 1000), np.arange(1000) % 2
    X = np.stack([np.cos(angle) + ring, np.sin(angle) * (1 - ring), np.sin(angle) * ring], 1)
    return X + random.normal(0, 0.05, X.shape), ring


def bands_in_noise():
    """Two long bands, with thin noise between them."""
    random, band = np.random.default_rng(0), np.arange(3000) % 2
    X = random.random((3300, 2)) * [10, 2.6]
    X[:3000, 1] = random.random(3000) + 1.6 * band
    return X, band


@pytest.mark.parametrize(
    "shapes", [linked_rings(), make_moons(1000, noise=0.05, random_state=0), bands_in_noise()]
)
def test_clusters_need_not_be_round(shapes):
    X, y = shapes
    assert adjusted_rand_score(y, gsom.SOM().fit(X).predict_cluster(X[: len(y)])) > 0.95


def test_topics_that_overlap_in_many_dimensions_are_parted():
    random = np.random.default_rng(0)
    topic, strength = random.integers(8, size=2400), random.beta(3, 1.2, (2400, 1))
    X = random.normal(size=(2400, 40)) + 5 * strength * np.eye(40)[topic]
    expected = adjusted_rand_score(topic, KMeans(8, n_init=3, random_state=0).fit_predict(X))
    assert adjusted_rand_score(topic, gsom.SOM().fit(X).predict_cluster(X)) > expected - 0.2


@pytest.mark.parametrize("draw", ["standard_normal", "random", "standard_exponential"])
@pytest.mark.parametrize("shape", [(300, 2), (2000, 3), (800, 30)])
def test_a_single_blob_or_cloud_is_one_cluster_and_the_summary_says_so(draw, shape):
    som = gsom.SOM().fit(getattr(np.random.default_rng(1), draw)(shape))
    assert not som.clusters().any()
    assert "no more structure" in som.cluster_tree().summary()
    assert "--clusters 5" in som.cluster_tree().summary("--clusters 5")


def test_rounding_and_missing_values_invent_no_clusters():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    assert sizes((1.5 * X).round()) == [3000]
    X[100:, 2] = np.nan
    assert sizes(X, scale="standard") == [3000]
    X, y = blobs(3, 6, 1500, 0)
    X[:, 3:] += X[:, :3]
    X[random.random(X.shape) < 0.15] = np.nan
    assert adjusted_rand_score(y, gsom.SOM().fit(X).predict_cluster(X)) > 0.9


def test_a_block_of_identical_rows_is_its_own_cluster():
    X = np.vstack([blobs(2, 4, 1000, 0)[0] + 50, np.zeros((700, 4))])
    assert sizes(X, scale="standard") == [700, 500, 500]
    assert sizes(np.repeat([[0.0, 0], [1, 5], [7, 2]], [300, 200, 100], 0), shape=(3, 3)) == [300, 200, 100]


def test_a_group_too_rare_for_an_even_sample_is_found_and_min_size_merges_it():
    X = np.random.default_rng(0).normal(size=(150_015, 3)).astype(np.float32)
    X[:90_000, 0] += 15
    X[-15:, 1] += 20
    given = gsom.SOM.from_weights(
        np.vstack([X[:-15:1010], X[-1]]), (10, 15)
    ).map_  # one neuron is the group's
    rows = rows_for(given, torch.from_numpy(X), CPU)
    som = gsom.SOM().adopt(to_fitted_map(last_pass(rows, given.on(CPU)[0]), rows))
    assert np.bincount(som.predict_cluster(X)).tolist() == [90_000, 60_000, 15]
    assert np.bincount(som.predict_cluster(X, min_size=16)).tolist() == [90_000, 60_015]
    assert som.cluster_profiles(4, min_size=1000)["rows"].min() >= 1000
    with pytest.raises(gsom.GsomError, match="at most 1 cluster of min_size=100000"):
        som.clusters(2, min_size=100_000)
    with pytest.raises(gsom.GsomError, match="min_size must be"):
        som.clusters(min_size=-1)


def test_a_continuum_is_cut_into_segments_as_compact_as_those_of_k_means():
    X = np.random.default_rng(0).normal(size=(3000, 4)) * [3, 2, 1, 1]
    segment = gsom.SOM().fit(X).predict_cluster(X, 5)
    scatter = sum(X[segment == each].var(0).sum() * (segment == each).sum() for each in range(5))
    assert scatter < 1.05 * KMeans(5, n_init=3, random_state=0).fit(X).inertia_
    assert np.bincount(segment).min() > 300


def test_any_count_gives_that_many_clusters_largest_first():
    X = np.random.default_rng(0).normal(size=(600, 5))
    som = gsom.SOM((6, 9)).fit(X)
    for count in (1, 2, 3, 7, 20, 54):
        assert len(set(som.clusters(count))) == count
        assert (np.diff(np.bincount(som.predict_cluster(X, count), minlength=count)) <= 0).all()
    for count in (0, 55, 2.5):
        with pytest.raises(gsom.GsomError, match="from 1 to 54"):
            som.clusters(count)


def test_a_cluster_may_lie_in_two_places_on_a_map_that_has_seen_no_rows():
    weights = np.array([0, 0.1, 9, 9.1, 9.2, 9.3, 0.2, 0.3])[:, None]
    cluster = gsom.SOM.from_weights(weights, (1, 8)).clusters(2)
    np.testing.assert_array_equal(cluster == cluster[0], weights[:, 0] < 1)


def test_the_neurons_alone_give_the_count():
    X, y = blobs(4, 3, 2000, 0)
    som = gsom.SOM.from_weights(X[:144], (12, 12))
    assert adjusted_rand_score(y, som.predict_cluster(X)) > 0.99


def test_weights_count_as_repeats():
    X, repeats = blobs(3, 2, 300, 0)[0], np.arange(300) % 4
    weighted = gsom.SOM((7, 7)).fit(X, sample_weight=repeats).cluster_tree()
    assert weighted.evidence == pytest.approx(
        gsom.SOM((7, 7)).fit(X.repeat(repeats, 0)).cluster_tree().evidence
    )
    survey = np.random.default_rng(0).lognormal(7, 1, 300)
    assert gsom.SOM((7, 7)).fit(X, sample_weight=survey).cluster_tree().n_clusters == 3


def test_a_stream_keeps_the_clusters_of_earlier_batches():
    X, y = blobs(3, 3, 1500, 0)
    som = gsom.SOM((8, 8)).fit(X[:900])
    for batch in np.split(X[y == 0][:100], 10):
        som.partial_fit(batch)
    assert adjusted_rand_score(y, som.predict_cluster(X)) > 0.99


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


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_odd_small_tables_give_every_count(seed):
    random = np.random.default_rng(seed)
    X = random.normal(
        size=(random.choice([2, 3, 6, 20, 70]), random.integers(1, 4))
    ) * 10.0 ** random.integers(-9, 9)
    X = (X / X.std()).round() + 1 if seed % 3 == 0 else X
    X[2:][random.random(X[2:].shape) < 0.3 * (seed % 2)] = np.nan
    som = gsom.SOM((3, 4), metric=["euclidean", "cosine", "manhattan"][seed // 4]).fit(X)
    assert [len(set(som.clusters(count))) for count in range(1, 13)] == list(range(1, 13))
    assert np.isfinite(list(som.cluster_tree().evidence.values())).all()


def test_clusters_follow_a_refit():
    som = gsom.SOM((8, 8))
    assert [som.fit(blobs(count, 3, 600, 0)[0]).clusters().max() + 1 for count in (2, 4)] == [2, 4]
