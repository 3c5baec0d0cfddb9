"""Pictures of a map in matplotlib. Each `plot_` function draws on `ax`, or on a new figure, and returns it.

Map axes are in the units of `Grid.positions`, so points can be laid over them.
"""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from gsom.devices import ignoring_default_device
from gsom.errors import SettingError
from gsom.types import Array, Data, Values
from gsom.views import colours, layers
from gsom.views.drawing import PLAIN, draw, draw_all, new_figure

_MOST_PLANES = 24


@ignoring_default_device
def plot_u_matrix(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Draw each neuron's mean distance to its neighbours. Dark ridges lie between groups.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> plot_u_matrix(gsom.SOM((4, 4)).fit(np.eye(20)), ax=Figure().subplots()).get_title()
        'U-matrix'
    """
    return draw(layers.u_matrix(model), ax)


@ignoring_default_device
def plot_hits(model: BaseEstimator, X: Data[Array] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw how many rows each neuron wins. Grey is none.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        X: `(rows, features)` rows. None stands for the training rows.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> plot_hits(gsom.SOM((4, 4)).fit(np.eye(20)), ax=Figure().subplots()).get_title()
        'Hits'
    """
    return draw(layers.hits(model, X), ax)


@ignoring_default_device
def plot_component(model: BaseEstimator, feature: int | str, *, ax: Axes | None = None) -> Axes:
    """Draw one column over the map, in the input's units. A category shows its likeliest level.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        feature: The column's name or number; or "column=level" for the share of one level.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> som = gsom.SOM((1, 2)).fit({"plan": ["free", "paid", "free", "paid"], "visits": [1, 30, 2, 40]})
        >>> plot_component(som, "plan=free", ax=Figure().subplots()).get_title()
        'plan=free'
    """
    return draw(layers.component(model, feature), ax)


@ignoring_default_device
def plot_clusters(
    model: BaseEstimator, n_clusters: int | None = None, min_size: float | None = None, *,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Draw the clusters of neurons, numbered as `predict_cluster` numbers them.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        n_clusters: How many clusters. None chooses the count.
        min_size: The fewest rows that a cluster may have, as in `SOM.clusters`.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> ax = plot_clusters(gsom.SOM((4, 4)).fit(np.eye(20)), 2, ax=Figure().subplots())
        >>> [name.get_text() for name in ax.texts]
        ['0', '1']
    """
    return draw(layers.clusters(model, n_clusters, min_size), ax)


@ignoring_default_device
def plot_labels(
    model: BaseEstimator, X: Data[Array] | None = None, y: Values | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the commonest label, or a model's own prediction, on each neuron.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        X: `(rows, features)` rows. Without them, a classifier or regressor predicts each neuron's mean row.
        y: `(rows,)` labels. Without them, a classifier or regressor gives its predictions for X.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> X = np.arange(20.0)[:, None]
        >>> ax = plot_labels(gsom.SOM((1, 4)).fit(X), X, X[:, 0] > 9, ax=Figure().subplots())
        >>> [name.get_text() for name in ax.texts]
        ['False', 'True']
    """
    return draw(layers.labels(model, X, y), ax)


@ignoring_default_device
def plot_history(model: BaseEstimator, name: str = "quantization_error", *, ax: Axes | None = None) -> Axes:
    """Draw one figure of `history_` over the epochs, and beside it the same on held-out rows.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        name: The figure's key in `history_`.
        ax: Where to draw. None makes a new figure.

    Returns:
        The axes.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> plot_history(gsom.SOM((4, 4)).fit(np.eye(20)), ax=Figure().subplots()).get_title()
        'Quantization error'
    """
    curves = layers.curves(model, name)
    if not curves:
        raise SettingError(f"the model's history has no {name!r}")
    ax = ax or new_figure(5, 3.5).subplots()
    for (label, points), colour in zip(curves.items(), colours.CURVE_COLOURS, strict=False):
        ax.plot(points[:, 0], points[:, 1], ".-", color=colour, label=label)
    if len(curves) > 1:
        ax.legend(frameon=False)
    ax.set_title(name.replace("_", " ").capitalize(), **PLAIN)
    ax.set_xlabel("epoch")
    ax.set_ylim(bottom=min(0, *(points[:, 1].min() for points in curves.values())))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


@ignoring_default_device
def plot_components(
    model: BaseEstimator, features: Sequence[int | str] | None = None, *, figure: Figure | None = None
) -> Figure:
    """Draw the component planes of several columns.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        features: The columns, as in `plot_component`. None takes all, or the 24 that vary most over the map.
        figure: Where to draw. None makes a new one.

    Returns:
        The figure.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> figure = plot_components(gsom.SOM((4, 4)).fit(np.eye(20)), [0, 5], figure=Figure(layout="tight"))
        >>> [ax.get_title() for ax in figure.axes]
        ['feature 0', 'feature 5']
    """
    if features is None:
        return draw_all(layers.telling_planes(model, _MOST_PLANES), 4, figure)
    return draw_all([layers.component(model, feature) for feature in features], 4, figure)


@ignoring_default_device
def plot_overview(
    model: BaseEstimator, X: Data[Array] | None = None, y: Values | None = None, *,
    figure: Figure | None = None,
) -> Figure:  # fmt: skip
    """Draw the labels if there are any and else the clusters, the U-matrix, and the hits.

    Args:
        model: A fitted `SOM`, or a classifier, regressor or detector.
        X: `(rows, features)` rows. None stands for the training rows.
        y: `(rows,)` labels.
        figure: Where to draw. None makes a new one.

    Returns:
        The figure.

    Examples:
        >>> import gsom
        >>> import numpy as np
        >>> figure = plot_overview(gsom.SOM((4, 4)).fit(np.eye(20)), figure=Figure(layout="tight"))
        >>> [ax.get_title() for ax in figure.axes]
        ['Clusters', 'U-matrix', 'Hits']
    """
    labelled = y is not None or layers.has_labels(model)
    first = layers.labels(model, X, y) if labelled else layers.clusters(model)
    return draw_all([first, layers.u_matrix(model), layers.hits(model, X)], 3, figure)
