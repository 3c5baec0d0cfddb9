"""Each row depends on the last, so there is nothing for a GPU to do: these are the CPU loops."""

from gsom.kernels.stream.numba_backend import learn_fuzzily, learn_rows, nearest, pool, ward

__all__ = ["learn_fuzzily", "learn_rows", "nearest", "pool", "ward"]
