"""Compute each day's resource-seconds from its lifetimes only once on SQLite, where that takes the job's own CPU.

A day is part of its week and its month, and the next day is compared with it. So its rows are kept in temporary
tables for as long as the connection lasts and the cluster has no newer snapshot.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from report.history.clusters import Cluster
from report.history.views import list_columns, load_macros


class DailyQueries(NamedTuple):
    """Queries for rows with the columns of `census_daily_usage` and of `census_daily_runs`."""

    usage: str
    runs: str


def cache_days(connection: Connection, cluster: Cluster, days: str) -> DailyQueries:
    """Cache the days that the query `days` selects, and return queries that read them. This needs SQLite."""
    execute = connection.exec_driver_sql
    execute("CREATE TEMP TABLE IF NOT EXISTS cached_days (id INTEGER PRIMARY KEY, cache_key TEXT UNIQUE)")
    for subject in DailyQueries._fields:
        execute(f"CREATE TEMP TABLE IF NOT EXISTS cached_{subject} (entry_id, {_columns(subject)})")
    rows = execute(f"SELECT id, starts_at, ends_at FROM ({days})").all()
    ids = ", ".join(str(_cache_day(connection, cluster, day.id, day.starts_at, day.ends_at)) for day in rows)
    return DailyQueries._make(
        f"SELECT {_columns(subject)} FROM temp.cached_{subject} WHERE entry_id IN ({ids})"
        for subject in DailyQueries._fields
    )


def _cache_day(connection: Connection, cluster: Cluster, day_id: int, start: int, end: int) -> int:
    """Return the id of the day's entry in the cache, and fill the entry if it is new."""
    execute = connection.exec_driver_sql
    key = repr((cluster.id, cluster.last_at, cluster.retired, day_id, start, end))
    entry_id = execute("SELECT id FROM temp.cached_days WHERE cache_key = ?", (key,)).scalar()
    if entry_id is None:
        entry_id = execute("INSERT INTO temp.cached_days (cache_key) VALUES (?)", (key,)).lastrowid
        sql = load_macros("sqlite", "seconds.sql")
        day = f"SELECT {day_id:d} AS id, {cluster.id:d} AS cluster_id, {start:d} AS starts_at, {end:d} AS ends_at"
        execute(f"CREATE TEMP TABLE day_pods AS {sql.pod_seconds(day)}")
        for subject in DailyQueries._fields:
            sums = sql.sum_pod_seconds("SELECT * FROM temp.day_pods", by_run=subject == "runs")
            execute(
                f"INSERT INTO temp.cached_{subject} SELECT {entry_id:d}, {_columns(subject)} FROM ({sums})"
            )
        execute("DROP TABLE temp.day_pods")
    return int(entry_id)


def _columns(subject: str) -> str:
    return list_columns(f"census_daily_{subject}")
