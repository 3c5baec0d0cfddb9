"""Answers for `torch.cuda`, and runs Numba's kernels where Triton's are asked for."""

import sys
import threading
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from gsom import devices
from gsom.kernels import backends, checking
from stand_in.rules import Gpu
from stand_in.tensors import CPU, device_of, tensors_in

CARD = SimpleNamespace(name="Stand-in", major=8, minor=9, multi_processor_count=128)


class Generator(torch.Generator):
    """Draws on the CPU, and says that it draws on the device that it was given."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


@contextmanager
def installed():
    """Inside the block torch has two GPUs. It gives the `Gpu`, which counts."""
    gpu = Gpu()
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in _cuda(gpu).items():
            patch.setattr(torch.cuda, name, answer)
        for name, module in list(sys.modules.items()):
            if (name == "torch" or name.startswith("gsom.")) and vars(module).get(
                "Generator"
            ) is torch._C.Generator:
                patch.setattr(module, "Generator", Generator)
        patch.setattr(torch.Tensor, "record_stream", lambda *_: None)
        patch.setattr(torch.Tensor, "__reduce_ex__", _pickled)
        patch.setattr(backends, "_find", partial(_find, gpu, backends._find))
        # What is learnt of this card must not outlive it.
        patch.setattr(backends, "_verdicts", {})
        patch.setattr(backends, "_warned", set())
        patch.setattr(checking, "checks_folder", lambda: None)
        try:
            with gpu:
                yield gpu
        finally:
            devices.forget_gpus()


def _pickled(tensor, protocol, usual=torch.Tensor.__reduce_ex__):
    if tensor.is_cuda:
        raise TypeError("a pickle would need a GPU to open this tensor: move it to the host first")
    return usual(tensor, protocol)


def _cuda(gpu):
    @contextmanager
    def on(where):
        where, before = where.device if isinstance(where, torch.Tensor) else where, gpu.current
        gpu.current = getattr(where, "index", where) or 0
        try:
            yield
        finally:
            gpu.current = before

    stream = SimpleNamespace(synchronize=lambda: gpu.note("wait", "synchronize"))
    return {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: gpu.current,
        "set_device": lambda device: setattr(gpu, "current", torch.device(device).index),
        "device": on,
        "device_of": on,
        "get_device_properties": lambda device=None: CARD,
        "get_device_name": lambda device=None: CARD.name,
        "mem_get_info": lambda device=None: (gpu.free_bytes, 24 * 2**30),
        "memory_reserved": lambda device=None: 0,
        "memory_allocated": lambda device=None: 0,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "synchronize": lambda device=None: stream.synchronize(),
        "Stream": lambda device=None: stream,
        "current_stream": lambda device=None: stream,
        # A mode belongs to one thread, and another thread's work on a GPU starts by taking a stream.
        "stream": lambda _: nullcontext() if threading.current_thread() is threading.main_thread() else gpu,
        "is_current_stream_capturing": lambda: False,
    }


def _find(gpu, find, family, backend, function):
    if backend != "triton":
        return find(family, backend, function)

    def kernel(*arguments):
        with torch._C.DisableTorchFunction():
            found = {device_of(tensor) for tensor in tensors_in(arguments) if tensor.numel()}
            if len(found) > 1 or CPU in found:
                raise RuntimeError(f"the kernel {family}.{function} got tensors on {found}")
            return gpu.launch(
                "kernel",
                find(family, "numba", function),
                arguments,
                {},
                found.pop() if found else gpu.named("cuda"),
            )

    return kernel
