import io
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_iris

import gsom
from gsom.cli import run
from gsom.io import sql, table_output
from gsom.io.model_file import write_model

FEATURES = ["sepal", "width", "petal", "tip"]
MIXED = "train iris.csv --out m.gsom --shape 4x6 --no-log"
TRAIN = f"{MIXED} --ignore kind"


@pytest.fixture
def iris(gsom_says):
    X, y = load_iris(return_X_y=True)
    frame = pd.DataFrame(X, columns=FEATURES).assign(kind=np.array(["a", "b", "=c"])[y])
    frame.insert(0, "id", [f"{n:04}" for n in range(150)])
    frame.to_csv("iris.csv", index=False)
    return frame


@pytest.fixture
def predict(gsom_says):
    def predict(data="iris.csv", options=""):
        if isinstance(data, pd.DataFrame):
            data.to_csv(data := "new.csv", index=False)
        return pd.read_csv(io.StringIO(gsom_says(f"predict m.gsom {data} {options}")), dtype={"id": str})

    return predict


def test_train_and_predict_give_the_nearest_neuron_after_scaling(gsom_says, iris):
    said = gsom_says("train iris.csv --out m.gsom --shape 4x6 --ignore kind")
    assert all(
        part in said for part in ("'sepal', 'width', 'petal', 'tip'", "'kind' (as asked)", "--logdir runs")
    )
    assert len(list(Path("runs").glob("m-*/events.out.tfevents.*"))) == 1
    said = gsom_says("predict m.gsom iris.csv --out out.csv --clusters 3")
    out, som, X = pd.read_csv("out.csv", dtype={"id": str}), gsom.load("m.gsom"), iris[FEATURES].to_numpy()
    distances = np.linalg.norm((X[:, None] - som.weights_) / X.std(0), axis=2)
    assert list(out) == ["id", "neuron", "row", "col", "cluster", "distance"]
    assert "Clusters:  {}, {}, {} rows".format(*np.bincount(out["cluster"])) in said
    assert out["id"].tolist() == iris["id"].tolist()
    np.testing.assert_array_equal(out["neuron"], distances.argmin(1))
    np.testing.assert_array_equal(out["row"] * 6 + out["col"], out["neuron"])
    np.testing.assert_array_equal(out["cluster"], som.predict_cluster(iris[FEATURES], 3))
    np.testing.assert_allclose(out["distance"], distances.min(1), rtol=1e-4)
    assert all(part in gsom_says("info m.gsom") for part in ("4 x 6 rectangular", "Cluster 1:", "low petal"))


def test_columns_are_matched_by_name(gsom_says, iris, predict):
    gsom_says(TRAIN)
    shuffled = iris.iloc[:, ::-1].rename(columns={"tip": " TIP"}).assign(extra=1.5)
    pd.testing.assert_frame_equal(predict(shuffled), predict())
    iris.drop(columns=["tip", "width"]).to_csv("less.csv")
    assert "lacks 'width', 'tip'" in gsom_says("predict m.gsom less.csv", fails=True)


def test_without_names_the_count_of_columns_must_fit(gsom_says, iris, predict):
    np.save("x.npy", iris[FEATURES])
    np.save("five.npy", np.ones((3, 5)))
    for train in (TRAIN, MIXED.replace("iris.csv", "x.npy")):
        gsom_says(train)
        pd.testing.assert_frame_equal(predict("x.npy"), predict().drop(columns="id", errors="ignore"))
        assert "5 feature columns, but the model has 4" in gsom_says("predict m.gsom five.npy", fails=True)
    iris[["id", *FEATURES[:3]]].to_csv("less.csv", index=False)
    assert "3 feature columns" in gsom_says("predict m.gsom less.csv", fails=True)


def test_a_model_from_python_answers_too(gsom_says, iris, predict):
    for X in (iris[FEATURES], iris[FEATURES].to_numpy()):
        (som := gsom.SOM((3, 3)).fit(X)).save("m.gsom")
        np.testing.assert_array_equal(predict(options="--id id")["neuron"], som.predict(X))


def test_missing_values_keep_their_rows_and_can_be_filled(gsom_says, iris, predict):
    gsom_says(TRAIN)
    gappy = iris.rename(columns={"id": "Row"})
    gappy.loc[0, "petal"] = gappy.loc[1, FEATURES] = np.nan
    out = predict(gappy, "--impute --id Row")
    assert out.loc[1, ["input_Row", "neuron", "row", "col", "cluster"]].tolist() == [1, -1, -1, -1, -1]
    assert out.loc[0, "petal"] == pytest.approx(1.4, abs=0.5)
    np.testing.assert_array_equal(out[FEATURES][2:], iris[FEATURES][2:])


def test_a_label_of_classes(gsom_says, iris, predict):
    iris.assign(kind=iris["kind"].mask(iris.index < 3)).to_csv("iris.csv", index=False)
    said = gsom_says(f"{TRAIN} --label kind")
    assert "3 classes" in said
    assert "only shape the map: 3" in said
    out = predict(options="--probabilities")
    assert (out["prediction"] == iris["kind"].replace("=c", "'=c")).mean() > 0.9
    np.testing.assert_allclose(out.filter(like="probability_").sum(axis=1), 1, rtol=1e-5)
    gsom_says("report m.gsom iris.csv --out r.html")
    assert "Accuracy" in Path("r.html").read_text("utf-8")


def test_a_label_of_numbers_is_read_sensibly_and_can_be_overridden(gsom_says, iris, predict):
    assert "a number to predict" in gsom_says(f"{TRAIN} --label petal")
    assert (predict()["prediction"] - iris["petal"]).abs().mean() < 0.4
    gsom_says("report m.gsom iris.csv --out r.html")
    assert "Mean absolute error" in Path("r.html").read_text("utf-8")
    iris.assign(grade=[2, 10, 9] * 50).to_csv("iris.csv", index=False)
    assert "3 classes: 2, 9, 10 (or pass --task regress)" in gsom_says(f"{TRAIN} --label grade")
    assert "a number to predict" in gsom_says(f"{TRAIN} --label grade --task regress")


def test_a_word_among_the_values_to_predict_is_a_mistake_unless_they_are_classes(gsom_says, iris):
    iris.assign(price=[*range(100, 174), "ask"] * 2).to_csv("iris.csv", index=False)
    assert "row 75 (line 76), column 'price' holds 'ask'" in gsom_says(f"{TRAIN} --label price", fails=True)
    assert "75 classes" in gsom_says(f"{TRAIN} --label price --task classify")


def test_alarms_name_their_features(gsom_says, iris, predict):
    gsom_says(f"{TRAIN} --anomaly --false-alarm-rate 0.05")
    iris.loc[7, "width"] = 30
    out = predict(iris)
    assert out.loc[7, "anomaly"] == 1
    assert out.loc[7, "anomaly_features"].split("; ")[0] == "width"
    assert out["anomaly_score"].idxmax() == 7
    assert out["anomaly"].mean() < 0.15
    gsom_says("report m.gsom new.csv --out r.html")
    assert "Alarms" in Path("r.html").read_text("utf-8")


def test_settings_reach_the_estimator(gsom_says, iris):
    gsom_says(
        f"{TRAIN} --topology hexagonal --toroidal --metric manhattan --scale none --weight tip=2 --seed 5"
    )
    som = gsom.load("m.gsom")
    assert (som.grid_, som.metric, som.scale) == (gsom.Grid(4, 6, "hexagonal", True), "manhattan", None)
    assert (list(som.feature_weights), som.random_state) == ([1, 1, 1, 2], 5)
    gsom_says(f"{TRAIN} --published --strategy in_turn --epochs 2")
    paper = gsom.SOM.published(shape=(4, 6), epochs=2, strategy="in_turn")
    np.testing.assert_array_equal(gsom.load("m.gsom").weights_, paper.fit(iris[FEATURES].to_numpy()).weights_)


def test_a_mixed_table_is_answered_and_filled_in_its_own_terms(gsom_says, iris, predict):
    days = pd.date_range("2024-01-01", periods=150).strftime("%d/%m/%Y")
    mixed = iris.assign(day=days, ward=[1, 2, 3] * 50, site="Kew")
    mixed.to_excel("iris.xlsx", sheet_name="Plants", index=False)
    said = gsom_says(MIXED.replace(".csv", ".xlsx --sheet Plants --categories ward --weight kind=2"))
    assert all(part in said for part in ("'kind', 'ward' (categories)", "'day' (dates)", "'site' (constant)"))
    # Alone, these dates could start with the month; the model knows that they do not.
    few = mixed[:3].assign(kind=[None, "new", "a"])
    out = predict(few, "--impute")
    assert out["kind"].tolist() == ["a", "new", "a"]
    assert out["day"].tolist() == ["2024-01-01", "2024-01-02", "2024-01-03"]
    np.testing.assert_array_equal(out["neuron"], gsom.load("m.gsom").predict(few))


def test_the_command_line_names_the_flag_that_python_calls_an_option(gsom_says):
    Path("t.csv").write_text("a\tb\n1,251\t3\n2,503\t4\n")
    assert "pass --decimal , or --decimal ." in gsom_says("train t.csv --out m", fails=True)
    with pytest.raises(gsom.GsomError, match="pass `decimal=','`"):
        gsom.SOM().fit("t.csv")


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_while_answers_are_written_leaves_no_file(gsom_says, iris, monkeypatch, name):
    gsom_says(TRAIN)
    before, number, replacing = set(Path().iterdir()), getattr(signal, name), table_output.replacing

    @contextmanager
    def interrupted(path):
        with replacing(path) as scratch, sql.connection("") as database:
            threading.Timer(0.1, os.kill, (os.getpid(), number)).start()
            database.execute("SELECT sum(hash(range)) FROM range(10000000000)")
            yield scratch

    monkeypatch.setattr(table_output, "replacing", interrupted)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(SystemExit) as stop:
        sys.exit(run(["predict", "m.gsom", "iris.csv", "--out", "o.csv"]))
    signal.signal(signal.SIGINT, usual)
    assert (stop.value.code, set(Path().iterdir())) == (128 + number, before)


def test_probabilities_of_many_classes_are_never_held_for_all_rows(gsom_says, monkeypatch):
    X, sizes, ask = np.arange(9000.0)[:, None], [], gsom.SOMClassifier.predict_proba
    gsom.SOMClassifier((3, 3)).fit(X[:1500], np.arange(1500) // 3).save("m.gsom")
    np.save("x.npy", X)
    monkeypatch.setattr(gsom.SOMClassifier, "predict_proba", lambda s, X: sizes.append(len(X)) or ask(s, X))
    gsom_says("predict m.gsom x.npy --out o.csv")
    assert max(sizes) < sum(sizes) == 9000


def test_a_row_of_totals_is_not_trained_on(gsom_says, iris):
    with Path("iris.csv").open("a") as file:
        file.write("Total," + ",".join(f"{total:.1f}" for total in iris[FEATURES].sum()) + ",\n")
    assert "column totals" in gsom_says(TRAIN)
    assert gsom.load("m.gsom").weights_.max() < 10


@pytest.mark.parametrize(("factor", "answers"), [(1, 150), (3, 151)])
def test_a_stream_leaves_out_a_files_totals_but_not_a_wild_last_row(gsom_says, iris, factor, answers):
    iris[FEATURES].to_csv("plain.csv", index=False)
    with Path("plain.csv").open("a") as file:
        file.write(",".join(f"{factor * total:.1f}" for total in iris[FEATURES].sum()) + "\n")
    gsom_says("stream plain.csv --out answers.csv")
    assert len(pd.read_csv("answers.csv")) == answers


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train empty.csv --out old", "empty"),
        ("train absent.csv --out old", "absent.csv: No such file"),
        ("train inf.csv --out old", "column 'b' holds an infinity"),
        ("train iris.csv --out old --shape 0x3", "from 1 to"),
        ("train iris.csv --out old --shape big", "such as 30x30"),
        ("train iris.csv --out old --shape 8000x8000", "past the limit"),
        ("train iris.csv --out old --shape 3x4 --topology hexagonal --toroidal", "even number"),
        ("train iris.csv --out old --epochs many", "--epochs"),
        ("train iris.csv --out old --metric taxi", "'taxi'"),
        ("train iris.csv --out old --device cuda:99", "absent"),
        ("train iris.csv --out old --label kind --anomaly", "takes no --label"),
        ("train iris.csv --out old --label kind --task regress", "holds text"),
        ("train iris.csv --out old --weight size=2", "'size'"),
        ("train iris.csv --out old --log-dir old/run", "old"),
        ("train iris.csv --out absent/m.gsom", "absent/m.gsom"),
        ("train iris.csv --out ./iris.csv", "overwrite the input"),
        ("train iris.csv", "--out"),
        ("predict old iris.csv --out old", "overwrite the input"),
        ("report old iris.csv --out iris.csv", "overwrite the input"),
        ("predict iris.csv iris.csv --out old", "not a gsom model"),
        ("info old", "not a gsom model"),
    ],
)
def test_a_mistake_gets_one_line_and_damages_nothing(gsom_says, iris, line, cause):
    for name, content in {"old": "precious", "empty.csv": "", "inf.csv": "a,b\n1,2\n3,-inf\n"}.items():
        Path(name).write_text(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in gsom_says(line, fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_cannot_steer_the_terminal(gsom_says, iris):
    iris.rename(columns={"petal": "\x1b[2J[bold]"}).to_csv("iris.csv", index=False)
    said = gsom_says(TRAIN) + gsom_says("info m.gsom")
    assert "\x1b" not in said
    assert r"\x1b[2J[bold]" in said


def test_the_demo_leaves_a_picture_and_a_line_to_paste(gsom_says):
    assert "tensorboard --logdir runs\n" in gsom_says("demo").replace("' --logdir", " --logdir")
    assert len(Image.open("runs/demo/digits.png").convert("RGB").getcolors(2**20)) > 100
    assert gsom.load("runs/demo/digits.gsom").history_[-1]["dead_neurons"] == 0


def in_a_new_process(line):
    """What a command prints, and the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "gsom", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_small_job_waits_for_no_compiler_and_info_for_no_torch(gsom_says, monkeypatch):
    monkeypatch.delenv("GSOM_BACKEND", raising=False)
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(90, 11)), delimiter=",")
    train = "train rows.csv --no-log --device cpu --out"
    assert "numba" not in in_a_new_process(f"{train} first.gsom")[1]
    gsom_says(f"{train} compiled.gsom")
    np.testing.assert_array_equal(gsom.load("first.gsom").weights_, gsom.load("compiled.gsom").weights_)
    assert "torch" not in in_a_new_process("info first.gsom")[1]


@pytest.mark.parametrize("flags", ["", "--clusters 4 --min-size 3"])
def test_info_on_a_model_saved_from_python_needs_no_torch_and_says_what_loading_would(gsom_says, iris, flags):
    som = gsom.SOM((5, 5), device="cpu").fit(iris[FEATURES])
    som.name_clusters({1: "second"}, 4, 3).save("m.gsom")
    said, imported = in_a_new_process(f"info m.gsom {flags}")
    assert "torch" not in imported
    assert ("second" in said) == bool(flags)
    write_model("bare.gsom", som.to_tree())
    assert said == gsom_says(f"info bare.gsom {flags}")


def test_help_imports_nothing_slow():
    said, imported = in_a_new_process("--help")
    assert all(command in said for command in ("demo", "train", "predict", "report", "info"))
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "duckdb", "sklearn", "matplotlib"}
