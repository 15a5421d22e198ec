"""Store each census as a snapshot, and do the upkeep of the history."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from msgspec import structs
from sqlalchemy import Connection

from report.accounting.periods import DAY, PeriodKind, as_datetime, as_seconds
from report.census import Census
from report.errors import CensusError, ClusterError, ConfigError, DatabaseError, HistoryError
from report.formatting import time_text
from report.history.clusters import (
    MAX_AHEAD,
    Cluster,
    all_clusters,
    describe_future_snapshot,
    find_cluster,
    find_cluster_by_nodes,
    lock_cluster,
    resolve_name,
)
from report.history.db.database import Database
from report.history.latest_cache import load_latest, store_latest
from report.history.new_workloads import new_workload_notices
from report.history.node_pools import with_recent_peaks
from report.history.outbox import OutboxEntry, ReportVersion, mark_published
from report.history.retention import prune
from report.history.write import cluster_identity, record_snapshot
from report.history.write.sealing import has_due_days
from report.logs import log, log_notices
from report.notices import Notice
from report.pipeline.billing_config import apply_stored_teams, store_billing_config, sync_billing_config
from report.pipeline.catch_up import seal_remaining_days
from report.pipeline.collect import ClusterCollection, FleetCollection
from report.pipeline.mail import claim_due
from report.pipeline.plan import MailOptions, Source, StoreOptions
from report.tables.snapshot import SnapshotReport, build_snapshot_report


@dataclass(frozen=True)
class Upkeep:
    """What a run writes besides its snapshots: it marks reports as published, prunes, and claims due emails."""

    published: Sequence[ReportVersion]
    periods: Sequence[PeriodKind]  # Pruning keeps what their reports still need.
    mail: MailOptions | None


@dataclass(frozen=True, kw_only=True)
class StoredSnapshot:
    """What became of one cluster's census."""

    cluster: Cluster
    taken_at: int
    is_new: bool  # False for a repeated or overtaken run.
    is_partial: bool  # Only a new snapshot counts as partial.
    has_due_days: bool = False  # An outage left more days to seal than fit in the snapshot's transaction.
    discard_changes: Callable[[], None] | None = None  # Deletes the watched changes that it counted.


@dataclass(frozen=True, kw_only=True)
class StoreResult:
    """What the stage stored. Clusters are keyed by name."""

    snapshots: dict[str, StoredSnapshot] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    live: set[str] = field(default_factory=set)  # The clusters of a fleet whose API server answered.
    claimed: Collection[OutboxEntry] = ()
    notices: Sequence[Notice] = ()  # What changed in a single cluster's stored settings.
    report: SnapshotReport | None = None  # A single cluster's latest snapshot, whichever run took it.

    @property
    def has_new_snapshot(self) -> bool:
        return any(snapshot.is_new for snapshot in self.snapshots.values())

    @property
    def is_partial(self) -> bool:
        return bool(self.failures) or any(snapshot.is_partial for snapshot in self.snapshots.values())


def store_snapshots(
    history: Database,
    collection: ClusterCollection | FleetCollection,
    options: StoreOptions,
    upkeep: Upkeep | None = None,
    *,
    slot: datetime | None,
    deadline: float | None = None,
) -> StoreResult:
    """Store what is collected. A single cluster takes one transaction, and a fleet takes one upload to S3."""

    def store_fleet(fleet: FleetCollection) -> StoreResult:
        result = _store_each(history, fleet, options, slot)
        return replace(result, claimed=_fleet_upkeep(history, options, upkeep)) if upkeep else result

    if isinstance(collection, ClusterCollection):
        result = store_census(history, collection.take(), options, upkeep, slot=slot)
    else:
        result = history.batch(partial(store_fleet, collection))
    # A run that is killed before this point leaves the changes to the next, which counts none of them twice.
    for snapshot in result.snapshots.values():
        if snapshot.discard_changes:
            snapshot.discard_changes()
        if snapshot.has_due_days:
            seal_remaining_days(history, snapshot.cluster, deadline=deadline)
    return result


def store_census(
    history: Database,
    census: Census,
    options: StoreOptions,
    upkeep: Upkeep | None = None,
    *,
    slot: datetime | None = None,
) -> StoreResult:
    """Store one snapshot and, if it is new, do the upkeep, all in one transaction."""
    _reject_impossible_time(census)
    billing = options.billing_by_cluster.get(census.cluster, options.billing)
    identity = cluster_identity(census, name_is_chosen=options.name_is_chosen)
    with history.read_transaction() as connection:
        census = replace(census, cluster=resolve_name(connection, identity))
        known = find_cluster(connection, identity)
        if known and known.is_ahead:
            raise HistoryError(describe_future_snapshot(known))
        if known is None and census.inventory.has_file_date:
            census = _not_before_creation(census)
        with_teams = apply_stored_teams(connection, census, known, billing, time_zone=options.time_zone)
    report = build_snapshot_report(with_teams, shapes=options.shapes)

    def write(connection: Connection) -> StoreResult:
        recorded = record_snapshot(
            connection,
            census,
            identity,
            interval=options.interval_seconds,
            time_zone=options.time_zone,
            slot=as_seconds(slot) if slot else None,
        )
        cluster = recorded.cluster
        snapshot = StoredSnapshot(
            cluster=cluster,
            taken_at=as_seconds(census.taken_at),
            is_new=recorded.stored,
            is_partial=recorded.stored and not census.complete,
            has_due_days=not (census.replay and census.replay.has_backlog)
            and has_due_days(connection, cluster),
            discard_changes=census.replay.discard if census.replay and recorded.stored else None,
        )
        if not snapshot.is_new:
            return StoreResult(snapshots={cluster.name: snapshot}, report=load_latest(connection, cluster.id))
        changed_settings = store_billing_config(connection, cluster, billing)
        latest = _add_recent_history(connection, cluster, report)
        store_latest(connection, cluster.id, latest)
        claimed = _cluster_upkeep(connection, cluster, upkeep) if upkeep else ()
        return StoreResult(
            snapshots={cluster.name: snapshot}, report=latest, claimed=claimed, notices=changed_settings
        )

    result = history.write_transaction(write)
    [snapshot] = result.snapshots.values()
    log_notices(result.notices)
    _log_outcome(snapshot, known, result.report or report)
    return result


def _add_recent_history(connection: Connection, cluster: Cluster, report: SnapshotReport) -> SnapshotReport:
    """Add what only the history knows: the peaks of NodePools, and which namespaces keep making new workloads."""
    present = Counter(row.namespace for row in report.workloads)
    return structs.replace(
        report,
        notices=[*report.notices, *new_workload_notices(connection, cluster, present)],
        node_pools=with_recent_peaks(connection, cluster, report.node_pools),
    )


def _cluster_upkeep(connection: Connection, cluster: Cluster, upkeep: Upkeep) -> set[OutboxEntry]:
    mark_published(connection, upkeep.published)
    prune(connection, cluster, upkeep.periods)
    return claim_due(connection, upkeep.mail)


def _fleet_upkeep(history: Database, options: StoreOptions, upkeep: Upkeep) -> set[OutboxEntry]:
    """Do the upkeep for every cluster of the history, also for those whose snapshots other jobs take."""

    def prune_cluster(cluster: Cluster, connection: Connection) -> None:
        prune(connection, lock_cluster(connection, cluster), upkeep.periods)

    sync_billing_config(history, options, "report")
    if upkeep.published:
        history.write_transaction(partial(mark_published, versions=upkeep.published))
    with history.read_transaction() as connection:
        clusters = [
            cluster for cluster in all_clusters(connection) if not (cluster.retired or cluster.is_ahead)
        ]
    for cluster in clusters:  # One transaction that locked them all would keep every other writer waiting.
        history.write_transaction(partial(prune_cluster, cluster))
    return history.write_transaction(partial(claim_due, options=upkeep.mail))


def _store_each(
    history: Database, collection: FleetCollection, options: StoreOptions, slot: datetime | None
) -> StoreResult:
    result = StoreResult()

    def store(source: Source, census: Census | ClusterError) -> None:
        name = str(source.name)
        try:
            if isinstance(census, ClusterError):
                raise census
            _reject_duplicate_cluster(history, census, collection.options.listed)
            result.snapshots[name] = _store_fleet_cluster(history, census, options, slot)
        except DatabaseError:
            raise  # It would fail the other clusters too.
        except CensusError as error:
            result.failures[name] = str(error)
            log.warning("The cluster %s failed. %s", name, error, extra={"code": "cluster_failed"})
        else:
            if not source.dumps:
                result.live.add(name)

    with history.read_transaction() as connection:
        last_at = {
            cluster.name: cluster.last_at for cluster in all_clusters(connection) if not cluster.is_ahead
        }
    recent = max(last_at.values(), default=0) - collection.options.stale_after_seconds
    missing = {name for name in collection.options.listed if last_at.get(name, 0) < recent}
    collection.for_each(store, stale=missing)
    return result


def _store_fleet_cluster(
    history: Database, census: Census, options: StoreOptions, slot: datetime | None
) -> StoredSnapshot:
    try:
        [snapshot] = store_census(history, census, options, slot=slot).snapshots.values()
    except CensusError:
        raise
    except Exception as error:  # Its text may quote an object, so only its type is named.
        raise ClusterError(
            f"Storing it ended in an unexpected {type(error).__name__}. "
            "Run `kube-census snapshot` on it without `clusters` to see where."
        ) from None
    if snapshot.cluster.name != census.cluster:
        raise ClusterError(
            f"The history knows it as {snapshot.cluster.name}, and takes a new name only with a newer snapshot."
        )
    return snapshot


def _reject_duplicate_cluster(history: Database, census: Census, listed: Sequence[str]) -> None:
    """Reject a second entry for one cluster, which would count it twice or rename it back and forth."""
    identity = cluster_identity(census, name_is_chosen=True)
    with history.read_transaction() as connection:
        same_uid = (known for known in all_clusters(connection) if known.uid and known.uid == identity.uid)
        other = next(same_uid, None) or find_cluster_by_nodes(connection, identity.node_uids)
    if other is None or other.retired or other.name == census.cluster or other.name not in listed:
        return
    both_have_uids = bool(other.uid and identity.uid)
    if both_have_uids and other.uid != identity.uid:
        return
    raise ClusterError(
        f"It is the same cluster as {other.name}: both have "
        f"{'one kube-system UID' if both_have_uids else 'the same nodes'}. Correct the entries in `clusters` or, "
        f"if that name is to pass to another cluster, run: kube-census retire --cluster {shlex.quote(other.name)}"
    )


def _reject_impossible_time(census: Census) -> None:
    """A snapshot from the future would invent hours, and block every real one."""
    taken_at, now = census.taken_at, as_datetime(int(time.time()))
    if taken_at > now + timedelta(seconds=MAX_AHEAD) or taken_at.year <= 1970:
        raise ConfigError(
            f"The snapshot's time, {time_text(taken_at)}, cannot be right, since it is {time_text(now)} here and "
            "a snapshot may be at most an hour ahead. Nothing was stored. For a dump, give the real time with "
            "--at. Otherwise, correct the clock of the API server or of this machine."
        )
    created = (node.node.metadata.creation_timestamp for node in census.nodes)
    if (newest := max(filter(None, created), default=taken_at)) > taken_at + timedelta(seconds=MAX_AHEAD):
        log.warning(
            "The snapshot's time, %s, is before the creation of one of its nodes, at %s. Nothing counts before "
            "its creation. For a dump, give the real time with --at.",
            time_text(taken_at),
            time_text(newest),
        )


def _not_before_creation(census: Census) -> Census:
    """Redate a first dump whose file is dated long before one of its nodes or pods was created.

    The history begins with that snapshot, and so do its fixed cost and its reports.
    """
    objects = chain((node.node.metadata for node in census.nodes), (pod.pod.metadata for pod in census.pods))
    newest = max(filter(None, (metadata.creation_timestamp for metadata in objects)), default=census.taken_at)
    if not as_seconds(census.taken_at) + DAY < as_seconds(newest) <= time.time():
        return census
    log.warning(
        "The snapshot's time, %s, is before some of its nodes or pods existed, so the history begins at %s, with "
        "the newest of them. For a dump, give the real time with --at.",
        time_text(census.taken_at),
        time_text(newest),
    )
    return replace(census, inventory=replace(census.inventory, taken_at=newest))


def _log_outcome(snapshot: StoredSnapshot, known: Cluster | None, report: SnapshotReport) -> None:
    name, latest = snapshot.cluster.name, time_text(as_datetime(snapshot.cluster.last_at))
    if not snapshot.is_new:
        log.info(
            "Stored nothing: %s already has a snapshot at %s, so this run is repeated or overtaken.",
            name,
            latest,
        )
        return
    if known and not known.retired and known.name != name:
        log.warning(
            "Renamed the cluster %s to %s, with all its history. "
            "--cluster only names a cluster; use --context to read another one.",
            known.name,
            name,
        )
    log_notices(report.notices)
    log.info("Stored a%s snapshot of %s at %s.", " partial" if snapshot.is_partial else "", name, latest)
