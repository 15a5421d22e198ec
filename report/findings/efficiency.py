"""Findings about what was held or offered and not used. Where usage is unknown, nothing is claimed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import fsum

from report.findings.nodes import IDLE_GPUS
from report.formatting import count_text, first_of, number_text, percent_text, verb
from report.notices import Finding, Severity
from report.tables.period import PeriodReport
from report.tables.resources import sum_of_known
from report.tables.snapshot import SnapshotReport

FAR_BELOW = 0.3  # Used, of requested.
MIN_REPORTED_SHARE = 0.02  # Unused by such workloads, of all that was requested.
LARGE = 0.1
MOSTLY_IDLE = 0.5


@dataclass(frozen=True, kw_only=True)
class _Slack:
    name: str
    efficiency: float
    unused: float
    cost: float | None = None


def requests_above_usage(usage: PeriodReport, cluster: str) -> Iterator[Finding]:
    """One finding for CPU and one for memory, since they are mended apart."""
    rows = [row for row in usage.workloads if row.cluster == cluster]
    for resource, column, unit in (
        ("CPU", "cpu_core_hours", "core-hours"),
        ("memory", "memory_gib_hours", "GiB-hours"),
    ):
        slack = [
            _Slack(
                name=f"{row.namespace}/{row.workload}",
                efficiency=efficiency,
                unused=getattr(row.hours, column) * (1 - efficiency),
                cost=row.cost,
            )
            for row in rows
            if (efficiency := getattr(row, f"{resource.lower()}_efficiency")) is not None
            if efficiency < FAR_BELOW and getattr(row.hours, column)
        ]
        unused, requested = (
            fsum(found.unused for found in slack),
            fsum(getattr(row.hours, column) for row in rows),
        )
        if not unused or unused < requested * MIN_REPORTED_SHARE:
            continue
        yield _oversized(
            resource,
            slack,
            f"About {number_text(unused, 0 if unused >= 100 else 1)} {unit} went unused, "
            f"{percent_text(unused / requested)} of all requested.{_bill(slack, usage)}",
            "Lower the requests towards the peak in workload_usage.csv, with a margin: samples miss short bursts.",
            "high" if unused >= requested * LARGE else "medium",
        )


def _bill(slack: Sequence[_Slack], usage: PeriodReport) -> str:
    """Their whole cost. What lower requests would save depends on whether nodes then go, so it is not told."""
    cost = sum_of_known(found.cost for found in slack)
    if not cost or not usage.cost:
        return ""
    amount = f"{'' if usage.cost.fully_priced else 'at least '}{cost:,.2f} {usage.cost.currency}"
    return f" {verb(len(slack), 'It', 'They')} cost {amount} in all."


def requests_above_usage_now(present: SnapshotReport) -> Iterator[Finding]:
    size = present.totals.size
    for resource, column, requested in (
        ("CPU", "cpu_unused_cores", size.cpu_request_cores),
        ("memory", "memory_unused_bytes", size.memory_request_bytes),
    ):
        slack = [
            _Slack(name=f"{row.namespace}/{row.workload}", efficiency=efficiency, unused=unused)
            for row in present.workloads
            if (efficiency := getattr(row, f"{resource.lower()}_efficiency")) is not None
            if efficiency < FAR_BELOW and (unused := getattr(row, column))
        ]
        share = fsum(found.unused for found in slack) / requested if requested else 0
        if share >= MIN_REPORTED_SHARE:
            yield _oversized(
                resource,
                slack,
                f"At this one reading, that leaves {percent_text(share)} of all requests unused.",
                "Check the peaks in a week's report before lowering the requests.",
                "low",
            )


def _oversized(
    resource: str, slack: Sequence[_Slack], extent: str, action: str, severity: Severity
) -> Finding:
    largest = sorted(slack, key=lambda found: -found.unused)
    names = first_of([f"{found.name} ({percent_text(found.efficiency)})" for found in largest], 2)
    return Finding(
        f"{resource.lower()}_requests_above_usage",
        f"{count_text(len(slack), 'workload')} used under {percent_text(FAR_BELOW)} of the {resource} "
        f"{verb(len(slack), 'it', 'they')} requested",
        f"{names}. {extent}",
        action,
        severity,
    )


def idle_gpu_hours(usage: PeriodReport, cluster: str) -> Iterator[Finding]:
    pools: dict[str, float] = defaultdict(float)
    for row in usage.nodes:
        if row.cluster == cluster and row.gpu_allocatable_hours:
            pools[row.pool or "(unnamed)"] += row.gpu_allocatable_hours
    observed = any(found.cluster == cluster and found.observed_hours for found in usage.coverage.clusters)
    offered = fsum(pools.values())
    idle = offered - fsum(row.hours.gpu_hours for row in usage.namespaces if row.cluster == cluster)
    if observed and idle >= max(offered * IDLE_GPUS, 1):
        names = first_of(sorted(pools, key=lambda pool: -pools[pool]))
        yield Finding(
            "idle_gpus",
            f"GPUs stood idle {percent_text(idle / offered)} of the time",
            f"No pod requested {number_text(idle, 2)} of the {number_text(offered, 2)} GPU-hours in "
            f"{verb(len(pools), 'pool', 'pools')} {names}.",
            "Let the GPU pool scale down between jobs, to zero if it can, or share the devices.",
            "high" if idle >= offered * MOSTLY_IDLE else "medium",
        )
