"""Findings about containers and Spark runs that fail, or that go far beyond their usual."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from report.accounting.outcomes import CRASH_LOOP_RESTARTS
from report.formatting import (
    bytes_text,
    count_text,
    join_first,
    number_text,
    singular_or_plural,
)
from report.iterables import sum_of_known
from report.notices import Finding, list_subjects
from report.tables.period import ContainerFailureRow, PeriodReport
from report.tables.runs.account import cost_ratio_text, duration_ratio_text
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.failures import ListedFailureRow
from report.workloads.spark.states import FAILURES

FailureRow = ListedFailureRow | ContainerFailureRow

_RECENT = timedelta(days=1)  # The API shows a pod's last exit, and a finished CR, for as long as they exist.
_HIGH_SEVERITY_KILLS = 3
_HIGH_SEVERITY_FAILED_SHARE = 0.25


def oom_kills(snapshot: SnapshotReport) -> Finding | None:
    """Report containers of listed pods that ran out of memory in the last day."""
    now = snapshot.taken_at
    recent = [row for row in snapshot.failures if (row.last_out_of_memory_at or now) > now - _RECENT]
    return _out_of_memory(
        recent, is_looping=any(row.crash_looping_pod_count and _count_kills(row) for row in recent)
    )


def oom_kills_in_period(report: PeriodReport, cluster: str) -> Finding | None:
    """Report containers that ran out of memory in a period."""
    return _out_of_memory([row for row in report.failures if row.cluster == cluster])


def crash_loops(snapshot: SnapshotReport) -> Finding | None:
    """Report containers that keep crashing."""
    return _crash_loops([row for row in snapshot.failures if row.crash_looping_pod_count], "is", "are")


def crash_loops_in_period(report: PeriodReport, cluster: str) -> Finding | None:
    """Report containers that kept crashing in a period."""
    rows = (row for row in report.failures if row.cluster == cluster)
    return _crash_loops(
        [row for row in rows if row.crash_loop_restart_count >= CRASH_LOOP_RESTARTS], "was", "were"
    )


def failing_runs(snapshot: SnapshotReport) -> Finding | None:
    """Report listed Spark runs that failed in the last day."""
    now = snapshot.taken_at
    rows = [
        row
        for row in snapshot.spark
        if row.state in FAILURES and row.run_id and (row.ended_at or row.started_at or now) > now - _RECENT
        if not row.problem  # Another finding names the problem.
    ]
    if not rows:
        return None
    counts = Counter(f"{row.namespace}/{row.workload}" for row in rows)
    last = max(rows, key=lambda row: row.ended_at or now)
    names = [f"{name} ({count:,})" for name, count in counts.most_common()]
    return Finding(
        "failing_runs",
        f"{count_text(counts.total(), 'Spark run')} failed in the last day",
        f"This applies to {join_first(names)}. It counts only the runs that are still listed.",
        _explain_action(last.namespace, last.workload, last.run_id),
        subjects=list_subjects((row.namespace, row.name, row.state) for row in rows),
    )


def failing_runs_in_period(report: PeriodReport, cluster: str) -> Finding | None:
    """Report Spark runs that failed in a period, whether or not they were retried, and what they wasted."""
    rows = [row for row in report.applications if row.cluster == cluster and row.failed_count]
    if not rows:
        return None
    rows.sort(key=lambda row: (-row.wasted_core_hours, -row.failed_count))
    count = sum(row.failed_count for row in rows)
    wasted = f"{number_text(sum(row.wasted_core_hours for row in rows), 2)} core-hours"
    if report.cost and (cost := sum_of_known(row.wasted_cost for row in rows)):
        at_least = "" if all(row.fully_priced for row in rows) else "at least "
        wasted += f" and {at_least}{cost:,.2f} {report.cost.currency}"
    names = [f"{row.namespace}/{row.workload} ({row.failed_count:,} of {row.run_count:,})" for row in rows]
    keeps_failing = any(
        row.last_run_failed and row.failed_count > max(row.run_count * _HIGH_SEVERITY_FAILED_SHARE, 1)
        for row in rows
    )
    failed = [run for run in report.runs if run.cluster == cluster and run.state in FAILURES]
    worst = max(
        (run for run in failed if (run.namespace, run.workload) == (rows[0].namespace, rows[0].workload)),
        key=lambda run: run.hours.cpu_core_hours,
        default=None,
    )
    return Finding(
        "failing_runs",
        f"{count_text(count, 'Spark run')} failed",
        f"This applies to {join_first(names, 2)}. {singular_or_plural(count, 'It', 'They')} wasted {wasted}.",
        _explain_action(rows[0].namespace, rows[0].workload, worst.run_id if worst else None),
        "high" if keeps_failing else "medium",
        subjects=list_subjects((run.namespace, run.name, run.state) for run in failed),
    )


def unusual_runs(report: PeriodReport, cluster: str) -> Finding | None:
    """Report Spark runs that cost or took far more than is usual for their workload."""
    unusual = [each for row in report.applications if row.cluster == cluster for each in row.unusual]
    if not unusual:
        return None
    worst = max(unusual, key=lambda each: each.run.core_hours - each.usual.core_hours)
    name = f"{worst.run.namespace}/{worst.run.workload}"
    ratios = [cost_ratio_text(worst)] if worst.costs_far_more else []
    if worst.takes_far_longer:
        ratios.append(duration_ratio_text(worst))
    others = sorted({f"{each.run.namespace}/{each.run.workload}" for each in unusual} - {name})
    return Finding(
        "unusual_runs",
        f"{count_text(len(unusual), 'Spark run')} {singular_or_plural(len(unusual), 'was', 'were')} far above "
        "the usual cost or duration",
        f"The run {worst.run.name} of {name} came to {' and '.join(ratios)}."
        + (f" See also {join_first(others, 2)}." if others else ""),
        _explain_action(worst.run.namespace, worst.run.workload, worst.run.run_id),
        subjects=list_subjects((each.run.namespace, each.run.name, each.run.state) for each in unusual),
    )


def out_of_memory_workloads(rows: Iterable[FailureRow]) -> set[tuple[str, str]]:
    """Return the namespace and name of each workload that ran out of memory."""
    return {(row.namespace, row.workload) for row in rows if _count_kills(row)}


def _count_kills(row: FailureRow) -> int:
    """Return how often the container ran out of memory, whether the kernel or the JVM ended it."""
    return row.oom_kill_count + row.heap_exhaustion_count


def _out_of_memory(candidates: Sequence[FailureRow], *, is_looping: bool = False) -> Finding | None:
    rows = sorted(filter(_count_kills, candidates), key=lambda row: -_count_kills(row))
    if not rows:
        return None
    actions = []
    if any(row.oom_kill_count and row.role is None for row in rows):
        actions.append("Raise the container's memory limit and request, or find what leaks.")
    if any(row.oom_kill_count and row.role for row in rows):
        actions.append("Where Spark is OOM-killed, raise memoryOverhead rather than the heap.")
    if any(row.heap_exhaustion_count for row in rows):
        actions.append("Where Spark runs out of heap, raise memory or give each executor fewer cores.")
    actions.append("kube-census recommend gives the amounts.")
    return Finding(
        "oom_kills",
        f"{count_text(_count_workloads(rows), 'workload')} ran out of memory",
        f"This applies to {join_first([_describe_kills(row) for row in rows], 2)}.",
        " ".join(actions),
        "high" if is_looping or _count_kills(rows[0]) >= _HIGH_SEVERITY_KILLS else "medium",
        subjects=list_subjects((row.namespace, row.workload, row.container) for row in rows),
    )


def _crash_loops(rows: Sequence[FailureRow], singular: str, plural: str) -> Finding | None:
    if not rows:
        return None
    count = _count_workloads(rows)
    names = [
        f"{row.namespace}/{row.workload} ({count_text(row.restart_count, 'restart')} of {row.container})"
        for row in sorted(rows, key=lambda row: -row.restart_count)
    ]
    return Finding(
        "crash_loops",
        f"{count_text(count, 'workload')} {singular_or_plural(count, singular, plural)} in a crash loop",
        f"This applies to {join_first(names, 2)}.",
        "Read the log of the crash with kubectl logs --previous, and check the liveness probe.",
        "high",
        subjects=list_subjects((row.namespace, row.workload, row.container) for row in rows),
    )


def _describe_kills(row: FailureRow) -> str:
    kills = [count_text(row.oom_kill_count, "OOM kill")] if row.oom_kill_count else []
    kills += [count_text(row.heap_exhaustion_count, "JVM heap error")] if row.heap_exhaustion_count else []
    at_least = "at least " if row.restart_count > _count_kills(row) else ""  # Only the last exits are seen.
    limit = f", at a limit of {bytes_text(row.memory_limit_bytes)}" if row.memory_limit_bytes else ""
    return f"{row.namespace}/{row.workload} ({row.role or row.container}: {at_least}{' and '.join(kills)}{limit})"


def _count_workloads(rows: Sequence[FailureRow]) -> int:
    return len({(row.namespace, row.workload_kind, row.workload) for row in rows})


def _explain_action(namespace: str, workload: str, run_id: str | None) -> str:
    arguments = [f"{namespace}/{workload}", *(["--run", run_id] if run_id else [])]
    return f"To see what was recorded, run: kube-census explain {shlex.join(arguments)}"
