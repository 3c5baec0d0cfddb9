"""The Triton kernels build for real cards. The interpreter cannot compile, so a child process does it."""

import os
import subprocess
import sys

import pytest

ARGUMENTS = {
    "rows": "*fp32", "terms": "*fp32", "order": "*i64", "plans": "*i32", "unit": "i64",
    **dict.fromkeys(["weights", "centre", "stretch", "distances", "strengths", "reaches", "radii"], "*fp64"),
    **dict.fromkeys(["neighbours", "found", "sums", "peaks", "pieces", "hashes", "cut_rows"], "*i64"),
}  # fmt: skip
# From the CUDA programming guide: KiB of shared memory that one block may have.
LIMITS = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 120: 99}
SQUARES, ABSOLUTES = 0, 1
EVERY_VARIANT = [(SQUARES, 16), (SQUARES, 32), (SQUARES, 64), (SQUARES, 128), (SQUARES, 784), (ABSOLUTES, 16)]
# Each build takes seconds, so the test takes one a card. `python THIS_FILE` builds them all.
IN_THE_TEST = {75: 128, 80: 16, 86: 784, 89: 16, 90: 128, 120: 128}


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
        options={"enable_fp_fusion": True}
        | {name: value for name, value in settings.items() if name not in constants},
    )


def build_search(architecture, variants, skips):
    from gsom.kernels.search import triton_backend as backend
    from gsom.kernels.search.triton_sums import pull_kernel, tally_kernel

    build(pull_kernel, architecture, {}, neurons="*i64")
    floats, integers = ("distances", "masses", "totals"), ("neurons", "neighbours", "wins")
    build(tally_kernel, architecture, {}, **dict.fromkeys(floats, "*fp64"), **dict.fromkeys(integers, "*i64"))
    for reduction, span in variants:
        settings = backend.variant(reduction, span, architecture)
        coded = "*fp16" if reduction == SQUARES else "*fp32"
        pack = build(
            backend.pack_kernel,
            architecture,
            {"REDUCTION": reduction, "WIDTH": settings["WIDTH"], "SKIPS": skips},
            coded=coded,
        )
        codes = {"coded": coded, "coded_rows": coded}
        kernel = build(backend.search_kernel, architecture, settings | {"SKIPS": skips}, **codes)
        plans = [build(backend.plan_kernel, architecture, settings, **codes)] if skips else []
        shared = max(each.metadata.shared for each in (pack, kernel, *plans))
        print(f"sm_{architecture}, reduction {reduction}, {span} values: {shared / 1024:.0f} KiB", flush=True)
        assert shared <= 1024 * LIMITS[architecture] == backend.shared_memory(architecture)
        assert architecture < 80 or ("mma" in kernel.asm["ptx"]) == (reduction == SQUARES)


def build_the_rest(architecture):
    from gsom.kernels.fuzzy import triton_backend as fuzzy
    from gsom.kernels.online import triton_backend as online

    blocks = {"ROWS": fuzzy.BLOCK_ROWS, "CENTRES": fuzzy.BLOCK_CENTRES}
    kernels = [build(fuzzy.distance_kernel, architecture, blocks, centres="*fp64", out="*fp64")]
    pointers = {
        **dict.fromkeys(["genes", "box", "values", "rates", "squared_distances", "slots", "rules"], "*fp64"),
        **dict.fromkeys(["last", "stages", "seeds", "tally", "approaches"], "*i64"),
        "won": "*i8", "partial": "*i8", "lists": "*i32", "reals": "*fp64", "found": "*fp64",
    }  # fmt: skip
    training = {"REDUCTION": SQUARES, "UNIT_LENGTH": True, "BREEDS": True, "BLOCK": online.BLOCK}
    for kernel, settings in (
        (online._costs, {"REDUCTION": ABSOLUTES, "BLOCK": 128}),
        (online._train, training),
    ):
        kernels.append(build(kernel, architecture, settings | online.OPTIONS, **pointers))
        code = kernels[-1].asm["ptx"]
        assert "fma.rn.f64" not in code and "approx" not in code, "it would round unlike the definition"
    assert all(kernel.metadata.shared <= 1024 * LIMITS[architecture] for kernel in kernels)


def test_the_kernels_fit_each_cards_shared_memory_and_use_tensor_cores():
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    child = subprocess.run(
        [sys.executable, __file__, "some"], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stdout + child.stderr


if __name__ == "__main__":
    for card in LIMITS:
        for skips in [card in (80, 120)] if sys.argv[1:] else (False, True):
            build_search(card, [(SQUARES, IN_THE_TEST[card])] if sys.argv[1:] else EVERY_VARIANT, skips)
        if card in (75, 120) or not sys.argv[1:]:
            build_the_rest(card)
