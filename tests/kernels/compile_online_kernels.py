"""Builds the Triton kernels for real chips. Run as a script, since tests turn the interpreter on."""

import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gsom.kernels.online import triton_backend as kernels

POINTERS = {"won": "*i8", "partial": "*i8", "lists": "*i32"} | dict.fromkeys(
    ("last", "stages", "seeds", "tally", "approaches"), "*i64"
)


def build(kernel, chip, **constants):
    types = (
        POINTERS
        | dict.fromkeys(kernels.SIZES + kernels.SWITCHES, "i32")
        | dict.fromkeys(constants, "constexpr")
    )
    source = ASTSource(kernel, {name: types.get(name, "*fp64") for name in kernel.arg_names}, constants)
    code = triton.compile(source, target=GPUTarget("cuda", chip, 32), options=kernels.OPTIONS).asm["ptx"]
    assert "fma.rn.f64" not in code and "approx" not in code, "the kernel would round unlike the definition"


if __name__ == "__main__":
    for chip in map(int, sys.argv[1:]):
        build(kernels._costs, chip, METRIC=1, BLOCK=128)
        build(kernels._train, chip, METRIC=0, UNIT_LENGTH=True, BREEDS=True, BLOCK=kernels.BLOCK)
