"""All findings of a report, the most pressing first.

What is worth acting on, ranked. Pure: every rule reads the report's own rows.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import get_args

from msgspec.structs import replace

from report.findings import efficiency, nodes, workloads
from report.formatting import local_time_text
from report.notices import Finding, Notice, Severity
from report.tables.period import PeriodReport
from report.tables.snapshot import SnapshotReport

# Long enough for the final edition, which comes 48 hours after the end.
NEAR = timedelta(days=3)

# Among equals in severity: what stops work, then what wastes capacity.
_ORDER = (
    "sick_nodes",
    "long_pending",
    "quota_nearly_full",
    "memory_overcommit",
    "cpu_requests_above_usage",
    "memory_requests_above_usage",
    "idle_gpus",
    "spark_leftovers",
    "spark_misconfigured",
    "stranded_capacity",
    "pods_without_requests",
)
_STATE_RULES = (
    nodes.sick_nodes,
    nodes.memory_overcommit,
    nodes.stranded_capacity,
    workloads.quota_nearly_full,
    workloads.long_pending,
    workloads.pods_without_requests,
    workloads.spark_leftovers,
    workloads.spark_misconfigured,
)
# A period's own figures tell these better.
_MOMENT_RULES = (nodes.idle_gpus, efficiency.requests_above_usage_now)
_TOLD_NOTICES = {
    "long_pending": ("long_pending",),
    "spark_leftovers": tuple(f"spark_{code}" for code in workloads.LEFTOVER_PROBLEMS),
    "spark_misconfigured": tuple(f"spark_{code}" for code in workloads.SPEC_PROBLEMS),
}


def snapshot_findings(present: SnapshotReport) -> list[Finding]:
    return rank_findings(
        replace(found, cluster=present.cluster, as_of=present.taken_at)
        for rule in (*_STATE_RULES, *_MOMENT_RULES)
        for found in rule(present)
    )


def period_findings(usage: PeriodReport, cluster: str, present: SnapshotReport | None) -> list[Finding]:
    """One cluster's. Those of its newest snapshot say their time in the evidence, wherever that is shown."""
    found = [*efficiency.requests_above_usage(usage, cluster), *efficiency.idle_gpu_hours(usage, cluster)]
    if present and is_near(present.taken_at, usage):
        when = f"As of {local_time_text(present.taken_at, usage.time_zone)}"
        found += [
            replace(finding, evidence=f"{when}: {finding.evidence}", as_of=present.taken_at)
            for rule in _STATE_RULES
            for finding in rule(present)
        ]
    prefix = f"{cluster}: " if len(usage.coverage.clusters) > 1 else ""
    return rank_findings(replace(finding, cluster=cluster, title=prefix + finding.title) for finding in found)


def rank_findings(findings: Iterable[Finding]) -> list[Finding]:
    """In a period's report, what held for the whole period comes before what one snapshot saw."""
    severities = get_args(Severity)
    return sorted(
        findings,
        key=lambda found: (
            severities.index(found.severity),
            found.as_of is not None,
            _ORDER.index(found.code),
        ),
    )


def notices_not_in_findings(notices: Sequence[Notice], findings: Sequence[Finding]) -> list[Notice]:
    told = {code for finding in findings for code in _TOLD_NOTICES.get(finding.code, ())}
    return [notice for notice in notices if notice.level == "missing" or notice.code not in told]


def is_near(taken_at: datetime, usage: PeriodReport) -> bool:
    return usage.start <= taken_at <= usage.end + NEAR
