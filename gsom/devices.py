"""Where tensors live, and where their random numbers come from."""

import os

import numpy as np
import torch

from gsom.errors import SettingError, require_count

DeviceLike = str | torch.device
Seed = int | np.random.RandomState | None


def resolve_device(device: DeviceLike, data: object = None, *, own_gpu: bool = False) -> torch.device:
    """The device to compute on. "auto" follows `data` if it is on a GPU, else takes CUDA if present.

    With `own_gpu`, a rank that `torchrun` started first makes its own GPU the current one.
    """
    if (
        own_gpu
        and str(device) in ("auto", "cuda")
        and "LOCAL_RANK" in os.environ
        and torch.cuda.is_available()
    ):
        torch.cuda.set_device(resolve_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    if device == "auto":
        if isinstance(data, torch.Tensor) and data.is_cuda:
            return data.device
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise SettingError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if kind == "cpu":
        return torch.device("cpu")
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) >= present:
        raise SettingError(f"device '{device}' is absent: torch sees {present} CUDA devices; try 'auto'")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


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
