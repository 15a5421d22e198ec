"""Read a period's report from the stored history. `report.tables.period` builds its tables from what is read."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from report.accounting.periods import Period, as_datetime
from report.history.billing_config import read_team_rules
from report.history.changes import changes_after, last_change_id
from report.history.clusters import Cluster, clusters_in_period, describe_future_snapshot, is_period_final
from report.history.invoices import invoice_notices
from report.history.metadata import SIMULATED_NOTICE, read_metadata
from report.history.node_pools import read_pool_peaks
from report.history.read import quality
from report.history.read.advice import ClusterAdvice, read_advice
from report.history.read.bill import read_billed_period
from report.history.read.costs import PrunedError, find_sources, read_cluster_usage, read_usage_details
from report.history.read.outcomes import read_failures
from report.history.read.runs import read_applications
from report.history.read.unmatched import unmatched_setting_notices
from report.notices import Notice
from report.tables.advice import rank_by_saving
from report.tables.packed import pack
from report.tables.period import Basis, NodePoolPeakRow, PeriodReport, PeriodRow
from report.tables.period.build import build_period_report
from report.tables.period.cost_allocation import ClusterUsage, CostAllocation
from report.tables.period.reconciliation import bill_notices, build_reconciliation_rows


def read_period_report(connection: Connection, clusters: Sequence[Cluster], period: Period) -> PeriodReport:
    """Read the report of those clusters that have a part in the period, without its trends and findings."""
    members = clusters_in_period(clusters, period)
    final = is_period_final(clusters, period)
    previous = _read_previous_usage(connection, clusters, period.previous)
    start, end = as_datetime(period.start), as_datetime(period.end)
    allocations, applications, failures = [], [], []
    reconciliation = []
    node_pools: list[NodePoolPeakRow] = []
    advice: list[ClusterAdvice] = []
    cluster_notices: list[Notice] = []
    for cluster in members:
        sources = find_sources(connection, cluster, period)
        usage = read_cluster_usage(connection, sources, with_runs=True)
        details = read_usage_details(connection, sources, usage)
        head = PeriodRow(period_start=start, period_end=end, final=final, cluster=cluster.name)
        allocations.append(CostAllocation(head, usage, details, previous.get(cluster.name)))
        applications += read_applications(connection, sources, allocations[-1], period.zone)
        failures += read_failures(connection, cluster, period.start, period.end, final=final)
        if billed := read_billed_period(connection, cluster, period):
            reconciliation += build_reconciliation_rows(allocations[-1], billed)
            cluster_notices += bill_notices(cluster.name, billed)
        peaks = read_pool_peaks(connection, cluster.id, period.start, period.end)
        node_pools += (NodePoolPeakRow(**asdict(head), peak=peak) for peak in peaks)
        has_nodes = any(node.basis for node in usage.nodes.values())  # A virtual or stopped node has none.
        cluster_notices += invoice_notices(connection, cluster, period, has_nodes=has_nodes)
        advice.append(read_advice(connection, cluster, period, usage))
        cluster_notices += quality.cluster_notices(connection, cluster, period, runs_from=sources.runs_from)

    metadata = read_metadata(connection)
    report = build_period_report(
        period,
        allocations,
        previous,
        final=final,
        history_id=metadata.history_id,
        coverage=quality.read_coverage(connection, members, period),
        snapshots=list(quality.read_last_snapshots(connection, members, period)),
    )
    notices = [SIMULATED_NOTICE] if metadata.simulated else []
    notices += [
        Notice("missing", "future_snapshot", describe_future_snapshot(cluster))
        for cluster in clusters
        if cluster.is_ahead and cluster.first_at < period.end
    ]
    notices += quality.coverage_notices(report, period, compared=bool(previous))
    notices += cluster_notices
    notices += unmatched_setting_notices(connection, members, period.start, period.end)
    notices += quality.stopped_cluster_notices(members, period)
    return replace(
        report,
        notices=notices + report.notices,
        applications=applications,
        failures=failures,
        recommendations=rank_by_saving(row for part in advice for row in part.recommendations),
        pool_advice=[row for part in advice for row in part.pools],
        request_changes=[row for part in advice for row in part.changes],
        request_costs=pack(row for part in advice for row in part.request_costs),
        reconciliation=reconciliation,
        node_pools=node_pools,
        basis=_read_basis(connection, members, period),
    )


def _read_basis(connection: Connection, members: Sequence[Cluster], period: Period) -> Basis:
    ids = {cluster.id for cluster in members}
    return Basis(
        change_id=last_change_id(connection),
        reasons={
            key: change.reason
            for key, change in changes_after(connection, 0).items()
            if change.cluster_id in ids and change.overlaps(period)
        },
        team_rules={cluster.name: read_team_rules(connection, cluster.id) for cluster in members},
        pods_kept_from={cluster.name: cluster.lifetimes_kept_from for cluster in members},
    )


def _read_previous_usage(
    connection: Connection, clusters: Sequence[Cluster], period: Period
) -> dict[str, ClusterUsage]:
    """Read the clusters whose history covers some of that period. Return none if any of it was pruned."""
    usages = {}
    for cluster in clusters_in_period(clusters, period):
        first, last = cluster.first_whole_at, cluster.last_whole_at
        if first is not None and last is not None and first < period.end and last > max(period.start, first):
            try:
                sources = find_sources(connection, cluster, period)
            except PrunedError:
                return {}
            usages[cluster.name] = read_cluster_usage(connection, sources, with_runs=False)
    return usages
