"""What `explain` says of a workload that has no Spark runs, such as a Deployment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from report.accounting.outcomes import LOSS_REASONS
from report.formatting import bytes_text, count_text, duration_text
from report.tables.period import ContainerFailureRow
from report.tables.runs.account import MIN_WAIT_SECONDS, describe_loss


class PodEnds(NamedTuple):
    """What became of the pods of a workload."""

    pod_count: int
    longest_wait_seconds: int | None
    count_by_reason: Mapping[str | None, int]


def describe_pods(ends: PodEnds, failures: Sequence[ContainerFailureRow]) -> list[str]:
    """Tell what went wrong with the pods of a workload, and with their containers."""
    counts = ends.count_by_reason
    troubles = [
        f"{describe_loss(counts[reason], 'pod', reason)}." for reason in LOSS_REASONS if reason in counts
    ]
    if (ends.longest_wait_seconds or 0) >= MIN_WAIT_SECONDS:
        troubles.append(f"The longest wait for a node was {duration_text(ends.longest_wait_seconds)}.")
    for row in failures:
        events = [f"restarted {count_text(row.restart_count, 'time')}"] if row.restart_count else []
        if row.oom_kill_count:
            limit = f" at a limit of {bytes_text(row.memory_limit_bytes)}" if row.memory_limit_bytes else ""
            events.append(f"was seen OOM-killed {count_text(row.oom_kill_count, 'time')}{limit}")
        if events:
            troubles.append(f"Container {row.container} {' and '.join(events)}.")
    return [
        f"It had {count_text(ends.pod_count, 'pod')}.",
        *(troubles or ["No failure, restart or long wait was recorded."]),
    ]
