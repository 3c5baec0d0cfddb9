import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_digits, load_wine, make_blobs, make_moons
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsClassifier

import gsom
from gsom.grid import CPU
from gsom.maps.tasks.nearest import nearest_neurons

X, Y = make_blobs(300, centers=[[5, 0], [0, 12], [-9, -9]], random_state=0)
NAMES = np.array(["ant", "bee", "cat"])
PLAIN = {"scale": None, "smoothing": 0}


def test_without_sharpening_or_smoothing_a_row_takes_the_shares_of_its_bmu():
    noisy = np.where(np.arange(len(Y)) % 5 == 0, (Y + 1) % 3, Y)
    model = gsom.SOMClassifier((3, 4), sharpen=False, **PLAIN).fit(X, NAMES[noisy])
    bmus, votes = pairwise_distances_argmin(X, model.som_.weights_), np.zeros((12, 3))
    np.add.at(votes, (bmus, noisy), 1)
    np.testing.assert_array_equal(model.predict(X), model.neuron_labels_[bmus])
    votes += np.bincount(noisy) / len(noisy) / 4  # all rows together count as a quarter of one
    np.testing.assert_allclose(model.predict_proba(X), (votes / votes.sum(1, keepdims=True))[bmus])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("neurons", [21, 601])
def test_the_nearest_neurons_are_those_of_brute_force(metric, neurons):
    random = np.random.default_rng(0)
    weights, rows = 1e6 + random.normal(size=(neurons, 5)), 1e6 + random.normal(size=(200, 5))
    codebook = gsom.SOM.from_weights(weights, (1, neurons), metric=metric).map_.on(CPU)[0]
    for missing in (False, True):
        rows[:, 0] = np.nan if missing else rows[:, 0]
        table = cdist(rows[:, missing:], weights[:, missing:], metric.replace("manhattan", "cityblock"))
        neuron, distance = nearest_neurons(torch.tensor(rows), codebook, 16, missing)
        np.testing.assert_array_equal(neuron, table.argsort(1)[:, :16])
        np.testing.assert_allclose(distance, np.sort(table, 1)[:, :16], rtol=1e-7)


def test_probabilities_of_noisy_labels_are_as_near_the_truth_as_those_of_25_neighbours(device):
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 5))
    chance = expit(rows[:, 0] - rows[:, 1])
    happened = random.random(3000) < chance
    models = [gsom.SOMClassifier(device=device, **own) for own in ({}, {"smoothing": 0})] + [
        KNeighborsClassifier(25)
    ]
    ours, bmu_alone, peer = (
        np.square(
            model.fit(rows[:2000], happened[:2000]).predict_proba(rows[2000:])[:, 1] - chance[2000:]
        ).mean()
        for model in models
    )
    assert ours < 1.1 * peer and ours < bmu_alone / 2


def test_smoothing_does_not_outvote_a_small_class_far_away():
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(4000, 4)), random.integers(2, size=4000)
    rows[:20, 0], labels[:20] = rows[:20, 0] + 15, 2
    model = gsom.SOMClassifier((6, 6), smoothing=4, sharpen=False, scale=None).fit(rows, labels)
    assert (model.predict(rows[:20]) == 2).all()


@pytest.mark.parametrize("settings", [{"scale": None}, {"metric": "cosine"}, {"metric": "manhattan"}])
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
    np.testing.assert_array_equal(sharp.neuron_labels_, sharp.predict(sharp.som_.weights_))


def test_sharpening_samples_a_large_table():
    rows = np.random.default_rng(0).normal(size=(40_000, 2))
    side = rows @ [1, 0.4] > 0.3
    assert gsom.SOMClassifier((3, 3)).fit(rows, side).score(rows, side) > 0.97


def test_columns_in_unlike_units_are_scaled_by_default():
    wine, kind = load_wine(return_X_y=True)
    assert gsom.SOMClassifier().fit(wine[::2], kind[::2]).score(wine[1::2], kind[1::2]) > 0.9
    assert gsom.SOMRegressor().fit(wine[::2], kind[::2]).score(wine[1::2], kind[1::2]) > 0.8


def test_a_neuron_that_saw_no_label_answers_as_the_nearest_that_did():
    settings = {
        "shape": (1, 4),
        "init": [[0.0], [3.0], [8.0], [10.0]],
        "epochs": 0,
        "genetic": False,
        **PLAIN,
    }
    rows, between = [[0.0], [0.1], [10.0], [10.1]], [[3.0], [8.0]]
    classifier = gsom.SOMClassifier(**settings).fit(rows, ["low", "low", "high", "high"])
    assert classifier.som_.hits_.tolist() == [2, 0, 0, 2]
    assert classifier.predict(between).tolist() == ["low", "high"]
    assert gsom.SOMRegressor(**settings).fit(rows, [1, 3, 20, 40]).predict(between).tolist() == [2, 30]


def test_a_few_labels_spread_through_the_unlabelled_rows():
    rows, moon = make_moons(2000, noise=0.05, random_state=0)
    few = np.r_[np.flatnonzero(moon == 0)[:2], np.flatnonzero(moon == 1)[:2]]
    model = gsom.SOMClassifier().fit(rows, np.ma.array(moon, mask=~np.isin(range(2000), few)))
    assert KNeighborsClassifier(1).fit(rows[few], moon[few]).score(rows, moon) < 0.9
    assert model.score(rows, moon) > 0.98


HIDDEN = np.arange(len(Y)) % 4 == 0
DAYS = np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.ma.array(np.where(HIDDEN, -9999, Y), mask=HIDDEN), np.arange(3)),
        (np.where(HIDDEN, np.nan, Y), np.arange(3.0)),
        (pd.Series(Y, dtype="Int64").mask(HIDDEN), np.arange(3)),
        ([None if hidden else label for hidden, label in zip(HIDDEN, Y, strict=True)], np.arange(3)),
        ([np.nan if hidden else name for hidden, name in zip(HIDDEN, NAMES[Y], strict=True)], NAMES),
        (pd.Series(NAMES[Y], dtype="category").mask(HIDDEN), NAMES),
        (np.where(HIDDEN, np.datetime64("NaT", "D"), DAYS[Y]), DAYS),
    ],
    ids=["masked", "NaN", "NA", "None", "NaN among texts", "category", "NaT"],
)
def test_a_missing_label_is_no_class(y, classes):
    model = gsom.SOMClassifier((3, 3)).fit(X, y)
    np.testing.assert_array_equal(model.classes_, classes)
    np.testing.assert_array_equal(model.predict(X), classes[Y])
    assert model.score(X, y) == 1
    assert model.som_.hits_.sum() == len(X)


def test_missing_and_wild_values_of_each_output_are_left_out():
    values = np.ma.masked_equal(np.c_[np.where(HIDDEN, -9999, X[:, 0]), X[:, 1]], -9999)
    values[5, 1], values[6::7, 1] = 1e9, np.nan
    assert abs(gsom.SOMRegressor().fit(X, values).predict(X) - X).max() < 2.5


def test_a_row_with_nothing_to_compare_gets_the_overall_answer():
    empty, skewed = [[np.nan, np.nan]], np.minimum(Y, 1)
    for smoothing in (0, 0.5):
        classifier, regressor = (
            kind(smoothing=smoothing).fit(X, skewed) for kind in (gsom.SOMClassifier, gsom.SOMRegressor)
        )
        np.testing.assert_allclose(classifier.predict_proba(empty), [[1 / 3, 2 / 3]])
        np.testing.assert_allclose(regressor.predict(empty), [2 / 3])


def test_a_neurons_values_are_the_weighted_means_of_its_rows():
    targets, weight = np.stack([X.prod(1), Y], 1), np.random.default_rng(0).uniform(0.1, 5, len(X))
    model = gsom.SOMRegressor((3, 3), **PLAIN).fit(X, targets, weight)
    bmus = pairwise_distances_argmin(X, model.som_.weights_)
    means = [np.average(targets[bmus == bmu], 0, weight[bmus == bmu]) for bmu in bmus]
    np.testing.assert_allclose(model.predict(X), means)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (Y[1:], "300 rows"),
        ([None] * 300, "no label"),
        ([1, *NAMES[Y[1:]]], "mixes text"),
        (X[:, 0], "continuous"),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        gsom.SOMClassifier().fit(X, y)
