import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import linkage

from gsom import EvolvingFuzzyKohonen
from gsom.fuzzy import micro_clusters
from gsom.kernels.backends import run


def singles(rows):
    return np.stack((np.ones_like(rows), rows, np.zeros_like(rows)), 1)


@pytest.mark.parametrize(("fuzzifier", "missing"), [(2, 0), (1.3, 0), (3.5, 0), (1.01, 0), (1.7, 0.2)])
def test_sums_match_brute_force(backend_device, fuzzifier, missing):
    random = np.random.default_rng(0)
    rows, centres, weight = random.normal(size=(300, 5)), random.normal(size=(19, 5)), random.random(300)
    rows[:, 1:][random.random((300, 4)) < missing] = np.nan
    offsets = rows[:, None] - centres
    distances = np.nanmean(offsets**2, 2) * 5
    with np.errstate(over="ignore"):
        u = 1 / ((distances[:, :, None] / distances[:, None]) ** (1 / (fuzzifier - 1))).sum(2)
    a = weight[:, None] * u**fuzzifier
    pull = np.nansum(a[..., None] * offsets, 0)
    expected = pull, a.T @ ~np.isnan(rows), (a * distances).sum(0), a.sum(0), (weight @ u**2).sum()
    tensors = (torch.tensor(array, device=backend_device) for array in (rows, weight, centres))
    for got, want in zip(
        run("fuzzy", "c_means_sums", backend_device, *tensors, fuzzifier), expected, strict=True
    ):
        np.testing.assert_allclose(got.cpu(), want, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8, torch.bfloat16])
def test_distances_are_exact_far_from_the_origin(backend_device, dtype):
    offset = {torch.float32: 1e6, torch.float64: 1e12}.get(dtype, 100)
    rows = (offset + torch.tensor([[0, 3], [4, 0], [1, 1]], dtype=torch.float64)).to(backend_device, dtype)
    centres = torch.tensor(
        [[offset, offset], [offset + 1, offset + 1]], dtype=torch.float64, device=rows.device
    )
    assert run("fuzzy", "squared_distances", rows.device, rows, centres).tolist() == [
        [9, 5],
        [16, 10],
        [2, 0],
    ]


def test_a_row_of_missing_values_has_no_distance(backend_device):
    rows = torch.tensor([[np.nan, np.nan], [np.nan, 3]], device=backend_device)
    distances = run("fuzzy", "squared_distances", rows.device, rows, rows.new_zeros(1, 2).double())
    np.testing.assert_array_equal(distances.cpu(), [[np.nan], [18]])


def test_sums_are_the_same_on_any_number_of_threads():
    rows = torch.randn(40_000, 8, generator=torch.Generator().manual_seed(0))
    before, results = torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(run("fuzzy", "c_means_sums", rows.device, rows, None, rows[:9].double(), 1.5).pull)
    torch.set_num_threads(before)
    assert torch.equal(*results)


def test_ward_matches_scipy(backend_device):
    rows = np.random.default_rng(0).normal(size=(40, 3))
    forest = micro_clusters.ward(singles(rows))
    np.testing.assert_allclose(np.sort(forest.cost[1:]), linkage(rows, "ward")[:, 2] ** 2 / 2)
    assert forest.scatter.max() == pytest.approx(40 * rows.var(0).sum())


def test_ward_measures_scatter_along_the_joining_line(backend_device):
    rows = np.array([[0, 0], [2, 2], [20, 0], [22, 2], [99, 99]], float)
    forest = micro_clusters.ward(singles(rows), np.array([0, 0, 0, 0, 1]))
    assert forest.into.tolist() == [0, 0, 0, 2, 4]
    assert (forest.cost[2], forest.along[2]) == pytest.approx((400, 4))


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "published"}, {"algorithm": "published", "n_clusters": 2}]
)
def test_the_compiled_stream_follows_the_definition(settings, monkeypatch):
    random = np.random.default_rng(0)
    rows = random.normal(size=(400, 5)) + 9 * (random.random((400, 1)) < np.arange(400)[:, None] // 300)
    rows[random.random(rows.shape) < 0.05] = np.nan
    results = []
    for backend in ("torch", "numba"):
        monkeypatch.setenv("GSOM_BACKEND", backend)
        model = EvolvingFuzzyKohonen(device="cpu", **settings)
        results.append((*model.follow(rows), model.cluster_centers_, model.widths_))
        assert model.n_clusters_ == 2
    for defined, compiled in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, defined, atol=1e-9)
