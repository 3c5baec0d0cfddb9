import numpy as np
import pytest
import torch

from gsom import ga
from gsom.errors import GsomError


def test_bits_are_fair_unrelated_and_one_byte(device):
    sample = ga.Bits(67).sample((3, 3001), generator=torch.Generator(device).manual_seed(0))
    signs = sample.flatten(0, 1).double() * 2 - 1
    assert (signs.T @ signs / len(signs)).fill_diagonal_(0).abs().max() < 0.05
    assert signs.mean(0).abs().max() < 0.05
    assert sample.untyped_storage().nbytes() < sample.numel() + 64


def test_integers_and_permutations_are_drawn_evenly(device):
    generator = torch.Generator(device).manual_seed(0)
    numbers = ga.Integers(2, -1, 2).sample((4000,), generator=generator)
    assert (numbers + 1).flatten().bincount().tolist() == pytest.approx([2000] * 4, rel=0.07)
    _, counts = ga.Permutations(3).sample((6000,), generator=generator).unique(dim=0, return_counts=True)
    assert counts.tolist() == pytest.approx([1000] * 6, rel=0.1)


def test_three_bit_codes():
    values = torch.arange(8.0).unsqueeze(1)
    for gray, codes in [
        (True, "000 001 011 010 110 111 101 100"),
        (False, "000 001 010 011 100 101 110 111"),
    ]:
        encoding = ga.BinaryReals(1, 0, 7, bits=3, gray=gray)
        chromosomes = torch.tensor([[bit == "1" for bit in code] for code in codes.split()])
        assert encoding.encode(values).equal(chromosomes)
        assert encoding.decode(chromosomes).equal(values)


@pytest.mark.parametrize("gray", [True, False])
@pytest.mark.parametrize("bits", [1, 8, 13, 33, 52])
def test_coded_reals_come_back_within_half_a_step(bits, gray, device):
    low, high = [-1, 0.1, 5], [3, 0.3, 5]
    reals = ga.Reals(3, low, high, dtype=torch.float64)
    values = reals.sample((2, 100), generator=torch.Generator(device).manual_seed(0))
    encoding = ga.BinaryReals(3, low, high, bits=bits, gray=gray, dtype=torch.float64)
    assert (encoding.decode(encoding.encode(values)) - values).abs().max() <= 2 / (2**bits - 1) + 2e-15
    assert encoding.decode(encoding.encode([low, high])).tolist() == [low, high]


def test_bounds_that_float32_cannot_hold_are_rounded_inwards():
    ends = ga.Reals(1, -0.1, 0.1).encode(np.array([[-0.1], [0.1]])).double()
    assert 0.0999999 < ends.abs().min() <= ends.abs().max() <= 0.1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ga.Bits(0), "genes"),
        (lambda: ga.Bits(2).encode([0, 2]), "0 or 1"),
        (lambda: ga.Bits(2).encode([0, 1, 1]), "shape"),
        (lambda: ga.Reals(2, 0, [1, -1]), "low is above high for gene 1"),
        (lambda: ga.Reals(2, 0, float("inf")), "finite"),
        (lambda: ga.Reals(2, [0, 0, 0], 1), "each of the 2 genes"),
        (lambda: ga.Reals(1, 0.1, 0.1), "float64"),
        (lambda: ga.Reals(1, -3e38, 3e38), "too far apart"),
        (lambda: ga.Reals(2, 0, 1).encode([[0.5, 1.5]]), r"1.5 at \[0, 1\] is outside"),
        (lambda: ga.Reals(1, 0, 1).encode([float("nan")]), "outside"),
        (lambda: ga.Reals(1, 0, 1).encode(["high"]), "numbers"),
        (lambda: ga.BinaryReals(1, 0, 1, bits=53), "bits"),
        (lambda: ga.BinaryReals(1, 0, 1, gray="no"), "True or False"),
        (lambda: ga.Integers(1, 0, 2.5), "whole"),
        (lambda: ga.Integers(1, 0, 2**60), "whole numbers between"),
        (lambda: ga.Integers(1, 0, 5).encode([1.5]), "whole"),
        (lambda: ga.Integers(1, 0, 5).encode([6]), "outside"),
        (lambda: ga.Permutations(3).encode([0, 2, 2]), "each of 0 to 2 once"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(GsomError, match=cause):
        make()
