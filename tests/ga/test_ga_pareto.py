"""Several objectives, against brute force and fronts that are known."""

import itertools
import math

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils._python_dispatch import TorchDispatchMode

from gsom import ga
from gsom.errors import GsomError
from gsom.views import TensorBoard
from gsom.views.front import plot_front


def peeled(points):
    beats = (points[:, None] >= points).all(2) & (points[:, None] > points).any(2)
    ranks = np.full(len(points), -1)
    while (left := ranks < 0).any():
        ranks[left & ~beats[left].any(0)] = ranks.max() + 1
    return ranks.tolist()


def zdt1(x):
    g = 1 + 9 * x[..., 1:].mean(-1)
    return -torch.stack([x[..., 0], g - (x[..., 0] * g).sqrt()], -1)


def dtlz2(x):
    radius, angles = 1 + (x[..., 2:] - 0.5).square().sum(-1, keepdim=True), x[..., :2] * math.pi / 2
    (cos, other_cos), (sin, other_sin) = angles.cos().unbind(-1), angles.sin().unbind(-1)
    return -radius * torch.stack([cos * other_cos, cos * other_sin, sin], -1)


@pytest.mark.parametrize(("objectives", "levels"), [(2, 12), (2, 10**6), (3, 6), (5, 3)])
def test_ranks_are_those_of_peeling(backend_device, objectives, levels):
    points = np.random.default_rng(0).integers(levels, size=(2, 230, objectives)).astype(np.float32)
    points[0, :2, 1], points[1, 7, 0] = (np.inf, -np.inf), np.nan
    found = ga.pareto_ranks(torch.from_numpy(points).to(backend_device))
    points[1, 7] = -np.inf
    assert found.tolist() == [peeled(search) for search in points]


def test_no_table_is_the_square_of_a_large_population(monkeypatch):
    class Largest(TorchDispatchMode):
        cells = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            self.cells = max(self.cells, result.numel() if torch.is_tensor(result) else 0)
            return result

    monkeypatch.setenv("GSOM_BACKEND", "torch")
    with Largest() as largest:
        ga.evolve(dtlz2, ga.Reals(4, 0, 1), objectives=3, population=2100, generations=1, reference=[-2] * 3)
    assert largest.cells < 2100**2 / 2


def test_crowding_is_measured_within_each_front():
    points = np.random.default_rng(1).random((60, 3))
    ranks, wanted = np.array(peeled(points)), np.zeros(60)
    for rank, objective in itertools.product(set(ranks), range(3)):
        members = sorted(np.flatnonzero(ranks == rank), key=lambda row: points[row, objective])
        values = points[members, objective]
        wanted[members[1:-1]] += (values[2:] - values[:-2]) / np.ptp(values)
        wanted[[members[0], members[-1]]] = np.inf
    np.testing.assert_allclose(ga.crowding_distance(points), wanted)


@pytest.mark.parametrize(("objectives", "error"), [(2, 1e-12), (3, 1e-12), (4, 0.015), (5, 0.015)])
def test_hypervolume_counts_the_dominated_cells(objectives, error, device):
    points = np.random.default_rng(2).integers(-1, 7, size=(3, 9, objectives))
    corners = np.array(list(itertools.product(range(1, 7), repeat=objectives)))
    cells = (points[:, None] >= corners[:, None]).all(3).any(2).sum(1)
    found = ga.hypervolume(torch.from_numpy(points + 5).to(device), [5] * objectives)
    assert found.tolist() == pytest.approx(cells.tolist(), rel=error)


def test_defaults_reach_and_fill_a_known_front(device):
    result = ga.evolve(zdt1, ga.Reals(30, 0, 1), objectives=2, max_evaluations=15_000, device=device)
    assert ga.hypervolume(result.front_fitness, [-1.1, -1.1]) > 0.99 * (0.21 + 2 / 3)
    torch.testing.assert_close(zdt1(result.front), result.front_fitness)
    assert (result.front_fitness[:, 0].diff() < 0).all()
    assert result.front_size == len(result.front) > 90
    torch.testing.assert_close(zdt1(result.best).diagonal(), result.best_fitness)
    assert result.best_fitness.tolist() == pytest.approx([0, 0], abs=0.01)


def test_rounding_errors_at_a_bound_are_no_trade_off(device):
    """In float32 cos(π/2) is below 0, so there a larger radius is slightly better in one objective."""
    result = ga.evolve(dtlz2, ga.Reals(12, 0, 1), objectives=3, generations=100, device=device)
    assert result.front_fitness.norm(dim=1).quantile(0.9) < 1.05


def test_local_fronts_do_not_hold_the_search():
    def dtlz1(x):
        (a, b), rest = x[..., :2].unbind(-1), x[..., 2:] - 0.5
        height = 1 + 100 * (1 + rest**2 - (20 * math.pi * rest).cos()).sum(-1, keepdim=True)
        return -height * torch.stack([a * b, a * (1 - b), 1 - a], -1)

    result = ga.evolve(dtlz1, ga.Reals(7, 0, 1), objectives=3, searches=6, generations=300)
    assert (-result.front_fitness.sum(-1).median(1).values < 1.1).all()


def test_each_search_has_its_own_whole_feasible_front(device):
    """Of ones and zeros, every count is a trade-off."""
    most = torch.tensor([[3], [9]], device=device)
    result = ga.evolve(
        lambda bits: torch.stack([bits.sum(-1), (~bits).sum(-1)], -1),
        ga.Bits(9),
        objectives=2,
        constraint=lambda bits: bits.sum(-1) - most,
        searches=2,
        population=10,
        generations=150,
        device=device,
    )
    assert result.front_size.tolist() == [4, 10]
    assert result.front.sum(-1).tolist() == [[3, 2, 1] + [0] * 7, list(range(9, -1, -1))]
    assert result.best_fitness.tolist() == [[3, 9], [9, 9]]


def test_the_hypervolume_is_logged_and_patience_goes_by_it(tmp_path):
    options = {"objectives": 2, "population": 20, "patience": 10, "tolerance": 1e-3}
    result = ga.evolve(
        zdt1, ga.Reals(4, 0, 1), reference=[-1, -9], listeners=[TensorBoard(tmp_path)], **options
    )
    volumes = result.history["hypervolume"]
    logged = EventAccumulator(str(tmp_path)).Reload().Scalars("hypervolume")
    assert [point.value for point in logged] == pytest.approx(volumes.tolist())
    assert volumes[-1] == pytest.approx(float(ga.hypervolume(result.front_fitness, [-1, -9])))
    assert result.stopped_by == "patience"
    assert volumes[0] + 0.1 < volumes.max() <= volumes[:-10].max() + 1e-3


def test_the_default_reference_waits_for_a_feasible_chromosome():
    """All that is feasible is worse than the whole first generation."""
    result = ga.evolve(
        lambda x: x[..., :2],
        ga.Reals(8, 0, 1),
        constraint=lambda x: x.sum(-1) - 0.5,
        objectives=2,
        initial=0.9 + torch.rand(20, 8, generator=torch.Generator().manual_seed(0)) / 10,
        patience=20,
        generations=300,
    )
    assert result.history["hypervolume"][0] == 0 < result.history["hypervolume"][-1]


def test_the_plot_shows_the_front():
    result = ga.evolve(dtlz2, ga.Reals(4, 0, 1), objectives=3, population=12, generations=3)
    ax = plot_front(result, ["$a", "b^", "c"])
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), result.front_fitness[:, :2])
    np.testing.assert_array_equal(ax.collections[0].get_array(), result.front_fitness[:, 2])
    lines = plot_front([[0, 5, 1, 2], [4, 3, 1, 0], [1, 4, 1, 9]]).lines
    assert lines[2].get_ydata().tolist() == [0.25, 0.5, 0, 1]
    with pytest.raises(GsomError, match="pick one"):
        plot_front(torch.zeros(2, 5, 2))
