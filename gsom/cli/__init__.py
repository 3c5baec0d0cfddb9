"""The command line: arguments in, messages out. Commands import torch only once they run."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence

import typer

from gsom import __version__
from gsom.cli import demo, describe, doctor, info, predict, report, stream, train
from gsom.cli.messages import say
from gsom.cli.signals import stoppable
from gsom.errors import GsomError
from gsom.kernels.postponing import allowance

# Typer exports no name for the base of its usage errors, and where that lives depends on its version.
_UsageError: type[Exception] = typer.BadParameter.__mro__[1]

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

# Plain help: drawing it with rich would take longer than everything else that --help does.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    demo.demo,
    train.train,
    predict.predict,
    describe.describe,
    report.report,
    report.explore,
    stream.stream,
    info.info,
    doctor.doctor,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _gsom(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")
) -> None:
    """Genetic self-organizing maps: clusters, labels and anomalies from a table. Try `gsom demo`."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"gsom {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. What the user can put right is told in one line."""
    try:
        with warnings.catch_warnings(), stoppable():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", error=True)
            return app(arguments, prog_name="gsom", standalone_mode=False) or 0
    except typer.Abort:
        return 130
    except _UsageError as error:
        cause, status = f"{error.format_message()} (see --help)", 2  # type: ignore[attr-defined]
    except GsomError as error:
        cause, status = str(error), 1
    except OSError as error:
        cause, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except MemoryError as error:
        cause, status = f"out of memory. {error}", 1
    except RuntimeError as error:  # how torch runs out of memory, on any device
        if "out of memory" not in str(error) and "allocate memory" not in str(error):
            raise
        cause, status = "out of memory: try a smaller --shape, or another --device", 1
    say(f"error: {cause}", error=True)
    return status


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a name that the terminal lacks is no reason to fail
    # Imports make half a million objects that stay. Searching them for garbage, again and again and once more
    # at the exit, would be a third of a small job.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    allowance.grant()
    status = run()
    gc.freeze()
    sys.exit(status)
