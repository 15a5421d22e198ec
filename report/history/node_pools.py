"""Keep each NodePool's daily peak and limit, and read them back for a span of days."""

from collections.abc import Sequence

from msgspec import structs
from sqlalchemy import Connection, select

from report.accounting.node_pools import NodePoolAllocation
from report.accounting.periods import DAY
from report.history.clusters import Cluster
from report.history.schema import daily_node_pools, days
from report.history.sql import upsert
from report.tables.snapshot.node_pools import NodePoolRow, PoolPeak, build_pool_peak

_RECENT_DAYS = 7


def store_node_pools(connection: Connection, node_pools: Sequence[NodePoolAllocation], day_id: int) -> None:
    """Keep each NodePool's last limits and highest capacity of the day. Only changes are written."""
    if not node_pools:
        return
    query = select(daily_node_pools).filter_by(day_id=day_id)
    stored = {(row.node_pool, row.resource): (row.hard, row.peak) for row in connection.execute(query)}
    rows = []
    for pool in node_pools:
        # A resource whose limit was removed today is no longer listed, but must lose its stored limit.
        unlimited = {resource: 0 for name, resource in stored if name == pool.name}
        for resource, amount in {**unlimited, **pool.provisioned}.items():
            before = stored.get((pool.name, resource))
            hard, peak = pool.limits.get(resource), max(amount, before[1] if before else 0)
            if before != (hard, peak):
                rows.append(
                    {
                        "day_id": day_id,
                        "node_pool": pool.name,
                        "resource": resource,
                        "hard": hard,
                        "peak": peak,
                    }
                )
    upsert(connection, daily_node_pools, rows)


def read_pool_peaks(connection: Connection, cluster_id: int, start: int, end: int) -> list[PoolPeak]:
    """Return the peaks of the days that a span touches, each against the limit that it last had in them."""
    query = (
        select(*daily_node_pools.c["node_pool", "resource", "hard", "peak"])
        .join(days, days.c.id == daily_node_pools.c.day_id)
        .where(days.c.cluster_id == cluster_id, days.c.starts_at < end, days.c.ends_at > start)
    )
    found: dict[tuple[str, str], tuple[int | None, int]] = {}
    for node_pool, resource, hard, peak in connection.execute(query.order_by(days.c.starts_at)):
        _, highest = found.get((node_pool, resource), (None, 0))
        found[node_pool, resource] = hard, max(highest, peak)
    return [build_pool_peak(*key, hard=hard, peak=peak) for key, (hard, peak) in sorted(found.items())]


def with_recent_peaks(
    connection: Connection, cluster: Cluster, rows: Sequence[NodePoolRow]
) -> list[NodePoolRow]:
    """Return the rows of the cluster's latest snapshot, which must be stored, with the peaks of the last days."""
    if not rows:
        return []
    recent = read_pool_peaks(
        connection, cluster.id, cluster.last_at - (_RECENT_DAYS - 1) * DAY, cluster.last_at + 1
    )
    peaks = {(peak.node_pool, peak.resource): peak for peak in recent}
    return [structs.replace(row, peak=peaks[row.peak.node_pool, row.peak.resource]) for row in rows]
