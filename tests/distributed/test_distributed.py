"""Real processes on loopback: an empty shard, a small one and a large one, of a table sorted by class."""

import os
import pickle
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import gsom

PROGRAM = Path(__file__).with_name("rank.py")
job = SimpleNamespace(**runpy.run_path(str(PROGRAM)))
X, LABEL = job.table()
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface, and kills")
ONE_THREAD["GLOO_SOCKET_IFNAME"] = "lo"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    job.som().fit(X)  # compiles the kernels once, not in every rank
    folder, shared = (
        tmp_path_factory.mktemp("job"),
        {**ONE_THREAD, "WORLD_SIZE": "3", "MASTER_PORT": free_port()},
    )
    command = [sys.executable, PROGRAM, folder]
    processes = [
        subprocess.Popen(command, env={**shared, "RANK": str(rank)}, stderr=subprocess.PIPE, text=True)
        for rank in range(3)
    ]
    try:
        errors = [process.communicate(timeout=240)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert len(list(folder.glob("*.pickle"))) == 3, "\n".join(errors)
    found = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(3)]
    return [
        {**own, "folder": folder, "error": error, "status": process.returncode}
        for own, error, process in zip(found, errors, processes, strict=True)
    ]


@pytest.mark.parametrize("name", job.SETTINGS)
def test_all_ranks_hold_one_map_and_its_figures_on_all_rows(ranks, name):
    maps = [rank[name] for rank in ranks]
    for som in maps:
        np.testing.assert_array_equal(som.weights_, maps[0].weights_)
        assert som.history_ == maps[0].history_
    quality = maps[0].quality(X)
    assert {figure: maps[0].history_[-1][figure] for figure in quality} == pytest.approx(quality)
    np.testing.assert_array_equal(np.concatenate([som.labels_ for som in maps]), maps[0].predict(X))
    assert maps[0].hits_.sum() == len(X)
    assert quality["dead_neurons"] == 0 or name == "plain"


def test_the_error_is_within_one_percent_of_one_process(ranks):
    together = np.mean([ranks[0][f"seed {seed}"].quantization_error(X) for seed in range(3)])
    alone = np.mean([job.som(random_state=seed).fit(X).quantization_error(X) for seed in range(3)])
    assert together == pytest.approx(alone, rel=0.01)


def test_full_epochs_give_the_weights_of_one_process(ranks):
    np.testing.assert_allclose(ranks[0]["plain"].weights_, job.som(**job.SETTINGS["plain"]).fit(X).weights_)


def test_scaling_weights_and_revival_are_global(ranks):
    found = ranks[0]
    np.testing.assert_allclose(found["seed 0"].center_, np.nanmean(X, 0))
    np.testing.assert_allclose(found["seed 0"].spread_, np.nanstd(X, 0))
    np.testing.assert_allclose(
        found["robust"].spread_, np.ptp(np.nanpercentile(X, [25, 75], 0), axis=0), rtol=0.01
    )
    weight = np.where(np.arange(len(X)) < 2000, 5, 1)
    np.testing.assert_allclose(found["weighted"].center_[0], np.average(X[:, 0], weights=weight))
    np.testing.assert_allclose(found["weighted"].hits_, np.bincount(found["weighted"].predict(X), weight))
    assert found["rare"].dead_neurons(job.rare_rows()) == 0
    assert found["growth"].quantization_error(X) <= 0.65


def test_all_ranks_find_the_same_clusters_and_they_are_the_blobs(ranks):
    for rank in ranks:
        np.testing.assert_array_equal(rank["clusters"], ranks[0]["clusters"])
    for name, cluster in zip(("seed 0", "weighted"), ranks[0]["clusters"], strict=True):
        assert adjusted_rand_score(LABEL, cluster[ranks[0][name].predict(X)]) > 0.8


def test_labels_are_learnt_from_all_shards(ranks):
    for rank in ranks:
        assert rank["classifier"].score(X, np.array(list("abcdefgh"))[LABEL]) > 0.9
        assert rank["regressor"].score(X, LABEL) > 0.8


def test_ranks_exchange_no_more_for_ten_times_the_rows(ranks):
    assert 0 < ranks[2]["bytes 10"] == ranks[2]["bytes 1"] < X.nbytes / 4


def test_rank_0_alone_logs(ranks):
    assert [path.name for path in ranks[0]["folder"].glob("log*")] == ["log0"]


def test_a_resumed_job_gives_the_unbroken_map(ranks):
    np.testing.assert_array_equal(ranks[1]["resumed"].weights_, ranks[1]["seed 0"].weights_)


def test_bad_input_on_one_rank_is_an_error_on_all(ranks):
    assert all("infinity in row 0" in rank["infinity"] and "rank 2" in rank["columns"] for rank in ranks)


def test_a_killed_rank_ends_the_others_with_an_error(ranks):
    assert [rank["status"] for rank in ranks] == [1, -9, 1]
    assert all("lost contact with another rank" in rank["error"] for rank in ranks[::2])


def test_torchrun_trains_from_the_command_line(tmp_path):
    np.save(tmp_path / "x.npy", X)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-port",
        free_port(),
    ]
    train = ["-m", "gsom", "train", "x.npy", "--out", "m.gsom", "--shape", "10x10", "--device", "cpu"]
    said = subprocess.check_output([*launch, *train], cwd=tmp_path, env=ONE_THREAD, text=True, timeout=240)
    assert said.count("Saved:") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.gsom", "runs", "x.npy"]
    assert len(list(tmp_path.glob("runs/*/events*"))) == 1
    som = gsom.load(tmp_path / "m.gsom")
    assert som.hits_.sum() == len(X)
    assert som.quantization_error(X) == pytest.approx(job.som().fit(X).quantization_error(X), rel=0.02)


def test_distributed_without_a_job_is_a_clear_error():
    with pytest.raises(gsom.GsomError, match="needs torchrun"):
        gsom.SOM(distributed=True).fit(X)
