"""The examples that a reader would paste, run in order, each page in an empty folder."""

import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/pictures.md", *sorted(ROOT.glob("docs/guides/*.md"))]
# On other pages, command lines speak of files that only the reader has.
PAGES_WITH_WHOLE_COMMANDS = {"explore-a-table.md"}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, gsom_says):
    matplotlib.use("agg")
    text, names, ran = page.read_text("utf-8"), {"__name__": "__main__"}, 0
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            lines_above = "\n" * text.count(
                "\n", 0, block.start(2)
            )  # so that a traceback points into the page
            exec(compile(lines_above + block[2], page, "exec"), names)
            ran += 1
        elif block[1] == "sh" and page.name in PAGES_WITH_WHOLE_COMMANDS:
            for command in re.findall(r"^gsom (.*)", block[2], re.MULTILINE):
                gsom_says(command)
    pyplot.close("all")
    assert ran, "the page has no Python example"
