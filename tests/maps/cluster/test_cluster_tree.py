"""The evidence, the tree and its plot, stability, and what the model file keeps."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import fcluster
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom.io.model_file import read_model, write_model
from gsom.maps.cluster import clustering
from gsom.maps.cluster.graph import neighbour_graph
from gsom.maps.cluster.tree import supported
from gsom.views.cluster_tree import plot_cluster_tree

X, Y = make_blobs([300, 200, 100], centers=[[0, 0, 0], [12, 0, 0], [0, 30, 0]], random_state=0)


@pytest.fixture(scope="module")
def som():
    return gsom.SOM().fit(X)


def test_the_chosen_count_has_the_most_evidence_and_the_next_best_follow(som):
    tree = som.cluster_tree()
    ranked = sorted(tree.evidence, key=tree.evidence.get, reverse=True)
    assert (tree.n_clusters, tree.evidence[1]) == (3, 0)
    assert ranked[:4] == [3, *tree.next_best]
    assert tree.summary().startswith("3 clusters")


def test_scipy_cuts_the_linkage_as_the_tree_does(som):
    tree = som.cluster_tree()
    for count in (2, 3, 6):
        by_scipy = fcluster(tree.linkage(9), count, "maxclust")[tree.cut(9)]
        assert adjusted_rand_score(by_scipy, tree.cut(count)) == 1
    assert np.bincount(tree.cut(2), som.hits_).tolist() == [500, 100]


def test_a_border_pays_for_the_weak_joins_above_it():
    chain = np.array([[0, 1], [4, 2], [5, 3]])
    assert supported(chain, np.array([2.5, -1, -1])).tolist() == [True] * 3
    assert supported(chain, np.array([1.5, -1, -1])).tolist() == [False] * 3
    assert supported(chain, np.array([0.5, -1, 2])).tolist() == [False, False, True]


def test_links_go_to_nearly_all_the_nearest_neighbours_of_brute_force():
    linked = neighbour_graph(X, np.ones(len(X))).links.toarray() > 0
    assert np.take_along_axis(linked, cdist(X, X).argsort(1)[:, 1:11], 1).mean() > 0.97


def test_the_plot_shows_each_branch_and_the_evidence_of_each_join(som):
    ax = plot_cluster_tree(som, ax=Figure().subplots())
    rows = np.zeros(3)
    for label in ax.get_yticklabels():
        cluster, count, _ = label.get_text().split()
        rows[int(cluster[:-1])] += int(count)
    assert rows.tolist() == [300, 200, 100]
    assert sum(float(text.get_text()) for text in ax.texts[-2:]) == pytest.approx(
        som.cluster_tree().evidence[3], abs=0.1
    )


def test_real_clusters_are_stable_and_slices_of_a_ball_are_not(som):
    found = som.cluster_stability_by_count(X, [None, 7])
    np.testing.assert_allclose(found[None], 1)
    assert found[7].shape == (7,)
    assert found[7].min() < 0.75
    with pytest.raises(gsom.GsomError, match="at least 5 rows"):
        som.cluster_stability(X[:3])


def test_fit_does_not_find_clusters_and_a_loaded_model_never_finds_them_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(clustering, "_find", None)
        som = gsom.SOM().fit(X)
    six = som.clusters(6)
    som.save(tmp_path / "map.gsom")
    eight = som.clusters(8)
    monkeypatch.setattr(clustering, "_find", None)
    np.testing.assert_array_equal(gsom.load(tmp_path / "map.gsom").clusters(8), eight)
    monkeypatch.setattr(clustering, "_partition", None)
    for copy in (gsom.load(tmp_path / "map.gsom"), pickle.loads(pickle.dumps(som))):
        np.testing.assert_array_equal(copy.predict_cluster(X), Y)
        np.testing.assert_array_equal(copy.clusters(6), six)
        assert copy.cluster_tree().evidence == som.cluster_tree().evidence


def test_no_row_reaches_a_file_or_a_pickle_and_later_edits_change_nothing(tmp_path):
    rows = X.copy()
    som = gsom.SOM((4, 4)).fit(rows)
    rows[:] = 0
    som.save(tmp_path / "map.gsom")
    assert som.cluster_tree().n_clusters == 3
    for content in ((tmp_path / "map.gsom").read_bytes(), pickle.dumps(som)):
        assert not any(row.tobytes() in content for row in X[som.hits_[som.labels_] > 1])
    assert clustering._clustering(som.map_).patch_mass.min() >= 3


@pytest.mark.parametrize(
    ("part", "value"), [("joins", 0), ("joins", 10**6), ("borders", np.nan), ("pairs", -1)]
)
def test_damaged_clusters_are_refused(som, tmp_path, part, value):
    som.save(tmp_path / "map.gsom")
    tree = read_model(tmp_path / "map.gsom")
    tree["state"]["clusters"][part] = np.full_like(tree["state"]["clusters"][part], value)
    write_model(tmp_path / "map.gsom", tree)
    with pytest.raises(gsom.GsomError, match=part):
        gsom.load(tmp_path / "map.gsom")
