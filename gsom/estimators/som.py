"""The self-organizing map."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack, cast

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gsom.callbacks import Listener
from gsom.errors import InputError, SettingError, require_choice, require_number
from gsom.estimators.description import Description, columns_and_rows, describe
from gsom.estimators.filling import filled_like
from gsom.estimators.inputs import as_sample_weight, as_table, like_input
from gsom.estimators.map_estimator import MapEstimator
from gsom.features.columns import Column
from gsom.features.values import Names, scan
from gsom.grid import CPU, Grid
from gsom.kernels.placement import choose_device
from gsom.maps import queries, statistics
from gsom.maps.cluster import clustering
from gsom.maps.cluster.profiles import profiles
from gsom.maps.cluster.stability import stability
from gsom.maps.cluster.tree import ClusterTree
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.settings import Genetics
from gsom.maps.rows import Rows
from gsom.maps.scaling import SCALES
from gsom.maps.tasks import embedding, imputation
from gsom.maps.tasks.description_names import ClusterNames
from gsom.maps.train.driver import Fit, fit_map, update_map
from gsom.maps.train.history import validation_of
from gsom.maps.train.settings import MapOptions, as_numbers, grid_for, process_group, unscaled_metric
from gsom.types import Array, Data, Values

if TYPE_CHECKING:
    from gsom.nn.layer import SOMLayer


class Matches[Array: (np.ndarray, Tensor) = np.ndarray](NamedTuple):
    """Three `(rows,)` arrays. A row with nothing to compare has -1, NaN and -1.

    Attributes:
        neuron: Each row's best matching unit (BMU).
        distance: The distance to it.
        runner_up: The second BMU.
    """

    neuron: Array
    distance: Array
    runner_up: Array


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MapEstimator):
    """A genetic self-organizing map.

    Rows may be a NumPy array, a tensor, a DataFrame, an iterable of batches or the path of a file. NaN is a
    missing value. Results are tensors on the rows' device if the rows were a tensor, and else NumPy arrays.
    A row's nearest neuron is its best matching unit (BMU). Neurons are numbered `row * cols + col`.

    Args:
        {settings}

    Attributes:
        labels_: `(rows,)` BMUs of the rows of the last `fit` or `partial_fit`. It is not saved.
        device_: Where it last trained, which prints as "cpu" or "cuda:0". It is not saved.
        history_: One dict of figures for each epoch. The last is the final map's, on all rows.
        encoder_: The columns in use, their kinds and levels, and the features that each becomes.
        map_: The fitted map as the library's own functions take it.
        metadata_: A free dict of plain values that is saved with the model.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> som = SOM(shape=(5, 5)).fit(X)
        >>> som.weights_.shape, som.predict(X).shape
        ((25, 4), (150,))
    """

    map_: FittedMap
    history_: list[dict[str, float]]
    metadata_: dict[str, Any]
    _named = ClusterNames()

    # Other ways to make a map

    @classmethod
    def published(
        cls,
        shape: tuple[int, int] | None = (10, 10),
        epochs: int | None = 10,
        strategy: str = "roulette",
        **settings: Unpack[MapOptions],
    ) -> Self:
        """An unfitted map that follows the method of Mahdi, Shyshatskyi et al. (2022).

        Args:
            shape: `(rows, cols)` of the grid.
            epochs: Passes over all rows.
            strategy: How the approach to breeding is picked, as in `Genetics`.
            **settings: Other settings of `SOM`, which override the method's own.

        Returns:
            The map, ready to `fit`.
        """
        method: MapOptions = {
            "algorithm": "online",
            "schedule": "published",
            "scale": "unit",
            "init": "sample",
        }
        method |= {"genetic": Genetics.published(strategy), "drop_dead": True}
        return cls(shape, epochs=epochs, **method | settings)

    @classmethod
    def from_weights(
        cls, weights: Values, shape: tuple[int, int] | None = None, **settings: Unpack[MapOptions]
    ) -> Self:
        """A ready map from weights that were trained elsewhere.

        Args:
            weights: `(rows, cols, features)`, or `(neurons, features)` with a `shape`.
            shape: `(rows, cols)` of the grid.
            **settings: Other settings of `SOM`, such as `topology` and `metric`.

        Returns:
            A fitted map, which has seen no rows.
        """
        given = as_numbers("weights", weights)
        som = cls(shape or ((given.shape[0], given.shape[1]) if given.ndim == 3 else None), **settings)
        if som.shape is None or given.ndim not in (2, 3) or not given.numel():
            raise SettingError("weights must be (rows, cols, features), or (neurons, features) with a shape")
        features = given.shape[-1]
        grid, metric = grid_for(som, 1, features), unscaled_metric(som, features)
        if given.shape[:-1] not in (grid.shape, (grid.size,)):
            raise SettingError(
                f"weights of shape {tuple(given.shape)} do not fit a {grid.rows} x {grid.cols} map"
            )
        if som.scale in ("standard", "robust"):
            raise SettingError(f"scale={som.scale!r} is learnt from data, which from_weights does not see")
        given = given.view(grid.size, features)
        return som.adopt(
            FittedMap(grid, metric, given, given.new_zeros(grid.size), given, rows_seen=grid.size)
        )

    def adopt(self, fitted: FittedMap, history: Sequence[dict[str, float]] = (), names: Names = None) -> Self:
        """Become the estimator of a map that another part of gsom has trained.

        Args:
            fitted: The map, as in `map_`.
            history: Its figures for each epoch.
            names: The `(features,)` names of its columns, if they have any.

        Returns:
            This estimator, fitted.
        """
        self.map_, self.history_, self.metadata_ = fitted, list(history), {}
        self.n_features_in_ = fitted.weights.shape[1]
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    # Training

    def fit(
        self, X: Data[Array], y: object = None, sample_weight: Values | None = None, *,
        validation_data: Data[Any] | None = None, listeners: Iterable[Listener] = (),
    ) -> Self:  # fmt: skip
        """Train the map. A fit that fails changes nothing.

        Args:
            X: `(rows, features)` rows to learn from.
            y: Ignored.
            sample_weight: `(rows,)` weights. A weight of k counts as k repeats.
            validation_data: `(other rows, features)` rows for `validation_`. They never change the map.
                None uses rows of X, which the map learns from only after they were measured.
            listeners: Each gets a record after every epoch.

        Returns:
            This estimator, fitted.
        """
        with self._fitting(listeners) as listeners:
            with process_group(self, X).together():
                table = self._training_table(X)
                weight = as_sample_weight(sample_weight, len(table))
                unseen = None if validation_data is None else as_table(self, validation_data, reset=False)
            self.metadata_, self._named = {}, ClusterNames()
            self._keep(self._train(table, weight, listeners, partial(fit_map, validation=unseen)), X)
        return self

    def fit_predict(self, X: Data[Array], y: object = None, sample_weight: Values | None = None) -> Array:
        """Train the map, and give each row's BMU.

        Args:
            X: `(rows, features)` rows to learn from.
            y: Ignored.
            sample_weight: `(rows,)` weights.

        Returns:
            `(rows,)` neuron numbers.
        """
        return cast(Array, self.fit(X, sample_weight=sample_weight).labels_)

    def partial_fit(
        self, X: Data[Array], y: object = None, sample_weight: Values | None = None, *,
        listeners: Iterable[Listener] = (),
    ) -> Self:  # fmt: skip
        """Learn from one more batch, forgetting over about `memory` rows.

        Neurons keep their meaning once the map has seen as many rows as it has neurons.

        Args:
            X: `(rows, features)` batch of any size.
            y: Ignored.
            sample_weight: `(rows,)` weights.
            listeners: Each gets a record of the batch.

        Returns:
            This estimator, fitted.
        """
        with self._fitting(listeners, partial=True) as listeners:
            if self.distributed:
                raise SettingError("partial_fit follows one stream, so it cannot go with distributed=True")
            fitted = getattr(self, "map_", None)
            table = as_table(self, X, reset=fitted is None, open_ended=True)
            weight = as_sample_weight(sample_weight, len(table))
            if fitted is None:
                self.history_, self.metadata_ = [], {}
            self._keep(self._train(table, weight, listeners, partial(update_map, fitted, self.history_)), X)
        return self

    def _keep(self, fit: Fit, X: Data[Array]) -> None:
        self.map_, self.history_ = fit.map, fit.history
        self.labels_: Any = like_input(fit.labels, X)

    # The fitted map

    @property
    def weights_(self) -> np.ndarray:
        """`(neurons, features)` weights, in the input's units; `(neurons, ...)` for `(rows, ...)` input.

        A category's features are the shares of its levels. `encoder_.decode(weights_)` gives the columns.
        """
        return _read_only(torch.from_numpy(self.encoder_.shaped(self.map_.weights.numpy())))

    @property
    def validation_(self) -> dict[str, float] | None:
        """The "quantization_error" and "topographic_error" on rows that the map had not learnt from.

        None if there were none, as in a table too small to tell. `fit` takes others as `validation_data`.
        """
        return validation_of(self.history_)

    @property
    def grid_(self) -> Grid:
        """The grid, which knows where neurons lie and which of them touch."""
        return self.map_.grid

    @property
    def shape_(self) -> tuple[int, int]:
        """`(rows, cols)` of the grid."""
        return self.map_.grid.shape

    @property
    def hits_(self) -> np.ndarray:
        """`(neurons,)` weight of the training rows that each neuron won."""
        return _read_only(self.map_.hits)

    @property
    def center_(self) -> np.ndarray:
        """`(features,)` values that scaling subtracts."""
        return _read_only(self.map_.metric.centre)

    @property
    def spread_(self) -> np.ndarray:
        """`(features,)` values that scaling divides by."""
        return _read_only(self.map_.metric.spread)

    @property
    def active_(self) -> np.ndarray:
        """`(neurons,)` mask, False for those that `drop_dead` dropped."""
        thresholds = self.map_.thresholds
        return np.ones(self.grid_.size, bool) if thresholds is None else (thresholds >= 0).numpy()

    @property
    def thresholds_(self) -> np.ndarray | None:
        """With `drop_dead`, each neuron's distance to its farthest training row; NaN if it was dropped."""
        return None if self.map_.thresholds is None else _read_only(self.map_.thresholds)

    def u_matrix(self) -> np.ndarray:
        """The mean distance from each neuron to those adjacent. Ridges are borders between groups.

        Returns:
            `(rows, cols)` distances.
        """
        check_is_fitted(self)
        return statistics.u_matrix(*self.map_.on(CPU)).view(self.shape_).numpy()

    # Rows on the map

    def predict(self, X: Data[Array]) -> Array:
        """Find each row's BMU.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` neuron numbers; -1 for a row with nothing to compare.
        """
        return like_input(queries.bmus(*self._with_rows(X)), X)

    def match(self, X: Data[Array]) -> Matches[Array]:
        """Find each row's two nearest neurons.

        Args:
            X: `(rows, features)` rows.

        Returns:
            Each row's BMU, the distance to it, and its second BMU.
        """
        return Matches(*(like_input(part, X) for part in queries.two_bmus(*self._with_rows(X))))

    def transform(self, X: Data[Array]) -> Array:
        """Measure the distance from each row to every neuron.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows, neurons)` distances, in float64 unless X is float32. A dropped neuron is at infinity.
        """
        return like_input(queries.distances(*self._with_rows(X)), X)

    def embed(self, X: Data[Array], layout: Literal["grid", "free"] = "grid") -> Array:
        """Give each row a point in the plane. It depends on the model alone, so new rows join the picture.

        Args:
            X: `(rows, features)` rows.
            layout: "grid" puts a row in its BMU's cell, towards the neighbours that it leans to. "free" first
                moves the neurons, so that spaces open between groups.

        Returns:
            `(rows, 2)` points (x, y) in the units of `grid_.positions()`; NaN for an empty row.
        """
        return like_input(embedding.embed(*self._with_rows(X), layout), X)

    def recognizes(self, X: Data[Array]) -> Array:
        """Say whether each row lies within its BMU's activation threshold. It needs `drop_dead=True`.

        Args:
            X: `(rows, features)` rows.

        Returns:
            `(rows,)` booleans.
        """
        return like_input(queries.recognized(*self._with_rows(X)), X)

    def impute(self, X: Data[Array]) -> Any:
        """Fill missing values from the neurons near each row. An empty row takes the mean.

        Args:
            X: `(rows, features)` rows.

        Returns:
            A filled copy of X: a DataFrame, a tensor or an array, as X was.
        """
        table = self._table(X)
        scan(table, self._names)
        error = self.history_[-1]["quantization_error"] if self.history_ else 0.0
        filled = imputation.impute(
            self.map_, table, error, choose_device(self.device, table, self.grid_.size)
        )
        return filled_like(X, filled, self.encoder_)

    def _with_rows(self, X: object, sample_weight: Values | None = None) -> tuple[FittedMap, Rows]:
        table = self._table(X)
        return self.map_, self._rows(self.map_, table, as_sample_weight(sample_weight, len(table)))

    # Quality

    def quality(self, X: Data[Array], sample_weight: Values | None = None) -> dict[str, float]:
        """Measure the map on some rows, in one pass.

        Args:
            X: `(rows, features)` rows.
            sample_weight: `(rows,)` weights.

        Returns:
            "quantization_error", "topographic_error" and "dead_neurons".
        """
        return queries.quality(*self._with_rows(X, sample_weight))

    def quantization_error(self, X: Data[Array], sample_weight: Values | None = None) -> float:
        """Measure how closely the map fits some rows.

        Args:
            X: `(rows, features)` rows.
            sample_weight: `(rows,)` weights.

        Returns:
            The mean distance from a row to its BMU, after scaling.
        """
        return self.quality(X, sample_weight)["quantization_error"]

    def topographic_error(self, X: Data[Array], sample_weight: Values | None = None) -> float:
        """Measure how well the map keeps near rows together.

        Args:
            X: `(rows, features)` rows.
            sample_weight: `(rows,)` weights.

        Returns:
            The share of rows whose two nearest neurons are not adjacent.
        """
        return self.quality(X, sample_weight)["topographic_error"]

    def trustworthiness(self, X: Data[Array], n_neighbors: int = 15) -> float:
        """Measure whether rows that lie together on the map are alike. A fold in the map lowers it.

        Args:
            X: `(rows, features)` rows. Of more than 2,000, a fixed sample is used.
            n_neighbors: How many neighbours of each row count.

        Returns:
            From 0 to 1, where 1 is best and 0.5 is chance.
        """
        return queries.trustworthiness(*self._with_rows(X), n_neighbors)

    def continuity(self, X: Data[Array], n_neighbors: int = 15) -> float:
        """Measure whether rows that are alike lie together on the map. A tear in the map lowers it.

        Args:
            X: `(rows, features)` rows. Of more than 2,000, a fixed sample is used.
            n_neighbors: How many neighbours of each row count.

        Returns:
            From 0 to 1, where 1 is best and 0.5 is chance.
        """
        return queries.continuity(*self._with_rows(X), n_neighbors)

    def dead_neurons(self, X: Data[Array], sample_weight: Values | None = None) -> int:
        """Count the neurons that win no row.

        Args:
            X: `(rows, features)` rows.
            sample_weight: `(rows,)` weights. A row of weight 0 does not count.

        Returns:
            How many neurons are no row's BMU.
        """
        return int(self.quality(X, sample_weight)["dead_neurons"])

    def score(self, X: Data[Array], y: object = None, sample_weight: Values | None = None) -> float:
        """Score the map for scikit-learn, where higher is better.

        Args:
            X: `(rows, features)` rows.
            y: Ignored.
            sample_weight: `(rows,)` weights.

        Returns:
            Minus the quantization error.
        """
        return -self.quantization_error(X, sample_weight)

    # Clusters

    def clusters(self, n_clusters: int | None = None, min_size: float | None = None) -> np.ndarray:
        """Group the neurons into clusters. Rows with no more structure than one blob make one cluster.

        Args:
            n_clusters: How many clusters. None chooses the count.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.

        Returns:
            `(neurons,)` cluster numbers; 0 is the largest.
        """
        check_is_fitted(self)
        return clustering.clusters(self.map_, n_clusters, min_size)

    def predict_cluster(
        self, X: Data[Array], n_clusters: int | None = None, min_size: float | None = None
    ) -> Array:
        """Find the cluster of each row's BMU.

        Args:
            X: `(rows, features)` rows.
            n_clusters: How many clusters. None chooses the count.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.

        Returns:
            `(rows,)` cluster numbers; -1 for a row with nothing to compare.
        """
        cluster = torch.from_numpy(np.append(self.clusters(n_clusters, min_size), -1))
        bmus = queries.bmus(*self._with_rows(X))
        return like_input(cluster.to(bmus.device)[bmus], X)

    def cluster_tree(self, min_size: float | None = None) -> ClusterTree:
        """Show how the count of clusters was chosen.

        Args:
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.

        Returns:
            The tree of the neurons, with the evidence for each count, the next best counts and a summary.
        """
        check_is_fitted(self)
        return clustering.cluster_tree(self.map_, min_size)

    def cluster_stability(
        self, X: Data[Array], n_clusters: int | None = None, min_size: float | None = None, *,
        sample_weight: Values | None = None,
    ) -> np.ndarray:  # fmt: skip
        """Measure how well each cluster survives five new fits, with other seeds and resampled rows.

        Args:
            X: `(rows, features)` rows, usually those of the fit.
            n_clusters: How many clusters. With None, each new fit chooses its own count.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.
            sample_weight: `(rows,)` weights.

        Returns:
            `(clusters,)` mean Jaccard indices, from 0 to 1. Above 0.85 is stable; below 0.6 is not.
        """
        return self.cluster_stability_by_count(X, [n_clusters], min_size, sample_weight=sample_weight)[
            n_clusters
        ]

    def cluster_stability_by_count(
        self, X: Data[Array], counts: Sequence[int | None], min_size: float | None = None, *,
        sample_weight: Values | None = None,
    ) -> dict[int | None, np.ndarray]:  # fmt: skip
        """Give `cluster_stability` for several counts, from the same five fits.

        Args:
            X: `(rows, features)` rows, usually those of the fit.
            counts: Values of `n_clusters`.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.
            sample_weight: `(rows,)` weights.

        Returns:
            The `(clusters,)` figures by count.
        """
        table = self._table(X)
        weight = as_sample_weight(sample_weight, len(table))
        settings, encoder = self._feature_settings(table), self._column_encoder
        found = stability(self.map_, settings, table, counts, min_size, weight, self._names, encoder)
        return dict(zip(counts, found, strict=True))

    def cluster_profiles(
        self, n_clusters: int | None = None, min_size: float | None = None
    ) -> dict[str, np.ndarray]:
        """Say what the training rows of each cluster are like.

        Args:
            n_clusters: How many clusters. None chooses the count.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.

        Returns:
            "rows", their `(clusters,)` weight; "mean", `(clusters, features)` in the input's units; and
            "contrast", how many standard deviations each mean lies from the overall mean. The features are
            those of `encoder_.feature_names`, so the mean of a level is its share.
        """
        cluster = self.clusters(n_clusters, min_size)
        return profiles(self.map_, cluster)

    def describe(
        self, table: Data[Array], n_clusters: int | None = None, by: Values | str | None = None, *,
        min_size: float | None = None, outcome: str | None = None,
        extra: Mapping[str, Values] | None = None, sample_weight: Values | str | None = None,
        stability: bool = True,
    ) -> Description:  # fmt: skip
        """Say what the rows of each cluster are like, in any of a table's columns.

        Args:
            table: Any rows. Besides the map's columns, it may have others.
            n_clusters: How many clusters. None chooses the count.
            by: A column whose values, or periods, put the rows in groups; or `(rows,)` such values.
            min_size: The fewest training rows, or their weight, in a cluster. None sets no limit.
            outcome: The column to give rates of. None is every two-valued column that the map did not see.
            extra: More `(rows,)` columns by name, as for a map of an array.
            sample_weight: `(rows,)` counts of repeats, or the name of the column that holds them.
            stability: Whether to measure `cluster_stability` on these rows, which takes five more fits.

        Returns:
            Each cluster's size, name, traits, medians, shares and rates, to print, save or plot.
        """
        return describe(self, table, n_clusters, min_size, by, outcome, extra, sample_weight, stability)

    def name_clusters(
        self,
        names: Sequence[str] | Mapping[int, str],
        n_clusters: int | None = None,
        min_size: float | None = None,
    ) -> Self:
        """Give clusters your own names, which are saved with the model. A new fit forgets them.

        Args:
            names: A name for every cluster, or a dict of some by cluster number. "" takes a name away.
            n_clusters: How many clusters. None is the count of `names` if they are a list, and else chosen.
            min_size: As in `clusters`.

        Returns:
            This estimator.
        """
        listed = not isinstance(names, Mapping | str)
        self._named = self._named.with_names(
            self.clusters(n_clusters or (listed and len(names)) or None, min_size), names
        )
        return self

    def cluster_names(self, n_clusters: int | None = None, min_size: float | None = None) -> dict[int, str]:
        """Give the names that `name_clusters` has set.

        Args:
            n_clusters: How many clusters. None chooses the count.
            min_size: As in `clusters`.

        Returns:
            The names by cluster number, of those clusters that have one.
        """
        return self._named.names_of(self.clusters(n_clusters, min_size))

    def read_columns(self, table: Data[Array]) -> tuple[dict[str, Column], Any]:
        """Read a table that may have more columns than the map's, as `describe` and the explorer do.

        Args:
            table: Any rows.

        Returns:
            All its columns by name, and the rows as `predict` takes them.
        """
        check_is_fitted(self)
        return columns_and_rows(self, table)

    def to_module(self) -> "SOMLayer":
        """Make a `torch.nn.Module` of the map, with its scaling inside, to use in a network or to export.

        Returns:
            A layer in evaluation mode, which takes `(..., features)` numbers and shares nothing with the map.
        """
        from gsom.nn.layer import SOMLayer

        check_is_fitted(self)
        return SOMLayer.from_map(self.map_, self, self.encoder_)

    # scikit-learn and the model file

    @property
    def _n_features_out(self) -> int:
        return self.map_.grid.size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "map_"):
            self.clusters()  # a pickle holds none of the rows that they are found from
        return dict(super().__getstate__())

    def _state(self) -> dict[str, Any]:
        return {
            "map": self.map_.to_tree(),
            "clusters": clustering.clusters_to_tree(self.map_),
            "history": self.history_,
            "names": self._named.to_tree(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        require_choice("scale", self.scale, SCALES)
        self.map_, self.history_ = (
            FittedMap.from_tree(state["map"]),
            [dict(line) for line in state["history"]],
        )
        clustering.restore_clusters(self.map_, state.get("clusters"))
        self._named = ClusterNames.from_tree(state.get("names", []))
        for line in self.history_:
            for name in ("epoch", "quantization_error", "topographic_error", "dead_neurons"):
                require_number(f"{name} in its history", line[name])
        if self.map_.weights.shape[1] != self.encoder_.width:
            raise InputError(f"its weights do not have {self.encoder_.width} features")


def _read_only(tensor: Tensor) -> np.ndarray:
    """The search keeps its own packed copy, which an edit in place would leave behind."""
    array = tensor.numpy()
    array.flags.writeable = False
    return array
