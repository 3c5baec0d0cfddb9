"""What goes into the page, read back without a browser."""

import base64
import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine, make_blobs

import gsom
from gsom import views
from gsom.cli import run
from gsom.errors import GsomError
from gsom.views.page.packing import as_json
from gsom.views.page.sample import sample_rows

WINE = load_wine(as_frame=True).frame.rename(columns={"target": "cultivar"})
FEATURES = list(WINE)[:13]
WINE["cultivar"] = np.array(["barolo", "grignolino", "barbera"])[WINE["cultivar"]]
WINE["cellar"] = np.resize(["north", "south"], len(WINE))


def unpacked(part):
    if "bytes" not in part:
        return part
    values = np.frombuffer(base64.b64decode(part["bytes"]), part["type"].lower())
    return values.astype(float) / part["scale"] if "scale" in part else values


def data_of(html):
    data = json.loads(re.search(r'id="data">(.*?)</script>', html)[1], object_hook=unpacked)
    data["fields"] = {field["title"]: field for field in data["fields"]}
    data["cuts"] = {len(cut["clusters"]): cut for cut in data["cuts"]}
    return data


def words_of(html):
    return unescape(re.sub(r"<[^>]*>", " ", html[html.index("<body>") : html.index("<script")]))


@pytest.fixture
def report(tmp_path):
    def write(model, table, *options):
        model.save(tmp_path / "m.gsom")
        table.to_csv(tmp_path / "t.csv", index=False)
        paths = [str(tmp_path / name) for name in ("m.gsom", "t.csv", "r.html")]
        assert not run(["report", *paths[:2], "--out", paths[2], *options])
        return (tmp_path / "r.html").read_text("utf-8")

    return write


@pytest.fixture(scope="module")
def classifier():
    return gsom.SOMClassifier((4, 4), random_state=0).fit(WINE[FEATURES][::2], WINE["cultivar"][::2])


@pytest.mark.parametrize(
    "values",
    [[0.1, 0.25, np.nan], [1e9 + 0.1, 3], [np.pi, -1e300], [-128.0, 127, 128], [2.0**24 + 1, np.nan], []],
)
def test_arrays_come_back_exactly(values):
    back = json.loads(as_json({"a": np.array(values)}), object_hook=unpacked)["a"]
    np.testing.assert_array_equal(back, values)


def test_a_sample_keeps_rare_groups_and_its_weights_add_up():
    group = np.repeat([0, 1, 2], [150_000, 49_970, 30])
    rows, weight = sample_rows(len(group), 2000, [group])
    assert len(np.unique(rows)) == 2000
    assert (group[rows] == 2).sum() == 30
    np.testing.assert_allclose(np.bincount(group[rows], weight), [150_000, 49_970, 30], rtol=0.1)


def test_a_sampled_page_says_so_and_counts_every_row():
    X, _ = make_blobs([2500, 480, 20], centers=20 * np.eye(3), shuffle=False, random_state=0)
    som = gsom.SOM((6, 6), random_state=0).fit(X)
    html = views.explorer(som, X, 3, max_rows=400).html
    data = data_of(html)
    assert "a sample of 400 of the 3,000 rows" in words_of(html)
    assert [cluster["rows"] for cluster in data["cuts"][3]["clusters"]] == [2500, 480, 20]
    kept = data["fields"]["Row"]["rows"] - 1
    assert set(range(2980, 3000)) <= set(kept)
    np.testing.assert_array_equal(data["fields"]["feature 1"]["rows"], X[kept, 1])
    # A cluster that the next count leaves whole keeps its colour.
    colours = [{c["rows"]: c["colour"] for c in data["cuts"][count]["clusters"]} for count in (3, 4)]
    assert colours[0][20] == colours[1][20]
    assert len(set(colours[1].values())) == 4


def test_another_label_is_painted_and_not_scored(classifier, report):
    html = report(classifier, WINE, "--label", "cellar")
    data = data_of(html)
    assert data["colour"] == data["fields"]["cellar"]["key"]
    assert "Accuracy" not in words_of(html)
    assert "About 50% of this table's rows were seen in training" in words_of(html)


def test_a_classifiers_figures_and_picture_are_those_of_predict(classifier):
    fresh = WINE[1::2].assign(cultivar=lambda wines: wines["cultivar"].shift(4, fill_value="barolo"))
    html = views.explorer(classifier, fresh).html
    guess, neuron = classifier.predict(fresh[FEATURES]), classifier.som_.predict(fresh[FEATURES])
    assert f"Accuracy {100 * np.mean(guess == fresh['cultivar']):.3g}% on 89 rows" in words_of(html)
    assert "This table's rows were not seen in training" in words_of(html)
    right, called = guess == fresh["cultivar"], guess == "barolo"
    assert re.search(
        rf"barolo +{(fresh['cultivar'] == 'barolo').sum()} +{100 * right[called].mean():.3g}%", words_of(html)
    )
    fields = data_of(html)["fields"]
    painted = np.array(fields["Prediction"]["levels"])[
        [fields["Prediction"][part] for part in ("cells", "second")]
    ]
    assert (painted[:, neuron] == guess).any(0).all()
    errors = pd.Series(~right.to_numpy()).groupby(neuron).mean()
    np.testing.assert_allclose(fields["Errors"]["cells"][errors.index], errors, atol=1e-6)


def test_sizes_and_means_are_those_of_the_table_given(report):
    weight = np.arange(len(WINE)) % 5
    som = gsom.SOM((4, 4), scale="standard", random_state=0).fit(WINE[FEATURES[1:]], sample_weight=weight)
    table = WINE[:100]
    html = report(som, table, "--label", "alcohol", "--clusters", "3")
    data, X = data_of(html), table[FEATURES[1:]]
    sizes = [cluster["rows"] for cluster in data["cuts"][3]["clusters"]]
    assert sizes == np.bincount(som.predict_cluster(X, 3), minlength=3).tolist()
    means, alcohol = table["alcohol"].groupby(som.predict(X)).mean(), data["fields"]["alcohol"]
    np.testing.assert_allclose(alcohol["cells"][means.index], means, rtol=1e-6)
    assert alcohol["caption"].startswith("The mean 'alcohol'")


@pytest.mark.filterwarnings("ignore:these columns are not features")
def test_quality_leads_with_held_out_rows_and_stands_beside_a_baseline(report):
    X = pd.DataFrame(make_blobs(400, 3, random_state=0)[0], columns=list("abc")).assign(same=1, plan="x")
    som = gsom.SOM((4, 4), random_state=0, scale=None).fit(X[:300], validation_data=X[300:])
    text = words_of(report(som, X[:300]))
    held_out, own, baseline = map(
        float, re.search(r"Quantization error +([\d.]+) +([\d.]+) +([\d.]+)", text).groups()
    )
    assert held_out == pytest.approx(som.quantization_error(X[300:]), rel=1e-3)
    assert own == pytest.approx(som.quantization_error(X[:300]), rel=1e-3)
    centred = X.iloc[:300, :3] - X.iloc[:300, :3].mean()
    assert baseline == pytest.approx(np.linalg.norm(centred, axis=1).mean(), rel=1e-3)
    assert re.search(rf"{held_out} +Quantization error +held-out rows", text)
    assert "'same', 'plan' (constant)" in text
    assert "This table's rows were seen in training" in text


def test_a_detectors_alarms_are_listed_with_their_causes():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=["heat", "flow", "noise"])
    detector, today = gsom.SOMAnomalyDetector((5, 5), random_state=0).fit(X[:600]), X[600:].copy()
    today.loc[600:609, "flow"] = 30
    today.loc[610] = np.nan
    with torch.device("meta"):  # stands in for a GPU as the default device
        html = views.explorer(detector, today).html
    alarms, fields = detector.predict(today) == -1, data_of(html)["fields"]
    np.testing.assert_array_equal(fields["Alarms"]["rows"], alarms)
    assert f"{alarms.sum()} alarms in 300 rows" in words_of(html)
    assert all(
        fields["Unusual in"]["levels"][why].startswith("flow") for why in fields["Unusual in"]["rows"][:10]
    )


def test_info_says_in_words_that_one_blob_is_one_cluster(tmp_path, capsys):
    gsom.SOM(random_state=0).fit(np.random.default_rng(0).normal(size=(150, 3))).save(tmp_path / "m.gsom")
    assert not run(["info", str(tmp_path / "m.gsom")])
    said = capsys.readouterr().out
    assert all(part in said for part in ("One cluster", "--clusters 5", "Held out:  too few rows"))


def test_what_cannot_be_shown_is_named(classifier):
    for settings, message in [
        ({"label": "colour"}, "no column 'colour'"),
        ({"text": "proline"}, "one of the model's columns"),
        ({"extra": {"short": [1, 2]}}, "'short' has 2 rows"),
        ({"max_rows": 0}, "max_rows"),
    ]:
        with pytest.raises(GsomError, match=message):
            views.explorer(classifier, WINE, **settings)


@pytest.mark.parametrize(("option", "layout"), [("--embed", "grid"), ("--layout=free", "free")])
def test_predict_writes_the_places_of_embed(classifier, tmp_path, option, layout):
    model, data, out = (str(tmp_path / name) for name in ("m.gsom", "t.csv", "out.csv"))
    classifier.save(model)
    WINE.to_csv(data, index=False)
    assert not run(["predict", model, data, "--out", out, option])
    np.testing.assert_allclose(
        pd.read_csv(out)[["x", "y"]], classifier.som_.embed(WINE[FEATURES], layout), atol=1e-9
    )


def test_a_map_of_an_array_finds_its_features_in_a_wider_table():
    X = WINE[FEATURES].to_numpy()
    som = gsom.SOM((3, 3), random_state=0).fit(X)
    for table in (WINE, {"cultivar": WINE["cultivar"].tolist(), "values": X}):
        data = data_of(views.explorer(som, table).html)
        np.testing.assert_array_equal(data["rows"]["neuron"], som.predict(X))
        assert "cultivar" in data["fields"]
    with pytest.raises(GsomError, match="`extra`"):
        views.explorer(som, WINE.assign(price=1.5))
