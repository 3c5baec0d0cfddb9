import re
from pathlib import Path

import pytest
import torch


@pytest.mark.parametrize("page", ["ga.md", "networks.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    text, names = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8"), {}
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, names)
