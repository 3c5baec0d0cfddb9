"""The explorer and the report in Chromium, on local files, checked against `gsom predict`."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_iris

import gsom
from gsom import views
from gsom.cli import run
from gsom.views import raster

NAMES = ["</script><script>window.ran = 1</script>", "=cm/s", "$x_$ & <b>", '"><img src=x onerror="ran=1">']
CLASSES = np.array(["<i>one", "two", "<!--"])
NOTES = ["=1+1", "@SUM(A1)", 'a "quote", and a comma', "<script>ran = 1</script>", "two\nlines", "ünï"]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A classifier's pages, and the table joined with its answers."""
    folder, (X, y) = tmp_path_factory.mktemp("pages"), load_iris(return_X_y=True)
    frame = pd.DataFrame(X + np.array([0, 1e9, 0, 0]), columns=NAMES).assign(kind=CLASSES[y])
    frame.insert(0, "id", [f"{n:04}" for n in range(150)])
    frame["note"] = np.resize(NOTES, 150)
    data, model, answers = (str(folder / name) for name in ("a&amp;.csv", "m.gsom", "answers.csv"))
    frame.to_csv(data, index=False)
    settings = ["--shape", "4x7", "--topology", "hexagonal", "--label", "kind", "--ignore", "note"]
    assert not run(["train", data, "--out", model, "--no-log", *settings])
    frame.loc[::10, "kind"] = "two"  # so that it errs
    frame.to_csv(data, index=False)
    for command, out in (("predict", answers), ("explore", folder / "e.html"), ("report", folder / "r.html")):
        assert not run([command, model, data, "--out", str(out), "--clusters", "3"])
    return folder, gsom.load(model).som_, frame.merge(pd.read_csv(answers, dtype={"id": str}))


@pytest.fixture(scope="module")
def opened():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")

    @contextmanager
    def open_page(file, device):
        page, trouble = browser.new_page(offline=True, **device), []
        page.on(
            "request", lambda sent: sent.url.startswith(("data:", "blob:", "file:")) or trouble.append(sent)
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.goto(file.as_uri())
        yield page
        assert page.evaluate("window.ran") is None
        assert trouble == []
        page.close()

    with sync_playwright() as playwright:
        # A sandboxed frame in a process of its own can load before Playwright follows it, and be missed.
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-features=IsolateSandboxedIframes"]
        )
        yield open_page


def on_screen(page, som, points):
    """Where points of the grid's plane are drawn, worked out from the canvas's size alone."""
    page.locator("#overlay").scroll_into_view_if_needed()
    box, (left, right, top, bottom) = page.locator("#overlay").bounding_box(), raster.bounds(som.grid_)
    size = np.array([box["width"], box["height"]])
    scale = min((size - (16 if size[0] < 500 else 32)) / [right - left, bottom - top])
    middle = np.array([left + right, top + bottom]) / 2
    return ((np.asarray(points) - middle) * scale + size / 2 + [box["x"], box["y"]]).tolist()


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pd.read_csv(download.value.path(), dtype={"id": str})


def selected(page):
    return page.evaluate("[...state.selection?.list ?? []]")


def rows_where(mask):
    return np.flatnonzero(mask).tolist()


def drag(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def test_the_download_is_the_table_with_the_answers_of_predict_and_text_stays_text(made, opened):
    folder, _, table = made
    with opened(folder / "e.html", LAPTOP) as page:
        assert page.title() == "A map of a&amp;.csv"
        assert page.locator("#all-planes figcaption span").all_text_contents() == NAMES
        got = downloaded(page).rename(columns={"'=cm/s": "=cm/s"})
        for name in ("id", "cluster", "neuron", "prediction", "kind", *NAMES):
            assert got[name].tolist() == table[name].tolist()
        assert got["note"][:6].tolist() == ["'=1+1", "'@SUM(A1)", *NOTES[2:]]

        page.fill("#search", "<SCRIPT>")
        page.click(f"#rows th >> text='{NAMES[2]}'")
        found = table[table["note"] == NOTES[3]].sort_values(NAMES[2], kind="stable")
        assert page.locator("#rows td button").all_text_contents() == found["id"][:15].tolist()
        assert downloaded(page)["id"].tolist() == found["id"].tolist()


def test_a_mouse_selects_neurons_clusters_and_rows(made, opened):
    folder, som, table = made
    positions = som.grid_.positions().numpy()
    with opened(folder / "e.html", LAPTOP) as page:
        first, second = table["neuron"].value_counts().index[:2]
        page.mouse.click(*on_screen(page, som, positions[first]))
        assert selected(page) == rows_where(table["neuron"] == first)
        assert page.inner_text("#details b") == f"Neuron {first} (row {first // 7}, col {first % 7})"
        page.click("#add")
        page.mouse.click(*on_screen(page, som, positions[second]))
        page.click("#add")
        assert selected(page) == rows_where(table["neuron"].isin([first, second]))

        page.click("[data-tool=box]")
        drag(page, on_screen(page, som, [[-0.4, -0.4], [2.2, 1.2]]))
        assert selected(page) == rows_where((positions[table["neuron"]] < [2.2, 1.2]).all(1))

        page.click("[data-view=grid]")
        page.click("[data-tool=lasso]")
        drag(page, on_screen(page, som, [[-0.4, -0.4], [6, -0.4], [-0.4, 2.8]]))
        past = (som.embed(table[NAMES]) + 0.4) @ [1, 2] - 6.4
        assert set(rows_where(past < -0.05)) <= set(selected(page)) <= set(rows_where(past < 0.05))

        setosa = table["cluster"][1]
        page.click(f".cluster >> nth={setosa}")
        members = table["cluster"] == setosa
        assert selected(page) == rows_where(members)
        assert page.inner_text("#selection-size").startswith(f"{members.sum()} rows")
        line = page.locator(".contrast", has_text=f"↓ {NAMES[2]}").locator("small").inner_text()
        means = [table[NAMES[2]][rows].mean() for rows in (members, ~members)]
        assert [float(mean) for mean in line.split(" vs ")] == pytest.approx(means, abs=0.006)

        # The selection stays while the count moves.
        page.locator("#count").press("ArrowRight")
        assert selected(page) == rows_where(members)
        sizes = [int(text.split()[0]) for text in page.locator(".cluster small").all_inner_texts()]
        assert sizes == np.bincount(som.predict_cluster(table[NAMES], 4), minlength=4).tolist()

        page.click("#task .button")
        assert selected(page) == rows_where(table["kind"] != table["prediction"])
        page.click("#confusion button[data-title='two, predicted as <i>one']")
        assert selected(page) == rows_where((table["kind"] == "two") & (table["prediction"] == "<i>one"))


def test_the_keyboard_moves_selects_zooms_and_clears(made, opened):
    folder, _, table = made
    with opened(folder / "e.html", LAPTOP) as page:
        page.focus("#overlay")
        for key in ("ArrowRight", "ArrowRight", "ArrowDown", "Enter", "Shift+ArrowRight"):
            page.keyboard.press(key)
        assert selected(page) == rows_where(table["neuron"].isin([8, 9]))
        page.keyboard.press("+")
        assert page.evaluate("stage.zoom") == 1.5
        page.keyboard.press("Escape")
        assert not selected(page)
        assert page.is_hidden("#details")


def test_a_finger_taps_lassos_and_pinches_and_leaves_no_box_open(made, opened):
    folder, som, table = made
    with opened(folder / "e.html", PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        neuron = table["neuron"][0]
        page.touchscreen.tap(*on_screen(page, som, som.grid_.positions()[neuron]))
        assert selected(page) == rows_where(table["neuron"] == neuron)
        assert page.is_hidden("#details")
        page.tap("#clear")
        assert not selected(page)

        session = page.context.new_cdp_session(page)

        def touch(steps):
            kinds = ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"]
            for kind, fingers in zip(kinds, [*steps, []], strict=True):
                points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(fingers)]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        page.tap("[data-tool=lasso]")
        touch(
            [
                [corner]
                for corner in on_screen(page, som, [[-0.4, -0.4], [6.7, -0.4], [6.7, 0.4], [-0.4, 0.4]])
            ]
        )
        page.wait_for_selector("#clear")
        assert selected(page) == rows_where(table["row"] == 0)
        touch([on_screen(page, som, [[3 - apart, 1], [3 + apart, 1]]) for apart in (0.5, 1, 1.5)])
        assert page.evaluate("stage.zoom") == pytest.approx(3, rel=0.1)
        assert selected(page) == rows_where(table["row"] == 0)


def test_the_report_shows_a_neurons_own_values_and_holds_no_row(made, opened):
    folder, som, table = made
    html = (folder / "r.html").read_text("utf-8")
    assert '"0149"' in (folder / "e.html").read_text("utf-8")
    assert not any(text in html for text in ('"0149"', "SUM(A1)"))
    with opened(folder / "r.html", LAPTOP) as page:
        assert page.evaluate("[page.rows, page.fields.filter((field) => field.rows).length]") == [None, 0]
        neuron = table["neuron"][0]
        page.select_option("#colour", label=NAMES[1])
        page.mouse.click(*on_screen(page, som, som.grid_.positions()[neuron]))
        shown = dict(
            zip(*(page.locator(f"#details {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True)
        )
        assert float(shown[NAMES[1]].replace(",", "")) == pytest.approx(som.weights_[neuron, 1], abs=0.01)
        assert int(shown["Cluster"]) == table["cluster"][0]
        assert int(shown["Hits"]) == (table["neuron"] == neuron).sum()
        assert shown["Prediction"] == table["prediction"][0]


@pytest.mark.filterwarnings("ignore:these columns are not features")
def test_an_atlas_in_a_notebook_finds_the_words_of_a_selection(opened, tmp_path):
    rng, topic = np.random.default_rng(0), np.arange(240) % 3
    words = np.array(["volcano lava", "violin cello", "football goal"])
    table = {
        "text": [f"The report {n} is about {words[t]}" for n, t in enumerate(topic)],
        "embedding": 4 * np.eye(3, 48)[topic] + rng.normal(0, 0.2, (240, 48)),
    }
    atlas = views.explorer(gsom.SOM((5, 5), random_state=0).fit(table), table, 3)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{atlas._repr_html_()}", "utf-8")
    with opened(tmp_path / "notebook.html", LAPTOP) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#search").fill("violin")
        assert set(frame.locator(".words span").all_text_contents()) == {"violin", "cello"}
        names = frame.locator(".cluster strong").all_text_contents()
        assert {frozenset(name.split(", ")) for name in names} == {frozenset(own.split()) for own in words}
