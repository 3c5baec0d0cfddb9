"""The textbook's 12-bit example, value by value."""

import runpy
from pathlib import Path

import pytest
import torch

from gsom import ga


def bits(*rows):
    return torch.tensor([[bit == "1" for bit in row] for row in rows])


POPULATION = bits(
    *["111001100101", "001100111010", "011101110011", "001000101000"],
    *["010001100100", "010011000101", "101011011011", "000010111100"],
)
FITNESS = torch.tensor([7, 6, 8, 3, 4, 5, 8, 5])


def test_first_generation():
    result = ga.evolve(lambda x: x.sum(-1), ga.Bits(12), initial=POPULATION, generations=1)
    assert result.fitness.equal(FITNESS)
    assert result.best.equal(POPULATION[2])
    assert result.history["mean"].tolist() == [46 / 8]


def test_shares():
    shares = [15.22, 13.04, 17.39, 6.52, 8.70, 10.87, 17.39, 10.87]
    assert (100 * ga.roulette_probabilities(FITNESS.tolist())).tolist() == pytest.approx(shares, abs=0.005)


def test_spins():
    spins = torch.tensor([79, 44, 9, 74, 44, 86, 48, 23]) / 100
    assert (ga.spin_wheel(FITNESS, spins) + 1).tolist() == [7, 3, 1, 7, 3, 7, 4, 2]


def test_crossing():
    children = ga.cross_at(POPULATION[1], POPULATION[6], 4)
    assert torch.stack(children).equal(bits("001111011011", "101000111010"))


@pytest.mark.parametrize(
    ("select", "slots"),
    [
        (ga.tournament, [11, 9, 14, 1, 3, 6, 14, 6]),
        (ga.rank, [11, 9, 14, 1, 3, 6, 14, 6]),
        (ga.roulette, FITNESS.tolist()),
        (ga.stochastic_universal, FITNESS.tolist()),
    ],
)
def test_chances(select, slots, device):
    chosen = select(FITNESS.to(device), 200_000, generator=torch.Generator(device).manual_seed(0))
    assert (chosen.bincount() / 200_000).tolist() == pytest.approx([s / sum(slots) for s in slots], abs=0.004)


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/examples/textbook.py"))
    assert "best 111111111111" in capsys.readouterr().out
