import numpy as np
import pytest
from sklearn.datasets import make_blobs

from gsom import SOM

ROWS = make_blobs(60_000, 8, centers=3, random_state=0)[0]


def with_groups(*columns):
    """Twenty rows for each column, 15 deviations beyond all others in it."""
    rng, rows, group = np.random.default_rng(1), ROWS.copy(), np.full(len(ROWS), -1)
    for column, places in zip(columns, rng.permutation(len(rows))[:100].reshape(5, 20), strict=False):
        rows[places], group[places] = ROWS[ROWS[:, column].argmax()] + rng.normal(size=(20, 8)), column
        rows[places, column] += 15
    return rows, group


@pytest.mark.parametrize("case", ["plain", "epochs", "manhattan", "missing", "weighted"])
def test_each_rare_group_gets_a_neuron_of_its_own(case, device):
    (rows, group), settings = with_groups(1, 5), {"epochs": {"epochs": 3}, "manhattan": {"metric": case}}
    rows[::7, 0] = np.nan if case == "missing" else rows[::7, 0]
    weight = np.full(len(rows), 0.01) if case == "weighted" else None
    som = SOM((24, 24), device=device, **settings.get(case, {})).fit(rows, sample_weight=weight)
    for column in (1, 5):
        own = group == column
        np.testing.assert_array_equal(np.isin(som.labels_, som.labels_[own]), own)
        assert som.match(rows[own]).distance.mean() < (7.5 if case == "manhattan" else 3.2)
    assert som.hits_.all()


@pytest.mark.parametrize("count", [1, 30])
def test_lone_outliers_get_no_neuron_and_leave_the_colour_scale(count):
    rows, direction = ROWS[:6000].copy(), np.random.default_rng(0).normal(size=(count, 8))
    rows[:count] = 60 * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    som = SOM().fit(rows)
    assert som.match(rows[:count]).distance.min() > 30
    assert som.u_matrix().max() < 1.3 * SOM().fit(ROWS[:6000]).u_matrix().max()


def test_a_tiny_map_gives_up_no_neuron_for_a_rare_group():
    rows, _ = with_groups(5)
    assert SOM((1, 3)).fit(rows).hits_.min() > 15_000
