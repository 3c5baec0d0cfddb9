"""The listener that draws a progress bar."""

from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from gsom.callbacks import Listener, Record

_SHORT_NAMES = {"quantization_error": "QE", "topographic_error": "TE", "dead_neurons": "dead"}
_FIGURES_SHOWN = 3


class ProgressBar(Listener):
    """Shows the step and the main figures on standard error. Away from a terminal it prints one last line.

    Args:
        description: The words in front of the bar.

    Examples:
        >>> import gsom
        >>> som = gsom.SOM((1, 2)).fit([[0.0], [1.0]], listeners=[ProgressBar("Two rows")])
    """

    def __init__(self, description: str = "Training") -> None:
        self.description = description

    def start(self, steps: int | None, settings: Mapping[str, object]) -> None:
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[figures]}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=5,
            redirect_stdout=False,  # results may be on their way down a pipe
        )
        self._task = self._bar.add_task(self.description, total=steps, figures="")
        self._done = 0
        self._bar.start()

    def record(self, record: Record) -> None:
        self._done += 1
        main = [name for name in record.scalars if "/" not in name] or list(record.scalars)
        figures = "  ".join(
            f"{_SHORT_NAMES.get(name, name)} {_short(record.scalars[name])}" for name in main[:_FIGURES_SHOWN]
        )
        total = self._done if record.last else None  # a run may end early
        self._bar.update(self._task, completed=self._done, total=total, figures=figures)

    def finish(self) -> None:
        self._bar.stop()
        del self._bar  # its lock would stop the listener from being copied or pickled


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"
