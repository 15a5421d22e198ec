"""`container_failures.csv`: the containers of listed pods that have restarted or run out of memory."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from report.accounting.outcomes import FailedContainer, failed_containers
from report.accounting.periods import as_datetime, as_seconds
from report.census import Census
from report.tables.columns import Row


class ListedFailureRow(Row, frozen=True, kw_only=True):
    """One container of a workload, over those of its pods in which it failed. Finished pods are included."""

    cluster: str
    namespace: str
    team: str
    workload_kind: str
    workload: str
    container: str
    role: str | None
    restart_count: int  # It covers the pods' entire lives.
    # The API shows only a container's last two exits, so there may have been more of these.
    oom_kill_count: int
    heap_exhaustion_count: int
    memory_limit_bytes: int | None  # The highest limit at which it ran out of memory.
    last_out_of_memory_at: datetime | None
    crash_looping_pod_count: int


def failure_rows(census: Census) -> list[ListedFailureRow]:
    """Build a row for each container of a workload that has failed in any listed pod."""
    groups = defaultdict(list)
    for container in failed_containers(census.pods):
        pod = container.pod
        attribution = census.attribution.by_pod[pod]
        groups[pod.namespace, attribution.workload, container.name, attribution.role or ""].append(container)
    return [_failure_row(census, groups[key]) for key in sorted(groups)]


def _failure_row(census: Census, containers: Sequence[FailedContainer]) -> ListedFailureRow:
    pod, now = containers[0].pod, as_seconds(census.taken_at)
    attribution = census.attribution.by_pod[pod]
    ran_out = [(each, end) for each in containers for end in each.exits if end.oom_killed or end.out_of_heap]
    last_time = max((end.at for _, end in ran_out if end.at), default=None)
    return ListedFailureRow(
        cluster=census.cluster,
        namespace=pod.namespace,
        team=census.pod_team(pod),
        workload_kind=attribution.workload.kind,
        workload=attribution.workload.name,
        container=containers[0].name,
        role=attribution.role,
        restart_count=sum(each.restart_count for each in containers),
        oom_kill_count=sum(end.oom_killed for _, end in ran_out),
        heap_exhaustion_count=sum(end.out_of_heap for _, end in ran_out),
        memory_limit_bytes=max(filter(None, (each.memory_limit_bytes for each, _ in ran_out)), default=None),
        last_out_of_memory_at=as_datetime(last_time) if last_time else None,
        crash_looping_pod_count=sum(
            each.pod.state == "held" and each.is_crash_looping(now) for each in containers
        ),
    )
