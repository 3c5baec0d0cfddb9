"""What a training loop tells the outside: one record an epoch, handed to listeners."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from gsom.grid import Grid


@dataclass(frozen=True)
class MapPicture:
    """What it takes to draw a map. Both tensors are `(neurons,)`."""

    grid: Grid
    u_matrix: Tensor
    hits: Tensor


@dataclass(frozen=True)
class Record:
    """What a listener is told of one epoch, generation or stretch of a stream.

    `picture` and `state` cost time. They are computed only when called, and only during `Listener.record`.

    Args:
        step: Its number.
        scalars: Its figures by name, such as "quantization_error" or "best".
        picture: Gives the map's U-matrix and hits, if there is a map.
        last: Whether the run ends here.
        state: Gives all that it takes to resume from here, if the run can.

    Examples:
        >>> Record(3, {"best": 7.0}).scalars["best"]
        7.0
    """

    step: int
    scalars: Mapping[str, float]
    picture: Callable[[], MapPicture] | None = None
    last: bool = False
    state: Callable[[], dict[str, Any]] | None = None


class Listener:
    """Follows a fit or a search, given in its `listeners`. Subclasses override what they need.

    Examples:
        >>> from gsom import ga
        >>> class Steps(Listener):
        ...     def record(self, record):
        ...         print(record.step, sorted(record.scalars))
        >>> result = ga.evolve(ga.count_ones, ga.Bits(8), generations=2, listeners=[Steps()])
        1 ['best', 'diversity', 'mean']
        2 ['best', 'diversity', 'mean']
    """

    def start(self, steps: int | None, settings: Mapping[str, object]) -> None:
        """The run begins.

        Args:
            steps: The most records that will follow; None if that is not known.
            settings: The run's settings by name.
        """

    def record(self, record: Record) -> None:
        """A step has ended.

        Args:
            record: Its number and figures.
        """

    def finish(self) -> None:
        """The run has ended, well or not."""

    def fitted(self, model: object, *, partial: bool = False) -> None:
        """After `finish`, an estimator that holds a map is ready.

        Args:
            model: The fitted estimator.
            partial: Whether it has learnt one batch, and more may follow at once.
        """


class Resumable(Listener, ABC):
    """A listener that keeps `Record.state`, so that an interrupted run can go on."""

    @abstractmethod
    def open(self, identity: dict[str, str], writing: bool) -> dict[str, Any] | None:
        """Take up a run, before `start`.

        Args:
            identity: Its settings and data as text. The state of a run with others is refused.
            writing: Whether this process is the one that saves.

        Returns:
            The saved state, with arrays for tensors, if there is one.
        """

    @abstractmethod
    def close(self) -> None:
        """The run is complete."""


class Checkpoints(Resumable):
    """All of a run's `Resumable` listeners as one. Each saves, and the first that holds a state gives it."""

    def __init__(self, listeners: Iterable[Listener]) -> None:
        self._each = [listener for listener in listeners if isinstance(listener, Resumable)]

    def __bool__(self) -> bool:
        return bool(self._each)

    def open(self, identity: dict[str, str], writing: bool) -> dict[str, Any] | None:
        states = [each.open(identity, writing) for each in self._each]
        return next((state for state in states if state is not None), None)

    def close(self) -> None:
        for each in self._each:
            each.close()


@contextmanager
def listening(
    listeners: Iterable[Listener], steps: int | None, settings: Mapping[str, object]
) -> Iterator[Callable[[Record], None]]:
    """Start the listeners, yield the function that tells them all, and finish them whatever happens."""
    started: list[Listener] = []

    def tell(record: Record) -> None:
        for listener in started:
            listener.record(record)

    with ExitStack() as stack:
        for listener in listeners:
            listener.start(steps, settings)
            stack.callback(listener.finish)
            started.append(listener)
        yield tell
