"""Store a census as a snapshot."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from report.accounting.periods import as_datetime, as_seconds
from report.census import Census
from report.errors import ConfigError
from report.history.clusters import Cluster, find_cluster, resolve_name
from report.history.database import Database
from report.history.latest import load_latest, store_latest
from report.history.recording import cluster_identity, record_snapshot
from report.history.retention import Retention
from report.logs import log, log_notices
from report.settings import Settings
from report.steps.rules import store_rules, with_stored_teams
from report.tables.present import SnapshotReport, build_snapshot_report
from report.units import time_text

_FURTHEST_AHEAD = timedelta(days=366)


@dataclass(frozen=True, kw_only=True)
class Stored:
    cluster: Cluster
    is_new: bool  # False for a repeated or overtaken run.
    present: SnapshotReport | None  # The cluster's newest snapshot, whichever run took it.


def store(
    history: Database,
    census: Census,
    settings: Settings,
    *,
    slot: datetime | None = None,
    also: Callable[[Connection, Cluster], None] = lambda _connection, _cluster: None,
) -> Stored:
    """One transaction, which `also` joins if the snapshot is new."""
    _refuse_far_future(census.taken_at)
    identity = cluster_identity(census, name_is_chosen=settings.cluster is not None)
    with history.read_transaction() as connection:
        census = dataclasses.replace(census, cluster=resolve_name(connection, identity))
        before = find_cluster(connection, identity)
        shown = with_stored_teams(connection, census, before, settings)
    present = build_snapshot_report(shown, shapes=settings.shapes)

    def write(connection: Connection) -> Stored:
        recorded = record_snapshot(
            connection,
            census,
            identity,
            interval=settings.interval_seconds,
            time_zone=settings.time_zone,
            slot=as_seconds(slot) if slot else None,
        )
        cluster = recorded.cluster
        if not recorded.stored:
            return Stored(cluster=cluster, is_new=False, present=load_latest(connection, cluster.id))
        store_rules(connection, cluster, settings)
        store_latest(connection, cluster.id, present)
        also(connection, cluster)
        return Stored(cluster=cluster, is_new=True, present=present)

    stored = history.write_transaction(write)
    newest = time_text(as_datetime(stored.cluster.last_at))
    if stored.is_new and before and not before.retired and before.name != stored.cluster.name:
        log.warning(
            "Renamed the cluster %s to %s, with all its history. --cluster gives a name; --context picks what is read.",
            before.name,
            stored.cluster.name,
        )
    if stored.is_new:
        log_notices(present.notices)
        log.info(
            "Stored a%s snapshot of %s at %s.", "" if census.complete else " partial", census.cluster, newest
        )
    else:
        log.info(
            "Stored nothing: %s already has a snapshot at %s, so this run is repeated or overtaken.",
            stored.cluster.name,
            newest,
        )
    return stored


def retention_of(settings: Settings) -> Retention:
    return Retention(
        samples_days=settings.keep_samples_days,
        hourly_days=settings.keep_hourly_days,
        lifetimes_days=settings.keep_lifetimes_days,
        daily_days=settings.keep_daily_days,
    )


def _refuse_far_future(taken_at: datetime) -> None:
    """A snapshot from the future overtakes every real one until then, and seals the days before it."""
    ahead = taken_at - datetime.now(UTC)
    if ahead > _FURTHEST_AHEAD or taken_at.year <= 1970:
        raise ConfigError(
            f"The snapshot's time, {time_text(taken_at)}, cannot be right. Give the real one with --at."
        )
    if ahead > timedelta(hours=1):
        log.warning(
            "The snapshot's time, %s, is in the future; no earlier one can follow it.", time_text(taken_at)
        )
