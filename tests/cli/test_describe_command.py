from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gsom import SOM, load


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


def test_train_alone_gives_named_segments_and_their_rates(gsom_says):
    random = np.random.default_rng(0)
    kind = np.repeat([0, 1], [70, 50])
    table = pd.DataFrame(random.normal(size=(120, 2)) + 12 * kind[:, None], columns=[*"ab"])
    table["left"] = np.where(np.arange(120) % np.where(kind, 2, 10), "No", "Yes")
    table.to_csv("shop.csv", index=False)
    said = gsom_says("train shop.csv --out m.gsom --shape 4x4 --no-log --clusters 2 --outcome 3")
    assert said.index("left = Yes: 10.0%") < said.index("Cluster 1") < said.index("left = Yes: 50.0%")
    som = load("m.gsom")
    assert som.encoder_.names == [*"ab"]
    assert [name.split()[0] for name in som.cluster_names(2).values()] == ["low", "high"]
    assert "saved in n.gsom" in gsom_says("train shop.csv --out n.gsom --no-log --clusters 999", fails=True)
    assert not load("n.gsom").cluster_names()
