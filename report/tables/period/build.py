"""Build a period's report, and its usage rows by namespace, workload, Spark run and node class."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import Any

from report.accounting.lifetimes import OPEN
from report.accounting.periods import Period, as_datetime
from report.accounting.quantity import MIB
from report.tables.packed import fold_by, pack, pack_sorted
from report.tables.period import (
    Change,
    Coverage,
    Hours,
    NamespaceUsageRow,
    NodeUsageRow,
    PeriodReport,
    RunUsageRow,
    SnapshotRow,
    VolumeUsageRow,
    WorkloadUsageRow,
    chargeback,
    cost_notes,
    total_hours,
)
from report.tables.period.changes import explain_changes, length_ratio
from report.tables.period.cost_allocation import (
    ClusterUsage,
    CostAllocation,
    UsageSamples,
    efficiency_cells,
    main_team,
)
from report.tables.period.rows import wasted_cells
from report.tables.runs import NO_OUTCOME
from report.workloads.spark.states import FAILURES, SUCCESSES

_NO_HOURS = Hours()
_WORKLOAD_ORDER = attrgetter("cluster", "namespace", "workload_kind", "workload", "team")


def build_period_report(
    period: Period,
    allocations: Sequence[CostAllocation],
    previous: Mapping[str, ClusterUsage],
    *,
    final: bool,
    history_id: str,
    coverage: Coverage,
    snapshots: list[SnapshotRow],
) -> PeriodReport:
    """Build every table from the clusters' allocations. `previous` is the period before, by cluster name."""
    usages = [allocation.usage for allocation in allocations]
    namespaces = [row for allocation in allocations for row in _namespace_rows(allocation)]
    has_history = bool(namespaces) or any(cluster.observed_hours for cluster in coverage.clusters)
    totals = total_hours(row.hours for row in namespaces) if has_history else None
    previous_hours = (direct.hours for usage in previous.values() for direct in usage.accounts.values())
    current_names = {usage.cluster for usage in usages}
    retired = [usage for name, usage in previous.items() if name not in current_names]
    cost = chargeback.build_statement(allocations, retired)
    return PeriodReport(
        kind=period.kind,
        first_day=period.first_day,
        start=as_datetime(period.start),
        end=as_datetime(period.end),
        time_zone=period.zone.key,
        final=final,
        history_id=history_id,
        coverage=coverage,
        snapshots=snapshots,
        totals=totals,
        change=_compare_hours(totals, total_hours(previous_hours)) if totals and previous else Change(),
        namespaces=namespaces,
        workloads=pack_sorted(chain.from_iterable(map(_workload_rows, allocations)), key=_WORKLOAD_ORDER),
        runs=[row for allocation in allocations for row in _run_rows(allocation)],
        nodes=[row for allocation in allocations for row in _node_rows(allocation)],
        volumes=[row for allocation in allocations for row in _volume_rows(allocation)],
        teams=[row for allocation in allocations for row in chargeback.build_team_rows(allocation)],
        charges=pack(chain.from_iterable(map(chargeback.build_charge_rows, allocations))),
        cost=cost,
        team_days=chargeback.build_team_days(period, usages, cost),
        changes=explain_changes(usages, previous, cost, length_ratio(period.kind, period.first_day)),
        cost_rules=cost_notes.describe_cost_rules(usages),
        unpriced=[row for usage in usages for row in usage.unpriced],
        notices=list(cost_notes.cost_notices(usages)),
    )


def _namespace_rows(allocation: CostAllocation) -> list[NamespaceUsageRow]:
    previous = _hours_by_namespace(allocation.previous) if allocation.previous else {}
    samples = allocation.samples_by(lambda account: account.namespace)
    rows = []
    for name, total in sorted(allocation.totals_by(lambda account: account.namespace).items()):
        cells = allocation.sum_items([total]) | efficiency_cells(samples.get(name))
        cells |= _mean_cells(samples.get(name), allocation.details.measured_snapshots)
        change = (
            _compare_hours(total.hours, previous.get(name, _NO_HOURS)) if allocation.previous else Change()
        )
        rows.append(NamespaceUsageRow(**cells, namespace=name, change=change))
    return rows


def _hours_by_namespace(usage: ClusterUsage) -> dict[str, Hours]:
    folded = fold_by(
        ((account.namespace, direct.hours) for account, direct in usage.accounts.items()),
        itemgetter(0),
        lambda pairs: (pairs[0][0], total_hours(hours for _, hours in pairs)),
    )
    return dict(folded.values())


def _workload_rows(allocation: CostAllocation) -> Iterator[WorkloadUsageRow]:
    for account, items in groupby(allocation.items, key=attrgetter("account")):
        yield WorkloadUsageRow(
            **allocation.sum_items(list(items)),
            **_real_usage_cells(allocation.details.samples.get(account)),
            **account._asdict(),
        )


def _run_rows(allocation: CostAllocation) -> list[RunUsageRow]:
    by_run = allocation.items_by_run
    order = attrgetter("namespace", "workload", "name", "run_id")
    return [
        RunUsageRow(
            **_with_waste(allocation.sum_items(by_run[key]), run.state),
            **_real_usage_cells(allocation.details.run_samples.get(key)),
            namespace=run.namespace,
            workload=run.workload,
            name=run.name,
            run_id=run.run_id,
            state=run.state,
            started_at=as_datetime(run.started_at),
            ended_at=None if run.ended_at == OPEN else as_datetime(run.ended_at),
            team=main_team(by_run[key]),
            attempt=run.attempt,
            retried=bool(run.retried),
            outcome=allocation.details.outcomes.get(key, NO_OUTCOME),
        )
        for key, run in sorted(allocation.details.runs.items(), key=lambda pair: order(pair[1]))
    ]


def _with_waste(cells: dict[str, Any], state: str) -> dict[str, Any]:
    """Add to a run's cells what it wasted, if its state tells whether it failed."""
    if state in FAILURES:
        cells |= wasted_cells(cells["hours"], cells.get("cost"))
    elif state in SUCCESSES:
        cells |= wasted_cells(_NO_HOURS, 0.0 if "currency" in cells else None)
    return cells


def _node_rows(allocation: CostAllocation) -> list[NodeUsageRow]:
    return [
        NodeUsageRow(
            **allocation.cells(allocation.cents.nodes.get(group), node.fully_priced, node.basis),
            **group._asdict(),
            **node.hours._asdict(),
        )
        for group, node in allocation.usage.nodes.items()
    ]


def _volume_rows(allocation: CostAllocation) -> list[VolumeUsageRow]:
    cents = allocation.cents.volumes
    return [
        VolumeUsageRow(
            **allocation.cells(cents.get((account, storage_class)), volume.fully_priced, volume.basis),
            **account._asdict(),
            storage_class=storage_class or None,
            gib_hours=volume.gib_hours,
        )
        for (account, storage_class), volume in allocation.usage.volumes.items()
    ]


def _compare_hours(hours: Hours, previous: Hours) -> Change:
    return Change(
        previous_cpu_core_hours=previous.cpu_core_hours,
        previous_memory_gib_hours=previous.memory_gib_hours,
        previous_gpu_hours=previous.gpu_hours,
        cpu_change_fraction=chargeback.change_fraction(hours.cpu_core_hours, previous.cpu_core_hours),
        memory_change_fraction=chargeback.change_fraction(hours.memory_gib_hours, previous.memory_gib_hours),
        gpu_change_fraction=chargeback.change_fraction(hours.gpu_hours, previous.gpu_hours),
    )


def _mean_cells(samples: UsageSamples | None, snapshot_count: int) -> dict[str, Any]:
    if samples is None or not snapshot_count:
        return {}
    return {
        "mean_cpu_usage_cores": samples.cpu_used / snapshot_count / 1000,
        "mean_memory_usage_bytes": round(samples.memory_used / snapshot_count * MIB),
    }


def _real_usage_cells(samples: UsageSamples | None) -> dict[str, Any]:
    """Return the means, peaks and efficiency over the time in which a workload or run was measured."""
    if samples is None:
        return {}
    cells = _mean_cells(samples, samples.sample_count) | efficiency_cells(samples)
    cells["peak_cpu_usage_cores"] = samples.cpu_peak / 1000
    cells["peak_memory_usage_bytes"] = round(samples.memory_peak * MIB)
    return cells
