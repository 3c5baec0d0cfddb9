"""What CUDA refuses, what makes the host wait, and what is launched."""

import sys
from collections import Counter, defaultdict

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stand_in.tensors import CPU, device_of, mark, tensors_in

# These take only a shape or a dtype from their other tensors, or copy between devices.
MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "new_tensor", "is_same_size"}
# Elsewhere a tensor of no dimensions may stay on the host.
NO_HOST_SCALARS = {"stack", "cat", "searchsorted", "scatter", "scatter_", "gather"}
# The host needs a value, or a size that depends on values.
WAITS = {
    "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__contains__", "equal",
    "allclose", "nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount",
}  # fmt: skip
ONLY_ALLOCATE = {"empty", "new_empty", "empty_like", "__get__"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "addmm", "baddbmm", "einsum"}
ATOMIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_"}


class Gpu(TorchFunctionMode):
    """Sees every call to torch. `counts` has launches, waits and sums in no fixed order, by line."""

    def __init__(self):
        super().__init__()
        self.current, self.free_bytes = 0, 20 * 2**30
        self.counts = defaultdict(Counter)

    def note(self, kind, name):
        frame = sys._getframe(1)
        while frame and not frame.f_globals.get("__name__", "").startswith("gsom."):
            frame = frame.f_back
        if frame:
            self.counts[kind][f"{frame.f_globals['__name__']}:{frame.f_lineno} {name}"] += 1

    def named(self, device):
        device = torch.device(device)
        return torch.device("cuda", self.current) if device == torch.device("cuda") else device

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            device = device_of(arguments[0])
            return {"device": device, "is_cuda": device != CPU, "is_cpu": device == CPU}[
                function.__self__.__name__
            ]
        if name in ("to", "cpu", "cuda", "as_tensor") and isinstance(arguments[0], Tensor):
            return self._move(name, arguments[0], arguments[1:], options)
        options.pop("pin_memory", None)
        tensors = tensors_in((arguments, options))
        devices = set(map(device_of, tensors))
        if options.get("device") is not None:
            device, options["device"] = self.named(options["device"]), CPU
        elif name in MAY_MIX or name in ("__getitem__", "__setitem__"):
            device = device_of(arguments[0])
        else:
            device = next(iter(devices - {CPU}), CPU)
        if (generator := options.get("generator")) is not None and generator.device.type != device.type:
            raise RuntimeError(
                f"Expected a '{device.type}' generator for {name}, but found {generator.device}"
            )
        if devices | {device} == {CPU}:
            return function(*arguments, **options)
        if name in ("numpy", "__array__"):
            if not options.get("force"):
                raise TypeError(f"{name} of a tensor on {device}: move it to the host first")
            return self._move("cpu", arguments[0], (), {}).numpy(force=True)
        self._check_devices(name, arguments, tensors, device)
        self._check_arithmetic(name, arguments, options, tensors)
        if self._waits(name, arguments, options, devices):
            self.note("wait", name)
        return self.launch(name, function, arguments, options, device)

    def launch(self, name, function, arguments, options, device):
        """Run a call. It is a launch unless it only allocates, or gives views."""
        given = [tensor.untyped_storage() for tensor in tensors_in((arguments, options))]
        in_place = (
            name == "__setitem__" or name[:3] == "__i" or "out" in options or name[-1] == "_" != name[-2]
        )
        result = function(*arguments, **options)
        made = [
            part for part in tensors_in(result) if not any(part.untyped_storage() is old for old in given)
        ]
        for part in made:
            mark(part, device)
        if (made or in_place or name == "kernel") and name not in ONLY_ALLOCATE:
            self.note("launch", name)
        return result

    def _move(self, name, tensor, arguments, options):
        device, source = options.pop("device", None), device_of(tensor)
        dtype = options.pop("dtype", None)
        for argument in arguments:
            if isinstance(argument, Tensor):
                device, dtype = device_of(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif not isinstance(argument, bool | None):  # `Module.to` passes on its defaults
                device = argument
        device = self.named(device or {"cpu": CPU, "cuda": "cuda"}.get(name, source))
        if device != source:
            options["copy"] = True
            self.note("wait", f"copy to {device.type}")
        if device == CPU:
            return tensor.to(dtype=dtype or tensor.dtype, **options)
        return self.launch("to", Tensor.to, (tensor,), {"dtype": dtype or tensor.dtype, **options}, device)

    @staticmethod
    def _check_devices(name, arguments, tensors, device):
        if name in MAY_MIX or name.startswith("new_") or name.endswith("_like") or name == "tensor":
            return
        if name in ("__getitem__", "__setitem__"):
            index = tensors_in(arguments[1])
            others = [part for part in index if device_of(part) != CPU and part.ndim]
            # Only a plain slice is assigned by a copy, which may cross devices.
            others += tensors_in(arguments[2:]) if any(part.ndim for part in index) else []
        else:
            others = tensors
        changes_host = name[-1] == "_" != name[-2] and tensors and device_of(tensors[0]) != device
        for tensor in others:
            scalar = device_of(tensor) == CPU and not tensor.ndim and name not in NO_HOST_SCALARS
            if changes_host or (device_of(tensor) != device and not scalar):
                found = [str(device_of(part)) for part in tensors]
                raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {found}")

    def _check_arithmetic(self, name, arguments, options, tensors):
        floats = bool(tensors) and tensors[0].is_floating_point()
        if name in PRODUCTS and not floats:
            raise RuntimeError(f"{name} on CUDA is not implemented for {tensors[0].dtype}")
        weighted = name == "bincount" and len(tensors) > 1
        with_indices = name in ("median", "nanmedian") and (len(arguments) > 1 or "dim" in options)
        if (weighted or with_indices or name == "histc") and torch.are_deterministic_algorithms_enabled():
            raise RuntimeError(f"{name} on CUDA does not have a deterministic implementation")
        running = name in ("cumsum", "cumsum_") and tensors[0].numel() == tensors[0].shape[arguments[1]] > 32
        reducing = name.startswith("scatter_reduce") and {"sum", "mean"} & {*map(str, arguments[4:5])}
        if weighted or (floats and (name in ATOMIC_SUMS or running or reducing)):
            self.note("unordered", name)

    @staticmethod
    def _waits(name, arguments, options, devices):
        if name in ("__getitem__", "__setitem__"):
            fills = name == "__setitem__" and not isinstance(arguments[2], Tensor)
            masks = any(part.dtype == torch.bool for part in tensors_in(arguments[1]))
            return (masks and not fills) or len(devices) > 1
        if name == "repeat_interleave":
            return isinstance(arguments[-1], Tensor) and "output_size" not in options
        return name in WAITS or name in ("tensor", "new_tensor") or (name == "copy_" and len(devices) > 1)
