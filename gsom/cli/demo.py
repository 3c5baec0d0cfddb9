"""`gsom demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gsom.cli import options
from gsom.cli.messages import say, say_facts
from gsom.cli.train import train_and_save


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where everything goes.")] = Path("runs", "demo"),
    device: options.Device = "auto",
) -> None:
    """Map the bundled handwritten digits, start to finish."""
    out.mkdir(parents=True, exist_ok=True)
    data, model_file, picture, page = (out / f"digits.{kind}" for kind in ("csv", "gsom", "png", "html"))
    options.require_output(model_file)
    say("Mapping 1,797 handwritten digits of 8 x 8 pixels. The map never sees which digit is which.")
    say("A first run also compiles the kernels, once.")

    from matplotlib.figure import Figure
    from sklearn.datasets import load_digits

    from gsom.estimators.files import rows_for
    from gsom.io.columns import Choices
    from gsom.io.table_output import write_table
    from gsom.views.plots import plot_overview
    from gsom.workflows.report import PagePlan, write_page
    from gsom.workflows.train import Plan

    digits = load_digits()
    pixels = dict(zip(digits.feature_names, digits.data.T.astype(int), strict=True))
    write_table(data, {"digit": digits.target, **pixels})
    table = options.open_data(data, None, None, None, 0, "utf-8")
    # All pixels share one unit, so they need no scaling.
    settings = {
        "shape": (18, 18),
        "topology": "hexagonal",
        "scale": None,
        "random_state": 0,
        "device": device,
    }
    som = train_and_save(table, Choices(features=list(pixels)), Plan(settings=settings), model_file, out)

    figure = plot_overview(som, pixels, digits.target, figure=Figure((12.6, 3.6), layout="constrained"))
    figure.savefig(picture, dpi=120)
    rows = rows_for(som, table)
    write_page(page, som, table, rows, PagePlan("A map of handwritten digits", with_rows=True, label="digit"))
    say_facts({"Picture": str(picture), "Explorer": str(page)})
