"""One contract, held against float64 brute force on every back end."""

import numpy as np
import pytest
import reference
import torch

from gsom.grid import Grid
from gsom.kernels.search import METRICS, Codebook, PackedMetric, Query, distances, search, sum_pulls, tally


def codebook_of(W, shape, device, metric="euclidean", stretch=None):
    weights = torch.tensor(W, dtype=torch.float64, device=device)
    stretch = torch.ones_like(weights[0]) if stretch is None else torch.tensor(stretch, device=device)
    return Codebook(weights, Grid(*shape), PackedMetric.around(weights, metric, stretch))


def assert_matches(X, W, shape, device, query, metric="euclidean"):
    missing = bool(np.isnan(X).any())
    match = search(torch.tensor(X, device=device), codebook_of(W, shape, device, metric), query, missing)
    neuron, distance = (part.numpy(force=True) for part in match)
    table = reference.distances(X, W, metric)
    table = np.sqrt(2 * table) if metric == "cosine" else table
    table[np.isnan(X).all(1)] = np.inf
    others = np.arange(len(W)) != neuron[:, :1]
    around = reference.touching(neuron[:, :1], np.arange(len(W)), shape[1])
    allowed = {1: [True], 2: [True, others], 3: [True, around, others & ~around]}[query]
    for slot, among in enumerate(allowed):
        choices = np.where(among, table, np.inf)
        np.testing.assert_allclose(
            distance[:, slot], choices.min(1), rtol=1e-9, atol=1e-15 * (metric == "cosine")
        )
        exists = np.isfinite(choices.min(1))
        np.testing.assert_array_equal(neuron[:, slot] >= 0, exists)
        chosen = choices[np.arange(len(X)), neuron[:, slot]]
        np.testing.assert_allclose(
            chosen[exists], choices.min(1)[exists], rtol=1e-9, atol=1e-15 * (metric == "cosine")
        )
    return neuron


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_each_metric_finds_the_brute_force_neurons(backend_device, metric, missing):
    rng = np.random.default_rng(1)
    X, W = rng.normal(size=(70, 7)), rng.normal(size=(77, 7))
    if metric == "cosine":
        X, W = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (X, W))
    if missing:
        X[:, 2:][rng.random((70, 5)) < 0.3] = np.nan
    for query in Query:
        assert_matches(X, W, (7, 11), backend_device, query, metric)


@pytest.mark.parametrize(
    ("rows", "features", "shape"),
    [(1, 1, (1, 1)), (3, 2, (2, 2)), (131, 17, (1, 70)), (40, 64, (70, 1)), (40, 100, (3, 64)),
     (9, 784, (5, 5)), (5, 4096, (2, 3)), (30, 3, (70, 70))],
)  # fmt: skip
def test_any_size(backend_device, rows, features, shape):
    rng = np.random.default_rng(features)
    X, W = (
        rng.normal(size=(rows, features)).astype(np.float32),
        rng.normal(size=(shape[0] * shape[1], features)),
    )
    assert_matches(X, W, shape, backend_device, Query.RIVALS if features < 1000 else Query.TWO_BMUS)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("name", reference.awkward_tables(1, 1))
def test_awkward_numbers(backend_device, name, metric):
    table = reference.awkward_tables(96, 5)[name]
    assert_matches(table[80:], table[:80], (8, 10), backend_device, Query.TWO_BMUS, metric)


def test_near_ties_are_settled_exactly(backend_device):
    rng = np.random.default_rng(2)
    W = rng.normal(size=(100, 20))
    first = rng.integers(100, size=60)
    second = np.argsort(reference.distances(W[first], W), 1)[:, 1]
    X = W[first] + (W[second] - W[first]) * (0.5 + rng.choice([-1e-7, 1e-7], (60, 1)))
    assert_matches(X, W, (10, 10), backend_device, Query.BMU)


def test_ties_go_to_the_lowest_neuron(backend_device):
    table = reference.awkward_tables(220, 3)["small integers"]
    neuron = assert_matches(table[200:], table[:200], (10, 20), backend_device, Query.BMU)
    np.testing.assert_array_equal(neuron[:, 0], reference.distances(table[200:], table[:200]).argmin(1))


@pytest.mark.parametrize(
    ("code", "metric", "missing"),
    [(-9999, "euclidean", True), (1e20, "euclidean", False), (-1e30, "chebyshev", False),
     (1e9, "manhattan", True)],
)  # fmt: skip
def test_a_distant_group_with_twins_is_settled_exactly(backend_device, code, metric, missing):
    rng = np.random.default_rng(6)
    X, W = rng.normal(size=(40, 4)), rng.normal(size=(40, 4))[rng.integers(40, size=150)]
    X[::2, 0], W[60:, 0] = code, code * (1 + 2**-52 * (rng.random(90) < 0.2))
    X[::3, 1] = np.nan if missing else 0
    neuron = assert_matches(X, W, (10, 15), backend_device, Query.RIVALS, metric)
    np.testing.assert_array_equal(neuron[:, 0], reference.distances(X, W, metric).argmin(1))


def test_rows_far_beyond_the_map(backend_device):
    W = np.random.default_rng(3).normal(size=(12, 4))
    X = np.array([[1e7, 0, 0, 0], [0, -1e25, 0, 0], [1e-30, 0, 0, 0]], np.float32)
    assert_matches(X, W, (3, 4), backend_device, Query.TWO_BMUS)


def test_a_row_with_nothing_to_compare_has_no_winner(backend_device):
    codebook = codebook_of([[0, 0], [1, 9], [2, 0]], (1, 3), backend_device, stretch=np.array([3.0, 0]))
    rows = torch.tensor([[np.nan, np.nan], [np.nan, 5], [1.2, 0]], dtype=torch.float64, device=backend_device)
    match = search(rows, codebook, Query.TWO_BMUS, True)
    assert match.neuron.tolist() == [[-1, -1], [-1, -1], [1, 2]]
    assert match.distance[2].tolist() == pytest.approx([0.6, 2.4])


@pytest.mark.parametrize("name", reference.awkward_tables(1, 1))
def test_the_table_of_distances(device, name):
    table = reference.awkward_tables(96, 5)[name]
    for metric in ("euclidean", "manhattan", "chebyshev"):
        found = distances(
            torch.tensor(table[30:], device=device), codebook_of(table[:30], (5, 6), device, metric), False
        )
        np.testing.assert_allclose(
            found.cpu(), reference.distances(table[30:], table[:30], metric), rtol=1e-8
        )


@pytest.mark.parametrize(
    ("features", "missing", "weighted"), [(1, False, False), (19, True, True), (40, False, True)]
)
def test_sums(backend_device, features, missing, weighted):
    rng = np.random.default_rng(4)
    X, W = rng.normal(1e6, 1, (150, features)), rng.normal(1e6, 1, (9, features))
    X[rng.random(X.shape) < 0.2 * missing] = np.nan
    neuron, strength = (
        rng.integers(-1, 8, (150, 3)),
        rng.normal(size=(150, 3)) if weighted else np.ones((150, 3)),
    )
    expected = np.zeros((9, 2 * features))
    for (i, slot), j in np.ndenumerate(neuron):
        if j >= 0:
            force = strength[i, slot]
            expected[j] += np.r_[np.nan_to_num(force * (X[i] - W[j])), abs(force) * ~np.isnan(X[i])]
    rows, weights, neuron, strength = (
        torch.tensor(v, device=backend_device) for v in (X, W, neuron, strength)
    )
    sums = sum_pulls(rows, weights, neuron, strength if weighted else None, missing)
    np.testing.assert_allclose(sums.cpu(), expected[:, : None if missing else features + 1], atol=1e-9)


@pytest.mark.parametrize("huge", [1e20, 9.97e36])
def test_a_huge_cell_changes_no_other_neurons_sum(backend_device, huge):
    X = np.random.default_rng(5).normal(size=(90, 2))
    neuron = np.arange(90)[:, None] % 2
    X[0, 0], neuron[0] = huge, 2
    on_device = (torch.tensor(v, device=backend_device) for v in (X, np.zeros((3, 2)), neuron))
    expected = [[*X[neuron[:, 0] == j].sum(0), (neuron == j).sum()] for j in range(3)]
    np.testing.assert_allclose(sum_pulls(*on_device, None, False).cpu(), expected, rtol=1e-12)


@pytest.mark.parametrize("query", [Query.TWO_BMUS, Query.RIVALS])
def test_a_tally_gives_the_errors_of_brute_force(backend_device, query):
    rng = np.random.default_rng(6)
    X, W, weight = rng.normal(size=(300, 3)), rng.normal(size=(20, 3)), rng.normal(1, 1, 300).clip(0)
    table = reference.distances(X, W, "euclidean")
    bmu, second_bmu = table.argsort(1).T[:2]
    terms = np.stack([np.ones(300), table.min(1), table.min(1) ** 2, ~reference.touching(bmu, second_bmu, 5)])
    codebook = codebook_of(W, (4, 5), backend_device)
    match = search(torch.tensor(X, device=backend_device), codebook, query, False)
    for given, mass in ((None, np.ones(300)), (torch.tensor(weight, device=backend_device), weight)):
        totals, wins = tally(match, given, codebook.grid, False)
        np.testing.assert_allclose(totals.cpu(), terms @ mass, rtol=1e-9)
        np.testing.assert_array_equal(wins.cpu(), np.bincount(bmu[mass > 0], minlength=20))


def test_new_sizes_do_not_recompile_on_the_cpu():
    from gsom.kernels.search import numba_backend

    assert_matches(reference.blobs(9, 2), reference.blobs(4, 2), (2, 2), "cpu", Query.BMU)
    before = len(numba_backend._search_span.signatures)
    assert_matches(reference.blobs(50, 33), reference.blobs(30, 33), (5, 6), "cpu", Query.RIVALS, "manhattan")
    assert len(numba_backend._search_span.signatures) == before > 0


def test_no_rows_give_no_matches(backend_device):
    rows = torch.empty(0, 3, device=backend_device)
    match = search(rows, codebook_of(np.eye(3), (1, 3), backend_device), Query.TWO_BMUS, False)
    assert match.neuron.shape == match.distance.shape == (0, 2)


def sheet(shape, rng):
    """Weights in order, on a bent sheet in five dimensions, so that most patches lie far from any row."""
    row, col = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    place = np.stack([row, col, np.sin(row / 3), np.cos(col / 4), row * col / 50], 1)
    return place + 0.3 * rng.normal(size=place.shape)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("shape", [(57, 61), (1, 3001), (3001, 1), (3, 1100)])
def test_skipping_far_patches_changes_no_answer(monkeypatch, shape, metric):
    monkeypatch.setenv("GSOM_BACKEND", "numba")
    rng = np.random.default_rng(3)
    W = sheet(shape, rng)
    X = W[rng.integers(len(W), size=600)] + rng.normal(size=(600, 5)) * rng.choice([0, 0.3, 5, 1e4], (600, 1))
    holed = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    holed[7] = np.nan
    for query in Query:
        assert_matches(X, W, shape, "cpu", query, metric)
        assert_matches(holed, W, shape, "cpu", query, metric)


@pytest.fixture
def triton_skips(monkeypatch):
    """The device on which the Triton search now skips, however small the job."""
    pytest.importorskip("triton")
    monkeypatch.setenv("GSOM_BACKEND", "triton")
    monkeypatch.setattr("gsom.kernels.search.worth_skipping", lambda *_: True)
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize(
    ("shape", "metric", "query", "change"),
    [((41, 57), "euclidean", 1, ""), ((25, 27), "euclidean", 3, ""), ((25, 27), "euclidean", 2, "holes"),
     ((25, 27), "euclidean", 1, "wide"), ((25, 27), "euclidean", 1, "offset"), ((1, 90), "euclidean", 3, ""),
     ((25, 27), "manhattan", 2, "holes"), ((25, 27), "chebyshev", 1, "")],
)  # fmt: skip
def test_skipping_far_tiles_changes_no_answer(triton_skips, shape, metric, query, change):
    rng = np.random.default_rng(5)
    W = sheet(shape, rng)
    near = rng.choice([shape[1] - 1, len(W) // 2, len(W) - 1], 150)
    X = W[near] + rng.normal(size=(150, 5)) * rng.choice([0, 0.3, 2], (150, 1))
    if change == "holes":
        X[rng.random(X.shape) < 0.1], X[7] = np.nan, np.nan
    elif change == "wide":
        X, W = np.tile(X, 27), np.tile(W, 27)
    elif change == "offset":
        X, W = X * 1e-6 + 1e9, W * 1e-6 + 1e9
    assert_matches(X, W, shape, triton_skips, Query(query), metric)


def test_a_block_of_near_rows_needs_few_tiles(triton_skips, monkeypatch):
    from gsom.kernels.search import triton_backend

    rng, kernel, plans = np.random.default_rng(6), triton_backend.plan_kernel, []

    class Spy:
        def __getitem__(self, blocks):
            return lambda *given, **options: (plans.append(given[9]), kernel[blocks](*given, **options))

    monkeypatch.setattr(triton_backend, "plan_kernel", Spy())
    W = sheet((64, 64), rng)
    X = W[rng.permutation(np.repeat([0, 64 * 28 + 9], 128))] + 0.3 * rng.normal(size=(256, 5))
    assert_matches(X, W, (64, 64), triton_skips, Query.BMU)
    assert plans[-1].shape[1] == 64 + 1 and 1 <= plans[-1][:, -1].min() <= plans[-1][:, -1].max() <= 12


@pytest.mark.parametrize("trouble", ["no order", "two groups", "repeats"])
def test_skipping_is_exact_where_bounds_say_little(monkeypatch, trouble):
    monkeypatch.setenv("GSOM_BACKEND", "numba")
    rng = np.random.default_rng(4)
    W = sheet((60, 60), rng)
    if trouble == "two groups":
        W[1800:] += 1e7
    else:
        W = rng.permutation(W) if trouble == "no order" else (W / 6).round()
    X = W[::9] + rng.normal(size=(400, 5)) * (trouble != "repeats")
    for query in Query:
        found = assert_matches(X, W, (60, 60), "cpu", query)
        np.testing.assert_array_equal(found[:, 0], reference.distances(X, W, "euclidean").argmin(1))


@pytest.mark.parametrize("metric", METRICS[:1] + METRICS[2:])
@pytest.mark.parametrize(("features", "dtype"), [(3, np.float32), (16, np.float64), (45, np.float32)])
def test_on_the_cpu_the_definition_and_the_kernels_give_the_same_bits(monkeypatch, metric, features, dtype):
    rng = np.random.default_rng(features)
    X, W = rng.normal(size=(300, features)).round(1).astype(dtype), rng.normal(size=(77, features)).round(1)
    missing = features > 16
    X[rng.random(X.shape) < 0.1 * missing] = np.nan
    rows, strength = torch.from_numpy(X), torch.from_numpy(rng.normal(size=(300, 3)))
    codebook = codebook_of(W, (7, 11), "cpu", metric, rng.choice([0.3, 0.6], features))  # with many near ties
    found = []
    for backend in ("torch", "numba"):
        monkeypatch.setenv("GSOM_BACKEND", backend)
        match = search(rows, codebook, Query.RIVALS, missing)
        found.append([*match, sum_pulls(rows, codebook.weights, match.neuron, strength, missing)])
    torch.testing.assert_close(*found, rtol=0, atol=0)
