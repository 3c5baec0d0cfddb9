import copy
import json
import os
import pickle
import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

import gsom
from gsom.errors import GsomError, ModelFileError
from gsom.io import model_file
from gsom.io.model_file import FORMAT_VERSION, read_model, write_model

TREE = {"weights": np.arange(6.0).reshape(2, 3), "shape": (1, 2), "name": "a"}
JUNK = [None, -1, 0, 10**30, 1.5, "x", [], [[]], {}, (3,), True, np.zeros(0), np.full((2, 2), np.nan)]


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "m.gsom", TREE)
    return tmp_path / "m.gsom"


def rewrite(path, *, sign=False, **changes):
    with safe_open(path, framework="numpy") as file:
        metadata, arrays = file.metadata() | changes, file.get_tensors()
    if sign:
        metadata["sha256"] = model_file._digest(metadata["model"], arrays)
    save_file(arrays, path, metadata)


def test_a_tree_comes_back_as_it_was(path):
    plain = {"array": "0", 3: [(1, None), {"tuple": [True]}], "é<": 2**70, "far": float("inf")}
    arrays = {
        "t": torch.arange(6).reshape(2, 3).T,
        "u": np.array(["a", "bb"]),
        "o": np.array(["a", 1], object),
    }
    write_model(path, plain | arrays)
    tree = read_model(path)
    assert {key: tree[key] for key in plain} == plain
    for key, array in arrays.items():
        np.testing.assert_array_equal(tree[key], np.asarray(array), strict=True)


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"m\.gsom"):
            read_model(path)


def test_no_changed_byte_gives_another_model(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with suppress(ModelFileError):
            np.testing.assert_equal(read_model(path), TREE)


def test_a_newer_file_says_so(path):
    rewrite(path, gsom_format=str(FORMAT_VERSION + 1))
    with pytest.raises(ModelFileError, match=f"version {FORMAT_VERSION + 1}, newer"):
        read_model(path)


def test_foreign_files_are_refused(path):
    save_file({"a": np.zeros(2)}, path)
    with pytest.raises(ModelFileError, match="not a gsom model"):
        read_model(path)
    path.write_bytes(pickle.dumps(TREE))
    with pytest.raises(ModelFileError, match="not a gsom model"):
        read_model(path)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "3",
        "[1]",
        '{"dict": 1}',
        '{"dict": [[[], 1]]}',
        '{"array": "9"}',
        "[" * 10**5,
        json.dumps({"texts": {}}),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_metadata_with_a_right_checksum_is_refused(path, text):
    rewrite(path, sign=True, model=text)
    with pytest.raises(ModelFileError):
        gsom.load(path)


def test_a_failed_save_leaves_the_old_model(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_model(path, {"name": "b"})
    assert read_model(path)["name"] == "a"
    assert list(path.parent.iterdir()) == [path]


def branches(tree, above=()):
    for key, item in tree.items():
        yield (*above, key)
        if isinstance(item, dict):
            yield from branches(item, (*above, key))


@pytest.mark.parametrize("kind", ["SOM", "SOMClassifier", "SOMRegressor", "SOMAnomalyDetector"])
def test_a_fuzzed_model_is_refused_clearly_or_still_answers(path, kind, monkeypatch):
    monkeypatch.setenv("GSOM_BACKEND", "torch")  # a back end that fails once stays off for later tests
    X = np.random.default_rng(0).normal(size=(300, 3))
    getattr(gsom, kind)(shape=(3, 4), random_state=0).fit(X, np.arange(300) % 2).save(path)
    whole, chance, refused = read_model(path), random.Random(0), 0
    for *above, key in branches(whole):
        for junk in chance.sample(JUNK, 3 if kind == "SOM" else 1):
            tree = branch = copy.deepcopy(whole)
            for step in above:
                branch = branch[step]
            branch[key] = junk
            write_model(path, tree)
            try:
                model = gsom.load(path)
                if hasattr(model, "n_features_in_"):
                    assert len(model.predict(X[:5])) == 5
            except GsomError:
                refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2], "m8[s]"),
        np.array([date(2020, 1, 1), datetime(2021, 1, 1, 12), timedelta(1), Decimal("0.1")], object),
        np.array([b"a", b"\xff"]),
    ],
)
def test_labels_of_any_usual_type_and_any_sequence_are_saved(tmp_path, classes):
    write_model(path := tmp_path / "m.gsom", {"classes": classes, "first": classes[0], "weights": range(3)})
    tree = read_model(path)
    assert (tree["classes"].dtype, tree["classes"].tolist()) == (classes.dtype, classes.tolist())
    assert (tree["first"], tree["weights"]) == (classes[0], [0, 1, 2])
    with pytest.raises(ModelFileError, match="cannot hold"):
        write_model(path, {"x": object()})
