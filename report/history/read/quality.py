"""Find out how far a period's history can be trusted: its coverage, and notices about what may be missing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlalchemy import ColumnElement, Connection, exists, func, select

from report.accounting.lifetimes import GAP_INTERVALS
from report.accounting.periods import HOUR, Period, as_datetime
from report.formatting import count_text, duration_text, hours_observed_text, join_names, time_text
from report.history.clusters import Cluster, is_final_for_cluster
from report.history.read.watching import read_watched_hours, watching_notices
from report.history.schema import VANISHED, coverage, pod_lifetimes, runs, snapshots
from report.notices import Notice
from report.tables.period import ClusterCoverage, Coverage, PeriodReport, SnapshotRow

# The thresholds of the warnings.
_MIN_COVERAGE = 0.95
_MIN_VANISHED_RUNS = 3
_MIN_GAPS_IN_A_ROW = 3


def read_coverage(connection: Connection, clusters: Sequence[Cluster], period: Period) -> Coverage:
    """Read how many hours of the period, and of the one before, were observed in each cluster."""
    rows = [
        ClusterCoverage(
            cluster=cluster.name,
            observed_hours=_observed_hours(connection, cluster, period),
            previous_observed_hours=_observed_hours(connection, cluster, period.previous),
            final=is_final_for_cluster(cluster, period),
            watched_hours=read_watched_hours(connection, cluster, period),
        )
        for cluster in clusters
    ]
    least = min((row.observed_hours for row in rows), default=0)
    return Coverage(
        period_hours=period.hours, observed_hours=least, fraction=least / period.hours, clusters=rows
    )


def read_observed_ranges(connection: Connection, cluster: Cluster, period: Period) -> list[tuple[int, int]]:
    """Return the start and end of each observed range, in order and cut at the period's bounds."""
    query = select(coverage.c.started_at, coverage.c.ended_at).where(
        coverage.c.cluster_id == cluster.id,
        coverage.c.started_at < period.end,
        coverage.c.ended_at > period.start,
    )
    ranges = connection.execute(query.order_by(coverage.c.started_at))
    return [(max(start, period.start), min(end, period.end)) for start, end in ranges]


def read_last_snapshots(
    connection: Connection, clusters: Sequence[Cluster], period: Period
) -> Iterator[SnapshotRow]:
    """Yield each cluster's last snapshot in the period, if it has one."""
    for cluster in clusters:
        query = select(snapshots).where(_taken_in(cluster, period)).order_by(snapshots.c.taken_at.desc())
        if row := connection.execute(query.limit(1)).first():
            yield SnapshotRow(cluster=cluster.name, taken_at=as_datetime(row.taken_at), complete=row.complete)


def coverage_notices(report: PeriodReport, period: Period, *, compared: bool) -> Iterator[Notice]:
    """Warn if too little was observed of the period or, if it is `compared`, of the one before."""
    if report.totals is None:
        yield Notice(
            "warning",
            "no_history",
            "Fewer than two whole snapshots cover this period, so its hours are unknown. A dump counts as whole "
            "only with --complete.",
        )
        return
    for row in report.coverage.clusters:
        if row.observed_hours < period.hours * _MIN_COVERAGE:
            yield Notice(
                "warning",
                "low_coverage",
                f"{row.cluster}: {hours_observed_text(row.observed_hours, period.hours)}. The figures miss any "
                "work that began and ended in the other hours and left no trace.",
            )
        if compared and row.previous_observed_hours < period.previous.hours * _MIN_COVERAGE:
            observed = hours_observed_text(row.previous_observed_hours, period.previous.hours)
            message = f"the period before had {observed}, so the change may come from that alone."
            yield Notice("warning", "uneven_comparison", f"{row.cluster}: {message}")


def cluster_notices(
    connection: Connection, cluster: Cluster, period: Period, *, runs_from: int
) -> Iterator[Notice]:
    """Report a cluster's partial snapshots, vanished runs and silence, and runs that are no longer listed."""
    counts = select(func.count(), func.count().filter(~snapshots.c.complete))
    total, partial = connection.execute(counts.where(_taken_in(cluster, period))).one()
    if partial:
        yield Notice(
            "warning",
            "partial_snapshots",
            f"{cluster.name}: {partial:,} of {count_text(total, 'snapshot')} could not read everything, so "
            "hours may be missing. The latest report, or the job's log, says what was not read.",
        )
    yield from vanished_run_notices(connection, cluster, period.start, period.end)
    yield from watching_notices(connection, cluster, period)
    if not cluster.retired and cluster.last_at < period.start:
        yield Notice(
            "warning",
            "silent_cluster",
            f"{cluster.name} has had no snapshot since {time_text(as_datetime(cluster.last_at))}, which keeps "
            "reports provisional. Fix its job or, if the cluster is gone, use `kube-census retire`.",
        )
    if runs_from:
        kept_from = time_text(as_datetime(runs_from))
        message = f"{cluster.name}: Spark runs that began before {kept_from} are in the totals, but no longer listed."
        yield Notice("note", "runs_pruned", message)


def stopped_cluster_notices(clusters: Sequence[Cluster], period: Period) -> Iterator[Notice]:
    """Report clusters that stopped in a period that others finished. Unlike a gap, that time holds no pods."""
    if all((cluster.last_whole_at or 0) < period.end for cluster in clusters):
        return
    for cluster in clusters:
        last_whole_at = cluster.last_whole_at or 0
        if not cluster.retired and period.start <= last_whole_at < period.end:
            yield Notice(
                "missing",
                "silent_cluster",
                f"{cluster.name}: its pods count only up to {time_text(as_datetime(last_whole_at))}, its last "
                "whole snapshot, so totals and changes are too low.",
            )


def vanished_run_notices(
    connection: Connection, cluster: Cluster, since: int, until: int
) -> Iterator[Notice]:
    """Warn if several Spark runs disappeared before a snapshot saw them finish."""
    # A notebook's session has no driver pod and no CR that could be kept, so it does not count.
    had_driver = exists().where(pod_lifetimes.c.run_id == runs.c.id, pod_lifetimes.c.role == "driver")
    query = select(runs.c.namespace, func.count()).where(
        had_driver,
        runs.c.cluster_id == cluster.id,
        runs.c.ended_at.between(since, until - 1),
        runs.c.state == VANISHED,
    )
    counts = dict(connection.execute(query.group_by(runs.c.namespace)).all())
    if sum(counts.values()) >= _MIN_VANISHED_RUNS:
        yield Notice(
            "warning",
            "vanishing_runs",
            f"{cluster.name}: {count_text(sum(counts.values()), 'Spark run')} vanished without a recorded end "
            f"(in {join_names(counts)}). Their ends are estimated, and such runs are missed when they fall between "
            "two snapshots. Keep finished CRs for a while (Airflow: delete_on_termination=False; "
            "timeToLiveSeconds of an hour or more), or run `kube-census watch` every minute.",
        )


def sparse_snapshot_notices(connection: Connection, cluster: Cluster, interval: int) -> Iterator[Notice]:
    """Warn if the schedule is slower than the `interval` setting, which makes a gap of the time between runs."""
    query = select(snapshots.c.taken_at).where(snapshots.c.cluster_id == cluster.id, snapshots.c.whole)
    newest = connection.scalars(query.order_by(snapshots.c.taken_at.desc()).limit(_MIN_GAPS_IN_A_ROW + 1))
    gaps = [later - earlier for later, earlier in pairwise(newest)]
    if len(gaps) == _MIN_GAPS_IN_A_ROW and min(gaps) > GAP_INTERVALS * interval:
        yield Notice(
            "warning",
            "sparse_snapshots",
            f"The last snapshots are {duration_text(min(gaps))} or more apart, but `interval` is "
            f"{duration_text(interval)}, so the time between them counts as not observed. "
            "Set `interval` to the real schedule.",
        )


def _observed_hours(connection: Connection, cluster: Cluster, period: Period) -> float:
    return sum(end - start for start, end in read_observed_ranges(connection, cluster, period)) / HOUR


def _taken_in(cluster: Cluster, period: Period) -> ColumnElement[bool]:
    return (snapshots.c.cluster_id == cluster.id) & snapshots.c.taken_at.between(period.start, period.end - 1)
