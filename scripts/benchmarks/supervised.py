"""The classifier's accuracy and probabilities, beside votes on other maps and nearest neighbours."""

from argparse import Namespace

import fastersom
import numpy as np
import pandas as pd
from minisom import MiniSom
from sklearn.base import clone
from sklearn.metrics import pairwise_distances_argmin, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import gsom
from benchmarks._common import load_set, print_header, print_row
from benchmarks._tasks import run


def classes(options: Namespace) -> None:
    print_header(
        "accuracy",
        "map",
        "gsom",
        "BMU alone, unsharpened",
        "fastersom vote",
        "MiniSom vote",
        "1-nearest-neighbour",
    )
    for name, side in (("letter", 25), ("letter", 40), ("satellite", 10), ("satellite", 19)):
        runs = []
        for seed in range(options.seeds):
            X, y = load_set(options.data, name, seed)
            (train, test), (known, truth) = (np.split(part, [len(X) * 3 // 4]) for part in (X, y))
            ours = gsom.SOMClassifier((side, side), random_state=seed, device=options.device).fit(
                train, known
            )
            faster = fastersom.SOM(side, side, random_state=seed, device=options.device).fit(train)
            # A width that falls to 1, and ten passes: at its own defaults MiniSom leaves the map unordered.
            mini = MiniSom(
                side, side, X.shape[1], side / 4, random_seed=seed, sigma_decay_function="linear_decay_to_one"
            )
            mini.random_weights_init(train)
            mini.train(train, 10 * len(train), random_order=True)
            maps = (faster.weights_, mini.get_weights())
            votes = [majority_vote(weights.reshape(side**2, -1), train, known, test) for weights in maps]
            blunt = clone(ours).set_params(sharpen=False, smoothing=0).fit(train, known)
            guesses = (
                ours.predict(test),
                blunt.predict(test),
                *votes,
                KNeighborsClassifier(1).fit(train, known).predict(test),
            )
            runs.append([np.mean(guess == truth) for guess in guesses])
        print_row(name, f"{side}²", *(f"{share:.3f}" for share in np.mean(runs, 0)))


def majority_vote(weights: np.ndarray, train: np.ndarray, known: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Only neurons that won a row answer, which is the kindest reading of a vote."""
    names, codes = np.unique(known, return_inverse=True)
    votes = np.zeros((len(weights), len(names)))
    np.add.at(votes, (pairwise_distances_argmin(train, weights), codes), 1)
    taught = votes.any(1)
    return names[votes[taught].argmax(1)[pairwise_distances_argmin(test, weights[taught])]]


def probabilities(options: Namespace) -> None:
    """Every CSV file in the folder's `mixed`, whose last column is a label of two classes."""
    print_header("AUC", "gsom", "`smoothing=0`", "`sharpen=False`", "25 nearest neighbours")
    found = {}
    for path in sorted((options.data / "mixed").glob("*.csv")):
        table = pd.read_csv(path, na_values=" ")
        raw, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
        runs = []
        for seed in range(options.seeds):
            train, test = train_test_split(np.arange(len(y)), random_state=seed, stratify=y)
            trials = [
                (gsom.SOMClassifier(random_state=seed, device=options.device, **own), raw)
                for own in ({}, {"smoothing": 0}, {"sharpen": False})
            ] + [(KNeighborsClassifier(25), prepared(raw))]
            chances = (
                model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1] for model, X in trials
            )
            runs.append([roc_auc_score(y[test], chance) for chance in chances])
        found[path.stem] = np.mean(runs, 0)
    for name, means in {**found, "mean": np.mean(list(found.values()), 0)}.items():
        print_row(name, *(f"{value:.3f}" for value in means))


def prepared(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers standardised, categories one-hot, and identifiers dropped."""
    numbers, texts = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    scaled = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    return pd.get_dummies(scaled.join(texts.loc[:, texts.nunique() < len(table) / 2]), dtype=float)


if __name__ == "__main__":
    run(__doc__, classes, probabilities)
