"""A model's clusters in the columns of a file, as text, a table and a picture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gsom.atomic import replacing
from gsom.errors import SettingError
from gsom.io.table import Table
from gsom.io.table_output import require_table_format
from gsom.io.tables import read_table
from gsom.maps.tasks.description import as_outcome
from gsom.views import description_text
from gsom.views.layers import map_of

_PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Request:
    """What to describe. `names` are set in the model, and with `keep_names` so are those that were made."""

    n_clusters: int | None = None
    min_size: float | None = None
    by: str | None = None
    outcome: str | None = None
    transitions: bool = False
    weight: str | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    keep_names: bool = False

    @property
    def renames(self) -> bool:
        return bool(self.names or self.keep_names)


def describe_table(
    model: Any, table: Table, request: Request, out: Path | None = None, plot: Path | None = None
) -> list[str]:
    """The lines to print. The part that was asked for is also written to `out`, and drawn in `plot`."""
    if out is not None:
        require_table_format(out)
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise SettingError(f"{plot}: a picture is written as {', '.join(_PICTURES)}")
    som, part = map_of(model), "transitions" if request.transitions else None
    som.name_clusters(request.names, request.n_clusters, request.min_size)
    found = som.describe(
        table,
        request.n_clusters,
        request.by,
        min_size=request.min_size,
        outcome=request.outcome,
        sample_weight=request.weight,
    )
    if request.keep_names:
        som.name_clusters(dict(enumerate(found.names)), request.n_clusters, request.min_size)
    if out is not None:
        found.save(out, part)
    if plot is not None:
        from matplotlib.figure import Figure

        with replacing(plot) as scratch:
            found.plot(part, Figure(layout="constrained")).savefig(
                scratch, format=plot.suffix[1:].lower(), dpi=120
            )
    return list(description_text.lines(found, part))


def require_outcome(table: Table, name: str) -> None:
    """Refuse, before any training, a column that has no rates."""
    as_outcome(read_table(table, ignore=[other for other in table.names if other != name])[name])
