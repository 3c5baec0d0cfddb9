"""CUDA graphs: recording changes nothing, and a replay reads the same addresses, whoever owns them."""

import weakref

import torch

from stand_in.tensors import mapped, tensors_in


class Address:
    """Where a tensor lay, without keeping it alive."""

    def __init__(self, tensor):
        self.storage, self.dtype = weakref.ref(tensor.untyped_storage()), tensor.dtype
        self.layout = tensor.storage_offset(), tensor.shape, tensor.stride()

    def tensor(self):
        if self.storage() is None:
            raise RuntimeError("a CUDA graph reads memory that was freed")
        return torch.empty(0, dtype=self.dtype).set_(self.storage(), *self.layout)


class Graph:
    def __init__(self, gpu):
        self.gpu, self.calls = gpu, []
        self.own = []  # the storages made while recording, which the graph's pool keeps
        self.before = {}  # the bytes of all other storages, to put back

    def pool(self):
        return None

    def capture_begin(self, **_):
        self.gpu.recording = self

    def record(self, function, arguments, options):
        """Run a call in such a way that it can be undone."""
        for tensor in tensors_in((arguments, options)):
            storage = tensor.untyped_storage()
            if id(storage) not in self.before and not any(storage is own for own in self.own):
                self.before[id(storage)] = storage, storage.clone()
        result = function(*arguments, **options)
        made = [tensor for tensor in tensors_in(result) if id(tensor.untyped_storage()) not in self.before]
        self.own += [tensor.untyped_storage() for tensor in made]
        return result

    def keep(self, function, arguments, options, result):
        self.calls.append((function, *mapped((arguments, options, tensors_in(result)), Address)))

    def capture_end(self):
        self.gpu.recording = None
        with torch._C.DisableTorchFunction():
            for storage, saved in self.before.values():
                storage.copy_(saved)
        self.before = {}

    def replay(self):
        self.gpu.note("launch", "graph")
        with torch._C.DisableTorchFunction():
            for function, *call in self.calls:
                arguments, options, results = mapped(call, Address.tensor, Address)
                for place, value in zip(results, tensors_in(function(*arguments, **options)), strict=True):
                    place.copy_(value)
