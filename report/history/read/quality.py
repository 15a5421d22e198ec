"""How far a cluster's history can be trusted in a stretch of time."""

from collections.abc import Iterator
from itertools import pairwise

from sqlalchemy import Connection, exists, func, select

from report.accounting.lifetimes import GAP_INTERVALS
from report.accounting.periods import HOUR, Period, as_datetime
from report.formatting import count_text, duration_text, join_names
from report.history.clusters import Cluster
from report.history.schema import VANISHED, coverage, pod_lifetimes, runs, snapshots
from report.notices import Notice
from report.tables.period import SnapshotRow

_FEWEST_VANISHED_RUNS = 3
_GAPS_THAT_MAKE_A_HABIT = 3


def observed_hours(connection: Connection, cluster: Cluster, period: Period) -> float:
    stretches = select(coverage.c.started_at, coverage.c.ended_at).where(
        coverage.c.cluster_id == cluster.id,
        coverage.c.started_at < period.end,
        coverage.c.ended_at > period.start,
    )
    seconds: int = sum(
        min(end, period.end) - max(start, period.start) for start, end in connection.execute(stretches)
    )
    return seconds / HOUR


def newest_snapshot(connection: Connection, cluster: Cluster, period: Period) -> SnapshotRow | None:
    query = select(snapshots).where(
        snapshots.c.cluster_id == cluster.id, snapshots.c.taken_at.between(period.start, period.end - 1)
    )
    row = connection.execute(query.order_by(snapshots.c.taken_at.desc()).limit(1)).first()
    return (
        SnapshotRow(cluster=cluster.name, taken_at=as_datetime(row.taken_at), complete=row.complete)
        if row
        else None
    )


def partial_snapshots(connection: Connection, cluster: Cluster, period: Period) -> Iterator[Notice]:
    query = select(func.count(), func.count().filter(~snapshots.c.complete)).where(
        snapshots.c.cluster_id == cluster.id, snapshots.c.taken_at.between(period.start, period.end - 1)
    )
    count, partial = connection.execute(query).one()
    if partial:
        yield Notice(
            "warning",
            "partial_snapshots",
            f"{cluster.name}: {partial:,} of {count_text(count, 'snapshot')} could not read everything, so "
            "hours may be missing. The latest report, or the job's log, says what was not read.",
        )


def vanishing_runs(connection: Connection, cluster: Cluster, since: int, until: int) -> Iterator[Notice]:
    """A notebook's session has no driver pod and no CR to keep, so it is not held against anyone."""
    had_driver = exists().where(pod_lifetimes.c.run_id == runs.c.id, pod_lifetimes.c.role == "driver")
    query = select(runs.c.namespace, func.count()).where(
        had_driver,
        runs.c.cluster_id == cluster.id,
        runs.c.ended_at.between(since, until - 1),
        runs.c.state == VANISHED,
    )
    counts = dict(connection.execute(query.group_by(runs.c.namespace)).all())
    if sum(counts.values()) >= _FEWEST_VANISHED_RUNS:
        yield Notice(
            "warning",
            "vanishing_runs",
            f"{cluster.name}: {count_text(sum(counts.values()), 'Spark run')} vanished without a recorded end "
            f"(in {join_names(counts)}). Their ends are estimated, and such runs are missed when they fall between "
            "two snapshots. Keep finished CRs for a while (Airflow: delete_on_termination=False; "
            "timeToLiveSeconds of an hour or more), or snapshot more often.",
        )


def sparse_snapshots(connection: Connection, cluster: Cluster, interval: int) -> Iterator[Notice]:
    """A schedule slower than the `interval` setting makes every step an outage."""
    query = select(snapshots.c.taken_at).where(snapshots.c.cluster_id == cluster.id, snapshots.c.whole)
    newest = connection.scalars(
        query.order_by(snapshots.c.taken_at.desc()).limit(_GAPS_THAT_MAKE_A_HABIT + 1)
    )
    gaps = [later - earlier for later, earlier in pairwise(newest)]
    if len(gaps) == _GAPS_THAT_MAKE_A_HABIT and min(gaps) > GAP_INTERVALS * interval:
        yield Notice(
            "warning",
            "sparse_snapshots",
            f"The last snapshots are {duration_text(min(gaps))} or more apart, but `interval` is "
            f"{duration_text(interval)}, so the time between them counts as not observed. "
            "Set `interval` to the real schedule.",
        )
