"""The paper's schedules, genetic step and error, against worked values and properties."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from reference import metric_of

from gsom.devices import make_generator
from gsom.errors import SettingError
from gsom.grid import Grid
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.settings import Genetics
from gsom.maps.train import online, published
from gsom.maps.train.online import Chunk, Stage
from gsom.maps.train.published import Schedule, cut_off_gaussian

CPU = torch.device("cpu")
STILL = [Stage(partial(cut_off_gaussian, sigma=99), 1e-300)]  # all are near, and only breeding moves them


def uniform(*shape, seed=0):
    return torch.rand(shape, dtype=torch.float64, generator=make_generator(seed, CPU))


def bred(weights, rows, grid, genetics, stages=STILL, seed=0):
    selector = OperatorSelector.start(genetics, weights.device, len(weights))
    chunks, generator = [Chunk(part) for part in rows], make_generator(seed, weights.device)
    count = sum(map(len, rows))
    return published.train_epoch(
        weights, chunks, count, grid, stages, metric_of(), selector, generator
    ).cpu(), selector


def only(approach, *operators, **settings):
    return replace(Genetics.published(approach), operators=operators, **settings)


def test_the_worked_schedule():
    grid = Grid(10, 10)
    sigmas, rates = zip(*(Schedule().at(grid, epoch, 5) for epoch in range(5)), strict=True)
    assert sigmas == pytest.approx([14.142136, 7.292665, 3.760603, 1.939227, 1])
    assert rates == pytest.approx([0.5, 0.25, 0.5 / 3, 0.125, 0.1])
    weights, sizes = torch.ones(1, 100, 1, dtype=torch.float64), []
    weights[0, 44] = 2
    for epoch in range(5):
        stages = Schedule().stages(grid, epoch, 5)
        moved = online.train_epoch(weights, [Chunk(torch.tensor([[3]]))], 1, grid, stages, metric_of())
        sizes.append(int((moved != weights).sum()))
    assert sizes == [100, 100, 45, 9, 1]


def test_the_other_forms_of_the_schedule():
    schedule = Schedule(sigma=4, sigma_decay=2, rate=0.8, rate_form="exponential", rate_decay=0.5)
    assert schedule.at(Grid(3, 3), 2, 5) == pytest.approx((4 / math.e, 0.8 / math.e))
    assert Schedule().at(Grid(3, 4), 0, 1) == (5, 0.5)
    assert all(Schedule().at(Grid(side, side + 1), 6, 7)[0] == 1 for side in range(1, 60))
    with pytest.raises(SettingError, match="rate_form"):
        Schedule(rate_form="linear")


def test_mutations_give_the_worked_values_and_keep_sign_and_exponent(device):
    weights = torch.full((1, 900, 1), 0.75, dtype=torch.float64, device=device)

    def survivors(operator, row):
        rows = [torch.tensor([[row]], dtype=torch.float64)]
        genetics = only("any_mate", operator, after_each_row=False)
        return set(bred(weights, rows, Grid(30, 30), genetics)[0].flatten().tolist())

    assert survivors("bit_flip", 0.0) == {0.75, 0.5}
    assert {0.875, 0.75 + 2**-30} < survivors("bit_flip", 0.9) <= {0.75 + 2**-k for k in range(3, 55)}
    assert {0.625} < survivors("bit_swap", 0.0) <= {0.5 + 2**-k for k in range(2, 54)}


@pytest.mark.parametrize("approach", ["any_mate", "same_ring_mate", "fittest_mate"])
def test_crossover_takes_its_genes_from_the_right_mate(device, approach):
    grid, weights = Grid(7, 7), uniform(1, 49, 6) + 1
    weights[0, 24] = 0.5
    genetics = only(approach, "crossover", after_each_row=False)
    found = bred(weights.to(device), [torch.zeros(1, 6)], grid, genetics)[0][0]
    givers = (found.unsqueeze(1) == weights[0]).long().argmax(1)  # (neurons, features)
    neurons, genes = (givers != torch.arange(49).unsqueeze(1)).nonzero().T
    mates, rings = givers[neurons, genes], grid.squared_distance(torch.arange(49), torch.tensor(24))
    rank = weights[0].norm(dim=1).argsort().argsort()  # the winner is 0, and the pool 1 to 48
    assert len(neurons.unique()) > 20 and 24 not in neurons
    assert (rings[neurons] == rings[mates]).all() == (approach == "same_ring_mate")
    assert (rank[mates] == rank[neurons] + 1).all() == (approach == "fittest_mate")
    assert (rank[neurons].max() <= 48 - 14) == (approach == "fittest_mate")


def test_only_the_pool_breeds_and_nobody_gets_less_fit(device):
    grid, weights, row = Grid(7, 7), uniform(4, 49, 5) + 1, torch.zeros(1, 5)
    weights[:, 24] = 0.5
    stages = [Stage(partial(cut_off_gaussian, sigma=2), 1e-300)]
    found, _ = bred(weights.to(device), [row], grid, Genetics.published(), stages)
    assert (found != weights).any(2).any(0).nonzero().flatten().tolist() == [16, 17, 18, 23, 25, 30, 31, 32]
    assert (found.norm(dim=2) <= weights.norm(dim=2)).all()


def test_the_step_after_an_epoch_judges_by_all_rows(device):
    weights, rows = uniform(1, 64, 3) + 1, uniform(6, 3, seed=1) + 1
    rows[-1] = 5
    found, selector = bred(weights.to(device), [rows], Grid(8, 8), Genetics.published(after_each_row=False))
    gain = torch.cdist(weights[0], rows).mean(1) - torch.cdist(found[0], rows).mean(1)
    assert gain.min() > -1e-7 and gain.max() > 0.01
    assert (gain[torch.cdist(rows, weights[0]).argmin(1)] == 0).all()
    assert selector.tally[0, 0].sum() == 1


@pytest.mark.parametrize("strategy", ["roulette", "in_turn", "random", "fittest_mate"])
def test_strategies(device, strategy):
    _, selector = bred(
        uniform(1, 100, 4).to(device), [uniform(29, 4)], Grid(10, 10), Genetics.published(strategy)
    )
    tries, successes = selector.tally[0].cpu()
    assert tries.sum() == 30 and 0 < successes.sum() < 30
    if strategy == "roulette":
        assert selector.slots[0].tolist() == pytest.approx((1.1 ** (2 * successes - tries).double()).tolist())
    elif strategy == "fittest_mate":
        assert tries.tolist() == [0, 0, 30]
    else:
        assert selector.slots[0].tolist() == [1, 1, 1] and tries.min() > 0
        assert strategy == "random" or tries.tolist() == [10, 10, 10]


def test_a_seed_gives_one_result_however_the_rows_are_cut(device):
    grid, weights, rows = Grid(6, 6), uniform(1, 36, 4).repeat(2, 1, 1).to(device), uniform(40, 4, seed=1)
    run = partial(
        bred, weights, grid=grid, genetics=Genetics.published(), stages=Schedule().stages(grid, 1, 4)
    )
    (whole, selector), (cut, other_wheel) = run([rows]), run(rows.split(7))
    assert torch.allclose(whole, cut, rtol=1e-9, atol=0) and torch.equal(selector.tally, other_wheel.tally)
    assert torch.equal(whole, run([rows])[0])
    assert not torch.allclose(whole, run([rows], seed=1)[0]) and not torch.allclose(whole[0], whole[1])


def test_the_papers_error(backend_device):
    weights = torch.tensor([[[0.0, 0], [10, 0]], [[3, 4], [3, 4]]], device=backend_device)
    chunks = [
        Chunk(torch.tensor([[3.0, 4], [torch.nan, torch.nan]])),
        Chunk(torch.tensor([[9.0, 0]]), torch.tensor([3])),
    ]
    assert published.half_squared_error(weights, chunks, metric_of()).tolist() == pytest.approx(
        [28 / 8, 156 / 8]
    )
