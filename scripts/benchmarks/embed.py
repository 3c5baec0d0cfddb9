"""`SOM.embed` beside umap-learn: time, trustworthiness, global order, and accuracy in the plane.

Trustworthiness is of 10 neighbours among 2,000 rows. Order is the rank correlation of the distances among
600 rows. Accuracy is that of 10 nearest neighbours in the plane, on a quarter of the rows. Times are warm
CPU seconds on one thread. UMAP is slow, so `--cache` keeps its results between runs.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

import gsom
from benchmarks._common import geometric_mean, load_set, parser, print_header, print_machine, print_row
from benchmarks._synthetic import curved_clusters

SETS = ("digits", "segment", "satellite", "mnist_5k", "letter", "embeddings")
PICTURED = ("digits", "satellite", "embeddings")
LAYOUTS = ("grid", "free")
METHODS = (*LAYOUTS, "UMAP", "grid, sides doubled")


def load(name: str, data: Path, embeddings: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and embeddings keep their common unit; other columns are standardised."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    elif name in ("mnist_5k", "embeddings"):
        with np.load(embeddings if embeddings and name == "embeddings" else data / f"{name}.npz") as file:
            X, y = file["X"], file["y"]
    else:
        return load_set(data, name)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order].astype(np.float32), y[order]


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def by_umap(name: str, X: np.ndarray, folder: Path | None) -> tuple[np.ndarray, float]:
    if folder and (kept := folder / f"umap_{name}.npz").exists():
        with np.load(kept) as file:
            return file["places"], float(file["seconds"])
    from umap import UMAP

    UMAP(n_epochs=11, n_jobs=1).fit(X[:5000])  # compiles the route that such a table takes
    places, seconds = timed(lambda: UMAP(n_jobs=1).fit_transform(X))
    if folder:
        np.savez(kept, places=places, seconds=seconds)
    return places, seconds


def by_gsom(X: np.ndarray, layout: str, repeats: int = 3, larger: int = 1) -> tuple[np.ndarray, float]:
    """With sides that are `larger` times the default's."""
    som = gsom.SOM(random_state=0, device="cpu")
    if larger > 1:
        som.set_params(shape=tuple(larger * side for side in som.fit(X).shape_))
    runs = [timed(lambda: som.fit(X).embed(X, layout)) for _ in range(repeats)]
    return min(runs, key=lambda run: run[1])


def scores(X: np.ndarray, y: np.ndarray, places: np.ndarray) -> list[float]:
    known = 3 * len(X) // 4
    return [
        trustworthiness(X[:2000], places[:2000], n_neighbors=10),
        spearmanr(pdist(X[:600]), pdist(places[:600])).statistic,
        KNeighborsClassifier(10).fit(places[:known], y[:known]).score(places[known:], y[known:]),
    ]


def draw(pictures: dict[str, tuple[np.ndarray, list[np.ndarray]]], path: Path) -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    from gsom.views.colours import label_colours

    figure = Figure((9.6, 2.9 * len(pictures)), layout="constrained")
    for axes, (name, (y, found)) in zip(
        figure.subplots(len(pictures), 3, squeeze=False), pictures.items(), strict=True
    ):
        classes, codes = np.unique(y, return_inverse=True)
        colours = np.array(label_colours(len(classes)))[codes]
        for ax, method, places in zip(axes, METHODS, found, strict=False):
            ax.scatter(*places.T, s=min(5, 12_000 / len(y)), c=colours, linewidths=0)
            ax.set(title=f"{name}: {method}", aspect="equal")
            ax.set_axis_off()
    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(64).save(path, optimize=True)


def large_tables(folder: Path | None) -> Iterator[tuple[str, float, float]]:
    """UMAP's time on 50,000 rows is scaled up in proportion, which flatters it."""
    X = curved_clusters(1_000_000, 32, "cpu").numpy()
    theirs = by_umap("curved", X[:50_000], folder)[1] * len(X) / 50_000
    for layout in LAYOUTS:
        yield layout, by_gsom(X, layout, 2)[1], theirs


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--sets", nargs="*", default=SETS)
    options.add_argument("--embeddings", type=Path, help="a file of sentence embeddings, with X and y")
    options.add_argument("--cache", type=Path, help="a folder for UMAP's results")
    options.add_argument("--picture", type=Path, help="a PNG file for the pictures")
    options.add_argument("--million", action="store_true", help="also time a million rows")
    given = options.parse_args()
    torch.set_num_threads(1)
    print_machine("cpu")
    print_header("set", "method", "seconds", "times as fast", "trustworthiness", "order", "accuracy")
    pictures, results = {}, []
    for name in (name for name in given.sets if name != "embeddings" or given.embeddings):
        X, y = load(name, given.data, given.embeddings)
        theirs = by_umap(name, X, given.cache)
        found = [*(by_gsom(X, layout) for layout in LAYOUTS), theirs, by_gsom(X, "grid", 2, larger=2)]
        results.append([[seconds, theirs[1] / seconds, *scores(X, y, at)] for at, seconds in found])
        for method, figures in zip(METHODS, results[-1], strict=True):
            print_row(name, method, *(f"{figure:.3g}" for figure in figures))
        pictures[name] = y, [places for places, _ in found[:3]]
    for method, figures in zip(METHODS, zip(*results, strict=True), strict=False):
        _, ratios, *rest = np.transpose(figures)
        print_row("mean", method, "", f"{geometric_mean(ratios):.3g}", *(f"{x.mean():.3f}" for x in rest))
    if given.picture:
        draw({name: pictures[name] for name in PICTURED if name in pictures}, given.picture)
    for layout, ours, theirs in large_tables(given.cache) if given.million else ():
        print_row("1,000,000 x 32", layout, ours, theirs / ours, "", "", "")


if __name__ == "__main__":
    main()
