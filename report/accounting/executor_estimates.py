"""When the executors that no snapshot saw most likely ran. Times are seconds since the epoch.

An unseen executor began and ended between two neighbouring snapshots, which bounds every guess here.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple


class ExecutorEstimate(NamedTuple):
    pod: str | None
    started_at: int
    ended_at: int


@dataclass(frozen=True, kw_only=True)
class EndedRun:
    executors_from: int  # When its first executors could have been bound.
    ended_at: int
    last_snapshot: int | None  # The last whole one before its end.
    succeeded: bool
    initial_executors: int
    dynamic: bool
    max_executors: int | None
    executor_states: Mapping[str, str]  # The CR's record, by pod name.
    seen: Collection[str]  # Names of the executors that have a lifetime.


def estimate_executors(run: EndedRun, *, interval: int) -> list[ExecutorEstimate]:
    if run.ended_at <= run.executors_from:
        return []
    unseen: list[str | None] = [
        name
        for name in sorted(run.executor_states, key=_launch_order)
        if name not in run.seen and run.executor_states[name] != "PENDING"
    ]
    if not run.executor_states and run.succeeded:
        unseen = [None] * run.initial_executors

    # Those that fill the declared slots stay to the end; any more of a static run only replaced them.
    slots = max(run.initial_executors - len(run.seen), 0)
    start = max(run.executors_from, run.last_snapshot or 0)
    guesses = [ExecutorEstimate(name, start, run.ended_at) for name in unseen[:slots]]
    if run.dynamic and run.executor_states:
        guesses += _passing(run, unseen[slots:], interval)
    return guesses


def _passing(run: EndedRun, names: list[str | None], interval: int) -> list[ExecutorEstimate]:
    """Each gets half of the longest time that it could have hidden in, spread evenly over the run."""
    duration = run.ended_at - run.executors_from
    each = min(duration, interval) // 2
    if each and run.max_executors is not None:
        names = names[: max(run.max_executors - run.initial_executors, 0) * duration // each]
    starts = (
        run.executors_from + (duration - each) * (2 * index + 1) // (2 * len(names))
        for index in range(len(names))
    )
    return [ExecutorEstimate(name, start, start + each) for name, start in zip(names, starts, strict=True)]


def _launch_order(name: str) -> tuple[int, str]:
    number = re.search(r"-exec-(\d{1,9})$", name)
    return int(number[1]) if number else 0, name
