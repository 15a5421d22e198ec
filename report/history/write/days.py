"""A cluster's calendar: its days, which of them are sealed, and how much of the time was observed."""

from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select, text

from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import HOUR, periods_between
from report.history.clusters import Cluster
from report.history.schema import coverage, days
from report.history.sql import insert_all
from report.history.views.daily_usage import cached_daily_usage, daily_figures
from report.history.views.dialect import Dialect

SEAL_AFTER = 48 * HOUR


def extend_calendar(connection: Connection, cluster: Cluster, zone: ZoneInfo) -> int:
    """Add the days up to the cluster's newest snapshot, and give the last one's id."""
    newest = select(days).where(days.c.cluster_id == cluster.id).order_by(days.c.starts_at.desc()).limit(1)
    last = connection.execute(newest).first()
    if last is None or last.ends_at <= cluster.last_at:
        rows = (
            {"cluster_id": cluster.id, "day": day.first_day, "sealed": False, "measured_count": 0}
            | {"starts_at": day.start, "ends_at": day.end}
            for day in periods_between(
                "day", last.ends_at if last else cluster.first_at, cluster.last_at, zone
            )
        )
        insert_all(connection, days, rows)
        last = connection.execute(newest).one()
    return int(last.id)


def extend_coverage(connection: Connection, cluster: Cluster, moment: SnapshotContext) -> None:
    since = moment.previous_whole
    if since is None or not moment.whole or moment.is_gap_since(since):
        return
    ongoing = coverage.update().where(coverage.c.cluster_id == cluster.id, coverage.c.ended_at == since)
    if not connection.execute(ongoing.values(ended_at=moment.now)).rowcount:
        connection.execute(
            coverage.insert().values(cluster_id=cluster.id, started_at=since, ended_at=moment.now)
        )


def seal_days(connection: Connection, cluster: Cluster, now: int) -> None:
    """Fix the figures of each day that ended 48 hours before `now`. The cluster must be saved as it stands."""
    due = select(days.c.id, days.c.ends_at).where(
        days.c.cluster_id == cluster.id,
        days.c.starts_at >= cluster.sealed_until,
        days.c.ends_at <= now - SEAL_AFTER,
    )
    for day_id, ends_at in connection.execute(due.order_by(days.c.starts_at)).all():
        sql, day = Dialect.of(connection), f"SELECT * FROM census_days WHERE id = {day_id:d}"
        figures = daily_figures(sql, day) | (
            cached_daily_usage(connection, cluster, day) if sql.is_sqlite else {}
        )
        for subject, query in figures.items():
            connection.execute(text(f"INSERT INTO census_daily_{subject} {query}"))
        connection.execute(days.update().where(days.c.id == day_id).values(sealed=True))
        cluster.sealed_until = ends_at
