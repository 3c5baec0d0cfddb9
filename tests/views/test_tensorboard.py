import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.ImageColor import getrgb
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams
from torch.utils.tensorboard import SummaryWriter

import gsom
from gsom.callbacks import MapPicture, Record, listening
from gsom.grid import Grid
from gsom.views import ProgressBar, TensorBoard, raster

GRID = Grid(4, 7, "hexagonal")
PICTURE = MapPicture(GRID, torch.arange(28.0), torch.arange(28) % 3)


def read(folder):
    return EventAccumulator(str(folder), size_guidance={"images": 0}).Reload()


def points(folder, tag):
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]


def log(folder, steps, value, settings=None):
    with listening([TensorBoard(folder)], len(steps), settings or {}) as tell:
        for step in steps:
            tell(Record(step, {"a/b": value}, lambda: PICTURE, last=step == steps[-1]))


def test_points_can_be_read_while_the_run_goes_on(tmp_path):
    with listening([TensorBoard(tmp_path)], None, {}) as tell:
        for step in (1, 2):
            tell(Record(step, {"loss": 1 / step}))
            assert points(tmp_path, "loss") == [(1, 1.0), (2, 0.5)][:step]


@pytest.mark.parametrize("same_program", [True, False])
def test_starting_again_replaces_the_later_points(tmp_path, monkeypatch, same_program):
    log(tmp_path, range(1, 6), 1.0)
    if not same_program:
        monkeypatch.setattr("gsom.views.event_file._THIS_PROGRAM", "0")
    log(tmp_path, range(3, 5), 2.0)
    log(tmp_path, [5], 3.0)
    assert points(tmp_path, "a/b") == [(1, 1.0), (2, 1.0), (3, 2.0), (4, 2.0), (5, 3.0)]
    assert len(list(tmp_path.iterdir())) == (1 if same_program else 2)


def test_pictures_are_rationed_but_the_last_is_the_plots_own(tmp_path, monkeypatch):
    monkeypatch.setattr("gsom.views.tensorboard._PICTURE_SHARE", 1e-9)
    log(tmp_path, range(1, 31), 1.0)
    images = read(tmp_path).Images("u_matrix")
    assert [image.step for image in images] == [1, 30]
    logged = Image.open(io.BytesIO(images[-1].encoded_image_string)).convert("RGBA")
    drawn = raster.paint(raster.u_matrix_layer(GRID, PICTURE.u_matrix), 400).convert("RGBA")
    logged, drawn = np.array(logged), np.array(drawn)
    inside = drawn[..., 3] > 0
    np.testing.assert_array_equal(logged[: len(drawn)][inside], drawn[inside])
    bar = logged[len(drawn) + 8]
    assert [tuple(bar[end, :3]) for end in (0, -1)] == [getrgb(raster.DISTANCE_RAMP[end]) for end in (0, -1)]


def test_settings_are_shown_as_code_not_markup(tmp_path):
    log(tmp_path, [1], 1.0, {"name": "<b>*x*", "init": np.zeros((900, 50))})
    text = read(tmp_path).Tensors("settings")[0].tensor_proto.string_val[0].decode()
    assert "name = '<b>*x*'" in text
    assert all(line.startswith("    ") for line in text.splitlines())
    assert len(text) < 1000


def test_the_last_point_of_a_fit_is_the_maps_true_figure(tmp_path):
    X = np.random.default_rng(0).normal(size=(30_000, 4))
    som = gsom.SOM((8, 9), log_dir=tmp_path, random_state=0).fit(X)
    for tag in ("quantization_error", "topographic_error", "dead_neurons"):
        steps, values = zip(*points(tmp_path, tag), strict=True)
        assert list(steps) == [epoch["epoch"] for epoch in som.history_]
        assert values[-1] == pytest.approx(getattr(som, tag)(X), rel=1e-4, abs=1e-4)
    run = read(tmp_path)
    assert any(tag.startswith("schedule/") for tag in run.Tags()["scalars"])
    assert run.Images("hits")[-1].step == run.Images("u_matrix")[-1].step == steps[-1]


def test_the_bar_ends_full_on_standard_error_and_obeys_no_markup(capsys):
    with listening([ProgressBar("[red]Go")], 10, {}) as tell:
        tell(Record(1, {"quantization_error": 9.0}))
        tell(Record(2, {"quantization_error": 0.25, "schedule/sigma": 3.0, "[/x": 1.0}, last=True))
    out, error = capsys.readouterr()
    assert out == ""
    assert all(part in error for part in ("[red]Go", "2/2", "QE 0.25"))
    assert "sigma" not in error


def test_listeners_can_be_used_again_and_pickled(tmp_path):
    listeners = [TensorBoard(tmp_path), ProgressBar()]
    for step in (1, 2):
        with listening(listeners, 1, {}) as tell:
            tell(Record(step, {"loss": 1.0}))
        listeners = pickle.loads(pickle.dumps(listeners))
    assert len(points(tmp_path, "loss")) == 2


ROWS = np.random.default_rng(0).normal(size=(600, 3)) + 8 * np.eye(3)[np.arange(600) % 3]


@pytest.mark.parametrize("way", ["log_dir", "folder and step", "writer", "before the writer"])
def test_the_points_of_the_users_own_loop_all_stay(tmp_path, way):
    """Read by the loader that `tensorboard --load_fast=false` uses, as it goes and at the end."""
    if way == "before the writer":
        gsom.SOM((3, 3), log_dir=tmp_path).fit(ROWS)
    live = plugin_event_accumulator.EventAccumulator(str(tmp_path))
    with SummaryWriter(tmp_path) as writer:
        for epoch in range(4):
            writer.add_scalar("loss", 1.0, epoch)
            writer.flush()
            ours = {"writer": (writer, "map", epoch), "folder and step": (tmp_path, "map", epoch)}
            som = gsom.SOM((3, 3)).fit(ROWS + epoch, listeners=[TensorBoard(*ours.get(way, [tmp_path]))])
            live.Reload()
    for loader in (live, plugin_event_accumulator.EventAccumulator(str(tmp_path))):
        assert [point.step for point in loader.Reload().Tensors("loss")] == [0, 1, 2, 3]
    if way in ours:
        run = read(tmp_path if way == "writer" else tmp_path / "gsom")
        logged = run.Scalars("map/quantization_error")
        assert [point.step for point in logged] == [0, 1, 2, 3]
        assert logged[-1].value == pytest.approx(som.quantization_error(ROWS + 3), rel=1e-4)
        assert [image.step for image in run.Images("map/map_clusters")] == [0, 1, 2, 3]


def test_runs_can_be_ranked_by_their_held_out_figures(tmp_path):
    som = gsom.SOM((4, 5), sigma=2.5, log_dir=tmp_path).fit(ROWS[::2], validation_data=ROWS[1::2])
    run = plugin_event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    content = run.PluginTagToContent("hparams")
    table = hparams.parse_experiment_plugin_data(content[hparams.EXPERIMENT_TAG])
    line = hparams.parse_session_start_info_plugin_data(content[hparams.SESSION_START_INFO_TAG]).hparams
    assert {column.name for column in table.hparam_infos if column.differs} > {"shape", "sigma"}
    assert (line["shape"].string_value, line["sigma"].number_value) == ("(4, 5)", 2.5)
    figures = {metric.name.tag: points(tmp_path, metric.name.tag)[-1][1] for metric in table.metric_infos}
    assert figures == pytest.approx({f"validation/{name}": value for name, value in som.validation_.items()})
    groups = sorted({tag.partition("/")[0] for tag in run.Tags()["tensors"] if tag[0] != "_"})
    assert groups[:2] == ["dead_neurons", "fit"]  # the two that the page opens
    assert points(tmp_path, "fit/quantization_error") == points(tmp_path, "quantization_error")


def test_the_projector_has_each_neuron_with_its_cluster_and_label(tmp_path):
    som, names = gsom.SOM((4, 5), scale="standard").fit(ROWS), np.array(["a\tb", "c\nd", "e"])
    TensorBoard(tmp_path).log(som, ROWS, names[np.arange(600) % 3])
    header, *lines = (line.split("\t") for line in (tmp_path / "gsom_labels.tsv").read_text().splitlines())
    columns = dict(zip(header, zip(*lines, strict=True), strict=True))
    assert list(map(int, columns["cluster"])) == som.clusters().tolist()
    assert [columns["label"][neuron] for neuron in som.predict(ROWS[:3])] == ["a b", "c d", "e"]
    scaled = som.weights_ / som.spread_
    np.testing.assert_allclose(np.loadtxt(tmp_path / "gsom_neurons.tsv"), scaled - scaled.mean(0), atol=1e-3)
