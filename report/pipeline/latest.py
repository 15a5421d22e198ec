"""Publish `latest/`, the report of each cluster's latest snapshot."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from report.accounting.periods import DAY, HOUR, Period, as_datetime, as_seconds
from report.findings import rank_findings, snapshot_findings
from report.findings.failures import out_of_memory_workloads
from report.history.clusters import MAX_AHEAD, Cluster, all_clusters, rewind_hint
from report.history.db.database import Database
from report.history.latest_cache import load_latest
from report.history.metadata import read_metadata
from report.history.read import quality
from report.history.read.cost_rate import read_cost_rates
from report.history.read.outcomes import read_failures
from report.history.read.trends import read_recent_runs, read_trend
from report.history.read.unmatched import unmatched_setting_notices
from report.logs import log_notices
from report.notices import Finding, Notice
from report.pipeline.plan import FleetOptions, ReportOptions
from report.pipeline.publish import last_period_totals
from report.pipeline.store import StoreResult
from report.render.files import render_latest_files
from report.render.fleet import FleetFiles, cluster_folder
from report.tables.cost_rate import CostRateRow
from report.tables.fleet import (
    ClusterStatus,
    FleetReport,
    Status,
    deduplicate_admiralty,
    mark_missing_kinds,
    sum_totals,
)
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.totals import SnapshotTotals
from report.tables.trends import PeriodTotal, RecentHistory

_PAGE = "latest/index.html"
_TREND_SECONDS = 7 * DAY


@dataclass(frozen=True, kw_only=True)
class LatestReport:
    """What was published. It has no page if a repeated run cannot read the stored snapshot."""

    page: str | None = None
    totals: SnapshotTotals | None = None
    fleet: FleetReport | None = None
    outages: Sequence[Notice] = ()  # One for each cluster of a fleet that has no current snapshot.


def publish_latest(
    history: Database,
    stored: StoreResult,
    options: ReportOptions,
    fleet: FleetOptions | None = None,
    cost_warnings: Sequence[Notice] = (),
) -> LatestReport:
    """Publish a single cluster straight into `latest/`, or a fleet with a folder for each cluster."""
    if fleet:
        return _publish_fleet(history, stored, options, fleet, cost_warnings)
    if stored.report is None:
        return LatestReport()
    [cluster] = (snapshot.cluster for snapshot in stored.snapshots.values())
    periods = last_period_totals(history, options, cluster.last_at)
    warnings, recent = _read_recent_history(history, cluster, options, periods)
    files = render_latest_files(stored.report, history_notices=[*warnings, *cost_warnings], recent=recent)
    options.storage.publish("latest", files)
    return LatestReport(page=options.storage.address(_PAGE), totals=stored.report.totals)


def _publish_fleet(
    history: Database,
    stored: StoreResult,
    options: ReportOptions,
    fleet: FleetOptions,
    cost_warnings: Sequence[Notice],
) -> LatestReport:
    """Publish one cluster at a time, to save memory. The fleet's page comes last, so that its links work."""
    with history.read_transaction() as connection:
        zone = read_metadata(connection, time_zone=options.time_zone).zone
        clusters = {cluster.name: cluster for cluster in all_clusters(connection)}
    active = [cluster for cluster in clusters.values() if not cluster.retired]
    now = _fleet_time(active, stored, fleet)
    periods = last_period_totals(history, options, now)
    files = FleetFiles()
    snapshots: list[SnapshotReport] = []
    notices: list[Notice] = []
    findings: list[Finding] = []
    cost_rates: list[CostRateRow] = []

    def publish_cluster(name: str, cluster: Cluster | None) -> ClusterStatus:
        with history.read_transaction() as connection:
            snapshot = load_latest(connection, cluster.id) if cluster else None
        status = _cluster_status(name, cluster, snapshot, stored, fleet, now)
        if cluster is None or snapshot is None:
            return status
        linked_periods = periods if status.is_current else []
        warnings, recent = _read_recent_history(history, cluster, options, linked_periods)
        outage = [] if status.is_current else [status.outage]
        cluster_files = render_latest_files(
            snapshot, history_notices=[*outage, *warnings], recent=recent, in_fleet=True
        )
        options.storage.publish(f"latest/{status.folder}", cluster_files)
        if status.is_current:
            notices.extend(_prefixed(name, notice) for notice in (*snapshot.notices, *warnings))
            findings.extend(
                replace(finding, title=f"{name}: {finding.title}")
                for finding in snapshot_findings(snapshot, recent.out_of_memory)
            )
            cost_rates.extend(recent.cost_rates)
            snapshots.append(files.add(snapshot))
        return status

    names = sorted({*fleet.listed, *(cluster.name for cluster in active)})
    statuses = [publish_cluster(name, clusters.get(name)) for name in names]
    outages = [status.outage for status in statuses if not status.is_current]
    log_notices(outages)
    snapshots = deduplicate_admiralty(snapshots)
    statuses, missing_kinds = mark_missing_kinds(statuses, snapshots)
    report = FleetReport(
        as_of=as_datetime(now),
        time_zone=zone.key,
        statuses=statuses,
        snapshots=snapshots,
        totals=sum_totals([snapshot.totals for snapshot in snapshots]),
        findings=rank_findings(findings),
        cost_rates=cost_rates,
        notices=[*outages, *missing_kinds, *cost_warnings, *notices],
    )
    options.storage.publish("latest", files.finish(report, periods))
    return LatestReport(
        page=options.storage.address(_PAGE), totals=report.totals, fleet=report, outages=outages
    )


def _prefixed(name: str, notice: Notice) -> Notice:
    return replace(notice, message=f"{name}: {notice.message.removeprefix(f'{name}: ')}")


def _read_recent_history(
    history: Database, cluster: Cluster, options: ReportOptions, periods: list[PeriodTotal]
) -> tuple[list[Notice], RecentHistory]:
    """Return the warnings about a cluster's last day, and the figures for its page's charts."""
    now = cluster.last_at
    with history.read_transaction() as connection:
        warnings = [
            *quality.vanished_run_notices(connection, cluster, now - DAY, now + 1),
            *quality.sparse_snapshot_notices(connection, cluster, options.interval_seconds),
            *unmatched_setting_notices(connection, [cluster], now, now + 1),
        ]
        start = max(now - _TREND_SECONDS, min(cluster.first_at, now - HOUR))
        trend = read_trend(connection, cluster, Period("range", start, now, read_metadata(connection).zone))
        runs = read_recent_runs(connection, cluster, now - DAY)
        out_of_memory = out_of_memory_workloads(read_failures(connection, cluster, now - DAY, now + 1))
        cost_rates, price_warnings = read_cost_rates(connection, cluster)
    warnings += price_warnings
    log_notices(warnings)
    return warnings, RecentHistory(
        trend=trend, runs=runs, periods=periods, cost_rates=cost_rates, out_of_memory=out_of_memory
    )


def _fleet_time(clusters: Sequence[Cluster], stored: StoreResult, fleet: FleetOptions) -> int:
    """Return the time against which the age of each snapshot is judged."""
    clock = int(time.time())
    if fleet.as_of:
        return as_seconds(fleet.as_of)
    if stored.live:
        return min((stored.snapshots[name].taken_at for name in stored.live), key=lambda at: abs(clock - at))
    # Beside a live cluster that failed, an old dump's date would make that cluster's old snapshot look new.
    if stored.snapshots and fleet.only_dumps:
        times = (cluster.last_at for cluster in clusters if not cluster.is_ahead)
        return max(times, default=clock)
    return clock


def _cluster_status(
    name: str,
    cluster: Cluster | None,
    snapshot: SnapshotReport | None,
    stored: StoreResult,
    fleet: FleetOptions,
    now: int,
) -> ClusterStatus:
    taken_at = snapshot.taken_at if snapshot else as_datetime(cluster.last_at) if cluster else None
    # A cluster that has just answered is judged by its own clock.
    cluster_now = stored.snapshots[name].taken_at if name in stored.live else now
    age = None
    if taken_at and not (cluster and cluster.is_ahead):
        is_in_future = not fleet.as_of and as_seconds(taken_at) > cluster_now + MAX_AHEAD
        age = None if is_in_future else max(now - as_seconds(taken_at), 0)

    status: Status = "stale"
    cause = None
    if name in stored.failures:
        status, cause = "failed", stored.failures[name]
    elif cluster is None:
        cause = "Start the job that takes its snapshots, or take it out of `clusters`."
    elif cluster.retired:
        cause = "It is retired, so take it out of `clusters`."
    elif snapshot is None:
        cause = (
            "It was rewound and awaits its next snapshot, or another release stored it in a form that this one "
            "cannot show. Upgrade all jobs together."
        )
    elif age is None:
        cause = f"No real snapshot can be stored until that time. {rewind_hint(cluster)}"
    elif name not in stored.live and age > fleet.stale_after_seconds:
        cause = (
            f"Fix its job or dump or, if it is gone, run: kube-census retire --cluster {shlex.quote(name)}"
        )
    else:
        status = "complete" if snapshot.complete else "partial"
    folder = cluster_folder(name) if snapshot else None
    return ClusterStatus(
        cluster=name, status=status, taken_at=taken_at, age_seconds=age, folder=folder, cause=cause
    )
