import itertools
import math

import numpy as np
import pytest
import torch

from gsom import Grid, GsomError
from gsom.maps.train.neighborhoods import WIDTHS, smooth, strength

GRIDS = [
    Grid(*shape, topology, toroidal)
    for shape, topology, toroidal in itertools.product(
        [(1, 1), (1, 7), (6, 1), (2, 2), (4, 5), (7, 11), (6, 9)], ["rectangular", "hexagonal"], [False, True]
    )
    if not (topology == "hexagonal" and toroidal and shape[0] % 2)
]


def apart(grid):
    """Distances between points in the plane, and on a torus the least over its nine copies."""
    row, col = np.divmod(np.arange(grid.size), grid.cols)
    pitch = math.sqrt(3) / 2 if grid.hexagonal else 1
    points = col + 0.5 * (row % 2) * grid.hexagonal + 1j * row * pitch
    turns = [-1, 0, 1] if grid.toroidal else [0]
    copies = [x * grid.cols + 1j * y * grid.rows * pitch for x in turns for y in turns]
    return np.min([abs(points[:, None] - points + shift) for shift in copies], 0)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_distances_and_neighbours_are_those_of_points_in_the_plane(grid):
    every, expected = torch.arange(grid.size), apart(grid)
    np.testing.assert_allclose(grid.squared_distance(every[:, None], every), expected**2, atol=1e-12)
    touching = (expected > 0) & (expected < (1.01 if grid.hexagonal else 1.5))
    np.testing.assert_array_equal(grid.adjacent(every[:, None], every), touching)
    np.testing.assert_array_equal((grid.neighbours() >= 0).sum(1), touching.sum(1))


@pytest.mark.parametrize("name", WIDTHS)
@pytest.mark.parametrize("sigma", [0.6, 2.3])
def test_smoothing_equals_the_full_table_of_strengths(name, sigma):
    for grid in GRIDS:
        r = apart(grid) / sigma
        table = {
            "gaussian": np.exp(-(r**2) / 2),
            "bubble": 1.0 * (r <= 1),
            "triangle": np.maximum(1 - r, 0),
            "mexican_hat": (1 - r**2) * np.exp(-(r**2)) * (r <= 3),
        }[name]
        sums = torch.rand(grid.size, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        found = smooth(sums, grid, name, sigma) - smooth(sums, grid, name, sigma, sign=-1)
        # The Gaussian is cut off at four sigmas, where it is 3e-4.
        np.testing.assert_allclose(found, table @ sums.numpy(), atol=5e-3 if name == "gaussian" else 1e-12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, 3), "rows"),
        ((3, 2.5), "columns"),
        ((3, 3, "round"), "topology"),
        ((5, 4, "hexagonal", True), "even"),
    ],
)
def test_an_impossible_grid_is_refused(arguments, cause):
    with pytest.raises(GsomError, match=cause):
        Grid(*arguments)


@pytest.mark.parametrize("name", ["gaussian", "triangle"])
@pytest.mark.parametrize(
    "grid",
    [
        Grid(1, 300),
        Grid(258, 2, "hexagonal", True),
        Grid(2, 259, "hexagonal", True),
        Grid(301, 2, "hexagonal"),
    ],
    ids=str,
)
def test_a_long_side_is_smoothed_as_by_the_full_table(grid, name):
    every = torch.arange(grid.size)
    sums = torch.rand(grid.size, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for sigma in (2.3, 200) if name == "gaussian" else (2.3,):
        expected = strength(name, grid.squared_distance(every[:, None], every), sigma) @ sums
        np.testing.assert_allclose(smooth(sums, grid, name, sigma), expected, atol=5e-3)
