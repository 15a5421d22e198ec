"""Loading and writing lifetimes, the same for pods and nodes.

Bring the stored lifetimes of nodes and pods up to a snapshot. Only what changed is written.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import Any

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Table, exists, select

from report.accounting.lifetimes import OPEN, Lifetime, Observation, SnapshotContext, reconcile
from report.accounting.periods import as_seconds
from report.accounting.pods import SizedPod, bound_at, finished_at, is_proxy
from report.census import Census
from report.cluster.inventory import NODES, PODS, Kind
from report.history import schema
from report.history.sql import batches, insert_tuples, update_all, update_tuples
from report.history.write.dimensions import DimensionTables
from report.history.write.estimates import drop_estimates_now_seen, estimate_unseen_pods
from report.history.write.spark_runs import Runs

_ROWS_AT_ONCE = 1000
_END = ("seen_at", "ended_at", "end_estimated")
_OWN = ("uid", "started_at", "sure_from", *_END)
_own_values, _ends_and_id = attrgetter(*_OWN), attrgetter(*_END, "id")


class LifetimeRows:
    def __init__(
        self, connection: Connection, table: Table, cluster_id: int, *, shape: Sequence[str]
    ) -> None:
        """A lifetime's shape is the tuple of the `shape` columns."""
        self._connection = connection
        self._table = table
        self._cluster_id = cluster_id
        self._shape = shape

    def open(self) -> dict[str, Lifetime]:
        columns = self._table.c
        return _lifetimes(self._rows((columns.cluster_id == self._cluster_id) & (columns.ended_at == OPEN)))

    def latest(self, uids: Iterable[str]) -> dict[str, Lifetime]:
        """Of objects that have no open lifetime."""
        columns = self._table.c
        closed = exists().where(columns.cluster_id == self._cluster_id, columns.ended_at < OPEN)
        if not self._connection.scalar(select(closed)):
            return {}
        # The `+ 0` keeps SQLite on the UID index; by the cluster's, it would read the whole history.
        ours = columns.cluster_id + 0 == self._cluster_id
        found: dict[str, Lifetime] = {}
        for batch in batches(uids):
            # Sorted here: for an ORDER BY id, SQLite would rather scan the table than sort.
            found |= _lifetimes(sorted(self._rows(columns.uid.in_(batch) & ours), key=itemgetter(0)))
        return found

    def write(
        self,
        lifetimes: Iterable[Lifetime],
        *,
        further: Sequence[str] = (),
        values_of: Callable[[str], tuple[Any, ...]] = lambda _uid: (),
    ) -> None:
        """`values_of` gives a new row's values in the `further` columns."""
        changes = list(lifetimes)
        ends = (_ends_and_id(found) for found in changes if found.id is not None)
        update_tuples(self._connection, self._table, _END, ends)
        rows = (
            (self._cluster_id, *_own_values(found), *found.shape, *values_of(found.uid))
            for found in changes
            if found.id is None
        )
        insert_tuples(self._connection, self._table, ("cluster_id", *_OWN, *self._shape, *further), rows)

    def _rows(self, condition: ColumnElement[bool]) -> Iterable[Sequence[Any]]:
        query = select(*self._table.c[("id", *_OWN, *self._shape)]).where(condition)
        return chain.from_iterable(self._connection.execute(query).partitions(_ROWS_AT_ONCE))


def _lifetimes(rows: Iterable[Sequence[Any]]) -> dict[str, Lifetime]:
    """Of rows with one UID, the last counts."""
    kept: dict[Any, Any] = {}
    one = kept.setdefault  # Shapes and times repeat, and their copies would be most of the memory.
    return {
        uid: Lifetime(
            id=row_id,
            uid=uid,
            shape=one(tuple(shape), tuple(shape)),
            started_at=one(started_at, started_at),
            sure_from=one(sure_from, sure_from),
            seen_at=one(seen_at, seen_at),
            ended_at=one(ended_at, ended_at),
            end_estimated=estimated,
        )
        for row_id, uid, started_at, sure_from, seen_at, ended_at, estimated, *shape in rows
    }


_POD_SHAPE = ("size_id", "owner_id", "run_id", "role", "provisioned_size_id")


def store_node_lifetimes(
    connection: Connection,
    cluster_id: int,
    census: Census,
    moment: SnapshotContext,
    node_ids: Mapping[str, int],
) -> None:
    rows = LifetimeRows(connection, schema.node_lifetimes, cluster_id, shape=("node_id",))
    sightings = {
        found.uid: Observation(
            shape=(node_ids[found.name],),
            started_at=as_seconds(found.creation_timestamp) if found.creation_timestamp else None,
        )
        for found in (node.node.metadata for node in census.nodes)
        if found.uid
    }
    known = rows.open()
    known |= rows.latest(sightings.keys() - known.keys())
    rows.write(reconcile(known, sightings, moment, unreadable=_unreadable_uids(census, NODES)))


def store_pod_lifetimes(
    connection: Connection,
    cluster_id: int,
    census: Census,
    moment: SnapshotContext,
    node_ids: Mapping[str, int],
) -> Runs:
    rows = LifetimeRows(connection, schema.pod_lifetimes, cluster_id, shape=_POD_SHAPE)
    known = rows.open()
    pods = {pod.pod.metadata.uid: pod for pod in census.pods if _can_be_news(pod, known, moment)}
    known |= rows.latest(pods.keys() - known.keys())

    claims = census.attribution.by_pod
    dictionaries = DimensionTables(connection, cluster_id)
    runs = Runs(connection, cluster_id, moment)
    runs.store(census.attribution, census.teams, with_pods={claims[pod].run for pod in pods.values()})
    shapes = _shapes(dictionaries, runs, census, pods.values())

    def sighting(uid: str, pod: SizedPod, shape: tuple[Any, ...]) -> Observation:
        if census.attribution.degraded and uid in known:
            shape = (
                shape[0],
                *known[uid].shape[1:],
            )  # A fallback must not replace what a healthy manager said.
        finished = pod.state == "finished"
        return Observation(
            shape=shape,
            started_at=None if uid in known else bound_at(pod.pod),
            finished=finished,
            ended_at=finished_at(pod.pod) if finished else None,
        )

    changes = list(
        reconcile(
            known,
            {uid: sighting(uid, pod, shape) for (uid, pod), shape in zip(pods.items(), shapes, strict=True)},
            moment,
            unreadable=_unreadable_uids(census, PODS),
            likely_end=lambda lifetime: runs.recorded_end(lifetime.shape[2]),
        )
    )
    new = {found.uid: pods[found.uid] for found in changes if found.id is None}
    on_node = dictionaries.unlisted_nodes({pod.node for pod in new.values()} - node_ids.keys()) | dict(
        node_ids
    )
    rows.write(
        changes, further=("pod", "node_id"), values_of=lambda uid: (new[uid].name, on_node[new[uid].node])
    )
    _follow_nodes(connection, cluster_id, node_ids)

    drop_estimates_now_seen(
        connection,
        [(runs.id_of(claim.run), claim.role, pod.name) for pod in new.values() if (claim := claims[pod]).run],
        moment,
    )
    if moment.whole:
        estimate_unseen_pods(connection, cluster_id, runs.awaiting_estimate(), census.teams, moment)
        runs.end_the_rest(crs_were_read=census.attribution.intent_known)
    return runs


def close_all(connection: Connection, cluster_id: int, *, pods_seen_at: int, nodes_seen_at: int) -> None:
    """End whatever is open at its last sighting."""
    for table, seen_at in ((schema.pod_lifetimes, pods_seen_at), (schema.node_lifetimes, nodes_seen_at)):
        rows = LifetimeRows(connection, table, cluster_id, shape=())
        ends = ((found, max(found.seen_at, seen_at)) for found in rows.open().values())
        rows.write(replace(found, seen_at=end, ended_at=end, end_estimated=True) for found, end in ends)


def _shapes(
    dictionaries: DimensionTables, runs: Runs, census: Census, pods: Iterable[SizedPod]
) -> list[tuple[Any, ...]]:
    """Each pod's values of `_POD_SHAPE`. Replicas are neighbours, and are looked up once."""
    claims, team_of = census.attribution.by_pod, census.teams.labelled_pod
    alike = [
        (size, claim, (namespace, runs.workload_of(claim), team), len(list(replicas)))
        for (size, claim, namespace, team), replicas in groupby(
            (pod.size, claims[pod], pod.namespace, team_of(pod)) for pod in pods
        )
    ]
    size_ids = dictionaries.sizes(
        each for size, claim, _, _ in alike for each in (size, claim.provisioned) if each
    )
    owner_ids = dictionaries.owners(owner for _, _, owner, _ in alike)
    shapes: list[tuple[Any, ...]] = []
    for size, claim, owner, count in alike:
        provisioned = size_ids[claim.provisioned] if claim.provisioned else None
        shapes += [(size_ids[size], owner_ids[owner], runs.id_of(claim.run), claim.role, provisioned)] * count
    return shapes


def _can_be_news(pod: SizedPod, open_lifetimes: Mapping[str, Lifetime], moment: SnapshotContext) -> bool:
    uid = pod.pod.metadata.uid
    if not uid or not pod.node or is_proxy(pod.pod):
        return False
    # One that finished in sealed time was counted then, or never will be, however long it stays listed.
    return pod.state == "held" or uid in open_lifetimes or (finished_at(pod.pod) or 0) > moment.floor


def _follow_nodes(connection: Connection, cluster_id: int, node_ids: Mapping[str, int]) -> None:
    """Move open lifetimes to their node's present entry, for a node that was unlisted or has changed."""
    lifetimes, nodes = schema.pod_lifetimes, schema.nodes
    is_open = (lifetimes.c.cluster_id == cluster_id) & (lifetimes.c.ended_at == OPEN)
    in_use = select(nodes.c.id, nodes.c.node).where(
        nodes.c.id.in_(select(lifetimes.c.node_id).where(is_open))
    )
    moved = {
        old: node_ids[name] for old, name in connection.execute(in_use) if node_ids.get(name, old) != old
    }
    if moved:
        found = connection.execute(select(lifetimes.c.id, lifetimes.c.node_id).where(is_open)).all()
        update_all(
            connection, lifetimes, ((key, {"node_id": moved[old]}) for key, old in found if old in moved)
        )


def _unreadable_uids(census: Census, kind: Kind[Any]) -> set[str]:
    return {found.uid for found in census.unreadable if found.kind == kind}
