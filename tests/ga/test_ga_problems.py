"""The defaults on problems whose answers are known, and encodings of the user's own."""

import math

import numpy as np
import pytest
import torch

from gsom import ga
from gsom.errors import SettingError


def test_a_tour_of_cities_on_a_circle(device):
    angles = torch.randperm(40, generator=torch.Generator().manual_seed(0)).to(device) * (2 * math.pi / 40)
    places = torch.polar(torch.ones_like(angles), angles)

    def shortness(tours):
        assert (tours.sort().values == torch.arange(40, device=device)).all()
        return -(places[tours] - places[tours.roll(1, -1)]).abs().sum(-1)

    result = ga.evolve(shortness, ga.Permutations(40), searches=2, generations=200, device=device)
    assert result.best_fitness.tolist() == pytest.approx([-80 * math.sin(math.pi / 40)] * 2)


@pytest.mark.parametrize(("mutation", "solved"), [(None, True), ("inversion", False)])
def test_an_assignment_needs_more_than_inversions(mutation, solved):
    wanted = torch.randperm(30, generator=torch.Generator().manual_seed(0))
    options = {"mutation": mutation, "searches": 3, "generations": 300, "target": 30}
    result = ga.evolve(lambda order: (order == wanted).sum(-1), ga.Permutations(30), **options)
    assert (result.best == wanted).all() == solved


def test_integers_of_narrow_and_wide_ranges(device):
    encoding = ga.Integers(5, low=[0, -3, 7, 0, -(10**12)], high=[1, 3, 7, 10**5, 10**12])
    wanted = torch.tensor([1, -3, 7, 31_415, 271_828_182_845], device=device)

    def nearness(x):
        assert encoding.encode(x).equal(x)
        return -(x - wanted).abs().double().log1p().sum(-1)

    assert ga.evolve(nearness, encoding, generations=400, target=0, device=device).best.equal(wanted)


@pytest.mark.parametrize("correlated", [False, True])
def test_a_knapsack(correlated, device):
    items = np.random.default_rng(5).integers(1, 100, (2, 200))
    items[0] = items[1] + 10 if correlated else items[0]
    room, best = 3000, np.zeros(3001)
    for value, weight in items.T:
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    values, weights = torch.tensor(items, dtype=torch.float32, device=device)
    result = ga.evolve(
        lambda bits: bits.float() @ values,
        ga.Bits(200),
        constraint=lambda bits: bits.float() @ weights - room,
        max_evaluations=20_000,
        device=device,
    )
    assert result.feasible and result.best.float() @ weights <= room
    assert best[-1] >= result.best.float() @ values == result.best_fitness > 0.98 * best[-1]
    assert result.history["excess"][0] > 0


@pytest.mark.parametrize("survival", ["generational", "plus", "one_to_one"])
def test_the_best_is_the_feasible_best_of_all_that_were_scored(survival, device):
    seen = []

    def limits(x):
        seen.append(x)
        return torch.stack([x.sum(-1) - 0.9, (x[..., 0] - 0.2).where(x[..., 1] < 0.9, math.nan)], -1)

    options = {"crossover": "differential", "population": 12, "searches": 3, "generations": 70}
    result = ga.evolve(
        lambda x: x.sum(-1), ga.Reals(4, 0, 1), constraint=limits, survival=survival, device=device, **options
    )
    scored = torch.stack(seen, 1)
    excess = limits(scored).clamp_min(0).sum(-1).nan_to_num(math.inf)
    for search in range(3):
        pairs = torch.stack([-excess[search], scored[search].sum(-1)], -1).tolist()
        wanted = [max(max(generation) for generation in pairs[: stop + 1]) for stop in range(70)]
        found = torch.stack([-result.history["excess"][:, search], result.history["best"][:, search]], -1)
        np.testing.assert_allclose(found.cpu(), wanted, atol=1e-6)
    torch.testing.assert_close(result.best.sum(-1), result.best_fitness)
    assert result.feasible.all()


def test_nothing_feasible_is_said_and_is_no_target():
    with pytest.warns(RuntimeWarning, match="nothing feasible"):
        result = ga.evolve(
            ga.count_ones,
            ga.Bits(9),
            constraint=lambda bits: bits.sum(-1) + torch.tensor([[1], [-4]]),
            searches=2,
            target=0,
            patience=5,
        )
    assert (result.feasible.tolist(), result.best_fitness.tolist()) == ([False, True], [0, 4])
    assert (result.stopped_by, result.excess.amin(1).tolist()) == ("patience", [1, 0])


def test_parents_survive_beside_children_and_copies_do_not():
    seen, places = set(), 2 ** torch.arange(7)

    def number(bits):
        seen.update((bits * places).sum(-1).tolist())
        return (bits * places).sum(-1)

    result = ga.evolve(number, ga.Bits(7), survival="plus", population=9, generations=12)
    assert result.fitness.tolist() == sorted(seen, reverse=True)[:9]


def test_differential_evolution_follows_a_rotated_valley(device):
    rotation = torch.linalg.qr(torch.randn(12, 12, generator=torch.Generator().manual_seed(0))).Q.to(device)
    scales = torch.logspace(0, 6, 12, device=device)
    options = {"crossover": "differential", "generations": 400, "target": -1e-6, "device": device}
    result = ga.evolve(lambda x: -((x - 1) @ rotation).square() @ scales, ga.Reals(12, -5, 5), **options)
    assert result.stopped_by == "target"
    assert (result.best - 1).abs().max() < 1e-3


def test_differential_evolution_starts_afresh_from_a_local_optimum():
    def two_wells(x):
        return -torch.minimum((x - 3).square().sum(-1) + 1, (x + 3).square().sum(-1))

    initial = 3 + torch.randn(20, 2, generator=torch.Generator().manual_seed(0)) / 10
    result = ga.evolve(
        two_wells, ga.Reals(2, -5, 5), crossover="differential", initial=initial, generations=130
    )
    assert result.history["best"][25] <= -1 < -1e-6 < result.best_fitness


@pytest.mark.parametrize("survival", ["generational", "plus"])
def test_the_best_goes_round_the_islands_of_its_own_search(survival, device):
    initial = torch.zeros(2, 12, 1, device=device)
    initial[0, 5], initial[1, 11] = 7, 9
    options = {"crossover_rate": 0, "mutation_rate": 0, "islands": 3, "migration_interval": 4}

    def tops(generations):
        result = ga.evolve(
            lambda x: x[..., 0],
            ga.Reals(1, 0, 9),
            initial=initial,
            generations=generations,
            survival=survival,
            **options,
        )
        return result.fitness.view(2, 3, 4).amax(2).tolist()

    assert tops(4) == [[0, 7, 0], [0, 0, 9]]
    assert tops(5) == tops(8) == [[0, 7, 7], [9, 0, 9]]
    assert tops(9) == [[7, 7, 7], [9, 9, 9]]


class Seats(ga.Encoding):
    """A permutation that says nothing of how it is bred."""

    genes = 8

    def sample(self, shape, *, generator):
        return torch.rand(*shape, 8, generator=generator, device=generator.device).argsort(-1).short()


def test_an_encoding_is_never_bred_as_what_it_is_not():
    with pytest.raises(SettingError, match=r"Seats does not say how it is bred.*crossover"):
        ga.evolve(lambda x: x[..., 0], Seats())
    result = ga.evolve(
        lambda x: (x.diff() == 1).sum(-1), Seats(), crossover_rate=0, mutation="swap", target=7
    )
    assert result.best.tolist() == list(range(8))


def test_an_encoding_brings_its_own_defaults_and_resumes():
    class Turned(Seats):
        population, crossover_rate, survival = 10, 0, "plus"

        def mutation(self, chromosomes, *, generator):
            return chromosomes.roll(1, -1)

    options = {"initial": [list(range(8))] * 2, "population": 2}
    start = ga.evolve(lambda x: -x[..., 0], Turned(), generations=2, **options)
    assert start.population[:, 0].tolist() == [0, 7]
    assert ga.evolve(lambda x: -x[..., 0], Turned(), generations=3, resume=start).generations == 3
    assert ga.evolve(lambda x: x[..., 0], Turned(), generations=1).population.shape == (10, 8)


@pytest.mark.parametrize("options", [{}, {"crossover": "uniform"}, {"crossover": "differential"}], ids=str)
def test_a_repair_holds_for_every_chromosome(options):
    class Shares(ga.Reals):
        def repair(self, chromosomes):
            positive = super().repair(chromosomes) + 1e-9
            return positive / positive.sum(-1, keepdim=True)

    def evenness(shares):
        torch.testing.assert_close(shares.sum(-1), torch.ones(len(shares)))
        return shares.prod(-1)

    assert ga.evolve(evenness, Shares(4, 0, 1), generations=70, **options).best.tolist() == pytest.approx(
        [0.25] * 4, abs=0.01
    )


@pytest.mark.parametrize("encoding", [ga.Integers(30, -2, 9), ga.Permutations(60), Seats()], ids=repr)
def test_diversity_runs_from_clones_to_random(encoding):
    population = encoding.sample((2, 500), generator=torch.Generator().manual_seed(1))
    population[1] = population[1, 0].clone()
    assert ga.diversity(population, encoding).tolist() == pytest.approx([1, 0], abs=0.05)
