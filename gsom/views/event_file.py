"""Writes a folder of TensorBoard's events, through the calls that a `SummaryWriter` has."""

import os
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from gsom.views import raster

Event: Any = event_pb2.Event
Summary: Any = summary_pb2.Summary

_OURS = ".gsom-"
_THIS_PROGRAM = secrets.token_hex(4)


class EventFile:
    """Unlike a `SummaryWriter` it needs no thread, and can go on in the file that it last wrote.

    TensorBoard's Python loader follows only the last file of a folder, and a restart purges every tag. So
    where another program logs in `log_dir`, our events go to the folder `gsom` inside it.
    """

    def __init__(self, log_dir: Path) -> None:
        while any(_OURS not in file.name for file in log_dir.glob("*tfevents*")):
            log_dir = log_dir / "gsom"
        log_dir.mkdir(parents=True, exist_ok=True)
        self.log_dir, self._unwritten = log_dir, dict[int, Any]()
        file = self._path().open("ab")
        self._writer = RecordWriter(file)
        if file.tell() == 0:
            self._write(file_version="brain.Event:2")

    def restart(self, step: int) -> None:
        """Drop the earlier points from `step` on."""
        self._write(step=step, session_log={"status": "START"})

    def add_scalar(self, tag: str, scalar_value: float, global_step: int) -> None:
        self._summary(global_step).value.add(tag=tag, simple_value=scalar_value)

    def add_text(self, tag: str, text_string: str, global_step: int) -> None:
        self._summary(global_step).value.add(
            tag=tag,
            metadata={"plugin_data": {"plugin_name": "text"}},
            tensor={"dtype": types_pb2.DT_STRING, "string_val": [text_string.encode(errors="replace")]},
        )

    def add_picture(self, tag: str, image: Image.Image, global_step: int) -> None:
        fields = {"height": image.height, "width": image.width, "encoded_image_string": raster.png(image)}
        self._summary(global_step).value.add(tag=tag, image={"colorspace": 4, **fields})

    def add_settings(
        self, settings: Mapping[str, bool | float | str], shown: Collection[str], metrics: Sequence[str]
    ) -> None:
        """This run's line in the HParams table, which opens on the columns `shown` and on `metrics`."""
        from tensorboard.plugins.hparams import metadata, plugin_data_pb2, summary_v2

        table = {
            "hparam_infos": [{"name": name, "differs": name in shown} for name in settings],
            "metric_infos": [{"name": {"tag": tag}} for tag in metrics],
        }
        about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(experiment=table))
        self._summary(0).value.add(tag=metadata.EXPERIMENT_TAG, metadata=about, tensor=metadata.NULL_TENSOR)
        self._summary(0).MergeFromString(
            summary_v2.hparams_pb(settings, str(self.log_dir)).SerializeToString()
        )

    def add_embedding(
        self, mat: np.ndarray, metadata: Sequence[Sequence[str]], *, metadata_header: Sequence[str], tag: str,
        global_step: int,
    ) -> None:  # fmt: skip
        """Replace what the projector shows of this run. Labels hold no tab or line break."""
        np.savetxt(self.log_dir / "gsom_neurons.tsv", mat, "%.5g", "\t")
        lines = "".join("\t".join(line) + "\n" for line in (metadata_header, *metadata))
        (self.log_dir / "gsom_labels.tsv").write_text(lines, "utf-8", "replace")
        from google.protobuf import text_format
        from tensorboard.plugins.projector import ProjectorConfig

        paths = {"tensor_path": "gsom_neurons.tsv", "metadata_path": "gsom_labels.tsv"}
        config = ProjectorConfig(embeddings=[{"tensor_name": f"{tag}:{global_step:05}", **paths}])
        (self.log_dir / "projector_config.pbtxt").write_text(text_format.MessageToString(config), "utf-8")

    def flush(self) -> None:
        for step, summary in self._unwritten.items():
            self._write(step=step, summary=summary)
        self._unwritten.clear()
        self._writer.flush()

    def close(self) -> None:
        self.flush()
        self._writer.close()

    def _summary(self, step: int) -> Any:
        return self._unwritten.setdefault(step, Summary())

    def _path(self) -> Path:
        """TensorBoard reads files in name order. Ours goes on if it is last: `partial_fit` starts often."""
        owner = f"{_OURS}{_THIS_PROGRAM}-{os.getpid()}"
        last = max(self.log_dir.glob("events.out.tfevents.*"), default=None)
        if last is not None and last.suffix == owner:
            return last
        # A second early, so that it sorts before the file of a writer that is opened within this second.
        return self.log_dir / f"events.out.tfevents.{time.time() - 1:.6f}{owner}"

    def _write(self, **fields: object) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
