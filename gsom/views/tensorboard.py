"""The listener that writes a run for TensorBoard."""

import os
import reprlib
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from gsom.callbacks import Listener, MapPicture, Record
from gsom.views import raster

Event: Any = event_pb2.Event
Summary: Any = summary_pb2.Summary

_IMAGE_PIXELS = 400
# The share of a run that may go to drawing, besides the first and last pictures.
_PICTURE_SHARE = 0.02
_THIS_PROGRAM = secrets.token_hex(4)


class TensorBoard(Listener):
    """Writes scalars, the settings, and U-matrix and hit-map images into the folder `log_dir`.

    Each point is in the file when `record` returns. A run that starts again at step s in the same folder
    replaces the earlier points from s on.
    """

    def __init__(self, log_dir: str | os.PathLike[str]) -> None:
        self.log_dir = Path(log_dir)

    def start(self, steps: int | None, settings: Mapping[str, object]) -> None:
        self.log_dir.mkdir(parents=True, exist_ok=True)
        file = self._event_file().open("ab")
        self._writer = RecordWriter(file)
        if file.tell() == 0:
            self._write(file_version="brain.Event:2")
        self._settings: Mapping[str, object] | None = settings
        self._next_picture = 0.0

    def record(self, record: Record) -> None:
        summary = Summary()
        for name, value in record.scalars.items():
            summary.value.add(tag=name, simple_value=float(value))
        if self._settings is not None:
            self._write(step=record.step, session_log={"status": "START"})
            _add_settings(summary, self._settings)
            self._settings = None
        self._write(step=record.step, summary=summary)
        began = time.perf_counter()
        if record.picture is not None and (record.last or began >= self._next_picture):
            self._write(step=record.step, summary=_images(record.picture()))
            self._next_picture = began + (time.perf_counter() - began) / _PICTURE_SHARE
        self._writer.flush()

    def finish(self) -> None:
        self._writer.close()
        del self._writer  # an open file would stop the listener from being copied or pickled

    def _event_file(self) -> Path:
        """TensorBoard reads files in name order. Ours goes on if it is last: `partial_fit` starts often."""
        owner = f".gsom-{_THIS_PROGRAM}-{os.getpid()}"
        last = max(self.log_dir.glob("events.out.tfevents.*"), default=None)
        if last is not None and last.suffix == owner:
            return last
        return self.log_dir / f"events.out.tfevents.{time.time():.6f}{owner}"

    def _write(self, **fields: object) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())


def _add_settings(summary: Any, settings: Mapping[str, object]) -> None:
    short = reprlib.Repr()
    short.maxstring = short.maxother = 400
    lines = "\n".join(f"{name} = {short.repr(value)}" for name, value in settings.items()).splitlines()
    # Indented lines are a code block, where TensorBoard reads no Markdown.
    text = "\n".join(f"    {line}" for line in lines)
    summary.value.add(
        tag="settings",
        metadata={"plugin_data": {"plugin_name": "text"}},
        tensor={"dtype": types_pb2.DT_STRING, "string_val": [text.encode(errors="replace")]},
    )


def _images(picture: MapPicture) -> Any:
    layers = {
        "u_matrix": raster.u_matrix_layer(picture.grid, picture.u_matrix.numpy(force=True)),
        "hits": raster.hits_layer(picture.grid, picture.hits.numpy(force=True)),
    }
    summary = Summary()
    for tag, layer in layers.items():
        image = raster.paint(layer, _IMAGE_PIXELS)
        fields = {"height": image.height, "width": image.width, "encoded_image_string": raster.png(image)}
        summary.value.add(tag=tag, image={"colorspace": 4, **fields})
    return summary
