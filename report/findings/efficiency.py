"""Findings about capacity that was requested or offered but not used. Unknown real usage gives no finding."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from math import floor, fsum
from operator import attrgetter
from typing import NamedTuple, TypeGuard

from report.formatting import count_text, join_first, number_text, percent_text, singular_or_plural
from report.notices import Finding, Severity, list_subjects
from report.tables.advice import RequestCosts
from report.tables.packed import pack, pack_mapping
from report.tables.period import PeriodReport, Statement, WorkloadUsageRow
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.pods import WorkloadRow

_LOW_EFFICIENCY = 0.3  # A workload is oversized if it uses less than this share of its requests.
# These two are what the oversized workloads leave unused, as a share of all requests.
_MIN_REPORTED_SHARE = 0.02
_HIGH_SEVERITY_SHARE = 0.1
_MIN_IDLE_COST_SHARE = 0.25
_HIGH_SEVERITY_IDLE_COST_SHARE = 0.5
_MIN_IDLE_GPU_SHARE = 0.25
_HIGH_SEVERITY_IDLE_GPU_SHARE = 0.5

_identify = attrgetter("cluster", "team", "namespace", "workload_kind", "workload")


class _Oversized(NamedTuple):
    """A workload that uses far less of one resource than it requests."""

    identity: tuple[str, ...]  # It comes from `_identify`.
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
    figures = ((row, row.cpu_efficiency, row.hours.cpu_core_hours) for row in rows)
    return _unused_in_period("CPU", "core-hours", figures, report)


def unused_memory_hours(report: PeriodReport, cluster: str) -> Finding | None:
    """Report workloads that used far fewer GiB-hours than they requested."""
    rows = (row for row in report.workloads if row.cluster == cluster)
    figures = ((row, row.memory_efficiency, row.hours.memory_gib_hours) for row in rows)
    return _unused_in_period("memory", "GiB-hours", figures, report)


def idle_capacity(report: PeriodReport, cluster: str) -> Finding | None:
    """Report a large cost of node capacity that no pod requested."""
    pools = [row for row in report.pool_advice if row.cluster == cluster]
    idle, cost = fsum(row.idle_cost or 0 for row in pools), fsum(row.cost or 0 for row in pools)
    if not report.cost or not idle or idle < cost * _MIN_IDLE_COST_SHARE:
        return None
    pools.sort(key=lambda row: -(row.idle_cost or 0))
    names = [f"{row.pool or '(unnamed)'} ({row.idle_cost:,.2f})" for row in pools if row.idle_cost]
    evidence = (
        f"Capacity that no pod requested cost {_money_text(idle, report.cost)}, in {join_first(names)}."
    )
    if saving := fsum(row.monthly_node_saving or 0 for row in pools):
        evidence += (
            f" Nodes that were not needed even at the peak cost {_money_text(saving, report.cost)} a month."
        )
    return Finding(
        "idle_capacity",
        f"{percent_text(idle / cost)} of the nodes' cost was idle",
        evidence,
        "See pool_advice.csv for how few nodes each pool needs, and for cheaper shapes.",
        "low" if not saving else "high" if idle >= cost * _HIGH_SEVERITY_IDLE_COST_SHARE else "medium",
    )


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
    advised = (
        row for row in report.pool_advice if row.cluster == cluster and (row.pool or "(unnamed)") in pools
    )
    cost = fsum(row.idle_cost or 0 for row in advised)
    priced = f" Idle capacity there cost {_money_text(cost, report.cost)}." if report.cost and cost else ""
    return Finding(
        "idle_gpus",
        f"GPUs were idle {percent_text(idle / allocatable)} of the time",
        f"No pod requested {number_text(idle, 2)} of the {number_text(allocatable, 2)} GPU-hours in "
        f"{singular_or_plural(len(pools), 'pool', 'pools')} {join_first(pools)}.{priced}",
        "Let the GPU pool scale down between jobs, to zero if it can, or share the devices.",
        "high" if idle >= allocatable * _HIGH_SEVERITY_IDLE_GPU_SHARE else "medium",
    )


def oversized_request_costs(report: PeriodReport) -> list[RequestCosts]:
    """Return those of the report's `request_costs` that a finding about unused requests can need."""
    oversized = pack_mapping(
        (_identify(row), True)
        for row in report.workloads
        if _is_low(row.cpu_efficiency) or _is_low(row.memory_efficiency)
    )
    return [costs for costs in report.request_costs if oversized.get(_identify(costs))]


def _is_low(efficiency: float | None) -> TypeGuard[float]:
    return efficiency is not None and efficiency < _LOW_EFFICIENCY


def _unused_in_snapshot(
    resource: str, figures: Sequence[tuple[WorkloadRow, float | None, float | None]], requested: float | None
) -> Finding | None:
    oversized = [
        _Oversized(_identify(row), efficiency, unused)
        for row, efficiency, unused in figures
        if unused and _is_low(efficiency)
    ]
    share = fsum(workload.unused for workload in oversized) / requested if requested else 0
    if share < _MIN_REPORTED_SHARE:
        return None
    extent = f"In this one sample, that leaves {percent_text(share)} of all requests unused."
    action = "Do not size from one sample. Run kube-census recommend for new requests from the history."
    return _build_finding(resource, oversized, extent, action, "low")


def _unused_in_period(
    resource: str,
    unit: str,
    figures: Iterable[tuple[WorkloadUsageRow, float | None, float]],
    report: PeriodReport,
) -> Finding | None:
    requested = 0.0

    def find_oversized() -> Iterator[_Oversized]:
        nonlocal requested
        for row, efficiency, hours in figures:
            requested += hours
            if hours and _is_low(efficiency):
                yield _Oversized(_identify(row), efficiency, hours * (1 - efficiency))

    oversized = pack(find_oversized())
    unused = fsum(workload.unused for workload in oversized)
    if not unused or unused < requested * _MIN_REPORTED_SHARE:
        return None
    extent = (
        f"About {number_text(unused, 0 if unused >= 100 else 1)} {unit} went unused, "
        f"which is {percent_text(unused / requested)} of all that were requested."
    )
    if report.cost and (cost := _wasted_cost(resource, oversized, report)):
        extent += f" The unused part cost {_money_text(cost, report.cost)}."
    action = (
        "Apply the requests in recommendations.csv. For patches, run kube-census recommend --format yaml."
    )
    is_large = unused >= requested * _HIGH_SEVERITY_SHARE
    return _build_finding(resource, oversized, extent, action, "high" if is_large else "medium")


def _wasted_cost(resource: str, oversized: Sequence[_Oversized], report: PeriodReport) -> float:
    """Return what the unused share of these workloads' requests for `CPU` or `memory` cost."""
    unused_shares = pack_mapping((workload.identity, 1 - workload.efficiency) for workload in oversized)
    return fsum(
        (costs.cpu if resource == "CPU" else costs.memory) * unused_shares.get(_identify(costs), 0)
        for costs in report.request_costs
    )


def _money_text(amount: float, statement: Statement) -> str:
    return f"{'' if statement.fully_priced else 'at least '}{amount:,.2f} {statement.currency}"


def _build_finding(
    resource: str, oversized: Sequence[_Oversized], extent: str, action: str, severity: Severity
) -> Finding:
    count, worst = len(oversized), nlargest(2, oversized, key=attrgetter("unused"))
    names = [
        f"{namespace}/{workload} ({percent_text(efficiency)})"
        for (*_, namespace, _, workload), efficiency, _ in worst
    ]
    return Finding(
        f"{resource.lower()}_requests_above_usage",
        f"{count_text(count, 'workload')} used under {percent_text(_LOW_EFFICIENCY)} of the {resource} "
        f"{singular_or_plural(count, 'it', 'they')} requested",
        f"This applies to {join_first(names, 2, total=count)}. {extent}",
        action,
        severity,
        subjects=list_subjects(workload.identity[1:] for workload in oversized),
    )
