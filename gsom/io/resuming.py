"""Finds where a fit starts: at the beginning, or where its checkpoint left off."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gsom.callbacks import Checkpoints, Listener
from gsom.errors import ModelFileError, SettingError
from gsom.io.model_file import digest
from gsom.maps.rows import Rows
from gsom.maps.train.history import Saved

_ROWS_THAT_IDENTIFY = 4096


@contextmanager
def resuming(
    listeners: Sequence[Listener], settings: dict[str, Any], rows: Rows, seed: int
) -> Iterator[Saved]:
    """Yield where to start, the same on every rank, and close the checkpoints if the block ends well."""
    group, saved = rows.group, Saved(seed)
    checkpoints = Checkpoints(listeners)
    step = -(-len(rows) // _ROWS_THAT_IDENTIFY)
    if not group.alone:
        _require_same("settings", group.all_gather_json(digest({**settings, "random_state": None})))
        _require_same("checkpoints", group.all_gather_json(bool(checkpoints)))
    if checkpoints:
        shard = digest(
            [len(rows), rows.table[::step].double(), rows.weight is not None and rows.weight[::step]]
        )
        identity = {name: digest(value) for name, value in settings.items()}
        identity |= {
            "data": digest(group.all_gather_json(shard)),
            "ranks": str(group.size),
            "device": rows.device.type,
        }
        with group.together():
            state = checkpoints.open(identity, writing=group.rank == 0)
            try:
                saved = saved if state is None else Saved(**state)
            except TypeError as error:
                raise ModelFileError(f"the checkpoint cannot be resumed: {error}") from error
        _require_same("checkpoints", group.all_gather_json(len(saved.history)))
    saved.seed = group.all_gather_json(saved.seed)[0]
    yield saved
    checkpoints.close()


def _require_same(what: str, answers: list[Any]) -> None:
    for rank, answer in enumerate(answers):
        if answer != answers[0]:
            raise SettingError(f"ranks 0 and {rank} have different {what}")
