"""Keep a cluster's calendar: its days, which of them are sealed, and how much of the time was observed."""

from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select, text

from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import HOUR, periods_between
from report.history.clusters import Cluster
from report.history.daily_cache import cache_days
from report.history.schema import coverage, daily_nodes, daily_runs, daily_usage, days
from report.history.sql import insert_all
from report.history.views import list_columns, load_macros

SEAL_AFTER = 48 * HOUR


def extend_calendar(connection: Connection, cluster: Cluster, zone: ZoneInfo) -> int:
    """Add the days up to the cluster's latest snapshot, and return the last day's id."""
    newest = select(days).where(days.c.cluster_id == cluster.id).order_by(days.c.starts_at.desc()).limit(1)
    last_day = connection.execute(newest).first()
    if last_day is None or last_day.ends_at <= cluster.last_at:
        start = last_day.ends_at if last_day else cluster.first_at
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


def seal_days(connection: Connection, cluster: Cluster, now: int) -> None:
    """Store the final figures of each day that ended at least 48 hours before `now`. Save the cluster before this."""
    due = select(days.c.id, days.c.ends_at).where(
        days.c.cluster_id == cluster.id,
        days.c.starts_at >= cluster.sealed_until,
        days.c.ends_at <= now - SEAL_AFTER,
    )
    for day_id, ends_at in connection.execute(due.order_by(days.c.starts_at)).all():
        _store_daily_figures(connection, cluster, f"SELECT * FROM census_days WHERE id = {day_id:d}")
        connection.execute(days.update().where(days.c.id == day_id).values(sealed=True))
        cluster.sealed_until = ends_at


def _store_daily_figures(connection: Connection, cluster: Cluster, day: str) -> None:
    sql = load_macros(connection.dialect.name, "seconds.sql")
    if connection.dialect.name == "sqlite":
        usage, runs = cache_days(connection, cluster, day)
    else:
        pods = sql.pod_seconds(day)
        usage, runs = sql.sum_pod_seconds(pods, by_run=False), sql.sum_pod_seconds(pods, by_run=True)
    for table, query in ((daily_usage, usage), (daily_runs, runs), (daily_nodes, sql.node_seconds(day))):
        names = list_columns(table.name)
        connection.execute(text(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM ({query}) AS day"))
