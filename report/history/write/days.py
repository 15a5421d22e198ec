"""Keep a cluster's calendar: its days, and how much of the time was observed."""

from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import periods_between
from report.history.clusters import Cluster
from report.history.schema import coverage, days
from report.history.sql import insert_all


def extend_calendar(connection: Connection, cluster: Cluster, zone: ZoneInfo) -> int:
    """Add the days up to the cluster's latest snapshot, and return the last day's id."""
    newest = select(days).where(days.c.cluster_id == cluster.id).order_by(days.c.starts_at.desc()).limit(1)
    last_day = connection.execute(newest).first()
    if last_day is None or last_day.ends_at <= cluster.last_at:
        # Time that was sealed while the cluster was retired gets no days.
        start = max(last_day.ends_at, cluster.sealed_until) if last_day else cluster.first_at
        defaults = {"cluster_id": cluster.id, "sealed": False, "measured_count": 0}
        rows = (
            defaults | {"day": day.first_day, "starts_at": day.start, "ends_at": day.end}
            for day in periods_between("day", start, cluster.last_at, zone)
        )
        insert_all(connection, days, rows)
        last_day = connection.execute(newest).one()
    return int(last_day.id)


def extend_coverage(connection: Connection, cluster: Cluster, snapshot: SnapshotContext) -> None:
    """Count the time since the previous whole snapshot as observed, if this one is whole and follows no gap."""
    since = snapshot.previous_whole
    if since is None or not snapshot.whole or snapshot.is_gap_since(since):
        return
    ongoing = coverage.update().where(coverage.c.cluster_id == cluster.id, coverage.c.ended_at == since)
    if not connection.execute(ongoing.values(ended_at=snapshot.now)).rowcount:
        new = coverage.insert().values(cluster_id=cluster.id, started_at=since)
        connection.execute(new.values(ended_at=snapshot.now))
