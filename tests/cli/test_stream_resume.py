"""Each row is answered exactly once, wherever a stream stops."""

import errno
import io
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsom
from gsom.cli import run
from gsom.io import binary_tables
from gsom.workflows import stream

ROWS = (np.random.default_rng(0).normal(size=(900, 2)) + np.array([[0, 0], [12, 5]] * 450)).round(2)
LINES = ["id,x,y\n", *(f"r{number},{x},{y}\n" for number, (x, y) in enumerate(ROWS))]
FILES = "--state s.gsom --out out.csv --no-log"
VERSION_1 = Path(__file__).parents[1] / "io" / "version_1"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def write(name, lines):
    Path(name).write_text("".join(lines))


def unbroken(gsom_says, line):
    gsom_says(f"stream {line} --state whole.gsom --out whole.csv --no-log")
    return Path("whole.csv").read_text()


@pytest.mark.parametrize("line", ["in.csv", "in.csv --anomaly --window 5", "in.npy --window 3", "in.parquet"])
def test_what_a_kill_leaves_at_any_save_resumes_to_the_unbroken_output(gsom_says, monkeypatch, line):
    write("in.csv", [*LINES[:300], "bad line\n", "\n", *LINES[300:]])
    np.save("in.npy", ROWS)
    pd.DataFrame(ROWS, columns=["x", "y"]).assign(at=pd.date_range("2024", periods=900)).to_parquet(
        "in.parquet"
    )
    monkeypatch.setattr(binary_tables, "MOST_PIECE_ROWS", 350)
    expected, left, save = unbroken(gsom_says, line), [], stream.save_state

    def noting(*arguments):
        if Path("s.gsom").exists():
            left.append((Path("s.gsom").read_bytes(), Path("out.csv").read_bytes()))
        save(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(stream, "save_state", noting)
        gsom_says(f"stream {line} {FILES} --save-every 0")
    assert len(left) > 3
    for state, answers in left:
        Path("s.gsom").write_bytes(state)
        Path("out.csv").write_bytes(answers + b"r9,0,0.")
        gsom_says(f"stream {line} {FILES} --resume")
        assert Path("out.csv").read_text() == expected


def test_a_growing_file_is_resumed_even_before_its_first_window(gsom_says):
    for count in (3, 6, 400, 400, 901):
        write("in.csv", LINES[:count])
        gsom_says(f"stream in.csv {FILES} --resume --window 8")
    assert Path("out.csv").read_text() == unbroken(gsom_says, "in.csv --window 8")
    assert "windows of 8" in gsom_says(f"stream in.csv {FILES} --window 9", fails=True)


def test_resume_tells_files_apart_and_refuses_a_changed_one(gsom_says):
    write("in.csv", LINES)
    write("monday.csv", LINES[:500])
    write("tuesday.csv", LINES[:1] + LINES[500:])
    for name in ("monday", "tuesday", "monday", "tuesday"):
        gsom_says(f"stream {name}.csv {FILES} --resume --window 2")
    write("monday.csv", LINES[:450] + LINES[451:500])
    assert "has changed" in gsom_says(f"stream monday.csv {FILES} --resume", fails=True)
    assert Path("out.csv").read_text() == unbroken(gsom_says, "in.csv --window 2")


@pytest.mark.parametrize("state_fits", [True, False])
def test_a_full_disk_leaves_whole_lines_that_match_the_state(gsom_says, monkeypatch, capsys, state_fits):
    write("in.csv", LINES)
    expected, save = unbroken(gsom_says, "in.csv"), stream.save_state

    class Filling(io.FileIO):
        def write(self, data):
            if (room := 12_000 - self.seek(0, 2)) <= 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:room])

    def saving(path, *arguments):
        if path.exists() and not state_fits:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr("gsom.io.answer_file.FileIO", Filling)
        patched.setattr(stream, "save_state", saving)
        assert run(["stream", "in.csv", *FILES.split()]) == 1
    assert "out.csv: No space" in capsys.readouterr().err
    held = gsom.load("s.gsom").n_rows_seen_
    assert (held > 200) == state_fits
    assert Path("out.csv").read_text().splitlines(True) == expected.splitlines(True)[: held + 1]
    assert "pass --resume" in gsom_says(f"stream in.csv {FILES}", fails=True)
    gsom_says(f"stream in.csv {FILES} --resume")
    assert Path("out.csv").read_text() == expected


def test_a_stream_that_answers_nothing_leaves_the_previous_output(gsom_says):
    write("out.csv", ["yesterday\n"])
    write("in.csv", ["a,b\n1e200,1\n1e200,2\n"])
    assert run(["stream", "in.csv", *FILES.split()]) == 1
    assert Path("out.csv").read_text() == "yesterday\n"


def test_a_state_of_format_version_1_goes_on_and_never_glues_lines(gsom_says):
    shutil.copy(VERSION_1 / "stream.gsom", "s.gsom")
    shutil.copy(VERSION_1 / "wine.csv", "in.csv")
    write("out.csv", ["line,cluster,typicality,drift\n", "2,0,1."])
    assert "how far" in gsom_says(f"stream in.csv {FILES} --resume", fails=True)
    gsom_says(f"stream in.csv {FILES}")
    assert pd.read_csv("out.csv").line.tolist() == [2, *range(2, 91)]
    assert gsom.load("s.gsom").n_rows_seen_ == 2 * 89


@posix
def test_a_real_kill_on_a_pipe(gsom_says, capsys):
    write("in.csv", LINES)
    expected = unbroken(gsom_says, "in.csv")
    command = [sys.executable, "-m", "gsom", "stream", "-", *FILES.split(), "--save-every", "999"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        process.stdin.write("".join(LINES[:601]))
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while not Path("out.csv").exists() or Path("out.csv").read_text().count("\n") < 601:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert run(["stream", "in.csv", *FILES.split()]) == 1
        assert "another stream is writing" in capsys.readouterr().err
        process.kill()
    held = gsom.load("s.gsom").n_rows_seen_
    assert held < 600
    write("rest.csv", LINES[:1] + LINES[held + 1 :])
    gsom_says(f"stream rest.csv {FILES}")
    assert Path("out.csv").read_text() == expected
