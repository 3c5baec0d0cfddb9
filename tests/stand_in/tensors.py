"""Which device a tensor pretends to be on, and the tensors among a call's arguments."""

import torch
from torch import Tensor

from gsom.kernels.search import Codebook

CPU = torch.device("cpu")


def device_of(tensor):
    """The mark is on the storage, so views share it."""
    return getattr(tensor.untyped_storage(), "stand_in", CPU) if tensor.layout == torch.strided else CPU


def mark(tensor, device):
    if device != CPU:
        tensor.untyped_storage().stand_in = device
    return tensor


def mapped(value, change, kind=Tensor):
    """`value` with `change` applied to each tensor in it."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {name: mapped(part, change, kind) for name, part in value.items()}
    if isinstance(value, Codebook):  # without what a back end has packed, which a replay must pack again
        return Codebook(*mapped((value.weights, value.grid, value.metric), change, kind))
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([mapped(part, change, kind) for part in value])
    return value


def tensors_in(value):
    found = []
    mapped(value, lambda tensor: found.append(tensor) or tensor)
    return found
