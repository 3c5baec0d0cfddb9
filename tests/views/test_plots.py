import io

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from PIL import ImageColor
from sklearn.datasets import load_digits, load_iris

import gsom
from gsom import views
from gsom.errors import GsomError
from gsom.grid import Grid
from gsom.views import colours, layers, raster

X, Y = load_iris(return_X_y=True)
NAMES = ["cost in $ or $_", "a/b", "<script>", r"\frac"]


@pytest.fixture(scope="module")
def som():
    return gsom.SOM((7, 11), topology="hexagonal", scale="standard").fit(pd.DataFrame(X, columns=NAMES))


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
@pytest.mark.parametrize("shape", [(7, 11), (1, 5), (5, 1), (1, 1)])
def test_each_pixel_belongs_to_the_nearest_neuron_and_cells_are_whole(shape, topology):
    grid = Grid(*shape, topology)
    neurons = raster.neuron_of_each_pixel(grid, 300)
    left, right, top, bottom = raster.bounds(grid)
    row, col = np.nonzero(neurons < grid.size)
    height, width = neurons.shape
    points = np.c_[left + (col + 0.5) / width * (right - left), top + (row + 0.5) / height * (bottom - top)]
    distance = np.linalg.norm(points[:, None] - grid.positions().numpy(), axis=2)
    np.testing.assert_allclose(
        distance[np.arange(len(distance)), neurons[row, col]], distance.min(1), atol=1e-9
    )
    areas = np.bincount(neurons[row, col]) * (right - left) * (bottom - top) / neurons.size
    np.testing.assert_allclose(areas, [3**0.5 / 2 if grid.hexagonal else 1] * grid.size, rtol=0.03)
    assert distance.min(1).max() <= (3**-0.5 if grid.hexagonal else 2**-0.5)


@pytest.mark.parametrize("ramp", [colours.DISTANCE_RAMP, colours.COUNT_RAMP, colours.VALUE_RAMP])
def test_ramps_keep_their_order_without_colour(ramp):
    image = raster.paint(raster.amount_layer("", Grid(1, 32), np.arange(32), ramp), 1)
    steps = np.diff(np.asarray(image.convert("L"), int)[0])
    assert (steps > 0).all() or (steps < 0).all()


def colour_at(ax, grid, neuron):
    image = ax.images[0]
    left, right, bottom, top = image.get_extent()
    (x, y), (height, width, _) = grid.positions()[neuron].tolist(), image.get_array().shape
    return tuple(
        image.get_array()[
            int((y - top) / (bottom - top) * height), int((x - left) / (right - left) * width), :3
        ]
    )


def test_a_plane_is_in_the_users_units_and_the_right_way_round(som):
    ax, values = Figure().subplots(), som.weights_[:, 2]
    assert views.plot_component(som, "<script>", ax=ax) is ax
    assert ax.figure.axes[1].get_ylim() == pytest.approx((values.min(), values.max()))
    assert colour_at(ax, som.grid_, values.argmin()) == ImageColor.getrgb(colours.VALUE_RAMP[0])
    assert colour_at(ax, som.grid_, values.argmax()) == ImageColor.getrgb(colours.VALUE_RAMP[-1])


def test_labels_are_each_neurons_commonest_and_hits_are_counted():
    som = gsom.SOM.from_weights(np.array([[0.0], [10.0], [20.0]]), shape=(1, 3))
    rows, labels = np.array([[0], [1], [2], [19], [np.nan]]), ["b", "a", "b", "c", "a"]
    layer = layers.labels(som, rows, labels)
    assert [None if np.isnan(value) else layer.names[int(value)] for value in layer.values] == [
        "b",
        None,
        "c",
    ]
    ax = views.plot_hits(som, rows, ax=Figure().subplots())
    assert colour_at(ax, som.grid_, 1) == ImageColor.getrgb(colours.NO_VALUE_COLOUR)
    np.testing.assert_array_equal(layers.hits(som, rows).values, [3, np.nan, 1])


def test_users_text_is_drawn_as_it_is(som):
    frame, labels = pd.DataFrame(X, columns=NAMES), np.array(["$x^$", "_b", "c"])[Y]
    planes = views.plot_components(som, figure=Figure(dpi=20, layout="tight"))
    overview = views.plot_overview(som, frame, labels, figure=Figure(dpi=20, layout="tight"))
    for figure in (planes, overview):
        figure.savefig(io.BytesIO())
    assert [ax.get_title() for ax in planes.axes] == NAMES
    assert {text.get_text() for text in overview.axes[0].texts} == set(labels)


def test_clusters_and_curves_show_the_models_own_figures(som):
    ax = views.plot_clusters(som, 3, ax=Figure().subplots())
    positions = som.grid_.positions().tolist()
    named = {text.get_text(): som.clusters(3)[positions.index([*text.get_position()])] for text in ax.texts}
    assert named == {"0": 0, "1": 1, "2": 2}
    curve = views.plot_history(som, "topographic_error", ax=Figure().subplots()).lines[0]
    assert list(curve.get_ydata()) == [epoch["topographic_error"] for epoch in som.history_]


@pytest.mark.parametrize(("kind", "title"), [("SOMClassifier", "Labels"), ("SOMRegressor", "Values")])
def test_estimators_that_hold_a_map_are_drawn_too(kind, title):
    figure = views.plot_overview(getattr(gsom, kind)(shape=(4, 5)).fit(X, Y), figure=Figure(layout="tight"))
    assert [ax.get_title() for ax in figure.axes] == [title, "U-matrix", "Hits"]


def test_what_cannot_be_drawn_is_named(som):
    for draw, message in [
        (lambda: views.plot_component(som, "size"), "no feature 'size'"),
        (lambda: views.plot_component(som, 4), "from 0 to 3"),
        (lambda: views.plot_labels(som), "both X and y"),
        (lambda: views.plot_history(som, "loss"), "no 'loss'"),
    ]:
        with pytest.raises(GsomError, match=message):
            draw()


def test_a_classifiers_labels_are_what_it_predicts():
    noisy = np.where(np.random.default_rng(0).random(150) < 0.3, 0, Y)
    model = gsom.SOMClassifier((4, 4), random_state=0).fit(X, noisy)
    commonest = pd.Series(model.predict(X)).groupby(model.som_.predict(X)).agg(lambda own: own.mode()[0])
    layer = layers.labels(model, X)
    assert [int(layer.names[int(place)]) for place in layer.values[commonest.index]] == commonest.tolist()


def test_every_group_has_its_own_colour_and_no_colour_has_two_meanings():
    assert len({*colours.cluster_colours(100), *colours.label_colours(100)}) == 200


def test_outliers_do_not_take_over_a_scale_but_a_second_mode_stays():
    weights = np.random.default_rng(0).normal(size=(12, 12, 2))
    plain = layers.u_matrix(gsom.SOM.from_weights(weights))
    weights[[2, 9], [3, 8]] = 1e4
    wild = layers.u_matrix(gsom.SOM.from_weights(weights))
    assert wild.limits[1] < 2 * plain.limits[1]
    assert wild.clipped == (False, True)
    values = np.r_[np.linspace(0, 1, 90), np.full(10, 50)]
    assert colours.scale_limits(values, np.ones(100)) == (0, 50)
    assert colours.scale_limits(values, np.where(values > 1, 0.01, 1))[1] < 2


def test_nearly_constant_pixels_are_not_among_those_that_vary_most():
    pixels = load_digits().data
    som = gsom.SOM((10, 10), scale="standard", random_state=0).fit(pixels)
    chosen = [int(layer.title.split()[1]) for layer in layers.telling_planes(som, 24)]
    assert (pixels[:, chosen] > 0).mean(0).min() > 0.3


def test_planes_speak_of_columns_and_their_levels():
    table = {"kind": np.array(["a", "b", "c"])[Y], "wide": X[:, 1] > 3, "length": X[:, 2]}
    table["day"] = np.datetime64("2024-01-01") + 100 * Y + np.arange(150) % 7
    som = gsom.SOM((4, 5), random_state=0).fit(table)
    figure = views.plot_components(som, figure=Figure(dpi=20, layout="tight"))
    figure.savefig(io.BytesIO())
    assert [ax.get_title() for ax in figure.axes] == ["kind", "wide=True", "length", "day"]
    kind, bmus = layers.component(som, "kind"), som.predict(table)
    assert np.mean(np.array(kind.names)[kind.values.astype(int)][bmus] == table["kind"]) > 0.95
    assert layers.component(som, "kind=b").values[bmus[Y == 1]].mean() > 0.8


def test_rows_are_drawn_where_they_are_embedded(som):
    frame, labels = pd.DataFrame(X, columns=NAMES), np.array(["$x^$", "_b", "c"])[Y]
    ax = views.plot_embedding(som, frame, labels, "free", ax=Figure(dpi=20).subplots())
    ax.figure.savefig(io.BytesIO())
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), som.embed(frame, "free"))
    assert [text.get_text() for text in ax.get_legend().texts] == ["$x^$", "_b", "c"]
    ax = views.plot_embedding(som, frame, X[:, 0], ax=Figure().subplots())
    np.testing.assert_array_equal(ax.collections[0].get_array(), X[:, 0])


def test_each_neuron_is_its_own_image_or_curve():
    fields = np.random.default_rng(0).normal(size=(60, 5, 6))
    fields[:, 0, 0] = np.nan  # land
    som = gsom.SOM((2, 3), random_state=0).fit(fields)
    sheet = views.plot_neurons(som, ax=Figure().subplots()).images[0].get_array()
    tile, weights = sheet[7:12, 15:21], som.weights_[5]
    assert (tile[..., 3] == 0).tolist() == np.isnan(weights).tolist()
    assert (
        np.corrcoef(tile[..., 1].ravel()[1:], weights.ravel()[1:])[0, 1] > 0.98
    )  # green rises along the ramp
    ramps = gsom.SOM.from_weights(np.array([[[0.0, 1, 2], [2, 1, 0]]]))
    rising, falling = views.plot_neurons(ramps, ax=Figure().subplots()).collections[0].get_segments()
    np.testing.assert_allclose([rising[:, 1], falling[:, 1]], [[0.4, 0, -0.4], [-0.4, 0, 0.4]], atol=1e-9)


def test_a_default_device_changes_nothing():
    som = gsom.SOM((2, 3)).fit(X)
    with torch.device("meta"):  # like CUDA, a device on which a tensor made for the CPU would be of no use
        bins = views.plot_hits(som, X, ax=Figure().subplots()).images[0].get_array()
        views.plot_cluster_tree(som, ax=Figure().subplots())
        assert "150 rows" in views.explorer(som, X).html
    np.testing.assert_array_equal(bins, views.plot_hits(som, X, ax=Figure().subplots()).images[0].get_array())
