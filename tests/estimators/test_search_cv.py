import numpy as np
import pytest
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gsom
from gsom.errors import SettingError

ROWS = np.arange(12.0).reshape(-1, 1)
ONE_SPLIT = [(np.arange(6), np.arange(6, 12))]


class Bowl(BaseEstimator):
    """Best at rate 0.01, width 3, depth 7 and grid (4, 4)."""

    def __init__(self, rate=0.01, width=3, depth=7, grid=(4, 4)):
        self.rate, self.width, self.depth, self.grid = rate, width, depth, grid

    def fit(self, X, y=None):
        if self.depth < 0:
            raise ValueError("too shallow")
        return self

    def score(self, X, y=None):
        misses = [np.log10(self.rate) + 2, self.width - 3, (self.depth - 7) / 3, self.grid[0] - 4]
        return -float(np.square(misses).sum())


SPACE = {
    "rate": loguniform(1e-6, 10),
    "width": uniform(0, 10),
    "depth": randint(0, 30),
    "grid": [(side, side) for side in range(1, 11)],
}


def test_it_beats_a_random_search_with_as_many_fits():
    genetic, chance = [], []
    for seed in range(6):
        options = {"cv": ONE_SPLIT, "random_state": seed}
        search = gsom.GeneticSearchCV(Bowl(), SPACE, **options).fit(ROWS)
        rival = RandomizedSearchCV(Bowl(), SPACE, n_iter=len(search.cv_results_["params"]), **options)
        genetic.append(search.best_score_)
        chance.append(rival.fit(ROWS).best_score_)
    assert np.mean(genetic) > np.mean(chance) / 2
    assert search.history_[-1] == search.best_score_ == search.score(ROWS)
    assert type(search.best_params_["depth"]) is int
    assert clone(search).fit(ROWS).best_params_ == search.best_params_


def test_patience_is_not_cut_short():
    search = gsom.GeneticSearchCV(Bowl(), {"depth": [5, 7]}, patience=11, cv=2).fit(ROWS)
    assert len(search.history_) == 12


def test_no_candidate_is_fitted_twice():
    search = gsom.GeneticSearchCV(Bowl(), {"depth": [5, 7, 9]}, cv=2).fit(ROWS)
    assert sorted(params["depth"] for params in search.cv_results_["params"]) == [5, 7, 9]
    assert search.best_params_ == {"depth": 7}


def test_every_generation_sees_the_same_folds():
    cv = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    search = gsom.GeneticSearchCV(Bowl(), SPACE, generations=3, cv=cv, scoring=lambda _, X: X.sum()).fit(ROWS)
    assert len(set(search.cv_results_["split0_test_score"])) == 1


def test_a_generation_of_failures_does_not_end_the_search():
    space = {"depth": [-2, -1, 7, -3, -4, -5]}
    search = gsom.GeneticSearchCV(Bowl(), space, population=6, generations=30, cv=2)
    with pytest.warns(Warning) as caught:
        assert search.fit(ROWS).best_params_ == {"depth": 7}
    assert any("All the" in str(warning.message) for warning in caught)
    with pytest.raises(ValueError, match="fits failed"):
        search.set_params(param_distributions={"depth": [-1]}).fit(ROWS)


@pytest.mark.parametrize("space", [{}, {"rate": []}, {"rate": 0.1}, {"rate": "abc"}])
def test_a_bad_space_is_refused(space):
    with pytest.raises(SettingError, match=r"rate|param_distributions"):
        gsom.GeneticSearchCV(Bowl(), space).fit(ROWS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_in_a_pipeline_with_several_scores():
    X, y = load_iris(return_X_y=True)
    network = make_pipeline(StandardScaler(), MLPClassifier((8,), max_iter=30, random_state=0))
    space = {"mlpclassifier__learning_rate_init": [1e-6, 1e-5, 0.1]}
    options = {"generations": 2, "cv": 2, "scoring": ["accuracy", "f1_macro"]}
    search = gsom.GeneticSearchCV(network, space, refit="accuracy", **options).fit(X, y)
    assert search.best_params_ == {"mlpclassifier__learning_rate_init": 0.1}
    assert (search.predict(X) == y).mean() > 0.9
    with pytest.raises(SettingError, match="refit"):
        search.set_params(refit=False).fit(X, y)


def test_a_map():
    X, _ = load_iris(return_X_y=True)
    space = {"shape": [(1, 2), (2, 2), (5, 5)], "learning_rate": [1e-6, 0.5], "sigma": [1.0, 2.0]}
    som, cv = gsom.SOM(algorithm="online", epochs=3, genetic=False), KFold(2, shuffle=True, random_state=0)
    search = gsom.GeneticSearchCV(som, space, generations=3, cv=cv).fit(X)
    assert search.best_params_["shape"] == (5, 5)
    best = clone(som).set_params(**search.best_params_)
    errors = [best.fit(X[seen]).quantization_error(X[unseen]) for seen, unseen in cv.split(X)]
    assert search.best_score_ == pytest.approx(-np.mean(errors))
