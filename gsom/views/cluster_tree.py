"""A picture of the tree from which a map's clusters are cut."""

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list
from sklearn.base import BaseEstimator

from gsom.devices import ignoring_default_device
from gsom.views import layers
from gsom.views.colours import cluster_colours

_PAST_THE_CUT, _MOST_BRANCHES = 5, 40
_BORDER, _NO_BORDER = "#222222", "#aaaaaa"


@ignoring_default_device
def plot_cluster_tree(
    model: BaseEstimator,
    n_clusters: int | None = None,
    min_size: float | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of the tree, with the evidence for a border at each join. Above 0 speaks for one.

    A dashed line marks the count. Each branch shows its rows, and the cluster that has most of them.

    Args:
        model: A fitted `SOM`, or an estimator that holds one.
        n_clusters: How many clusters. None chooses the count.
        min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> from matplotlib.figure import Figure
        >>> from sklearn.datasets import make_blobs
        >>> som = gsom.SOM().fit(make_blobs(600, 5, centers=4, random_state=0)[0])
        >>> plot_cluster_tree(som, ax=Figure().subplots()).get_title()
        'Cluster tree: 4 chosen'
    """
    som = layers.map_of(model)
    tree, cluster = som.cluster_tree(min_size), som.clusters(n_clusters, min_size)
    count = int(cluster.max()) + 1
    shown = min(count + _PAST_THE_CUT, _MOST_BRANCHES, tree.most)
    linkage, branch = tree.linkage(shown), tree.cut(shown)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(7, 1.5 + 0.25 * shown), layout="constrained").subplots()
    order = leaves_list(linkage) if shown > 1 else np.zeros(1, np.int64)
    x, y = [shown + 0.5] * shown, order.argsort().tolist()
    for left, pair, evidence in zip(
        range(shown - 1, 0, -1), linkage[:, :2].astype(int), tree.borders[len(cluster) - shown :], strict=True
    ):
        (x0, y0), (x1, y1) = ((x[node], y[node]) for node in pair)
        colour = _BORDER if evidence > 0 else _NO_BORDER
        x.append(left + 1)
        y.append((y0 + y1) / 2)
        ax.plot([x0, x[-1], x[-1], x1], [y0, y0, y1, y1], color=colour, linewidth=1.2)
        ax.annotate(
            f"{evidence:.1f}",
            (x[-1], y[-1]),
            (-3, 2),
            textcoords="offset points",
            ha="right",
            size=8,
            color=colour,
        )
    main = [int(np.bincount(cluster, tree.mass * (branch == each)).argmax()) for each in order]
    rows = np.bincount(branch, som.hits_)[order]
    colours = [cluster_colours(number + 1)[number] for number in main]
    ax.scatter(x[:shown], range(shown), c=colours, zorder=3)
    ax.set_yticks(
        range(shown), [f"{number}: {size:,.0f} rows" for number, size in zip(main, rows, strict=True)]
    )
    if count <= shown:
        ax.axvline(count + 0.25, color="#d55e00", linestyle="--", linewidth=1)
    ax.set(xlim=(0.8, shown + 0.8), xlabel="clusters, once the join is undone")
    ax.set_xticks(range(1, shown + 1, 1 + shown // 20))
    ax.set_title(f"Cluster tree: {tree.n_clusters} chosen")
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "left", "right"]].set_visible(False)
    return ax
