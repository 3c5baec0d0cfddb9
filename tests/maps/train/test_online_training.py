"""Plain row-by-row training against worked values and float64 brute force."""

from functools import partial

import numpy as np
import pytest
import torch
from reference import metric_of

from gsom.errors import SettingError
from gsom.grid import Grid
from gsom.maps.train import online
from gsom.maps.train.neighborhoods import WIDTHS, strength
from gsom.maps.train.online import Chunk, Schedule, Stage, train_epoch
from gsom.maps.train.published import cut_off_gaussian

ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
gaussian = partial(strength, "gaussian")


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def cut_off(sigma, rate):
    return [Stage(partial(cut_off_gaussian, sigma=sigma), rate)]


def brute_force(weights, rows, grid, stage, metric, multipliers):
    weights, neurons = weights.numpy().copy(), torch.arange(grid.size)
    for row in rows.numpy():
        missing = np.nan_to_num(row - weights)
        bmu = np.linalg.norm(missing * multipliers.numpy(), ORDERS[metric], axis=1).argmin()
        weights += (
            stage.rate
            * stage.neighborhood(grid.squared_distance(neurons, neurons[bmu])).numpy()[:, None]
            * missing
        )
    return torch.from_numpy(weights)


def fit(weights, rows, grid, metric, epochs=3, shape=gaussian):
    for epoch in range(epochs):
        stages = Schedule(shape).stages(grid, epoch, epochs)
        weights = train_epoch(weights, [Chunk(rows)], len(rows), grid, stages, metric)
    return weights


def test_the_worked_update(backend_device):
    weights = torch.tensor([[[1.0, 0], [0, 1], [-1, 0]]], device=backend_device)
    arguments = weights, [Chunk(torch.tensor([[0.6, 0.8]]))], 1, Grid(1, 3), cut_off(2, 0.5)
    expected = torch.tensor([[0.823501, 0.352999], [0.3, 0.9], [-0.294002, 0.352999]], dtype=torch.float64)
    assert torch.allclose(train_epoch(*arguments, metric_of())[0].cpu(), expected, atol=1e-6)
    rescaled = train_epoch(*arguments, metric_of(unit_length=True))[0].cpu()
    assert torch.allclose(rescaled, expected / expected.norm(dim=1, keepdim=True), atol=1e-6)
    assert weights.tolist() == [[[1, 0], [0, 1], [-1, 0]]]


def test_a_tie_goes_to_the_lowest_neuron(backend_device):
    weights = torch.tensor([[[9.0], [1], [-1], [1]]], device=backend_device)
    found = train_epoch(weights, [Chunk(torch.zeros(1, 1))], 1, Grid(2, 2), cut_off(1, 0.5), metric_of())
    assert found.flatten().tolist() == [9, 0.5, -1, 1]


@pytest.mark.parametrize("metric", ORDERS)
@pytest.mark.parametrize(
    "grid",
    [
        Grid(7, 11),
        Grid(5, 4, "hexagonal"),
        Grid(8, 5, "hexagonal", True),
        Grid(9, 6, toroidal=True),
        Grid(1, 12, "hexagonal"),
        Grid(12, 1),
    ],
    ids=str,
)
def test_every_grid_and_metric_with_missing_values_equals_brute_force(device, grid, metric):
    weights, rows, multipliers = (
        normal(2, grid.size, 5),
        normal(60, 5, seed=1),
        torch.tensor([1, 0, 3, 0.5, 1]),
    )
    rows[normal(60, 5, seed=2) > 1] = torch.nan
    stages = cut_off(2.1, 0.4)
    found = train_epoch(
        weights.to(device), [Chunk(rows)], 60, grid, stages, metric_of(metric, multipliers)
    ).cpu()
    for start, end in zip(weights, found, strict=True):
        assert torch.allclose(end, brute_force(start, rows, grid, stages[0], metric, multipliers), atol=1e-12)


@pytest.mark.parametrize(
    "trouble", ["none", "offset", "tiny", "huge", "two groups", "far pair", "outlier", "constant"]
)
def test_many_features_equal_brute_force(device, trouble):
    grid, scale = Grid(12, 10, "hexagonal", True), {"tiny": 1e-12, "huge": 1e15}.get(trouble, 1)
    weights, rows, multipliers = (
        normal(1, 120, 130) * scale,
        normal(150, 130, seed=1) * scale,
        normal(130).abs(),
    )
    multipliers[3] = 0
    if trouble == "offset":
        weights, rows = weights + 1e9, rows + 1e9
    elif trouble in ("two groups", "far pair"):
        weights[:, 70 if trouble == "two groups" else 118 :] += 1e9
        rows[70:110] += 1e9
    elif trouble == "outlier":
        rows[40, 5] = 1e30
    elif trouble == "constant":
        weights[..., :9], rows[:20, :9] = 7, 7
    stages = cut_off(1 if trouble in ("two groups", "far pair", "outlier") else 2.1, 0.3)
    found = train_epoch(
        weights.to(device), [Chunk(rows)], 150, grid, stages, metric_of("euclidean", multipliers)
    )
    expected = brute_force(weights[0], rows, grid, stages[0], "euclidean", multipliers)
    assert torch.allclose(found[0].cpu(), expected, rtol=1e-14, atol=1e-4 * scale)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e9)])
def test_scale_and_offset_change_nothing(device, scale, offset):
    grid, weights, rows = Grid(4, 5), normal(1, 20, 3).to(device), normal(100, 3, seed=1)
    moved = fit(weights * scale + offset, rows * scale + offset, grid, metric_of())
    assert torch.allclose((moved - offset) / scale, fit(weights, rows, grid, metric_of()), atol=1e-5)


def test_cosine_sees_only_directions_from_the_centre(device):
    grid, weights, rows = Grid(3, 3), normal(1, 9, 4).to(device), normal(50, 4, seed=1)
    rows[7], rows[9, 1] = 0, torch.nan
    centre = torch.full((4,), 5.0)
    found = fit(weights + 5, rows * normal(50, 1).exp() + 5, grid, metric_of("cosine", None, centre)) - 5
    assert torch.allclose(found, fit(weights, rows, grid, metric_of("cosine")))
    assert found.norm(dim=2).flatten().tolist() == pytest.approx([1] * 9)


def test_a_row_with_missing_values_is_compared_by_angle_on_the_rest(backend_device):
    weights = torch.tensor([[[0.8, 0.6, 0], [0.28, 0, 0.96]]], dtype=torch.float64, device=backend_device)
    rows = torch.tensor([[5, 0, torch.nan]])
    found = train_epoch(weights, [Chunk(rows)], 1, Grid(1, 2), cut_off(1, 0.5), metric_of("cosine"))
    assert torch.allclose(found, weights)  # the second neuron fits already


def test_sample_weights_act_as_repeats_and_empty_rows_as_nothing(backend_device):
    grid, weights = Grid(1, 2), torch.tensor([[[0.0], [9]]], device=backend_device)
    rows, counts = torch.tensor([[1], [2], [torch.nan], [8]]), torch.tensor([3, 0, 1, 1])
    found = train_epoch(weights, [Chunk(rows, counts)], 4, grid, cut_off(1, 0.5), metric_of())
    assert found.flatten().tolist() == pytest.approx([0.875, 8.5])


def test_order_chunks_and_blocks_equal_the_whole(device, monkeypatch):
    grid, weights, rows = Grid(4, 4), normal(2, 16, 3).to(device), (normal(90, 3) * 30 + 128).to(torch.uint8)
    order, stages = normal(90).argsort(), Schedule(gaussian).stages(grid, 0, 1)
    whole = train_epoch(weights, [Chunk(rows[order].double())], 90, grid, stages, metric_of())
    monkeypatch.setattr(online, "chunk_rows", lambda *_, **__: 7)
    chunks = (Chunk(rows, None, part) for part in order.split([1, 0, 50, 39]))
    assert torch.equal(train_epoch(weights, chunks, 90, grid, stages, metric_of()), whole)


def test_a_repelling_neighbourhood_pushes_but_stays_in_bounds(device):
    weights, rows = torch.tensor([[[0.0], [1], [5]]], device=device), torch.zeros(3000, 1)
    stages = [Stage(lambda squared: 1 - 1.4 * (squared > 0).double(), 0.9)]
    assert train_epoch(weights, [Chunk(rows)], 3000, Grid(1, 3), stages, metric_of()).flatten().tolist() == [
        0,
        5,
        5,
    ]


def test_the_default_schedule_spreads_a_chain_evenly_over_a_line(device):
    rows = torch.linspace(0, 1, 500, dtype=torch.float64)[normal(500).argsort()].unsqueeze(1)
    found = fit(normal(1, 10, 1).to(device), rows, Grid(1, 10), metric_of(), epochs=10).flatten().cpu()
    assert found.diff().sign().sum().abs() == 9
    assert (rows - found).abs().amin(1).mean() < 0.028  # the optimum is 0.025


@pytest.mark.parametrize("name", WIDTHS)
def test_every_neighbourhood_covers_a_square(device, name):
    rows, weights = torch.special.ndtr(normal(800, 2)), normal(1, 36, 2, seed=1).to(device) * 0.1 + 0.5
    found = fit(weights, rows, Grid(6, 6), metric_of(), 10, partial(strength, name))[0].cpu()
    distances, bmus = torch.cdist(rows, found).min(1)
    assert len(bmus.unique()) == 36
    assert distances.mean() < 0.067  # a regular lattice gives 0.064


@pytest.mark.parametrize("settings", [{"sigma": (0, 1)}, {"sigma": (None, -1)}, {"rate": (1.5, 0.1)}])
def test_impossible_schedules_are_refused(settings):
    with pytest.raises(SettingError):
        Schedule(gaussian, **settings)
