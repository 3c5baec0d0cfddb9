"""What `help()`, mypy and an editor show of the public names."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import gsom
from gsom.maps.train.settings import MapOptions, MapSettings

ROOT = Path(__file__).parents[1]


def public(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from public(thing)
        elif callable(thing):
            yield f"{module.__name__}.{name}", thing


def methods(kind):
    for name, method in inspect.getmembers(kind, callable):
        ours = (getattr(method, "__module__", None) or "").startswith("gsom")
        if ours and not name.startswith("_"):
            yield name, method


def undocumented(thing):
    text = inspect.getdoc(thing) or ""
    names = [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]
    absent = [
        name for name in names if not re.search(rf"^ +\**(\w+, )*{name}(, \w+)*: \S", text, re.MULTILINE)
    ]
    return absent if text else ["a docstring"]


NAMES = dict(public(gsom))


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("Error")])
def test_help_gives_every_parameter_and_an_example(name):
    thing = NAMES[name]
    parts = {name: thing, **(dict(methods(thing)) if inspect.isclass(thing) else {})}
    assert {part: absent for part in parts if (absent := undocumented(parts[part]))} == {}
    assert ">>> " in thing.__doc__


def test_type_checkers_know_every_setting():
    assert {"shape", "epochs", *MapOptions.__annotations__} == {
        setting.name for setting in fields(MapSettings)
    }


PROGRAM = """
import numpy as np
import torch
import gsom

som = gsom.SOM((3, 4), topology="hexagonal").fit(np.eye(20))
neurons: np.ndarray = som.predict(np.eye(20))
from_file: np.ndarray = som.predict("rows.csv")
distances: torch.Tensor = som.match(torch.eye(20)).distance
gsom.views.plot_u_matrix(som)
gsom.ga.Bits(8)
gsom.SOM(topolgy="hexagonal")  # wrong
gsom.SOMClassifier(epochs="many")  # wrong
gsom.SOM.from_weights(np.eye(4), (2, 2), metrik="cosine")  # wrong
gsom.SOM.published(random_sate=1)  # wrong
gsom.SMO()  # wrong
text: str = som.predict(torch.eye(20))  # wrong
"""


def test_mypy_finds_the_mistakes_in_a_users_program_and_no_others(tmp_path):
    pytest.importorskip("mypy")
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program.py:(\d+): error", said)}
    assert found == {n for n, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}, said


def test_importing_gsom_imports_no_heavy_library():
    program = "import sys, gsom; print(*{'torch', 'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
