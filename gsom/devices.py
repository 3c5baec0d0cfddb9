"""Where tensors live, and where their random numbers come from."""

import copy
import os
import warnings
from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.errors import SettingError, require_count

DeviceLike = str | torch.device
Seed = int | np.random.RandomState | None


class Card(NamedTuple):
    """A GPU as its driver describes it."""

    name: str = "unknown"
    capability: str = "unknown"
    multiprocessors: int = 128


def resolve_device(device: DeviceLike, data: object = None, *, own_gpu: bool = False) -> torch.device:
    """The device to compute on. "auto" follows `data` if it is on a GPU, else takes one that works.

    With `own_gpu`, a rank that `torchrun` started first makes its own GPU the current one.
    """
    if (
        own_gpu
        and str(device) in ("auto", "cuda")
        and "LOCAL_RANK" in os.environ
        and torch.cuda.is_available()
    ):
        torch.cuda.set_device(_present_gpu("cuda", int(os.environ["LOCAL_RANK"])))
    if device == "auto":
        if isinstance(data, Tensor) and data.is_cuda:
            return data.device
        return _gpu_or_cpu(_present_gpu(device, None)) if torch.cuda.is_available() else torch.device("cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise SettingError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if kind == "cpu":
        return torch.device("cpu")
    gpu = _present_gpu(device, int(index) if index else None)
    if cause := why_unusable(gpu):
        raise SettingError(f"{cause}; try device 'auto'")
    return gpu


def _present_gpu(asked: DeviceLike, index: int | None) -> torch.device:
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (index or 0) >= present:
        name = asked if index is None else f"cuda:{index}"
        raise SettingError(f"device '{name}' is absent: torch sees {present} CUDA devices; try 'auto'")
    if index is None:
        # Asking starts CUDA, which fails in a forked child and warns at length about a card that is too old.
        try:
            with warnings.catch_warnings(action="ignore"):
                index = torch.cuda.current_device()
        except RuntimeError:
            index = 0
    return torch.device("cuda", index)


@cache
def why_unusable(gpu: torch.device) -> str | None:
    """None if torch can run a kernel on `gpu`. A build that lacks the card's architecture cannot."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(2, device=gpu).sum().item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return f"torch {torch.__version__} cannot run on {gpu} ({first_line(error)})"
    return None


@cache
def _gpu_or_cpu(gpu: torch.device) -> torch.device:
    if cause := why_unusable(gpu):
        warnings.warn(f"{cause}; using the CPU", RuntimeWarning, stacklevel=2)
        return torch.device("cpu")
    return gpu


def forget_gpus() -> None:
    """Forget what was found out about the GPUs."""
    card_of.cache_clear()
    why_unusable.cache_clear()
    _gpu_or_cpu.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_gpus)  # a child cannot use the CUDA that its parent started


@cache
def card_of(gpu: torch.device) -> Card:
    """What kind of GPU this is, as far as its driver says."""
    try:
        found = torch.cuda.get_device_properties(gpu)
    except Exception:  # the description only labels and tunes, so a job need not fail with it
        return Card()
    return Card(found.name, f"{found.major}.{found.minor}", found.multi_processor_count)


def ignoring_default_device[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Decorates a way into gsom, inside which a tensor made with no device must be on the CPU."""

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        if not torch._C._is_torch_function_mode_enabled() or torch.get_default_device().type == "cpu":
            return function(*arguments, **options)
        # A default device is a torch function mode. Setting it to the CPU would make `as_tensor` copy there.
        with torch._C.DisableTorchFunction():
            return function(*arguments, **options)

    return call


def shield_methods(kind: type) -> None:
    """Put `ignoring_default_device` on each public method and property that a class defines."""
    for name, member in list(vars(kind).items()):
        if name.startswith("_"):
            continue
        if isinstance(member, FunctionType):
            setattr(kind, name, ignoring_default_device(member))
        elif isinstance(member, classmethod):
            setattr(kind, name, classmethod(ignoring_default_device(member.__func__)))
        elif isinstance(member, property) and member.fget is not None:
            setattr(kind, name, member.getter(ignoring_default_device(member.fget)))


def moved[Value](value: Value, device: torch.device) -> Value:
    """`value` with every tensor in it on `device`, through containers and gsom's own objects.

    What holds no tensor that must move is given back itself, not copied.
    """
    if isinstance(value, Tensor):
        return value.to(device)  # type: ignore[return-value]
    whole: Any = value
    if isinstance(value, list | tuple):
        parts = dict(enumerate(value))
    elif isinstance(value, dict):
        parts = value
    elif type(value).__module__.startswith("gsom.") and hasattr(value, "__dict__"):
        parts = whole.__getstate__() or {}
    else:
        return value
    placed = {key: moved(part, device) for key, part in parts.items()}
    if all(placed[key] is part for key, part in parts.items()):
        return value
    if isinstance(value, list | tuple):
        return getattr(whole, "_make", type(whole))(placed.values())
    whole = copy.copy(value)
    (whole if isinstance(value, dict) else vars(whole)).update(placed)
    return whole


def column_medians(values: Tensor) -> Tensor:
    """`values.nanmedian(0).values`, which CUDA refuses under `torch.use_deterministic_algorithms`."""
    if not values.is_cuda:
        return values.nanmedian(0).values
    middle = ((values == values).sum(0, keepdim=True) - 1).clamp_min_(0) // 2
    return values.sort(0).values.gather(0, middle)[0]  # NaN sorts last


def make_generator(random_state: Seed, device: torch.device) -> torch.Generator:
    """A private generator. None takes fresh entropy; no global random state is read or changed."""
    generator = torch.Generator(device)
    if random_state is None:
        generator.seed()
    elif isinstance(random_state, np.random.RandomState):
        generator.manual_seed(int(random_state.randint(2**31 - 1)))
    else:
        require_count("random_state", random_state, 0, 2**63 - 1)
        generator.manual_seed(int(random_state))
    return generator


def reseed(generator: torch.Generator, *keys: int) -> torch.Generator:
    """Start the numbers that belong to `keys`, whatever was drawn before."""
    return generator.manual_seed(int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0]))


def spawn(generator: torch.Generator, device: torch.device) -> torch.Generator:
    """A generator on `device` whose numbers follow from the state of `generator`."""
    if generator.device.type == device.type:
        return generator
    seed = torch.randint(2**62, (), device=generator.device, generator=generator)
    return torch.Generator(device).manual_seed(int(seed))


def first_line(error: BaseException) -> str:
    """The gist of what a driver or a compiler says at length."""
    return str(error).strip().partition("\n")[0][:200]
