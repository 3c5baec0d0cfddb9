"""Input past a limit is refused at once, and no mangled file or option gets past the one-line errors."""

import copy
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
from reference import blobs

import gsom
from gsom import GsomError, cli
from gsom.io.model_file import read_model, write_model

X = blobs(120, 3)
LABEL = (X[:, 0] > 0).astype(int)
ODD_VALUES = [None, True, -1, 0, 3, 10**5, 10**30, 0.5, np.nan, np.inf, "", "x", [], [1], (10**5, 10**5), {}]
ODD_VALUES += [np.zeros(0), np.zeros((2, 2)), np.array(["a"]), {"Genetics": {"brood": -1}}, {"Estimator": {}}]
ODD_WORDS = [
    "",
    "0",
    "-1",
    "1",
    "2",
    "0.5",
    "1e400",
    "nan",
    "x",
    "1x1",
    "0x3",
    "2x2x2",
    "9" * 30,
    "²",
    "a=1",
    "1=-1",
]
ODD_WORDS += ["column1", "1=inf", ",", "1,1", "cuda:x", "--", "\0", "\udcff"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory")
def test_a_huge_map_or_a_file_that_claims_one_is_refused_at_once():
    gsom.SOM((2, 2)).fit(X).save("m.gsom")
    tree = read_model("m.gsom")
    tree["state"]["map"]["grid"] |= {"rows": 100_000, "cols": 100_000}
    del tree["summary"]  # or `info` would have no need of the map
    write_model("huge.gsom", tree)
    program = """
import resource, signal, psutil, gsom
from gsom.cli import run
run(["predict", "m.gsom", "x.npy", "--out", "out.csv"])
resource.setrlimit(resource.RLIMIT_DATA, [psutil.Process().memory_info().data + 2**29] * 2)
signal.alarm(20)
assert run(["train", "x.npy", "--out", "new.gsom", "--shape", "100000x100000"]) == 1
assert run(["train", "x.npy", "--out", "new.gsom", "--shape", "8000x8000"]) == 1
assert run(["info", "huge.gsom"]) == 1
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert [
        word in line for word, line in zip(["8192", "limit", "limit"], done.stderr.splitlines(), strict=True)
    ] == [True] * 3


@pytest.mark.parametrize(
    ("settings", "features", "cause"),
    [
        ({}, 2**16 + 1, "65,536"),
        ({"shape": (2000, 2000)}, 200, "weights"),
        ({"population": 10**6}, 2, "population"),
    ],
)
def test_other_limits_are_named(settings, features, cause):
    with pytest.raises(GsomError, match=cause):
        gsom.SOM(**settings).fit(np.eye(2, features))


def places(tree, path=()):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:1]):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


@pytest.mark.parametrize("kind", ["SOM", "SOMClassifier", "SOMRegressor", "SOMAnomalyDetector"])
def test_a_mangled_model_is_refused_in_one_line_or_works(kind, capsys):
    getattr(gsom, kind)(shape=(2, 3), drop_dead=True).fit(X, LABEL).save("m.gsom")
    whole, rng, refused = read_model("m.gsom"), random.Random(0), 0
    for *path, last in rng.choices(list(places(whole)), k=80):
        part = tree = copy.deepcopy(whole)
        for key in path:
            part = part[key]
        part[last] = rng.choice(ODD_VALUES)
        write_model("mangled.gsom", tree)
        for command in (["info", "mangled.gsom"], ["predict", "mangled.gsom", "x.npy", "--out", "out.csv"]):
            status, error = cli.run(command), capsys.readouterr().err
            assert status == 0 or (error.startswith("error: ") and error.count("\n") == 1), (
                path,
                last,
                error,
            )
            refused += status
    assert refused > 20


def test_mangled_options_are_refused_in_one_line_or_work(capsys):
    cli.run(["train", "--help"])
    options = sorted(
        {word for word in capsys.readouterr().out.split() if word.startswith("--") and word[-1].isalpha()}
    )
    options = [option for option in options if option not in ("--help", "--out", "--log-dir", "--log")]
    rng, statuses = random.Random(0), []
    for _ in range(400):
        words = [
            word for _ in range(rng.randint(1, 2)) for word in (rng.choice(options), rng.choice(ODD_WORDS))
        ]
        with warnings.catch_warnings(action="ignore"):
            statuses.append(cli.run(["train", "x.npy", "--out", "m.gsom", "--no-log", *words]))
        error = capsys.readouterr().err
        assert statuses[-1] == 0 or (error.startswith("error: ") and error.count("\n") == 1), (words, error)
    assert {0, 1, 2} == set(statuses)
