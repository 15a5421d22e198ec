"""Read a fleet's clusters at the same time, with only a few of them in memory."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from importlib import import_module
from queue import SimpleQueue

from report.census import Census
from report.errors import CensusError, ClusterError
from report.settings import Settings
from report.steps.reading import Progress, collect

Turn = tuple[Settings, float | None]  # A cluster, and the deadline for reading it.


def read_each(
    turns: Sequence[Turn],
    take: Callable[[Settings, Census | CensusError], None],
    *,
    at_once: int,
    progress: Progress | None,
) -> None:
    """`take` runs in this thread, as each read ends. The next read starts when it has let go of that census."""
    if not all(member.from_file for member, _ in turns):
        import_module("report.cluster.live")  # Threads that enter a cycle of imports see half-made modules.
    waiting, reading = deque(turns), 0
    ended: SimpleQueue[tuple[Settings, Census | CensusError]] = SimpleQueue()

    def read(member: Settings, deadline: float | None) -> None:
        ended.put((member, _outcome(member, progress, deadline)))

    while waiting or reading:
        if waiting and reading < at_once:
            # Not in an executor, whose threads would make Ctrl-C wait for a silent server.
            threading.Thread(target=read, args=waiting.popleft(), daemon=True).start()
            reading += 1
        else:
            take(*ended.get())
            reading -= 1


def _outcome(member: Settings, progress: Progress | None, deadline: float | None) -> Census | CensusError:
    def show(resource: str, count: int) -> None:
        if progress:
            progress(f"{resource} of {member.cluster}", count)

    try:
        return collect(member, progress=show, deadline=deadline)
    except CensusError as error:
        return ClusterError(str(error))  # Without the traceback, which holds on to all that was read.
    except Exception as error:  # Its text may quote an object, so only its type is told.
        return ClusterError(
            f"Reading it ended in an unexpected {type(error).__name__}. "
            "Run `kube-census nodes --cluster NAME` to see where."
        )
