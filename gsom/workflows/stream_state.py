"""What a stream keeps beside its model, in the same file, so that the two are always saved together."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gsom.errors import ModelFileError, SettingError, require_count
from gsom.estimators.anomaly import SOMAnomalyDetector
from gsom.estimators.base import from_tree, load
from gsom.estimators.evolving import EvolvingFuzzyKohonen
from gsom.features.windows import LONGEST_WINDOW
from gsom.io.answer_file import Extent
from gsom.io.bookmarks import Bookmark
from gsom.io.model_file import read_model, write_model

Follower = EvolvingFuzzyKohonen | SOMAnomalyDetector
_MOST_INPUTS = 400


class Reading(NamedTuple):
    """How far one input has been read."""

    bookmark: Bookmark
    opening: Bookmark  # after its first rows, which tell a new file under an old name from a changed one
    ended: bool


@dataclass(frozen=True)
class Progress:
    channels: list[str]  # the columns that are learned
    window: int = 1
    time: str | None = None  # the column that is carried beside the ID
    recent: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the readings that start the next window
    answered: int = 0
    inputs: dict[str, Reading] = field(default_factory=dict)  # by name, the latest last
    output: Extent | None = None
    closed: bool = True  # whether the output is known to end at that extent

    def having_read(self, name: str, reading: Reading) -> Progress:
        others = [item for item in self.inputs.items() if item[0] != name][1 - _MOST_INPUTS :]
        return replace(self, inputs=dict([*others, (name, reading)]))

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Progress:
        inputs = {
            name: Reading(Bookmark(*bookmark), Bookmark(*opening), bool(ended))
            for name, (bookmark, opening, ended) in tree["inputs"].items()
        }
        found = replace(cls(**tree), inputs=inputs, output=tree["output"] and Extent(*tree["output"]))
        require_count("its window", found.window, 1, LONGEST_WINDOW)
        marks = [number for reading in inputs.values() for mark in reading[:2] for number in mark]
        for number in (found.answered, *(found.output or ()), *marks):
            require_count("a count", number, 0)
        names = (*found.channels, found.time or "")
        if not all(isinstance(name, str) for name in names) or found.recent.dtype != np.float64:
            raise ValueError("its columns or readings are of the wrong type")
        return found


def save_state(path: Path, model: Follower, progress: Progress, metadata: dict[str, Any]) -> None:
    """It is an ordinary model file, once the model has had its first window."""
    write_model(path, model.to_tree() | {"metadata": metadata | {"stream": vars(progress)}})


def open_state(path: Path) -> tuple[Follower, Progress | None]:
    """The progress is None for a model that no stream of this format has saved."""
    tree = read_model(path)
    try:
        saved = tree.get("metadata", {}).get("stream")
        progress = saved and Progress.from_tree(saved)
        kind = {kind.__name__: kind for kind in (EvolvingFuzzyKohonen, SOMAnomalyDetector)}.get(
            tree.get("kind", "")
        )
        model = from_tree(tree) if progress and kind and tree["state"] is None else None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelFileError(f"{path} is not a usable stream state: {error}") from error
    if model is None:
        model = load(path)
    else:
        model.metadata_ = dict(tree["metadata"])
    if not isinstance(model, Follower):
        raise SettingError(f"{path} holds a {type(model).__name__}, not the state of a stream")
    return model, progress
