"""Settings of the Python runtime, for a process that is ours alone. `report.run` leaves its caller's as they are."""

import gc
import os
import sys


def tune_runtime() -> None:
    """Suit the runtime to one short run that builds a large, lasting heap."""
    # A run makes millions of lasting objects and few cycles, so frequent collections would find nothing.
    # Python's default threshold costs 6% of the CPU time at 150,000 pods, and saves no memory.
    gc.set_threshold(1_000_000)
    # A thread that downloads a page needs the interpreter for a moment after each of its many small reads.
    sys.setswitchinterval(0.0005)
    # Looking for plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
