"""What every estimator promises, whatever it learns."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gsom

# Each estimator, and a setting with two values that give different answers.
CHOICES = {
    "SOM": ("shape", [(1, 2), (4, 4)]),
    "SOMClassifier": ("shape", [(1, 2), (4, 4)]),
    "SOMRegressor": ("shape", [(1, 2), (4, 4)]),
    "SOMAnomalyDetector": ("false_alarm_rate", [0.5, 0.05]),
    "FuzzyCMeans": ("n_clusters", [2, 3]),
    "EvolvingFuzzyKohonen": ("n_clusters", [2, 3]),
}
METHODS = ("predict", "predict_proba", "transform", "score_samples", "explain", "predict_cluster")
ROWS, CLASSES = make_blobs(150, centers=[[0, 0, 0], [9, 0, 4], [0, 9, 9]], random_state=0)
TABLE = pd.DataFrame(ROWS, columns=["a", "b/c", "<d>"])

pytestmark = pytest.mark.parametrize("name", CHOICES)


def answers(model, X=TABLE):
    return {method: getattr(model, method)(X) for method in METHODS if hasattr(model, method)}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass(name):
    check_estimator(getattr(gsom, name)())


def test_a_search_over_a_pipeline_finds_the_better_setting(name):
    def score(model, X, y):
        found = model.predict(X)
        if name == "SOMAnomalyDetector":
            return np.mean(found == 1)
        return np.mean([len(set(y[found == answer])) == 1 for answer in found])

    setting, values = CHOICES[name]
    pipeline, key = make_pipeline(StandardScaler(), getattr(gsom, name)()), f"{name.lower()}__{setting}"
    search = GridSearchCV(pipeline, {key: values}, scoring=score, cv=2, error_score="raise").fit(
        ROWS, CLASSES
    )
    assert search.best_params_ == {key: values[1]}
    assert search.best_score_ > 0.85


def test_a_saved_model_answers_alike_without_its_training_data(name, tmp_path):
    model = getattr(gsom, name)().fit(TABLE, CLASSES)
    model.save(tmp_path / "m.gsom")
    loaded = gsom.load(tmp_path / "m.gsom")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    np.testing.assert_equal(answers(loaded, TABLE + 1), answers(model, TABLE + 1))
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(TABLE.iloc[:, ::-1])


def test_a_refused_fit_changes_nothing(name):
    model = getattr(gsom, name)().fit(TABLE, CLASSES)
    before, spoilt = answers(model), TABLE.iloc[:, :2].copy()
    spoilt.iloc[7, 1] = np.inf
    with pytest.raises(ValueError, match="row 7, column 'b/c'"):
        model.fit(spoilt, CLASSES)
    np.testing.assert_equal(answers(model), before)


def test_one_seed_gives_one_model_and_the_global_state_is_left_alone(name):
    model, found = getattr(gsom, name)(), []
    for seed in (1, 2):
        np.random.seed(seed)
        state = torch.manual_seed(seed).get_state()
        found.append(answers(clone(model).fit(TABLE, CLASSES)))
        assert torch.equal(torch.get_rng_state(), state)
        assert np.random.random() == np.random.RandomState(seed).random()
    np.testing.assert_equal(*found)


def test_tensors_give_tensors_on_their_device(name, device):
    X = torch.tensor(ROWS, device=device)
    model = getattr(gsom, name)().fit(X, torch.tensor(CLASSES, device=device))
    assert model.predict(X).device == X.device
    np.testing.assert_array_equal(model.predict(X).cpu(), model.predict(ROWS))
