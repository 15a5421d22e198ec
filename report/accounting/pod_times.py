"""When a pod was bound and when it finished, by the API's own timestamps."""

from collections.abc import Iterable
from datetime import datetime

from report.accounting.periods import as_seconds
from report.cluster.objects import Pod

_NO_REAL_YEAR = 1970  # Runtimes write the epoch, or the year 1, for a time that they don't know.


def bound_at(pod: Pod) -> int | None:
    """A pod that the scheduler bound has the condition; one without it was created on its node."""
    scheduled = pod.status.condition("PodScheduled")
    binding = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
    for moment in (binding, pod.status.start_time, pod.metadata.creation_timestamp):
        if moment and moment.year > _NO_REAL_YEAR:
            return as_seconds(moment)
    return None


def finished_at(pod: Pod) -> int | None:
    """The last container's end. An evicted pod may have none, but its conditions changed when it ended."""
    states = (found.state for found in pod.status.container_statuses + pod.status.init_container_statuses)
    ends = [state.terminated.finished_at if state and state.terminated else None for state in states]
    if ends and len(_real(ends)) == len(ends):
        return max(_real(ends))
    changes = [
        condition.last_transition_time
        for condition in pod.status.conditions
        if (condition.type, condition.status) in (("Ready", "False"), ("DisruptionTarget", "True"))
    ]
    # Alone, an init container's end says nothing: the main containers may then have run for days.
    app_ends = ends[: len(pod.status.container_statuses)]
    return max(_real((*ends, *changes))) if _real((*app_ends, *changes)) else None


def _real(moments: Iterable[datetime | None]) -> list[int]:
    return [as_seconds(moment) for moment in moments if moment and moment.year > _NO_REAL_YEAR]
