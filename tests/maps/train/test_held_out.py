import numpy as np
import pytest
import reference
import torch
from reference import blobs
from sklearn.manifold import trustworthiness

import gsom
from gsom import SOM, GsomError
from gsom.maps.metric import Metric
from gsom.maps.rows import Rows, distinct
from gsom.maps.train import held_out

NOISE = np.random.default_rng(0).normal(size=(4000, 20))


@pytest.mark.parametrize("settings", [{}, {"epochs": 6}, {"algorithm": "online", "genetic": False}], ids=str)
def test_validation_is_that_of_fresh_rows_where_training_figures_flatter(settings, device):
    som = SOM((20, 20), device=device, **settings).fit(NOISE[:2000])
    fresh, own = som.quality(NOISE[2000:]), som.history_[-1]
    assert som.validation_["topographic_error"] == pytest.approx(fresh["topographic_error"], rel=0.25)
    assert som.validation_["quantization_error"] == pytest.approx(fresh["quantization_error"], rel=0.03)
    assert own["quantization_error"] < 0.95 * fresh["quantization_error"]
    assert all("validation/topographic_error" in line for line in som.history_)


@pytest.mark.parametrize(
    "settings", [{}, {"genetic": False}, {"algorithm": "online", "genetic": False}], ids=str
)
def test_the_final_map_has_learnt_from_the_held_out_rows(settings):
    som = SOM((10, 10), **settings).fit(NOISE[:300])
    assert som.hits_.sum() == 300
    # Rows that the map had never seen would be as far from it as they were when they were measured.
    held = held_out.hold_out(
        Rows(distinct(torch.tensor(NOISE[:300]), None)[0], None, Metric.unscaled(20), False)
    ).held
    assert som.quantization_error(held.table) < 0.995 * som.validation_["quantization_error"]


@pytest.mark.parametrize(("online", "copied"), [(False, True), (True, False), (False, False)])
def test_training_is_never_served_a_held_out_row(online, copied, monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_COPIED", 10**6 * copied)
    split = held_out.hold_out(Rows(torch.arange(3000.0)[:, None], None, Metric.unscaled(1), False), online)
    held, generator = set(split.held.table[:, 0].tolist()), torch.Generator().manual_seed(0)
    for batches in ([split.kept.draw(2000, generator) for _ in range(30)], split.kept.batches()):
        served = [
            batch.values if batch.weight is None else batch.values[batch.weight > 0] for batch in batches
        ]
        assert set(torch.cat(served)[:, 0].tolist()) == set(range(3000)) - held
    assert len(held) == 375


def test_a_row_of_many_repeats_is_both_learnt_and_measured():
    weight = torch.ones(400, dtype=torch.float64).index_fill_(0, torch.tensor(7), 400)
    split = held_out.hold_out(Rows(torch.arange(400.0)[:, None], weight, Metric.unscaled(1), False))
    assert split.kept.weight[split.kept.table[:, 0] == 7] == 400
    assert (split.held.table == 7).double().mean() == pytest.approx(0.5, abs=0.03)


def test_a_small_table_has_no_validation():
    assert SOM().fit(NOISE[:199]).validation_ is None


def test_the_users_validation_rows_are_measured_on_the_final_map_and_change_nothing(device, tmp_path):
    seen, unseen = np.split(blobs(1500, 4), [1000])
    som = SOM((6, 6), device=device).fit(seen, validation_data=unseen)
    assert list(som.validation_.values()) == pytest.approx(reference.figures(unseen, som.weights_, 6)[:2])
    np.testing.assert_array_equal(som.weights_, SOM((6, 6), device=device).fit(seen).weights_)
    som.save(tmp_path / "m.gsom")
    assert gsom.load(tmp_path / "m.gsom").validation_ == som.validation_
    for bad in (np.nan, np.inf):
        with pytest.raises(GsomError, match="validation_data"):
            som.fit(seen, validation_data=unseen * bad)


def test_trustworthiness_and_continuity_are_scikit_learns(device):
    rows = blobs(400, 6)
    som = SOM((7, 9), topology="hexagonal", device=device).fit(rows)
    # Ours is the mean over all ways to break ties on the grid.
    draws = som.grid_.positions().numpy()[som.labels_] + np.random.default_rng(0).normal(0, 1e-3, (6, 400, 2))
    trusted = np.mean([trustworthiness(rows, cells, n_neighbors=10) for cells in draws])
    continued = np.mean([trustworthiness(cells, rows, n_neighbors=10) for cells in draws])
    assert som.trustworthiness(rows, 10) == pytest.approx(trusted, abs=2e-3)
    assert som.continuity(rows, 10) == pytest.approx(continued, abs=2e-3)
    with pytest.raises(GsomError, match="more than 30 rows"):
        som.continuity(rows[:30])


def test_online_training_of_a_long_table_gives_held_out_rows_no_weight(monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_COPIED", 0)
    split = held_out.hold_out(
        Rows(torch.arange(3000.0)[:, None], None, Metric.unscaled(1), False), online=True
    )
    assert split.kept.table[split.kept.weight == 0].tolist() == split.held.table.tolist()
