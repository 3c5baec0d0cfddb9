"""Models saved by the release at fb86121 open, and give the answers that they gave then."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gsom

FOLDER = Path(__file__).with_name("version_1")
MAKE = runpy.run_path(str(FOLDER / "make.py"))
NAMES = sorted(path.stem for path in FOLDER.glob("*.gsom"))


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_answers_are_those_of_the_release(name, saved_again, tmp_path):
    model = gsom.load(FOLDER / f"{name}.gsom")
    if saved_again:
        model.save(tmp_path / "again.gsom")
        model = gsom.load(tmp_path / "again.gsom")
    found = MAKE["answers"](model, MAKE["wine"]()[2])
    with np.load(FOLDER / "answers.npz") as saved:
        expected = {key.partition(".")[2]: saved[key] for key in saved if key.startswith(f"{name}.")}
    assert "predict" in expected
    for method, value in expected.items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[method], value, rtol=1e-9, atol=1e-12, err_msg=method)
        else:
            np.testing.assert_array_equal(found[method], value, err_msg=method)
