from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

import gsom
from gsom import SOM, GsomError

describe = partial(SOM.describe, stability=False)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    kind = random.choice(3, 1500, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(
        {
            "age": random.normal(np.array([30, 60, 45])[kind], 2).round(),
            "spend": random.normal(np.array([10, 10, 80])[kind], 2),
            "visits": random.poisson(2 + 5 * kind).astype(float),
            "shop": random.choice(["day 10", "day 2", "$x^$"], 1500),
            "left": np.where(random.random(1500) < np.array([0.1, 0.5, 0.9])[kind], "Yes", "No"),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 1500), "D"),
        }
    )
    table.loc[::7, "visits"] = np.nan
    table.loc[5, "visits"] = 1e20
    return table


@pytest.fixture(scope="module")
def som(table):
    return SOM((6, 6), scale="standard").fit(table[["age", "spend"]])


@pytest.fixture(scope="module")
def cluster(som, table):
    return som.predict_cluster(table[["age", "spend"]], 3)


def test_the_figures_are_those_of_pandas_and_scipy(som, table, cluster):
    found = describe(som, table, 3)
    assert found.sizes.tolist() == np.bincount(cluster).tolist()
    for name in ("age", "visits"):
        np.testing.assert_allclose(found.columns[name].median, table[name].groupby(cluster).median())
        own, rest = table[name][cluster == 1].dropna(), table[name][cluster != 1].dropna()
        cliff = 2 * stats.mannwhitneyu(own, rest).statistic / len(own) / len(rest) - 1
        assert found.columns[name].effect[1] == pytest.approx(cliff)
    shops = found.columns["shop"]
    np.testing.assert_allclose(
        shops.share, pd.crosstab(cluster, table.shop, normalize="index")[[*shops.levels]]
    )
    assert list(found.rates) == ["left = Yes"]
    for number, rates in enumerate(found.rates["left = Yes"]):
        test = stats.binomtest(int((table.left[cluster == number] == "Yes").sum()), int(found.sizes[number]))
        assert rates == pytest.approx([test.statistic, *test.proportion_ci(method="wilson")], abs=1e-6)


def test_names_come_from_the_columns_that_the_map_saw(som, table):
    names = describe(som, table, 3).names
    assert [name.split(", ")[0] for name in names] == ["low age", "high age", "high spend"]
    assert not any(word in " ".join(names) for word in ("left", "visits"))


def test_a_copy_of_a_column_and_a_difference_by_chance_are_no_traits():
    random = np.random.default_rng(1)
    size = np.repeat([0.0, 50.0], [300, 8]) + random.normal(size=308)
    table = {"size": size, "twice": 2 * size} | {f"noise {n}": random.normal(size=308) for n in range(12)}
    som = SOM((4, 4)).fit(pd.DataFrame(table))
    assert describe(som, pd.DataFrame(table), 2).names == ["low size", "high size"]


def test_a_weight_counts_as_repeats(som, table):
    repeats = np.arange(len(table)) % 3
    weighted = describe(som, table, 3, "shop", sample_weight=repeats)
    repeated = describe(som, table.loc[table.index.repeat(repeats)], 3, "shop")
    for part in ("clusters", "groups"):
        frames = (pd.DataFrame(each.table(part)) for each in (weighted, repeated))
        pd.testing.assert_frame_equal(*frames)


def test_groups_periods_and_transitions(som, table, cluster):
    found = describe(som, table, 3, by="shop")
    assert found.groups == ["$x^$", "day 2", "day 10"]
    np.testing.assert_array_equal(found.counts, pd.crosstab(table.shop, cluster).loc[found.groups])
    following = pd.Series(cluster).groupby(table.shop).shift(-1)
    np.testing.assert_array_equal(found.transitions, pd.crosstab(cluster, following))
    months = pd.crosstab(table.joined.dt.strftime("%Y-%m"), cluster)
    found = describe(som, table, 3, by="joined")
    assert (found.groups, found.counts.tolist()) == (list(months.index), months.to_numpy().tolist())
    assert describe(som, table, 3, by="visits").groups[-1] == "(missing)"
    np.testing.assert_array_equal(describe(som, table, 3).transitions, pd.crosstab(cluster[:-1], cluster[1:]))


def test_an_array_is_described_with_extra_columns(table):
    X = table[["age", "spend"]].to_numpy()
    som = SOM((6, 6), scale="standard").fit(X)
    found = describe(som, X, 3, extra={"left": (table.left == "Yes").to_numpy(int)})
    np.testing.assert_allclose(found.rates["left = 1"][:, 0], [0.1, 0.5, 0.9], atol=0.05)


def test_names_are_saved_and_follow_their_neurons(table, tmp_path):
    som = SOM((6, 6), scale="standard").fit(table[["age", "spend"]])
    som.name_clusters(["young", "old", "=big"]).name_clusters({1: ""}, 3).save(tmp_path / "m.gsom")
    loaded = gsom.load(tmp_path / "m.gsom")
    assert loaded.cluster_names(3) == {0: "young", 2: "=big"}
    assert loaded.cluster_names(1) == {}
    loaded.describe(table, 3).save(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").name[[0, 2]].tolist() == ["young", "'=big"]
    assert som.fit(table[["age", "spend"]]).cluster_names(3) == {}


@pytest.mark.parametrize("part", ["clusters", "groups", "transitions"])
def test_each_part_is_drawn_with_users_text_as_text(som, table, part):
    figure = describe(som, table, 3, by="shop").plot(part, Figure())
    figure.draw_without_rendering()
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels[0].startswith("$x^$" if part == "groups" else "0: low age")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "shoe"}, "no column 'shoe'"),
        ({"outcome": "age"}, "0 and 1"),
        ({"extra": {"a": [1]}}, "1 rows"),
    ],
)
def test_mistakes_are_named(som, table, options, cause):
    with pytest.raises(GsomError, match=cause):
        describe(som, table, 3, **options)


def test_a_map_of_an_array_takes_groups_as_an_array_batches_and_a_frame_with_more_columns(table):
    X = table[["age", "spend"]].to_numpy()
    som = SOM((6, 6), scale="standard").fit(X)
    expected = pd.crosstab(table.left, som.predict_cluster(X, 3))
    for rows, by in (
        (iter([X[:9], X[9:]]), table.left.to_numpy()),
        (table[["left", "age", "spend"]], "left"),
    ):
        np.testing.assert_array_equal(describe(som, rows, 3, by).counts, expected)
    with pytest.raises(GsomError, match="pass a sample"):
        describe(SOM.from_weights(np.eye(4, 2000), (2, 2)), sparse.eye_array(10**5, 2000, format="csr"))
