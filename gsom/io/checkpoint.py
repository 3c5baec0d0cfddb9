"""The listener that lets a fit or a search go on after it was stopped."""

import time
from pathlib import Path
from typing import Any

from gsom.atomic import PathLike, require_writable
from gsom.callbacks import Record, Resumable
from gsom.errors import ModelFileError, require_flag
from gsom.io.model_file import read_model, write_model

_SHARE_OF_THE_RUN = 0.1  # steps are skipped while writing would take more


class Checkpoint(Resumable):
    """Keeps the state of a map's fit or of a `gsom.ga.evolve` search in a file.

    If the file is there at the start, the run goes on from it, to the result of an unbroken run. That of a
    run with other settings or data is refused. Writing takes at most a tenth of the run's time. Of several
    in one run, each saves, and the run goes on from the first whose file is there.

    Args:
        path: The file. It is replaced in one step, so a kill leaves it whole.
        resume: False starts afresh, whatever the file holds.
        keep: True leaves the file when the run ends: for a caller who has yet to save the result, or
            to give a search a larger budget later.
        note: Plain values to store with the state.

    Examples:
        >>> import tempfile
        >>> from gsom import ga
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     listeners = [Checkpoint(f"{folder}/search.checkpoint", keep=True)]
        ...     start = ga.evolve(ga.count_ones, ga.Bits(99), generations=5, listeners=listeners)
        ...     later = ga.evolve(ga.count_ones, ga.Bits(99), generations=9, listeners=listeners)
        >>> later.history["mean"][:5].equal(start.history["mean"])
        True
    """

    def __init__(
        self, path: PathLike, *, resume: bool = True, keep: bool = False, note: object = None
    ) -> None:
        require_flag("resume", resume)
        require_flag("keep", keep)
        self.path, self.resume, self.keep, self.note = Path(path), resume, keep, note
        self._identity: dict[str, str] | None = None

    def read(self) -> dict[str, Any] | None:
        """Look into the file.

        Returns:
            Its "identity", "note" and "state", or None if there is nothing to resume.
        """
        if not (self.resume and self.path.exists()):
            return None
        tree = read_model(self.path)
        if set(tree) != {"identity", "note", "state"} or not isinstance(tree["identity"], dict):
            raise ModelFileError(f"{self.path} is not a gsom checkpoint")
        return tree

    def open(self, identity: dict[str, str], writing: bool) -> dict[str, Any] | None:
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
        if record.state is None or self._identity is None:
            return
        if began >= self._next_write or (record.last and self.keep):
            write_model(self.path, {"identity": self._identity, "note": self.note, "state": record.state()})
            self._next_write = began + (time.perf_counter() - began) / _SHARE_OF_THE_RUN

    def close(self) -> None:
        if self._identity is not None and not self.keep:
            self.path.unlink(missing_ok=True)
