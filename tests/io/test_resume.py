import errno
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from reference import blobs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gsom
from gsom import SOM, Checkpoint, GsomError, cli, ga
from gsom.io import checkpoint as checkpoint_module

X = blobs(2500, 3)


class Interrupt(gsom.Listener):
    """Stops every run at its `count`th epoch."""

    def __init__(self, count):
        self.count = count

    def start(self, steps, settings):
        self.left = self.count

    def record(self, record):
        self.left -= record.state is not None
        if not self.left:
            raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoint_module, "_SHARE_OF_THE_RUN", 1e9)


@pytest.mark.parametrize(
    "make",
    [
        lambda **local: SOM((12, 12), scale="robust", **local),
        lambda **local: SOM((6, 6), metric="cosine", epochs=5, population=3, **local),
        lambda **local: SOM((6, 6), algorithm="online", epochs=4, **local),
        lambda **local: SOM.published((4, 4), epochs=3, population=2, **local),
        lambda **local: SOM((3, 3), target_error=0.9, max_neurons=100, **local),
    ],
    ids=["default", "epochs", "online", "published", "growth"],
)
def test_a_fit_stopped_after_every_epoch_gives_the_unbroken_map(make, device):
    unbroken, stops = make(device=device).fit(X), 0
    while True:
        try:
            som = make(device=device).fit(X, listeners=[Checkpoint("fit.checkpoint"), Interrupt(1)])
            break
        except KeyboardInterrupt:
            stops += 1
    np.testing.assert_array_equal(som.weights_, unbroken.weights_)
    assert som.history_ == unbroken.history_
    assert len(som.history_) // 2 <= stops < len(som.history_)
    assert not Path("fit.checkpoint").exists()


def stopped(som, rows=X):
    with pytest.raises(KeyboardInterrupt):
        som.fit(rows, listeners=[Checkpoint("fit.checkpoint"), Interrupt(5)])


def test_a_run_with_no_seed_resumes_with_the_one_it_drew():
    stopped(SOM(random_state=None))
    first, again = (
        SOM(random_state=None).fit(X, listeners=[Checkpoint("fit.checkpoint", keep=True)]) for _ in range(2)
    )
    np.testing.assert_array_equal(first.weights_, again.weights_)


def test_the_checkpoint_of_another_run_is_refused_and_kept():
    stopped(SOM((5, 5)))
    before = Path("fit.checkpoint").read_bytes()
    for som, rows, cause in ((SOM((5, 6)), X, "different shape"), (SOM((5, 5)), X + 1, "different data")):
        with pytest.raises(GsomError, match=cause):
            som.fit(rows, listeners=[Checkpoint("fit.checkpoint")])
    assert Path("fit.checkpoint").read_bytes() == before
    with pytest.raises(GsomError, match="not a usable gsom model"):
        gsom.load("fit.checkpoint")


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_real_kills_leave_the_unbroken_map_and_whole_curves():
    np.save("x.npy", blobs(40_000, 8))
    train = ["train", "x.npy", "--shape", "20x20", "--epochs", "60", "--out"]
    assert cli.run([*train, "unbroken.gsom", "--no-log"]) == 0
    path = Path("m.gsom.checkpoint")
    for kill, delay in ((signal.SIGKILL, 0.03), (signal.SIGINT, 0.07), (signal.SIGKILL, 0)):
        written = path.exists() and path.stat().st_mtime_ns
        process = subprocess.Popen(
            [sys.executable, "-m", "gsom", *train, "m.gsom", "--resume"],
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        while process.poll() is None and (path.exists() and path.stat().st_mtime_ns) == written:
            time.sleep(0.002)
        time.sleep(delay)
        process.send_signal(kill)
        assert process.wait(60) in (-9, 130)
    assert not Path("m.gsom").exists()
    assert cli.run([*train, "m.gsom", "--resume"]) == 0
    som, unbroken = gsom.load("m.gsom"), gsom.load("unbroken.gsom")
    np.testing.assert_array_equal(som.weights_, unbroken.weights_)
    (run,) = Path("runs").iterdir()
    points = EventAccumulator(str(run)).Reload().Scalars("quantization_error")
    assert [point.step for point in points] == list(range(1, 61))
    expected = [line["quantization_error"] for line in unbroken.history_]
    assert [point.value for point in points] == pytest.approx(expected)
    assert not path.exists()


def test_a_full_disk_leaves_the_previous_model_whole(monkeypatch, capsys):
    np.save("x.npy", X)
    train = ["train", "x.npy", "--out", "m.gsom", "--no-log"]
    assert cli.run(train) == 0
    before = Path("m.gsom").read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with warnings.catch_warnings(action="always"):
        assert cli.run([*train, "--seed", "1"]) == 1
    assert "No space left" in capsys.readouterr().err
    assert Path("m.gsom").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["m.gsom", "x.npy"]


@pytest.mark.parametrize(
    "run",
    [
        lambda listeners: SOM((6, 6), epochs=9).fit(X, listeners=listeners).weights_,
        lambda listeners: ga.evolve(ga.count_ones, ga.Bits(99), generations=9, listeners=listeners).best,
    ],
    ids=["map", "search"],
)
def test_each_of_two_checkpoints_saves_and_can_stand_in_for_the_other(run):
    both = [Checkpoint("near"), Checkpoint("far")]
    with pytest.raises(KeyboardInterrupt):
        run([*both, Interrupt(6)])
    Path("near").unlink()
    # A run that started afresh would be stopped again.
    np.testing.assert_array_equal(run([*both, Interrupt(6)]), run([]))
    assert not any(Path().iterdir())
