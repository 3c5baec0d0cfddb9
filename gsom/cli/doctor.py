"""`gsom doctor`."""

import typer

from gsom.cli.messages import say


def doctor() -> None:
    """Check gsom's kernels on each device of this machine. Paste the output into a bug report."""
    from gsom.workflows.doctor import examine

    wrong = False
    for finding in examine():
        say(finding.line)
        wrong |= finding.wrong
    say()
    say("A result is wrong: please report this output." if wrong else "No result is wrong.")
    if wrong:
        raise typer.Exit(1)
