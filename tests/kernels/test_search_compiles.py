"""The Triton kernels build for real chips. The interpreter cannot compile, so a child process does it."""

import os
import subprocess
import sys

import pytest

POINTERS = {
    "rows": "*fp32", "terms": "*fp32",
    **dict.fromkeys(["weights", "centre", "stretch", "distances", "strengths"], "*fp64"),
    **dict.fromkeys(["neighbours", "found", "sums", "peaks"], "*i64"),
}  # fmt: skip


def build(kernel, capability, settings, **pointers):
    import triton
    from triton.backends.compiler import GPUTarget

    constants = {name: value for name, value in settings.items() if name in kernel.arg_names}
    kinds = {**POINTERS, **pointers, **dict.fromkeys(constants, "constexpr")}
    signature = {name: kinds.get(name, "i32") for name in kernel.arg_names}
    aligned = {
        (place,): [["tt.divisibility", 16]] for place, name in enumerate(signature) if name in pointers
    }
    return triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", capability, 32),
        options={name: value for name, value in settings.items() if name.startswith("num_")},
    )


def build_all(capability):
    from gsom.kernels.search import triton_backend as backend
    from gsom.kernels.search.contract import ABSOLUTES, SQUARES
    from gsom.kernels.search.triton_sums import pull_kernel

    build(pull_kernel, capability, {}, neurons="*i64")
    for reduction, span in [(SQUARES, 128), (SQUARES, 784), (ABSOLUTES, 16)]:
        settings, coded = backend.variant(reduction, span), "*fp16" if reduction == SQUARES else "*fp32"
        build(backend.pack_kernel, capability, settings, coded=coded)
        kernel = build(backend.search_kernel, capability, settings, coded=coded, scratch=coded)
        assert ("mma" in kernel.asm["ptx"]) == (reduction == SQUARES)
        assert kernel.metadata.shared <= 1024 * {80: 99, 90: 227}[capability]  # 99: workstation cards


@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile_and_use_tensor_cores(capability):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    child = subprocess.run(
        [sys.executable, __file__, str(capability)], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr


if __name__ == "__main__":
    build_all(int(sys.argv[1]))
