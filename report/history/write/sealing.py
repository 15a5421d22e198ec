"""Seal a cluster's days: copy their figures out of the lifetimes, after which no snapshot changes them."""

import time
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Row, select, text

from report.accounting.periods import DAY, SEAL_AFTER, period_containing
from report.history import clusters
from report.history.clusters import Cluster
from report.history.daily_cache import cache_days
from report.history.schema import (
    daily_identities,
    daily_nodes,
    daily_runs,
    daily_usage,
    daily_volumes,
    days,
    snapshots,
)
from report.history.views import list_columns, load_macros

MAX_WAIT_FOR_NODES = 31 * DAY
STEP_SECONDS = 2.0  # One transaction seals for about this long, so that a run that is killed loses little.


def seal_due_days(connection: Connection, cluster: Cluster, *, seconds: float = STEP_SECONDS) -> None:
    """Seal the cluster's due days, and those of retired clusters, which take no snapshots of their own.

    It seals at least one day, and starts no other after `seconds`. The cluster must be locked and saved.
    """
    stop_at = time.monotonic() + seconds
    for locked in (cluster, *clusters.lock_retired_and_unsealed(connection)):
        for day in _due_days(connection, locked, cluster.last_whole_at or 0):
            _seal(connection, locked, day)
            if time.monotonic() >= stop_at:
                return


def has_due_days(connection: Connection, cluster: Cluster) -> bool:
    """Return whether `seal_due_days` has more of the cluster's days to seal."""
    return bool(_due_days(connection, cluster, cluster.last_whole_at or 0))


def seal_absence(connection: Connection, cluster: Cluster, now: int, zone: ZoneInfo) -> bool:
    """Keep a retired cluster that returns out of the reports that became final without it.

    Return False, and change nothing, if `now` itself lies in such a report.
    """
    everyone = clusters.all_clusters(connection)
    last_periods = [period_containing(kind, cluster.last_at, zone) for kind in ("day", "week", "month")]
    final_until = max(
        *(other.sealed_until for other in everyone if not other.is_ahead),
        *(last.end for last in last_periods if last.end <= now and clusters.is_period_final(everyone, last)),
        cluster.sealed_until,
    )
    if final_until <= cluster.last_at:
        return True
    if now < final_until:
        return False
    for day in _unsealed_days(connection, cluster, until=final_until):
        _seal(connection, cluster, day)
    # Its last day ends where it was last seen. Otherwise the fixed cost would now run on until that midnight.
    last_seen = cluster.last_whole_at or 0
    last_day = (
        (days.c.cluster_id == cluster.id) & (days.c.starts_at < last_seen) & (days.c.ends_at > last_seen)
    )
    connection.execute(days.update().where(last_day).values(ends_at=last_seen))
    cluster.absences = [*(cluster.absences or ()), [cluster.last_at, final_until]]
    cluster.sealed_until = final_until
    return True


def _due_days(connection: Connection, cluster: Cluster, now: int) -> Sequence[Row[Any, Any]]:
    until = now - SEAL_AFTER
    if _awaits_nodes(connection, cluster, now):
        until = min(until, cluster.nodes_whole_at or 0)
    return _unsealed_days(connection, cluster, until=until)


def _awaits_nodes(connection: Connection, cluster: Cluster, now: int) -> bool:
    """Return whether days wait for a list of nodes, without which they would be sealed without node cost."""
    if cluster.retired or now - (cluster.nodes_whole_at or cluster.first_at) > MAX_WAIT_FOR_NODES:
        return False
    if cluster.nodes_whole_at is not None:
        return True
    # Dumps that hold only pods leave a snapshot complete. There is then no list of nodes to wait for.
    failed = select(snapshots.c.node_count.is_(None) & ~snapshots.c.complete)
    return bool(
        connection.scalar(failed.where(snapshots.c.cluster_id == cluster.id, snapshots.c.taken_at == now))
    )


def _unsealed_days(connection: Connection, cluster: Cluster, *, until: int) -> Sequence[Row[Any, Any]]:
    query = select(days.c.id, days.c.ends_at).where(
        days.c.cluster_id == cluster.id, days.c.starts_at >= cluster.sealed_until, days.c.ends_at <= until
    )
    return connection.execute(query.order_by(days.c.starts_at)).all()


def _seal(connection: Connection, cluster: Cluster, day: Row[Any, Any]) -> None:
    _store_daily_figures(connection, cluster, f"SELECT * FROM census_days WHERE id = {day.id:d}")
    connection.execute(days.update().where(days.c.id == day.id).values(sealed=True))
    cluster.sealed_until = day.ends_at
    clusters.save(connection, cluster)


def _store_daily_figures(connection: Connection, cluster: Cluster, day: str) -> None:
    sql = load_macros(connection.dialect.name, "seconds.sql")
    if connection.dialect.name == "sqlite":
        usage, runs = cache_days(connection, cluster, day)
    else:
        pods = sql.pod_seconds(day)
        usage, runs = sql.sum_pod_seconds(pods, by_run=False), sql.sum_pod_seconds(pods, by_run=True)
    volumes = load_macros(connection.dialect.name, "volumes.sql").volume_seconds(day)
    queries = {
        daily_usage: usage,
        daily_runs: runs,
        daily_nodes: sql.node_seconds(day),
        daily_volumes: volumes,
        daily_identities: load_macros(connection.dialect.name, "identities.sql").identities(day),
    }
    for table, query in queries.items():
        names = list_columns(table.name)
        connection.execute(text(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM ({query}) AS day"))
