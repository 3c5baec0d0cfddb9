"""Every back end breeds the children that plain loops do."""

import itertools
import os
import subprocess
import sys

import pytest
import torch

from gsom import ga
from gsom.ga import draws
from gsom.kernels import breeding
from gsom.kernels.backends import run


def call(device, function, *arguments):
    moved = [a.to(device, copy=True) if torch.is_tensor(a) else a for a in arguments]
    result = run("breeding", function, device, *moved)
    return (moved[0] if result is None else result).cpu()


def test_fill_is_splitmix64(backend_device):
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    table = call(backend_device, "fill", torch.empty(3, dtype=torch.float64), 1234567, 0.0, 1.0)
    assert table.tolist() == [(word >> 11) / 2**53 for word in published]


def test_winners(backend_device):
    scores = torch.tensor([[3.0, 1, 3], [-torch.inf, 0, torch.inf]])
    contestants = torch.tensor([[[1, 2, 0], [1, 1, 1]], [[0, 0, 1], [2, 1, 0]]])
    assert call(backend_device, "winners", scores, contestants).tolist() == [[2, 1], [1, 2]]


@pytest.mark.parametrize(
    ("searches", "count", "genes", "dtype"),
    [(1, 2, 1, torch.uint8), (3, 7, 70, torch.uint8), (2, 3, 2100, torch.int32)],
)
@pytest.mark.parametrize("points", [None, 1, 3])
def test_crossing(backend_device, searches, count, genes, dtype, points):
    generator, pairs = torch.Generator().manual_seed(0), (count + 1) // 2
    pool = torch.randint(200, (searches, count, genes), generator=generator).to(dtype)
    parents = torch.randint(count, (searches, 2 * pairs), generator=generator)
    if points:
        kernel, table = "cross_at_cuts", draws.cuts((searches, pairs), genes, points, generator)
    else:
        kernel, table = "cross_by_mask", draws.masks((searches, pairs), genes, generator)
    children = call(backend_device, kernel, pool, parents, table)
    assert children.shape == pool.shape
    for search in range(searches):
        for child in range(count):
            row = table[search, child % pairs].tolist()
            couple = pool[search, parents[search, [child, (child + pairs) % (2 * pairs)]]].tolist()
            sides = [sum(c <= g for c in row) if points else row[g // 32] >> g % 32 for g in range(genes)]
            assert children[search, child].tolist() == [couple[side % 2][g] for g, side in enumerate(sides)]


def test_mutation(backend_device):
    sites = torch.tensor([1, 2, 6, 7, 20])
    bits = torch.tensor([[0, 1, 0], [1, 0, 0]], dtype=torch.uint8)
    assert call(backend_device, "flip", bits, sites).tolist() == [[1, 0, 0], [1, 0, 1]]
    limits = torch.tensor([[2.0, 1, 1], [-9, -1, -9], [9, 9, 0.5]])
    moved = call(backend_device, "nudge", torch.zeros(2, 3), sites, torch.tensor([1.0, -3, 4, 5, 6]), limits)
    assert moved.tolist() == [[2, -1, 0], [0, 0, 0.5]]


def test_counting(backend_device):
    bits = (torch.rand(2, 333, 300, generator=torch.Generator().manual_seed(0)) < 0.9).to(backend_device)
    for view in (bits, bits.mT, bits[0, 0]):
        assert ga.count_ones(view).equal(view.sum(-1))


@pytest.mark.parametrize("genes", [1, 2, 11])
def test_order_crossover(backend_device, genes):
    generator = torch.Generator().manual_seed(0)
    pool, parents = (
        torch.rand(2, 25, genes, generator=generator).argsort(),
        torch.randint(25, (2, 26), generator=generator),
    )
    stretches = draws.stretches((2, 13), genes, 0.8, generator)
    children = call(backend_device, "cross_in_order", pool, parents, stretches)
    for search, child in itertools.product(range(2), range(25)):
        own, mate = pool[search, parents[search, [child, (child + 13) % 26]]].tolist()
        start, stop = stretches[search, child % 13].tolist()
        rest = [gene for gene in mate if gene not in own[start:stop]]
        assert children[search, child].tolist() == rest[:start] + own[start:stop] + rest[start:]


def test_rearranging(backend_device):
    moves = torch.tensor([[1, 5, 0, 0], [0, 6, 1, 1], [1, 6, 2, 3], [2, 2, 0, 0]])
    moved = call(backend_device, "rearrange", torch.arange(6).repeat(4, 1), moves).tolist()
    assert ["".join(map(str, row)) for row in moved] == ["043215", "512340", "034512", "012345"]


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float64])
def test_copies(backend_device, dtype):
    pool = torch.randint(2, (2, 400, 10), generator=torch.Generator().manual_seed(0)).to(dtype)
    wanted = [[rows.index(row) < place for place, row in enumerate(rows)] for rows in pool.tolist()]
    assert breeding.copies(pool.to(backend_device)).tolist() == wanted


@pytest.mark.parametrize("encoding", [ga.Bits(20), ga.Reals(5, -1, 1)], ids=repr)
def test_a_run_does_not_depend_on_the_back_end(backend_device, monkeypatch, encoding):
    options = {"population": 9, "generations": 4, "searches": 2, "crossover": "one_point"}
    found = ga.evolve(lambda x: x.sum(-1), encoding, device=backend_device, **options)
    monkeypatch.setenv("GSOM_BACKEND", "torch")
    wanted = ga.evolve(lambda x: x.sum(-1), encoding, device=backend_device, **options)
    torch.testing.assert_close(found.population, wanted.population)


def test_the_kernels_build_for_real_chips():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def build_kernels(chip):
    import triton
    from triton.backends.compiler import GPUTarget

    from gsom.kernels.breeding import triton_backend as kernels

    tile = {"ENTRIES": 2, "ROWS": 32, "COLUMNS": 64}
    for kernel, pointers, constants in [
        (kernels.cross_kernel, ["u8", "i64", "i32", "u8"], {**tile, "BY_MASK": True}),
        (kernels.cross_kernel, ["i32", "i64", "i64", "i32"], {**tile, "BY_MASK": False}),
        (kernels.flip_kernel, ["u8", "i64"], {"BLOCK": 256}),
        (kernels.nudge_kernel, ["fp32", "i64", "fp32", "fp32"], {"BLOCK": 256}),
    ]:
        signature = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
        signature |= {name: f"*{kind}" for name, kind in zip(kernel.arg_names, pointers, strict=False)}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=GPUTarget("cuda", chip, 32)).asm["cubin"]


if __name__ == "__main__":
    build_kernels(80)
    build_kernels(90)
