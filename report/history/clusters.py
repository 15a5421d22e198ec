"""Which stored cluster a snapshot belongs to. A cluster is its kube-system UID; its name is a label."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, select

from report.accounting.periods import Period, as_datetime
from report.errors import HistoryError
from report.formatting import time_text
from report.history.schema import clusters, node_lifetimes
from report.history.sql import lock


@dataclass(kw_only=True)
class Cluster:
    """A row of the clusters table. Change it, then `save` it. Times are seconds since the epoch."""

    id: int
    name: str
    uid: str | None
    first_at: int
    last_at: int = 0
    retired: bool = False
    last_slot: int | None = None
    first_whole_at: int | None = None
    last_whole_at: int | None = None
    nodes_whole_at: int | None = None
    sealed_until: int = 0
    rolled_until: int = 0
    pruned_at: int = 0
    lifetimes_kept_from: int = 0
    daily_kept_from: int = 0

    @property
    def floor(self) -> int:
        """The earliest time that news can still change."""
        return max(self.first_at, self.sealed_until)


@dataclass(frozen=True, kw_only=True)
class ClusterIdentity:
    name: str
    name_is_chosen: bool  # By a setting. A name taken from the context never renames a known cluster.
    uid: str | None
    node_uids: Sequence[str] = ()


def all_clusters(connection: Connection) -> list[Cluster]:
    found = (Cluster(**row) for row in connection.execute(select(clusters)).mappings())
    return sorted(found, key=lambda cluster: cluster.name)


def get_cluster(connection: Connection, name: str, *, for_update: bool = False) -> Cluster:
    cluster = _one(connection, clusters.c.name == name, for_update)
    if cluster is None:
        names = ", ".join(found.name for found in all_clusters(connection)) or "none"
        raise HistoryError(f"The history has no cluster {name!r}. Give --cluster one that it has: {names}.")
    return cluster


def lock_cluster(connection: Connection, cluster: Cluster) -> Cluster:
    """As it is now, whatever a writer has renamed it to, and ours alone until the transaction ends."""
    return _one(connection, clusters.c.id == cluster.id, True) or cluster


def find_cluster_by_nodes(connection: Connection, node_uids: Sequence[str]) -> Cluster | None:
    """Of those that are not retired, the one that listed any of these nodes first."""
    query = (
        select(clusters)
        .join(node_lifetimes, node_lifetimes.c.cluster_id == clusters.c.id)
        .where(node_lifetimes.c.uid.in_(node_uids[:100]), ~clusters.c.retired)
    )
    row = connection.execute(query.order_by(node_lifetimes.c.id).limit(1)).mappings().first()
    return Cluster(**row) if row else None


def retired_and_unsealed(connection: Connection) -> list[Cluster]:
    """They take no more snapshots, so those of other clusters seal their last days."""
    query = select(clusters).where(clusters.c.retired, clusters.c.sealed_until <= clusters.c.last_at)
    return [Cluster(**row) for row in connection.execute(query.with_for_update(skip_locked=True)).mappings()]


def find_cluster(connection: Connection, identity: ClusterIdentity) -> Cluster | None:
    return _recognise(connection, identity, for_update=False)


def resolve_name(connection: Connection, identity: ClusterIdentity) -> str:
    known = find_cluster(connection, identity)
    return known.name if known and not identity.name_is_chosen else identity.name


def claim(connection: Connection, identity: ClusterIdentity, *, now: int) -> Cluster:
    """The cluster's row, made if it is new, and ours alone until the transaction ends."""
    lock(connection, f"cluster {identity.name}")
    known = _recognise(connection, identity, for_update=True)
    if known is not None:
        return known
    _free_name(connection, identity.name)
    values = asdict(Cluster(id=0, name=identity.name, uid=identity.uid, first_at=now))
    del values["id"]
    return Cluster(id=connection.scalar(clusters.insert().values(values).returning(clusters.c.id)), **values)


def take_identity(connection: Connection, cluster: Cluster, identity: ClusterIdentity) -> None:
    """Follow a new name, learn the UID of a cluster known by name alone, and end a retirement."""
    if identity.name_is_chosen and cluster.name != identity.name:
        _free_name(connection, identity.name)
        cluster.name = identity.name
    cluster.uid = cluster.uid or identity.uid
    cluster.retired = False


def save(connection: Connection, cluster: Cluster) -> None:
    connection.execute(clusters.update().where(clusters.c.id == cluster.id).values(asdict(cluster)))


def _recognise(connection: Connection, identity: ClusterIdentity, *, for_update: bool) -> Cluster | None:
    known = _one(connection, clusters.c.uid == identity.uid, for_update) if identity.uid else None
    if known and (known.name == identity.name or not identity.name_is_chosen):
        return known
    namesake = _one(connection, (clusters.c.name == identity.name) & ~clusters.c.retired, for_update)
    if namesake and (known or (identity.uid and namesake.uid)):
        raise HistoryError(
            f"The name {identity.name!r} belongs to another cluster in this history (kube-system UID "
            f"{namesake.uid or 'unknown'}; this one has {identity.uid}). Choose another name with --cluster, or, "
            f"if that cluster is gone, run: kube-census retire --cluster {shlex.quote(identity.name)}"
        )
    if known or namesake or identity.uid or identity.name_is_chosen:
        return known or namesake
    # With neither UID nor name to go by, its nodes keep a known cluster from being counted twice.
    owner = find_cluster_by_nodes(connection, identity.node_uids)
    return lock_cluster(connection, owner) if owner and for_update else owner


def _free_name(connection: Connection, name: str) -> None:
    """A retired cluster keeps its name until a successor needs it."""
    retired = _one(connection, clusters.c.name == name, True)
    if retired is not None:
        retired.name = f"{name} (retired {time_text(as_datetime(retired.last_at))})"
        save(connection, retired)


def _one(connection: Connection, condition: ColumnElement[bool], for_update: bool) -> Cluster | None:
    query = select(clusters).where(condition)
    row = connection.execute(query.with_for_update() if for_update else query).mappings().first()
    return Cluster(**row) if row else None


def is_final_for_cluster(cluster: Cluster, period: Period) -> bool:
    return cluster.sealed_until >= period.end or (cluster.retired and cluster.sealed_until > cluster.last_at)


def clusters_in_period(clusters: Sequence[Cluster], period: Period) -> list[Cluster]:
    """A cluster that has gone silent still takes part, so that the report says so; a retired one does not."""
    return [
        cluster
        for cluster in clusters
        if cluster.first_at < period.end and not (cluster.retired and cluster.last_at < period.start)
    ]


def is_period_final(clusters: Sequence[Cluster], period: Period) -> bool:
    members = clusters_in_period(clusters, period)
    return bool(members) and all(is_final_for_cluster(cluster, period) for cluster in members)
