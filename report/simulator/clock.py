"""Simulated time, in whole seconds since the epoch, which is as coarse as the API's own timestamps."""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from functools import lru_cache

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Action = Callable[[], object]
# A process is a generator. It yields the seconds to sleep, or a function such as `pod.when_running`,
# which is called with the action that wakes the process.
Process = Iterator[int | Callable[[Action], None]]

_LOAD_BY_HOUR = (
    *(0.30, 0.20, 0.10, 0.05, 0.05, 0.10, 0.25, 0.45, 0.70, 0.90, 1.00, 1.00),
    *(0.90, 0.95, 1.00, 1.00, 0.95, 0.85, 0.80, 0.80, 0.75, 0.65, 0.50, 0.40),
)


class Clock:
    """An event loop. Actions that are due in the same second run in the order in which they were added."""

    def __init__(self, now: int) -> None:
        self.now = now
        self._queue: list[tuple[int, int, Action]] = []
        self._order = itertools.count()

    def call_later(self, seconds: int, action: Action) -> None:
        heapq.heappush(self._queue, (self.now + seconds, next(self._order), action))

    def spawn(self, process: Process, delay: int = 0) -> None:
        """Run `process` up to its next `yield`, after `delay` seconds."""
        self.call_later(delay, lambda: self._resume(process))

    def advance(self, until: int) -> None:
        """Run every action that is due up to and including the second `until`."""
        while self._queue and self._queue[0][0] <= until:
            self.now, _, action = heapq.heappop(self._queue)
            action()
        self.now = max(self.now, until)

    def seconds_to_slot(self, every: int, offset: int) -> int:
        """Return the wait for a schedule's next slot, which is never the current second."""
        return every - (self.now - offset) % every

    def _resume(self, process: Process) -> None:
        wait = next(process, None)
        if isinstance(wait, int):
            self.spawn(process, wait)
        elif wait is not None:
            wait(lambda: self._resume(process))


@lru_cache(maxsize=4096)
def format_timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def is_weekend(second: int) -> bool:
    return (second // DAY + 3) % 7 >= 5  # The epoch was a Thursday.


def daily_load(second: int) -> float:
    """Return how busy the cluster is: near 0 before dawn (UTC), and 1 in a working day's busiest hours."""
    hour, into_hour = divmod(second % DAY, HOUR)
    start, end = _LOAD_BY_HOUR[hour], _LOAD_BY_HOUR[(hour + 1) % 24]
    return (start + (end - start) * into_hour / HOUR) * (0.6 if is_weekend(second) else 1.0)
