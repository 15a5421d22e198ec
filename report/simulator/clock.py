"""Simulated time, in whole seconds since the epoch, as coarse as the API's own timestamps."""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from functools import lru_cache

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Action = Callable[[], object]
# A process yields the seconds to sleep, or a function that takes the action that wakes it.
Process = Iterator[int | Callable[[Action], None]]

_LOAD_BY_HOUR = (
    *(0.30, 0.20, 0.10, 0.05, 0.05, 0.10, 0.25, 0.45, 0.70, 0.90, 1.00, 1.00),
    *(0.90, 0.95, 1.00, 1.00, 0.95, 0.85, 0.80, 0.80, 0.75, 0.65, 0.50, 0.40),
)


class Clock:
    def __init__(self, now: int) -> None:
        self.now = now
        self._due: list[tuple[int, int, Action]] = []
        self._order = itertools.count()

    def after(self, seconds: int, action: Action) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    def spawn(self, process: Process) -> None:
        self.after(0, lambda: self._resume(process))

    def advance(self, moment: int) -> None:
        """Do all that is due up to and including `moment`."""
        due = self._due
        while due and due[0][0] <= moment:
            self.now, _, action = heapq.heappop(due)
            action()
        self.now = max(self.now, moment)

    def until_slot(self, every: int, offset: int) -> int:
        """Seconds to a schedule's next slot, which is never the present second."""
        return every - (self.now - offset) % every

    def _resume(self, process: Process) -> None:
        wait = next(process, None)
        if isinstance(wait, int):
            self.after(wait, lambda: self._resume(process))
        elif wait is not None:
            wait(lambda: self._resume(process))


@lru_cache(maxsize=4096)
def timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def is_weekend(second: int) -> bool:
    return (second // DAY + 3) % 7 >= 5  # The epoch was a Thursday.


def load(second: int) -> float:
    """The daily rhythm, in UTC: near 0 before dawn, 1 in a working day's busiest hours."""
    hour, into = divmod(second % DAY, HOUR)
    this, following = _LOAD_BY_HOUR[hour], _LOAD_BY_HOUR[(hour + 1) % 24]
    return (this + (following - this) * into / HOUR) * (0.6 if is_weekend(second) else 1.0)
