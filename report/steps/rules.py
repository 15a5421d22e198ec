"""Bring the settings' prices and team corrections into the history. What they do not give stays as it is."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from report.accounting.periods import as_seconds
from report.accounting.team_corrections import date_team_rules, team_rules_at
from report.census import Census
from report.errors import ConfigError
from report.history import rules
from report.history.clusters import Cluster, all_clusters, get_cluster, lock_cluster
from report.history.database import Database
from report.history.facts import read_metadata
from report.settings import Settings
from report.settings.billing import PRICE_SOURCES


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
