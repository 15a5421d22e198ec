"""The record of what each pod and node held and for how long. Reports are measured against it."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

from report.simulator.clock import HOUR

_K = TypeVar("_K", bound=Hashable)


class Footprint(NamedTuple):
    """A pod's namespace, workload and requests, or a node's pool, instance type and allocatable."""

    group: str
    name: str
    millicores: int
    mib: int
    gpus: int = 0


@dataclass(frozen=True)
class TrueHours:
    cpu_core_hours: float
    memory_gib_hours: float
    gpu_hours: float
    object_hours: float  # Pod-hours or node-hours.


class HoursRecorder:
    """The lifetimes of pods or of nodes. Ended ones are kept in columns, since a year has a million."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Footprint, int]] = {}
        self._footprints: list[Footprint] = []
        self._starts, self._ends = array("q"), array("q")

    def start(self, uid: str, footprint: Footprint, now: int) -> None:
        self._open[uid] = (footprint, now)

    def end(self, uid: str, now: int) -> None:
        footprint, start = self._open.pop(uid)
        self._footprints.append(footprint)
        self._starts.append(start)
        self._ends.append(now)

    def sum_hours(self, since: int, until: int, key: Callable[[Footprint], _K]) -> dict[_K, TrueHours]:
        """Return the hours in a period, grouped by `key`. The sums are integers, so they are exact."""
        first = bisect_right(self._ends, since)
        ended = zip(self._footprints[first:], self._starts[first:], self._ends[first:], strict=True)
        still_open = [(footprint, start, until) for footprint, start in self._open.values()]
        seconds_held: Counter[Footprint] = Counter()
        for footprint, start, end in chain(ended, still_open):
            if (seconds := min(end, until) - max(start, since)) > 0:
                seconds_held[footprint] += seconds
        totals: dict[_K, list[int]] = {}
        for footprint, seconds in seconds_held.items():
            total = totals.setdefault(key(footprint), [0, 0, 0, 0])
            for index, amount in enumerate((footprint.millicores, footprint.mib, footprint.gpus, 1)):
                total[index] += amount * seconds
        return {
            group: TrueHours(millicores / (1000 * HOUR), mib / (1024 * HOUR), gpus / HOUR, seconds / HOUR)
            for group, (millicores, mib, gpus, seconds) in totals.items()
        }
