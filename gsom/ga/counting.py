"""Counting bits for a fitness function.

torch's `bits.sum(-1)` first widens every bit to eight bytes, which on a large population takes far longer
than breeding it. While a fitness function runs, that one operation goes to a kernel with the same result.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gsom.ga.scoring import Fitness
from gsom.kernels.backends import run

_WORTH_A_CALL = 2**14  # bits whose quicker count pays for looking at one torch call
_LEAST_BITS = 4 * _WORTH_A_CALL
_EXACT_TYPES, _EXACT_UP_TO = (torch.int64, torch.int32, torch.float64, torch.float32), 2**24


def with_quick_counts(fitness: Fitness) -> Fitness:
    """The same function. It is watched only for as long as that pays."""
    pays = True

    def watched(values: Tensor) -> Any:
        nonlocal pays
        if not (pays and _are_many_bits(values)):
            return fitness(values)
        with _QuickCounts() as counts:
            scores = fitness(values)
        pays = counts.gain > 0
        return scores

    return watched


class _QuickCounts(TorchFunctionMode):
    gain = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling():
            self.gain -= _WORTH_A_CALL
            if func in (Tensor.sum, torch.sum) and args and (counts := _count(*args, **kwargs)) is not None:
                self.gain += args[0].numel()
                return counts
        return func(*args, **kwargs)


def _count(
    bits: Any, dim: Any = None, keepdim: Any = False, *more: Any, dtype: Any = torch.int64, **others: Any
) -> Tensor | None:
    """What `sum` gives, or None unless it is a plain count along the last dimension."""
    if not (
        _are_many_bits(bits)
        and bits.is_contiguous()
        and bits.shape[-1] <= _EXACT_UP_TO
        and dim in (-1, bits.ndim - 1)
        and dtype in _EXACT_TYPES
        and not (more or others or torch.jit.is_tracing())
    ):
        return None
    try:
        bits.data_ptr()
    except RuntimeError:  # under vmap a tensor has no memory of its own
        return None
    counts = run("breeding", "count", bits.device, bits).to(dtype)
    return counts.unsqueeze(-1) if keepdim else counts


def _are_many_bits(values: Any) -> bool:
    return (
        type(values) is Tensor
        and values.dtype == torch.bool
        and values.is_cpu
        and values.layout == torch.strided
        and values.numel() >= _LEAST_BITS
    )
