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


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Codebook):
        value = value.weights, value.metric
    elif isinstance(value, dict):
        value = list(value.values())
    return (
        [tensor for part in value for tensor in tensors_in(part)] if isinstance(value, list | tuple) else []
    )
