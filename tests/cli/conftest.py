import re
import shlex

import pytest

from gsom.cli import run


@pytest.fixture
def gsom_says(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Gives its output or, if it is to fail, its one error line."""
    monkeypatch.chdir(tmp_path)

    def gsom_says(line, *, fails=False):
        capsys.readouterr()
        status = run(shlex.split(line))
        out, error = capsys.readouterr()
        assert bool(status) == fails, error
        if fails:
            error = re.sub(r"\ATraining .*\n", "", error)  # the progress bar
            assert error.startswith("error: ")
            assert error.count("\n") == 1, error
        return error if fails else out

    return gsom_says
