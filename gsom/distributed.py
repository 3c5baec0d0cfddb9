"""The ranks of a `torch.distributed` job, and what they exchange. Alone, every exchange is the identity."""

import atexit
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gsom.devices import first_line, resolve_device
from gsom.errors import InputError, RankError, SettingError


@dataclass(frozen=True)
class ProcessGroup:
    """This process among the ranks of a job.

    Attributes:
        wires: The devices that the group can send from, which may be the CPU and one GPU. Alone, none.
    """

    rank: int = 0
    size: int = 1
    wires: tuple[torch.device, ...] = ()

    @classmethod
    def join(cls, device: torch.device) -> ProcessGroup:
        """The default process group. If there is none yet, it is made from the variables of `torchrun`."""
        if not dist.is_initialized():
            if "WORLD_SIZE" not in os.environ:
                raise SettingError("distributed=True needs torchrun, or a process group that is initialised")
            _start_group(device.type == "cuda" and dist.is_nccl_available())
            atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        backends = dict(pair.split(":") for pair in dist.get_backend_config().split(","))
        wires = [torch.device("cpu")] if "cpu" in backends else []
        if device.type == "cuda" and (backends.get("cuda") == "nccl" or not wires):
            wires.append(device)
        # A group of NCCL alone carries only what is on a GPU, even for a map that trains on the CPU.
        return cls(
            dist.get_rank(), dist.get_world_size(), tuple(wires or [resolve_device("cuda", own_gpu=True)])
        )

    @property
    def alone(self) -> bool:
        return not self.wires

    def all_reduce(self, values: Tensor) -> Tensor:
        return self._exchange(values, dist.all_reduce)

    def all_reduce_max(self, values: Tensor) -> Tensor:
        return self._exchange(values, lambda sent: dist.all_reduce(sent, dist.ReduceOp.MAX))

    def broadcast(self, rank: int, values: Tensor) -> Tensor:
        return self._exchange(values, lambda sent: dist.broadcast(sent, rank))

    def all_gather(self, values: Tensor) -> Tensor:
        """`(ranks, ...)`: everyone's values, which have one shape and dtype."""
        slots = values.expand(self.size, *values.shape)
        return self._exchange(slots, lambda sent: dist.all_gather(list(sent), sent[self.rank].clone()))

    def all_gather_ragged(self, values: Tensor) -> list[Tensor]:
        """Everyone's values, which may differ in length."""
        if self.alone:
            return [values]
        lengths = self.all_gather(torch.tensor(len(values))).tolist()
        padded = torch.cat([values, values.new_zeros(max(lengths) - len(values), *values.shape[1:])])
        return [part[:length] for part, length in zip(self.all_gather(padded), lengths, strict=True)]

    def all_gather_json(self, answer: Any) -> list[Any]:
        """Everyone's plain values. They travel as JSON, so no rank unpickles what another sent."""
        if self.alone:
            return [answer]
        sent = torch.frombuffer(bytearray(json.dumps(answer).encode()), dtype=torch.uint8)
        return [json.loads(part.numpy().tobytes()) for part in self.all_gather_ragged(sent)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block, which must exchange nothing, fails on one rank, it fails on all and none waits."""
        try:
            yield
        except Exception as error:
            self.all_gather_json(str(error) or type(error).__name__)
            raise
        for rank, cause in enumerate(self.all_gather_json(None)):
            if cause is not None:
                raise InputError(f"rank {rank}: {cause}")

    def _exchange(self, values: Tensor, collective: Callable[[Tensor], object]) -> Tensor:
        if self.alone:
            return values
        wire = self.wires[-1]  # whatever the device of `values`, which may differ from rank to rank
        sent = values.to(wire, copy=True, memory_format=torch.contiguous_format)
        try:
            if wire != self.wires[0]:
                # NCCL would wait for a dead rank until its timeout. Gloo notices one at once.
                dist.all_reduce(torch.zeros(1, device=self.wires[0]))
            collective(sent)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise RankError(
                f"rank {self.rank} lost contact with another rank: {first_line(error)}"
            ) from error
        return sent.to(values.device)


def _start_group(nccl: bool) -> None:
    """With blocking waits, NCCL's timeout is an exception. Without, torch ends the process."""
    blocking = nccl and "TORCH_NCCL_BLOCKING_WAIT" not in os.environ
    if blocking:
        os.environ["TORCH_NCCL_BLOCKING_WAIT"] = "1"
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
    finally:
        if blocking:
            del os.environ["TORCH_NCCL_BLOCKING_WAIT"]  # it has been read; the user's later groups are theirs


ALONE = ProcessGroup()
