"""Runs a step of many small CUDA kernels as one graph, since launching them costs more than they do."""

import threading
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

_local = threading.local()


def held(tensor: Tensor) -> Tensor:
    """`tensor`, kept alive by the graph that is being recorded, if one is.

    A graph holds only addresses. A step must pass through here whatever it takes from a cache.
    """
    vars(_local).get("holding", []).append(tensor)
    return tensor


class Replay:
    """Calls `step(*tensors)`, which works in place, draws no random numbers and never waits for the host.

    The first call runs as it is (kernels compile then), the second is recorded, and the rest replay it. Every
    call must pass the same step, and tensors of the same shapes. Only a thread's latest graph is valid.
    """

    _refused = False

    def __init__(self) -> None:
        self._inputs: list[Tensor] | None = None
        self._held: list[Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[..., None], *tensors: Tensor) -> None:
        if Replay._refused:
            step(*tensors)
            return
        if self._inputs is None:
            step(*tensors)
            self._inputs = [torch.empty_like(tensor) for tensor in tensors]
            return
        for kept, tensor in zip(self._inputs, tensors, strict=True):
            kept.copy_(tensor)
        if self._graph is None:
            try:
                self._graph = self._record(step, self._inputs)
            except RuntimeError as error:
                Replay._refused = True
                warnings.warn(
                    f"gsom cannot record a CUDA graph ({error}); fits are slower", RuntimeWarning, 2
                )
                step(*tensors)
                return
        self._graph.replay()

    def _record(self, step: Callable[..., None], inputs: list[Tensor]) -> torch.cuda.CUDAGraph:
        # `torch.cuda.graph` would empty the allocator's cache. The last graph's pool keeps memory flat.
        device, graph = inputs[0].device, torch.cuda.CUDAGraph()
        earlier = vars(_local).setdefault("graphs", {})
        stream, last = earlier.get(device) or (torch.cuda.Stream(device), None)
        with torch.cuda.device(device), torch.cuda.stream(stream):
            graph.capture_begin(pool=last.pool() if last else None, capture_error_mode="thread_local")
            _local.holding = self._held
            try:
                step(*inputs)
            finally:
                del _local.holding
                graph.capture_end()
        earlier[device] = stream, graph
        return graph
