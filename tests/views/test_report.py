import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_iris

import gsom
from gsom.cli import run
from gsom.views import raster

NAMES = [
    "</script><script>window.ran = 1</script>",
    "cm/s",
    "$x_$ & <b>",
    '"><img src=x onerror="window.ran=1">',
]
CLASSES = np.array(["<i>one", "two", "<!--"])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("report"), load_iris(return_X_y=True)
    frame = pd.DataFrame(X + np.array([0, 1e9, 0, 0]), columns=NAMES)
    data, model, page = (str(folder / name) for name in ("a&amp;.csv", "m.gsom", "r.html"))
    frame.assign(kind=CLASSES[y]).to_csv(data, index=False)
    assert not run(["train", data, "--out", model, "--shape", "7x11", "--topology", "hexagonal", "--no-log"])
    assert not run(["report", model, data, "--out", page, "--label", "kind", "--clusters", "3"])
    return frame, gsom.load(model), folder / "r.html"


@pytest.fixture(scope="module")
def opened(made):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        trouble = []
        page.on(
            "request", lambda sent: sent.url.startswith(("data:", made[2].as_uri())) or trouble.append(sent)
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(made[2].as_uri())
        yield page, trouble


def test_the_page_works_offline_and_users_text_stays_text(opened):
    page, trouble = opened
    assert page.locator(".planes h3").all_inner_texts() == NAMES
    assert page.title() == "A map of a&amp;.csv"
    assert set(CLASSES) <= set(page.locator(".map b").all_inner_texts())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
    assert page.evaluate("window.ran") is None
    assert trouble == []


@pytest.mark.parametrize("neuron", [0, 21, 76])
def test_hovering_shows_the_neurons_own_values(opened, made, neuron):
    (page, trouble), (frame, som, _) = opened, made
    left, right, top, bottom = raster.bounds(som.grid_)
    x, y = som.grid_.positions()[neuron].tolist()
    picture = page.locator(".map").first
    box = picture.bounding_box()
    picture.hover(
        position={
            "x": (x - left) / (right - left) * box["width"],
            "y": (y - top) / (bottom - top) * box["height"],
        }
    )
    assert page.inner_text("#details b") == f"Neuron {neuron} (row {neuron // 11}, col {neuron % 11})"
    cells = page.locator("#details span").all_text_contents()
    shown = dict(zip(cells[::2], cells[1::2], strict=True))
    assert [float(shown[name].replace(",", "")) for name in NAMES] == pytest.approx(
        som.weights_[neuron], abs=1e-3
    )
    assert int(shown["Clusters"]) == som.clusters(3)[neuron]
    assert int(shown["Hits"].replace("none", "0")) == (som.predict(frame) == neuron).sum()
    assert trouble == []


def test_quality_stands_beside_a_baseline(opened, made):
    frame, som, _ = made
    scaled = (frame - frame.mean()) / frame.std(ddof=0)
    ours, baseline = map(float, opened[0].locator("#quality td.number").all_inner_texts()[:2])
    assert ours == pytest.approx(som.quantization_error(frame), rel=1e-3)
    assert baseline == pytest.approx(np.linalg.norm(scaled, axis=1).mean(), rel=1e-3)
