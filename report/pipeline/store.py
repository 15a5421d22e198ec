"""Store a census as a snapshot.

Bring the settings' prices and team corrections into the history. What they do not give stays as it is.

What a fleet's reporter does for every cluster, since those who only take snapshots do not.

All that a run of one cluster writes before it publishes, in one transaction.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from report.accounting.periods import as_datetime, as_seconds
from report.accounting.team_rules import date_team_rules, team_rules_at
from report.census import Census
from report.errors import ConfigError
from report.formatting import time_text
from report.history import billing_config as rules
from report.history.clusters import (
    Cluster,
    all_clusters,
    find_cluster,
    get_cluster,
    lock_cluster,
    resolve_name,
)
from report.history.db.database import Database
from report.history.latest_cache import load_latest, store_latest
from report.history.metadata import read_metadata
from report.history.outbox import OutboxEntry, ReportVersion, mark_published
from report.history.retention import Retention, prune
from report.history.write import cluster_identity, record_snapshot
from report.logs import log, log_notices
from report.pipeline.mail import claim_owed
from report.settings import Settings
from report.settings.billing import PRICE_SOURCES
from report.tables.snapshot import SnapshotReport, build_snapshot_report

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


def store_rules(connection: Connection, cluster: Cluster, settings: Settings) -> None:
    zone = read_metadata(connection).zone
    if settings.gives_prices:
        rules.store_prices(connection, cluster.id, settings.price_list(), zone)
    if (team_rules := settings.team_rules) is not None:
        rules.store_team_rules(connection, cluster.id, date_team_rules(team_rules, zone))


def with_stored_teams(
    connection: Connection, census: Census, known: Cluster | None, settings: Settings
) -> Census:
    """So that the present names teams as the history does."""
    zone = read_metadata(connection, time_zone=settings.time_zone).zone
    corrections = date_team_rules(settings.team_rules or (), zone)
    if known and settings.team_rules is None:
        corrections = rules.read_team_rules(connection, known.id)
    teams = census.teams.remembering(rules.read_namespace_teams(connection, known.id) if known else {})
    return replace(
        census, teams=replace(teams, in_force=team_rules_at(corrections, as_seconds(census.taken_at)))
    )


def bring_rules(history: Database, settings: Settings) -> None:
    """For `render` and the reporter. It writes only if something differs, so a reader needs no right to write."""
    with history.read_transaction() as connection:
        clusters = (
            [get_cluster(connection, settings.cluster)] if settings.cluster else all_clusters(connection)
        )
        groups = [(clusters, settings)]
        if settings.clusters:
            groups = [([cluster], _in_fleet(cluster, settings)) for cluster in clusters]
        stale = [(found, own) for group, own in groups for found in _with_other_rules(connection, group, own)]

    def write(connection: Connection) -> None:
        for cluster, own in stale:
            store_rules(connection, lock_cluster(connection, cluster), own)

    if stale:
        history.write_transaction(write)


def _in_fleet(cluster: Cluster, settings: Settings) -> Settings:
    """One that has left `clusters` may have had a price file of its own, so it is priced again only by name."""
    for member in settings.clusters or ():
        if member.name == cluster.name:
            return settings.for_member(member)
    return settings if settings.cluster else settings.model_copy(update=dict.fromkeys(PRICE_SOURCES))


def _with_other_rules(
    connection: Connection, clusters: Sequence[Cluster], settings: Settings
) -> list[Cluster]:
    compared: list[tuple[object, list[object]]] = []  # What is given, and what each cluster has.
    if settings.gives_prices:
        checksum = rules.price_list_checksum(settings.price_list())
        compared.append((checksum, [rules.read_prices_checksum(connection, found.id) for found in clusters]))
    if settings.team_rules is not None:
        given = tuple(date_team_rules(settings.team_rules, read_metadata(connection).zone))
        compared.append((given, [tuple(rules.read_team_rules(connection, found.id)) for found in clusters]))
    if any(len(set(filter(None, stored))) > 1 for _, stored in compared):
        raise ConfigError(
            "The clusters have different prices or team rules, and these settings would replace them all. "
            "Name one with --cluster, or render without those settings."
        )
    return [
        found for at, found in enumerate(clusters) if any(given != stored[at] for given, stored in compared)
    ]


def keep_up(history: Database, settings: Settings) -> None:
    """A transaction for each cluster: one that held them all would keep every writer waiting."""
    bring_rules(history, settings.model_copy(update={"cluster": None}))

    def tend(cluster: Cluster, connection: Connection) -> None:
        prune(connection, lock_cluster(connection, cluster), retention_of(settings))

    with history.read_transaction() as connection:
        clusters = [cluster for cluster in all_clusters(connection) if not cluster.retired]
    for cluster in clusters:
        history.write_transaction(partial(tend, cluster))


def store_and_tidy(
    history: Database,
    census: Census,
    settings: Settings,
    *,
    slot: datetime | None,
    in_place: Sequence[ReportVersion],
) -> tuple[Stored, set[OutboxEntry]]:
    """With the snapshot, it notes the reports that are `in_place`, prunes, and claims the mails that it gives."""
    claimed: set[OutboxEntry] = set()

    def tidy(connection: Connection, cluster: Cluster) -> None:
        nonlocal claimed
        mark_published(connection, in_place)
        prune(connection, cluster, retention_of(settings))
        claimed = claim_owed(connection, settings)

    stored = store(history, census, settings, slot=slot, also=tidy)
    return stored, claimed if stored.is_new else set()  # A write that lost its race has claimed nothing.
