"""No kernel is trusted before its check, and none runs twice."""

import re
from pathlib import Path

import numpy as np
import pytest
import reference
import torch

import gsom
from gsom.cli import run
from gsom.errors import SettingError
from gsom.kernels import backends, checking, diagnosis
from gsom.kernels.online import numba_backend as row_loop
from gsom.kernels.postponing import allowance
from gsom.kernels.search import numba_backend, torch_backend

X = reference.blobs(60, 3)
NEAREST = reference.distances(X, X[:9]).argmin(1)


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Starts with nothing on disk. Calling it forgets what a process knows."""
    monkeypatch.delenv("GSOM_BACKEND", raising=False)
    monkeypatch.setattr(checking, "checks_folder", lambda: tmp_path)

    def forget():
        monkeypatch.setattr(backends, "_verdicts", {})
        monkeypatch.setattr(backends, "_warned", set())

    forget()
    return forget


def predict(rows=X):
    return gsom.SOM.from_weights(X[:9], (3, 3), device="cpu").predict(rows)


def spy(monkeypatch, after=lambda rows, match: None):
    """The numbers of rows that the compiled search is given from now on."""
    calls = []

    def search(rows, *rest):
        calls.append(len(rows))
        after(rows, match := torch_backend.search(rows, *rest))
        return match

    monkeypatch.setattr(numba_backend, "search", search)
    return calls


def off_by_one_in_float64(rows, match):
    match.neuron[-1] += rows.dtype == torch.float64


def refuse(*_):
    raise RuntimeError("no compiler")


def test_a_check_runs_once_and_is_remembered_on_disk(new_process, monkeypatch):
    calls = spy(monkeypatch)
    predict(), predict(), new_process(), predict()
    assert calls == [37, 60, 60, 60]


def test_a_variant_that_disagrees_is_never_used_and_the_others_still_are(new_process, monkeypatch):
    calls = spy(monkeypatch, off_by_one_in_float64)
    for _ in range(2):
        new_process()
        with pytest.warns(RuntimeWarning, match="disagrees") as told:
            np.testing.assert_array_equal([predict(), predict()], [NEAREST] * 2)
        assert len(told) == 1
    assert calls == [37]
    predict(X.astype(np.float32))
    assert calls == [37, 37, 60]


def test_a_kernel_that_cannot_build_is_tried_again_by_the_next_process(new_process, monkeypatch):
    calls = spy(monkeypatch, refuse)
    with pytest.warns(RuntimeWarning, match="no compiler"):
        np.testing.assert_array_equal(predict(), NEAREST)
    new_process()
    monkeypatch.setenv("GSOM_BACKEND", "numba")
    with pytest.raises(SettingError, match="no compiler"):
        predict()
    assert calls == [37, 37]


def test_an_error_after_the_check_is_raised_and_no_epoch_is_applied_twice(new_process, monkeypatch):
    som, train = gsom.SOM((2, 2), algorithm="online", epochs=1, device="cpu"), row_loop.train
    expected = som.fit(X).weights_
    monkeypatch.setattr(row_loop, "train", lambda *arguments: (train(*arguments), refuse()))
    with pytest.raises(RuntimeError, match="no compiler"):
        som.fit(X)
    monkeypatch.setattr(row_loop, "train", train)
    np.testing.assert_array_equal(som.fit(X).weights_, expected)


def test_checks_need_no_folder(new_process, monkeypatch):
    monkeypatch.setattr(checking, "checks_folder", lambda: None)
    np.testing.assert_array_equal(predict(), NEAREST)


def test_only_a_family_runs_its_kernels_and_each_has_a_check():
    package, called = Path(gsom.__file__).parent, set()
    for file in package.rglob("*.py"):
        text = file.read_text("utf-8")
        assert "njit(" not in text or file.name == "numba_tools.py", file
        if package / "kernels" not in file.parents:
            assert not re.search(r"^ *(from|import) gsom\.kernels.*backend", text, re.MULTILINE), file
        called |= set(re.findall(r'run\(\s*"(\w+)",\s*"(\w+)"', text))
    assert {family for family, _ in called} <= set(diagnosis.FAMILIES)
    assert all(function in backends.checks_of(family) for family, function in called)


def test_doctor_passes_every_family_on_every_device(new_process, cuda, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert run(["doctor"]) == 0
    said = capsys.readouterr().out
    assert f"torch {torch.__version__}" in said
    assert re.findall(r"search +(\w+)", said) == ["numba", "triton"]
    assert said.count("checks passed") == 2 * len(diagnosis.FAMILIES) - 1
    assert said.count("answers   equal to float64") == said.count("rows a second") == 2


def test_doctor_times_the_kernels_and_not_their_definitions(monkeypatch):
    monkeypatch.setattr(diagnosis, "FAMILIES", ("search",))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(allowance, "seconds", 60.0)
    monkeypatch.setattr(allowance, "spend_on", lambda *_: pytest.fail("a definition was timed"))
    assert run(["doctor"]) == 0


@pytest.mark.filterwarnings("ignore:gsom cannot use its")
@pytest.mark.parametrize(
    ("fault", "status", "words"), [(off_by_one_in_float64, 1, "disagrees"), (refuse, 0, "no compiler")]
)
def test_doctor_fails_only_for_a_wrong_result(new_process, monkeypatch, capsys, fault, status, words):
    monkeypatch.setattr(diagnosis, "FAMILIES", ("search",))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    spy(monkeypatch, fault)
    assert run(["doctor"]) == status
    assert words in capsys.readouterr().out


def test_a_small_job_may_end_before_a_kernel_is_loaded(new_process, monkeypatch):
    calls = spy(monkeypatch)
    monkeypatch.setattr(allowance, "seconds", 60.0)
    np.testing.assert_array_equal(predict(), NEAREST)
    assert not calls
    predict(np.tile(X, (1000, 1)))
    predict()
    assert calls[-1] == len(X)
    allowance.seconds = 1e-9
    predict(X[:2]), predict(X[:3])
    assert calls[-2:] == [len(X), 3]
