"""The listener that writes a run for TensorBoard."""

import math
import os
import reprlib
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gsom.callbacks import Listener, Record
from gsom.devices import ignoring_default_device
from gsom.errors import SettingError, require_count
from gsom.maps.train.settings import MapSettings
from gsom.types import Array, Data, Values
from gsom.views import raster
from gsom.views.event_file import EventFile
from gsom.views.raster import Layer
from gsom.views.tensorboard_images import with_scale

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

# The share of a run that may go to drawing, besides the first and last pictures.
_PICTURE_SHARE = 0.02
_PROJECTED_FEATURES = 64
_DEFAULTS = {setting.name: setting.default for setting in fields(MapSettings)}
_OFTEN_CHANGED = {"shape", "topology_weight", "random_state"}
_PROJECTED = {"cluster": "map_clusters", "label": "map_labels"}


class TensorBoard(Listener):
    """Logs a run's figures, settings and pictures. It never purges or hides points that others wrote.

    Each point is on disk when `record` returns. A run with no `prefix` or `step` that starts again at step s
    in the same folder replaces gsom's earlier points from s on.

    Args:
        log_dir: A folder, or a `SummaryWriter` of your own, which stays open. If another program logs in the
            folder, gsom uses the folder `gsom` inside it.
        prefix: Goes before every tag, as in `prefix/quantization_error`.
        step: Log only the finished map, at this step of your own loop. None logs every epoch.

    Examples:
        >>> import tempfile
        >>> import gsom
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     log = TensorBoard(folder, prefix="map", step=7)
        ...     som = gsom.SOM((3, 3)).fit(np.eye(12), listeners=[log])
    """

    def __init__(
        self, log_dir: "str | os.PathLike[str] | SummaryWriter", prefix: str = "", step: int | None = None
    ) -> None:
        if not (isinstance(log_dir, str | os.PathLike) or hasattr(log_dir, "add_scalar")):
            raise SettingError(f"log_dir must be a folder or a SummaryWriter, not {log_dir!r}")
        if not isinstance(prefix, str):
            raise SettingError(f"prefix must be text, not {prefix!r}")
        if step is not None:
            require_count("step", step, 0)
        self.log_dir = Path(log_dir) if isinstance(log_dir, str | os.PathLike) else log_dir
        self.prefix, self.step = prefix.strip("/"), step
        self._next_model = 0.0

    def start(self, steps: int | None, settings: Mapping[str, object]) -> None:
        """Open the log.

        Args:
            steps: The most records that will follow.
            settings: The run's settings, which are logged with its first record.
        """
        self._open = ExitStack()
        self._writer = self._open.enter_context(self._opened())
        self._settings, self._next_picture, self._first, self._ranked = settings, 0.0, True, False
        self._latest: tuple[Mapping[str, float], dict[str, Layer]] | None = None

    def record(self, record: Record) -> None:
        """Log one step.

        Args:
            record: Its figures, and its picture.
        """
        if self.step is not None:
            self._latest = record.scalars, _layers(record) if record.last else {}
            return
        if self._first:
            if self._is_a_run_of_its_own:
                self._writer.restart(record.step)
            self._writer.add_text(self._tag("settings"), _as_code(self._settings), record.step)
        metrics = [tag for tag in record.scalars if tag.startswith("validation/")]
        if self._is_a_run_of_its_own and metrics and not self._ranked:
            self._writer.add_settings(*_as_columns(self._settings), metrics)
            self._ranked = True
        began, self._first = time.perf_counter(), False
        drawing = record.last or began >= self._next_picture
        self._log(self._writer, record.scalars, _layers(record) if drawing else {}, record.step)
        if drawing:
            self._next_picture = began + (time.perf_counter() - began) / _PICTURE_SHARE

    def finish(self) -> None:
        """Close the log, unless it is a writer of your own."""
        with self._open:
            if self.step is not None and self._latest is not None:
                self._log(self._writer, *self._latest, self.step)
        del self._writer, self._open  # an open file would stop the listener from being copied or pickled

    def fitted(self, model: object, *, partial: bool = False) -> None:
        """Log the finished map's clusters and labels, and its neurons for the projector.

        Args:
            model: The fitted estimator.
            partial: Whether more batches may follow at once. Such calls are spaced, unless `step` is set.
        """
        began = time.perf_counter()
        if not partial or self.step is not None or began >= self._next_model:
            self._log_model(model, {}, {})
            self._next_model = began + (time.perf_counter() - began) / _PICTURE_SHARE

    @ignoring_default_device
    def log(self, model: object, X: Data[Array] | None = None, y: Values | None = None) -> None:
        """Log a map that is already fitted, such as one from `SOMLayer.to_som`.

        Args:
            model: A `SOM`, or an estimator that holds one.
            X: `(rows, features)` rows to measure it on. Without them, no figures are logged.
            y: `(rows,)` labels of those rows. Each neuron shows the commonest among the rows that it wins.
        """
        from gsom.views import layers

        pictures = {"u_matrix": layers.u_matrix(model), "hits": layers.hits(model, X)}
        if y is not None:
            pictures["map_labels"] = layers.labels(model, X, y)
        self._log_model(model, {} if X is None else layers.map_of(model).quality(X), pictures)

    def _log_model(self, model: object, scalars: Mapping[str, float], pictures: dict[str, Layer]) -> None:
        from gsom.views import layers

        som = layers.map_of(model)
        pictures = {**pictures, "map_clusters": layers.clusters(model)}
        if layers.has_labels(model) and "map_labels" not in pictures:
            pictures["map_labels"] = layers.labels(model)
        step = self.step if self.step is not None else int(som.history_[-1]["epoch"]) if som.history_ else 0
        columns = {name: _as_text(pictures[tag]) for name, tag in _PROJECTED.items() if tag in pictures}
        row, col = np.divmod(np.arange(som.grid_.size), som.grid_.cols)
        numbers = {"neuron": np.arange(len(row)), "row": row, "col": col, "hits": som.hits_}
        columns |= {name: [f"{number:.12g}" for number in values] for name, values in numbers.items()}
        with self._opened() as writer:
            labels = [list(line) for line in zip(*columns.values(), strict=True)]
            writer.add_embedding(
                _projected(som),
                labels,
                metadata_header=[*columns],
                tag=self._tag("neurons"),
                global_step=step,
            )
            self._log(writer, scalars, pictures, step)

    @property
    def _is_a_run_of_its_own(self) -> bool:
        return isinstance(self.log_dir, Path) and not self.prefix

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        if not isinstance(self.log_dir, Path):
            yield self.log_dir
            return
        with closing(EventFile(self.log_dir)) as file:
            yield file

    def _tag(self, name: str) -> str:
        return f"{self.prefix}/{name}" if self.prefix else name

    def _log(
        self, writer: Any, scalars: Mapping[str, float], pictures: Mapping[str, Layer], step: int
    ) -> None:
        if "quantization_error" in scalars and not self.prefix:
            # The page opens on the first two groups by name, which are dead_neurons and then this one.
            scalars = {**scalars, "fit/quantization_error": scalars["quantization_error"]}
        for name, value in scalars.items():
            writer.add_scalar(self._tag(name), float(value), step)
        for name, layer in pictures.items():
            if isinstance(writer, EventFile):
                writer.add_picture(self._tag(name), with_scale(layer), step)
            else:
                writer.add_image(self._tag(name), np.array(with_scale(layer)), step, dataformats="HWC")
        writer.flush()


def _layers(record: Record) -> dict[str, Layer]:
    if record.picture is None:
        return {}
    picture = record.picture()
    return {
        "u_matrix": raster.u_matrix_layer(picture.grid, picture.u_matrix.numpy(force=True)),
        "hits": raster.hits_layer(picture.grid, picture.hits.numpy(force=True)),
    }


def _projected(som: Any) -> np.ndarray:
    """The neurons as the map's metric sees them; along their main axes, if there are many features."""
    weights = som.map_.weights
    points = (weights - weights.mean(0)) * som.map_.metric.stretch
    if points.shape[1] <= _PROJECTED_FEATURES:
        return points.numpy()
    from sklearn.utils.extmath import randomized_svd

    left, lengths, _ = randomized_svd(points.numpy(), _PROJECTED_FEATURES, n_iter=2, random_state=0)
    return left * lengths


def _as_text(layer: Layer) -> list[str]:
    """Each neuron's value, as a cell of a tab-separated line."""
    names = layer.names and [" ".join(name.split()) or "none" for name in layer.names]
    return [
        "none" if math.isnan(value) else names[int(value)] if names else f"{value:.6g}"
        for value in layer.values.tolist()
    ]


def _as_code(settings: Mapping[str, object]) -> str:
    """Indented lines are a code block, where TensorBoard reads no Markdown."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 400
    lines = "\n".join(f"{name} = {short.repr(value)}" for name, value in settings.items()).splitlines()
    return "\n".join(f"    {line}" for line in lines)


def _as_columns(settings: Mapping[str, object]) -> tuple[dict[str, bool | float | str], set[str]]:
    """The settings as HParams takes them, and those to show first: the changed, and those often changed."""

    def plain(value: object) -> bool | float | str:
        if isinstance(value, Real):
            return value if isinstance(value, bool) else float(value)
        return value if isinstance(value, str) else reprlib.repr(value)

    columns = {name: plain(value) for name, value in settings.items() if name not in ("log_dir", "verbose")}
    return columns, {name for name in columns if columns[name] != plain(_DEFAULTS.get(name))} | _OFTEN_CHANGED
