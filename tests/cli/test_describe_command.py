from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gsom import SOM


def test_the_command_prints_writes_draws_and_names(gsom_says):
    random = np.random.default_rng(0)
    kind = random.choice(3, 900, p=[0.5, 0.3, 0.2])
    X = pd.DataFrame(random.normal(size=(900, 3)) + 12 * np.eye(3)[kind], columns=[*"abc"])
    table = X.assign(left=np.where(random.random(900) < 0.2 + 0.3 * kind, "Yes", "No"))
    som = SOM((6, 6)).fit(X)
    cluster = som.predict_cluster(X, 3)
    table.to_csv("shop.csv", index=False)
    som.save("m.gsom")
    said = gsom_says("describe m.gsom shop.csv --clusters 3 --name 2=Big --out d.csv --plot d.svg")
    rate = (table.left[cluster == 2] == "Yes").mean()
    assert "Cluster 2: Big" in said
    assert f"left = Yes: {rate:.1%}" in said
    written = pd.read_csv("d.csv")
    assert written["left = Yes: rate"][2] == pytest.approx(rate)
    assert written.stability.min() > 0.9
    assert "<svg" in Path("d.svg").read_text("utf-8")
    gsom_says("predict m.gsom shop.csv --clusters 3 --out p.csv")
    np.testing.assert_array_equal(pd.read_csv("p.csv").cluster_name == "Big", cluster == 2)
    assert "no column 'shoe'" in gsom_says("describe m.gsom shop.csv --by shoe", fails=True)
