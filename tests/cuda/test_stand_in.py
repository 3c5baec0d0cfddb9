"""The stand-in refuses what CUDA refuses. Without this, the tests that run on it could not fail."""

import pickle

import pytest
import torch

REFUSED = {
    "mixed devices": lambda x: x + torch.ones(3),
    "two GPUs": lambda x: x + x.to("cuda:1"),
    "a view keeps its device": lambda x: torch.cat([x[1:], torch.ones(2)]),
    "an index on the GPU": lambda x: torch.ones(3)[x.long()],
    "a generator on the host": lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
    "numpy": lambda x: x.numpy(),
    "a product of integers": lambda x: x.long() @ x.long(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cuda_refuses(cuda, name):
    with pytest.raises((RuntimeError, TypeError)):
        REFUSED[name](torch.ones(3, device=cuda))


def test_it_pickles_no_tensor_on_a_gpu(stand_in):
    with pytest.raises(TypeError, match="move it to the host"):
        pickle.dumps(torch.ones(3, device="cuda"))
