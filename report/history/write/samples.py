"""Each snapshot's figures for nodes, namespaces and quotas, and their hourly roll-ups.

Samples serve peaks and charts. Hours never come from them.

Real usage in history: running sums and peaks for each workload and day, and for each Spark run.

Nothing is kept per pod. CPU is in millicores and memory in MiB.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, Connection, Double, Table, case, cast, func, literal_column, select

from report.accounting.nodes import NodeAllocation
from report.accounting.periods import HOUR, as_seconds
from report.accounting.real_usage import NANOS_PER_MILLI, Measured
from report.census import Census
from report.cluster.inventory import NODES, PODS
from report.history import schema
from report.history.clusters import Cluster
from report.history.schema import MIB
from report.history.sql import dialect_insert, insert_all, upsert
from report.history.write.dimensions import DimensionTables, Owner, size_values
from report.workloads.model import RunKey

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


_STEPS = {"cpu": NANOS_PER_MILLI, "memory": MIB}


def store_measurements(
    connection: Connection,
    cluster_id: int,
    census: Census,
    day_id: int,
    run_id: Callable[[RunKey | None], int | None],
) -> None:
    usage, claims, days = census.real_usage, census.attribution.by_pod, schema.days
    if not usage.pods:
        return
    connection.execute(
        days.update().where(days.c.id == day_id).values(measured_count=days.c.measured_count + 1)
    )
    by_owner = usage.by(lambda pod: (pod.namespace, claims[pod].workload, census.teams.labelled_pod(pod)))
    ids = DimensionTables(connection, cluster_id).owners(by_owner)
    rows = [values | {"day_id": day_id, "owner_id": ids[owner]} for owner, values in _of_owners(by_owner)]
    _add(connection, schema.daily_measurements, rows)
    by_run = usage.by(lambda pod: run_id(claims[pod].run))
    rows = [_values(found, whole=[found]) | {"run_id": key} for key, found in by_run.items() if key]
    _add(connection, schema.run_measurements, rows)


def sample_values(measured: Measured | None) -> dict[str, int | None]:
    """For a node's or a namespace's sample. An amount beyond a column's reach is unknown."""
    if measured is None:
        return dict.fromkeys(schema.SAMPLED_USAGE)
    amounts = (
        in_steps(getattr(getattr(measured, resource), figure), resource)
        for resource in _STEPS
        for figure in ("used", "compared", "requested")
    )
    return {
        name: amount if amount < 2**62 else None
        for name, amount in zip(schema.SAMPLED_USAGE, amounts, strict=True)
    }


def in_steps(amount: int, resource: str) -> int:
    return (amount + _STEPS[resource] // 2) // _STEPS[resource]


def _of_owners(by_owner: dict[Owner, Measured]) -> Iterator[tuple[Owner, dict[str, Any]]]:
    """A workload's pods may be of several teams. Each keeps its sums, and the first the count and the peak."""
    workloads = defaultdict(list)
    for owner in by_owner:
        workloads[owner[:2]].append(owner)
    for first, *others in workloads.values():
        yield first, _values(by_owner[first], whole=[by_owner[owner] for owner in (first, *others)])
        yield from ((owner, _values(by_owner[owner], whole=[])) for owner in others)


def _values(measured: Measured, *, whole: Sequence[Measured]) -> dict[str, Any]:
    values: dict[str, Any] = {"sample_count": 1 if whole else 0}
    for resource in _STEPS:
        found = getattr(measured, resource)
        peak = sum(getattr(part, resource).used for part in whole)
        amounts = {"used": found.used, "compared": found.compared, "requested": found.requested, "peak": peak}
        values |= {
            f"{resource}_{name}": float(in_steps(amount, resource)) for name, amount in amounts.items()
        }
    return values


def _add(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    statement = dialect_insert(connection, table)
    pairs = ((column, statement.excluded[column.name]) for column in table.c if not column.primary_key)
    values = {
        old.name: case((new > old, new), else_=old) if old.name.endswith("_peak") else old + new
        for old, new in pairs
    }
    if rows:
        connection.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows
        )
