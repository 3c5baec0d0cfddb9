"""The examples that a reader would paste, run in order, each page in an empty folder."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
import torch
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
BLOCK = re.compile(r"^(<!-- not run.*?-->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *GUIDES, *sorted(ROOT.glob("docs/*.md"))]


def run_commands(block, gsom_says):
    """The plain `gsom` lines whose inputs the page has made. Others name files that only the reader has."""
    ran = 0
    for line in re.findall(r"^gsom ([^|<>&\n]*)$", block.replace("\\\n", ""), re.MULTILINE):
        command, *words = shlex.split(line, comments=True)
        inputs = words[: next((place for place, word in enumerate(words) if word.startswith("-")), None)]
        if inputs and all(Path(name).exists() for name in inputs):
            gsom_says(shlex.join([command, *words]))
            ran += 1
    return ran


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page in GUIDES or "```python" in page.read_text("utf-8")],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, gsom_says):
    """A block that cannot run here, such as one for several GPUs, has `<!-- not run: why -->` above it."""
    matplotlib.use("agg")
    torch.manual_seed(0)
    text, names, ran = page.read_text("utf-8"), {"__name__": "__main__"}, 0
    for block in BLOCK.finditer(text):
        skipped, language, code = block.groups()
        if language == "python" and not skipped:
            lines_above = "\n" * text.count(
                "\n", 0, block.start(3)
            )  # so that a traceback points into the page
            exec(compile(lines_above + code, page, "exec"), names)
        elif language == "sh" and not skipped:
            ran += run_commands(code, gsom_says)
    pyplot.close("all")
    if page in GUIDES:
        assert ran == len(re.findall(r"^gsom [^|<>&\n]*$", text, re.MULTILINE)), (
            "a guide makes the files it uses"
        )
