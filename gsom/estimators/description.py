"""The clusters of a map, in the columns of any table."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gsom.atomic import PathLike
from gsom.errors import InputError, require_flag
from gsom.estimators.inputs import as_sample_weight, as_table
from gsom.features.columns import Column, columns_of_block, listed
from gsom.features.encoder import Encoded
from gsom.features.values import as_floats
from gsom.maps.tasks import description
from gsom.maps.tasks.description import Findings
from gsom.types import Values
from gsom.views import description_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SPARSE_CELLS = 2**27
_LEAST_ROWS_FOR_STABILITY = 50  # fewer say more about the sample than about the clusters


@dataclass(frozen=True, repr=False)
class Description(Findings):
    """What `SOM.describe` finds. Print it, `save` it as a table, or `plot` it.

    Attributes:
        sizes: `(clusters,)` rows of the table in each cluster, or their weight.
        unassigned: How many rows had nothing to compare.
        names: Each cluster's name: the user's, or else one made from its traits.
        traits: For each cluster, what sets it apart from the rest, strongest first, in words.
        effects: For each trait of any cluster, `(clusters,)` Cliff's deltas against the other rows: -1 to 1.
        stability: `(clusters,)` figures of `SOM.cluster_stability`, or None.
        columns: By column name, each cluster's `median`, `mean` and quartiles; or, for categories, the
            `share` of each of its `levels`, with the `low` and `high` ends of a 95% interval.
        rates: For each outcome, such as "Churn = Yes", `(clusters, 3)`: its rate, and the interval's ends.
        by: The name of the column that groups the rows, or None.
        groups: The names of those groups.
        counts: `(groups, clusters)` rows, or None.
        transitions: `(clusters, clusters)` counts of a row in one cluster followed by a row in another,
            within each group if any. They mean something only if the rows are in order.

    Examples:
        >>> import gsom
        >>> table = {"age": [20, 21, 22, 23, 60, 61, 62, 63] * 5, "left": ["no"] * 4 + ["yes"] * 36}
        >>> found = gsom.SOM((2, 2)).fit({"age": table["age"]}).describe(table, 2)
        >>> sorted(found.names), sorted(found.rates["left = yes"][:, 0].tolist())
        (['high age', 'low age'], [0.8, 1.0])
    """

    def __repr__(self) -> str:
        return "\n".join(description_text.lines(self))

    def table(self, part: str | None = None) -> dict[str, np.ndarray]:
        """Give one part as named columns, which `pandas.DataFrame` takes.

        Args:
            part: "clusters" has a row for each cluster. "groups" has one for each group and cluster, and
                "transitions" one for each pair of clusters. None is "groups" if any, else "clusters".

        Returns:
            A `(rows,)` array for each column.
        """
        return description_text.table(self, part)

    def save(self, path: PathLike, part: str | None = None) -> None:
        """Write one part as a table.

        Args:
            path: A .csv, .tsv, .csv.gz or .parquet file.
            part: As in `table`.
        """
        from gsom.io.table_output import write_table

        write_table(path, self.table(part))

    def plot(self, part: str | None = None, figure: "Figure | None" = None) -> "Figure":
        """Draw one part.

        Args:
            part: As in `table`.
            figure: The figure to draw on. None makes one with pyplot.

        Returns:
            The figure.
        """
        from gsom.views.description_plots import plot_description

        return plot_description(self, part, figure)


def describe(
    som: Any, table: Any, n_clusters: int | None, min_size: float | None, by: Values | str | None,
    outcome: str | None, extra: Mapping[str, Values] | None, sample_weight: Values | str | None,
    stability: bool,
) -> Description:  # fmt: skip
    """What `SOM.describe` does."""
    require_flag("stability", stability)
    columns, X = som.read_columns(table)
    trained_on = som.encoder_.names if som.encoder_.named else list(columns)
    cluster = torch.as_tensor(som.predict_cluster(X, n_clusters, min_size)).numpy(force=True)
    if not (by is None or isinstance(by, str)):
        extra, by = {**(extra or {}), "group": by}, "group"
    columns = _with_extra(columns, extra, len(cluster))
    if isinstance(sample_weight, str):
        sample_weight = description.weights_in(columns, sample_weight)
    weight = as_sample_weight(sample_weight, len(cluster))
    found = description.describe(
        columns, cluster, int(som.clusters(n_clusters, min_size).max()) + 1, trained_on=trained_on,
        weight=None if weight is None else weight.numpy(force=True), by=by, outcome=outcome,
        names=som.cluster_names(n_clusters, min_size),
    )  # fmt: skip
    if stability and np.count_nonzero(cluster >= 0) >= _LEAST_ROWS_FOR_STABILITY:
        found = replace(found, stability=som.cluster_stability(X, n_clusters, min_size, sample_weight=weight))
    return Description(**vars(found))


def columns_and_rows(model: Any, table: Any) -> tuple[dict[str, Column], Any]:
    """All of a table's columns, and its rows as `model` takes them."""
    from gsom.estimators.files import rows_for
    from gsom.io.table import Table
    from gsom.io.tables import open_table, read_table

    table = open_table(table) if isinstance(table, str | os.PathLike) else table
    if isinstance(table, Table):
        rows = rows_for(model, table, "")
        return read_table(table), Encoded(rows.features, rows.encoder)
    if not (isinstance(table, Mapping) or hasattr(table, "columns")):
        return _of_array(model, table)
    columns, names = read_table(table), model.encoder_.names
    if not model.encoder_.named:
        numbers = [column.values for column in columns.values() if column.kind == "number"]
        has_others = len(names) == len(numbers) < len(columns) and model.encoder_.is_plain
        return columns, np.column_stack(numbers) if has_others else table
    if absent := [name for name in names if name not in columns]:
        raise InputError(f"the table lacks {listed(absent)}, which the model needs")
    return columns, {name: table[name] for name in names}


def _of_array(model: Any, table: Any) -> tuple[dict[str, Column], Any]:
    features, encoder = as_table(model, table, reset=False), model.encoder_
    if not isinstance(features, Tensor) and math.prod(features.shape) > _MOST_SPARSE_CELLS:
        raise InputError(
            f"sparse rows are described as dense ones, so the limit is {_MOST_SPARSE_CELLS:,} cells: "
            "pass a sample of the rows, or see cluster_profiles"
        )
    block = as_floats(features[: len(features)]).numpy(force=True)
    rows = Encoded(block, encoder) if isinstance(table, Iterator) else table  # which has been used up
    if not encoder.is_plain:
        return encoder.decode(block), rows
    return {column.name: column for column in columns_of_block(encoder.names, block)}, rows


def _with_extra(columns: dict[str, Column], extra: Mapping[str, Any] | None, rows: int) -> dict[str, Column]:
    from gsom.io.tables import read_table

    columns = {**columns, **(read_table(extra) if extra else {})}
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(f"column {name!r} has {len(column):,} rows, but the table has {rows:,}")
    return columns
