"""A stand-in for two CUDA devices, so that code for a GPU runs under CUDA's rules where there is none.

Its tensors are CPU tensors whose storage is marked with a device. `rules` enforces what CUDA would, and
`driver` answers for `torch.cuda`. Numba's kernels run in place of Triton's. It shows wrong devices, waits and
launches; it says nothing of speed, streams or the Triton kernels themselves.
"""

from stand_in.driver import installed

__all__ = ["installed"]
