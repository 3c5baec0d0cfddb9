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

from gsom.errors import InputError, RankError, SettingError


@dataclass(frozen=True)
class ProcessGroup:
    """`wire` is the device that the process group sends from; None when there is no group."""

    rank: int = 0
    size: int = 1
    wire: torch.device | None = None

    @classmethod
    def join(cls, device: torch.device) -> "ProcessGroup":
        """The default process group. If there is none yet, it is made from the variables of `torchrun`."""
        if not dist.is_initialized():
            if "WORLD_SIZE" not in os.environ:
                raise SettingError("distributed=True needs torchrun, or a process group that is initialised")
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        on_gpu = device.type == "cuda" and "nccl" in dist.get_backend_config()
        return cls(dist.get_rank(), dist.get_world_size(), device if on_gpu else torch.device("cpu"))

    @property
    def alone(self) -> bool:
        return self.wire is None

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
        if self.wire is None:
            return values
        sent = values.to(self.wire, copy=True, memory_format=torch.contiguous_format)
        try:
            collective(sent)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise RankError(f"rank {self.rank} lost contact with another rank: {cause}") from error
        return sent.to(values.device)


ALONE = ProcessGroup()
