import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gsom import ga
from gsom.callbacks import Listener
from gsom.errors import GsomError
from gsom.ga import stopping
from gsom.views import ProgressBar, TensorBoard

SELECTIONS = ["tournament", "roulette", "stochastic_universal", "rank"]
CROSSOVERS = ["uniform", "one_point", "multi_point", "stretch"]
MUTATIONS = ["gaussian", "mantissa_swap", "mantissa_flip"]


def ones(values):
    return values.sum(-1)


def near_one(values):
    return -(values - 1).square().sum(-1)


def assert_same(found, wanted):
    torch.testing.assert_close(found.state_dict(), wanted.state_dict(), rtol=0, atol=0)


class Recorder(Listener):
    def start(self, steps, settings):
        self.steps, self.records = steps, []

    def record(self, record):
        self.records.append(record)


@pytest.mark.parametrize("constant", [0, -1e6, 1e12, 2**62])
def test_defaults_solve_a_200_bit_match(constant, device):
    pattern = torch.arange(200, device=device) % 3 == 0
    shift = torch.tensor(
        constant, dtype=torch.float64 if isinstance(constant, float) else None, device=device
    )
    result = ga.evolve(lambda x: (x == pattern).sum(-1) + shift, ga.Bits(200), searches=3, device=device)
    assert (result.best == pattern).all()
    assert (result.best_fitness == constant + 200).all()
    assert (result.generations, result.evaluations) == (400, 400 * 256)


@pytest.mark.parametrize(("encoding", "error"), [(ga.Reals, 1e-3), (ga.BinaryReals, 0.01)])
def test_defaults_find_a_real_optimum(encoding, error, device):
    result = ga.evolve(near_one, encoding(9, -10, 10), generations=200, device=device)
    assert (result.best - 1).abs().max() < error


def test_a_thousand_searches_each_find_their_own_answer(device):
    patterns = ga.Bits(10).sample((10, 100, 1), generator=torch.Generator(device).manual_seed(5))
    options = {"population": 16, "searches": (10, 100), "target": 10, "device": device}
    result = ga.evolve(lambda x: (x == patterns).sum(-1), ga.Bits(10), **options)
    assert result.best.equal(patterns[:, :, 0])
    assert result.history["mean"].shape == (result.generations, 10, 100)


@pytest.mark.parametrize("seed", range(30))
def test_any_settings_keep_the_bounds_and_an_honest_record(seed, device):
    pick, seen = random.Random(seed).choice, []
    genes, searches, reals = pick([1, 2, 7]), pick([(), (1,), (2, 3)]), seed % 3 > 0
    encoding = (ga.Reals if reals else ga.BinaryReals)(genes, 0.1, 0.3)
    population, elites = pick([(2, 0), (2, 1), (7, 0), (7, 3), (10, 1)])

    def fitness(values):
        seen.append(values)
        return values.sum(-1)

    result = ga.evolve(
        fitness,
        encoding,
        population=population,
        generations=pick([1, 9, 70]),
        searches=searches,
        selection=pick(SELECTIONS),
        crossover=pick([*CROSSOVERS, None]),
        mutation=pick(MUTATIONS) if reals else None,
        crossover_rate=pick([0.5, 1]),
        mutation_scale=2.0,
        elites=elites,
        device=device,
    )
    values = torch.stack(seen)
    scores = torch.stack([generation.sum(-1) for generation in seen])
    assert values.shape == (result.generations, *searches, population, genes)
    assert 0.1 <= values.double().min() <= values.double().max() <= 0.3
    assert result.history["generation_best"].equal(scores.amax(-1))
    assert result.history["best"].equal(scores.amax(-1).cummax(0).values)
    torch.testing.assert_close(result.history["mean"], scores.double().mean(-1))
    torch.testing.assert_close(result.best.sum(-1), result.best_fitness)
    assert result.population.equal(seen[-1])
    if elites:
        kept = scores.topk(elites).values
        assert (kept[1:] >= kept[:-1] - 1e-6).all()


def test_one_bit():
    assert ga.evolve(ones, ga.Bits(1), initial=[[0], [0], [0]], generations=20).best.tolist() == [True]


def test_rates_of_zero_only_copy():
    first = torch.eye(9, dtype=torch.bool)
    result = ga.evolve(ones, ga.Bits(9), initial=first, generations=5, crossover_rate=0, mutation_rate=0)
    assert result.fitness.tolist() == [1] * 9


@pytest.mark.parametrize("selection", SELECTIONS)
def test_awkward_fitness(selection, device):
    def run(fitness):
        options = {"population": 31, "generations": 40, "selection": selection, "device": device}
        return ga.evolve(fitness, ga.Bits(6), **options)

    holes = run(lambda x: torch.where(x[..., 0], math.nan, ones(x) - 9.0))
    assert holes.best_fitness == -4
    assert holes.history["mean"].isfinite().all()
    assert run(lambda x: 1 / (6.0 - ones(x))).best_fitness == math.inf
    assert run(lambda x: ones(x) * 0).best_fitness == 0
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert run(lambda x: ones(x) * math.nan).best_fitness == -math.inf


def test_fitness_may_use_numpy_a_buffer_or_autograd():
    buffer, weight = torch.empty(8), torch.ones((), requires_grad=True)

    def with_autograd(bits):
        scores = ones(bits) * weight
        scores.sum().backward(retain_graph=True)
        return scores

    runs = [
        ga.evolve(fitness, ga.Bits(30), population=8, generations=10)
        for fitness in (
            with_autograd,
            lambda x: x.numpy().sum(-1, np.float32),
            lambda x: buffer.copy_(ones(x)),
        )
    ]
    assert_same(runs[1], runs[0])
    assert_same(runs[2], runs[0])


def test_batches_change_nothing():
    sizes, options = (
        set(),
        {"population": 10, "generations": 5, "searches": 2, "constraint": lambda x: ones(x) - 3},
    )
    batched = ga.evolve(lambda x: sizes.add(x.shape[1]) or ones(x), ga.Bits(9), batch_size=4, **options)
    assert_same(batched, ga.evolve(ones, ga.Bits(9), **options))
    assert sizes == {4, 2}


def test_the_users_own_operators():
    result = ga.evolve(
        ones,
        ga.Reals(1, 0, 10),
        initial=[[1], [2]],
        generations=2,
        elites=0,
        selection=lambda scores, count, generator: scores.argsort(descending=True),
        crossover=lambda first, second, generator: (first * 10, second * 3),
        mutation=lambda children, generator: children - 1,
    )
    assert result.population.tolist() == [[9], [2]]


def test_a_few_given_chromosomes_join_random_ones():
    given = np.array([[1.0, 1.0], [0.0, 2.0]])
    result = ga.evolve(near_one, ga.Reals(2, -3, 3), initial=given, population=6, searches=2, generations=1)
    assert result.population[:, :2].tolist() == [given.tolist()] * 2
    assert len(result.population[:, 2:].unique()) == 16


def test_stopping():
    reached = ga.evolve(ones, ga.Bits(40), target=35)
    assert reached.stopped_by == "target"
    assert reached.history["best"][-2] < 35 <= reached.best_fitness
    stalled = ga.evolve(ones, ga.Bits(20), patience=7)
    assert (stalled.stopped_by, int((stalled.history["best"] == stalled.best_fitness).sum())) == (
        "patience",
        8,
    )
    assert ga.evolve(ones, ga.Bits(20), patience=2, tolerance=20).generations == 3
    spent = ga.evolve(ones, ga.Bits(20), population=10, max_evaluations=95)
    assert (spent.stopped_by, spent.evaluations) == ("max_evaluations", 90)
    assert ga.evolve(ones, ga.Bits(20), max_seconds=1e-9).stopped_by == "max_seconds"
    assert ga.evolve(ones, ga.Bits(20), target=1, check_every=5).generations == 5


def test_a_budget_is_not_cut_short_at_400_generations(monkeypatch):
    def run(**rule):
        calls = itertools.count(1)
        result = ga.evolve(lambda x: ones(x) * 0 + min(next(calls), 450), ga.Bits(2), population=2, **rule)
        return result.stopped_by, result.generations

    assert run(max_evaluations=1000) == ("max_evaluations", 500)
    assert run(target=440) == ("target", 440)
    assert run(patience=10) == ("patience", 460)
    assert run(target=440, generations=9) == ("generations", 9)
    monkeypatch.setattr(stopping, "STALL", 100)
    with pytest.warns(RuntimeWarning, match="target was not reached"):
        assert run(target=451) == ("stalled", 600)
    ticks, began = itertools.count(1), stopping.time.perf_counter()
    monkeypatch.setattr(stopping, "time", SimpleNamespace(perf_counter=lambda: began + 1000 * next(ticks)))
    assert run(max_seconds=699_500) == ("max_seconds", 700)


def test_seeds_are_private():
    before = torch.get_rng_state()
    runs = [
        ga.evolve(ones, ga.Bits(99), generations=3, random_state=s).best.tolist() for s in (0, 0, 1, None)
    ]
    assert runs[0] == runs[1] != runs[2] != runs[3]
    assert torch.get_rng_state().equal(before)


def test_listeners_see_every_generation_and_change_nothing(tmp_path, capsys, device):
    recorder, options = Recorder(), {"generations": 20, "device": device}
    listeners = [recorder, TensorBoard(tmp_path), ProgressBar()]
    result = ga.evolve(ones, ga.Bits(30), listeners=listeners, check_every=6, **options)
    assert_same(result, ga.evolve(ones, ga.Bits(30), **options))
    assert [(r.step, r.last) for r in recorder.records] == [(step, step == 20) for step in range(1, 21)]
    events = EventAccumulator(str(tmp_path)).Reload()
    for name in ("best", "mean"):
        assert [point.value for point in events.Scalars(name)] == pytest.approx(result.history[name].tolist())
    spread = 2 * result.population.double().std(0, correction=0).mean().item()
    assert [events.Scalars("diversity")[at].value for at in (0, -1)] == pytest.approx([1, spread], abs=0.01)
    assert "20/20" in capsys.readouterr().err


def test_diversity_of_reals():
    encoding = ga.Reals(50, -2, 6)
    population = encoding.sample((2, 1000), generator=torch.Generator().manual_seed(0))
    population[1] = 3
    assert ga.diversity(population, encoding).tolist() == pytest.approx([1, 0], abs=0.02)


KINDS = [
    *[(ga.Bits(9), {"selection": selection}) for selection in SELECTIONS],
    (ga.BinaryReals(2, 0, 1), {"constraint": lambda x: x - 0.9, "elites": 2}),
    (ga.Reals(3, 0, 1), {"islands": 2, "migration_interval": 9}),
    (
        ga.Reals(3, 0, 1),
        {"crossover": "differential", "crossover_rate": 0.5, "constraint": lambda x: x - 0.9},
    ),
    (ga.Reals(3, 0, 1), {"objectives": 3, "reference": [0, 0, 0], "constraint": lambda x: x - 0.9}),
    (ga.Integers(4, 0, 9), {"objectives": 4, "reference": [0] * 4, "islands": 2, "migration_interval": 9}),
    (ga.Permutations(5), {}),
]


def run_kind(encoding, options, **more):
    return ga.evolve(
        torch.clone if "objectives" in options else ones, encoding, population=8, **options, **more
    )


@pytest.mark.parametrize(("encoding", "options"), KINDS, ids=lambda part: repr(part)[:14])
def test_torchs_default_device_is_not_used(encoding, options):
    with torch.device("meta"):
        found = run_kind(encoding, options, generations=12, device="cpu", listeners=[Recorder()])
    assert_same(found, run_kind(encoding, options, generations=12))


@pytest.mark.parametrize(("encoding", "options"), KINDS, ids=lambda part: repr(part)[:14])
def test_a_generation_never_waits_for_the_gpu(encoding, options, stand_in, monkeypatch):
    monkeypatch.setenv("GSOM_BACKEND", "torch")

    def waits(generations):
        stand_in.counts.clear()
        assert run_kind(encoding, options, generations=generations, device="cuda").best.is_cuda
        assert not stand_in.counts["unordered"]
        return stand_in.counts["wait"]

    waits(2)  # fills the caches
    assert waits(35) == waits(2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fitness": lambda x: x.sum(-1, keepdim=True)}, r"must return shape \(256,\).* not \(256, 1\)"),
        ({"fitness": lambda x: x.sum()}, "must return shape"),
        ({"fitness": lambda x: None}, "not NoneType"),
        ({"fitness": lambda x: x.zero_().sum(-1)}, "in place"),
        ({"encoding": 12}, "encoding"),
        ({"population": 1}, "population"),
        ({"generations": 0}, "generations"),
        ({"searches": 0}, "searches"),
        ({"population": 4, "elites": 4}, "elites"),
        ({"selection": "lottery"}, "'tournament', 'roulette'"),
        ({"crossover": "blend"}, "crossover for Bits"),
        ({"mutation": lambda x, generator: x.float()}, "mutation operator must return torch.bool"),
        ({"initial": torch.zeros(5, 4), "population": 3}, "initial holds 5"),
        ({"initial": torch.zeros(2, 5, 4), "searches": 3}, "initial holds"),
        ({"max_evaluations": 5}, "max_evaluations"),
        ({"tolerance": 0.1}, "patience"),
        ({"resume": {}}, "resume must be"),
        ({"fitness": lambda x: x[..., :2]}, "pass objectives=2"),
        ({"objectives": 2}, r"shape \(100, 2\)"),
        ({"objectives": 2, "target": 1}, "target is for one objective"),
        ({"objectives": 2, "survival": "generational"}, "must be 'plus'"),
        ({"objectives": 2, "reference": [0]}, "reference"),
        ({"reference": [0]}, "reference"),
        ({"constraint": lambda x: x.any(-1)}, "by how much"),
        ({"constraint": lambda x: x.sum(0)}, "by how much"),
        ({"constraint": 3}, "constraint must be a function"),
        ({"survival": "one_to_one"}, "differential"),
        ({"survival": "plus", "elites": 2}, "elites has no effect"),
        ({"islands": 3, "population": 10}, "shared equally"),
        ({"islands": 2, "population": 10, "migrants": 5}, "migrants"),
        ({"migrants": 1}, "without islands"),
        ({"encoding": ga.Permutations(4), "crossover": "uniform"}, "must be one of 'order'"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(GsomError, match=cause):
        ga.evolve(**{"fitness": ones, "encoding": ga.Bits(4), "generations": 2, **options})
