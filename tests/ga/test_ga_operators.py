import itertools
import math
from functools import partial

import pytest
import torch

from gsom import ga
from gsom.errors import InputError, SettingError

NAN, INF = math.nan, math.inf
SELECTIONS = [ga.roulette, ga.stochastic_universal, ga.rank, partial(ga.tournament, size=40)]
EXCHANGES = [ga.one_point, partial(ga.multi_point, points=3), ga.uniform, ga.stretch_crossover]


@pytest.fixture
def generator(device):
    return torch.Generator(device).manual_seed(0)


@pytest.mark.parametrize(
    ("fitness", "shares"),
    [
        ([0, 1, 3], [0, 0.25, 0.75]),
        ([0, 0, 0, 0], [0.25] * 4),
        ([-2, -2], [0.5, 0.5]),
        ([-1, 0, 2], [0, 0.25, 0.75]),
        ([NAN, 1, 3], [0, 0.25, 0.75]),
        ([NAN, 0, -0.0], [0, 0.5, 0.5]),
        ([NAN, NAN], [0.5, 0.5]),
        ([-INF, -5], [0, 1]),
        ([INF, 1e300, INF], [0.5, 0, 0.5]),
        ([1e308, 1e308], [0.5, 0.5]),
        ([1e-320, 3e-320], [0.25, 0.75]),
    ],
)
def test_the_wheel_on_awkward_fitness(fitness, shares, generator):
    fitness = torch.tensor(fitness, dtype=torch.float64, device=generator.device)
    assert ga.roulette_probabilities(fitness).tolist() == pytest.approx(shares)
    chosen = ga.stochastic_universal(fitness, 8, generator=generator)
    assert chosen.bincount(minlength=len(shares)).tolist() == [8 * share for share in shares]


@pytest.mark.parametrize("select", SELECTIONS)
def test_searches_are_separate_and_nan_is_not_chosen(select, generator):
    fitness = torch.tensor([[[NAN, 2, NAN]], [[1, NAN, -INF]]], device=generator.device)
    assert select(fitness, 5, generator=generator).tolist() == [[[1] * 5], [[0] * 5]]
    with pytest.raises(InputError, match="population"):
        select(fitness[..., :0], 1, generator=generator)


def test_a_wheel_of_more_than_2_to_the_24_slots(generator):
    fitness = torch.ones(2**24 + 2**22, device=generator.device)
    chosen = ga.roulette(fitness, 20_000, generator=generator)
    late = chosen[chosen >= 2**24]
    assert len(late) == pytest.approx(4000, abs=250)
    assert (late % 5).bincount().min() > 700  # float32 spins would skip one slot in five


def test_universal_sampling_gives_each_its_share_in_a_random_order(generator):
    fitness = torch.rand(50, 9, device=generator.device, generator=generator)
    chosen = ga.stochastic_universal(fitness, 30, generator=generator)
    counts = torch.nn.functional.one_hot(chosen, 9).sum(1)
    assert (counts - 30 * fitness / fitness.sum(1, keepdim=True)).abs().max() < 1
    assert (chosen.diff() < 0).any(1).all()


def test_a_tournament_of_three(generator):
    chosen = ga.tournament(torch.arange(4, device=generator.device), 100_000, size=3, generator=generator)
    assert (chosen.bincount() / 100_000 * 64).tolist() == pytest.approx([1, 7, 19, 37], abs=0.4)


@pytest.mark.parametrize("cross", EXCHANGES)
@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(1,), (2, 3, 1), (5, 2), (0, 4), (3, 7, 70)])
def test_crossing_only_exchanges_genes(cross, dtype, shape, generator):
    parents = torch.randint(3, (*shape, 2), device=generator.device, generator=generator).to(dtype)
    first, second = parents.unbind(-1)
    before = parents.clone()
    child, sibling = cross(first, second, generator=generator)
    assert (((child == first) & (sibling == second)) | ((child == second) & (sibling == first))).all()
    assert (child.dtype, child.shape) == (dtype, shape)
    assert parents.equal(before)


@pytest.mark.parametrize("points", [1, 2, 3, 9])
def test_every_set_of_cuts_is_equally_likely(points, generator):
    zeros = torch.zeros(30_000, 5, dtype=torch.int64, device=generator.device)
    child, _ = ga.multi_point(zeros, zeros + 1, points=points, generator=generator)
    patterns, counts = child.diff().abs().unique(dim=0, return_counts=True)
    wanted = [list(row) for row in itertools.product((0, 1), repeat=4) if sum(row) == min(points, 4)]
    assert patterns.tolist() == wanted
    assert counts.tolist() == pytest.approx([30_000 / len(wanted)] * len(wanted), rel=0.06)


def test_uniform_genes_are_fair_and_unrelated(generator):
    ones = torch.ones(8000, 130, device=generator.device)
    child, _ = ga.uniform(ones, -ones, generator=generator)
    assert child.mean(0).abs().max() < 0.06
    assert (child.T @ child / 8000).fill_diagonal_(0).abs().max() < 0.06


def test_a_stretch_is_one_run_of_genes(generator):
    zeros = torch.zeros(2000, 4, device=generator.device)
    child, _ = ga.stretch_crossover(zeros, zeros + 1, generator=generator)
    wanted = {tuple(float(a <= g <= b) for g in range(4)) for a in range(4) for b in range(a, 4)}
    assert set(map(tuple, child.tolist())) == wanted


def test_blend_reaches_alpha_beyond_the_parents(generator):
    first = torch.full((5000, 3), 2.0, device=generator.device)
    child, sibling = ga.blend(first, first + 4, alpha=0.25, generator=generator)
    assert [float(end) for end in child.aminmax()] == pytest.approx([1, 7], abs=0.01)
    torch.testing.assert_close(child + sibling, 2 * first + 4)


@pytest.mark.parametrize("rate", [0, 1e-300, 0.001, 0.1, 0.5, 1])
def test_bits_flip_independently(rate, generator):
    zeros = torch.zeros(20_000, 20, dtype=torch.bool, device=generator.device)
    flipped = ga.bit_flip(zeros, rate=rate, generator=generator).double()
    assert not zeros.any()
    assert flipped.mean(0).tolist() == pytest.approx(
        [rate] * 20, abs=4.5 * math.sqrt(rate * (1 - rate) / 20_000)
    )
    assert float(flipped.sum(1).var()) == pytest.approx(20 * rate * (1 - rate), rel=0.15)


def test_gaussian_steps_and_bounds(generator):
    zeros = torch.zeros(40_000, 2, device=generator.device)
    high = zeros.new_tensor([INF, 0.5])
    moved = ga.gaussian(zeros, sigma=2, rate=0.25, high=high, generator=generator)
    steps = moved[:, 0][moved[:, 0] != 0]
    assert (len(steps), float(steps.std())) == pytest.approx((10_000, 2), rel=0.03)
    assert moved[:, 1].max() == 0.5
    assert not zeros.any()


def test_gaussian_scales_between_a_pair(generator):
    zeros = torch.zeros(40_000, dtype=torch.float64, device=generator.device)
    moved = ga.gaussian(zeros, sigma=(1e-6, 1), rate=1, generator=generator)
    # The mean of log|N(0, 1)| is -0.635.
    assert float(moved.abs().log().mean()) == pytest.approx(math.log(1e-3) - 0.635, abs=0.08)


@pytest.mark.parametrize(("dtype", "width"), [(torch.float64, 52), (torch.float32, 23)])
def test_mantissa_operators(dtype, width, generator):
    genes = torch.full((20_000, 3), 0.75, dtype=dtype, device=generator.device)
    flipped, swapped = (op(genes, generator=generator) for op in (ga.mantissa_flip, ga.mantissa_swap))
    assert (flipped != genes).sum(1).eq(1).all()
    assert set(flipped.unique().tolist()) == {
        0.5,
        0.75,
        *(0.75 + 2.0 ** -(3 + bit) for bit in range(width - 1)),
    }
    assert (swapped != genes).sum(1).max() == 1
    assert set(swapped.unique().tolist()) == {0.5 + 2.0 ** -(2 + bit) for bit in range(width)}


def test_bad_input_is_named(generator):
    reals = torch.zeros(4, 3, device=generator.device)
    for call, error, cause in [
        (partial(ga.one_point, reals, reals[:2]), InputError, "one shape"),
        (partial(ga.blend, reals.bool(), reals.bool()), InputError, "floating-point"),
        (partial(ga.bit_flip, reals), InputError, "torch.bool"),
        (partial(ga.bit_flip, reals.bool(), rate=2), SettingError, "rate"),
        (partial(ga.gaussian, reals, sigma=(2, 1)), SettingError, "rising pair"),
        (partial(ga.mantissa_flip, reals.long()), InputError, "floating-point"),
        (partial(ga.tournament, reals, 2, size=0), SettingError, "size"),
    ]:
        with pytest.raises(error, match=cause):
            call(generator=generator)


def test_each_move_reaches_just_its_own_neighbours(device):
    base, places = list(range(6)), list(itertools.combinations(range(7), 2))
    wanted = {
        ga.inversion: [base[:a] + base[a:b][::-1] + base[b:] for a, b in places if b - a > 1],
        ga.shift: [base[:a] + base[c:b] + base[a:c] + base[b:] for a, b in places for c in range(a + 1, b)],
        ga.swap: [[{a: b, b: a}.get(gene, gene) for gene in base] for a, b in places if b < 6],
    }
    generator, orders = (
        torch.Generator(device).manual_seed(0),
        torch.arange(6.0, device=device).expand(3, 900, 6),
    )
    for move, neighbours in wanted.items():
        assert move(orders, generator=generator).flatten(0, 1).unique(dim=0).tolist() == sorted(neighbours)
        assert move(orders[..., :1], generator=generator).equal(orders[..., :1])


def test_order_crossover_refuses_what_is_no_permutation():
    with pytest.raises(InputError, match="permutations of 0 to 2"):
        ga.order_crossover(torch.tensor([1, 2, 3]), torch.tensor([3, 2, 1]), generator=torch.Generator())


def test_steps_are_log_uniform_either_way_and_come_round(device):
    encoding, generator = ga.Integers(2, [0, 4], [7, 4]), torch.Generator(device).manual_seed(0)
    numbers = torch.tensor([0, 4], device=device).expand(40_000, 2)
    mutants = ga.step(numbers, encoding, rate=0.5, generator=generator)
    sizes = [math.log((size + 1) / size, 8) for size in range(1, 8)]
    wanted = [0.5, *[(up + down) / 4 for up, down in zip(sizes, reversed(sizes), strict=True)]]
    assert (mutants[:, 0].bincount() / 40_000).tolist() == pytest.approx(wanted, abs=0.006)
    assert (mutants[:, 1] == 4).all()


def test_simulated_binary_crossover_has_its_published_spread(device):
    first, generator = torch.zeros(100_000, device=device), torch.Generator(device).manual_seed(0)
    child, sibling = ga.simulated_binary(first, first + 2, eta=2, generator=generator)
    spread = ((child - sibling).abs() / 2)[child != 0]
    found = [
        len(spread) / 100_000,
        *[part.float().mean().item() for part in (child > 1, spread < 0.8, spread > 1.5)],
    ]
    assert found == pytest.approx([0.5, 0.25, 0.8**3 / 2, 1.5**-3 / 2], abs=0.006)


def test_a_differential_step_is_to_the_guide_and_by_a_difference():
    population, generator = (
        torch.tensor([0.0, 10, 100]).view(3, 1).expand(500, 3, 4),
        torch.Generator().manual_seed(0),
    )
    children = ga.differential(population, population + 2, scale=(0.5, 0.5), rate=0, generator=generator)
    steps = children - population
    assert ((steps != 0).sum(-1) == 1).all()
    assert (steps.sum(-1) - 1).unique().tolist() == [-50, -45, -5, 5, 45, 50]
