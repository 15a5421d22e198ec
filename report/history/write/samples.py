"""Store what a snapshot measured: the figures of nodes, namespaces and quotas, and real usage.

These serve peaks, charts and efficiency. Hours never come from them, and nothing is kept for single pods.
Real usage is stored in millicores and MiB.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Double, Table, case, cast, func, literal_column, select

from report.accounting.nodes import NodeAllocation
from report.accounting.periods import HOUR, as_seconds
from report.accounting.real_usage import NANOS_PER_MILLI, MeasuredUsage
from report.census import Census
from report.cluster.inventory import NODES, PODS
from report.history import schema
from report.history.clusters import Cluster
from report.history.sql import insert_all, upsert
from report.history.write.dimensions import DimensionTables, Owner, size_values
from report.iterables import group_by, max_of_known
from report.workloads.model import RunKey

_MAX_MEAN = 9e18  # A larger double may not fit 64 bits.
_MAX_SAMPLED_USAGE = 2**62
_STORED_UNITS = {"cpu": NANOS_PER_MILLI, "memory": schema.MIB}


def store_samples(connection: Connection, cluster_id: int, census: Census, node_ids: dict[str, int]) -> None:
    """Insert the snapshot's row, and a sample of each node and namespace."""
    pods_read = census.inventory.was_read(PODS)
    snapshot = schema.snapshots.insert().values(
        cluster_id=cluster_id,
        taken_at=as_seconds(census.taken_at),
        complete=census.complete,
        whole=census.inventory.is_whole(PODS),
        node_count=len(census.nodes) if census.inventory.was_read(NODES) else None,
        pod_count=sum(usage.held_count for usage in census.namespaces.values()) if pods_read else None,
    )
    snapshot_id = connection.scalar(snapshot.returning(schema.snapshots.c.id))
    unreadable_pods = [unreadable for unreadable in census.unreadable if unreadable.kind == PODS]

    unreadable_counts = Counter(pod.node for pod in unreadable_pods)
    node_rows = (
        {
            "snapshot_id": snapshot_id,
            "node_id": node_ids[node.name],
            "unreadable_pod_count": unreadable_counts[node.name],
            **_node_sample(census, node, pods_read),
        }
        for node in census.nodes
    )
    insert_all(connection, schema.node_samples, node_rows)

    unreadable_counts = Counter(pod.namespace for pod in unreadable_pods)
    namespaces = {name: {"namespace": name} for name in census.namespaces}
    namespace_ids = DimensionTables(connection, cluster_id).ids(schema.namespaces, namespaces)
    measured = census.measured_namespaces()
    namespace_rows = (
        {
            "snapshot_id": snapshot_id,
            "namespace_id": namespace_id,
            "unreadable_pod_count": unreadable_counts[name],
            **_namespace_sample(census, name, measured.get(name), pods_read),
        }
        for name, namespace_id in namespace_ids.items()
    )
    insert_all(connection, schema.namespace_samples, namespace_rows)


def store_quotas(connection: Connection, cluster_id: int, census: Census, day_id: int) -> None:
    """Keep each quota's last limit and highest use of the day. Only changes are written."""
    quotas = {
        line: {
            "namespace": line.namespace,
            "quota": line.quota,
            "resource": line.key,
            "unit": line.unit,
            "scope": line.scope,
        }
        for line in census.quotas
    }
    query = select(schema.daily_quotas).filter_by(day_id=day_id)
    stored = {row.quota_id: (row.hard, row.peak_used) for row in connection.execute(query)}
    rows = {}
    for line, quota_id in DimensionTables(connection, cluster_id).ids(schema.quotas, quotas).items():
        stored_hard, stored_peak = stored.get(quota_id, (None, None))
        peak = max_of_known((stored_peak, line.used))
        if (stored_hard, stored_peak) != (line.hard, peak):
            rows[quota_id] = {"day_id": day_id, "quota_id": quota_id, "hard": line.hard, "peak_used": peak}
    upsert(connection, schema.daily_quotas, list(rows.values()))


def store_measurements(
    connection: Connection,
    cluster_id: int,
    census: Census,
    day_id: int,
    run_id: Callable[[RunKey | None], int | None],
) -> None:
    """Add the snapshot's real usage to the running sums and peaks of each workload's day and each Spark run."""
    usage, attributions, days = census.real_usage, census.attribution.by_pod, schema.days
    if not usage.pods:
        return
    connection.execute(days.update().filter_by(id=day_id).values(measured_count=days.c.measured_count + 1))

    executors: Counter[object] = Counter()  # Every Spark workload and run has an entry, even if it is 0.
    for pod in usage.pods:
        if (attribution := attributions[pod]).run:
            for key in ((pod.namespace, attribution.workload), run_id(attribution.run)):
                executors[key] += attribution.role == "executor"

    groups = usage.measure_by(
        lambda pod: (
            pod.namespace,
            attributions[pod].workload,
            census.teams.labelled_pod(pod),
            census.former_name(pod),
        )
    )
    by_owner = {Owner(*key): measured for key, measured in groups.items()}
    owner_ids = DimensionTables(connection, cluster_id).owner_ids(by_owner)
    by_workload = group_by(by_owner, lambda owner: (owner.namespace, owner.workload))
    rows = []
    for owners in by_workload.values():
        for owner in owners:
            # A workload's pods can belong to several teams. Only the first team's row has the count and peak.
            parts = [by_owner[part] for part in owners] if owner is owners[0] else []
            values = _measurement(by_owner[owner], parts, executors.get((owner.namespace, owner.workload)))
            rows.append({"day_id": day_id, "owner_id": owner_ids[owner], **values})
    upsert(connection, schema.daily_measurements, rows, merge=_accumulate)

    by_run = usage.measure_by(lambda pod: run_id(attributions[pod].run))
    rows = [
        {"run_id": key, **_measurement(measured, [measured], executors.get(key))}
        for key, measured in by_run.items()
        if key
    ]
    upsert(connection, schema.run_measurements, rows, merge=_accumulate)


def roll_up(connection: Connection, cluster: Cluster) -> None:
    """Store the means and peaks of the hours that have ended, and advance `cluster.rolled_until`."""
    until = cluster.last_at - cluster.last_at % HOUR
    if until > cluster.rolled_until:
        if cluster.first_at < until:
            _roll_up(connection, cluster, until, schema.node_samples, schema.node_hours)
            _roll_up(connection, cluster, until, schema.namespace_samples, schema.namespace_hours)
        cluster.rolled_until = until


def _roll_up(connection: Connection, cluster: Cluster, until: int, samples: Table, hours: Table) -> None:
    snapshots = schema.snapshots
    _, key = samples.primary_key  # The node's or namespace's id follows the snapshot's.
    hour = snapshots.c.taken_at - snapshots.c.taken_at % literal_column(str(HOUR))
    columns: dict[str, Any] = {"cluster_id": snapshots.c.cluster_id, "hour": hour, key.name: key}
    columns["sample_count"] = func.count()
    for name in schema.ROLLED_UP:
        mean = func.avg(cast(samples.c[name], Double))
        rounded = cast(func.round(mean + 1e-6), BigInteger)  # The nudge makes both databases round halves up.
        columns[f"{name}_mean"] = case((mean < _MAX_MEAN, rounded))
        columns[f"{name}_peak"] = func.max(samples.c[name])
    query = (
        select(*columns.values())
        .join_from(snapshots, samples, samples.c.snapshot_id == snapshots.c.id)
        .where(snapshots.c.cluster_id == cluster.id, snapshots.c.whole)  # A filtered one would lower a mean.
        .where(snapshots.c.taken_at >= cluster.rolled_until, snapshots.c.taken_at < until)
        .group_by(snapshots.c.cluster_id, hour, key)
    )
    connection.execute(hours.insert().from_select(list(columns), query))


def _node_sample(census: Census, node: NodeAllocation, pods_read: bool) -> dict[str, Any]:
    node_usage = census.real_usage.nodes.get(node.name)
    return {
        "ready": node.ready,
        "cordoned": node.node.spec.unschedulable,
        "conditions": " ".join(node.active_conditions) or None,
        "pod_count": len(node.pods) if pods_read else None,
        **size_values(node.held if pods_read else None),
        **_sampled_usage(census.real_usage.measure(node.pods)),
        # A node's usage is its own metric, not the sum of its pods' metrics.
        "cpu_usage_millis": _to_stored_unit(node_usage.cpu_nanos, "cpu") if node_usage else None,
        "memory_usage_mib": _to_stored_unit(node_usage.memory_bytes, "memory") if node_usage else None,
    }


def _namespace_sample(
    census: Census, name: str, measured: MeasuredUsage | None, pods_read: bool
) -> dict[str, Any]:
    usage = census.namespaces[name] if pods_read else None
    values = {
        "team": census.teams.labelled_namespace(name),
        "pod_count": usage.held_count if usage else None,
        "pending_pod_count": usage.pending_count if usage else None,
        "measured_pod_count": measured.pod_count if measured else None,
        **size_values(usage.held if usage else None),
        **_sampled_usage(measured),
    }
    pending = usage.pending if usage else None
    for prefix, size in (("pending", pending), ("unlaunched", census.unlaunched(name))):
        amounts = size_values(size)
        values[f"{prefix}_cpu_millis"] = amounts["cpu_request_millis"]
        values[f"{prefix}_memory_bytes"] = amounts["memory_request_bytes"]
        values[f"{prefix}_gpu"] = amounts["gpu_request"]
    return values


def _sampled_usage(measured: MeasuredUsage | None) -> dict[str, int | None]:
    """Return the columns of `SAMPLED_USAGE`. An amount that is too large for its column is unknown."""
    if measured is None:
        return dict.fromkeys(schema.SAMPLED_USAGE)
    values = {}
    for resource, unit, usage in (("cpu", "millis", measured.cpu), ("memory", "mib", measured.memory)):
        values[f"{resource}_usage_{unit}"] = _to_stored_unit(usage.used, resource)
        values[f"{resource}_compared_{unit}"] = _to_stored_unit(usage.compared, resource)
        values[f"{resource}_requested_{unit}"] = _to_stored_unit(usage.requested, resource)
    return {column: amount if amount < _MAX_SAMPLED_USAGE else None for column, amount in values.items()}


def _measurement(
    measured: MeasuredUsage, peak_parts: Sequence[MeasuredUsage], executor_count: int | None
) -> dict[str, Any]:
    """Return one snapshot's share of `MEASURED`. The peak is the usage of `peak_parts` together."""
    values: dict[str, Any] = {"sample_count": 1 if peak_parts else 0, "executor_count": executor_count}
    for resource in _STORED_UNITS:
        usage = getattr(measured, resource)
        peak = sum(getattr(part, resource).used for part in peak_parts)
        amounts = {"used": usage.used, "compared": usage.compared, "requested": usage.requested, "peak": peak}
        for figure, amount in amounts.items():
            values[f"{resource}_{figure}"] = float(_to_stored_unit(amount, resource))
    return values


def _accumulate(stored: Column[Any], new: Any) -> Any:
    return case((new > stored, new), else_=stored) if stored.name.endswith("_peak") else stored + new


def _to_stored_unit(amount: int, resource: str) -> int:
    """Round nanocores to millicores, or bytes to MiB."""
    return (amount + _STORED_UNITS[resource] // 2) // _STORED_UNITS[resource]
