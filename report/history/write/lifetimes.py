"""Bring the stored lifetimes of nodes and pods up to date with a snapshot. Only changes are written."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Table, exists, select

from report.accounting.lifetimes import OPEN, Lifetime, Observation, SnapshotContext, reconcile
from report.accounting.outcomes import pending_seconds
from report.accounting.periods import as_seconds
from report.accounting.pods import SizedPod, binding_time, finish_time, is_proxy
from report.census import Census
from report.cluster.changes import Departure
from report.cluster.inventory import NODES, PODS, Kind
from report.cluster.objects import Metadata
from report.history import schema
from report.history.clusters import Cluster
from report.history.sql import batches, insert_tuples, update_all, update_tuples
from report.history.write.dimensions import DimensionTables
from report.history.write.estimates import RunPodKey, drop_replaced_estimates, store_estimates
from report.history.write.spark_runs import RunTable

_FETCH_SIZE = 1000
_END_COLUMNS = ("seen_at", "ended_at", "end_estimated")
_COMMON_COLUMNS = ("uid", "started_at", "sure_from", *_END_COLUMNS)
_common_values = attrgetter("uid", "started_at", "observed_from", *_END_COLUMNS)
_end_values_and_id = attrgetter(*_END_COLUMNS, "id")


class _NodeLifetimeShape(NamedTuple):
    node_id: int


class _PodLifetimeShape(NamedTuple):
    size_id: int
    owner_id: int
    run_id: int | None
    role: str | None
    provisioned_size_id: int | None


def store_node_lifetimes(
    connection: Connection,
    cluster_id: int,
    census: Census,
    snapshot: SnapshotContext,
    node_ids: Mapping[str, int],
) -> None:
    """Open and close the lifetimes of the cluster's nodes."""
    table = _node_table(connection, cluster_id)
    observations = {
        metadata.uid: Observation(
            shape=_NodeLifetimeShape(node_ids[metadata.name]),
            started_at=as_seconds(metadata.creation_timestamp) if metadata.creation_timestamp else None,
            departure=census.inventory.departures.get(metadata.uid),
        )
        for metadata in (node.node.metadata for node in census.nodes)
        if metadata.uid and _existed(metadata, census)
    }
    known = table.read_open()
    known |= table.read_closed(observations.keys() - known.keys())
    unlisted_uids = _unreadable_uids(census, NODES)
    if not census.inventory.was_read(NODES):
        unlisted_uids |= _uids_of_nodes_with_pods(connection, cluster_id, census)
    table.write(list(reconcile(known, observations, snapshot, unlisted_uids)))


def store_pod_lifetimes(
    connection: Connection,
    cluster_id: int,
    census: Census,
    snapshot: SnapshotContext,
    node_ids: Mapping[str, int],
) -> RunTable:
    """Open and close the lifetimes of the cluster's pods. Store their Spark runs too, and return those."""
    table = _pod_table(connection, cluster_id)
    known = table.read_open()
    departures = census.inventory.departures
    stranded = _stranded_pods(connection, cluster_id, census, node_ids)
    pods = {
        pod.pod.metadata.uid: pod
        for pod in census.pods
        if _may_change_history(pod, known, departures, snapshot)
        and _existed(pod.pod.metadata, census)
        and pod not in stranded
    }
    known |= table.read_closed(pods.keys() - known.keys())

    attributions = census.attribution.by_pod
    dimensions = DimensionTables(connection, cluster_id)
    runs = RunTable(connection, cluster_id, snapshot, census.teams)
    runs.store(census.attribution, with_pods={attributions[pod].run for pod in pods.values()})
    if runs.has_renamed_pods:  # Otherwise the new name would look like a change, and split their lifetimes.
        known |= table.read_open()
    shapes = _pod_shapes(dimensions, runs, census, pods.values())
    observations = {
        uid: _observe_pod(
            pod,
            shape,
            known.get(uid),
            departures.get(uid),
            degraded=census.attribution.degraded,
            node_is_listed=pod.node in node_ids,
        )
        for (uid, pod), shape in zip(pods.items(), shapes, strict=True)
    }
    unreadable = _unreadable_uids(census, PODS)
    changes = list(reconcile(known, observations, snapshot, unreadable, likely_end=runs.recorded_end))
    del observations  # This lowers the peak memory of a large cluster.
    new_pods = {lifetime.uid: pods[lifetime.uid] for lifetime in changes if lifetime.id is None}
    unlisted_nodes = {pod.node for pod in new_pods.values()} - node_ids.keys()
    host_ids = {**node_ids, **dimensions.unlisted_node_ids(unlisted_nodes)}

    def describe_pod(uid: str) -> tuple[str, int, int | None]:
        pod = new_pods[uid]
        return pod.name, host_ids[pod.node], None if uid in known else pending_seconds(pod.pod)

    table.write(changes, ("pod", "node_id", "pending_seconds"), describe_pod)
    _update_node_ids(connection, cluster_id, node_ids)

    new_run_pods = [
        RunPodKey(runs.row_id(attributions[pod].run), attributions[pod].role, pod.name)
        for pod in new_pods.values()
        if attributions[pod].run
    ]
    drop_replaced_estimates(connection, new_run_pods, snapshot.mutable_from)
    if snapshot.whole:
        store_estimates(connection, cluster_id, runs.awaiting_estimates(), census, snapshot)
        runs.close_inactive(crs_were_read=census.attribution.spark_crs_read)
    return runs


def close_lifetimes(connection: Connection, cluster: Cluster) -> None:
    """End every open lifetime of the cluster at the time when it was last seen."""
    _pod_table(connection, cluster.id).close_all(cluster.last_whole_at or cluster.first_at)
    _node_table(connection, cluster.id).close_all(cluster.nodes_whole_at or 0)


class LifetimeTable:
    """One cluster's lifetimes of pods, nodes or volumes. Rows stay tuples, since there can be 150,000 of them.

    `shape_type` is a named tuple of the table's other columns.
    """

    def __init__(self, connection: Connection, cluster_id: int, table: Table, shape_type: Any) -> None:
        self._connection = connection
        self._cluster_id = cluster_id
        self._shape_type = shape_type
        self._table = table
        self._columns = (*_COMMON_COLUMNS, *shape_type._fields)

    def read_open(self) -> dict[str, Lifetime]:
        """Return the open lifetimes by UID."""
        is_open = (self._table.c.cluster_id == self._cluster_id) & (self._table.c.ended_at == OPEN)
        return self._parse(self._select(is_open))

    def read_closed(self, uids: Iterable[str]) -> dict[str, Lifetime]:
        """Return the latest lifetime of each of these objects, which have no open one."""
        columns = self._table.c
        any_closed = exists().where(columns.cluster_id == self._cluster_id, columns.ended_at < OPEN)
        if not self._connection.scalar(select(any_closed)):
            return {}
        # The `+ 0` keeps SQLite on the UID index. With the cluster's index, it would read all history.
        in_cluster = columns.cluster_id + 0 == self._cluster_id
        lifetimes: dict[str, Lifetime] = {}
        for batch in batches(uids):
            # With an ORDER BY id, SQLite would scan the table to save itself the sorting.
            rows = sorted(self._select(columns.uid.in_(batch) & in_cluster), key=itemgetter(0))
            lifetimes |= self._parse(rows)
        return lifetimes

    def write(
        self,
        lifetimes: Sequence[Lifetime],
        extra_columns: Sequence[str] = (),
        extra_values: Callable[[str], tuple[Any, ...]] = lambda _uid: (),
    ) -> None:
        """Update the ends of stored lifetimes, and insert new ones with `extra_values` for their UID."""
        updates = (_end_values_and_id(lifetime) for lifetime in lifetimes if lifetime.id is not None)
        update_tuples(self._connection, self._table, _END_COLUMNS, updates)
        inserts = (
            (self._cluster_id, *_common_values(lifetime), *lifetime.shape, *extra_values(lifetime.uid))
            for lifetime in lifetimes
            if lifetime.id is None
        )
        insert_tuples(self._connection, self._table, ("cluster_id", *self._columns, *extra_columns), inserts)

    def close_all(self, seen_at: int) -> None:
        """End every open lifetime at `seen_at`, or later if it was seen later."""
        ends = ((row, max(row.seen_at, seen_at)) for row in self.read_open().values())
        self.write([replace(row, seen_at=end, ended_at=end, end_estimated=True) for row, end in ends])

    def _select(self, condition: ColumnElement[bool]) -> Iterable[Sequence[Any]]:
        query = select(self._table.c.id, *self._table.c[self._columns]).where(condition)
        return chain.from_iterable(self._connection.execute(query).partitions(_FETCH_SIZE))

    def _parse(self, rows: Iterable[Sequence[Any]]) -> dict[str, Lifetime]:
        """Return the last of each UID's rows as a lifetime."""
        # Shapes and times repeat, and their copies would be most of the memory, so equal ones are shared.
        shared_shape, shared_time = cache(self._shape_type), cache(int)
        return {
            uid: Lifetime(
                id=row_id,
                uid=uid,
                shape=shared_shape(*shape),
                started_at=shared_time(started_at),
                observed_from=shared_time(observed_from),
                seen_at=shared_time(seen_at),
                ended_at=shared_time(ended_at),
                end_estimated=end_estimated,
            )
            for row_id, uid, started_at, observed_from, seen_at, ended_at, end_estimated, *shape in rows
        }


def _pod_table(connection: Connection, cluster_id: int) -> LifetimeTable:
    return LifetimeTable(connection, cluster_id, schema.pod_lifetimes, _PodLifetimeShape)


def _node_table(connection: Connection, cluster_id: int) -> LifetimeTable:
    return LifetimeTable(connection, cluster_id, schema.node_lifetimes, _NodeLifetimeShape)


def _may_change_history(
    pod: SizedPod, open_uids: Container[str], departures: Mapping[str, Departure], snapshot: SnapshotContext
) -> bool:
    uid = pod.pod.metadata.uid
    if not uid or not pod.node or is_proxy(pod.pod):
        return False
    if pod.state == "held" or uid in open_uids:
        return True
    if departure := departures.get(uid):
        return departure.ended_at >= snapshot.mutable_from
    # A pod that finished in sealed time was counted then, or never will be, however long it stays listed.
    return (finish_time(pod.pod) or 0) > snapshot.mutable_from


def _existed(metadata: Metadata, census: Census) -> bool:
    """Return whether the object was created by the snapshot's time. It was not if a dump is dated too early."""
    return metadata.creation_timestamp is None or metadata.creation_timestamp <= census.taken_at


def _stranded_pods(
    connection: Connection, cluster_id: int, census: Census, listed_nodes: Container[str]
) -> set[SizedPod]:
    """Return the pods that are past their deletion on a node that is gone. They count as vanished.

    A finalizer can keep such a pod in the API for ever, although nothing runs it.
    """
    overdue = [
        pod
        for pod in census.pods
        if (deadline := pod.pod.metadata.deletion_timestamp)
        and deadline < census.taken_at
        and pod.state == "held"
        and pod.node not in listed_nodes
    ]
    if not overdue:
        return set()
    existing = set(_open_nodes(connection, cluster_id))
    if not existing and not census.inventory.is_whole(NODES):
        return set()  # Nothing is known about this cluster's nodes.
    existing |= {unreadable.name for unreadable in census.unreadable if unreadable.kind == NODES}
    return {pod for pod in overdue if pod.node not in existing}


def _uids_of_nodes_with_pods(connection: Connection, cluster_id: int, census: Census) -> set[str]:
    """Return the known nodes that still run a pod, which shows that they exist when nodes cannot be read."""
    in_use = {
        pod.node for pod in census.pods if pod.state == "held" and not pod.pod.metadata.deletion_timestamp
    }
    return {uid for name, uid in _open_nodes(connection, cluster_id).items() if name in in_use}


def _open_nodes(connection: Connection, cluster_id: int) -> dict[str, str]:
    """Return the UIDs of the nodes that have an open lifetime, by name."""
    lifetimes, nodes = schema.node_lifetimes, schema.nodes
    query = select(nodes.c.node, lifetimes.c.uid).join(nodes, nodes.c.id == lifetimes.c.node_id)
    is_open = (lifetimes.c.cluster_id == cluster_id) & (lifetimes.c.ended_at == OPEN)
    return dict(connection.execute(query.where(is_open)).all())


def _observe_pod(
    pod: SizedPod,
    shape: _PodLifetimeShape,
    known: Lifetime | None,
    departure: Departure | None,
    *,
    degraded: bool,
    node_is_listed: bool,
) -> Observation:
    if degraded and known is not None:
        # A fallback attribution must not replace the one from a working manager, so only the size can change.
        shape = known.shape._replace(size_id=shape.size_id)
    if not node_is_listed and known is not None:
        # Only its node tells a pod's share of a device, and whether Autopilot bills it.
        has_devices = pod.size.extended_requests or pod.pod.spec.resource_claims
        shape = shape._replace(
            size_id=known.shape.size_id if has_devices else shape.size_id,
            provisioned_size_id=shape.provisioned_size_id or known.shape.provisioned_size_id,
        )
    if pod.pod.status.phase in ("Succeeded", "Failed") and finish_time(pod.pod) is None:
        departure = None  # A pod that its kubelet rejected can stay for days, so its deletion is not its end.
    finished = pod.state == "finished"
    return Observation(
        shape=shape,
        started_at=binding_time(pod.pod) if known is None else None,
        finished=finished,
        ended_at=finish_time(pod.pod) if finished else None,
        departure=departure,
    )


def _pod_shapes(
    dimensions: DimensionTables, runs: RunTable, census: Census, pods: Iterable[SizedPod]
) -> list[_PodLifetimeShape]:
    """Return each pod's shape. Replicas are listed together, so each such group is looked up only once."""
    attributions, labelled_team = census.attribution.by_pod, census.teams.labelled_pod
    keys = ((pod.size, attributions[pod], pod.namespace, labelled_team(pod)) for pod in pods)
    groups = [
        (size, attribution, runs.owner(namespace, attribution, team), len(list(replicas)))
        for (size, attribution, namespace, team), replicas in groupby(keys)
    ]
    sizes = chain.from_iterable((size, attribution.provisioned) for size, attribution, _, _ in groups)
    size_ids = dimensions.size_ids(size for size in sizes if size)
    owner_ids = dimensions.owner_ids(owner for _, _, owner, _ in groups)
    shapes = []
    for size, attribution, owner, count in groups:
        run_id = runs.row_id(attribution.run)
        provisioned_id = size_ids[attribution.provisioned] if attribution.provisioned else None
        shape = _PodLifetimeShape(size_ids[size], owner_ids[owner], run_id, attribution.role, provisioned_id)
        shapes += [shape] * count
    return shapes


def _update_node_ids(connection: Connection, cluster_id: int, node_ids: Mapping[str, int]) -> None:
    """Point open pod lifetimes at their node's current row, where the node was unlisted or has changed."""
    lifetimes, nodes = schema.pod_lifetimes, schema.nodes
    is_open = (lifetimes.c.cluster_id == cluster_id) & (lifetimes.c.ended_at == OPEN)
    is_in_use = nodes.c.id.in_(select(lifetimes.c.node_id).where(is_open))
    in_use = connection.execute(select(nodes.c.id, nodes.c.node).where(is_in_use))
    new_ids = {old_id: node_ids[name] for old_id, name in in_use if node_ids.get(name, old_id) != old_id}
    if new_ids:
        rows = connection.execute(select(lifetimes.c.id, lifetimes.c.node_id).where(is_open)).all()
        updates = ((row_id, {"node_id": new_ids[old_id]}) for row_id, old_id in rows if old_id in new_ids)
        update_all(connection, lifetimes, updates)


def _unreadable_uids(census: Census, kind: Kind[Any]) -> set[str]:
    return {unreadable.uid for unreadable in census.unreadable if unreadable.kind == kind}
