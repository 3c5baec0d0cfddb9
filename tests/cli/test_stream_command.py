import gzip
import io
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gsom
from gsom.cli import run

ROWS = (np.random.default_rng(0).normal(size=(600, 2)) + np.array([[0, 0], [12, 5]] * 300)).round(2)
LINES = [f"{x},{y}" for x, y in ROWS]
CLEAN = "x,y\n" + "\n".join(LINES) + "\n"


@pytest.fixture
def stream(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def stream(content, options="", *, name="in.csv", status=0):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        ended = run(["stream", name, *shlex.split(options)])
        out, error = capsys.readouterr()
        assert ended == status, error
        return pd.read_csv(io.StringIO(out)) if out else None, error

    return stream


@pytest.fixture(scope="module")
def clusters():
    return gsom.EvolvingFuzzyKohonen().follow(ROWS).cluster.tolist()


def test_it_answers_logs_and_saves_by_default(stream, clusters):
    answers, said = stream(CLEAN)
    assert answers.line.tolist() == list(range(2, 602))
    assert answers.cluster.tolist() == clusters
    assert "IF x is about 0.0 ± 1.0 AND y" in said
    (folder,) = Path("runs").iterdir()
    assert gsom.load(folder / "state.gsom").feature_names_in_.tolist() == ["x", "y"]
    log = EventAccumulator(str(folder)).Reload()
    assert {"clusters", "drift", "state", "validity/xie_beni"} <= set(log.Tags()["scalars"])
    assert (log.Scalars("clusters")[-1].step, log.Scalars("clusters")[-1].value) == (600, 2)


@pytest.mark.parametrize("place", [0, 3, 400])
def test_a_bad_line_is_reported_by_number_and_costs_nothing(stream, clusters, place):
    bad = [b"1,oops", b"1", b"1,2,3", b"inf,0", b'"1,2', b"1,\xff", b"1e200,1", b"1_0,1"]
    lines = [line.encode() for line in LINES]
    answers, said = stream(b"\n".join([b"x,y", *lines[:place], *bad, *lines[place:]]), "--header")
    assert answers.cluster.tolist() == clusters
    numbers = [int(line.split()[2]) for line in said.splitlines() if line.startswith("skipped")]
    assert numbers == list(range(place + 2, place + 10))
    assert "holds 'oops' in column 'y'" in said


def test_other_spellings_give_the_same_clusters(stream, clusters):
    european = "\ufeffExport\r\n\r\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    np.save(array := io.BytesIO(), ROWS)
    for content, name, options in (
        (european, "in.csv", ""),
        (CLEAN.partition("\n")[2], "in.csv", ""),
        (CLEAN.encode("utf-16"), "in.csv", "--encoding utf-16"),
        (gzip.compress(CLEAN.encode()), "in.csv.gz", ""),
        (array.getvalue(), "in.npy", ""),
    ):
        assert stream(content, f"--no-log {options}", name=name)[0].cluster.tolist() == clusters


def test_plain_lines_read_as_quoted_ones_do(stream):
    lines = [f" r{number} , {x} ,{y:e}" for number, (x, y) in enumerate(ROWS)]
    lines[550] = "gap,nan,1"
    quoted = [",".join(f'"{cell}"' for cell in line.split(",")) for line in lines]
    plain, careful = (stream("\n".join(["id,x,y", *some]), "--no-log")[0] for some in (lines, quoted))
    pd.testing.assert_frame_equal(plain, careful)
    assert plain.id[599] == "r599"


def test_columns_in_unlike_units_are_scaled_unless_refused(stream):
    grams = np.random.default_rng(1).normal(4000, 500, len(ROWS))
    table = "x,y,grams\n" + "".join(f"{line},{mass:.0f}\n" for line, mass in zip(LINES, grams, strict=True))
    for options, apart in (("", True), ("--scale none", False)):
        answers, said = stream(table, f"--no-log {options}")
        found = answers.cluster[400:]
        assert set(found[::2]).isdisjoint(found[1::2]) == ("Scale:" in said) == apart


def test_a_word_in_the_first_row_of_a_slow_pipe_costs_no_column(stream, monkeypatch):
    arrivals = [["x,y", "1,oops"], [], [], ["1,2"], [], ["3,4"], [], ["5,6"]]
    monkeypatch.setattr("gsom.io.row_stream.arriving_lines", lambda *_: iter(arrivals))
    answers, said = stream("", "--no-log")
    assert answers.line.tolist() == [3, 4, 5]
    assert "line 2 holds 'oops' in column 'y'" in said


def test_ids_stay_text_and_missing_values_are_missing_values(stream):
    answers, said = stream('id,x,note,y\n=1+1,1,a,2\n"b,c",NA,b,3\nd,,c,?\n')
    assert answers.id.tolist() == ["'=1+1", "b,c", "d"]
    assert answers.cluster.tolist() == [0, 0, -1]
    assert "Left out:  'note'" in said


def test_a_resumed_stream_matches_columns_by_name_and_adds_to_its_answers(stream, clusters):
    stream("x,y\n" + "\n".join(LINES[:250]), "--state s.gsom --out out.csv")
    stream("y,extra,x\n" + "".join(f"{y},1,{x}\n" for x, y in ROWS[250:]), "--state s.gsom --out out.csv")
    assert pd.read_csv("out.csv").cluster.tolist() == clusters
    assert "lacks 'y'" in stream("x,z\n1,2\n", "--state s.gsom --out out.csv", status=1)[1]
    assert gsom.load("s.gsom").n_rows_seen_ == len(pd.read_csv("out.csv")) == 600


def test_alarms_on_windows_are_those_of_python_and_reach_tensorboard(stream):
    series = (np.sin(np.arange(900) / 4) + np.random.default_rng(0).normal(0, 0.05, 900)).round(3)
    series[700:706] = 0
    times = pd.date_range("2024-01-01", periods=900, freq="min").astype(str)
    answers, said = stream(
        pd.DataFrame({"level": series, "at": times}).to_csv(index=False), "--anomaly --window 12"
    )
    expected = gsom.SOMAnomalyDetector().follow(gsom.windows(series, 12))
    assert list(answers) == ["at", "score", "alarm"]
    assert answers["at"].tolist() == times.tolist()
    np.testing.assert_allclose(answers.score, [*[np.nan] * 11, *expected.score], atol=1e-4)
    assert answers.alarm.tolist() == [0] * 11 + expected.alarm.tolist()
    assert answers.alarm[703:710].all()
    log = EventAccumulator(str(next(Path("runs").iterdir()))).Reload()
    assert sum(point.value for point in log.Scalars("alarms/count")) == answers.alarm.sum()
    assert min(point.value for point in log.Scalars("score/lowest")) == pytest.approx(expected.score.min())
    assert f"Alarms:    {answers.alarm.sum()}" in said


@pytest.mark.parametrize(
    ("name", "cells", "carried"),
    [
        ("when", 1_700_000_000_000 + 250 * np.arange(600), True),
        ("t", np.arange(600) / 10, True),
        ("clock", [f"10:{n // 60:02}:{n % 60:02}" for n in range(600)], True),
        ("time", np.random.default_rng(0).random(600), False),  # a duration
        ("odometer", np.arange(600) * 1.5, False),
    ],
)
def test_a_timestamp_is_carried_beside_the_id_and_not_learned(stream, name, cells, carried):
    table = pd.DataFrame({"id": [f"r{n}" for n in range(600)], "x": ROWS[:, 0], name: cells})
    answers = stream(table.to_csv(index=False), "--no-log --state s.gsom")[0]
    assert (name in answers) == carried == (name not in gsom.load("s.gsom").feature_names_in_)
    assert answers.id[599] == "r599"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, "--out in.csv", "would overwrite"),
        (CLEAN, "--state in.csv", "not a gsom model"),
        (CLEAN, "--state a.csv --out a.csv", "both"),
        (CLEAN, "--half-life 3", "half_life"),
        (CLEAN, "--resume", "needs --state"),
        (CLEAN, "--false-alarm-rate 0.1", "--false-alarm-rate needs --anomaly"),
        (CLEAN, "--anomaly --clusters 3", "no use with --anomaly"),
        (CLEAN, "--window 0", "window"),
        (CLEAN.encode("utf-16"), "", "--encoding"),
        ("", "", "in.csv is empty"),
        ("a,b\nx,y\nz,w\n", "", "no column"),
    ],
    ids=range(11),
)
def test_refusals_are_one_line_and_write_nothing(stream, content, options, message):
    (line,) = stream(content, options, status=1)[1].splitlines()
    assert message in line
    assert os.listdir() == ["in.csv"]  # noqa: PTH208


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_pipe_is_answered_at_once_saved_while_idle_and_saved_on_ctrl_c(tmp_path):
    state = tmp_path / "s.gsom"
    command = [sys.executable, "-c", "from gsom.cli import main; main()", "stream", "-", "--state", state]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--save-every", "1"], cwd=tmp_path, text=True, **pipes) as process:

        def send(text):
            process.stdin.write(text)
            process.stdin.flush()
            return process.stdout.readline()

        assert send("x,y\n1.5,2\n") == "line,cluster,typicality,drift\n"
        assert send("").startswith("2,0,")
        deadline = time.monotonic() + 30
        while not state.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert send("1.6,2\n1.7,").startswith("3,0,")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGTERM)  # a second signal must not cost the state
        # Either may be handled first, since they can reach different threads. A kill would be negative.
        assert process.wait(30) in (130, 143), process.stderr.read()
    assert gsom.load(state).n_rows_seen_ == 2
