"""The truth: who held how much, from when to when. A closed entry takes 24 bytes."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from report.simulator.clock import HOUR

Key = TypeVar("Key", bound=Hashable)


class Holding(NamedTuple):
    """A pod's namespace, workload and requests, or a node's pool, instance type and allocatable."""

    group: str
    name: str
    millis: int
    mib: int
    gpus: int


@dataclass(frozen=True)
class Hours:
    cpu_core_hours: float
    memory_gib_hours: float
    gpu_hours: float
    object_hours: float  # Pod-hours or node-hours.


class Ledger:
    def __init__(self) -> None:
        self._numbers: dict[Holding, int] = {}
        self._open: dict[str, tuple[int, int]] = {}
        self._holdings, self._starts, self._ends = array("q"), array("q"), array("q")

    def open(self, uid: str, holding: Holding, now: int) -> None:
        self._open[uid] = (self._numbers.setdefault(holding, len(self._numbers)), now)

    def close(self, uid: str, now: int) -> None:
        number, start = self._open.pop(uid)
        self._holdings.append(number)
        self._starts.append(start)
        self._ends.append(now)

    def hours(self, since: int, until: int, key: Callable[[Holding], Key]) -> dict[Key, Hours]:
        """Added up in integers, so the order of the terms cannot matter."""
        holdings = list(self._numbers)
        totals: dict[Key, list[int]] = {}
        for number, seconds in sorted(self._seconds(since, until).items()):
            holding = holdings[number]
            total = totals.setdefault(key(holding), [0, 0, 0, 0])
            for index, amount in enumerate((holding.millis, holding.mib, holding.gpus, 1)):
                total[index] += amount * seconds
        return {
            name: Hours(millis / (1000 * HOUR), mib / (1024 * HOUR), gpus / HOUR, seconds / HOUR)
            for name, (millis, mib, gpus, seconds) in totals.items()
        }

    def _seconds(self, since: int, until: int) -> Counter[int]:
        seconds: Counter[int] = Counter()
        first = bisect_right(self._ends, since)
        closed = zip(self._holdings[first:], self._starts[first:], self._ends[first:], strict=True)
        for number, start, end in closed:
            if start < until:
                seconds[number] += min(end, until) - max(start, since)
        for number, start in self._open.values():
            seconds[number] += max(0, until - max(start, since))
        return +seconds
