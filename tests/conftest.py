import os
from importlib.util import find_spec

import pytest
import torch

CUDA = torch.cuda.is_available()
if not CUDA and os.environ.get("GSOM_TEST_INTERPRET") != "0":  # 0 is for a plugin that runs compiled PTX
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel module is imported


@pytest.fixture(params=["cpu", "cuda"] if CUDA else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=["torch", "numba", "triton"])
def backend_device(request, monkeypatch):
    """Forces each back end in turn, and gives the device to run it on."""
    if request.param == "triton" and find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    monkeypatch.setenv("GSOM_BACKEND", request.param)
    return torch.device("cuda" if CUDA and request.param != "numba" else "cpu")


@pytest.fixture
def stand_in():
    """Two pretended GPUs, which count launches and waits."""
    if CUDA:
        pytest.skip("the stand-in is for machines with no GPU")
    from stand_in import installed

    with installed() as gpu:
        yield gpu


@pytest.fixture
def cuda(request):
    """A real GPU if there is one, and else the stand-in."""
    if not CUDA:
        request.getfixturevalue("stand_in")
    return torch.device("cuda", 0)
