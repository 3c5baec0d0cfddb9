"""Lets a small job end before Numba would have started. The command line imports this before torch."""

import time
from collections.abc import Callable
from typing import Any

# Loading Numba and its cached code takes about this long, and compiling that code ten times as long.
_SECONDS_TO_LOAD = 0.6
_LARGEST_SMALL_CALL = 2**19


class Allowance:
    """The time that definitions may take on the CPU before the kernels are worth loading. At first, none.

    A definition serves only where its kernel gives the same bits, so no result depends on when time runs out.
    """

    seconds = 0.0

    def grant(self) -> None:
        """For a process that does one job. One that does many gains more from kernels at once."""
        self.seconds = _SECONDS_TO_LOAD

    def withdraw(self) -> None:
        self.seconds = 0.0

    def covers(self, size: int | None) -> bool:
        """Whether a call of this `Check.size` takes the definition. Once one does not, no later one does."""
        if size is None or size > _LARGEST_SMALL_CALL:
            self.withdraw()
        return self.seconds > 0

    def spend_on(self, definition: Callable[..., Any], *arguments: Any) -> Any:
        began = time.thread_time()
        result = definition(*arguments)
        self.seconds -= time.thread_time() - began
        return result


allowance = Allowance()
