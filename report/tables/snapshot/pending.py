"""Pending pods: a row for each pod and reason, and the same grouped by workload and cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from report.accounting.pods import SizedPod
from report.accounting.size import total
from report.census import Census
from report.formatting import count_text, duration_text
from report.notices import Notice
from report.scheduling.pending import MAX_SHAPES, Diagnosis
from report.scheduling.pod_shape import requests_text
from report.tables.columns import Row, SizeColumns, cores, size_columns

# Autoscalers add nodes within minutes, so a younger pod is listed but is no finding.
LONG_PENDING_SECONDS = 15 * 60
_MAX_MESSAGE_LENGTH = 1024

Diagnoses = Mapping[SizedPod, Diagnosis]


class PendingRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    pod: str
    cause: str
    reason: str | None  # The scheduler's words.
    node_count: int | None
    explanation: str
    workload_kind: str
    workload: str
    pending_since: datetime | None
    waited_seconds: int | None
    is_demand: bool  # False for a pod that only repeats another one.
    size: SizeColumns
    not_evaluated: str | None
    scheduler_message: str | None


class PendingGroupRow(Row, frozen=True, kw_only=True):
    """The texts are those of the pod that has waited longest."""

    cluster: str
    namespace: str
    workload_kind: str
    workload: str
    cause: str
    pod_count: int
    long_pending_pod_count: int
    longest_wait_seconds: int | None
    pending_cpu_cores: float | None
    pending_memory_bytes: int
    pending_gpu: int
    oldest_pod: str
    requests: str
    explanation: str
    not_evaluated: str | None
    scheduler_message: str | None


def pending_rows(census: Census, diagnoses: Diagnoses) -> list[PendingRow]:
    rows = []
    for pod in sorted(diagnoses, key=lambda pod: (pod.namespace, pod.name)):
        found, claim = diagnoses[pod], census.attribution.by_pod[pod]
        reasons: Sequence[tuple[str | None, int | None]] = [*found.reasons.items()] or [(None, None)]
        waited, message = _waited(census, pod), _scheduler_message(pod)
        rows += [
            PendingRow(
                cluster=census.cluster,
                namespace=pod.namespace,
                pod=pod.name,
                cause=found.cause,
                reason=reason,
                node_count=node_count,
                explanation=found.explanation,
                workload_kind=claim.workload.kind,
                workload=claim.workload.name,
                pending_since=pod.pod.metadata.creation_timestamp,
                waited_seconds=waited,
                is_demand=claim.is_demand,
                size=size_columns(pod.size),
                not_evaluated=", ".join(found.unevaluated) or None,
                scheduler_message=message,
            )
            for reason, node_count in reasons
        ]
    return rows


def pending_group_rows(census: Census, diagnoses: Diagnoses) -> list[PendingGroupRow]:
    """The longest wait first."""
    claims = census.attribution.by_pod
    groups = defaultdict(list)
    for pod, found in diagnoses.items():
        groups[pod.namespace, claims[pod].workload, found.cause].append(pod)
    rows = []
    for (namespace, workload, cause), pods in sorted(groups.items()):
        oldest = min(pods, key=lambda pod: (-(_waited(census, pod) or 0), pod.name))
        demand = total(pod.size for pod in pods if claims[pod].is_demand)
        rows.append(
            PendingGroupRow(
                cluster=census.cluster,
                namespace=namespace,
                workload_kind=workload.kind,
                workload=workload.name,
                cause=cause,
                pod_count=len(pods),
                long_pending_pod_count=sum(_is_finding(census, pod) for pod in pods),
                longest_wait_seconds=_waited(census, oldest),
                pending_cpu_cores=cores(demand.cpu_request_millis),
                pending_memory_bytes=demand.memory_request_bytes,
                pending_gpu=demand.gpu_request,
                oldest_pod=oldest.name,
                requests=requests_text(oldest.size),
                explanation=diagnoses[oldest].explanation,
                not_evaluated=", ".join(diagnoses[oldest].unevaluated) or None,
                scheduler_message=_scheduler_message(oldest),
            )
        )
    return sorted(rows, key=lambda row: -(row.longest_wait_seconds or 0))


def pending_notices(groups: Sequence[PendingGroupRow]) -> Iterator[Notice]:
    if late := [group for group in groups if group.long_pending_pod_count]:
        causes: Counter[str] = Counter()
        for group in late:
            causes[group.cause] += group.long_pending_pod_count
        by_cause = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
        worst = late[0]
        yield Notice(
            "warning",
            "long_pending",
            f"{count_text(causes.total(), 'pod')} pending for {duration_text(LONG_PENDING_SECONDS)} or more "
            f"({by_cause}). Longest, at {duration_text(worst.longest_wait_seconds)}, is "
            f"{worst.namespace}/{worst.workload}: {worst.explanation}.",
        )
    if left_out := sum(group.pod_count for group in groups if group.cause == "left_out"):
        yield Notice(
            "note",
            "pending_left_out",
            f"Listed without a cause: {count_text(left_out, 'pending pod')} beyond the {MAX_SHAPES:,} "
            "commonest shapes. The scheduler's own message is shown for them.",
        )


def _waited(census: Census, pod: SizedPod) -> int | None:
    created = pod.pod.metadata.creation_timestamp
    return max(int((census.taken_at - created).total_seconds()), 0) if created else None


def _is_finding(census: Census, pod: SizedPod) -> bool:
    wanted = census.attribution.by_pod[pod].is_demand and not pod.pod.metadata.deletion_timestamp
    return wanted and (_waited(census, pod) or 0) >= LONG_PENDING_SECONDS


def _scheduler_message(pod: SizedPod) -> str | None:
    condition = pod.pod.status.condition("PodScheduled")
    return (condition and condition.message[:_MAX_MESSAGE_LENGTH]) or None
