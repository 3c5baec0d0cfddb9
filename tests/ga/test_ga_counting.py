import pytest
import torch

from gsom import ga
from gsom.ga import counting

BITS = torch.rand(2, 300, 333, generator=torch.Generator().manual_seed(0)) < 0.9


@pytest.fixture
def counted(monkeypatch):
    """The shapes that reached the kernel."""
    shapes, run = [], counting.run
    monkeypatch.setattr(counting, "run", lambda *call: shapes.append(call[-1].shape) or run(*call))
    return shapes


@pytest.mark.parametrize(
    ("fitness", "quick"),
    [
        (lambda x: x.sum(-1), True),
        (lambda x: torch.sum(x != x[0, 0], dim=2, keepdim=True), True),
        (lambda x: x.sum(-1, dtype=torch.float32), True),
        (lambda x: x.flatten().sum(0), True),
        (lambda x: x.sum(-1, dtype=torch.uint8), False),
        (lambda x: x.sum(), False),
        (lambda x: x.sum(1), False),
        (lambda x: x.sum((1, 2)), False),
        (lambda x: x.sum(axis=-1), False),
        (lambda x: x.mT.sum(-1), False),
        (lambda x: torch.sum(input=x, dim=-1), False),
        (lambda x: torch.sum(x, -1, out=torch.empty(2, 300, dtype=torch.int64)), False),
        (lambda x: (x * 3).sum(-1), False),
        (torch.vmap(lambda x: x.sum(-1)), False),
    ],
)
def test_every_sum_gives_what_torch_gives(backend_device, counted, fitness, quick):
    torch.testing.assert_close(counting.with_quick_counts(fitness)(BITS), fitness(BITS), rtol=0, atol=0)
    assert bool(counted) == quick


def test_a_fitness_still_sees_the_whole_population_once_a_generation(counted):
    def rarity(bits):
        return (bits != (bits.float().mean(0) > 0.5)).sum(-1)

    result = ga.evolve(rarity, ga.Bits(256), population=1024, generations=4)
    assert counted == [(1024, 256)] * 4
    assert result.fitness.equal(rarity(result.population))


def test_a_fitness_of_many_small_calls_is_soon_left_alone(counted):
    watched = counting.with_quick_counts(lambda x: x.sum(-1) + sum(row.sum() for row in x[0]))
    assert watched(BITS).equal(watched(BITS))
    assert len(counted) == 1
