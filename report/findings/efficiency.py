"""Findings about capacity that was requested or offered but not used. Unknown real usage gives no finding."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, fsum

from report.formatting import count_text, join_first, number_text, percent_text, singular_or_plural
from report.notices import Finding, Severity
from report.tables.period import PeriodReport, WorkloadUsageRow
from report.tables.resources import sum_of_known
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.pods import WorkloadRow

_LOW_EFFICIENCY = 0.3  # A workload is oversized if it uses less than this share of its requests.
# These two are what the oversized workloads leave unused, as a share of all requests.
_MIN_REPORTED_SHARE = 0.02
_HIGH_SEVERITY_SHARE = 0.1
_MIN_IDLE_GPU_SHARE = 0.25
_HIGH_SEVERITY_IDLE_GPU_SHARE = 0.5


@dataclass(frozen=True)
class _Oversized:
    """A workload that uses far less of one resource than it requests."""

    row: WorkloadRow | WorkloadUsageRow
    efficiency: float
    unused: float


def unused_cpu(snapshot: SnapshotReport) -> Finding | None:
    """Report workloads that use far less CPU than they request."""
    figures = [(row, row.cpu_efficiency, row.cpu_unused_cores) for row in snapshot.workloads]
    return _unused_in_snapshot("CPU", figures, snapshot.totals.size.cpu_request_cores)


def unused_memory(snapshot: SnapshotReport) -> Finding | None:
    """Report workloads that use far less memory than they request."""
    figures = [(row, row.memory_efficiency, row.memory_unused_bytes) for row in snapshot.workloads]
    return _unused_in_snapshot("memory", figures, snapshot.totals.size.memory_request_bytes)


def unused_cpu_hours(report: PeriodReport, cluster: str) -> Finding | None:
    """Report workloads that used far fewer core-hours than they requested."""
    rows = (row for row in report.workloads if row.cluster == cluster)
    figures = [(row, row.cpu_efficiency, row.hours.cpu_core_hours) for row in rows]
    return _unused_in_period("CPU", "core-hours", figures, report)


def unused_memory_hours(report: PeriodReport, cluster: str) -> Finding | None:
    """Report workloads that used far fewer GiB-hours than they requested."""
    rows = (row for row in report.workloads if row.cluster == cluster)
    figures = [(row, row.memory_efficiency, row.hours.memory_gib_hours) for row in rows]
    return _unused_in_period("memory", "GiB-hours", figures, report)


def idle_gpus(snapshot: SnapshotReport) -> Finding | None:
    """Report GPUs that no pod requests. It counts physical devices, and not their slices or replicas."""
    idle_by_pool: Counter[str] = Counter()
    for node in snapshot.accelerators if snapshot.totals.pod_count is not None else ():
        idle_by_pool[node.pool or "(unnamed)"] += max(floor(round(node.count - node.held, 6)), 0)
    idle, allocatable = idle_by_pool.total(), sum(node.count for node in snapshot.accelerators)
    if not idle or idle < allocatable * _MIN_IDLE_GPU_SHARE:
        return None
    pools = [f"{count:,} in {pool}" for pool, count in idle_by_pool.most_common() if count]
    return Finding(
        "idle_gpus",
        f"{idle:,} of {count_text(allocatable, 'GPU')} {singular_or_plural(idle, 'is', 'are')} idle",
        f"No pod requests {singular_or_plural(idle, 'this GPU', 'these GPUs')}: {join_first(pools)}.",
        "If this lasts, let the GPU pool scale down, to zero if it can.",
    )


def idle_gpu_hours(report: PeriodReport, cluster: str) -> Finding | None:
    """Report GPU-hours that no pod requested."""
    hours_by_pool: dict[str, float] = defaultdict(float)
    for row in report.nodes:
        if row.cluster == cluster and row.gpu_allocatable_hours:
            hours_by_pool[row.pool or "(unnamed)"] += row.gpu_allocatable_hours
    allocatable = fsum(hours_by_pool.values())
    idle = allocatable - fsum(row.hours.gpu_hours for row in report.namespaces if row.cluster == cluster)
    was_observed = any(row.observed_hours for row in report.coverage.clusters if row.cluster == cluster)
    if not was_observed or idle < max(allocatable * _MIN_IDLE_GPU_SHARE, 1):
        return None
    pools = sorted(hours_by_pool, key=lambda pool: -hours_by_pool[pool])
    return Finding(
        "idle_gpus",
        f"GPUs were idle {percent_text(idle / allocatable)} of the time",
        f"No pod requested {number_text(idle, 2)} of the {number_text(allocatable, 2)} GPU-hours in "
        f"{singular_or_plural(len(pools), 'pool', 'pools')} {join_first(pools)}.",
        "Let the GPU pool scale down between jobs, to zero if it can, or share the devices.",
        "high" if idle >= allocatable * _HIGH_SEVERITY_IDLE_GPU_SHARE else "medium",
    )


def _unused_in_snapshot(
    resource: str, figures: Sequence[tuple[WorkloadRow, float | None, float | None]], requested: float | None
) -> Finding | None:
    oversized = [
        _Oversized(row, efficiency, unused)
        for row, efficiency, unused in figures
        if unused and efficiency is not None and efficiency < _LOW_EFFICIENCY
    ]
    share = fsum(workload.unused for workload in oversized) / requested if requested else 0
    if share < _MIN_REPORTED_SHARE:
        return None
    extent = f"In this one sample, that leaves {percent_text(share)} of all requests unused."
    action = "Check the peaks in a week's report before lowering the requests."
    return _build_finding(resource, oversized, extent, action, "low")


def _unused_in_period(
    resource: str,
    unit: str,
    figures: Sequence[tuple[WorkloadUsageRow, float | None, float]],
    report: PeriodReport,
) -> Finding | None:
    oversized, costs = [], []
    for row, efficiency, hours in figures:
        if hours and efficiency is not None and efficiency < _LOW_EFFICIENCY:
            oversized.append(_Oversized(row, efficiency, hours * (1 - efficiency)))
            costs.append(row.cost)
    unused = fsum(workload.unused for workload in oversized)
    requested = fsum(hours for _, _, hours in figures)
    if not unused or unused < requested * _MIN_REPORTED_SHARE:
        return None
    extent = (
        f"About {number_text(unused, 0 if unused >= 100 else 1)} {unit} went unused, "
        f"which is {percent_text(unused / requested)} of all that were requested."
    )
    # This is their whole cost and not a saving, because lower requests save money only if nodes then go away.
    if report.cost and (cost := sum_of_known(costs)):
        amount = f"{'' if report.cost.fully_priced else 'at least '}{cost:,.2f} {report.cost.currency}"
        subject = singular_or_plural(len(oversized), "This workload", "These workloads")
        extent += f" {subject} cost {amount} in all."
    action = "Lower the requests towards the peak in workload_usage.csv. Leave a margin, as samples miss short bursts."
    is_large = unused >= requested * _HIGH_SEVERITY_SHARE
    return _build_finding(resource, oversized, extent, action, "high" if is_large else "medium")


def _build_finding(
    resource: str, oversized: Sequence[_Oversized], extent: str, action: str, severity: Severity
) -> Finding:
    names = [
        f"{workload.row.namespace}/{workload.row.workload} ({percent_text(workload.efficiency)})"
        for workload in sorted(oversized, key=lambda workload: -workload.unused)
    ]
    return Finding(
        f"{resource.lower()}_requests_above_usage",
        f"{count_text(len(names), 'workload')} used under {percent_text(_LOW_EFFICIENCY)} of the {resource} "
        f"{singular_or_plural(len(names), 'it', 'they')} requested",
        f"This applies to {join_first(names, 2)}. {extent}",
        action,
        severity,
    )
