"""Settings of the interpreter, for a process that is ours alone. `report.run` leaves its caller's as they are."""

import atexit
import gc
import os
import sys
from typing import NoReturn


def exit_without_teardown(status: int) -> NoReturn:
    """Taking a thousand modules apart serves nobody. Exit handlers still run, and remove temporary files."""
    atexit._run_exitfuncs()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        sys.exit(status)  # The interpreter has its own way to tell of that.
    os._exit(status)


def tune_interpreter() -> None:
    # A run makes millions of lasting objects and few cycles, so frequent collections find nothing.
    gc.set_threshold(1_000_000)
    # A thread that fetches a page needs the interpreter for a moment after each of its many small reads.
    sys.setswitchinterval(0.0005)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package.
