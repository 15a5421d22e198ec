"""From lifetimes to a day's figures by owner and node class: what sealing keeps. No price enters here.

Beside the requested seconds stand the billed ones. They differ on Fargate, which bills the provisioned size,
and on a node whose pods asked for more in a day than it offered: those are scaled down to what it did.
`days` is always a query for id, cluster_id, starts_at and ends_at; the bounds may cut a day short.

A day's figures from its lifetimes, worked out once on SQLite, where that takes the job's own CPU time.

A day is part of its week and its month, and is what the next day is compared with. So the figures are kept in
temporary tables, for as long as the connection lasts and the cluster has no newer snapshot.
"""

from sqlalchemy import Connection, text

from report.history.clusters import Cluster
from report.history.schema import BILLED, SECONDS, daily_runs, daily_usage
from report.history.views.dialect import Dialect, real, summed

# In place of a class's id.
NO_NODE = 0  # Estimated Spark pods, and pods on a node that no snapshot listed that day.
FARGATE = -1

RESOURCES = ("cpu", "memory", "gpu")
_OFFERED = (
    "k.cpu_allocatable_millis",
    f"{real('k.memory_allocatable_bytes')} / 1048576",
    "k.gpu_allocatable",
)
_IN_DAY = """ON s.cluster_id = d.cluster_id AND s.ended_at > d.starts_at JOIN census_nodes n ON n.id = s.node_id
    WHERE s.counted_from < d.ends_at AND s.counted_until > d.starts_at AND s.counted_from < s.counted_until"""


def daily_figures(sql: Dialect, days: str) -> dict[str, str]:
    """A query for each of `daily_usage`, `daily_runs` and `daily_nodes`."""
    pods = f"({pod_seconds(sql, days)})"
    return {
        "usage": added_up(pods, by_run=False),
        "runs": added_up(pods, by_run=True),
        "nodes": node_seconds(sql, days),
    }


def node_seconds(sql: Dialect, days: str, *, by: str = "n.class_id") -> str:
    seconds, estimated = sql.span_seconds("d.starts_at", "d.ends_at")
    return f"""
        SELECT d.id AS day_id, {by}, SUM({seconds}) AS seconds, SUM({estimated}) AS seconds_estimated
        FROM ({days}) d JOIN census_node_spans s {_IN_DAY} GROUP BY d.id, {by}"""


def pod_seconds(sql: Dialect, days: str) -> str:
    """By day, owner, run and node; `added_up` makes rows to keep of them.

    Pods meet nodes by name, and a node that changed its class in a day shares its pods among the classes.
    """
    counted, _ = sql.span_seconds("d.starts_at", "d.ends_at")
    by_node = "OVER (PARTITION BY x.day_id, x.node)"
    offered = [f"{real('x.seconds')} * COALESCE({amount}, 0)" for amount in _OFFERED]
    offers = f"""
        SELECT x.day_id, x.node, x.class_id, {real("x.seconds")} / {real(f"SUM(x.seconds) {by_node}")} AS share,
            {", ".join(f"{a} AS {r}, SUM({a}) {by_node} AS all_{r}" for r, a in zip(RESOURCES, offered, strict=True))}
        FROM ({node_seconds(sql, days, by="n.node, n.class_id")}) x
        JOIN census_node_classes k ON k.id = x.class_id"""
    held = f"""
        SELECT d.id AS day_id, n.node, s.owner_id, s.run_id,
            {summed(sql.resource_seconds("d.starts_at", "d.ends_at"))},
            SUM(s.provisioned_cpu_millis * {counted}) AS provisioned_cpu,
            SUM(s.provisioned_memory_mib * {counted}) AS provisioned_memory
        FROM ({days}) d JOIN census_pod_spans s {_IN_DAY}
        GROUP BY d.id, n.node, s.owner_id, s.run_id, s.provisioned_cpu_millis IS NULL"""
    requested = list(zip(RESOURCES, SECONDS, strict=False))
    asked = f"SELECT x.*, {', '.join(f'SUM(x.{name}) {by_node} AS all_{r}' for r, name in requested)} FROM ({held}) x"
    provisioned = {"cpu": "p.provisioned_cpu", "memory": "p.provisioned_memory", "gpu": "0"}
    billed = (
        f"""CASE WHEN p.provisioned_cpu IS NOT NULL THEN {provisioned[r]}
            WHEN m.class_id IS NULL OR COALESCE(p.{name}, 0) = 0 THEN COALESCE(p.{name}, 0)
            ELSE p.{name} * (m.{r} / {sql.greatest(f"m.all_{r}", f"p.all_{r}")}) END AS {column}"""
        for (r, name), column in zip(requested, BILLED, strict=True)
    )
    return f"""
        SELECT p.day_id, p.owner_id, p.run_id,
            CASE WHEN p.provisioned_cpu IS NOT NULL THEN {FARGATE} ELSE COALESCE(m.class_id, {NO_NODE}) END AS class_id,
            {", ".join(f"p.{name} * COALESCE(m.share, 1) AS {name}" for name in SECONDS)}, {", ".join(billed)}
        FROM ({_as_large(sql, asked, columns=len(SECONDS) + 9)}) p
        LEFT JOIN ({_as_large(sql, offers, columns=10)}) m
            ON m.day_id = p.day_id AND m.node = p.node AND p.provisioned_cpu IS NULL"""


def _as_large(sql: Dialect, query: str, *, columns: int) -> str:
    """SQLite expects a few rows of a window query, and joins two of them with no index: every pod with every node.

    This adds no row, but raises the estimate to that of a table.
    """
    nothing = f"SELECT {', '.join(['NULL'] * columns)} FROM census_pod_lifetimes WHERE 0"
    return f"{query} UNION ALL {nothing}" if sql.is_sqlite else query


def added_up(source: str, *, by_run: bool) -> str:
    """In the columns of `daily_runs` or `daily_usage`. A billed figure that equals the requested one is NULL."""
    keys = f"day_id, {'run_id, ' if by_run else ''}owner_id, class_id"
    billed = (
        f"NULLIF(SUM({name}), SUM({plain})) AS {name}" for name, plain in zip(BILLED, SECONDS, strict=False)
    )
    return f"""SELECT {keys}, {summed(SECONDS)}, {", ".join(billed)} FROM {source} p
        {"WHERE run_id IS NOT NULL" if by_run else ""} GROUP BY {keys}"""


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


def read_pruned_run_seconds(
    connection: Connection, cluster_id: int, until: int
) -> dict[int, dict[str, float]]:
    """Return what each Spark run's row must hold once its pods that ended before `until` are pruned."""
    pruned = f"""
        SELECT s.run_id, {summed(Dialect.of(connection).resource_seconds())} FROM census_pod_spans s
        WHERE s.cluster_id = :cluster AND s.ended_at < :until AND s.run_id IS NOT NULL GROUP BY s.run_id"""
    sums = ", ".join(f"r.{name} + p.{name} AS {name}" for name in SECONDS)
    query = text(f"SELECT r.id, {sums} FROM ({pruned}) p JOIN census_runs r ON r.id = p.run_id")
    rows = connection.execute(query, {"cluster": cluster_id, "until": until}).mappings()
    return {row["id"]: {name: row[name] for name in SECONDS} for row in rows}
