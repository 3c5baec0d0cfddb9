"""Where `device="auto"` trains, and what a fit asks of a GPU."""

import numpy as np
import psutil
import pytest
import torch
from reference import blobs

import gsom
from gsom.errors import SettingError
from gsom.kernels import backends
from gsom.kernels.placement import choose_device

SMALL, LARGE = blobs(300, 4), blobs(20_000, 16).astype(np.float32)


@pytest.fixture
def no_triton(stand_in, monkeypatch):
    def find(family, backend, function, usual=backends._find):
        if backend == "triton":
            raise ModuleNotFoundError("No module named 'triton'")
        return usual(family, backend, function)

    monkeypatch.setattr(backends, "_find", find)
    return stand_in


def test_a_small_job_never_touches_the_gpu_unless_it_is_asked_to(stand_in):
    som = gsom.SOM((3, 3)).fit(SMALL)
    som.predict(SMALL)
    assert str(som.device_) == "cpu"
    assert not stand_in.counts
    assert str(gsom.SOM((3, 3), device="cuda").fit(SMALL).device_) == "cuda:0"
    assert str(gsom.SOM((3, 3)).fit(torch.tensor(SMALL, device="cuda:1")).device_) == "cuda:1"


@pytest.mark.parametrize(
    ("cores", "maps", "expected"), [(4, 1, "cpu"), (4, 60, "cpu"), (4, 64, "cuda"), (16, 4096, "cpu")]
)
def test_row_by_row_training_needs_a_large_population_and_few_cores(
    stand_in, monkeypatch, cores, maps, expected
):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: cores)
    assert choose_device("auto", torch.from_numpy(LARGE), 900, online_maps=maps).type == expected


def test_one_map_learns_row_by_row_on_the_cpu(stand_in):
    assert str(gsom.SOM((20, 20), algorithm="online", epochs=1).fit(LARGE).device_) == "cpu"


def test_a_large_fit_takes_the_gpu_with_few_launches_and_waits(stand_in):
    som = gsom.SOM((20, 20)).fit(LARGE)
    assert str(som.device_) == "cuda:0"
    for work, launches, waits in ((som.fit, 1250, 55), (som.predict, 8, 4)):
        work(LARGE)
        stand_in.counts.clear()
        work(LARGE)
        assert 0 < stand_in.counts["launch"].total() <= launches, stand_in.counts["launch"].most_common(10)
        assert stand_in.counts["wait"].total() <= waits, stand_in.counts["wait"].most_common(10)


def test_without_triton_auto_stays_on_the_cpu(no_triton):
    with pytest.warns(RuntimeWarning, match="No module named 'triton'"):
        assert choose_device("auto", torch.from_numpy(LARGE), 900).type == "cpu"


@pytest.mark.filterwarnings("ignore:gsom cannot use its")
def test_without_triton_the_row_loop_is_numbas(stand_in, request):
    som = gsom.SOM.published((3, 3), 1, device="cuda")
    expected = som.fit(SMALL).weights_
    request.getfixturevalue("no_triton")
    backends._verdicts.clear()
    stand_in.counts.clear()
    np.testing.assert_array_equal(som.fit(SMALL).weights_, expected)
    assert stand_in.counts["launch"].total() < 5 * len(SMALL)


def test_a_card_that_torch_cannot_drive_is_told_in_one_line(stand_in, monkeypatch, recwarn):
    def refuse(*_):
        raise RuntimeError(
            "CUDA error: no kernel image is available\nCUDA kernel errors might be reported later"
        )

    monkeypatch.setattr(stand_in, "launch", refuse)
    for _ in range(2):
        assert choose_device("auto", torch.from_numpy(LARGE), 900).type == "cpu"
    (warning,) = recwarn
    assert str(warning.message).endswith("cuda:0 (CUDA error: no kernel image is available); using the CPU")
    with pytest.raises(SettingError, match="no kernel image"):
        gsom.SOM(device="cuda").fit(SMALL)
