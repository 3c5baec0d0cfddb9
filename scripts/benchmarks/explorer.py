"""The explorer on a large table: the time to write it, to open it in Chromium, and to answer a selection.

A selection is timed inside the page, from the event to the end of the next frame.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row
from benchmarks._synthetic import curved_clusters

ACTIONS = {
    "select a cluster": "document.querySelectorAll('.cluster')[turn].click()",
    "lasso half of the picture": "pickInside([[turn, 0], [600, 0], [0, 600]])",
    "search": "byId('search').value = `row-${turn + 1}`; byId('search').oninput()",
    "move the cluster count": "setCut(page.cuts[turn + 4])",
}
TIMED = """async (turn) => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    clearSelection();
    await frame();
    const start = performance.now();
    ACTION;
    await frame();
    return (performance.now() - start) / 1000;
}"""


def write(path: Path, rows: int) -> float:
    X, rng = curved_clusters(rows, 16, "cpu").numpy(), np.random.default_rng(0)
    features = {f"value {place}": column for place, column in enumerate(X.T)}
    others = {f"kind {n}": rng.choice(list("abcdef"), rows) for n in range(4)}
    som = gsom.SOM(random_state=0, device="cpu").fit(features)
    start = time.process_time()
    gsom.views.explorer(som, {"id": [f"row-{n}" for n in range(rows)], **features, **others}).save(path)
    return time.process_time() - start


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=100_000)
    options.add_argument("--page", type=Path, help="keep the page here, and use it if it exists")
    given = options.parse_args()
    print_machine("cpu")
    print_header(f"{given.rows:,} rows of 21 columns", "seconds")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = given.page or Path(folder, "map.html")
        if not path.exists():
            print_row("write the page (CPU time)", write(path, given.rows))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 860})
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        print_row(f"open its {path.stat().st_size / 1e6:.0f} MB", time.perf_counter() - start)
        for view in ("neurons", "free"):
            page.click(f"[data-view={view}]")
            for name, action in ACTIONS.items():
                times = [page.evaluate(TIMED.replace("ACTION", action), turn) for turn in range(5)]
                print_row(f"{name}, {view} view", f"{statistics.median(times):.3f}, at most {max(times):.3f}")


if __name__ == "__main__":
    main()
