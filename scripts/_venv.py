"""Sets up .venv for `scripts/demo` and `scripts/test`, with nothing but Python's own library."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str, extras: str = "", folder: Path = ROOT) -> None:
    """Install the project with `extras` unless that is done, then exit with what `python ARGUMENTS` gives."""
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(f"gsom needs Python 3.14 or later, and this is {sys.version.split()[0]}")
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    receipt = VENV / f"gsom-{extras or 'base'}.installed"
    if not (PYTHON.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Setting up {VENV}. The first time, this takes a few minutes.", flush=True)
        if not PYTHON.exists() or subprocess.run([PYTHON, "-m", "pip", "-V"], capture_output=True).returncode:
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        project = f".[{extras}]" if extras else "."
        install = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--editable", project]
        if subprocess.call(install, cwd=ROOT):
            sys.exit("The installation failed: see pip's message above.")
        receipt.write_text(wanted)
    sys.exit(subprocess.call([PYTHON, *arguments], cwd=folder))
