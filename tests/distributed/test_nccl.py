"""Where each exchange is sent from. NCCL needs real GPUs, so a recorder stands in for torch's groups."""

import os

import pytest
import torch
import torch.distributed as dist

from gsom.distributed import ProcessGroup
from gsom.errors import RankError

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)


def join(monkeypatch, backends, device):
    """A group of the user's, and the list of the devices that it is handed."""
    sent = []

    def all_reduce(values):
        if f"{values.device.type}:" not in backends:
            raise RuntimeError(f"No backend type associated with device type {values.device.type}")
        sent.append(values.device.type)

    answers = {"is_initialized": True, "get_backend_config": backends, "get_rank": 0, "get_world_size": 2}
    for name, answer in answers.items():
        monkeypatch.setattr(dist, name, lambda answer=answer: answer)
    monkeypatch.setattr(dist, "all_reduce", all_reduce)
    return ProcessGroup.join(device), sent


@pytest.mark.parametrize(
    ("backends", "device", "expected"),
    [
        ("cuda:nccl", CPU, ["cuda"]),
        ("cuda:nccl", GPU, ["cuda"]),
        ("cpu:gloo,cuda:gloo", GPU, ["cpu"]),
        ("cpu:gloo,cuda:nccl", CPU, ["cpu"]),
        ("cpu:gloo,cuda:nccl", GPU, ["cpu", "cuda"]),
    ],
)
def test_values_travel_on_a_device_that_the_group_carries(cuda, monkeypatch, backends, device, expected):
    group, sent = join(monkeypatch, backends, device)
    assert group.all_reduce(torch.ones(2, device=device)).device == device
    assert sent == expected


def test_gloo_tells_of_a_dead_rank_before_nccl_would_wait_for_it(cuda, monkeypatch):
    def all_reduce(values):
        assert not values.is_cuda
        raise RuntimeError("Connection closed by peer")

    group, _ = join(monkeypatch, "cpu:gloo,cuda:nccl", cuda)
    monkeypatch.setattr(dist, "all_reduce", all_reduce)
    with pytest.raises(RankError, match="closed by peer"):
        group.all_reduce(torch.ones(2, device=cuda))


def test_our_own_group_has_gloo_beside_nccl_and_blocking_waits(cuda, monkeypatch):
    def start(backend):
        raise InterruptedError(backend, os.environ.get("TORCH_NCCL_BLOCKING_WAIT"))

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("TORCH_NCCL_BLOCKING_WAIT", raising=False)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    monkeypatch.setattr(dist, "init_process_group", start)
    with pytest.raises(InterruptedError) as caught:
        ProcessGroup.join(cuda)
    assert caught.value.args == ("cpu:gloo,cuda:nccl", "1")
    assert "TORCH_NCCL_BLOCKING_WAIT" not in os.environ
