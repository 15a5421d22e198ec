"""Find what is worth acting on in a report, and rank it. Every rule is a pure function of the report's rows.

To add a finding, write a function that returns `Finding | None` in a module of this package, and add one line to
`RULES`. The tests then ask for a case that triggers it and for a row in docs/report.md.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import get_args

from msgspec.structs import replace

from report.findings import efficiency, nodes, workloads
from report.formatting import local_time_text
from report.notices import Finding, Notice, Severity
from report.tables.period import PeriodReport
from report.tables.snapshot import SnapshotReport

# This is long enough for the final version of a report, which comes 48 hours after its period ends.
_MAX_TIME_AFTER_PERIOD = timedelta(days=3)


@dataclass(frozen=True)
class FindingRule:
    """How one kind of finding is detected.

    A period's report uses `check_period` if the rule has one, and otherwise `check_snapshot` on the latest snapshot.
    `notice_codes` are the notices that say the same as the finding, and that the page therefore leaves out.
    """

    code: str
    check_snapshot: Callable[[SnapshotReport], Finding | None] | None = None
    check_period: Callable[[PeriodReport, str], Finding | None] | None = None
    notice_codes: Sequence[str] = ()


# Findings of equal severity are ranked in this order: first what stops work, then what wastes capacity.
RULES = (
    FindingRule("sick_nodes", nodes.sick_nodes),
    FindingRule("long_pending", workloads.long_pending, notice_codes=["long_pending"]),
    FindingRule("quota_nearly_full", workloads.quota_nearly_full),
    FindingRule("memory_overcommit", nodes.memory_overcommit),
    FindingRule("cpu_requests_above_usage", efficiency.unused_cpu, efficiency.unused_cpu_hours),
    FindingRule("memory_requests_above_usage", efficiency.unused_memory, efficiency.unused_memory_hours),
    FindingRule("idle_gpus", efficiency.idle_gpus, efficiency.idle_gpu_hours),
    FindingRule("spark_leftovers", workloads.spark_leftovers, notice_codes=workloads.LEFTOVER_NOTICES),
    FindingRule("spark_misconfigured", workloads.spark_misconfigured, notice_codes=workloads.SPEC_NOTICES),
    FindingRule("stranded_capacity", nodes.stranded_capacity),
    FindingRule("pods_without_requests", workloads.pods_without_requests),
)


def snapshot_findings(snapshot: SnapshotReport) -> list[Finding]:
    """Return a snapshot's findings, ranked."""
    findings = (rule.check_snapshot(snapshot) for rule in RULES if rule.check_snapshot)
    return rank_findings(
        replace(finding, cluster=snapshot.cluster, as_of=snapshot.taken_at) for finding in findings if finding
    )


def period_findings(report: PeriodReport, cluster: str, snapshot: SnapshotReport | None) -> list[Finding]:
    """Return one cluster's findings for a period, ranked. Those from its latest `snapshot` state their time."""
    findings = []
    for rule in RULES:
        if rule.check_period:
            findings.append(rule.check_period(report, cluster))
        elif rule.check_snapshot and snapshot and is_near_period(snapshot.taken_at, report):
            finding = rule.check_snapshot(snapshot)
            findings.append(finding and _add_time(finding, snapshot.taken_at, report.time_zone))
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


def _add_time(finding: Finding, taken_at: datetime, time_zone: str) -> Finding:
    evidence = f"As of {local_time_text(taken_at, time_zone)}: {finding.evidence}"
    return replace(finding, evidence=evidence, as_of=taken_at)
