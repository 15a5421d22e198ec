"""Each snapshot's figures for nodes, namespaces and quotas, and their hourly roll-ups.

Samples serve peaks and charts. Hours never come from them.
"""

from collections import Counter
from typing import Any

from sqlalchemy import BigInteger, Connection, Double, Table, case, cast, func, literal_column, select

from report.accounting.nodes import NodeAllocation
from report.accounting.periods import HOUR, as_seconds
from report.accounting.real_usage import Measured
from report.census import Census
from report.cluster.reading import NODES, PODS
from report.history import schema
from report.history.clusters import Cluster
from report.history.dictionaries import DimensionTables, size_values
from report.history.measurements import in_steps, sample_values
from report.history.sql import insert_all, upsert

_LARGEST_MEAN = 9e18  # A double above it may not fit 64 bits.


def store_samples(connection: Connection, cluster: Cluster, census: Census, node_ids: dict[str, int]) -> None:
    pods_read = census.inventory.was_read(PODS)
    snapshot = schema.snapshots.insert().values(
        cluster_id=cluster.id,
        taken_at=as_seconds(census.taken_at),
        complete=census.complete,
        whole=census.inventory.is_whole(PODS),
        node_count=len(census.nodes) if census.inventory.was_read(NODES) else None,
        pod_count=sum(usage.held_count for usage in census.namespaces.values()) if pods_read else None,
    )
    key = {"snapshot_id": connection.scalar(snapshot.returning(schema.snapshots.c.id))}
    unreadable = [found for found in census.unreadable if found.kind == PODS]

    on_node = Counter(found.node for found in unreadable)
    node_rows = (
        key
        | size_values(node.held if pods_read else None)
        | _node_usage(census, node)
        | {
            "node_id": node_ids[node.name],
            "ready": node.ready,
            "cordoned": node.node.spec.unschedulable,
            "conditions": " ".join(node.true_conditions) or None,
            "pod_count": len(node.pods) if pods_read else None,
            "unreadable_pod_count": on_node[node.name],
        }
        for node in census.nodes
    )
    insert_all(connection, schema.node_samples, node_rows)

    in_namespace = Counter(found.namespace for found in unreadable)
    ids = DimensionTables(connection, cluster.id).ids(
        schema.namespaces, {name: (name,) for name in census.namespaces}
    )
    measured = census.measured_namespaces()
    namespace_rows = (
        key
        | _namespace_values(census, name, measured.get(name))
        | {"namespace_id": row_id, "unreadable_pod_count": in_namespace[name]}
        for name, row_id in ids.items()
    )
    insert_all(connection, schema.namespace_samples, namespace_rows)


def _node_usage(census: Census, node: NodeAllocation) -> dict[str, Any]:
    use = census.real_usage.nodes.get(node.name)
    return sample_values(census.real_usage.of(node.pods)) | {
        "cpu_usage_millis": in_steps(use.cpu_nanos, "cpu") if use else None,
        "memory_usage_mib": in_steps(use.memory_bytes, "memory") if use else None,
    }


def _namespace_values(census: Census, name: str, measured: Measured | None) -> dict[str, Any]:
    usage = census.namespaces[name] if census.inventory.was_read(PODS) else None
    values = size_values(usage.held if usage else None)
    values |= {"pod_count": usage and usage.held_count, "pending_pod_count": usage and usage.pending_count}
    values |= sample_values(measured) | {"measured_pod_count": measured.pod_count if measured else None}
    values["team"] = census.teams.labelled_namespace(name)
    for prefix, size in (
        ("pending", usage.pending if usage else None),
        ("unlaunched", census.unlaunched(name)),
    ):
        amounts = size_values(size)
        values[f"{prefix}_cpu_millis"] = amounts["cpu_request_millis"]
        values[f"{prefix}_memory_bytes"] = amounts["memory_request_bytes"]
        values[f"{prefix}_gpu"] = amounts["gpu_request"]
    return values


def store_quotas(connection: Connection, cluster: Cluster, census: Census, day_id: int) -> None:
    """The day's last limit and highest use, written only when they change."""
    entries = {line: (line.namespace, line.quota, line.key, line.unit, line.scope) for line in census.quotas}
    ids = DimensionTables(connection, cluster.id).ids(schema.quotas, entries)
    table = schema.daily_quotas
    stored = {
        row.quota_id: (row.hard, row.peak_used)
        for row in connection.execute(select(table).where(table.c.day_id == day_id))
    }
    rows = {}
    for line, quota_id in ids.items():
        hard, peak = stored.get(quota_id, (None, None))
        highest = max((used for used in (peak, line.used) if used is not None), default=None)
        if (hard, peak) != (line.hard, highest):
            rows[quota_id] = {"day_id": day_id, "quota_id": quota_id, "hard": line.hard, "peak_used": highest}
    upsert(connection, table, list(rows.values()))


def roll_up(connection: Connection, cluster: Cluster) -> None:
    """Summarise the hours that are over. Only whole snapshots count: a filtered one would pull a mean down."""
    until = cluster.last_at - cluster.last_at % HOUR
    if until > cluster.rolled_until:
        if cluster.first_at < until:
            _roll_up(connection, cluster, until, schema.node_samples, schema.node_hours)
            _roll_up(connection, cluster, until, schema.namespace_samples, schema.namespace_hours)
        cluster.rolled_until = until


def _roll_up(connection: Connection, cluster: Cluster, until: int, samples: Table, hours: Table) -> None:
    snapshots, subject = schema.snapshots, samples.c[1]
    hour = snapshots.c.taken_at - snapshots.c.taken_at % literal_column(str(HOUR))
    figures = []
    for name in schema.ROLLED_UP:
        mean = func.avg(cast(samples.c[name], Double))
        rounded = cast(func.round(mean + 1e-6), BigInteger)  # The nudge makes both databases round halves up.
        figures += [case((mean < _LARGEST_MEAN, rounded)), func.max(samples.c[name])]
    query = (
        select(snapshots.c.cluster_id, hour, subject, func.count(), *figures)
        .join_from(snapshots, samples, samples.c.snapshot_id == snapshots.c.id)
        .where(snapshots.c.cluster_id == cluster.id, snapshots.c.whole)
        .where(snapshots.c.taken_at >= cluster.rolled_until, snapshots.c.taken_at < until)
        .group_by(snapshots.c.cluster_id, hour, subject)
    )
    connection.execute(hours.insert().from_select(hours.c.keys(), query))
