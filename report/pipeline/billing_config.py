"""Bring the prices and team rules of the settings into the history. What they do not give stays as stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from report.accounting.periods import as_seconds
from report.accounting.team_rules import resolve_team_rules, team_rules_in_force
from report.census import Census
from report.errors import ConfigError
from report.history.billing_config import (
    price_list_checksum,
    read_namespace_teams,
    read_prices_checksum,
    read_team_rules,
    store_prices,
    store_team_rules,
)
from report.history.clusters import Cluster, all_clusters, get_cluster, lock_cluster
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.pipeline.plan import BillingConfig, StoreOptions


def store_billing_config(connection: Connection, cluster: Cluster, billing: BillingConfig) -> None:
    """Replace a cluster's stored prices and team rules with those that are given."""
    zone = read_metadata(connection).zone
    if billing.read_prices:
        store_prices(connection, cluster.id, billing.read_prices(), zone)
    if billing.team_rules is not None:
        store_team_rules(connection, cluster.id, resolve_team_rules(billing.team_rules, zone))


def apply_stored_teams(
    connection: Connection,
    census: Census,
    known: Cluster | None,
    billing: BillingConfig,
    *,
    time_zone: str | None,
) -> Census:
    """Return the census with its teams named as the history will name them."""
    zone = read_metadata(connection, time_zone=time_zone).zone
    if known and billing.team_rules is None:
        rules = read_team_rules(connection, known.id)
    else:
        rules = resolve_team_rules(billing.team_rules or (), zone)
    teams = census.teams.fill_unread_namespaces(read_namespace_teams(connection, known.id) if known else {})
    in_force = team_rules_in_force(rules, as_seconds(census.taken_at))
    return replace(census, teams=replace(teams, rules_in_force=in_force))


def sync_billing_config(history: Database, options: StoreOptions, *, only: str | None = None) -> None:
    """Update every cluster, or `only` one, without a snapshot.

    It writes only where something differs, so that `render` normally needs no right to write.
    """
    with history.read_transaction() as connection:
        clusters = [get_cluster(connection, only)] if only else all_clusters(connection)
        groups = [(clusters, options.billing)]
        if options.billing_by_cluster:
            # A cluster that has left `clusters` may have had its own price file, so it keeps its prices unless named.
            unlisted = options.billing if only else replace(options.billing, read_prices=None)
            groups = [
                ([cluster], options.billing_by_cluster.get(cluster.name, unlisted)) for cluster in clusters
            ]
        outdated = [
            (cluster, billing)
            for group, billing in groups
            for cluster in _outdated(connection, group, billing)
        ]

    def write(connection: Connection) -> None:
        for cluster, billing in outdated:
            store_billing_config(connection, lock_cluster(connection, cluster), billing)

    if outdated:
        history.write_transaction(write)


def _outdated(connection: Connection, clusters: Sequence[Cluster], billing: BillingConfig) -> list[Cluster]:
    """Return the clusters whose stored prices or team rules differ from those that are given."""
    ids: set[int] = set()
    if billing.read_prices:
        checksums = {cluster.id: read_prices_checksum(connection, cluster.id) for cluster in clusters}
        ids |= _differing(checksums, price_list_checksum(billing.read_prices()))
    if billing.team_rules is not None:
        rules = {cluster.id: tuple(read_team_rules(connection, cluster.id)) for cluster in clusters}
        wanted = resolve_team_rules(billing.team_rules, read_metadata(connection).zone)
        ids |= _differing(rules, tuple(wanted))
    return [cluster for cluster in clusters if cluster.id in ids]


def _differing(stored: Mapping[int, object], wanted: object) -> set[int]:
    """Return the ids whose value is not the wanted one. Raise if the clusters disagree with each other."""
    if len({value for value in stored.values() if value}) > 1:
        raise ConfigError(
            "The clusters have different prices or team rules, and these settings would replace them all. "
            "Name one with --cluster, or render without those settings."
        )
    return {cluster_id for cluster_id, value in stored.items() if value != wanted}
