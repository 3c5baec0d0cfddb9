"""What a training loop tells the outside: one record an epoch, handed to listeners."""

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
    """One epoch, generation or stretch of a stream.

    `picture` and `state`, which is all that it takes to resume from here, cost time. They are computed only
    when called, and only hold during `Listener.record`.
    """

    step: int
    scalars: Mapping[str, float]
    picture: Callable[[], MapPicture] | None = None
    last: bool = False
    state: Callable[[], dict[str, Any]] | None = None


class Listener:
    """Follows a run. Subclasses override what they need."""

    def start(self, steps: int | None, settings: Mapping[str, object]) -> None:
        """The run begins, and will take at most `steps` records (None: unknown)."""

    def record(self, record: Record) -> None:
        """A step has ended."""

    def finish(self) -> None:
        """The run has ended, well or not."""

    def fitted(self, model: object, *, partial: bool = False) -> None:
        """After `finish`, an estimator that holds a map is ready.

        Args:
            model: The fitted estimator.
            partial: Whether it has learnt one batch, and more may follow at once.
        """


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
