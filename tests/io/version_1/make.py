"""Wrote the files of this folder, with gsom at commit fb86121. `answers` is also what the test asks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

import gsom

HERE = Path(__file__).parent
METHODS = ("predict", "predict_proba", "transform", "score_samples", "typicality", "impute")


def wine():
    """Some rows to train on, their classes, and other rows, some with missing values."""
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[:, [0, 1, 4, 6, 12]]
    unseen = X[1::8].copy()
    unseen.iloc[::3, 1] = np.nan
    return X[::2], y[::2].to_numpy(), unseen


def answers(model, rows):
    found = {name: np.asarray(getattr(model, name)(rows)) for name in METHODS if hasattr(model, name)}
    found = {name: value.astype(str) if value.dtype == object else value for name, value in found.items()}
    if hasattr(model, "explain"):
        found["explain"] = np.array(["; ".join(names) for names in model.explain(rows)])
    return found


if __name__ == "__main__":
    X, y, unseen = wine()
    names, small = np.array(["barolo", "grignolino", "barbera"])[y], {"shape": (4, 4)}
    models = {
        "som": gsom.SOM((3, 4), topology="hexagonal", scale="standard").fit(X),
        "cosine": gsom.SOM(**small, metric="cosine", feature_weights={"alcohol": 2}).fit(X),
        "published": gsom.SOM.published((4, 4), 3).fit(X),
        "classifier": gsom.SOMClassifier(**small).fit(X, names),
        "regressor": gsom.SOMRegressor(**small, scale="robust").fit(X, np.c_[y, X.alcohol]),
        "detector": gsom.SOMAnomalyDetector(**small).fit(X),
        "per_neuron": gsom.SOMAnomalyDetector(**small, per_neuron=True).fit(X),
        "c_means": gsom.FuzzyCMeans(3).fit(X),
        "evolving": gsom.EvolvingFuzzyKohonen(scale="standard").fit(X),
    }
    for name, model in models.items():
        model.save(HERE / f"{name}.gsom")
    table = HERE / "wine.csv"
    X.assign(wine=names, cellar=np.where(y % 2, "north", "south")).to_csv(table, index=False)
    for line in (
        "train wine.csv --label wine --shape 4x4 --out command.gsom --no-log",
        "stream wine.csv --state stream.gsom --no-log",
    ):
        subprocess.run([sys.executable, "-m", "gsom", *line.split()], cwd=HERE, check=True)
    found = {path.stem: answers(gsom.load(path), unseen) for path in HERE.glob("*.gsom")}
    np.savez_compressed(
        HERE / "answers.npz",
        **{f"{name}.{key}": found[name][key] for name in found for key in found[name]},
    )
