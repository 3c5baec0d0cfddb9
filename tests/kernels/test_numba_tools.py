"""Numba's threads and cache, which only a new process shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gsom.kernels import cache

THREADS_AND_FORK = """
import multiprocessing, numpy as np, torch
from gsom.grid import Grid
from gsom.kernels.search import Codebook, PackedMetric, Query, search

torch.set_num_threads(2)
rows = torch.from_numpy(np.random.default_rng(0).normal(size=(50_000, 4)))
codebook = Codebook(rows[:100], Grid(10, 10), PackedMetric.around(rows, "euclidean", rows[0].abs()))
expected = search(rows + 1, codebook, Query.BMU, False).neuron
assert torch.get_num_threads() == 2

def again():
    assert torch.equal(search(rows + 1, codebook, Query.BMU, False).neuron, expected)

child = multiprocessing.get_context("fork").Process(target=again)
child.start(), child.join(60), child.kill()
assert child.exitcode == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_search_keeps_torchs_thread_count_and_works_in_a_forked_child():
    environment = {**os.environ, "NUMBA_NUM_THREADS": "3", "OMP_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", THREADS_AND_FORK], env=environment, check=True)


def test_compiled_code_is_kept_under_a_name_that_follows_every_source(monkeypatch, tmp_path):
    from gsom.kernels.search import numba_backend

    before = cache.source_digest("search", "numba")
    assert before in numba_backend._search_span.stats.cache_path
    copy = shutil.copytree(
        Path(cache.__file__).parent, tmp_path / "k", ignore=shutil.ignore_patterns("__py*")
    )
    monkeypatch.setattr(cache, "_KERNELS", copy)
    assert cache.source_digest.__wrapped__("search", "numba") == before
    (copy / "search/simd.py").write_text("LANES = 4")
    assert cache.source_digest.__wrapped__("search", "numba") != before


def test_a_folder_that_cannot_be_written_is_passed_over(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.delenv("GSOM_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(cache, "_KERNELS", tmp_path)
    assert cache.checks_folder() == tmp_path / "__pycache__"
    monkeypatch.setattr(cache, "_KERNELS", tmp_path / "file")
    assert cache.checks_folder() is None
