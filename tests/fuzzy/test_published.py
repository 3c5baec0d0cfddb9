import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom.errors import ModelFileError, SettingError
from gsom.io.model_file import read_model, write_model

published = gsom.EvolvingFuzzyKohonen.published
CORNERS = [[0, 0], [10, 0], [0, 10], [10, 10], [20, 20]]


def summary(model):
    return np.column_stack((model.masses_, model.cluster_centers_, model.widths_))


@pytest.mark.parametrize("init", [None, [[0.0]]])
def test_the_worked_example(init, backend_device):
    model = published(1, 2.0, possibilistic=True, init=init, device=backend_device)
    model.partial_fit([[1]] if init else [[0], [1]])
    np.testing.assert_allclose(summary(model), [[1.25, 0.2, 0.96]])
    np.testing.assert_allclose(summary(model.partial_fit([[2]])), [[1.302245, 0.272214, 1.046257]], atol=1e-6)


@pytest.mark.parametrize("half_life", [None, 50])
@pytest.mark.parametrize("fuzzifier", [1.05, 2, 3])
def test_one_pass_gives_the_weighted_means_and_widths_of_equation_9(fuzzifier, half_life):
    rows, start = make_blobs(200, centers=CORNERS[:3], random_state=0)[0], np.array(CORNERS[:3]) + 1.0
    seen, weights, centres = start, np.eye(3), start
    for row in rows:
        closeness = np.square(row - centres).sum(1) ** (-1 / (fuzzifier - 1))
        seen = np.vstack((seen, row))
        weights = np.vstack(
            (weights * 0.5 ** (1 / (half_life or np.inf)), (closeness / closeness.sum()) ** fuzzifier)
        )
        centres = weights.T @ seen / weights.sum(0)[:, None]
    widths = (weights * np.square(seen[:, None] - centres).sum(2)).sum(0) / weights.sum(0)
    model = published(3, fuzzifier, init=start, half_life=half_life).fit(rows)
    np.testing.assert_allclose(summary(model), np.column_stack((weights.sum(0), centres, widths)), atol=1e-9)


def test_one_pass_over_iris_is_as_good_as_the_batch():
    rows, species = load_iris(return_X_y=True)
    orders = (np.random.default_rng(seed).permutation(150) for seed in range(9))
    scores = [
        adjusted_rand_score(species, published(3, 2.0).fit(rows[order]).predict(rows)) for order in orders
    ]
    assert np.median(scores) > 0.71  # batch fuzzy c-means has 0.729


@pytest.mark.parametrize("n_clusters", [None, 5])
@pytest.mark.parametrize("seed", range(4))
def test_clusters_that_come_late_are_added(n_clusters, seed):
    rows, labels = make_blobs(1500, centers=CORNERS, random_state=seed)
    order = np.argsort(labels > 2, kind="stable") if n_clusters is None else slice(None)
    model = published(n_clusters).fit(rows[order])
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.99
    assert model.shares_ == pytest.approx([0.2] * 5, abs=0.01)


def test_it_keeps_to_its_budget_and_gives_outliers_no_id():
    rows = make_blobs(3000, centers=CORNERS, random_state=0)[0]
    model = published(max_clusters=3)
    assert max(model.partial_fit(batch).n_clusters_ for batch in np.split(rows, 100)) == 3
    rows[50::100] = np.random.default_rng(0).uniform(-500, 500, (30, 2))
    assert published().fit(rows).n_clusters_ == 5


def test_a_cluster_that_has_faded_retires():
    rows = np.random.default_rng(0).normal(size=(3000, 2)) + np.repeat([[0], [90]], [500, 2500], 0)
    assert [published(half_life=life).fit(rows).n_clusters_ for life in (None, 100)] == [2, 1]


def test_the_kind_and_the_fuzzifier_are_learned():
    random = np.random.default_rng(0)
    normal = random.normal(size=(10_000, 2))
    disc = normal / np.linalg.norm(normal, axis=1, keepdims=True) * np.sqrt(random.random((10_000, 1)))
    for rows, kind, fuzzifier in ((normal, "gaussian", 2), (disc, "triangular", 1.5)):
        model = published().fit(rows)
        assert (model.membership_, model.fuzzifier_) == (kind, pytest.approx(fuzzifier, abs=0.11))


def test_a_setting_of_the_other_algorithm_is_refused():
    rows = np.eye(3)
    with pytest.raises(SettingError, match="possibilistic"):
        gsom.EvolvingFuzzyKohonen(possibilistic=True).fit(rows)
    with pytest.raises(SettingError, match="detail"):
        published().set_params(detail=0.5).fit(rows)
    with pytest.raises(SettingError, match="algorithm"):
        published().fit(rows).set_params(algorithm="micro_clusters").partial_fit(rows)


@pytest.mark.parametrize("part", ["moments", "wins", "histogram", "units"])
def test_a_model_whose_parts_do_not_fit_is_refused(part, tmp_path):
    published(3).fit(load_iris().data).save(path := tmp_path / "model")
    tree = read_model(path)
    tree["state"][part] = tree["state"][part][:-1]
    write_model(path, tree)
    with pytest.raises(ModelFileError, match="do not fit"):
        gsom.load(path)
