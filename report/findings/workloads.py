"""Findings about quotas, pods and Spark applications at one moment."""

from collections.abc import Iterator, Sequence

from report.formatting import (
    bytes_text,
    count_text,
    duration_text,
    first_of,
    number_text,
    percent_text,
    size_text,
    verb,
)
from report.notices import Finding
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.namespaces import QuotaRow
from report.tables.snapshot.pending import LONG_PENDING_SECONDS
from report.tables.snapshot.spark import SparkRow

NEARLY_FULL = 0.9
STUCK_SECONDS = 3600
LEFTOVER_PROBLEMS = ("finished_holds_pods", "orphaned", "driver_without_executors")
SPEC_PROBLEMS = ("refused_spec", "fatal_setting", "invalid_schedule")

_MENDS = {
    "no_room": "Add nodes, or check the autoscaler and its limits.",
    "never_fits": "Lower the request, correct the selector or tolerations, or add a pool that takes it.",
    "placement_rules": "Loosen the affinity, spread or host port rule, or add nodes that satisfy it.",
    "gated": "Ask the controller that owns the scheduling gate why it stays.",
    "queue_held": "Raise the queue's limit, or move the work to another queue.",
    "fits_now": "Check that its scheduler is running.",
}


def quota_nearly_full(present: SnapshotReport) -> Iterator[Finding]:
    lines = [line for line in present.quotas if (line.used_fraction or 0) >= NEARLY_FULL]
    fullest: dict[str, QuotaRow] = {}
    for line in sorted(lines, key=lambda line: -(line.used_fraction or 0)):
        fullest.setdefault(line.namespace, line)
    if not fullest:
        return
    worst = next(iter(fullest.values()))
    # A count of objects that is at its limit is often meant to be.
    blocks_pods = any(
        (line.used_fraction or 0) >= 1 and (line.unit != "count" or line.held is not None) for line in lines
    )
    yield Finding(
        "quota_nearly_full",
        f"{worst.namespace} is at {percent_text(worst.used_fraction)} of its quota"
        if len(fullest) == 1
        else f"{len(fullest):,} namespaces are near or at their quota",
        f"{first_of([_quota_text(line) for line in fullest.values()], 2)}.",
        "Raise the quota or free some of it: what would exceed it is refused, not queued.",
        "high" if blocks_pods else "medium",
    )


def _quota_text(line: QuotaRow) -> str:
    amount = bytes_text if line.unit == "bytes" else number_text
    return f"{line.namespace}/{line.quota} ({amount(line.used)} of {amount(line.hard)} {line.resource})"


def long_pending(present: SnapshotReport) -> Iterator[Finding]:
    late = [group for group in present.scheduling.pending_groups if group.long_pending_pod_count]
    if not late:
        return
    count = sum(group.long_pending_pod_count for group in late)
    worst = max(late, key=lambda group: group.longest_wait_seconds or 0)
    yield Finding(
        "long_pending",
        f"{count_text(count, 'pod')} {verb(count, 'has', 'have')} been pending for "
        f"{duration_text(LONG_PENDING_SECONDS)} or more",
        f"{worst.namespace}/{worst.workload} has waited {duration_text(worst.longest_wait_seconds)}: "
        f"{worst.explanation}.",
        _MENDS.get(worst.cause, "Read the pod's events with kubectl describe pod."),
        "high" if (worst.longest_wait_seconds or 0) >= STUCK_SECONDS else "medium",
    )


def pods_without_requests(present: SnapshotReport) -> Iterator[Finding]:
    found = [row for row in present.workloads if row.no_request_pod_count]
    if not found:
        return
    found.sort(key=lambda row: -row.no_request_pod_count)
    count = sum(row.no_request_pod_count for row in found)
    names = [f"{row.namespace}/{row.workload} ({row.no_request_pod_count:,})" for row in found]
    yield Finding(
        "pods_without_requests",
        f"{count_text(count, 'pod')} {verb(count, 'lacks', 'lack')} a CPU or memory request",
        f"{first_of(names)}. What is not requested is in nobody's hours or bill.",
        "Set requests, or give the namespace a LimitRange with defaults.",
        "low",
    )


def spark_leftovers(present: SnapshotReport) -> Iterator[Finding]:
    if not (rows := _with_problems(present, LEFTOVER_PROBLEMS)):
        return
    held = size_text(
        sum(row.size.cpu_request_cores or 0 for row in rows),
        sum(row.size.memory_request_bytes or 0 for row in rows),
    )
    yield Finding(
        "spark_leftovers",
        f"{count_text(len(rows), 'Spark application')} ended or stalled, "
        f"but {verb(len(rows), 'holds', 'hold')} {held or 'pods'}",
        _cases(rows),
        "Delete what nobody waits for, and let sidecars exit with Spark. For a waiting driver, check the quota.",
    )


def spark_misconfigured(present: SnapshotReport) -> Iterator[Finding]:
    if rows := _with_problems(present, SPEC_PROBLEMS):
        yield Finding(
            "spark_misconfigured",
            f"{count_text(len(rows), 'Spark application')} cannot run as written",
            _cases(rows),
            "Correct the setting and apply the application again.",
        )


def _with_problems(present: SnapshotReport, codes: Sequence[str]) -> list[SparkRow]:
    rows = [row for row in present.spark if row.problem and not set(codes).isdisjoint(row.problem.split())]
    return sorted(rows, key=lambda row: -(row.size.cpu_request_cores or 0))


def _cases(rows: Sequence[SparkRow]) -> str:
    others = first_of([f"{row.namespace}/{row.name}" for row in rows[1:]], 2)
    return f"{rows[0].namespace}/{rows[0].name}: {rows[0].detail}." + (f" Also {others}." if others else "")
