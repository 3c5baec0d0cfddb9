"""Mixed tables, shaped arrays and sparse rows, through the estimators."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import gsom
from gsom import SOM, GsomError
from gsom.features import sparse as sparse_module
from gsom.io.model_file import read_model, write_model
from gsom.io.tables import read_table
from gsom.maps import rows as rows_module

pytestmark = pytest.mark.filterwarnings("ignore:these columns are not features")
RANDOM = np.random.default_rng(0)
GROUP = RANDOM.integers(3, size=300)
TABLE = pd.DataFrame(
    {
        "customer": [f"C{n:03}" for n in range(300)],
        "Sample Number": np.arange(300) % 100 + 1,
        "plan": np.array(["basic", "plus", "pro"])[GROUP],
        "paid": [f"${amount:,.2f}" for amount in 1000 * GROUP + RANDOM.uniform(0, 99, 300)],
        "joined": np.datetime64("2020-01-01") + 400 * GROUP + RANDOM.integers(30, size=300),
        "active": GROUP > 0,
        "age": 20.0 * GROUP + RANDOM.integers(20, 25, size=300),
        "country": "NO",
        "remark": [f"rang about bill number {n}" for n in range(300)],
    }
)
LEFT_OUT = {
    "customer": "an identifier",
    "Sample Number": "a counter",
    "country": "constant",
    "remark": "free text",
}


@pytest.fixture(scope="module")
def som():
    with pytest.warns(UserWarning, match=r"'Sample Number' \(a counter\)"):
        return SOM((4, 4)).fit(TABLE)


def test_what_each_column_becomes(som):
    features = ["plan=basic", "plan=plus", "plan=pro", "paid", "joined", "active=True", "age"]
    assert (som.encoder_.feature_names, som.encoder_.left_out) == (features, LEFT_OUT)
    assert (som.n_features_in_, list(som.feature_names_in_)) == (
        5,
        ["plan", "paid", "joined", "active", "age"],
    )
    neurons = som.encoder_.decode(som.weights_)
    assert (neurons["plan"].labels()[som.labels_] == TABLE["plan"]).all()
    assert abs(neurons["joined"].to_numpy()[som.labels_] - TABLE["joined"]).max() < pd.Timedelta(days=40)


@pytest.mark.parametrize("source", ["csv", "parquet", "xlsx", "dict", "records", "batches", "columns"])
def test_every_source_gives_the_model_of_the_dataframe(som, source, tmp_path):
    path = tmp_path / f"t.{source}"
    writers = {"csv": TABLE.to_csv, "parquet": TABLE.to_parquet, "xlsx": TABLE.to_excel}
    others = {
        "dict": lambda: TABLE.to_dict("list"),
        "records": lambda: TABLE.to_dict("records"),
        "batches": lambda: iter([TABLE[:1], TABLE[1:]]),
        "columns": lambda: read_table(TABLE),
    }
    if source in writers:
        writers[source](path, index=False)
    given = others.get(source, lambda: path)
    other = SOM((4, 4)).fit(given())
    assert other.encoder_.left_out == LEFT_OUT
    np.testing.assert_array_equal(other.weights_, som.weights_)
    np.testing.assert_array_equal(som.predict(given()), som.labels_)


@pytest.mark.parametrize("kind", [SOM, gsom.SOMClassifier, gsom.SOMRegressor, gsom.SOMAnomalyDetector])
def test_a_saved_model_finds_its_columns_by_name(kind, tmp_path):
    (model := kind((3, 3)).fit(TABLE, GROUP)).save(path := tmp_path / "m.gsom")
    respelt = TABLE.iloc[:, ::-1].assign(plan=TABLE["plan"].str.upper(), active=np.where(GROUP, "yes", "no"))
    np.testing.assert_array_equal(gsom.load(path).predict(respelt), model.predict(TABLE))
    with pytest.raises(GsomError, match="lacks 'plan'"):
        model.predict(TABLE.drop(columns="plan"))
    with pytest.raises(GsomError, match="row 0, column 'paid' holds 'ask'"):
        model.predict(TABLE.assign(paid="ask"))
    (tree := read_model(path))["encoder"]["columns"][0]["spread"] = -1.0
    write_model(path, tree)
    with pytest.raises(GsomError, match="not a usable gsom model"):
        gsom.load(path)


@pytest.mark.parametrize("levels", [2, 3, 12, 50])
def test_a_category_has_the_variance_of_one_number(levels):
    table = pd.DataFrame({"x": np.linspace(0, 1e4, 600), "c": [f"L{n % levels}" for n in range(600)]})
    som = SOM((2, 2), epochs=0).fit(table)
    features = np.c_[table["x"], pd.get_dummies(table["c"], drop_first=levels == 2)].astype(float)
    np.testing.assert_allclose(np.bincount(som.encoder_.owner, (features / som.spread_).var(0)), 1, rtol=1e-6)


@pytest.mark.parametrize("answers", [("no", "yes"), (0, 1)])
def test_a_rare_flag_makes_no_cluster_but_a_classifier_sees_it(answers):
    random = np.random.default_rng(1)
    group, flag = random.integers(3, size=1500), random.random(1500) < 0.03
    table = dict(zip("abc", (8 * np.eye(3)[group] + random.normal(size=(1500, 3))).T, strict=True))
    table["flag"] = np.array(answers)[flag.astype(int)]
    assert adjusted_rand_score(group, SOM(scale="standard").fit(table).predict_cluster(table)) > 0.99
    assert gsom.SOMClassifier().fit(table, flag).score(table, flag) > 0.995


def test_rare_levels_are_pooled_and_unseen_ones_are_defined(som):
    towns = ["Oslo"] * 150 + ["Bergen"] * 146 + ["Hell", "Moss", "Bodø", "Voss"]
    pooled = SOM((3, 3)).fit({"town": towns, "age": TABLE["age"]})
    assert pooled.encoder_.code("town").levels == ("Bergen", "Oslo", "(other)")
    np.testing.assert_array_equal(*pooled.transform({"town": ["Hell", "Rome"], "age": [30, 30]}))
    np.testing.assert_array_equal(*(som.transform(TABLE.assign(plan=plan)) for plan in ("gold", None)))


def test_a_detector_notices_a_new_level_or_a_constant_that_moves_but_not_the_passing_of_time():
    stamps = pd.date_range("2024", periods=600, freq="h")
    table = TABLE[["plan", "age"]].assign(errors=0, at=stamps[:300])
    detector, later = gsom.SOMAnomalyDetector().fit(table), table.assign(at=stamps[300:])
    assert (detector.predict(later) == 1).mean() > 0.95
    for column, value in (("plan", "gold"), ("errors", 5)):
        odd = later[:20].assign(**{column: value})
        assert (detector.predict(odd) == -1).all()
        assert detector.explain(odd, top=1) == [[column]] * 20


def test_numbers_are_scaled_only_beside_other_kinds_and_if_the_user_lets_them():
    assert SOM((2, 2)).fit(TABLE[["Sample Number", "age"]]).spread_.tolist() == [1, 1]
    assert SOM((2, 2)).fit(TABLE[["plan", "age"]]).spread_[-1] == pytest.approx(TABLE["age"].std(ddof=0))
    assert SOM((2, 2), scale=None).fit(TABLE[["plan", "age"]]).spread_[-1] == 1


def test_feature_weights_go_by_the_column():
    for weights in ({"plan": 3}, [3, 1, 1, 1, 1]):
        som = SOM((2, 2), feature_weights=weights).fit(TABLE)
        assert som.map_.metric.feature_weights.tolist() == [3, 3, 3, 1, 1, 1, 1]
    with pytest.raises(GsomError, match=r"'country' is not a column in use \(constant\)"):
        SOM(feature_weights={"country": 2}).fit(TABLE)


def test_impute_gives_the_table_back_in_its_own_terms(som):
    holed = TABLE.astype({"active": "boolean", "plan": "category"})
    for row, name in enumerate(["plan", "paid", "joined", "active", "age"]):
        holed.loc[row, name] = None
    filled = som.impute(holed)
    same = ["customer", "plan", "active", "remark"]
    pd.testing.assert_frame_equal(filled[same], TABLE[same].astype(holed.dtypes[same]))
    assert abs(filled["joined"] - TABLE["joined"]).max() < pd.Timedelta(days=40)
    np.testing.assert_allclose(filled["paid"], read_table(TABLE)["paid"].values, atol=99)
    assert som.impute(TABLE.assign(plan="gold"))["plan"].eq("gold").all()


def test_a_time_of_day_goes_round_the_clock():
    som = SOM((1, 2)).fit({"at": ["23:50", "00:10", "11:50", "12:10"] * 5})
    assert som.labels_[0] == som.labels_[1] != som.labels_[2] == som.labels_[3]


def test_a_row_of_units_in_a_dataframe_is_no_data():
    som = SOM((1, 2)).fit(pd.DataFrame({"mass": ["kg", "1", "2", "4"], "height": ["m", "5", "7", "6"]}))
    assert (som.encoder_.feature_names, som.labels_[0]) == (["mass", "height"], -1)


def test_a_list_column_is_one_block_with_one_scale(tmp_path):
    vectors = (np.eye(3, 16)[GROUP] + RANDOM.normal(size=(300, 16)) * 0.02).astype(np.float32)
    table = pd.DataFrame({"embedding": [None, *vectors[1:]], "stars": RANDOM.integers(1, 6, size=300)})
    table.to_parquet(path := tmp_path / "t.parquet")
    som = SOM((4, 4)).fit(path)
    np.testing.assert_array_equal(som.weights_, SOM((4, 4)).fit(table).weights_)
    np.testing.assert_allclose(som.spread_[:16], np.sqrt(vectors[1:].var(0).mean()), rtol=1e-4)
    assert adjusted_rand_score(GROUP[1:], som.predict_cluster(table, 3)[1:]) == 1
    with pytest.raises(GsomError, match="should hold 16 numbers"):
        som.predict(table.assign(embedding=[*vectors[:, :4]]))


@pytest.mark.parametrize("kind", ["array", "masked", "tensor", "xarray", "loader", "npy"])
def test_a_field_keeps_its_shape_and_its_land(kind, tmp_path):
    field = np.random.default_rng(0).normal(size=(80, 3, 4))
    field[:, 0, :2] = field[5, 2, 2] = np.nan
    sea = ~np.isnan(field[0])
    np.save(tmp_path / "x.npy", field)
    given = {
        "array": field,
        "masked": np.ma.masked_equal(np.nan_to_num(field, nan=-999), -999),
        "tensor": torch.tensor(field),
        "xarray": xr.DataArray(field, dims=("day", "lat", "lon")),
        "loader": torch.utils.data.DataLoader([(row, 0) for row in field], 32),
        "npy": tmp_path / "x.npy",
    }[kind]
    SOM((2, 3), feature_weights=[[1], [2], [3]]).fit(given).save(tmp_path / "m.gsom")
    som = gsom.load(tmp_path / "m.gsom")
    flat = SOM((2, 3), feature_weights=np.nonzero(sea)[0] + 1).fit(field[:, sea])
    np.testing.assert_array_equal(som.weights_[:, sea], flat.weights_)
    assert np.isnan(som.weights_[:, ~sea]).all()
    np.testing.assert_array_equal(som.predict(given), flat.labels_)
    np.testing.assert_array_equal(np.isnan(np.asarray(som.impute(given))), np.broadcast_to(~sea, field.shape))
    with pytest.raises(GsomError, match=r"\(4, 3\), but the model's have \(3, 4\)"):
        som.predict(field.transpose(0, 2, 1))


@pytest.mark.parametrize("kind", [SOM, gsom.SOMClassifier, gsom.SOMAnomalyDetector])
def test_sparse_rows_give_the_answers_of_dense_ones(kind, monkeypatch):
    monkeypatch.setattr(sparse_module, "_ALWAYS_DENSE", 0)
    rows = sparse.random_array((2500, 30), density=0.1, random_state=0)
    dense, y = rows.toarray(), np.arange(2500) % 2
    model, expected = (kind((3, 3)).fit(X, y) for X in (rows, dense))
    for X in (rows.tocsc(), torch.tensor(dense).to_sparse()):
        np.testing.assert_array_equal(model.predict(X), expected.predict(dense))
    rows.data[7] = np.inf
    with pytest.raises(GsomError, match=f"row {rows.row[7]}, column {rows.col[7]}"):
        model.predict(rows)


def test_a_sample_of_wide_sparse_rows_is_smaller_but_weighs_the_same(monkeypatch):
    monkeypatch.setattr(sparse_module, "_ALWAYS_DENSE", 0)
    monkeypatch.setattr(rows_module, "_SPARSE_SAMPLE_BYTES", 8 * 20 * 100)
    table = sparse_module.sparse_rows(sparse.random_array((900, 20), density=0.1, random_state=0))
    sample = rows_module.Rows(table, None, rows_module.Metric.unscaled(20), False).draw(
        240, torch.Generator()
    )
    assert (len(sample.values), float(sample.weight.sum())) == (100, pytest.approx(240))


@pytest.mark.parametrize("kind", [SOM, gsom.FuzzyCMeans])
def test_what_is_masked_or_not_a_time_is_missing(kind):
    values = np.random.default_rng(0).integers(1, 99, size=(30, 2)).astype(float)
    values[3, 0] = np.nan
    masked = np.ma.masked_equal(np.nan_to_num(values, nan=-9999), -9999)
    durations = pd.DataFrame({n: pd.to_timedelta(column, "s") for n, column in enumerate(values.T)})
    model = kind().fit(values)
    for X in (list(masked), durations):
        np.testing.assert_array_equal(model.predict(X), model.predict(values))


def test_a_tensor_that_wants_gradients_is_told_that_it_gets_none():
    X = torch.rand(9, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    with pytest.warns(UserWarning, match="to_module"):
        SOM((1, 2)).fit(X).transform(X)
