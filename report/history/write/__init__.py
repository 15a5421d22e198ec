"""Store one snapshot, or retire a cluster. Each runs inside one transaction."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import as_seconds
from report.census import Census
from report.cluster.inventory import NAMESPACES, NODES, PODS
from report.history import clusters, schema
from report.history.billing_config import remember_namespace_teams
from report.history.clusters import Cluster, ClusterIdentity
from report.history.metadata import init_metadata
from report.history.write.days import extend_calendar, extend_coverage, seal_days
from report.history.write.dimensions import DimensionTables
from report.history.write.lifetimes import close_all, store_node_lifetimes, store_pod_lifetimes
from report.history.write.samples import roll_up, store_measurements, store_quotas, store_samples
from report.history.write.spark_runs import end_runs


@dataclass(frozen=True, kw_only=True)
class RecordResult:
    cluster: Cluster
    stored: bool  # False for a repeated or overtaken run, which changes nothing.


def cluster_identity(census: Census, *, name_is_chosen: bool) -> ClusterIdentity:
    return ClusterIdentity(
        name=census.cluster,
        name_is_chosen=name_is_chosen,
        uid=census.inventory.cluster_uid,
        node_uids=[node.node.metadata.uid for node in census.nodes],
    )


def record_snapshot(
    connection: Connection,
    census: Census,
    identity: ClusterIdentity,
    *,
    interval: int,
    time_zone: str | None = None,
    slot: int | None = None,
) -> RecordResult:
    """`slot` is the time that the schedule meant this run for, if it tells."""
    now = as_seconds(census.taken_at)
    zone = init_metadata(connection, time_zone=time_zone).zone
    cluster = clusters.claim(connection, identity, now=now)
    if now <= cluster.last_at or now < cluster.sealed_until or _slot_is_done(slot, cluster.last_slot, now):
        return RecordResult(cluster=cluster, stored=False)

    def moment(*, whole: bool, previous_whole: int | None) -> SnapshotContext:
        return SnapshotContext(
            now=now, whole=whole, previous_whole=previous_whole, floor=cluster.floor, interval=interval
        )

    for_nodes = moment(whole=census.inventory.is_whole(NODES), previous_whole=cluster.nodes_whole_at)
    for_pods = moment(whole=census.inventory.is_whole(PODS), previous_whole=cluster.last_whole_at)
    census = _with_remembered_teams(connection, cluster, census)
    node_ids = DimensionTables(connection, cluster.id).nodes(census.nodes)
    store_samples(connection, cluster, census, node_ids)
    store_node_lifetimes(connection, cluster.id, census, for_nodes, node_ids)
    runs = store_pod_lifetimes(connection, cluster.id, census, for_pods, node_ids)
    extend_coverage(connection, cluster, for_pods)

    clusters.take_identity(connection, cluster, identity)
    cluster.last_at, cluster.last_slot = now, slot or cluster.last_slot
    if for_nodes.whole:
        cluster.nodes_whole_at = now
    if for_pods.whole:
        cluster.first_whole_at, cluster.last_whole_at = cluster.first_whole_at or now, now
    day_id = extend_calendar(connection, cluster, zone)
    store_quotas(connection, cluster, census, day_id)
    if for_pods.whole:  # A filtered snapshot would pull the means down.
        store_measurements(connection, cluster.id, census, day_id, runs.id_of)
    roll_up(connection, cluster)
    clusters.save(connection, cluster)

    # Only a whole snapshot seals: open lifetimes count no further than the last of those.
    if for_pods.whole:
        for sealing in (cluster, *clusters.retired_and_unsealed(connection)):
            _seal(connection, sealing, now)
    return RecordResult(cluster=cluster, stored=True)


def retire_cluster(connection: Connection, name: str) -> Cluster:
    cluster = clusters.get_cluster(connection, name, for_update=True)
    last_whole = cluster.last_whole_at or cluster.first_at
    close_all(connection, cluster.id, pods_seen_at=last_whole, nodes_seen_at=cluster.nodes_whole_at or 0)
    end_runs(connection, cluster.id, last_seen=last_whole)
    connection.execute(schema.latest.delete().where(schema.latest.c.cluster_id == cluster.id))
    cluster.retired = True
    clusters.save(connection, cluster)
    return cluster


def _with_remembered_teams(connection: Connection, cluster: Cluster, census: Census) -> Census:
    """A namespace that could not be read keeps its team, so its pods do not turn unowned."""
    whole = census.inventory.is_whole(NAMESPACES) and all(
        found.kind != NAMESPACES for found in census.unreadable
    )
    before = remember_namespace_teams(connection, cluster.id, census.teams.namespaces, whole=whole)
    return replace(census, teams=census.teams.remembering(before))


def _slot_is_done(slot: int | None, last_slot: int | None, now: int) -> bool:
    """A trial event from the future must not block the real schedule until then."""
    return slot is not None and last_slot is not None and (slot == last_slot or slot < last_slot <= now)


def _seal(connection: Connection, cluster: Cluster, now: int) -> None:
    before = cluster.sealed_until
    seal_days(connection, cluster, now)
    if cluster.sealed_until != before:
        clusters.save(connection, cluster)
