import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from reference import blobs

import gsom
from gsom import SOM, GsomError, cli, memory
from gsom.io import binary_tables
from gsom.maps import rows as rows_module

X = blobs(6000, 4).astype(np.float32)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(binary_tables, "MOST_PIECE_ROWS", 700)


@pytest.fixture
def folder(tmp_path):
    """Files of uneven size, one empty, with their columns in different orders."""
    (tmp_path / "parts").mkdir()
    frame = FRAME.assign(id=[f"{n:05}" for n in range(len(X))])
    for number, (start, stop) in enumerate([(0, 100), (100, 150), (150, 150), (150, 6000)]):
        part = frame.iloc[start:stop, :: -1 if number % 2 else 1]
        part.to_parquet(f"parts/{number}.parquet", index=False, row_group_size=1000)
    (tmp_path / "parts" / "_SUCCESS").touch()
    return tmp_path / "parts"


@pytest.mark.filterwarnings("ignore:.*(not features|feature names)")
@pytest.mark.parametrize("kind", ["npy", "memmap", "parquet", "folder", "generator", "list", "loader"])
def test_every_source_gives_the_answers_of_the_array(kind, folder, device):
    np.save("x.npy", X)
    FRAME.to_parquet("x.parquet")
    source = {
        "npy": lambda: "x.npy",
        "memmap": lambda: np.load("x.npy", mmap_mode="r"),
        "parquet": lambda: "x.parquet",
        "folder": lambda: folder,
        "generator": lambda: (FRAME[start : start + 999] for start in range(0, 8000, 999)),
        "list": lambda: np.array_split(X, 5),
        "loader": lambda: torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X)), 512),
    }[kind]
    expected, som = (SOM((6, 6), scale="standard", device=device).fit(rows) for rows in (X, source()))
    np.testing.assert_array_equal(som.weights_, expected.weights_)
    np.testing.assert_array_equal(som.predict(source()), expected.labels_)
    assert som.quality(source()) == expected.quality(X)


def test_batches_of_mixed_types_lose_no_digit():
    parts = [np.ones((3, 2), np.uint8), np.full((2, 2), 0.1, np.float32), np.full((2, 2), 1e9 + 0.25)]
    som = SOM.from_weights([[0.0, 0.0]], (1, 1))
    np.testing.assert_array_equal(som.impute(iter(parts)), np.concatenate(parts))


def test_bad_batches_and_files_are_named(folder):
    with pytest.raises(GsomError, match="batch 1 of X: X has 3 features"):
        SOM().fit(iter([X, X[:, :3]]))
    with pytest.raises(GsomError, match="only once"):
        SOM().fit(iter([]))
    FRAME.assign(id="x", c=np.where(FRAME.index == 1500, np.inf, 0)).to_parquet(folder / "4.parquet")
    with pytest.raises(GsomError, match=r"row 1501 of 4\.parquet, column 'c' holds an infinity"):
        SOM().fit(folder)
    FRAME.to_parquet(folder / "4.parquet")
    with pytest.raises(GsomError, match=r"4\.parquet .* column 'id'"):
        SOM().fit(folder)


@pytest.mark.parametrize("out", ["out.csv.gz", "out.parquet"])
def test_the_command_line_answers_a_folder_row_for_row(folder, out, capsys):
    assert cli.run(["train", "parts", "--out", "m.gsom", "--no-log"]) == 0
    assert cli.run(["predict", "m.gsom", "parts", "--out", out]) == 0
    assert f"{out}, 6,000 rows" in capsys.readouterr().out
    found = pd.read_parquet(out) if "parquet" in out else pd.read_csv(out, dtype={"id": str})
    assert found["id"].tolist() == [f"{n:05}" for n in range(len(X))]
    np.testing.assert_array_equal(found["neuron"], gsom.load("m.gsom").predict(FRAME))


def test_a_file_sorted_by_class_is_sampled_from_end_to_end():
    rows = np.random.default_rng(0).normal(size=(200_000, 3)) + 20 * (np.arange(200_000)[:, None] // 20_000)
    som = SOM((10, 10)).fit(rows)
    assert np.bincount(np.rint(som.weights_.mean(1) / 20).astype(int), minlength=10).min() >= 3
    assert som.match(rows).distance.reshape(10, -1).mean(1).max() < 1.6  # one neuron a blob would give 1.6


def test_short_memory_sends_results_to_disk_and_changes_no_bit(monkeypatch, device):
    rows = blobs(60_000, 16)
    som = SOM((5, 5), epochs=3, genetic=False, device=device).fit(rows)
    spilled = []
    monkeypatch.setattr(rows_module, "free_bytes", lambda device: 2**20)
    monkeypatch.setattr(rows_module, "_ALWAYS_IN_MEMORY", 0)
    monkeypatch.setattr(rows_module, "fits", lambda table, device: False)
    monkeypatch.setattr(rows_module, "on_disk", lambda *what: spilled.append(what) or memory.on_disk(*what))
    short = SOM((5, 5), epochs=3, genetic=False, device=device).fit(rows)
    np.testing.assert_array_equal(short.weights_, som.weights_)
    np.testing.assert_array_equal(short.predict(rows), som.labels_)
    assert len(spilled) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_private_memory_does_not_grow_with_the_file():
    """400 MB of rows and 200 MB of labels, under a cap of 150 MB more than a small fit left in use."""
    program = """
import resource, numpy as np, psutil
from gsom.cli import run
train = ["train", "x.npy", "--out", "m.gsom", "--shape", "4x4", "--no-log", "--device", "cpu"]
block = np.random.default_rng(0).random((250_000, 4), np.float32)
np.save("x.npy", block)
assert run(train) == 0
np.lib.format.open_memmap("x.npy", "w+", np.float32, (100, 250_000, 4))[:] = block
with open("x.npy", "r+b") as file:
    header = {"descr": "<f4", "fortran_order": False, "shape": (25_000_000, 4)}
    np.lib.format.write_array_header_1_0(file, header)
resource.setrlimit(resource.RLIMIT_DATA, [psutil.Process().memory_info().data + 150 * 2**20] * 2)
assert run(train) == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=200)
    assert gsom.load("m.gsom").hits_.sum() == 25_000_000
