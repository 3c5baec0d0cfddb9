import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import pairwise_distances_argmin

import gsom

X, Y = make_blobs(300, centers=[[5, 0], [0, 12], [-9, -9]], random_state=0)
NAMES = np.array(["ant", "bee", "cat"])


def test_without_sharpening_a_row_takes_the_majority_of_its_winner():
    noisy = np.where(np.arange(len(Y)) % 5 == 0, (Y + 1) % 3, Y)
    model = gsom.SOMClassifier((3, 4), sharpen=False).fit(X, NAMES[noisy])
    bmus, votes = pairwise_distances_argmin(X, model.som_.weights_), np.zeros((12, 3))
    np.add.at(votes, (bmus, noisy), 1)
    np.testing.assert_array_equal(model.predict(X), model.neuron_labels_[bmus])
    np.testing.assert_array_equal(
        votes[range(12), np.searchsorted(NAMES, model.neuron_labels_)], votes.max(1)
    )
    # The neighbourhood casts one more vote.
    shares, mass = model.predict_proba(X), votes.sum(1, keepdims=True)[bmus]
    np.testing.assert_allclose((shares * (mass + 1) - votes[bmus]).clip(0).sum(1), 1)


@pytest.mark.parametrize("settings", [{}, {"metric": "cosine"}, {"metric": "manhattan", "scale": "robust"}])
def test_sharpening_classifies_better_and_leaves_the_map_alone(settings, device):
    digits, labels = load_digits(return_X_y=True)
    digits[np.random.default_rng(0).random(digits.shape) < 0.05] = np.nan
    plain, sharp = (
        gsom.SOMClassifier((6, 6), sharpen=flag, device=device, **settings).fit(digits[::2], labels[::2])
        for flag in (False, True)
    )
    assert sharp.score(digits[1::2], labels[1::2]) > plain.score(digits[1::2], labels[1::2]) + 0.02
    np.testing.assert_array_equal(sharp.som_.weights_, plain.som_.weights_)
    np.testing.assert_array_equal(sharp.predict(digits), sharp.predict_proba(digits).argmax(1))


def test_sharpening_samples_a_large_table():
    rows = np.random.default_rng(0).normal(size=(40_000, 2))
    side = rows @ [1, 0.4] > 0.3
    assert gsom.SOMClassifier((3, 3)).fit(rows, side).score(rows, side) > 0.97


def test_a_neuron_that_saw_no_label_answers_as_the_nearest_that_did():
    settings = {"shape": (1, 4), "init": [[0.0], [3.0], [8.0], [10.0]], "epochs": 0, "genetic": False}
    rows, between = [[0.0], [0.1], [10.0], [10.1]], [[3.0], [8.0]]
    classifier = gsom.SOMClassifier(**settings).fit(rows, ["low", "low", "high", "high"])
    assert classifier.som_.hits_.tolist() == [2, 0, 0, 2]
    assert classifier.predict(between).tolist() == ["low", "high"]
    assert gsom.SOMRegressor(**settings).fit(rows, [1, 3, 20, 40]).predict(between).tolist() == [2, 30]


def test_a_row_with_nothing_to_compare_gets_the_overall_answer():
    empty, skewed = [[np.nan, np.nan]], np.minimum(Y, 1)
    np.testing.assert_allclose(gsom.SOMClassifier().fit(X, skewed).predict_proba(empty), [[1 / 3, 2 / 3]])
    np.testing.assert_allclose(gsom.SOMRegressor().fit(X, skewed).predict(empty), [2 / 3])


def test_a_neurons_values_are_the_weighted_means_of_its_rows():
    targets, weight = np.stack([X.prod(1), Y], 1), np.random.default_rng(0).uniform(0.1, 5, len(X))
    model = gsom.SOMRegressor((3, 3)).fit(X, targets, weight)
    bmus = pairwise_distances_argmin(X, model.som_.weights_)
    means = [np.average(targets[bmus == bmu], 0, weight[bmus == bmu]) for bmu in bmus]
    np.testing.assert_allclose(model.predict(X), means)


@pytest.mark.parametrize(
    ("y", "cause"),
    [(Y[1:], "300 rows"), (np.array([None, *NAMES[Y[1:]]]), "missing label"), (X[:, 0], "continuous")],
)
def test_labels_that_cannot_be_learnt_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        gsom.SOMClassifier().fit(X, y)


def test_alarms_are_not_calibrated_on_one_shard_alone():
    with pytest.raises(gsom.GsomError, match="cannot be distributed"):
        gsom.SOMAnomalyDetector(distributed=True).fit(X)
