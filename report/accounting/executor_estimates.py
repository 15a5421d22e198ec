"""Estimate when the Spark executors that no snapshot saw ran. Times are seconds since the epoch.

Such an executor began and ended between two consecutive snapshots, which bounds every estimate here.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple


class PodEstimate(NamedTuple):
    """The time for which a pod probably ran. Its name is None if the CR does not record it."""

    pod: str | None
    started_at: int
    ended_at: int


@dataclass(frozen=True, kw_only=True)
class EndedRun:
    """What is known about a Spark run that has ended."""

    executors_from: int  # When its first executors could have been bound.
    ended_at: int
    last_snapshot: int | None  # The last whole snapshot before its end.
    succeeded: bool
    initial_executors: int
    dynamic: bool
    max_executors: int | None
    executor_states: Mapping[str, str]  # The CR's record, by pod name.
    observed_executors: Collection[str]  # The names of those that have a lifetime already.
    pending_executors: Collection[str] = ()  # The names of those that a snapshot saw waiting for a node.


def estimate_executors(run: EndedRun, *, interval: int) -> list[PodEstimate]:
    """Return an estimate for each executor that ran but has no lifetime."""
    if run.ended_at <= run.executors_from:
        return []
    # When a pod that never got a node is deleted, the operator rewrites its PENDING to COMPLETED or FAILED.
    seen = {*run.observed_executors, *run.pending_executors}
    unobserved: list[str | None] = [
        name
        for name in sorted(run.executor_states, key=_launch_order)
        if name not in seen and run.executor_states[name] != "PENDING"
    ]
    if not run.executor_states and run.succeeded:
        unobserved = [None] * run.initial_executors

    # Executors that fill the declared slots stay to the end. In a static run, any others only replaced them.
    slots = max(run.initial_executors - len(seen), 0)
    start = max(run.executors_from, run.last_snapshot or 0)
    estimates = [PodEstimate(name, start, run.ended_at) for name in unobserved[:slots]]
    if run.dynamic and run.executor_states:
        estimates += _estimate_short_lived(run, unobserved[slots:], interval)
    return estimates


def _estimate_short_lived(run: EndedRun, names: list[str | None], interval: int) -> list[PodEstimate]:
    """Spread executors evenly over the run, each for half of the longest time that could go unobserved."""
    run_seconds = run.ended_at - run.executors_from
    pod_seconds = min(run_seconds, interval) // 2
    if pod_seconds and run.max_executors is not None:
        names = names[: max(run.max_executors - run.initial_executors, 0) * run_seconds // pod_seconds]
    starts = (
        run.executors_from + (run_seconds - pod_seconds) * (2 * index + 1) // (2 * len(names))
        for index in range(len(names))
    )
    return [PodEstimate(name, start, start + pod_seconds) for name, start in zip(names, starts, strict=True)]


def _launch_order(name: str) -> tuple[int, str]:
    number = re.search(r"-exec-(\d{1,9})$", name)
    return int(number[1]) if number else 0, name
