import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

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
        monkeypatch.setattr("gsom.views.tensorboard._THIS_PROGRAM", "0")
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
    np.testing.assert_array_equal(logged, drawn)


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
