"""`GeneticSearchCV` beside random search and Optuna's TPE, at growing numbers of trials.

Each seed halves the rows afresh. A search sees two folds of one half; its choice is then fitted on that half
and scored on the other. Cells are the mean cross-validated score, and in brackets the unseen one.
"""

import argparse
import warnings
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold, RandomizedSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import gsom
from benchmarks._common import print_header, print_machine, print_row

Trials = list[tuple[float, dict[str, Any]]]

BUDGETS = (30, 100, 300)
FOLDS = KFold(2)


def problems() -> dict[str, tuple[Any, dict[str, Any], tuple[np.ndarray, np.ndarray]]]:
    digits, labels = datasets.load_digits(return_X_y=True)
    tree = {
        "max_depth": randint(1, 20),
        "min_samples_leaf": randint(1, 30),
        "min_samples_split": randint(2, 40),
        "max_features": uniform(0.05, 0.95),
        "ccp_alpha": loguniform(1e-5, 0.3),
        "criterion": ["gini", "entropy"],
    }
    kernel = {
        "select__k": randint(1, 11),
        "svr__C": loguniform(1e-2, 1e3),
        "svr__gamma": loguniform(1e-3, 1e2),
        "svr__epsilon": loguniform(1e-2, 1e1),
        "svr__kernel": ["sigmoid", "rbf", "poly"],
        "svr__coef0": uniform(-2, 4),
    }
    return {
        "SVC on digits, 2 settings": (
            SVC(),
            {"C": loguniform(1e-3, 1e3), "gamma": loguniform(1e-6, 1)},
            (digits[:400], labels[:400]),
        ),
        "a tree on digits, 6": (DecisionTreeClassifier(random_state=0), tree, (digits[:1000], labels[:1000])),
        "a pipeline on Friedman 1, 6": (
            Pipeline([("select", SelectKBest(f_regression)), ("svr", SVR(max_iter=2000))]),
            kernel,
            datasets.make_friedman1(400, noise=1, random_state=0),
        ),
    }


def trials_of(search: Any, X: np.ndarray, y: np.ndarray) -> Trials:
    results = search.set_params(cv=FOLDS, refit=False).fit(X, y).cv_results_
    return list(zip(np.nan_to_num(results["mean_test_score"], nan=-np.inf), results["params"], strict=True))


def genetic(model: Any, space: dict[str, Any], X: np.ndarray, y: np.ndarray, seed: int) -> Trials:
    generations = BUDGETS[-1] // 10  # a few of the 12 candidates are repeats
    return trials_of(gsom.GeneticSearchCV(model, space, generations=generations, random_state=seed), X, y)


def random(model: Any, space: dict[str, Any], X: np.ndarray, y: np.ndarray, seed: int) -> Trials:
    return trials_of(RandomizedSearchCV(model, space, n_iter=BUDGETS[-1], random_state=seed), X, y)


def tpe(model: Any, space: dict[str, Any], X: np.ndarray, y: np.ndarray, seed: int) -> Trials:
    import optuna

    def suggest(trial: Any, name: str, options: Any) -> Any:
        if isinstance(options, list):
            return trial.suggest_categorical(name, options)
        if options.dist.name == "randint":
            return trial.suggest_int(name, *map(int, options.support()))
        return trial.suggest_float(name, *options.support(), log=options.dist.name == "loguniform")

    def score(trial: Any) -> float:
        settings = {name: suggest(trial, name, options) for name, options in space.items()}
        return cross_val_score(clone(model).set_params(**settings), X, y, cv=FOLDS).mean()

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(score, BUDGETS[-1], catch=ValueError)
    return [(-np.inf if trial.value is None else trial.value, trial.params) for trial in study.trials]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seeds", type=int, default=8)
    seeds = options.parse_args().seeds
    warnings.simplefilter("ignore")  # poor settings do not converge
    print_machine("cpu")
    print_header("problem", "search", *(f"{budget} trials" for budget in BUDGETS))
    for problem, (model, space, rows) in problems().items():
        for name, search in {"GeneticSearchCV": genetic, "random": random, "Optuna": tpe}.items():
            scores = np.empty((seeds, len(BUDGETS), 2))
            for seed in range(seeds):
                X, unseen, y, answers = train_test_split(*rows, test_size=0.5, random_state=seed)
                trials = search(model, space, X, y, seed)
                for place, budget in enumerate(BUDGETS):
                    best, settings = max(trials[:budget], key=lambda trial: trial[0])
                    scores[seed, place] = (
                        best,
                        clone(model).set_params(**settings).fit(X, y).score(unseen, answers),
                    )
            print_row(problem, name, *(f"{seen:.3f} ({other:.3f})" for seen, other in scores.mean(0)))


if __name__ == "__main__":
    main()
