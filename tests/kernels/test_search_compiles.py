"""The Triton search builds for real cards. The interpreter cannot compile, so a child process does it."""

import os
import subprocess
import sys

import pytest

ARGUMENTS = {
    "rows": "*fp32", "terms": "*fp32", "unit": "i64",
    **dict.fromkeys(["weights", "centre", "stretch", "distances", "strengths"], "*fp64"),
    **dict.fromkeys(["neighbours", "found", "sums", "peaks", "pieces", "hashes", "cut_rows"], "*i64"),
}  # fmt: skip
# From the CUDA programming guide: KiB of shared memory that one block may have.
LIMITS = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 120: 99}
SQUARES, ABSOLUTES = 0, 1
EVERY_VARIANT = [(SQUARES, 16), (SQUARES, 32), (SQUARES, 64), (SQUARES, 128), (SQUARES, 784), (ABSOLUTES, 16)]
# Each build takes seconds, so a test takes a card's hungriest. `python THIS_FILE` builds them all.
HUNGRIEST = {75: 784, 80: 784, 86: 64, 89: 128, 90: 128, 120: 784}


def build(kernel, architecture, settings, **pointers):
    import triton
    from triton.backends.compiler import GPUTarget

    constants = {name: value for name, value in settings.items() if name in kernel.arg_names}
    kinds = {**ARGUMENTS, **pointers, **dict.fromkeys(constants, "constexpr")}
    signature = {name: kinds.get(name, "i32") for name in kernel.arg_names}
    aligned = {
        (place,): [["tt.divisibility", 16]]
        for place, name in enumerate(signature)
        if kinds.get(name, "").startswith("*") and name not in kernel.do_not_specialize_on_alignment
    }
    return triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", architecture, 32),
        options={name: value for name, value in settings.items() if name.startswith("num_")},
    )


def build_for(architecture, variants):
    from gsom.kernels.search import triton_backend as backend
    from gsom.kernels.search.triton_sums import pull_kernel

    build(pull_kernel, architecture, {}, neurons="*i64")
    for reduction, span in variants:
        settings = backend.variant(reduction, span, architecture)
        coded = "*fp16" if reduction == SQUARES else "*fp32"
        pack = build(backend.pack_kernel, architecture, settings | {"num_warps": 4}, coded=coded)
        kernel = build(backend.search_kernel, architecture, settings, coded=coded, coded_rows=coded)
        shared = max(pack.metadata.shared, kernel.metadata.shared)
        print(f"sm_{architecture}, reduction {reduction}, {span} values: {shared / 1024:.0f} KiB", flush=True)
        assert shared <= 1024 * LIMITS[architecture] == backend.shared_memory(architecture)
        assert architecture < 80 or ("mma" in kernel.asm["ptx"]) == (reduction == SQUARES)


def test_the_kernels_fit_each_cards_shared_memory_and_use_tensor_cores():
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    child = subprocess.run(
        [sys.executable, __file__, "hungriest"], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stdout + child.stderr


if __name__ == "__main__":
    for card in LIMITS:
        build_for(card, [(SQUARES, HUNGRIEST[card])] if sys.argv[1:] else EVERY_VARIANT)
