"""Find the stored cluster that a snapshot belongs to.

A cluster is identified by the UID of its kube-system namespace. Its name is a unique label that can change.
"""

import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, select

from report.accounting.periods import HOUR, Period, as_datetime
from report.errors import HistoryError
from report.formatting import time_text
from report.history.schema import clusters, node_lifetimes
from report.history.sql import lock

MAX_AHEAD = HOUR  # How far a snapshot's time may be ahead of our own clock.


@dataclass(kw_only=True)
class Cluster:
    """A row of the clusters table. Change it, then `save` it. Times are seconds since the epoch."""

    id: int
    name: str
    uid: str | None
    first_at: int  # The time of its first snapshot.
    last_at: int = 0  # The time of its latest snapshot.
    retired: bool = False
    last_slot: int | None = None  # The scheduled time of the latest run that had one.
    first_whole_at: int | None = None
    last_whole_at: int | None = None
    nodes_whole_at: int | None = None  # The time of the latest whole list of nodes.
    sealed_until: int = 0  # Days that end by this time are final.
    rolled_until: int = 0  # Samples before this time are summed up by the hour.
    pruned_at: int = 0
    lifetimes_kept_from: int = 0  # Before this time, some lifetimes have been pruned.
    daily_kept_from: int = 0  # Before this time, the daily figures have been pruned.
    absences: list[list[int]] | None = None  # The start and end of each retirement that it came back from.
    # This is set for a cluster from a release that stored no retention. It is 0 until its first pruning since.
    default_retention_from: int | None = None

    @property
    def mutable_from(self) -> int:
        """Return the earliest time that a new snapshot can still change."""
        return max(self.first_at, self.sealed_until)

    @property
    def is_ahead(self) -> bool:
        """Return whether it has a snapshot from the future, which only `rewind` can take back."""
        return self.last_at > time.time() + MAX_AHEAD

    def was_retired_during(self, period: Period) -> bool:
        """Return whether it was retired for all of the period."""
        if self.retired and self.last_at < period.start:
            return True
        return any(start < period.start and period.end <= end for start, end in self.absences or ())


@dataclass(frozen=True, kw_only=True)
class ClusterIdentity:
    """What a snapshot knows about the cluster that it was taken of."""

    name: str
    name_is_chosen: bool  # A setting gave the name. One taken from the context never renames a cluster.
    uid: str | None
    node_uids: Sequence[str] = ()


def all_clusters(connection: Connection) -> list[Cluster]:
    """Return every cluster, retired ones too, sorted by name."""
    rows = connection.execute(select(clusters)).mappings()
    return sorted((Cluster(**row) for row in rows), key=lambda cluster: cluster.name)


def get_cluster(connection: Connection, name: str, *, for_update: bool = False) -> Cluster:
    """Return the cluster with this name, or raise an error that lists the known names."""
    cluster = _select(connection, clusters.c.name == name, for_update=for_update)
    if cluster is None:
        names = ", ".join(known.name for known in all_clusters(connection)) or "none"
        raise HistoryError(f"The history has no cluster {name!r}. Give --cluster one that it has: {names}.")
    return cluster


def chosen_clusters(connection: Connection, name: str | None) -> list[Cluster]:
    """Return the cluster that `--cluster` names or, without a name, all of them."""
    return [get_cluster(connection, name)] if name else all_clusters(connection)


def find_cluster(
    connection: Connection, identity: ClusterIdentity, *, for_update: bool = False
) -> Cluster | None:
    """Find a cluster by its UID, its name or, failing both, its nodes. Reject a name that another cluster has."""
    by_uid = None
    if identity.uid:
        by_uid = _select(connection, clusters.c.uid == identity.uid, for_update=for_update)
    if by_uid and (by_uid.name == identity.name or not identity.name_is_chosen):
        return by_uid
    has_name = (clusters.c.name == identity.name) & ~clusters.c.retired
    by_name = _select(connection, has_name, for_update=for_update)
    if by_name and (by_uid or (identity.uid and by_name.uid)):
        raise HistoryError(
            f"The name {identity.name!r} belongs to another cluster in this history (kube-system UID "
            f"{by_name.uid or 'unknown'}; this one has {identity.uid}). Choose another name with --cluster, or, "
            f"if that cluster is gone, run: kube-census retire --cluster {shlex.quote(identity.name)}"
        )
    if by_uid or by_name or identity.uid or identity.name_is_chosen:
        return by_uid or by_name
    # Without a UID or a chosen name, only its nodes keep a known cluster from being counted twice.
    by_nodes = find_cluster_by_nodes(connection, identity.node_uids)
    return lock_cluster(connection, by_nodes) if by_nodes and for_update else by_nodes


def find_cluster_by_nodes(connection: Connection, node_uids: Sequence[str]) -> Cluster | None:
    """Return the cluster that was first to list any of these nodes, leaving out retired clusters."""
    query = (
        select(clusters)
        .join(node_lifetimes, node_lifetimes.c.cluster_id == clusters.c.id)
        .where(node_lifetimes.c.uid.in_(node_uids[:100]), ~clusters.c.retired)
    )
    row = connection.execute(query.order_by(node_lifetimes.c.id).limit(1)).mappings().first()
    return Cluster(**row) if row else None


def resolve_name(connection: Connection, identity: ClusterIdentity) -> str:
    """Return the name that the cluster will have once this snapshot is stored."""
    known = find_cluster(connection, identity)
    return known.name if known and not identity.name_is_chosen else identity.name


def lock_cluster(connection: Connection, cluster: Cluster) -> Cluster:
    """Lock the cluster until the transaction ends, and return it as it is now, even if it was renamed."""
    return _select(connection, clusters.c.id == cluster.id, for_update=True) or cluster


def lock_or_create(connection: Connection, identity: ClusterIdentity, *, now: int) -> Cluster:
    """Return the snapshot's cluster, created if it is new, and locked until the transaction ends."""
    lock(connection, f"cluster {identity.name}")
    if known := find_cluster(connection, identity, for_update=True):
        return known
    _free_name(connection, identity.name)
    values = asdict(Cluster(id=0, name=identity.name, uid=identity.uid, first_at=now))
    del values["id"]
    return Cluster(id=connection.scalar(clusters.insert().values(values).returning(clusters.c.id)), **values)


def lock_retired_and_unsealed(connection: Connection) -> list[Cluster]:
    """Lock and return the retired clusters with days left to seal, skipping any that another run has locked."""
    query = select(clusters).where(clusters.c.retired, clusters.c.sealed_until <= clusters.c.last_at)
    return [Cluster(**row) for row in connection.execute(query.with_for_update(skip_locked=True)).mappings()]


def apply_identity(connection: Connection, cluster: Cluster, identity: ClusterIdentity) -> None:
    """Rename the cluster if a new name was chosen, fill in a missing UID, and end its retirement."""
    if identity.name_is_chosen and cluster.name != identity.name:
        _free_name(connection, identity.name)
        cluster.name = identity.name
    cluster.uid = cluster.uid or identity.uid
    cluster.retired = False


def save(connection: Connection, cluster: Cluster) -> None:
    """Write all of the cluster's fields to its row."""
    connection.execute(clusters.update().where(clusters.c.id == cluster.id).values(asdict(cluster)))


def describe_future_snapshot(cluster: Cluster) -> str:
    """Return what is wrong with a cluster that is ahead, and the remedy."""
    last_at = time_text(as_datetime(cluster.last_at))
    return (
        f"The history of {cluster.name} has a snapshot from the future, at {last_at}, so its hours up to then are "
        f"invented and no real snapshot can be stored. {rewind_hint(cluster)}"
    )


def rewind_hint(cluster: Cluster) -> str:
    """Return the sentence that says how to drop a cluster's snapshots from the future."""
    now = time_text(as_datetime(int(time.time())))
    return (
        "If this machine's clock is right, drop what was recorded with: "
        f"kube-census rewind --cluster {shlex.quote(cluster.name)} --to {now}"
    )


def clusters_in_period(clusters: Sequence[Cluster], period: Period) -> list[Cluster]:
    """Return the clusters that a period's report covers: silent ones too, unless they were retired."""
    return [
        cluster
        for cluster in _existing_in(clusters, period)
        # A snapshot from the future may have pruned the present, which must not stop the others' report.
        if not (cluster.is_ahead and cluster.daily_kept_from > period.start)
    ]


def is_final_for_cluster(cluster: Cluster, period: Period) -> bool:
    """Return whether all of the cluster's days in the period are sealed."""
    if cluster.is_ahead:  # Its days were sealed with invented hours.
        return False
    return cluster.sealed_until >= period.end or (cluster.retired and cluster.sealed_until > cluster.last_at)


def is_period_final(clusters: Sequence[Cluster], period: Period) -> bool:
    """Return whether the period covers any cluster, and is final for all that it covers."""
    members = _existing_in(clusters, period)
    return bool(members) and all(is_final_for_cluster(cluster, period) for cluster in members)


def _existing_in(clusters: Sequence[Cluster], period: Period) -> list[Cluster]:
    return [
        cluster
        for cluster in clusters
        if cluster.first_at < period.end and not cluster.was_retired_during(period)
    ]


def _free_name(connection: Connection, name: str) -> None:
    """Rename the retired cluster that still has this name, if there is one."""
    if retired := _select(connection, clusters.c.name == name, for_update=True):
        retired.name = f"{name} (retired {time_text(as_datetime(retired.last_at))})"
        save(connection, retired)


def _select(connection: Connection, condition: ColumnElement[bool], *, for_update: bool) -> Cluster | None:
    query = select(clusters).where(condition)
    row = connection.execute(query.with_for_update() if for_update else query).mappings().first()
    return Cluster(**row) if row else None
