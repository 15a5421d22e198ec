"""Find what is worth acting on in a report, and rank it. Every rule is a pure function of the report's rows.

To add a finding, write a function that returns `Finding | None` in a module of this package, and add one line to
`RULES`. The tests then ask for a case that triggers it and for a row in docs/report.md.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar, get_args

from msgspec.structs import replace

from report.findings import efficiency, failures, node_pools, nodes, volumes, workloads
from report.formatting import local_time_text
from report.notices import Finding, Notice, Severity
from report.tables.packed import pack
from report.tables.period import PeriodReport
from report.tables.snapshot import SnapshotReport

# This is long enough for the final version of a report, which comes 48 hours after its period ends.
_MAX_TIME_AFTER_PERIOD = timedelta(days=3)

ReportT = TypeVar("ReportT", SnapshotReport, PeriodReport)


@dataclass(frozen=True)
class FindingRule:
    """How one kind of finding is detected.

    A period's report uses `check_period` if the rule has one, and otherwise `check_snapshot` on the latest snapshot.
    With `falls_back`, it also uses `check_snapshot` if `check_period` finds nothing.
    `notice_codes` are the notices that say the same as the finding, and that the page therefore leaves out.
    """

    code: str
    check_snapshot: Callable[[SnapshotReport], Finding | None] | None = None
    check_period: Callable[[PeriodReport, str], Finding | None] | None = None
    notice_codes: Sequence[str] = ()
    falls_back: bool = False


# Findings of equal severity are ranked in this order: first what stops work, then what wastes capacity.
RULES = (
    FindingRule("sick_nodes", nodes.sick_nodes),
    FindingRule("long_pending", workloads.long_pending, notice_codes=["long_pending"]),
    FindingRule("crash_loops", failures.crash_loops, failures.crash_loops_in_period, falls_back=True),
    FindingRule("oom_kills", failures.oom_kills, failures.oom_kills_in_period, falls_back=True),
    FindingRule("failing_runs", failures.failing_runs, failures.failing_runs_in_period),
    FindingRule("quota_nearly_full", workloads.quota_nearly_full),
    FindingRule("pool_near_limit", node_pools.pool_near_limit, node_pools.pool_near_limit_in_period),
    FindingRule("memory_overcommit", nodes.memory_overcommit),
    FindingRule("unusual_runs", check_period=failures.unusual_runs),
    FindingRule("cpu_requests_above_usage", efficiency.unused_cpu, efficiency.unused_cpu_hours),
    FindingRule("memory_requests_above_usage", efficiency.unused_memory, efficiency.unused_memory_hours),
    FindingRule("idle_capacity", check_period=efficiency.idle_capacity),
    FindingRule("idle_gpus", efficiency.idle_gpus, efficiency.idle_gpu_hours),
    FindingRule("spark_leftovers", workloads.spark_leftovers, notice_codes=workloads.LEFTOVER_NOTICES),
    FindingRule("spark_misconfigured", workloads.spark_misconfigured, notice_codes=workloads.SPEC_NOTICES),
    FindingRule("workload_per_run", workloads.workload_per_run, notice_codes=["workload_per_run"]),
    FindingRule("stranded_capacity", nodes.stranded_capacity),
    FindingRule("unused_volumes", volumes.unused_volumes),
    FindingRule("pods_without_requests", workloads.pods_without_requests),
)


def snapshot_findings(
    snapshot: SnapshotReport, out_of_memory: Iterable[tuple[str, str]] = ()
) -> list[Finding]:
    """Return a snapshot's findings, ranked. `out_of_memory` has the workloads that the history saw run out of it."""
    snapshot = _hide_efficiency(
        snapshot, {*out_of_memory, *failures.out_of_memory_workloads(snapshot.failures)}
    )
    findings = (rule.check_snapshot(snapshot) for rule in RULES if rule.check_snapshot)
    return rank_findings(
        replace(finding, cluster=snapshot.cluster, as_of=snapshot.taken_at) for finding in findings if finding
    )


def period_findings(report: PeriodReport, cluster: str, snapshot: SnapshotReport | None) -> list[Finding]:
    """Return one cluster's findings for a period, ranked. Those from its latest `snapshot` state their time."""
    if snapshot and not is_near_period(snapshot.taken_at, report):
        snapshot = None
    rows = (
        *(row for row in report.failures if row.cluster == cluster),
        *(snapshot.failures if snapshot else ()),
    )
    report = _hide_efficiency(report, failures.out_of_memory_workloads(rows))
    findings = []
    for rule in RULES:
        finding = rule.check_period(report, cluster) if rule.check_period else None
        if rule.check_snapshot and snapshot and not finding and (rule.falls_back or not rule.check_period):
            finding = rule.check_snapshot(snapshot)
            finding = finding and _add_time(finding, snapshot.taken_at, report.time_zone)
        findings.append(finding)
    prefix = f"{cluster}: " if len(report.coverage.clusters) > 1 else ""
    return rank_findings(
        replace(finding, cluster=cluster, title=prefix + finding.title) for finding in findings if finding
    )


def rank_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Sort by severity, then put a period's own findings before a snapshot's, then follow `RULES`."""
    severities, codes = get_args(Severity), [rule.code for rule in RULES]

    def rank(finding: Finding) -> tuple[int, bool, int]:
        return severities.index(finding.severity), finding.as_of is not None, codes.index(finding.code)

    return sorted(findings, key=rank)


def notices_not_in_findings(notices: Sequence[Notice], findings: Sequence[Finding]) -> list[Notice]:
    """Drop the notices that a finding repeats. A notice of missing data is always kept."""
    finding_codes = {finding.code for finding in findings}
    repeated = {code for rule in RULES if rule.code in finding_codes for code in rule.notice_codes}
    return [notice for notice in notices if notice.level == "missing" or notice.code not in repeated]


def is_near_period(taken_at: datetime, report: PeriodReport) -> bool:
    """Return whether a snapshot is close enough to a period for its findings to be in that period's report."""
    return report.start <= taken_at <= report.end + _MAX_TIME_AFTER_PERIOD


def _hide_efficiency(report: ReportT, out_of_memory: set[tuple[str, str]]) -> ReportT:
    """Keep every rule from calling a workload oversized if it ran out of memory. Its samples missed its peaks."""
    if not out_of_memory:
        return report
    shown = pack(
        replace(row, cpu_efficiency=None, memory_efficiency=None)
        if (row.namespace, row.workload) in out_of_memory
        else row
        for row in report.workloads
    )
    return replace(report, workloads=shown)


def _add_time(finding: Finding, taken_at: datetime, time_zone: str) -> Finding:
    evidence = f"As of {local_time_text(taken_at, time_zone)}: {finding.evidence}"
    return replace(finding, evidence=evidence, as_of=taken_at)
