"""Findings about the quotas, pods and Spark applications of a snapshot."""

from collections.abc import Sequence

from report.formatting import (
    bytes_text,
    count_text,
    duration_text,
    join_first,
    number_text,
    percent_text,
    singular_or_plural,
    size_text,
)
from report.notices import Finding, list_subjects
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.namespaces import QuotaRow
from report.tables.snapshot.pending import LONG_PENDING_SECONDS
from report.tables.snapshot.spark import SparkRow

_NEARLY_FULL = 0.9
_HIGH_SEVERITY_WAIT_SECONDS = 3600
_LEFTOVER_PROBLEMS = ("finished_holds_pods", "orphaned", "driver_without_executors")
_SPEC_PROBLEMS = ("refused_spec", "fatal_setting", "invalid_schedule")
LEFTOVER_NOTICES = [f"spark_{problem}" for problem in _LEFTOVER_PROBLEMS]
SPEC_NOTICES = [f"spark_{problem}" for problem in _SPEC_PROBLEMS]
_HINTS_BY_PENDING_CAUSE = {
    "no_room": "Add nodes, or check the autoscaler and its limits.",
    "awaiting_node": "Read Karpenter's events and NodeClaims. The cloud may have no machine that suits the pod.",
    "pool_limit": "Raise the NodePool's limits, or let the pod use another pool.",
    "never_fits": "Lower the request, correct the selector or tolerations, or add a pool that the pod fits.",
    "placement_rules": "Loosen the affinity, spread or host port rule, or add nodes that satisfy it.",
    "gated": "Check why the controller that owns the scheduling gate has not removed it.",
    "queue_held": "Raise the queue's limit, or move the work to another queue.",
    "fits_now": "Check that the pod's scheduler is running.",
}


def quota_nearly_full(snapshot: SnapshotReport) -> Finding | None:
    """Report namespaces that are near or at a limit of their quota."""
    rows = [row for row in snapshot.quotas if (row.used_fraction or 0) >= _NEARLY_FULL]
    if not rows:
        return None
    rows.sort(key=lambda row: -(row.used_fraction or 0))
    fullest_by_namespace: dict[str, QuotaRow] = {}
    for row in rows:
        fullest_by_namespace.setdefault(row.namespace, row)
    if len(fullest_by_namespace) == 1:
        title = f"{rows[0].namespace} is at {percent_text(rows[0].used_fraction)} of its quota"
    else:
        title = f"{len(fullest_by_namespace):,} namespaces are near or at their quota"
    return Finding(
        "quota_nearly_full",
        title,
        f"This applies to {join_first([_format_quota(row) for row in fullest_by_namespace.values()], 2)}.",
        "Raise the quota or free some of it. Anything that would exceed it is rejected, not queued.",
        "high" if any(map(_blocks_pods, rows)) else "medium",
        subjects=list_subjects((row.namespace, row.quota, row.resource) for row in rows),
    )


def long_pending(snapshot: SnapshotReport) -> Finding | None:
    """Report pods that have been pending for long."""
    groups = [group for group in snapshot.scheduling.pending_groups if group.long_pending_pod_count]
    if not groups:
        return None
    count = sum(group.long_pending_pod_count for group in groups)
    worst = max(groups, key=lambda group: group.longest_wait_seconds or 0)
    return Finding(
        "long_pending",
        f"{count_text(count, 'pod')} {singular_or_plural(count, 'has', 'have')} been pending for "
        f"{duration_text(LONG_PENDING_SECONDS)} or more",
        f"{worst.namespace}/{worst.workload} has waited {duration_text(worst.longest_wait_seconds)}: "
        f"{worst.explanation}.",
        _HINTS_BY_PENDING_CAUSE.get(worst.cause, "Read the pod's events with kubectl describe pod."),
        "high" if (worst.longest_wait_seconds or 0) >= _HIGH_SEVERITY_WAIT_SECONDS else "medium",
        subjects=list_subjects((group.namespace, group.workload) for group in groups),
    )


def pods_without_requests(snapshot: SnapshotReport) -> Finding | None:
    """Report held pods that request no CPU or no memory."""
    rows = [row for row in snapshot.workloads if row.no_request_pod_count]
    if not rows:
        return None
    rows.sort(key=lambda row: -row.no_request_pod_count)
    count = sum(row.no_request_pod_count for row in rows)
    names = [f"{row.namespace}/{row.workload} ({row.no_request_pod_count:,})" for row in rows]
    return Finding(
        "pods_without_requests",
        f"{count_text(count, 'pod')} {singular_or_plural(count, 'lacks', 'lack')} a CPU or memory request",
        f"This applies to {join_first(names)}. What a pod uses without a request counts in nobody's hours or cost.",
        "Set requests, or give the namespace a LimitRange with defaults.",
        "low",
        subjects=list_subjects((row.team, row.namespace, row.workload_kind, row.workload) for row in rows),
    )


def spark_leftovers(snapshot: SnapshotReport) -> Finding | None:
    """Report Spark applications that have ended or stalled but still hold pods."""
    rows = _select_applications(snapshot, _LEFTOVER_PROBLEMS)
    if not rows:
        return None
    held = size_text(
        sum(row.size.cpu_request_cores or 0 for row in rows),
        sum(row.size.memory_request_bytes or 0 for row in rows),
    )
    return Finding(
        "spark_leftovers",
        f"{count_text(len(rows), 'Spark application')} ended or stalled, "
        f"but {singular_or_plural(len(rows), 'holds', 'hold')} {held or 'pods'}",
        _format_applications(rows),
        "Delete the pods that nobody needs, and let sidecars exit with Spark. If a driver waits, check the quota.",
        subjects=list_subjects((row.namespace, row.name) for row in rows),
    )


def spark_misconfigured(snapshot: SnapshotReport) -> Finding | None:
    """Report Spark applications whose spec or schedule cannot work."""
    rows = _select_applications(snapshot, _SPEC_PROBLEMS)
    if not rows:
        return None
    return Finding(
        "spark_misconfigured",
        f"{count_text(len(rows), 'Spark application')} cannot run as written",
        _format_applications(rows),
        "Correct the setting and apply the application again.",
        subjects=list_subjects((row.namespace, row.name) for row in rows),
    )


def workload_per_run(snapshot: SnapshotReport) -> Finding | None:
    """Report namespaces that keep making new workloads. Only the history can tell, and it leaves a notice."""
    for notice in snapshot.notices:
        if notice.code == "workload_per_run":
            evidence, _, action = notice.message.rpartition(". ")
            title = "Each run seems to be a workload of its own, which spoils trends and advice"
            return Finding("workload_per_run", title, f"{evidence}.", action)
    return None


def _blocks_pods(row: QuotaRow) -> bool:
    """A full count of objects other than pods does not matter, because it is often meant to be full."""
    return (row.used_fraction or 0) >= 1 and (row.unit != "count" or row.held is not None)


def _format_quota(row: QuotaRow) -> str:
    amount = bytes_text if row.unit == "bytes" else number_text
    return f"{row.namespace}/{row.quota} ({amount(row.used)} of {amount(row.hard)} {row.resource})"


def _select_applications(snapshot: SnapshotReport, problems: Sequence[str]) -> list[SparkRow]:
    """Return the applications that have any of the problems, the largest first."""
    rows = [row for row in snapshot.spark if row.problem and set(problems) & set(row.problem.split())]
    return sorted(rows, key=lambda row: -(row.size.cpu_request_cores or 0))


def _format_applications(rows: Sequence[SparkRow]) -> str:
    """Explain the first application's problem, and name the others."""
    evidence = f"{rows[0].namespace}/{rows[0].name}: {rows[0].detail}."
    others = join_first([f"{row.namespace}/{row.name}" for row in rows[1:]], 2)
    return f"{evidence} See also {others}." if others else evidence
