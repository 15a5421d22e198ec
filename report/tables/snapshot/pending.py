"""`pending.csv`, which has a row for each pending pod and reason, and the same pods grouped by workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from report.accounting.pods import SizedPod
from report.accounting.size import sum_sizes
from report.census import Census
from report.formatting import count_text, duration_text
from report.notices import Notice
from report.scheduling.pending import Diagnosis
from report.scheduling.reasons import format_requests
from report.tables.columns import Row, SizeColumns, cores, size_columns

# Autoscalers add nodes within minutes, so a younger pod is listed but does not cause a warning.
LONG_PENDING_SECONDS = 15 * 60
_MAX_MESSAGE_LENGTH = 1024

Diagnoses = Mapping[SizedPod, Diagnosis]


class PendingRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    pod: str
    cause: str
    reason: str | None  # This is in the scheduler's own words.
    node_count: int | None
    explanation: str
    workload_kind: str
    workload: str
    pending_since: datetime | None
    waited_seconds: int | None
    is_demand: bool  # This is false for a pod that only repeats another one.
    size: SizeColumns
    not_evaluated: str | None
    scheduler_message: str | None


class PendingGroupRow(Row, frozen=True, kw_only=True):
    """A workload's pods that have one cause. The texts are those of the pod that has waited longest."""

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
    """Build a row for each pod and reason, or a single row for a pod that has no reasons."""
    rows = []
    for pod in sorted(diagnoses, key=lambda pod: (pod.namespace, pod.name)):
        diagnosis, attribution = diagnoses[pod], census.attribution.by_pod[pod]
        reasons: Sequence[tuple[str | None, int | None]] = [*diagnosis.reasons.items()] or [(None, None)]
        waited, message = _waited_seconds(census, pod), _scheduler_message(pod)
        rows += [
            PendingRow(
                cluster=census.cluster,
                namespace=pod.namespace,
                pod=pod.name,
                cause=diagnosis.cause,
                reason=reason,
                node_count=node_count,
                explanation=diagnosis.explanation,
                workload_kind=attribution.workload.kind,
                workload=attribution.workload.name,
                pending_since=pod.pod.metadata.creation_timestamp,
                waited_seconds=waited,
                is_demand=attribution.is_demand,
                size=size_columns(pod.size),
                not_evaluated=", ".join(diagnosis.unevaluated) or None,
                scheduler_message=message,
            )
            for reason, node_count in reasons
        ]
    return rows


def pending_group_rows(census: Census, diagnoses: Diagnoses) -> list[PendingGroupRow]:
    """Group the pods by workload and cause, with the longest wait first."""
    attributions = census.attribution.by_pod
    groups = defaultdict(list)
    for pod, diagnosis in diagnoses.items():
        groups[pod.namespace, attributions[pod].workload, diagnosis.cause].append(pod)
    rows = []
    for (namespace, workload, cause), pods in sorted(groups.items()):
        oldest = min(pods, key=lambda pod: (-(_waited_seconds(census, pod) or 0), pod.name))
        demand = sum_sizes(pod.size for pod in pods if attributions[pod].is_demand)
        rows.append(
            PendingGroupRow(
                cluster=census.cluster,
                namespace=namespace,
                workload_kind=workload.kind,
                workload=workload.name,
                cause=cause,
                pod_count=len(pods),
                long_pending_pod_count=sum(_is_long_pending(census, pod) for pod in pods),
                longest_wait_seconds=_waited_seconds(census, oldest),
                pending_cpu_cores=cores(demand.cpu_request_millis),
                pending_memory_bytes=demand.memory_request_bytes,
                pending_gpu=demand.gpu_request,
                oldest_pod=oldest.name,
                requests=format_requests(oldest.size),
                explanation=diagnoses[oldest].explanation,
                not_evaluated=", ".join(diagnoses[oldest].unevaluated) or None,
                scheduler_message=_scheduler_message(oldest),
            )
        )
    return sorted(rows, key=lambda row: -(row.longest_wait_seconds or 0))


def pending_notices(groups: Sequence[PendingGroupRow], *, max_shapes: int) -> Iterator[Notice]:
    """Warn of pods that have been pending for long, and note those beyond the limit of `max_shapes`."""
    if long_pending := [group for group in groups if group.long_pending_pod_count]:
        causes: Counter[str] = Counter()
        for group in long_pending:
            causes[group.cause] += group.long_pending_pod_count
        by_cause = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
        longest = long_pending[0]
        yield Notice(
            "warning",
            "long_pending",
            f"{count_text(causes.total(), 'pod')} pending for {duration_text(LONG_PENDING_SECONDS)} or more "
            f"({by_cause}). Longest, at {duration_text(longest.longest_wait_seconds)}, is "
            f"{longest.namespace}/{longest.workload}: {longest.explanation}.",
        )
    if left_out := sum(group.pod_count for group in groups if group.cause == "left_out"):
        yield Notice(
            "note",
            "pending_left_out",
            f"No cause is given for {count_text(left_out, 'pending pod')} beyond the {max_shapes:,} "
            "commonest shapes. The scheduler's own message is shown for them.",
        )


def _waited_seconds(census: Census, pod: SizedPod) -> int | None:
    return census.age_seconds(pod.pod.metadata.creation_timestamp)


def _is_long_pending(census: Census, pod: SizedPod) -> bool:
    is_demand = census.attribution.by_pod[pod].is_demand and not pod.pod.metadata.deletion_timestamp
    return is_demand and (_waited_seconds(census, pod) or 0) >= LONG_PENDING_SECONDS


def _scheduler_message(pod: SizedPod) -> str | None:
    condition = pod.pod.status.condition("PodScheduled")
    return (condition and condition.message[:_MAX_MESSAGE_LENGTH]) or None
