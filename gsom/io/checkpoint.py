"""The listener that lets a fit go on after it was stopped."""

import time
from pathlib import Path
from typing import Any

from gsom.callbacks import Listener, Record
from gsom.errors import ModelFileError
from gsom.io.atomic import PathLike, require_writable
from gsom.io.model_file import read_model, write_model

_SHARE_OF_THE_RUN = 0.1  # epochs are skipped while writing would take more


class Checkpoint(Listener):
    """Keeps the state of a fit in the file `path`. If it is there at the start, the fit goes on from it.

    Args:
        resume: False starts afresh, whatever the file holds.
        keep: True leaves the file when the fit ends, for a caller who has yet to save the model.
        note: Plain values to store with the state.
    """

    def __init__(self, path: PathLike, *, resume: bool = True, keep: bool = False, note: Any = None) -> None:
        self.path, self.resume, self.keep, self.note = Path(path), resume, keep, note
        self._identity: dict[str, str] | None = None

    def read(self) -> dict[str, Any] | None:
        """What there is to resume: its "identity", "note" and "state"."""
        if not (self.resume and self.path.exists()):
            return None
        tree = read_model(self.path)
        if set(tree) != {"identity", "note", "state"} or not isinstance(tree["identity"], dict):
            raise ModelFileError(f"{self.path} is not a gsom checkpoint")
        return tree

    def open(self, identity: dict[str, str], writing: bool) -> dict[str, Any] | None:
        """Take up the run that `identity` describes, and give its saved state if there is one."""
        self._identity, self._next_write = identity if writing else None, 0.0
        if writing:
            require_writable(self.path)
        if (tree := self.read()) is None:
            return None
        if changed := [name for name, value in identity.items() if tree["identity"].get(name) != value]:
            raise ModelFileError(
                f"{self.path} is the checkpoint of another run, with different {', '.join(changed)};"
                " delete it to start afresh"
            )
        return tree["state"]

    def record(self, record: Record) -> None:
        began = time.perf_counter()
        if record.state is not None and self._identity is not None and began >= self._next_write:
            write_model(self.path, {"identity": self._identity, "note": self.note, "state": record.state()})
            self._next_write = began + (time.perf_counter() - began) / _SHARE_OF_THE_RUN

    def close(self) -> None:
        """The fit is complete."""
        if self._identity is not None and not self.keep:
            self.path.unlink(missing_ok=True)
