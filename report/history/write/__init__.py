"""Change a cluster's history: record a snapshot, or retire the cluster. The caller opens the transaction."""

from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import as_seconds
from report.census import Census
from report.cluster.inventory import NAMESPACES, NODES, PODS
from report.history import clusters, schema
from report.history.aws.identities import store_instance_ids
from report.history.billing_config import read_team_rules, store_namespace_teams
from report.history.clusters import Cluster, ClusterIdentity
from report.history.metadata import init_metadata
from report.history.new_workloads import store_new_workloads
from report.history.node_pools import store_node_pools
from report.history.overrides import match_new_names, read_last_ids
from report.history.watched import store_watched
from report.history.write.days import extend_calendar, extend_coverage
from report.history.write.dimensions import DimensionTables
from report.history.write.evidence import store_evidence, store_placement_rules
from report.history.write.lifetimes import close_lifetimes, store_node_lifetimes, store_pod_lifetimes
from report.history.write.outcomes import store_outcomes
from report.history.write.samples import roll_up, store_measurements, store_quotas, store_samples
from report.history.write.sealing import seal_absence, seal_due_days
from report.history.write.spark_runs import close_runs
from report.history.write.volumes import close_volume_lifetimes, store_volume_lifetimes


@dataclass(frozen=True, kw_only=True)
class RecordResult:
    """The snapshot's cluster, and whether the snapshot was stored."""

    cluster: Cluster
    stored: bool  # It is False for a repeated or overtaken run, which changes nothing.


def cluster_identity(census: Census, *, name_is_chosen: bool) -> ClusterIdentity:
    """Return what identifies the census's cluster in the history."""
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
    """Add a census to its cluster's history. `slot` is the time that the run was scheduled for, if known."""
    now = as_seconds(census.taken_at)
    zone = init_metadata(connection, time_zone=time_zone).zone
    cluster = clusters.lock_or_create(connection, identity, now=now)
    if now <= cluster.last_at or now < cluster.sealed_until or _is_slot_done(slot, cluster.last_slot, now):
        return RecordResult(cluster=cluster, stored=False)
    if cluster.retired and not seal_absence(connection, cluster, now, zone):
        return RecordResult(cluster=cluster, stored=False)

    context = partial(SnapshotContext, now=now, mutable_from=cluster.mutable_from, interval=interval)
    node_list = context(whole=census.inventory.is_whole(NODES), previous_whole=cluster.nodes_whole_at)
    pod_list = context(whole=census.inventory.is_whole(PODS), previous_whole=cluster.last_whole_at)
    rules, last_ids = read_team_rules(connection, cluster.id), read_last_ids(connection)
    census = _sync_namespace_teams(
        connection, cluster, replace(census, teams=census.teams.knowing_overrides(rules))
    )
    counted = _with_replay(connection, cluster, census)
    node_ids = DimensionTables(connection, cluster.id).node_ids(counted.nodes)
    store_samples(connection, cluster.id, census, node_ids)
    store_node_lifetimes(connection, cluster.id, counted, node_list, node_ids)
    store_instance_ids(connection, cluster.id, (node.node for node in counted.nodes))
    runs = store_pod_lifetimes(connection, cluster.id, counted, pod_list, node_ids)
    if pod_list.whole:
        store_volume_lifetimes(connection, cluster.id, census, pod_list, runs)
    extend_coverage(connection, cluster, pod_list)

    clusters.apply_identity(connection, cluster, identity)
    cluster.last_at, cluster.last_slot = now, slot or cluster.last_slot
    if node_list.whole:
        cluster.nodes_whole_at = now
    if pod_list.whole:
        cluster.first_whole_at, cluster.last_whole_at = cluster.first_whole_at or now, now
    day_id = extend_calendar(connection, cluster, zone)
    store_outcomes(connection, cluster, counted, pod_list, runs)
    store_quotas(connection, cluster.id, census, day_id)
    store_node_pools(connection, census.node_pools, day_id)
    if pod_list.whole:  # A filtered snapshot would pull the means down.
        store_measurements(connection, cluster.id, census, day_id, runs.row_id)
        store_evidence(connection, cluster.id, census, day_id)
        store_placement_rules(connection, cluster.id, census)
    match_new_names(connection, cluster.id, rules, last_ids)
    if pod_list.previous_whole:  # Every workload of a cluster's first snapshot is new.
        store_new_workloads(connection, cluster, day_id, after_id=last_ids.owner)
    roll_up(connection, cluster)
    clusters.save(connection, cluster)

    # Open lifetimes count only up to the last whole snapshot, so no other may seal.
    if pod_list.whole and not (census.replay and census.replay.has_backlog):
        seal_due_days(connection, cluster)
    return RecordResult(cluster=cluster, stored=True)


def retire_cluster(connection: Connection, name: str) -> Cluster:
    """Mark a cluster as gone, and end its open lifetimes and runs where they were last seen."""
    cluster = clusters.get_cluster(connection, name, for_update=True)
    close_lifetimes(connection, cluster)
    close_volume_lifetimes(connection, cluster.id, cluster.last_whole_at or cluster.first_at)
    close_runs(connection, cluster.id, last_seen=cluster.last_whole_at or cluster.first_at)
    connection.execute(schema.latest.delete().filter_by(cluster_id=cluster.id))
    cluster.retired = True
    clusters.save(connection, cluster)
    return cluster


def _sync_namespace_teams(connection: Connection, cluster: Cluster, census: Census) -> Census:
    """Store the namespaces' teams, and return a census in which unread namespaces keep their stored team."""
    any_unreadable = any(unreadable.kind == NAMESPACES for unreadable in census.unreadable)
    whole = census.inventory.is_whole(NAMESPACES) and not any_unreadable
    previous = store_namespace_teams(connection, cluster.id, census.teams.namespaces, whole=whole)
    return replace(census, teams=census.teams.fill_unread_namespaces(previous))


def _with_replay(connection: Connection, cluster: Cluster, census: Census) -> Census:
    """Store which time was watched, and return the census together with what left since the last snapshot."""
    if census.replay is None:
        return census
    store_watched(connection, cluster.id, census.replay.watched, as_seconds(census.taken_at))
    if (counted := census.replay.census) is None:
        return census
    return replace(counted, teams=replace(census.teams, roles=counted.teams.roles, pods=counted.teams.pods))


def _is_slot_done(slot: int | None, last_slot: int | None, now: int) -> bool:
    # A last slot in the future, as from a trial event, must not block the real schedule until then.
    return slot is not None and last_slot is not None and (slot == last_slot or slot < last_slot <= now)
