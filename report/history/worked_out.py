"""A day's figures from its lifetimes, worked out once on SQLite, where that takes the job's own CPU time.

A day is part of its week and its month, and is what the next day is compared with. So the figures are kept in
temporary tables, for as long as the connection lasts and the cluster has no newer snapshot.
"""

from sqlalchemy import Connection, text

from report.history.billed_sql import added_up, pod_seconds
from report.history.clusters import Cluster
from report.history.schema import daily_runs, daily_usage
from report.history.sql import Dialect

_TABLES = {"usage": daily_usage, "runs": daily_runs}


def cached_daily_usage(connection: Connection, cluster: Cluster, days: str) -> dict[str, str]:
    """For `days`, a query as in `billed_sql`: queries like `daily_usage` and `daily_runs`, by subject."""
    run = connection.exec_driver_sql
    run("CREATE TEMP TABLE IF NOT EXISTS worked_out_days (part INTEGER PRIMARY KEY, facts TEXT UNIQUE)")
    for subject, table in _TABLES.items():
        run(f"CREATE TEMP TABLE IF NOT EXISTS worked_out_{subject} (part, {', '.join(table.c.keys())})")
    found = connection.execute(text(f"SELECT id, starts_at, ends_at FROM ({days})")).all()
    parts = ", ".join(str(_part(connection, cluster, *day)) for day in found)
    return {
        subject: f"SELECT {', '.join(table.c.keys())} FROM temp.worked_out_{subject} WHERE part IN ({parts})"
        for subject, table in _TABLES.items()
    }


def _part(connection: Connection, cluster: Cluster, day_id: int, start: int, end: int) -> int:
    run = connection.exec_driver_sql
    facts = repr((cluster.id, cluster.last_at, cluster.retired, day_id, start, end))
    if (part := run("SELECT part FROM temp.worked_out_days WHERE facts = ?", (facts,)).scalar()) is None:
        part = run("INSERT INTO temp.worked_out_days (facts) VALUES (?)", (facts,)).lastrowid
        day = f"SELECT {day_id:d} AS id, {cluster.id:d} AS cluster_id, {start:d} AS starts_at, {end:d} AS ends_at"
        run(f"CREATE TEMP TABLE worked_out_pods AS {pod_seconds(Dialect.of(connection), day)}")
        for subject in _TABLES:
            figures = added_up("temp.worked_out_pods", by_run=subject == "runs")
            run(f"INSERT INTO temp.worked_out_{subject} SELECT {part:d}, * FROM ({figures})")
        run("DROP TABLE temp.worked_out_pods")
    return int(part)
