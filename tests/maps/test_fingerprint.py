import pickle

import numpy as np
import pytest
import torch

import gsom
from gsom.maps.fingerprint import fingerprint, share_seen
from gsom.maps.sample import Sample

ROWS = np.random.default_rng(0).normal(size=(60_000, 3))
ROWS[::7, 1] = np.nan


@pytest.mark.parametrize(
    ("table", "share"),
    [(slice(20_000), 1), (slice(10_000, 30_000), 0.5), (slice(None), 1 / 3), (slice(20_000, None), 0)],
)
def test_the_share_of_training_rows_is_estimated(table, share):
    ones = torch.ones(20_000, dtype=torch.float64)
    known = fingerprint(Sample(torch.from_numpy(ROWS[:20_000]), ones, ones))
    assert share_seen(known, 20_000, ROWS[table].astype(np.float32)) == pytest.approx(share, abs=0.03)
    assert share_seen(known, 20_000, ROWS[:50]) is None


def test_it_outlasts_saving_and_pickling(tmp_path):
    som = gsom.SOM((3, 3)).fit(ROWS[:100])
    som.save(tmp_path / "m.gsom")
    for again in (gsom.load(tmp_path / "m.gsom"), pickle.loads(pickle.dumps(som))):
        assert share_seen(again.map_.fingerprint(), 100, ROWS[50:150]) == pytest.approx(0.5, abs=0.02)
